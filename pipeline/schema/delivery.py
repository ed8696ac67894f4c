"""What `deadpan delivery` finds. Gains are in points of AUC, and intervals are at 95%."""

from pipeline.schema.report_scores import Interval, ReportRecord


class Giveaway(ReportRecord):
    """How often a linear probe on one modality's features names a property of a line, in percent."""

    modality: str
    of: str  # speaker, show or file format
    accuracy: float
    guess: float  # by always naming the commonest value


class Difference(ReportRecord):
    gain: float
    low: float
    high: float
    p: float
    p_holm: float


class Finding(Difference):
    """What one input adds to the words. Its own `gain` is the one beyond the swapped control."""

    auc: float
    auc_swapped: float | None  # None for a model's context, which cannot be swapped; `gain` is then over the words
    matched: Difference | None  # the same in matched AUC; None without a matched pair
    over_words: Difference
    over_words_matched: Difference | None


class SystemFindings(ReportRecord):
    title: str
    words: Interval  # the AUC on the words alone
    findings: dict[str, Finding]  # by input
    resynthesised: dict[str, Finding] = {}  # of the voice, by what was done to the sound
    lost: dict[str, Difference] = {}  # the voice's gain after resynthesis without a change, less that after each change


class ClassEffect(ReportRecord):
    """How a phonetic measure differs between a class and the other lines of the same speaker and file format."""

    measure: str
    label: str
    lines: int
    difference: Interval  # in the measure's unit
    standardised: Interval  # in SDs within a speaker
    p_holm: float


class Delivery(ReportRecord):
    title: str
    task: str
    lines: int  # that are scored
    alone: int  # those of them that have no other line of their speaker and format
    unnamed: int  # those of them without a speaker's name
    matched_pairs: int
    features: str  # their fingerprint
    caveats: list[str]
    systems: dict[str, SystemFindings]  # the probe first
    giveaways: list[Giveaway]
    effects: list[ClassEffect]
