"""One fold of one seed, described without PyTorch so that it can be hashed and sent to a worker."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import models
from pipeline.config.params import Params, Values, flatten
from pipeline.provenance import provenance_of
from pipeline.provenance.code import Code, code_of
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.schema.checkpoint import ModelInfo
from pipeline.schema.provenance import Provenance
from pipeline.storage.files import digest
from pipeline.storage.workspace import Workspace
from pipeline.training.train_params import Train, train_settings, variants

FINE_TUNING = "pipeline.training.fine_tuning"  # runs only for a model that trains an encoder


def model_config(info: ModelInfo) -> models.ModelConfig:
    return models.config_class(info.model).model_validate(info.config)


def fine_tunes(model: str, params: Params) -> bool:
    """Says whether any fold of this model trains a pretrained encoder."""
    return any(
        fold.section(model, models.config_class(model)).needs_backbone or fold[Train].trains_top_layers
        for fold in (params, *variants(params))
    )


def training_code(model: str, trains_an_encoder: bool, *others: str) -> Code:
    """Returns the code that trains a fold of this model, together with what the dotted names `others` reach."""
    roots = (f"models.{model}", f"models.{model}.model", "pipeline.training.fold_training.train_fold", *others)
    return code_of(*roots, FINE_TUNING) if trains_an_encoder else code_of(*roots, leaving_out=(FINE_TUNING,))


def training_provenance(info: ModelInfo, code: Code, numerics: Json) -> Provenance:
    """Returns what decides the weights of all of a model's folds, but for each one's samples and seed."""
    inputs = {"the features": info.features.fingerprint}
    if info.started_from:
        inputs["the checkpoint of train.init_from"] = info.started_from.sha256
    train = {name: value for name, value in info.train.items() if name != "init_from"}
    params = flatten({info.model: info.config, "train": train, "model": info.dims.model_dump()})
    return provenance_of(code, inputs, params, numerics)


@dataclass(frozen=True)
class Part:
    ids: list[str]
    labels: list[float] | list[list[int]]  # as `target_values` gives them
    sarcasm: list[float]  # NaN where unknown
    valence: list[float]
    weights: list[float] | None = None  # in the loss


@dataclass(frozen=True)
class FoldJob:
    info: ModelInfo
    seed: int
    fold: int
    train: Part
    valid: Part
    test_ids: list[str]  # the trainer is never handed a test label
    aligned: Path
    workspace: Workspace
    runtime: Runtime
    keep_weights: bool
    numerics: Json = field(default_factory=dict)  # the device and the precision that `runtime` comes to

    @cached_property
    def code(self) -> Code:
        trains_an_encoder = model_config(self.info).needs_backbone or train_settings(self.info).trains_top_layers
        return training_code(self.info.model, trains_an_encoder)

    @cached_property
    def key(self) -> str:
        return self.key_with(self.info.config)

    def key_with(self, config: Values) -> str:
        """Returns the cache key that this fold would have with another config of its model."""
        shared = training_provenance(self.info.model_copy(update={"config": config}), self.code, self.numerics)
        own = digest(asdict(self.train), asdict(self.valid), self.test_ids, self.seed, self.fold)
        return shared.model_copy(update={"inputs": shared.inputs | {"the fold": own}}).digest
