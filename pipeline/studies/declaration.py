"""A study's YAML file, expanded into the configurations to train."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

import models
from pipeline.config.params import Params, flatten, read_yaml, validated
from pipeline.config.section import Section
from pipeline.datasets.data_params import Data
from pipeline.evaluation.baselines.baseline_systems import FEATURE_BASELINES
from pipeline.evaluation.metrics.scores import CALIBRATION, OF_STUDIES, TITLES
from pipeline.messages.errors import DeadpanError
from pipeline.stages.launching.preflight import check_params
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.files import temporary_folder
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace
from pipeline.studies.perturbation import Perturbation
from pipeline.training.train_params import can_differ, overridden_in_every_fold

FOLDER = Path("studies")
FULL = "full model"


class Study(Section):
    title: str
    models: list[str] | None = None  # default: those of params.yaml
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)  # name -> overrides
    at_test: dict[str, Perturbation] = Field(default_factory=dict)  # of the full models' test samples, by name
    candidates: list[dict[str, Any]] = Field(default_factory=list)  # overrides, of which each fold keeps the best
    reference: str | None = None  # the variant or the model that the rows are tested against
    metric: str | None = None  # that the table leads with

    @field_validator("metric")
    @classmethod
    def _can_be_tested(cls, metric: str | None) -> str | None:
        known = [name for name in TITLES if name not in (*CALIBRATION, *OF_STUDIES)]
        if metric is not None and metric not in known:
            raise ValueError(f"choose from {', '.join(known)}")
        return metric

    @model_validator(mode="after")
    def _distinct_rows(self) -> Self:
        if not (self.variants or self.at_test):
            raise ValueError("list `variants`, or `at_test`")
        if shared := self.variants.keys() & self.at_test.keys():
            raise ValueError(f"{shared.pop()!r} is both a variant and in at_test; rename one")
        return self


@dataclass(frozen=True)
class Arm:
    """One model under one variant."""

    variant: str
    model: str
    params: Params
    candidates: list[Params]  # what is trained: `params`, or its variations

    @property
    def is_baseline(self) -> bool:
        return self.model in FEATURE_BASELINES


def find(name: str) -> Path:
    for path in (Path(name), FOLDER / f"{name}.yaml"):
        if path.is_file():
            return path
    known = ", ".join(sorted(path.stem for path in FOLDER.glob("*.yaml"))) or "none"
    raise DeadpanError(f"there is no study {name!r}. Name a YAML file, or one of those in {FOLDER}/: {known}.")


def read_study(path: Path) -> Study:
    return validated(Study, read_yaml(path), "", str(path))


def _absent_modalities(params: Params, base: Params, workspace: Workspace) -> list[str]:
    """Names the modalities that a variant asks for and its data do not have."""
    data = params[Data]
    if data.modalities in (base[Data].modalities, ["text"]):
        return []
    with temporary_folder(workspace.cache_folder / "scratch" / "manifest") as folder:
        scratch = workspace.writing_to(folder)
        run_stages(("ingest",), params.overridden({"data.modalities": base[Data].modalities}), scratch)
        samples, dataset = read_manifest(scratch.features)
    present = {"text", *data.given, *(track for sample in samples for track in sample.tracks)}
    return [modality for modality in data.modalities if modality not in present and not dataset.released]


def _skip_reason(model: str, params: Params, absent: list[str]) -> str | None:
    modalities: list[str] = list(params[Data].modalities)
    if absent:
        return f"no clip of raw/{params[Data].name} has {' or '.join(absent)}"
    if model in FEATURE_BASELINES:
        inputs = model.partition("_")[2]
        return None if inputs in (*modalities, "all") else f"data.modalities lacks {inputs}"
    return params.section(model, models.config_class(model)).cannot_run(modalities) if model in models.names() else None


def _check(params: Params, model: str) -> None:
    """Checks the params for one model. A baseline has no section, so the simplest network stands in for it."""
    check_params(params.overridden({"models": [model if model not in FEATURE_BASELINES else "lmf"]}))


def expand(study: Study, base: Params, path: Path) -> tuple[list[Arm], list[str]]:
    """Returns the arms, the full models first, and a sentence for each that is skipped."""
    if FULL in study.variants or FULL in study.at_test:
        raise DeadpanError(f"{path}: {FULL!r} is the name of the unchanged model. Call that variant something else.")
    varied = [name for choice in study.candidates for name in flatten(choice)]
    if fixed := [name for name in varied if not can_differ(name, models.names())]:
        raise DeadpanError(f"{path}: {fixed[0]} cannot be a candidate. Use params of train, model and the models.")
    base = base.overridden({"models": study.models}) if study.models else base
    for model in base.models:
        _check(base, model)
    arms = []
    skipped = []
    for variant, overrides in {FULL: {}, **study.variants}.items():
        try:
            params = overridden_in_every_fold(base, overrides)
            absent = _absent_modalities(params, base, Workspace.current())
            for model in params.models:
                if reason := _skip_reason(model, params, absent):
                    skipped.append(f"Skipped {variant} ({model}): {reason}.")
                    continue
                candidates = [overridden_in_every_fold(params, choice) for choice in study.candidates or [{}]]
                for candidate in candidates:
                    _check(candidate, model)
                arms.append(Arm(variant, model, params, candidates))
        except DeadpanError as error:
            raise DeadpanError(f"{path}, variant {variant!r}: {error}") from error
    if not any(arm.variant == FULL for arm in arms):
        raise DeadpanError(f"{path} has no full model to run. {skipped[0]} Change its `models`.")
    known = dict.fromkeys([*(arm.variant for arm in arms), *(arm.model for arm in arms)])
    if study.reference is not None and study.reference not in known:
        raise DeadpanError(f"{path}: the reference {study.reference!r} is no row. Choose from {', '.join(known)}.")
    return arms, skipped
