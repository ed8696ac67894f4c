"""A table's rows as queries, and the models' answers as a table. A row that fails does not stop the others."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table.rows import Entry, choose_tables, read_entries
from pipeline.datasets.corpora.own_table.scenes import read_scenes
from pipeline.datasets.problems import Problems, first_few
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Source
from pipeline.datasets.tables.table import Contents, Report, Table, contents_of
from pipeline.inference.queries import Answer, Prediction, Query, plain_value, query_of
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample, column_name, label_text

if TYPE_CHECKING:
    import pandas as pd

ERROR = "error"  # the column with the cause of a row's failure


@dataclass(frozen=True)
class TableRow:
    query: Query
    fault: DeadpanError | None  # why it cannot be asked


class _FrameTable(Table):
    """A DataFrame, for the reader of tables. An index that has a name is a column too."""

    def __init__(self, frame: "pd.DataFrame", folder: Path) -> None:
        super().__init__(folder / "DataFrame")
        if repeated := frame.columns[frame.columns.duplicated()].tolist():
            raise DeadpanError(f"the DataFrame has the column {repeated[0]!r} twice. Keep one.")
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self.frame = frame.reset_index(named) if named else frame

    def names(self, wanted: Iterable[str]) -> set[str]:
        return set(map(column_name, self.frame.columns)) & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        headers = list(map(str, self.frame.columns))
        rows = (dict(zip(headers, map(plain_value, row), strict=True)) for row in self.frame.itertuples(False, None))
        return contents_of("the DataFrame", ((f"row {number}", row) for number, row in enumerate(rows)), report)


class _ProblemsByPlace(Problems):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.causes: dict[str, list[str]] = defaultdict(list)

    def add(self, where: str, cause: str) -> None:
        super().add(where, cause)
        self.causes[where].append(cause)


def name_by_clip(entry: Entry, sample: Sample) -> None:
    """Gives a row that has no id, and a clip of its own, that clip's name in place of its number."""
    if entry.row.is_empty("id") and not entry.dialogue and sample.clip and not sample.clip_span:
        sample.id = Path(sample.clip).stem


def _read_rows(source: Source, tables: list[Table], problems: _ProblemsByPlace) -> list[TableRow]:
    """Reads every row. A problem that is not one row's, like a missing column, is raised."""
    source.problems = problems
    entries = read_entries(source, tables, labelled=False)
    samples = read_scenes(source, entries, labelled=False)
    if problems.causes.keys() - {entry.row.where for entry in entries}:
        problems.raise_any()
    doubts = (f"{doubt} have one name, so neither is used. Give the path." for doubt in source.clips.doubts)
    for note in dict.fromkeys([*source.notes, *doubts]):
        warn(note)
    rows = []
    for entry, sample in zip(entries, samples, strict=True):
        name_by_clip(entry, sample)
        causes = problems.causes.get(entry.row.where)
        rows.append(TableRow(query_of(sample, source.folder), DeadpanError("; ".join(causes)) if causes else None))
    return rows


def rows_of_file(path: Path, reading: Reading) -> list[TableRow]:
    source = Source(path, "", reading)
    return _read_rows(source, choose_tables(source), _ProblemsByPlace(path))


def rows_of_frame(frame: "pd.DataFrame", reading: Reading, folder: Path, find_clips: bool) -> list[TableRow]:
    """Reads a DataFrame as if it were a file in `folder`. Without `find_clips`, that folder is not searched."""
    source = Source(folder, "", reading)
    source.reading = reading  # the folder's own description is of its files
    if not find_clips:
        source.files = []
    return _read_rows(source, [_FrameTable(frame, folder)], _ProblemsByPlace(Path("the DataFrame")))


def _cells(model: str, answer: Answer | None, dataset: Dataset) -> dict[str, Any]:
    """Returns a model's columns for one row, which are empty without an answer."""
    if dataset.task in cells.BINARY_TASKS:
        return {model: answer.probabilities["1"] if answer else math.nan}
    if not dataset.classes:
        return {model: answer.label if answer else math.nan}
    label = None
    if answer:
        label = label_text(answer.label) if dataset.multi_label else answer.label
    probabilities = answer.probabilities if answer else dict.fromkeys(map(str, dataset.classes), math.nan)
    return {model: label} | {f"{model}_{name}": probability for name, probability in probabilities.items()}


def answers_table(
    outcomes: Sequence[Prediction | DeadpanError], index: Any, models: Iterable[str], dataset: Dataset
) -> "pd.DataFrame":
    """Returns a row for each outcome, with each model's columns and then `error`, which is None if there is none."""
    import pandas as pd

    def row(answers: Mapping[str, Answer]) -> dict[str, Any]:
        return {name: cell for model in models for name, cell in _cells(model, answers.get(model), dataset).items()}

    rows = [row(outcome.models if isinstance(outcome, Prediction) else {}) for outcome in outcomes]
    table = pd.DataFrame(rows, columns=list(row({})))
    causes = [None if isinstance(outcome, Prediction) else str(outcome) for outcome in outcomes]
    table[ERROR] = pd.Series(causes, dtype=object)
    return table.set_axis(index)


def warn_of_rows(outcomes: Sequence[Prediction | DeadpanError], names: Iterable[object]) -> None:
    """Prints each warning of the predictions once, with the rows that it is about."""
    rows = defaultdict(list)
    for name, outcome in zip(names, outcomes, strict=True):
        for warning in outcome.warnings if isinstance(outcome, Prediction) else ():
            rows[warning].append(str(name))
    answered = sum(isinstance(outcome, Prediction) for outcome in outcomes)
    for warning, about in rows.items():
        warn(warning if len(about) == answered else f"in the rows {first_few(about)}: {warning}")
    if answered < len(outcomes):
        warn(f"{len(outcomes) - answered} of {len(outcomes)} rows have no answer. The column `{ERROR}` says why.")
