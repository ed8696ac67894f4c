"""Krippendorff's alpha between labellers, with a bootstrap interval over the lines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import krippendorff
import numpy as np

from pipeline.review.events import Opinions
from pipeline.review.label_scheme import LabelScheme, Value
from pipeline.schema.sample import Sample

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
    """Counts how often each line got each value, and lists the values. Several labels a line give a table a class."""
    if scheme.kind == "several":
        present = [[[int(name in label) for label in line] for line in lines] for name in scheme.values]
        return [_counts(codes, 2) for codes in present], np.arange(2)
    domain = np.unique([label for line in lines for label in line])
    if scheme.kind == "classes":
        codes = [np.searchsorted(domain, line).tolist() for line in lines]
        return [_counts(codes, len(domain))], np.arange(len(domain))
    if len(domain) > NUMBER_LEVELS:
        domain = np.linspace(domain[0], domain[-1], NUMBER_LEVELS)
    nearest = [[int(np.abs(domain - label).argmin()) for label in line] for line in lines]
    return [_counts(nearest, len(domain))], domain


def measure(between: str, labellers: Sequence[Labels], scheme: LabelScheme) -> Agreement | None:
    """Returns the agreement of these labellers, or None if they have no line in common."""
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
    """Measures all labellers together, each pair, and each against the dataset, by their blind answers alone."""
    blind: dict[str, dict[str, Value]] = defaultdict(dict)
    for id_, of_line in opinions.by_line.items():
        for opinion in of_line:
            if opinion.role == "answer" and opinion.blind_label is not None:
                blind[opinion.labeller][id_] = opinion.blind_label
    given = {id_: sample.labels[scheme.task] for id_, sample in samples.items() if scheme.task in sample.labels}
    names = sorted(blind)
    found = [measure(f"all {len(names)} labellers", list(blind.values()), scheme)] if len(names) > 2 else []
    found += [measure(f"{a} and {b}", [blind[a], blind[b]], scheme) for a, b in combinations(names, 2)]
    found += [measure(f"{name} and the dataset", [blind[name], given], scheme) for name in names]
    return [agreement for agreement in found if agreement]
