"""One fold of one seed, described without PyTorch so that it can be hashed and sent to a worker."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.code_versions import code_version
from pipeline.storage.files import Json, digest
from pipeline.storage.workspace import Workspace


@dataclass(frozen=True)
class Part:
    ids: list[str]
    labels: list[float]  # class numbers, or values for regression
    sarcasm: list[float]  # NaN where unknown
    valence: list[float]


@dataclass(frozen=True)
class FoldJob:
    description: Json  # model, config, dims, train, features: what the checkpoint says about itself
    seed: int
    fold: int
    train: Part
    valid: Part
    test_ids: list[str]  # the trainer is never handed a test label
    aligned: Path
    workspace: Workspace
    runtime: Runtime
    keep_weights: bool

    @property
    def modules(self) -> tuple[str, ...]:
        return (f"models.{self.description['model']}.model", "pipeline.training.fit")

    @cached_property
    def key(self) -> str:
        settings = {name: value for name, value in self.description.items() if name != "features"}
        data = [self.description["features"]["fingerprint"], asdict(self.train), asdict(self.valid), self.test_ids]
        numerics = [self.runtime.device, self.runtime.precision, code_version(*self.modules)]
        return digest(settings, data, numerics, self.seed, self.fold)
