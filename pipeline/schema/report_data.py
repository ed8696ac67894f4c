"""The stored reports: `details.json`, `answers.json`, and the JSON file of an evaluation or a study."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from pipeline.schema.checkpoint import EncoderInfo
from pipeline.schema.dataset import PublishedFigure
from pipeline.schema.delivery import Giveaway
from pipeline.schema.feature_stores import UnknownTokenCount
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_scores import Assessment, Interval, OverallScores, ReportRecord, Score
from pipeline.schema.sample import Label

PropertyKind = Literal["format", "speaker", "show", "length", "missing"]


class PropertyTest(ReportRecord):
    """A property of the samples, like the speaker or the sample rate, tested for a link to the label."""

    kind: PropertyKind
    name: str = Field(validation_alias="property", serialization_alias="property")
    values: int  # how many it takes
    explained: float  # the percentage of the label's variance


class HarmlessProperty(PropertyTest):
    linked: Literal[False]


class PropertyGroup(ReportRecord):
    """The `n` samples with one value of a property."""

    value: str
    n: int
    mean: float


class Shortcut(PropertyTest):
    """A property that predicts the label. Each mean is the share of the class `label`, or a regression's mean label."""

    linked: Literal[True]
    combined: bool = False  # all fields of a file format at once
    p_holm: float
    label: Label | None = Field(validation_alias="class", serialization_alias="class")
    mean: float
    high: PropertyGroup
    low: PropertyGroup
    groups: list[PropertyGroup]  # these two and the largest others


class ShortcutAudit(ReportRecord):
    samples: int  # with a label
    unlabelled: int = 0  # test samples that are predicted and not scored
    shortcuts: list[Shortcut | HarmlessProperty]

    @property
    def linked(self) -> list[Shortcut]:
        return [test for test in self.shortcuts if isinstance(test, Shortcut)]


class ClipPart(ReportRecord):
    id: str
    part: str


class BrokenClip(ClipPart):
    clip: str | None
    cause: str


class WeakAlignment(ClipPart):
    score: float


class OutsideSound(ReportRecord):
    """The sound before and after the spoken line, where a laugh would be."""

    clips: int
    loud_s: dict[str, tuple[float, float]]  # by class, the mean seconds of loud sound before and after
    scores: dict[str, Interval]  # of the baseline that hears nothing else


class DataAudit(ShortcutAudit):
    with_valence: int
    bad_clips: list[BrokenClip]
    silent_clips: list[str]
    word_methods: dict[str, int]  # how many words were timed in each way
    weak_alignment_below: float
    weak_alignments: list[WeakAlignment]
    outside_sound: OutsideSound | None
    frames: int
    frames_with_nobody: int
    no_visible_speaker: list[ClipPart] | None  # None where nobody looked for speakers
    unknown_tokens: list[UnknownTokenCount]
    cut_lines: list[str] = Field(default_factory=list)
    cut_contexts: list[str] = Field(default_factory=list)
    repeated_lines: list[list[str]]
    giveaways: list[Giveaway] = Field(default_factory=list)


class DatasetSummary(ReportRecord):
    name: str
    task: str
    classes: list[Label] | None
    multi_label: bool = False
    modalities: list[str] = Field(default_factory=list)
    synthetic: bool
    given: dict[str, str] = Field(default_factory=dict)
    names_withheld: bool = False
    format: str = ""
    valence: str = "own"
    also_train: list[str] = []


class FingerprintedDataset(DatasetSummary):
    fingerprint: str
    media_fingerprint: str


class ReportedDataset(FingerprintedDataset):
    """A run's dataset, including the fields of `Dataset` that no report reads."""

    model_config = ConfigDict(extra="allow")

    on_bad_clip: str
    notes: list[str]
    published: list[PublishedFigure]


class SampleClusters(ReportRecord):
    """Which test samples belong together, as lists of ids and without any name."""

    test_speakers: list[list[str]] = Field(default_factory=list)  # where speakers are held out
    test_groups: list[list[str]] = Field(default_factory=list)  # related samples, which are resampled together
    test_matches: list[list[str]] = Field(default_factory=list)  # one show, speaker and file format
    fewest_for_auc: int = 1  # of each class, that a fold needs to have an AUC


class SplitSummary(SampleClusters):
    protocol: str
    fingerprint: str
    supplied: bool = False  # it came with the data
    shared: list[str] = Field(default_factory=list)  # test samples that are related to training samples
    unused: list[int] = Field(default_factory=list)  # by fold, how many samples are in no part
    joined: list[tuple[int, int]] = Field(default_factory=list)  # by fold: of other corpora, added and barred
    shows: list[str] = Field(default_factory=list)  # by fold, where each show is held out in turn


class Results(Assessment):
    """What a run's report and an evaluation on another dataset have in common."""

    dataset: DatasetSummary
    split: SampleClusters
    audit: ShortcutAudit
    encoders: dict[str, EncoderInfo]  # by the param that names it
    params: dict[str, Any]  # by dotted name, as they were used

    @property
    def seeds(self) -> list[int]:
        return sorted({fold.seed for model in self.models for fold in self.systems[model].folds})

    def pretrained_on(self, system: str) -> str:
        """Names what a model learned from before these folds, by its folder if the report knows no more than that."""
        folder = self.params.get("train.init_from") if system in self.models else None
        return self.pretrained.get(system) or folder or ""

    @property
    def shuffled_labels(self) -> bool:
        return bool(self.params.get("train.shuffle_labels"))


class ReportData(Results):
    """`reports/details.json`"""

    dataset: ReportedDataset
    split: SplitSummary
    audit: DataAudit
    cautions: list[str]
    trained_in: list[str]  # like "fp32 on cpu"
    parameters: dict[str, int] = Field(default_factory=dict)  # trainable, by model; the most of any fold
    libraries: dict[str, str]

    @property
    def title(self) -> str:
        return f"{self.dataset.task} on {self.dataset.name}"


class EvaluationData(Results):
    """`reports/evaluations/NAME.json`"""

    trained_on: str
    left_out: list[tuple[str, str, str]]  # a sample, the training sample that it is related to, and what they share

    @property
    def title(self) -> str:
        return f"{self.dataset.task} on {self.dataset.name}, trained on {self.trained_on}"


class ReportHeader(ReportRecord):
    """What a run's report or an evaluation is about. It is much quicker to validate than the whole."""

    dataset: FingerprintedDataset | DatasetSummary = Field(union_mode="left_to_right")
    models: dict[str, str]
    titles: dict[str, str] = Field(default_factory=dict)


class RunSummary(ReportRecord):
    """The part of `ReportData` that `deadpan compare` needs, and that every release has stored."""

    dataset: FingerprintedDataset
    split: SplitSummary
    models: dict[str, str]
    params: dict[str, Any]
    encoders: dict[str, EncoderInfo]
    systems: dict[str, OverallScores]
    pretrained: dict[str, str] = {}


Answer = int | float | list[int]  # a class's number, a value, or a 0 or 1 for each class


class FoldLabels(ReportRecord):
    ids: list[str]
    labels: list[Answer]


class Answers(RunSummary):
    """`reports/answers.json`. Answers and probabilities are by model and seed, in the order of the folds' samples.

    A probability is that of the second of two classes, or a list where a sample has several labels.
    """

    folds: list[FoldLabels]
    answers: dict[str, dict[int, list[Answer]]]
    probabilities: dict[str, dict[int, list[float | list[float]]]] = Field(default_factory=dict)


class StudySamples(SampleClusters):
    """The test samples that some rows of a study share."""

    classes: list[Label] | None
    folds: list[FoldLabels]


class StudyRow(ReportRecord):
    """One model under one variant. Its answers and probabilities are laid out as in `Answers`."""

    system: str
    variant: str
    title: str
    modalities: list[str]
    trained: bool  # false for a baseline, whose seeds are no runs
    parameters: int | None
    pretrained_on: str
    scores: dict[str, Score]  # by metric
    remark: str  # on its test, or on why it has none
    is_reference: bool
    matched_pairs: int
    samples: int  # a position in `StudyData.samples`
    answers: dict[int, list[Answer]]
    probabilities: dict[int, list[float | list[float]]]


class StudyData(ReportRecord):
    """The key `study` of `reports/studies/NAME.json`."""

    title: str
    metric: str  # the one that the rows are tested in
    reference: str  # what they are tested against, in words
    resamples: int
    caveats: list[str]
    cites: list[str]  # the names of the models, encoders and data, as `references.bib` is searched by
    code: dict[str, Provenance]  # of the stages that it ran, by DVC's names for them
    rows: list[StudyRow]
    samples: list[StudySamples]
