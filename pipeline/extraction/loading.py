"""An encoder that is loaded and kept, and the checks on what it returns."""

from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any, Generic, TypeVar

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights.families import ROLES
from pipeline.extraction.items import ResultInfo
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.batching import Engine
from pipeline.runtime.opencv import require_opencv
from pipeline.storage.store import LARGEST, compact

Encoder = TypeVar("Encoder")


@dataclass(frozen=True)
class Loaded(Generic[Encoder]):
    encoder: Encoder
    engine: Engine
    recipe: Recipe

    @property
    def meta(self) -> ResultInfo:
        meta: ResultInfo = {"computed_in": self.engine.description}
        if layers := list(getattr(self.encoder, "layers", ())):
            meta["layers"] = layers
        if self.engine.quantised:
            meta["int8"] = True
        return meta

    def stored(self, vectors: Any, rows: int) -> np.ndarray:
        """As features are stored."""
        vectors = np.asarray(vectors, np.float32)
        name = self.recipe.weights.name
        if vectors.ndim != 2 or len(vectors) != rows:
            raise DeadpanError(
                f"{name} gave an array of shape {vectors.shape}, where {rows} rows of features were due. "
                f"Correct {self.recipe.family}, or choose another {self.recipe.param}."
            )
        if not (np.abs(vectors) <= LARGEST).all():
            raise DeadpanError(
                f"{name} gave values that are not finite, or over {LARGEST:.0e}, in {self.engine.description}. "
                f"Set runtime.precision=fp32, or choose another {self.recipe.param}."
            )
        return compact(vectors)


@lru_cache(maxsize=len(ROLES))
def load(recipe: Recipe) -> Loaded[Any]:
    if recipe.param.startswith("vision."):
        require_opencv()
    engine = Engine(recipe.runtime)
    family = import_module(recipe.family)
    if not hasattr(family, "load"):
        raise DeadpanError(f"{family.__file__} has ACCEPTS and no `load(recipe, engine)`. Add it.")
    return Loaded(family.load(recipe, engine), engine, recipe)
