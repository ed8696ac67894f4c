"""Choosing and ordering the rows of the Browse tab."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from pipeline.messages.errors import DeadpanError
from pipeline.review.changed_answers import changed_since
from pipeline.review.collection import Collection, searchable
from pipeline.review.label_scheme import Value
from pipeline.review.next_step import how_to_predict
from pipeline.review.system_scores import SystemScores

View = Literal["all", "confident", "versus", "everyone", "changed", "doubtful", "flagged"]
SYSTEM_PREFIX = "system."  # of a `sort` by a system's number


class Selection(BaseModel):
    """The view, filters and order, under the names that they have in the page's address."""

    view: View = "all"
    search: str = ""
    label: str = ""
    filters: dict[str, str] = Field(default_factory=dict)  # by column
    a: str = ""  # a system; by default the first
    b: str = ""  # by default the first other one
    sure: float = Field(0.8, ge=0, le=1)
    among: Literal["systems", "models"] = "systems"
    revision: str = "HEAD"
    sort: str = ""  # with a leading - for the largest first; by default the view's own order


@dataclass(frozen=True)
class Matches:
    keep: np.ndarray  # for each line
    rank: np.ndarray | None = None  # the lowest comes first
    earlier: dict[str, dict[str, Value]] = field(default_factory=dict)  # a revision's answers, by id and model


def _system(collection: Collection, name: str) -> SystemScores:
    systems = collection.systems
    if not name:
        return systems[0]
    if system := next((system for system in systems if system.name == name), None):
        return system
    raise DeadpanError(f"there is no system {name!r}. Choose from {', '.join(system.name for system in systems)}.")


def _doubtful(collection: Collection, threshold: float) -> Matches:
    if not collection.transcript_fits:
        raise DeadpanError(
            "no transcript of these lines has been aligned with its sound. With audio in data.modalities, run "
            f"`dvc exp run -S data.name={collection.ingested_as or collection.origin.name}`."
        )
    fits = np.array([collection.transcript_fits.get(id_, np.nan) for id_ in collection.lines])
    return Matches(fits < threshold, fits)


def _of_view(collection: Collection, selection: Selection, weak_alignment: float) -> Matches:
    if selection.view == "all":
        return Matches(np.ones(len(collection.lines), bool))
    if selection.view == "doubtful":
        return _doubtful(collection, weak_alignment)
    if selection.view == "flagged":
        by_line = collection.opinions().by_line
        flagged = {id_ for id_, opinions in by_line.items() if any(each.role == "flag" for each in opinions)}
        return Matches(np.array([id_ in flagged for id_ in collection.lines]))
    if not collection.systems:
        raise DeadpanError(how_to_predict(collection))
    if selection.view == "changed":
        if collection.origin.evaluation:
            raise DeadpanError("revisions are compared on the project's own dataset. Choose it at the top.")
        earlier = changed_since(collection.workspace.home, selection.revision)
        return Matches(np.array([id_ in earlier for id_ in collection.lines]), earlier=earlier)
    if selection.view == "everyone":
        systems = [system for system in collection.systems if system.trained or selection.among == "systems"]
        confidence = np.mean([system.confidence for system in systems if system.has_confidence] or [np.zeros(1)], 0)
        wrong = np.all([system.wrong for system in systems], 0)
        return Matches(wrong, -confidence * wrong)
    first = _system(collection, selection.a)
    if selection.view == "confident" and not first.has_confidence:
        return Matches(first.wrong)
    if selection.view == "confident":
        return Matches(first.wrong & (first.confidence >= selection.sure), -first.confidence)
    if not (others := [system for system in collection.systems if system is not first]):
        raise DeadpanError(f"only {first.title} has answered these lines, and this view needs two systems.")
    second = others[0] if selection.b in ("", first.name) else _system(collection, selection.b)
    return Matches(first.right & second.wrong, -(first.confidence + second.confidence))


def _has_label(label: Value | None, wanted: str) -> bool:
    return wanted in map(str, label if isinstance(label, list) else [label])


def _sort_values(collection: Collection, name: str) -> pd.Series:
    if name.startswith(SYSTEM_PREFIX) and collection.systems:
        return pd.Series(_system(collection, name.removeprefix(SYSTEM_PREFIX)).shown)
    if name == "line":
        return pd.Series([line.utterance.casefold() for line in collection.lines.values()])
    if name == "label":
        return pd.Series([str(label) if isinstance(label, list) else label for label in collection.labels.values()])
    if name in collection.columns:
        column = collection.columns[name].replace("", None)
        numbers = pd.to_numeric(column, errors="coerce")
        return numbers if numbers.count() == column.count() else column.str.casefold()
    raise DeadpanError(f"there is no column {name!r} to sort by. Clear the filters.")


def select(collection: Collection, selection: Selection, weak_alignment: float) -> tuple[list[int], Matches]:
    """Returns the numbers of the rows to show, in order, and what the view found."""
    matches = _of_view(collection, selection, weak_alignment)
    keep = matches.keep.copy()
    for name, value in selection.filters.items():
        if name not in collection.columns:
            raise DeadpanError(f"there is no column {name!r} to filter by. Clear the filters.")
        keep &= (collection.columns[name] == value).to_numpy(bool)
    if selection.label:
        keep &= [_has_label(label, selection.label) for label in collection.labels.values()]
    for word in searchable(selection.search).split():
        keep &= [word in text for text in collection.search_texts]
    if selection.sort:
        values = _sort_values(collection, selection.sort.removeprefix("-"))[keep]
        return values.sort_values(ascending=not selection.sort.startswith("-"), kind="stable").index.tolist(), matches
    rows = np.flatnonzero(keep)
    if matches.rank is not None:
        rows = rows[np.argsort(matches.rank[rows], kind="stable")]
    return rows.tolist(), matches
