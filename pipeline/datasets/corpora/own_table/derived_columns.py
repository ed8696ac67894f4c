"""The columns that a table implies: from its clips' names, from several columns, and from cells left empty."""

import re
from dataclasses import replace
from datetime import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora.dialogue import emotion_columns, present_classes
from pipeline.datasets.corpora.own_table.votes import EACH_ROW
from pipeline.datasets.source import Source
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import (
    TIME_ROLES,
    headers_in,
    is_of_elan,
    names_for,
)
from pipeline.datasets.tables.table import Contents, Row, Table, is_blank
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

FIELD = re.compile(r"\{([^{}:]+)(?::[^{}]*)?\}")  # a format, as in {Episode:02}, is needless: zeros do not count


def _with_column(contents: Contents, header: str, values: list[Any]) -> Contents:
    name = column_name(header)
    rows = [replace(row, cells=row.cells | {name: value}) for row, value in zip(contents.rows, values, strict=True)]
    return replace(contents, headers=contents.headers | {name: header}, rows=rows)


def filled_in(template: str, row: Row) -> str | None:
    """Puts a row's cells into a template. Returns None if one of them is empty."""
    values = {field: row.cells.get(column_name(field)) for field in FIELD.findall(template)}
    if any(is_blank(value) or isinstance(value, list | dict) for value in values.values()):
        return None
    return FIELD.sub(lambda match: cells.whole(values[match[1]]), template)


def _with_named_clips(contents: Contents, template: str, source: Source) -> Contents:
    fields = FIELD.findall(template)
    if not fields or any(column_name(field) not in contents.headers for field in fields):
        raise DeadpanError(
            f"{contents.where}: data.clip_name is {template!r}, and the columns are "
            f"{', '.join(filter(None, contents.headers.values()))}. Put a column's header between each pair of braces."
        )
    names = [filled_in(template, row) for row in contents.rows]
    if names and source.clips.paths and not any(name and source.clips.knows(name) for name in names):
        source.notes.append(
            f"data.clip_name finds no clip for {contents.where}: it gives names like {names[0]}, and the clips have "
            f"names like {source.clips.paths[0].stem}."
        )
    return _with_column(contents, "clip name", names)


def _recording_of(source: Source, table: Table, contents: Contents, mapped: dict[str, str]) -> str | None:
    """Finds the recording of a table with times and no clips: the one with its name, or the only one there is."""
    headers = contents.headers
    if "clip" in mapped or names_for("start", mapped).isdisjoint(headers):
        return None
    if not names_for("clip", {}).isdisjoint(headers):
        return None
    id_columns = names_for("id", mapped) & headers.keys()
    if any(source.clips.knows(str(row.cells.get(name))) for row in contents.rows for name in id_columns):
        return None
    if source.clips.candidates(table.path.stem):
        return table.path.stem
    stems = {path.stem for path in source.clips.paths}
    are_times_certain = "start" in mapped or "start" in headers or any(map(is_of_elan, headers))
    return stems.pop() if len(stems) == 1 and are_times_certain and len(contents.rows) > 1 else None


def _name_expression(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern like `{speaker}_*_{label:3}?`, which matches the end of a path without its suffix."""

    def translate(match: re.Match[str]) -> str:
        if field := re.fullmatch(r"\{[^{}:]+(?::(\d+))?\}", match[0]):
            return f"([^/]{{{field[1]}}})" if field[1] else "([^/]+?)"
        return "[^/]*?" if match[0][0] == "*" else {"?": "[^/]"}.get(match[0], re.escape(match[0]))

    stem = pattern.rpartition(".")[0] if is_media(pattern) or pattern.endswith((".txt", ".*")) else pattern
    return re.compile("(?:^|/)" + re.sub(r"\{[^{}]+\}|\*+|.", translate, stem) + "$", re.I)


def _with_columns_from_names(
    source: Source, table: Table, contents: Contents, pattern: str, mapped: dict[str, str]
) -> Contents:
    """Adds a column for each field of `name_pattern`, from the names of the clips, or else from the ids."""
    expression = _name_expression(pattern)
    fields = FIELD.findall(pattern)
    holders = [name for role in ("clip", "id") for name in contents.headers if name in names_for(role, mapped)]
    if not holders or len(fields) != expression.groups:
        cause = "has no column of clips or ids for it" if not holders else "takes a width like {label:2} after a colon"
        raise DeadpanError(f"--name-pattern is {pattern!r}, and {contents.where} {cause}. Correct it.")
    values = []
    for row in contents.rows:
        names = [str(row.cells.get(holder)).replace("\\", "/") for holder in holders]
        stems = [name.rpartition(".")[0] if is_media(name) else name for name in names]
        if isinstance(table, ClassFolders):  # whose samples may be text files
            stems = [Path(row.where).relative_to(source.folder).with_suffix("").as_posix()]
        if not (match := next(filter(None, map(expression.search, stems)), None)):
            source.problems.add(row.where, f"{stems[0]!r} does not fit {pattern!r}; correct --name-pattern")
        values.append(match.groups() if match else ())
    source.problems.raise_any()
    for position, field in enumerate(fields):
        contents = _with_column(contents, field, [found[position] for found in values])
    return contents


def _label_columns(source: Source, contents: Contents, setting: str) -> list[str]:
    """Returns the columns that each say whether one class is present."""
    if not setting:
        has_label = not (names_for("label", {}) | names_for(column_name(source.task), {})).isdisjoint(contents.headers)
        return [] if has_label else emotion_columns(contents.headers, source.task)
    named = headers_in(setting)
    return named if len(named) > 1 and set(named) <= contents.headers.keys() else []


def with_derived_columns(
    source: Source, table: Table, contents: Contents, mapped: dict[str, str]
) -> tuple[Contents, dict[str, str]]:
    """Returns the table with the columns that it implies, and `mapped` with their roles."""
    mapped = dict(mapped)
    if template := source.reading.clip_name:
        if "clip" in mapped:
            raise DeadpanError("data.clip_name and data.columns.clip both say which the clips are. Unset one of them.")
        contents = _with_named_clips(contents, template, source)
        mapped["clip"] = "clip name"
    elif recording := _recording_of(source, table, contents, mapped):
        contents = _with_column(contents, "clip", [recording] * len(contents.rows))
        source.notes.append(f"The lines of {source.name(table)} are cut from the recording {recording}.")
    if mapped.get("rater") == EACH_ROW and EACH_ROW not in contents.headers:
        contents = _with_column(contents, EACH_ROW, list(range(len(contents.rows))))
    if pattern := source.reading.name_pattern:
        contents = _with_columns_from_names(source, table, contents, pattern, mapped)
    if columns := _label_columns(source, contents, mapped.get("label", "")):
        mapped["label"] = ", ".join(contents.headers[name] for name in columns)
        labels = [present_classes(source, row, columns) for row in contents.rows]
        others = {name: header for name, header in contents.headers.items() if name not in columns}
        contents = _with_column(replace(contents, headers=others), mapped["label"], labels)
    if "dialogue" in mapped and column_name(mapped["dialogue"]) not in contents.headers:
        mapped["dialogue"] = mapped["dialogue"].split(",")[-1]  # the others are those within which it is numbered
    return contents, mapped


def fill_down(rows: list[Row], name: str) -> int:
    """Repeats a value that is written only in the first of its rows, as a CSV has merged cells. Returns how often."""
    written = [str(row.cells.get(name)) for row in rows if not row.is_empty(name)]
    is_abridged = all(first != second for first, second in pairwise(written))
    if not rows or rows[0].is_empty(name) or not is_abridged:
        return 0
    for above, row in pairwise(rows):
        if row.is_empty(name):
            row.cells[name] = above.cells[name]
    return len(rows) - len(written)


def read_hours_as_minutes(rows: list[Row], roles: dict[str, str]) -> bool:
    """Undoes a spreadsheet's turning of a typed 1:05 into 01:05:00, and returns whether it did.

    The sign is that all the lines start and end on a full minute, which real ones never do.
    """
    names = [roles[role] for role in TIME_ROLES if role in roles]
    values = [row.cells.get(name) for row in rows for name in names]
    filled = [value for value in values if not is_blank(value)]
    clocks = [value for value in filled if str(value).count(":") == 2]
    if len(filled) < 4 or not any(isinstance(value, time) for value in clocks):
        return False
    if not all(str(value).endswith(":00") for value in clocks) or not all(":" in str(value) for value in filled):
        return False
    for row in rows:
        for name in names:
            if isinstance(row.cells.get(name), time):
                row.cells[name] = str(row.cells[name]).removesuffix(":00")
    return True
