"""A case study, as in CUCI-Net's Table 8: a few test samples with their context, labels and systems' answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.evaluation.predictions import Predictions
from pipeline.reports.document import Table
from pipeline.reports.latex import plain_table
from pipeline.reports.wording import class_title, counted
from pipeline.schema.sample import Sample

TEXT_WIDTHS = {"Context": 0.36, "Utterance": 0.22}  # as shares of the line


@dataclass(frozen=True)
class Chosen:
    ids: list[str]
    rule: str  # for the caption, so that a reader knows how typical the cases are


def _errors(system: Predictions) -> np.ndarray:
    """Returns whether each seed's answer for each sample is wrong, or by how much, in the order of the ids."""
    pooled = system.pooled()
    if not system.classes:
        return np.abs(pooled.predictions - pooled.labels)
    return system.differ(pooled.predictions, pooled.labels).astype(float)


def _support(system: Predictions) -> np.ndarray:
    """Returns the mean probability of each sample's label, or without probabilities the share of right seeds."""
    pooled = system.pooled()
    if pooled.probabilities is None:
        return 1 - _errors(system).mean(0)
    probabilities = pooled.probabilities.mean(0)
    if system.multi_label:
        return np.where(pooled.labels, probabilities, 1 - probabilities).mean(1)
    return probabilities[np.arange(len(pooled.ids)), pooled.labels]


def choose_cases(model: Predictions, rival: Predictions, titles: Sequence[str], count: int, failures: bool) -> Chosen:
    """Chooses the samples where the model wins most clearly against the rival, or with `failures` where it loses."""
    ours = _errors(model)
    theirs = _errors(rival)
    wins = ours.max(0) < theirs.min(0)
    losses = theirs.max(0) < ours.min(0)
    clearness = _support(model) if model.classes else theirs.mean(0) - ours.mean(0)
    order = np.argsort(clearness if failures else -clearness, kind="stable")
    candidates, opposite = (losses, wins) if failures else (wins, losses)
    winner, loser = reversed(titles) if failures else titles
    ids = model.pooled().ids
    chosen = [ids[position] for position in order if candidates[position]][:count]
    outcome = f"{winner} is right and {loser} is wrong" if model.classes else f"{winner} is closer than {loser}"
    rule = (
        f"The clearest of the {counted(int(candidates.sum()), 'test sample')} where {outcome} in every seed. "
        f"The reverse holds for {int(opposite.sum()):,} of all {len(ids):,}."
    )
    return Chosen(chosen, rule)


def _shown(system: Predictions, value: np.ndarray, task: str) -> str:
    if not system.classes:
        return f"{float(value):.2f}"
    return str(system.name_of(value) or "none") if system.multi_label else class_title(task, system.name_of(value))


def _answer(system: Predictions, id_: str, task: str) -> str:
    pooled = system.pooled()
    by_seed = pooled.predictions[:, pooled.ids.index(id_)]
    if not system.classes:
        return _shown(system, by_seed.mean(), task)
    answer, seeds = Counter(_shown(system, value, task) for value in by_seed).most_common(1)[0]
    return answer if seeds == len(by_seed) else f"{answer} ({seeds} of {len(by_seed)})"


def case_table(
    samples: Sequence[Sample], columns: Mapping[str, str], systems: Sequence[tuple[str, Predictions]], task: str
) -> Table:
    """Makes a row for each sample. `columns` has the titles of its other labels by name, and `systems` have titles."""
    first = systems[0][1]
    pooled = first.pooled()
    rows = []
    for sample in samples:
        rows.append(
            [
                sample.id,
                *(sample.groups.get(column, "") for column in columns),
                " ".join(f"“{turn}”" for turn in sample.context),
                f"“{sample.utterance}”",
                _shown(first, pooled.labels[pooled.ids.index(sample.id)], task),
                *(_answer(system, sample.id, task) for _, system in systems),
            ]
        )
    return Table(["Id", *columns.values(), *TEXT_WIDTHS, "Label", *(title for title, _ in systems)], rows)


def cases_latex(table: Table, caption: str, label: str) -> str:
    alignment = "".join(
        rf"p{{{TEXT_WIDTHS[title]}\linewidth}}" if title in TEXT_WIDTHS else "l" for title in table.header
    )
    return plain_table(caption, table, label, alignment, rule_each_row=True)
