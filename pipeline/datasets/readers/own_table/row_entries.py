"""The rows of a user's tables, by role, each with its split and an id."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from pipeline.datasets import cells
from pipeline.datasets.readers.own_table.choosing import split_of
from pipeline.datasets.readers.own_table.derived_columns import fill_down, read_hours_as_minutes, with_derived_columns
from pipeline.datasets.readers.own_table.dialogues import dialogue_names, numbering_columns
from pipeline.datasets.readers.own_table.roles import GROUPING, assign_roles, by_role, is_missing
from pipeline.datasets.source import Source
from pipeline.datasets.tables import label_studio
from pipeline.datasets.tables.column_names import OTHER_TASKS, known_names, likely_names
from pipeline.datasets.tables.table import Contents, Row, Table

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
