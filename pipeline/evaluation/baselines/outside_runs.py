"""The results of an outside system, and what becomes of the lines that it left unanswered."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import stats

from pipeline.schema.checkpoint import AnswerCounts, OutsideSystem
from pipeline.storage.files import write_text
from pipeline.storage.results import FoldResult, write_results
from pipeline.storage.tensors import Arrays

MOST_UNANSWERED = 0.05  # the share of its lines; with more, a system gets no score


@dataclass(frozen=True)
class OutsideRun:
    system: OutsideSystem
    results: list[FoldResult]
    files: dict[str, str] = field(default_factory=dict)  # for the user to read, by name

    def write(self, folder: Path) -> None:
        write_results(folder, self.results, self.system)
        for name, text in self.files.items():
            write_text(folder / name, text)


def _has_enough_answers(counts: AnswerCounts) -> bool:
    return counts.refused + counts.unreadable <= MOST_UNANSWERED * counts.asked


def is_scored(system: OutsideSystem | None) -> bool:
    """Whether a system answered enough lines to get scores. One that was fitted on the folds, None, always did."""
    return system is None or system.answers is None or _has_enough_answers(system.answers)


def unanswered_notes(title: str, counts: AnswerCounts) -> list[str]:
    """Says how many lines went unanswered and what follows from that, if any did."""
    if not (unanswered := counts.refused + counts.unreadable):
        return []
    found = (
        f"{title} left {unanswered:,} of {counts.asked:,} lines unanswered ({counts.refused:,} refused, "
        f"{counts.unreadable:,} unreadable)."
    )
    if _has_enough_answers(counts):
        return [f"{found} These are scored with the answer that it gave most often."]
    return [f"{found} That is over {MOST_UNANSWERED:.0%}, so it gets no score and no verdict."]


def with_stand_ins(answers: Arrays, answered: np.ndarray) -> Arrays:
    """Spreads the rows of `answers` over the lines that were `answered`, and gives the others its typical answer.

    The typical answer is the commonest class, or the mean of numbers and probabilities. No label decides it.
    """
    filled = {}
    for name, values in answers.items():
        typical = values.mean(0) if values.dtype.kind == "f" else stats.mode(values).mode
        filled[name] = np.full((len(answered), *values.shape[1:]), typical, values.dtype)
        filled[name][answered] = values
    return filled
