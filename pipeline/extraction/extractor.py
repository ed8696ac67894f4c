"""What an extractor is: three functions that turn an item into arrays, with the encoder that they run."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from typing_extensions import TypedDict

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights import Weights
from pipeline.encoders.weights.families import ROLES, family_of
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.code import Code, code_of
from pipeline.runtime.executor import Piece
from pipeline.runtime.opencv import require_opencv
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Recording, Sample
from pipeline.storage.store import LARGEST, compact
from pipeline.storage.tensors import Arrays

if TYPE_CHECKING:
    from pipeline.runtime.batching import Engine


@dataclass(frozen=True)
class Item:
    inputs: Json  # all that decides the result, with a clip's hash as `clip`
    clip: Path | None = None

    @property
    def cut(self) -> list[float] | None:
        """The span of the clip that counts, if not all of it."""
        return self.inputs.get("cut")

    @property
    def start_s(self) -> float:
        return self.cut[0] if self.cut else 0.0

    def with_inputs(self, **inputs: object) -> "Item":
        return Item(self.inputs | inputs, self.clip)


class ResultInfo(TypedDict, total=False):
    """What is cached beside an item's arrays."""

    error: str  # why the clip could not be decoded; then there is nothing else
    computed_in: str  # like "bf16 on cpu"
    layers: list[int]
    int8: bool
    # Of a text
    tokens: list[str]
    unknown: int
    cut_from_line: int
    cut_from_context: int
    # Of an alignment: the fields of `ClipTiming`
    words: list[Json]
    speech: list[float] | None
    clip_s: float


@dataclass(frozen=True)
class Result:
    arrays: Arrays
    meta: ResultInfo = field(default_factory=ResultInfo)


class ClipItem(NamedTuple):
    recording: Recording
    item: Item


def usable_clips(samples: Iterable[Sample], dataset: Dataset, raw: Path) -> list[ClipItem]:
    return [
        ClipItem(recording, Item(recording.content, dataset.folder_of(sample, raw) / recording.clip))
        for sample in samples
        for recording in sample.recordings()
        if recording.clip and recording.sha256
    ]


Encoder = TypeVar("Encoder")


@dataclass(frozen=True)
class Loaded(Generic[Encoder]):
    """An encoder that is loaded, with the engine that it runs on."""

    encoder: Encoder
    engine: "Engine"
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
        """Checks that the encoder gave this many rows of finite features, and returns them as they are stored."""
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
    from pipeline.runtime.batching import Engine  # PyTorch is imported only where there is work for it

    if recipe.param.startswith("vision."):
        require_opencv()
    engine = Engine(recipe.runtime)
    family = import_module(recipe.family)
    if not hasattr(family, "load"):
        raise DeadpanError(f"{family.__file__} has ACCEPTS and no `load(recipe, engine)`. Add it.")
    return Loaded(family.load(recipe, engine), engine, recipe)


def make_recipe(param: str, weights: Weights, settings: Json, runtime: Runtime) -> Recipe:
    return Recipe(param, family_of(weights, param), weights, settings, runtime)


def one_at_a_time(_loaded: Loaded[Any], _value: Any) -> tuple[None, None]:
    """Serves as the `batching` of inputs that cannot be batched."""
    return None, None


@dataclass(frozen=True)
class Extractor:
    """Its functions and the encoder's family are all the code that decides the results, and all that keys hash."""

    name: str  # of its folder in the cache
    # On a CPU: an item's pieces. It is also given the pieces that the extractor before it kept of the same clip.
    prepare: Callable[[Item, Recipe, list[Piece] | None], Iterable[Piece]]
    # On the device: an output for each value of a batch of pieces. None where no encoder is run.
    infer: Callable[[Loaded[Any], list[Any]], Sequence[Any]] | None
    # On a CPU: an item's result, from its pieces' notes and outputs.
    finish: Callable[[Item, list[Any], list[Any]], Result]
    # What the values in a batch must share, and how many they are on a CPU.
    batching: Callable[[Loaded[Any], Any], tuple[Hashable, int | None]] = one_at_a_time
    # Worker processes take a while to start, and pay from this many items on. None if it needs the loaded encoder.
    workers_from: int | None = 32

    def code(self, recipe: Recipe) -> Code:
        functions: list[Any] = [self.prepare, self.finish, *([self.infer, self.batching, load] if self.infer else [])]
        names = [f"{function.__module__}.{function.__name__}" for function in functions]
        return code_of(*names, *([recipe.family] if self.infer else []))
