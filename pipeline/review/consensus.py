"""What the dataset and its labellers together say of a line, and whether someone must settle it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, TypeVar

from pipeline.review.events import Change, Opinion
from pipeline.review.label_scheme import Value
from pipeline.schema.sample import Sample

T = TypeVar("T")
LabelSource = Literal["dataset", "one labeller", "agreed", "settled"]


@dataclass(frozen=True)
class Outcome:
    label: Value | None  # None leaves the line out of the merged table
    source: LabelSource
    transcript: str | None = None  # where it was fixed
    span: tuple[float, float] | None = None
    disputes: list[str] = field(default_factory=list)  # what is still to settle: label, flag, transcript or span


def distinct(values: Iterable[T | None]) -> list[T]:
    found: list[T] = []
    for value in values:
        if value is not None and value not in found:
            found.append(value)
    return found


def latest_decision(opinions: Sequence[Opinion]) -> Opinion | None:
    decisions = [opinion for opinion in opinions if opinion.role == "decision"]
    return max(decisions, key=lambda opinion: opinion.events[-1].time, default=None)


def _later_fixes(decision: Opinion, opinions: Sequence[Opinion], name: str) -> list[Any]:
    """Returns the transcripts or spans that were proposed after the decision, and differ from its own."""
    later = (opinion for opinion in opinions if opinion.changed_since(decision.events[-1].time, name))
    proposed = distinct(getattr(opinion.says, name) for opinion in later)
    return [fix for fix in proposed if fix != getattr(decision.says, name)]


def _settled(decision: Opinion, opinions: Sequence[Opinion]) -> Outcome:
    """A decision stands. Another label, a new flag or a new fix after it reopens the line, and a note does not."""
    ruling = decision.says
    time = decision.events[-1].time
    relabelled = [each for each in opinions if each.changed_since(time, "label")]
    objecting = {each.role for each in relabelled if each.says.label not in (None, ruling.label)}
    objections = {
        "label": "answer" in objecting,
        "flag": "flag" in objecting or any(each.role == "flag" and each.events[0].time > time for each in opinions),
        "transcript": bool(_later_fixes(decision, opinions, "transcript")),
        "span": bool(_later_fixes(decision, opinions, "span")),
    }
    disputes = [name for name, stands in objections.items() if stands]
    return Outcome(ruling.label, "settled", ruling.transcript, ruling.span, disputes)


def _votes(given: Value | None, opinions: Sequence[Opinion]) -> list[Value]:
    labels = [given, *(opinion.says.label for opinion in opinions if opinion.role == "answer")]
    return [label for label in labels if label is not None]


def outcome(sample: Sample, task: str, opinions: Sequence[Opinion]) -> Outcome:
    """Until a dispute is settled, the dataset's own label, text and span stay. A flag alone changes nothing."""
    given = sample.labels.get(task)
    if not opinions:
        return Outcome(given, "dataset")
    if decision := latest_decision(opinions):
        return _settled(decision, opinions)
    answers = [opinion.says for opinion in opinions if opinion.role == "answer"]
    votes = _votes(given, opinions)
    labels = distinct(votes)
    transcripts = distinct(answer.transcript for answer in answers)
    spans = distinct(answer.span for answer in answers)
    objections = {
        "label": len(labels) > 1 or (not labels and any(answer.unsure for answer in answers)),
        "flag": any(opinion.role == "flag" for opinion in opinions),
        "transcript": len(transcripts) > 1,
        "span": len(spans) > 1,
    }
    source: LabelSource = "dataset"
    if len(labels) == 1 and len(votes) > 1:
        source = "agreed"
    elif len(labels) == 1 and given is None:
        source = "one labeller"
    return Outcome(
        label=labels[0] if len(labels) == 1 else given,
        source=source,
        transcript=transcripts[0] if len(transcripts) == 1 else None,
        span=spans[0] if len(spans) == 1 else None,
        disputes=[name for name, stands in objections.items() if stands],
    )


def standing_fixes(result: Outcome, opinions: Sequence[Opinion]) -> Change:
    """Returns the transcript and span that a decision takes unless it names others: the newest undisputed ones."""
    fixes: dict[str, Any] = {"transcript": result.transcript, "span": result.span}
    if decision := latest_decision(opinions):
        fixes |= {name: later[0] for name in fixes if len(later := _later_fixes(decision, opinions, name)) == 1}
    return Change(**fixes)


def majority(sample: Sample, task: str, opinions: Sequence[Opinion]) -> Value | None:
    """Returns the label of over half the votes, or a regression's median. The dataset's label is one vote."""
    votes: list[Any] = _votes(sample.labels.get(task), opinions)
    if not votes or latest_decision(opinions):
        return None
    if isinstance(votes[0], float):
        return float(median(votes))
    winner, count = Counter(map(repr, votes)).most_common(1)[0]
    return next(vote for vote in votes if repr(vote) == winner) if count > len(votes) / 2 else None
