"""A study's YAML file, expanded into the configurations to train."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

import models
from pipeline.config.params import Params, flatten, read_yaml, validated
from pipeline.config.section import Section
from pipeline.datasets.data_params import Data
from pipeline.messages.errors import DeadpanError
from pipeline.stages.launching.preflight import check_params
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

    @model_validator(mode="after")
    def _distinct_rows(self) -> Self:
        if not (self.variants or self.at_test):
            raise ValueError("list `variants`, or `at_test`")
        if shared := self.variants.keys() & self.at_test.keys():
            raise ValueError(f"{shared.pop()!r} is both a variant and in at_test; rename one")
        return self


@dataclass(frozen=True)
class Arm:
    variant: str
    model: str
    params: Params
    candidates: list[Params]  # what is trained: `params`, or its variations


def find(name: str) -> Path:
    for path in (Path(name), FOLDER / f"{name}.yaml"):
        if path.is_file():
            return path
    known = ", ".join(sorted(path.stem for path in FOLDER.glob("*.yaml"))) or "none"
    raise DeadpanError(f"there is no study {name!r}. Name a YAML file, or one of those in {FOLDER}/: {known}.")


def read_study(path: Path) -> Study:
    return validated(Study, read_yaml(path), "", str(path))


def _skip_reason(model: str, params: Params, base: Params) -> str | None:
    modalities: list[str] = list(params[Data].modalities)
    if absent := [m for m in modalities if m not in base[Data].modalities]:
        return f"data.modalities lacks {' and '.join(absent)}"
    return params.section(model, models.config_class(model)).cannot_run(modalities) if model in models.names() else None


def expand(study: Study, base: Params, path: Path) -> tuple[list[Arm], list[str]]:
    """The arms, the full models first; and why any were skipped."""
    if FULL in study.variants or FULL in study.at_test:
        raise DeadpanError(f"{path}: {FULL!r} is the name of the reference. Call that variant something else.")
    varied = [name for choice in study.candidates for name in flatten(choice)]
    if fixed := [name for name in varied if not can_differ(name, models.names())]:
        raise DeadpanError(f"{path}: {fixed[0]} cannot be a candidate. Use params of train, model and the models.")
    base = base.overridden({"models": study.models}) if study.models else base
    check_params(base)
    arms, skipped = [], []
    for variant, overrides in {FULL: {}, **study.variants}.items():
        try:
            params = overridden_in_every_fold(base, overrides)
            for model in params.models:
                if reason := _skip_reason(model, params, base):
                    skipped.append(f"Skipped {variant} ({model}): {reason}.")
                else:
                    candidates = [overridden_in_every_fold(params, choice) for choice in study.candidates or [{}]]
                    for candidate in candidates:
                        check_params(candidate.overridden({"models": [model]}))
                    arms.append(Arm(variant, model, params, candidates))
        except DeadpanError as error:
            raise DeadpanError(f"{path}, variant {variant!r}: {error}") from error
    return arms, skipped
