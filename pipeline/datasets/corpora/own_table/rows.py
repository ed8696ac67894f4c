"""The rows of a user's tables, by role, each with its split and an id."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import time
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.clip_index import split_named_in
from pipeline.datasets.corpora.dialogue import emotion_columns, present_classes
from pipeline.datasets.corpora.own_table.roles import GROUPING, assign_roles, by_role, is_missing
from pipeline.datasets.source import Source
from pipeline.datasets.tables import label_studio
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import (
    OTHER_TASKS,
    SYNONYMS,
    TIME_ROLES,
    headers_in,
    is_of_elan,
    known_names,
    label_names,
    likely_names,
    names_for,
)
from pipeline.datasets.tables.table import HEAD_BYTES, Contents, Row, Table, is_blank
from pipeline.datasets.tables.tiers import TIER_SUFFIXES, TierTable
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

# Which of a folder's tables and sheets are the dataset.


def _rank(source: Source, table: Table) -> tuple[int, bool]:
    """How much it looks like a dataset, and whether its text has a plain name."""
    mapped = source.reading.mapped
    names = table.names(known_names(source.task, mapped))
    is_complete = names & names_for("text", mapped) and names & label_names(source.task, mapped)
    return 2 if is_complete else int(len(names) >= 2), bool(names & {"text", SYNONYMS["text"]})


def has_dataset(source: Source) -> bool:
    return any(_rank(source, table)[0] == 2 for table in source.tables(at_least=0))


def split_of(source: Source, table: Table) -> str | None:
    """By the name of its sheet, its file or its folder."""
    names = (table.sheet, table.path.stem, str(table.path.parent.relative_to(source.folder)))
    return next(filter(None, map(split_named_in, names)), None)


def _has_tabs(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\t" in file.read(HEAD_BYTES)


def _annotation_files(source: Source) -> list[Table]:
    """Of ELAN and Praat. An export is left out where the file that it was made from is there."""
    paths = source.annotations(*TIER_SUFFIXES)
    if paths:
        by_recording = {path.with_suffix(""): path for path in sorted(paths, key=lambda p: p.suffix.lower() == ".eaf")}
        return [table for path in sorted(by_recording.values()) for table in source.open(path)]
    paths = [*source.annotations(".tsv", ".csv"), *filter(_has_tabs, source.annotations(".txt"))]
    tables = [table for path in paths for table in source.open(path)]
    return [t for t in tables if isinstance(t, TierTable) or any(map(is_of_elan, t.names(likely_names("start"))))]


def without_a_table(source: Source) -> list[Table]:
    """What is the dataset where no table has a text or a label: annotation files, or else a folder for each class."""
    wanted = names_for("text", source.reading.mapped) | label_names(source.task, source.reading.mapped)
    tables = [table for table in source.tables(at_least=0) if not isinstance(table, TierTable)]
    if source.chosen or source.reading.files or any(table.names(wanted) for table in tables):
        return []
    if annotated := _annotation_files(source):
        return annotated
    folders = ClassFolders(source.folder, source.files, source.reading.encoding)
    is_unrelated = not any(table.path.suffix.lower() != ".json" for table in tables)  # a header may be foreign
    return [folders] if folders.has_classes and is_unrelated else []


def choose_tables(source: Source) -> list[Table]:
    tables = source.tables(at_least=0)
    if source.reading.files and tables:
        return tables
    if others := without_a_table(source):
        return others
    ranks = {table: _rank(source, table) for table in tables}
    highest = max(ranks.values(), default=None)
    best = [table for table in tables if ranks[table] == highest]
    splits = [split_of(source, table) for table in best]
    if not all(splits) or len(set(splits)) < len(best) or not best:
        return [source.the_one(best, "text and label")]
    # A split whose file lacks a column is still part of the dataset.
    text_names = names_for("text", source.reading.mapped)
    lacking = [table for table in tables if table.names(text_names) and split_of(source, table) not in (None, *splits)]
    return sorted([*best, *lacking], key=lambda table: ("train", "valid", "test").index(str(split_of(source, table))))


# Columns that a table implies: the clip's name, a label from several columns, and cells left empty as repeats.

FIELD = re.compile(r"\{([^{}:]+)(?::[^{}]*)?\}")  # a format, as in {Episode:02}, is needless: zeros do not count


def _with_column(contents: Contents, header: str, values: list[Any]) -> Contents:
    name = column_name(header)
    rows = [replace(row, cells=row.cells | {name: value}) for row, value in zip(contents.rows, values, strict=True)]
    return Contents(contents.where, contents.headers | {name: header}, rows)


def filled_in(template: str, row: Row) -> str | None:
    """None where a cell that it names is empty."""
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
    """For a table with times and no clips: the recording with its name, or the only one that there is."""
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


def _label_columns(source: Source, contents: Contents) -> list[str]:
    setting = source.reading.mapped.get("label", "")
    if not setting:
        has_label = not (names_for("label", {}) | names_for(column_name(source.task), {})).isdisjoint(contents.headers)
        return [] if has_label else emotion_columns(contents.headers, source.task)
    named = headers_in(setting)
    return named if len(named) > 1 and set(named) <= contents.headers.keys() else []


def with_derived_columns(source: Source, table: Table, contents: Contents) -> tuple[Contents, dict[str, str]]:
    """And `data.columns`, with the roles of the new columns."""
    mapped = source.reading.mapped
    if template := source.reading.clip_name:
        if "clip" in mapped:
            raise DeadpanError("data.clip_name and data.columns.clip both say which the clips are. Unset one of them.")
        contents = _with_named_clips(contents, template, source)
        mapped["clip"] = "clip name"
    elif recording := _recording_of(source, table, contents, mapped):
        contents = _with_column(contents, "clip", [recording] * len(contents.rows))
        source.notes.append(f"The lines of {source.name(table)} are cut from the recording {recording}.")
    if columns := _label_columns(source, contents):
        mapped["label"] = ", ".join(contents.headers[name] for name in columns)
        labels = [present_classes(source, row, columns) for row in contents.rows]
        others = {name: header for name, header in contents.headers.items() if name not in columns}
        contents = _with_column(replace(contents, headers=others), mapped["label"], labels)
    if "dialogue" in mapped and column_name(mapped["dialogue"]) not in contents.headers:
        mapped["dialogue"] = mapped["dialogue"].split(",")[-1]  # the others are those within which it is numbered
    return contents, mapped


def fill_down(rows: list[Row], name: str) -> int:
    """Where a value is written only in the first of its rows, as merged cells are in a CSV. Returns how many."""
    written = [str(row.cells.get(name)) for row in rows if not row.is_empty(name)]
    is_abridged = all(first != second for first, second in pairwise(written))
    if not rows or rows[0].is_empty(name) or not is_abridged:
        return 0
    for above, row in pairwise(rows):
        if row.is_empty(name):
            row.cells[name] = above.cells[name]
    return len(rows) - len(written)


def read_hours_as_minutes(rows: list[Row], roles: dict[str, str]) -> bool:
    """Some spreadsheets turn a typed 1:05 into 01:05:00. No real lines all start and end on a full minute."""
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


# Which rows of a table are one dialogue, where its number starts again in each episode or recording.

_NUMBERING = r"s?(_?(id|ids|no|nr|num|number|name|title))?"
_EPISODES = re.compile(rf"(season|episode){_NUMBERING}")
_WHOLES = re.compile(rf"(show|(tv_)?series|ep|movie|film|video|recording|session|meeting|chapter|act|file){_NUMBERING}")
SHARE_RESTARTED = 0.2  # of the dialogue numbers; a few under two episodes are slips in the table

Key = tuple[str, ...]


def _column(contents: Contents, name: str) -> list[str]:
    values = [row.cells.get(name) for row in contents.rows]
    distinct = {str(value): value for value in values if value is not None}
    names = {key: cells.whole(value) for key, value in distinct.items() if cells.parses(cells.whole, value)}
    return [names.get(str(value), "") for value in values]


def _turns_clash(keys: Sequence[Key], turns: list[str]) -> bool:
    """Whether a dialogue comes back to a turn that it has left."""
    runs = [place for place, _ in groupby(zip(keys, turns, strict=False))]
    return len(set(runs)) < len(runs)


def _restarts_in(keys: Sequence[Key], values: list[str], turns: list[str]) -> bool:
    found = defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        found[key].add(value)
    restarted = sum(len(seen) > 1 for seen in found.values())
    has_repeated_turns = len(set(zip(keys, turns, strict=False))) < len(turns)
    return restarted > 0 and (has_repeated_turns or restarted >= SHARE_RESTARTED * len(found))


def numbering_columns(source: Source, contents: Contents, roles: dict[str, str], splits: list[str]) -> list[str]:
    """The columns within whose values the dialogues are numbered."""
    setting = source.reading.mapped.get("dialogue", "")
    if len(named := headers_in(setting)) > 1 and set(named) <= contents.headers.keys():
        return named[:-1]
    keys: list[Key] = list(zip(splits, _column(contents, roles["dialogue"]), strict=True))
    turns = _column(contents, roles["turn"]) if "turn" in roles else []
    episodes = [name for name in contents.headers if _EPISODES.fullmatch(name) and name != roles["dialogue"]]
    episodes.sort(key=lambda name: not name.startswith("season"))
    wholes = [name for name in contents.headers if _WHOLES.fullmatch(name) and name not in roles.values()]
    wholes += [roles[role] for role in ("show", "clip") if role in roles and (role == "show" or "start" in roles)]
    found: list[str] = []
    for group in [episodes, *([name] for name in wholes)]:
        columns = [_column(contents, name) for name in group]
        values = ["_".join(parts) for parts in zip(*columns, strict=True)]
        is_coarse = len(set(values)) < len(values) or group is episodes
        if values and is_coarse and _restarts_in(keys, values, turns):
            found += group
            keys = [(*key, value) for key, value in zip(keys, values, strict=True)]
    return found


def _rounds(keys: Sequence[Key]) -> list[int] | None:
    """How often the numbers have started again before each row, if they only count up and start again."""
    runs = [(key, len(list(rows))) for key, rows in groupby(keys)]
    numbers = [cells.to_float(key[-1]) for key, _ in runs]
    if 2 * len(runs) > len(keys) or not all(number >= 0 for number in numbers):
        return None
    rounds: list[int] = []
    round_ = 0
    for position, (_, length) in enumerate(runs):
        if position and numbers[position] <= numbers[position - 1]:
            if numbers[position] > max(min(numbers), 1):
                return None
            round_ += 1
        rounds += [round_] * length
    return rounds


def dialogue_names(
    source: Source, contents: Contents, roles: dict[str, str], splits: list[str], within: list[str]
) -> list[str]:
    """For each row, like `2_5_1` for the first dialogue of season 2, episode 5."""
    columns = [_column(contents, name) for name in (*within, roles["dialogue"])]
    keys: list[Key] = list(zip(splits, *columns, strict=True))
    turns = _column(contents, roles["turn"]) if "turn" in roles else []
    runs = [key for key, _ in groupby(keys)]
    header = contents.headers[roles["dialogue"]]
    is_in_doubt = _turns_clash(keys, turns) if turns else len(set(runs)) < len(runs)
    if is_in_doubt and (rounds := _rounds(keys)) and rounds[-1]:
        keys = [(key[0], str(round_ + 1), *key[1:]) for key, round_ in zip(keys, rounds, strict=True)]
        source.notes.append(f"`{header}` starts again {rounds[-1]} times, and each time counts new dialogues.")
    elif is_in_doubt and not turns:
        source.notes.append(f"Rows with one `{header}` stand apart, and are read as one dialogue in the table's order.")
    if _turns_clash(keys, turns):
        source.problems.add(
            contents.where,
            f"a `{header}` has the same `{contents.headers[roles['turn']]}` twice; if its numbers start again, name "
            f"the columns that tell dialogues apart, as in data.columns.dialogue or --column 'dialogue=OTHER,{header}'",
        )
    return ["_".join(key[1:]) for key in keys]


MAPPING = "add it, or say which column it is with data.columns.{0} or --column {0}=NAME"
WITHIN = "part {} of the dialogue's name"  # the role of a column within which dialogues are numbered


@dataclass
class Entry:
    row: Row  # by role
    table: Table
    written: Row  # by column
    split: str | None  # the sample's
    place: str | None  # the split that its clip may be filed under
    id: str = ""
    stems: tuple[str, ...] = ()  # that its clip may have
    dialogue: tuple[object, ...] = ()
    group: str | None = None  # its dialogue, where that only keeps rows in one fold
    turn: float = 0
    ids_restart: bool = False  # so that a clip of its name in another split's folder is not its own

    @property
    def dialogue_name(self) -> str | None:
        """Dialogues may be numbered anew in each table and split."""
        name = self.dialogue[-1] if self.dialogue else self.group
        if name is None:
            return None
        return "/".join(filter(None, [self.table.path.name, self.table.sheet, self.split, str(name)]))


def _report_missing(source: Source, contents: Contents, roles: dict[str, str], labelled: bool) -> None:
    if contents.headers and not roles:
        first = ", ".join(contents.headers.values())[:200]
        source.problems.add(
            contents.where,
            f"the header row is missing, or has no name that deadpan knows: {first}; "
            "add a row of names such as text and label, or give the columns' roles with data.columns or --column",
        )
        source.problems.raise_any()
    if "text" not in roles and (labelled or "clip" not in roles):
        hint = "; `deadpan lines TABLE` transcribes its clips" if "clip" in roles else ""
        source.report_missing(contents, ["text"], MAPPING.format("text") + hint)
    has_end = "end" in roles or "duration" in roles
    if ("start" in roles) != has_end:
        absent = "start" if has_end else "end"
        source.report_missing(contents, [absent], MAPPING.format(absent))


def _note_doubts(source: Source, table: Table, contents: Contents, roles: dict[str, str]) -> None:
    times = [header for name, header in contents.headers.items() if name in likely_names("start")]
    if times and "clip" in roles and "start" not in roles and "start" not in source.reading.mapped:
        clips = [str(row.cells.get(roles["clip"])) for row in contents.rows if not row.is_empty(roles["clip"])]
        if len(set(clips)) < len(clips):
            source.problems.add(
                contents.where,
                f"rows share a clip, and `{times[0]}` holds no times that can be read; write seconds, like 62.5 or "
                "00:01:02.5, or use the whole clips with data.columns.start=none or --column start=none",
            )
        source.notes.append(
            f"`{times[0]}` of {source.name(table)} cuts no span, since each row has a clip of its own. "
            "If it should, set data.columns.start and data.columns.end."
        )
    if count := sum(is_missing(row.cells.get(name), role) for row in contents.rows for role, name in roles.items()):
        source.notes.append(f"{count} cells of {source.name(table)} say NA or the like, and were read as empty.")


def _contents_and_roles(source: Source, table: Table) -> tuple[Contents, dict[str, str]]:
    contents = source.contents(table, known_names(source.task, source.reading.mapped))
    is_of_label_studio = label_studio.is_export(contents)
    if is_of_label_studio:
        contents = label_studio.with_a_row_per_region(contents, source.notes)
    contents, mapped = with_derived_columns(source, table, contents)
    roles = assign_roles(contents, source.task, mapped, source.clips)
    if is_of_label_studio:
        labels = [name for role, name in roles.items() if role in (source.task, *OTHER_TASKS)]
        contents = label_studio.with_a_row_per_task(contents, labels, source.notes)
    dialogue = roles.get("dialogue") or roles.get(GROUPING)
    if dialogue and (count := fill_down(contents.rows, dialogue)):
        for name in contents.headers.keys() & {"season", "episode", roles.get("show")}:
            fill_down(contents.rows, str(name))
        source.notes.append(f"{count} rows of {source.name(table)} name no dialogue, and continue the one above.")
    if read_hours_as_minutes(contents.rows, roles):
        source.notes.append(
            f"The times of {source.name(table)} are all whole minutes, like 01:05:00, as a spreadsheet stores a typed "
            "1:05. They were read as minutes and seconds."
        )
    source.used_tables[table].headers = contents.headers
    source.used_tables[table].roles = dict(roles)
    return contents, roles


def _number_turns(source: Source, contents: Contents, roles: dict[str, str], entries: list[Entry]) -> None:
    splits = [entry.split or "" for entry in entries]
    within = numbering_columns(source, contents, roles, splits)
    source.used_tables[entries[0].table].roles |= {WITHIN.format(n): name for n, name in enumerate(within, 1)}
    source.columns_read.update(within)
    turns = Counter[object]()
    for entry, name in zip(entries, dialogue_names(source, contents, roles, splits, within), strict=True):
        source.parse(entry.row, "dialogue", cells.whole)
        entry.dialogue = (entry.table, entry.split, name)
        given = source.parse(entry.row, "turn", cells.number) if "turn" in roles else None
        entry.turn = turns[entry.dialogue] if given is None else given
        turns[entry.dialogue] += 1
        entry.id = f"dia{name}_utt{entry.turn:g}"
        entry.stems = () if given is None else (entry.id, f"{name}_{entry.turn:g}")


def _read(source: Source, table: Table, named_split: str | None, labelled: bool) -> list[Entry]:
    """An entry's id is that of its column, or its dialogue and turn, or the row's number."""
    contents, roles = _contents_and_roles(source, table)
    _report_missing(source, contents, roles, labelled)
    _note_doubts(source, table, contents, roles)
    rows = [by_role(row, roles) for row in contents.rows]
    place = split_of(source, table)
    needs_split = labelled and not named_split and any(not row.is_empty("split") for row in rows)
    entries = []
    for number, (row, written) in enumerate(zip(rows, contents.rows, strict=True), 1):
        split = source.parse(row, "split", cells.split, needs_split) or named_split
        group = source.parse(row, GROUPING, cells.whole, False)
        entries.append(Entry(row, table, written, split, split or place, str(number), group=group))
    if entries and "dialogue" in roles:
        _number_turns(source, contents, roles, entries)
    for entry in entries if "id" in roles else ():
        if id_ := source.parse(entry.row, "id", cells.text, labelled):
            entry.id = id_
            entry.stems = (id_, *entry.stems)
    return entries


def _tell_apart(source: Source, entries: list[Entry]) -> None:
    """Ids may start again in each file, or with each split's dialogues."""

    def group(entry: Entry) -> str:
        if len(source.used_tables) == 1:
            return "" if "id" in entry.row.cells else entry.split or ""
        if entry.split and "split" not in entry.row.cells:
            return entry.split
        return entry.table.sheet or entry.table.path.stem

    groups = defaultdict(set)
    for entry in entries:
        groups[entry.id].add(group(entry))
    if any(len(names) > 1 for names in groups.values()):
        for entry in entries:
            entry.id = f"{group(entry)}_{entry.id}"
            entry.ids_restart = True
        if any("id" in entry.row.cells for entry in entries):
            source.notes.append(f"The ids start again in each table, so each has a prefix, as in {entries[0].id}.")
    elif len(source.used_tables) == 1:  # one split's table, of a corpus that numbers its dialogues in each
        for entry in entries:
            entry.ids_restart = bool(entry.place and entry.dialogue and not {"id", "split"} & entry.row.cells.keys())


def read_entries(source: Source, tables: list[Table], labelled: bool) -> list[Entry]:
    splits = [split_of(source, table) for table in tables]
    are_splits = all(splits) and len(set(splits)) > 1
    entries = []
    for table, split in zip(tables, splits, strict=True):
        entries += _read(source, table, split if are_splits else None, labelled)
    _tell_apart(source, entries)
    return entries
