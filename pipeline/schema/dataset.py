"""What holds for a whole dataset, and how it is split into folds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict

from pipeline.schema.sample import Label, Sample

OUR_SPLIT = "a fixed split made by deadpan, not an official one (the sorted ids cut 8:1:1)"
OF_THE_DATASET = ("name", "task", "modalities", "fingerprint", "media_fingerprint", "joined_fingerprint")


class BadClip(TypedDict):
    id: str  # of the sample
    part: str  # as `Recording.part`
    clip: str
    cause: str


class PublishedFigure(TypedDict):
    """A score from a paper, in words."""

    system: str
    figure: str
    protocol: str


@dataclass
class Dataset:
    """What holds for all the samples of a dataset. It is stored as `dataset.json`."""

    name: str
    format: str
    task: str
    classes: list[Label] | None  # None for regression
    modalities: list[str]
    on_bad_clip: str
    multi_label: bool = False  # a sample's label is a sorted list of any number of the classes
    protocol: str = "kfold"  # the one that the dataset comes with
    split_is_ours: bool = False  # the samples' `split` was made by deadpan, not by the publishers
    valence: str = "own"
    folds_from: str | None = None
    also_train: list[str] = field(default_factory=list)
    also_train_weight: float = 1.0
    leave_out: list[str] = field(default_factory=list)
    read_with: list[str] = field(default_factory=list)  # what its description and params state, as options of `check`
    synthetic: bool = False
    released: bool = False  # word-level features take the place of clips
    given: dict[str, str] = field(default_factory=dict)  # the modalities whose features are a user's files
    pseudo_context: bool = False
    names_withheld: bool = False  # from the models, since it gives the label away where names are missing
    bad_clips: list[BadClip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    published: list[PublishedFigure] = field(default_factory=list)
    fingerprint: str = ""  # of the text, the labels and the description
    media_fingerprint: str = ""  # of the clips and of the features that came as files
    joined_fingerprint: str = ""  # of the samples of `also_train`, with their clips

    def folder_of(self, sample: Sample, raw: Path) -> Path:
        """Returns the folder that the paths of a sample's clips start from."""
        return raw / (sample.corpus or self.name)

    def decodes(self, *modalities: str) -> bool:
        """Whether any of these modalities has to be extracted from clips."""
        return not self.released and any(m in self.modalities and m not in self.given for m in modalities)


def same_data(a: Dataset, b: Dataset) -> bool:
    return all(getattr(a, name) == getattr(b, name) for name in OF_THE_DATASET)


class Fingerprinted(Protocol):
    """A `Dataset`, or what a report keeps of one."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def media_fingerprint(self) -> str: ...


FEWEST_OF_A_CLASS = 5  # for a held-out show to be judged by its AUC; with fewer, that is the rank of a line or two


class SplitDescription(BaseModel):
    """How a dataset was split: the metadata of `splits.parquet`."""

    model_config = ConfigDict(frozen=True)

    protocol: str  # in words, for a report
    folds: int
    params: dict[str, str | int | float]  # the `split` section
    of: str  # the dataset's fingerprint
    speakers_held_out: bool
    notes: list[str]
    supplied: bool  # the user or the corpus gave the test parts
    shared: list[str]  # the ids of test samples that are related to a training sample of their fold
    unused: list[int]  # for each fold, how many samples are in none of its parts because of a related one
    joined: list[tuple[int, int]]  # for each fold, the samples of other corpora that joined it, and those left out
    shows: list[str]  # that each fold holds out, under `by_show`
    groups: list[list[str]]  # the ids of related samples, which are resampled together


@dataclass(frozen=True)
class Fold:
    train: list[Sample]
    valid: list[Sample]
    test: list[Sample]

    @property
    def samples(self) -> list[Sample]:
        """The samples of its three parts. One that is related to a held-out sample may be in none."""
        return [*self.train, *self.valid, *self.test]
