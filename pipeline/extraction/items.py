"""What a role's `extract(items, recipe)` takes and yields."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import TypedDict

from pipeline.messages.errors import ClipError
from pipeline.schema import Json
from pipeline.storage.tensors import Arrays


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
    meta: ResultInfo
    fused_result: "tuple[Item, Result] | None" = None  # what the same pass gave for `Extractor.fused_extractor`


Outcomes = Iterator[tuple[Item, Result | ClipError]]
