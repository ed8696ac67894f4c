"""Every system's answer for each line, from `reports/predictions.csv` or an evaluation's table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.messages.errors import explained
from pipeline.review.label_scheme import LabelScheme, Value
from pipeline.storage.label_scale import midpoint

GUESSES = ("chance", "majority")  # they do not look at the sample


@dataclass(frozen=True)
class SystemScores:
    """One system's answers, as the mean over its seeds. Each array has a row for each line of the dataset."""

    name: str
    title: str
    trained: bool
    has_probabilities: bool  # else `scores` is the share of the seeds that chose each class
    scores: np.ndarray  # lines x classes, or lines x 1 for a regression; NaN where it was not tested
    right: np.ndarray
    wrong: np.ndarray  # a line without a label or an answer is neither
    confidence: np.ndarray  # the probability of its answer; for a regression, the rank of its error from 0 to 1
    shown: np.ndarray  # the number in the table
    has_confidence: bool  # false for a system that only names a class, whose seeds' agreement is no probability


def _votes(rows: pd.DataFrame, scheme: LabelScheme) -> pd.DataFrame:
    answers = rows["prediction"].str.removeprefix("'")
    if scheme.kind == "number":
        return answers.astype(float).to_frame()
    if scheme.kind == "several":
        listed = answers.str.split(", ")
        present = {name: [name in each for each in listed] for name in scheme.values}
        return pd.DataFrame(present, index=rows.index, dtype=float)
    return pd.DataFrame({name: answers == str(name) for name in scheme.values}, dtype=float)


def _judged(scores: np.ndarray, labels: list[Value | None], scheme: LabelScheme) -> tuple[np.ndarray, ...]:
    """Returns, for each line: whether the answer misses the label, how sure it is, and the number to show."""
    if scheme.kind == "number":
        truth = np.array([np.nan if label is None else label for label in labels], float)
        values = scores[:, 0]
        middle = midpoint(truth[~np.isnan(truth)])
        error_rank = pd.Series(np.abs(values - truth)).rank(pct=True).to_numpy()
        return (values - middle) * (truth - middle) < 0, error_rank, values
    if scheme.kind == "several":
        present = np.array([[isinstance(label, list) and name in label for name in scheme.values] for label in labels])
        misses = (scores >= 0.5) != present
        sureness = np.maximum(scores, 1 - scores)
        confidence = np.where(misses.any(1), (sureness * misses).max(1), sureness.min(1))
        return misses.any(1), confidence, confidence
    numbers = {value: number for number, value in enumerate(scheme.values)}
    truth = np.array([numbers.get(label, -1) for label in labels])  # type: ignore[arg-type]
    confidence = scores.max(1)
    return scores.argmax(1) != truth, confidence, scores[:, 1] if scheme.values == [0, 1] else confidence


def read_scores(
    path: Path, models: dict[str, str], titles: dict[str, str], labels: Mapping[str, Value | None], scheme: LabelScheme
) -> tuple[list[SystemScores], dict[str, str]]:
    """Returns the systems, and the fold that tested each line. `labels` has every line of the dataset."""
    columns = [f"p_{value}" for value in scheme.values]
    with explained(f"{path} cannot be read", "Run `dvc repro`, or `deadpan evaluate`, to write it again."):
        text_columns = dict.fromkeys(["model", "fold", "id", "label", "prediction"], str)
        table = pd.read_csv(path, dtype=text_columns, keep_default_na=False, na_values=dict.fromkeys(columns, ""))
        table["id"] = table["id"].str.removeprefix("'")
    labelled = np.array([label is not None for label in labels.values()])
    systems = []
    for name, rows in table[~table["model"].isin(GUESSES)].groupby("model", sort=False):
        has_probabilities = bool(rows.reindex(columns=columns).notna().any(axis=None))
        by_seed = rows.reindex(columns=columns, fill_value=0.0) if has_probabilities else _votes(rows, scheme)
        scores = by_seed.groupby(rows["id"]).mean().reindex(list(labels)).to_numpy(float)
        misses, confidence, shown = _judged(scores, list(labels.values()), scheme)
        judged = labelled & ~np.isnan(scores[:, 0])
        system = SystemScores(
            name=str(name),
            title=(titles | models).get(str(name), str(name)),
            trained=name in models,
            has_probabilities=has_probabilities,
            scores=scores,
            right=judged & ~misses,
            wrong=judged & misses,
            confidence=confidence,
            shown=shown,
            has_confidence=has_probabilities or scheme.kind == "number",
        )
        systems.append(system)
    tested = table.drop_duplicates("id")
    return systems, dict(zip(tested["id"], tested["fold"], strict=True))


def answer_of(system: SystemScores, row: int, scheme: LabelScheme) -> Value:
    scores = system.scores[row]
    if scheme.kind == "number":
        return float(scores[0])
    if scheme.kind == "several":
        return [str(name) for name, score in zip(scheme.values, scores, strict=True) if score >= 0.5]
    return scheme.values[int(scores.argmax())]


def answer_text(system: SystemScores, row: int, scheme: LabelScheme) -> str:
    """Writes an answer with the probabilities that the explain page gives too. Of two classes, it is the second's."""
    answer = answer_of(system, row, scheme)
    if scheme.kind == "number":
        return f"{answer:.2f}"
    if system.has_probabilities and scheme.values == [0, 1]:
        return f"{system.scores[row, 1]:.2f}"
    chosen = answer if isinstance(answer, list) else [answer]
    scored = [
        (each.name, score)
        for each, score in zip(scheme.classes, system.scores[row], strict=True)
        if each.value in chosen
    ]
    return (
        ", ".join(f"{name}\u00a0{score:.2f}" if system.has_probabilities else name for name, score in scored) or "none"
    )
