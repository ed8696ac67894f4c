"""What a report says of its data: what gives the label away, and what is broken."""

from typing import Literal

from pydantic import Field

from pipeline.schema.feature_stores import UnknownTokenCount
from pipeline.schema.report_scores import Interval, ReportRecord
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
