"""A report's scores and tests. Scores are percentages, but for a regression's MAE and correlation."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pipeline.schema import Json


class ReportRecord(BaseModel):
    """Keys that a later release adds are ignored on reading."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)

    def as_json(self) -> Json:
        """Returns the record without the fields that were never set, like the calibration of a guess."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Interval(NamedTuple):
    """A score or a difference, with its 95% interval."""

    value: float
    low: float
    high: float


class SeedSpread(NamedTuple):
    mean: float
    sd: float | None  # one seed has none, and nor has a baseline


class Score(ReportRecord):
    """One cell of a table of scores: a mean over seeds, with whichever of its SD, interval and test it has."""

    mean: float
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    difference: Interval | None = None  # from the table's reference
    p: float | None = None
    p_holm: float | None = None

    @staticmethod
    def of(interval: Interval, sd: float | None) -> "Score":
        return Score(mean=interval.value, sd=sd, low=interval.low, high=interval.high)

    def tested(self, difference: Interval, p: float, p_holm: float) -> "Score":
        return self.model_copy(update={"difference": difference, "p": p, "p_holm": p_holm})

    def untested(self) -> "Score":
        return Score(mean=self.mean, sd=self.sd, low=self.low, high=self.high)


class FoldScores(ReportRecord):
    """The scores of one fold and seed. Each metric is a key beside `seed` and `fold`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Interval] = Field(init=False)

    seed: int
    fold: int

    @property
    def scores(self) -> dict[str, Interval]:
        return self.__pydantic_extra__


class GroupScores(ReportRecord):
    """The scores on one class, show, speaker or other group of `n` samples. Each metric is a key beside `n`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)

    n: int
    sd: dict[str, float] = {}  # over seeds, by metric

    @property
    def scores(self) -> dict[str, Score]:
        return {metric: Score(mean=mean, sd=self.sd.get(metric)) for metric, mean in self.__pydantic_extra__.items()}


class CalibrationBin(ReportRecord):
    n: int
    confidence: float
    accuracy: float


class Calibration(ReportRecord):
    ece: float  # the expected calibration error, in points
    brier: float
    bins: list[CalibrationBin]
    scores: dict[str, Score] = {}  # `ece` and `brier` again, with their intervals and SDs


class OverallScores(ReportRecord):
    overall: dict[str, Interval]  # by metric


class SystemScores(OverallScores):
    """All scores of one system. Only the models, the strongest baseline and the outside systems are broken down."""

    over_seeds: dict[str, SeedSpread]
    folds: list[FoldScores]
    classes: dict[str, GroupScores] = Field(default_factory=dict)
    by: dict[str, dict[str, GroupScores]] = Field(default_factory=dict)  # by column, and then by its value
    calibration: Calibration | None = None


class PairedTest(ReportRecord):
    """One system minus another, by metric. Each p is two-sided."""

    difference: dict[str, Interval]
    p: dict[str, float]
    p_samples: dict[str, float]  # for these speakers and seeds alone, with the samples taken as independent
    pooled: bool  # the systems had other folds, so all samples were compared at once


class Comparison(ReportRecord):
    """System `a` minus system `b`, in the report's main metric."""

    a: str
    b: str
    difference: Interval
    p: float
    p_samples: float
    p_holm: float


class RankingComparison(ReportRecord):
    """System `a` minus system `b`, in one of the AUCs."""

    metric: str
    a: str
    b: str
    difference: Interval
    p: float
    p_holm: float


class Verdict(ReportRecord):
    """A model against the strongest baseline."""

    difference: Interval
    p: float
    p_samples: float
    ahead: bool
    p_shuffled: float | None  # against its own predictions in a random order; asked only of a significant lead
    p_holm: float
    beats: bool


class MatchedVerdict(ReportRecord):
    """A model's matched AUC against the 50 of a guess."""

    auc_matched: Interval
    p: float
    p_holm: float
    above_chance: bool


class Assessment(ReportRecord):
    """Every score and test of some systems on the same test samples."""

    models: dict[str, str]  # the title of each trained model, by name
    outside: dict[str, str] = {}  # the same for the systems that were not fitted on these folds
    unscored: dict[str, str] = {}  # the same for outside systems that left too many lines unanswered
    outside_notes: list[str] = []  # whole sentences, like how many lines a language model refused
    pretrained: dict[str, str] = {}  # what a model learned from before these folds, in words
    titles: dict[str, str] = Field(default_factory=dict)  # of every system, for other programs to show
    metric: str  # the one that the verdict judges by
    strongest_baseline: str  # never an outside system
    verdict: dict[str, Verdict]  # by model
    outside_verdict: list[Comparison] = Field(default_factory=list)  # each model against each outside system
    matched_on: list[str]  # what the two samples of a matched pair have in common
    matched_pairs: int | None  # for one seed; None where the task has no AUC
    matched_verdict: dict[str, MatchedVerdict]
    systems: dict[str, SystemScores]  # the models first
    tests: list[Comparison]
    ranking_tests: list[RankingComparison] = Field(default_factory=list)
