"""Choosing and ordering the rows of the Browse tab."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from pipeline.messages.errors import DeadpanError, explained
from pipeline.reports.report_files import parse_report
from pipeline.review.collection import Collection
from pipeline.review.label_scheme import Value
from pipeline.review.origin import base_name
from pipeline.review.system_scores import SystemScores
from pipeline.schema.report_data import Answers
from pipeline.storage.label_scale import midpoint

# The lines on which a model's answer differs from that of a git revision.

ANSWERS = "reports/answers.json"


def _git(project: Path, *arguments: str) -> str:
    result = subprocess.run(["git", *arguments], cwd=project, capture_output=True, encoding="utf-8", check=False)
    return "" if result.returncode else result.stdout.strip()


def _answers_at(project: Path, revision: str) -> str:
    commit = revision.isprintable() and (
        _git(project, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        or _git(project, "for-each-ref", "--count=1", "--format=%(objectname)", f"refs/exps/*/*/{revision}")
    )
    if not commit:
        raise DeadpanError(f"{revision!r} is no git revision or DVC experiment here. Correct it, or run `git fetch`.")
    if text := _git(project, "show", f"{commit}:./{ANSWERS}"):
        return text
    raise DeadpanError(f"{revision} has no {ANSWERS}. Choose a revision in which reports/ was committed.")


def _majorities(text: str, source: str) -> tuple[tuple[str, str], dict[str, dict[str, Value]]]:
    """The dataset with its task, and each model's answer by id: that of most seeds, or a regression's side."""
    with explained(f"{ANSWERS} of {source} cannot be read", "Run `dvc repro` there."):
        stored = parse_report(Answers, text, f"{ANSWERS} of {source}", "Run `dvc repro`")
        classes = stored.dataset.classes
        ids = [id_ for fold in stored.folds for id_ in fold.ids]
        by_model: dict[str, dict[str, Value]] = {}
        for model, by_seed in stored.answers.items():
            answers = np.array(list(by_seed.values()))
            if not classes:
                middle = midpoint(np.array([label for fold in stored.folds for label in fold.labels]))
                majority = [f"{'above' if value > middle else 'below'} {middle:g}" for value in answers.mean(0)]
            elif answers.ndim == 3:
                majority = [np.array(classes)[present].tolist() for present in answers.mean(0) >= 0.5]
            else:
                majority = [classes[number] for number in np.eye(len(classes))[answers].sum(0).argmax(1)]
            by_model[model] = dict(zip(ids, majority, strict=True))
        return (base_name(stored.dataset.name), stored.dataset.task), by_model


def changed_since(project: Path, revision: str) -> dict[str, dict[str, Value]]:
    """By id and then by model, the earlier answer."""
    old_subject, old = _majorities(_answers_at(project, revision), revision)
    new_subject, new = _majorities((project / ANSWERS).read_text("utf-8"), "the working tree")
    if old_subject != new_subject:
        raise DeadpanError(f"the reports of {revision} are for {old_subject[1]} on {old_subject[0]}. Choose another.")
    if not old.keys() & new.keys():
        raise DeadpanError(f"{revision} has none of these models; it has {', '.join(old)}. Choose another revision.")
    changed: dict[str, dict[str, Value]] = {}
    for model in (model for model in new if model in old):
        for id_, answer in new[model].items():
            if old[model].get(id_, answer) != answer:
                changed.setdefault(id_, {})[model] = old[model][id_]
    return changed


View = Literal["all", "confident", "versus", "everyone", "changed", "doubtful", "flagged"]
SYSTEM_PREFIX = "system."  # of a `sort` by a system's number


class Selection(BaseModel):
    """As the page's URL has it."""

    view: View = "all"
    search: str = ""
    label: str = ""
    filters: dict[str, str] = Field(default_factory=dict)  # by column
    a: str = ""  # a system; by default the first
    b: str = ""  # by default the second
    sure: float = Field(0.8, ge=0, le=1)
    among: Literal["systems", "models"] = "systems"
    revision: str = "HEAD"
    sort: str = ""  # with a leading - for the largest first; by default the view's own order


@dataclass(frozen=True)
class Matches:
    keep: np.ndarray  # for each line
    rank: np.ndarray | None = None  # the lowest comes first
    earlier: dict[str, dict[str, Value]] = field(default_factory=dict)  # a revision's answers, by id and model


def how_to_predict(collection: Collection) -> str:
    origin = collection.origin
    if all(label is None for label in collection.labels.values()):
        return "These lines have no labels yet. Give them some under Label, merge under Agree, and run `dvc repro`."
    if collection.ingested_as:
        return "Nothing has been trained and scored on these lines yet. Run `dvc repro`."
    return (
        f"No system has answered these lines yet. Run `dvc exp run -S data.name={origin.name}` to train on them, or "
        f"`deadpan evaluate {origin.path}` to score the trained models on them."
    )


def _system(collection: Collection, name: str, default: int = 0) -> SystemScores:
    systems = collection.systems
    if not name:
        return systems[min(default, len(systems) - 1)]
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
        flagged = collection.journals.flagged()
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
        confidence = np.mean([system.confidence for system in systems], 0)
        return Matches(np.all([system.wrong for system in systems], 0), -confidence)
    first = _system(collection, selection.a)
    if selection.view == "confident":
        return Matches(first.wrong & (first.confidence >= selection.sure), -first.confidence)
    second = _system(collection, selection.b, default=1)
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
    """The numbers of the rows to show, in order."""
    matches = _of_view(collection, selection, weak_alignment)
    keep = matches.keep.copy()
    for name, value in selection.filters.items():
        if name not in collection.columns:
            raise DeadpanError(f"there is no column {name!r} to filter by. Clear the filters.")
        keep &= (collection.columns[name] == value).to_numpy(bool)
    if selection.label:
        keep &= [_has_label(label, selection.label) for label in collection.labels.values()]
    for word in selection.search.casefold().split():
        keep &= [word in text for text in collection.searchable]
    if selection.sort:
        values = _sort_values(collection, selection.sort.removeprefix("-"))[keep]
        return values.sort_values(ascending=not selection.sort.startswith("-"), kind="stable").index.tolist(), matches
    rows = np.flatnonzero(keep)
    if matches.rank is not None:
        rows = rows[np.argsort(matches.rank[rows], kind="stable")]
    return rows.tolist(), matches
