"""The records of extracted features: their encoders, word times and boxes. Times are seconds from a clip's start."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from pipeline.config.params import Values
from pipeline.schema import Json
from pipeline.schema.dataset import BadClip, Dataset
from pipeline.schema.provenance import Provenance

UNTUNED = ", untuned"  # ends an entry of `computed_in` if the encoder has a tuned path that was not used


class EncoderInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    revision: str  # a commit on the hub, "local-" and a hash of the files, or "code" for an encoder without weights
    stands_in_for: str | None = None
    computed_in: list[str] = []  # like "bf16 on cpu"
    layers: list[int] | None = None  # that the features are the mean of

    @property
    def tuned(self) -> bool:
        return not any(way.endswith(UNTUNED) for way in self.computed_in)

    def as_stored(self) -> Json:
        return self.model_dump(exclude={"layers"} if self.layers is None else None)


@dataclass(frozen=True)
class SampledFrame:
    frame: int  # its number among those that were sampled
    time_s: float
    height: int
    width: int
    people: int


@dataclass(frozen=True)
class Box:
    """A person in one frame. The corners are in pixels."""

    frame: int
    time_s: float
    rank: int  # among the frame's boxes, by score
    x0: float
    y0: float
    x1: float
    y1: float
    score: float
    track: int | None = None  # the same for one person throughout a shot
    speaking: float | None = None  # of its track, from 0 to 1; None where the speaker was not looked for

    @property
    def corners(self) -> list[float]:
        return [self.x0, self.y0, self.x1, self.y1]


@dataclass(frozen=True)
class ClipDetections:
    id: str
    part: str  # as in `Recording`
    frames: list[SampledFrame]
    boxes: list[Box]  # by frame, then by rank

    @property
    def key(self) -> str:
        return f"{self.id}/{self.part}"


# ctc: by forced alignment; unspoken: written and not said; even: spread evenly over the clip;
# released: the dataset comes with a row of features for each word; none: there is no usable clip.
TimingMethod = Literal["ctc", "unspoken", "even", "released", "none"]


@dataclass(frozen=True, kw_only=True)
class WordTiming:
    method: TimingMethod
    start_s: float | None = None
    end_s: float | None = None
    score: float | None = None  # the mean probability of its letters
    fit: float | None = None  # from 0 to 1: how sure it is that its part of the transcript is said


@dataclass(frozen=True)
class ClipTiming:
    words: list[WordTiming]
    speech: list[float] | None  # from the first word's start to the last one's end, if the words were aligned
    clip_s: float


@dataclass(frozen=True, kw_only=True)
class TranscriptWord(WordTiming):
    """A row of `features/words.parquet`."""

    id: str
    part: str  # context or utterance
    turn: int
    word_index: int  # within the sample
    word: str


class StageInfo(BaseModel):
    """What one extraction stage stores about itself beside its features."""

    model_config = ConfigDict(frozen=True)

    params: dict[str, Values]  # by section
    encoders: dict[str, EncoderInfo]  # by the param that names them
    bad_clips: list[BadClip]

    def as_stored(self) -> Json:
        encoders = {param: encoder.as_stored() for param, encoder in self.encoders.items()}
        return self.model_dump() | {"encoders": encoders}


class AlignedInfo(StageInfo):
    """What `features/aligned` stores about itself, with the params, encoders and bad clips of every stage before it."""

    dataset: Dataset
    lengths: dict[str, int]  # by id, the subwords of the whole dialogue

    def as_stored(self) -> Json:
        return super().as_stored() | self.model_dump(include={"dataset"}, exclude={"dataset": {"bad_clips"}})


class Signature(BaseModel):
    """A summary of the aligned arrays of the fixed samples, by the arrays' names."""

    in_fp32: bool  # no encoder was run in half precision
    checksums: dict[str, int] = {}  # of the arrays of whole numbers, which no rounding changes
    rows: dict[str, int] = {}  # of the arrays of features
    sketches: dict[str, list[float]] = {}  # random projections of those


class ExtractionRecord(BaseModel):
    """The code and libraries that made some features, and what they gave for the fixed samples."""

    provenance: Provenance
    signature: Signature


class UnknownTokenCount(BaseModel):
    param: str
    tokenizer: str
    tokens: int
    unknown: int


class TextFaults(BaseModel):
    """What keeps the models from reading all of a text. The last three are lists of ids."""

    unknown_tokens: list[UnknownTokenCount] = []
    cut_lines: list[str] = []
    cut_contexts: list[str] = []
    unknown_script: list[str] = []
