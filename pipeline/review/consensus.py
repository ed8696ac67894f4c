"""What the dataset and its labellers together say of a line, and whether someone must settle it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median
from typing import Any, Literal, TypeVar

import krippendorff
import numpy as np

from pipeline.review.journal import Opinion, Opinions
from pipeline.review.label_scheme import LabelScheme, Value
from pipeline.schema.sample import Sample

# Krippendorff's alpha between labellers, with a bootstrap interval over the lines.

RESAMPLES = 500
FEWEST_LINES = 10  # for an interval
NUMBER_LEVELS = 50  # a regression's values are rounded to this many steps, where they have more
Labels = Mapping[str, Value]  # one labeller's, by id


@dataclass(frozen=True)
class Agreement:
    between: str
    lines: int  # that at least two of them labelled
    same: float  # the share of those on which all gave the same label
    alpha: float | None  # None if only one label was ever given
    interval: tuple[float, float] | None


def _counts(codes: Sequence[Sequence[int]], levels: int) -> np.ndarray:
    return np.array([np.bincount(line, minlength=levels) for line in codes])


def _count_tables(lines: list[list[Any]], scheme: LabelScheme) -> tuple[list[np.ndarray], np.ndarray]:
    """How often each line got each value, and those values. With several labels a line, a table for each class."""
    if scheme.kind == "several":
        present = [[[int(name in label) for label in line] for line in lines] for name in scheme.values]
        return [_counts(codes, 2) for codes in present], np.arange(2)
    domain = np.unique([label for line in lines for label in line])
    if scheme.kind == "classes":
        return [_counts([np.searchsorted(domain, line).tolist() for line in lines], len(domain))], np.arange(
            len(domain)
        )
    if len(domain) > NUMBER_LEVELS:
        domain = np.linspace(domain[0], domain[-1], NUMBER_LEVELS)
    nearest = [[int(np.abs(domain - label).argmin()) for label in line] for line in lines]
    return [_counts(nearest, len(domain))], domain


def measure(between: str, labellers: Sequence[Labels], scheme: LabelScheme) -> Agreement | None:
    """None if they have no line in common."""
    by_line = defaultdict(list)
    for labels in labellers:
        for id_, label in labels.items():
            by_line[id_].append(label)
    lines = [by_line[id_] for id_ in sorted(by_line) if len(by_line[id_]) > 1]
    if not lines:
        return None
    tables, domain = _count_tables(lines, scheme)
    level: Any = "interval" if scheme.kind == "number" else "nominal"

    def alpha_of(rows: np.ndarray) -> float:
        varied = [table[rows] for table in tables if np.count_nonzero(table[rows].sum(0)) > 1]
        alphas = [krippendorff.alpha(None, counts, domain, level) for counts in varied]
        return float(np.mean(alphas)) if alphas else np.nan

    same = float(np.mean([all(label == line[0] for label in line) for line in lines]))
    alpha = alpha_of(np.arange(len(lines)))
    if np.isnan(alpha):
        return Agreement(between, len(lines), same, None, None)
    if len(lines) < FEWEST_LINES or same == 1:  # resampling would claim a certainty that is not there
        return Agreement(between, len(lines), same, alpha, None)
    generator = np.random.default_rng(0)
    draws = [alpha_of(generator.integers(len(lines), size=len(lines))) for _ in range(RESAMPLES)]
    low, high = np.nanpercentile(draws, [2.5, 97.5]).tolist()
    return Agreement(between, len(lines), same, alpha, (low, high))


def agreements(samples: Mapping[str, Sample], opinions: Opinions, scheme: LabelScheme) -> list[Agreement]:
    """Of all labellers, each pair, and each with the dataset. Only answers that were given blind count."""
    blind: dict[str, dict[str, Value]] = defaultdict(dict)
    for id_, of_line in opinions.by_line.items():
        for opinion in of_line:
            if opinion.role == "answer" and opinion.says.label is not None and not opinion.says.aided:
                blind[opinion.labeller][id_] = opinion.says.label
    given = {id_: sample.labels[scheme.task] for id_, sample in samples.items() if scheme.task in sample.labels}
    names = sorted(blind)
    found = [measure(f"all {len(names)} labellers", list(blind.values()), scheme)] if len(names) > 2 else []
    found += [measure(f"{a} and {b}", [blind[a], blind[b]], scheme) for a, b in combinations(names, 2)]
    found += [measure(f"{name} and the dataset", [blind[name], given], scheme) for name in names]
    return [agreement for agreement in found if agreement]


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
    return max(decisions, key=lambda opinion: opinion.time, default=None)


def _settled(decision: Opinion, opinions: Sequence[Opinion]) -> Outcome:
    """A decision stands. What is said against it afterwards puts the line on the list again."""
    ruling = decision.says
    later = [opinion for opinion in opinions if opinion.time > decision.time]
    objections = {
        "label": any(each.role == "answer" and each.says.label not in (None, ruling.label) for each in later),
        "flag": any(each.role == "flag" for each in later),
        "transcript": any(each.says.transcript not in (None, ruling.transcript) for each in later),
        "span": any(each.says.span not in (None, ruling.span) for each in later),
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


def majority(sample: Sample, task: str, opinions: Sequence[Opinion]) -> Value | None:
    """The label of over half the votes, or the median of a regression's. The dataset's label is one vote."""
    votes: list[Any] = _votes(sample.labels.get(task), opinions)
    if not votes or latest_decision(opinions):
        return None
    if isinstance(votes[0], float):
        return float(median(votes))
    winner, count = Counter(map(repr, votes)).most_common(1)[0]
    return next(vote for vote in votes if repr(vote) == winner) if count > len(votes) / 2 else None
