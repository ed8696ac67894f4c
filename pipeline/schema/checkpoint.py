"""What a trained model, an outside system and a pack say about themselves."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pipeline.config.params import Values
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import EncoderInfo, ExtractionRecord
from pipeline.schema.provenance import Provenance
from pipeline.schema.sample import Label


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class FeatureInfo(Record):
    """How a store of aligned features was made."""

    dataset: Dataset
    params: dict[str, Values]  # of the extraction, by section
    encoders: dict[str, EncoderInfo]  # by the param that names them
    fingerprint: str
    extraction: ExtractionRecord | None = None  # None where no new sample can be extracted, and before release 0.5


class Sizes(Record):
    widths: dict[str, int]  # of each modality's features
    outputs: int  # classes, or 1 for a regression
    layers: int
    humour_width: int = 0  # of HKT's humour features, where the data has them


class StartingPoint(Record):
    """The checkpoint that `train.init_from` named."""

    dataset: str
    task: str
    sha256: str


class ModelInfo(Record):
    """All that it takes to build the network."""

    model: str
    title: str
    config: Values  # the model's section of the params
    dims: Sizes
    train: Values  # the trainer's section
    features: FeatureInfo
    runtime: Values  # the device and the precision that were asked for
    started_from: StartingPoint | None = None


class CheckpointInfo(ModelInfo):
    """The metadata of a checkpoint's file."""

    seed: int
    fold: int
    held_out: list[str]
    epoch: int
    signature: list[list[float]] | None = None  # its logits for a made-up batch


class RunInfo(ModelInfo):
    """A model's `run.json`."""

    seeds: list[int]
    by_fold: list[dict[str, Any]] = []
    cautions: list[str] = []
    folds: list[str]  # the stems of its checkpoints
    provenance: Provenance | None = None  # of its folds; None before release 0.5


class TrainingLog(Record):
    history: list[dict[str, int | float]]  # for each epoch: `epoch`, `train`, `valid`, and what the model watches
    best_epoch: int
    valid_loss: float
    batch_size: int
    computed_in: str
    parameters: int | None = None  # that were trained


class AnswerCounts(BaseModel):
    """How many questions a language model was asked, and what became of them."""

    asked: int
    refused: int
    unreadable: int
    cut: int  # the prompt was longer than the model reads
    without_media: int  # sound or frames were to be sent, and the sample has none


class OutsideSystem(BaseModel):
    """The `run.json` of imported predictions or of a language model. Either may have seen the test lines."""

    outside: Literal[True] = True
    title: str
    notes: list[str] = []  # whole sentences, for the reader of a report
    answers: AnswerCounts | None = None


ModelName = Annotated[str, Field(pattern=r"^\w+$")]


class TrainingMarks(Record):
    """Hashes by which `splits/seen.py` knows the samples again that a model has learned from."""

    lines: list[str]  # of each line, alone and with the turn before it
    passages: list[str] = []  # of the long sentences and context turns
    clips: dict[str, list[list[float] | None]] = {}  # the spans of each file; None for all of it
    # Of the lines, by the hash of their id. Up to release 0.4 this is None, and `places` serves in its stead.
    sketches: dict[str, list[str]] | None = None
    places: list[str] = []  # of an id together with its speaker and show


class LearnedFrom(Record):
    """What a run's first checkpoint has learned from, for a run that starts from it."""

    runs: list[TrainingMarks]  # its own samples, and then those of each run that it started from
    names: list[str] | None = None  # hashes of the speakers and the shows; None if a run did not store them
    all_named: bool = False  # every sample names its speaker and its show


class ExtractionCode(Record):
    families: list[str]  # the modules that run the encoders


class PackInfo(Record):
    """A pack's `deadpan.json`. It holds no text of a sample, and no id."""

    release: str  # of deadpan
    models: list[ModelName] = Field(min_length=1)
    refitted: bool  # on all the data; otherwise the checkpoints are those of the folds
    samples: int  # that the models learned from
    labels: list[tuple[Label | list[str], int]]  # each with its count; the percentiles for a regression
    trained_on: TrainingMarks
    pre_trained_on: list[TrainingMarks] = []  # through `train.init_from`
    extraction: ExtractionCode
    files: list[str]  # that are needed, by their paths in the folder
    checkpoints: dict[str, str]  # the SHA-256 of each, by its path
