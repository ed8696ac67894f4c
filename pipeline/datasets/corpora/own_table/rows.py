"""The rows of a user's tables, by role, each with its split and an id."""

import os
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora.own_table.derived_columns import fill_down, read_hours_as_minutes, with_derived_columns
from pipeline.datasets.corpora.own_table.dialogues import dialogue_names, numbering_columns
from pipeline.datasets.corpora.own_table.roles import GROUPING, assign_roles, by_role, is_missing
from pipeline.datasets.corpora.own_table.table_choice import choose_tables, split_of
from pipeline.datasets.corpora.own_table.votes import likely_rater, with_a_row_per_line
from pipeline.datasets.problems import OTHER_LAYOUTS
from pipeline.datasets.read_options import NO_COLUMN, option
from pipeline.datasets.source import Source
from pipeline.datasets.tables import label_studio
from pipeline.datasets.tables.column_names import (
    known_names,
    likely_names,
    names_for,
)
from pipeline.datasets.tables.dialogue_cells import with_a_row_per_turn
from pipeline.datasets.tables.table import Contents, GridTable, Row, Table
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

MAPPING = "add it, or say which column it is with data.columns.{0} or --column {0}=NAME"
ROWS_TRIED = 300  # for a guess about a column
WITHIN = "part {} of the dialogue's name"  # the role of a column within which dialogues are numbered


@dataclass
class Entry:
    """A row on its way to being a sample."""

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
    def votes(self) -> tuple[Row, ...]:
        """Each rater's row by role, or its own where the table has no raters."""
        return self.row.votes or (self.row,)

    @property
    def dialogue_name(self) -> str | None:
        """A name that no other dialogue has, even if each table and split numbers them anew."""
        name = self.dialogue[-1] if self.dialogue else self.group
        if name is None:
            return None
        return "/".join(filter(None, [self.table.path.name, self.table.sheet, self.split, str(name)]))


def lines_remedy(source: Source, table: Table) -> str:
    """Names the command that transcribes a table's clips, with the options that the table was read with."""
    target = [shlex.quote(str(source.chosen or source.folder))]
    reading = source.given if source.chosen else source.given.overridden({"files": [source.name(table)]})
    return f"`deadpan lines {' '.join([*target, *reading.for_a_shell()])}` transcribes its clips"


def _no_header(table: GridTable) -> str:
    """Shows a first row that is no header, and the options that name its columns by position."""
    rows = table.first_rows
    columns = [[str(row[n]) for row in rows if n < len(row) and row[n] is not None] for n in range(len(rows[0]))]

    def wordiness(position: int) -> tuple[int, int]:
        return sum(cell.count(" ") for cell in columns[position]), sum(map(len, columns[position]))

    text = max(range(len(columns)), key=wordiness)
    label = text + 1 if text + 1 < len(columns) else text - 1
    shown = ", ".join(f"{position}: {str(cell)[:30]}" for position, cell in enumerate(rows[0][:20], 1))
    return (
        f"the header row is missing ({shown}); name the columns by position, as in "
        f"--header false --column text={text + 1} --column label={label + 1}"
    )


def _report_missing(source: Source, table: Table, contents: Contents, roles: dict[str, str], labelled: bool) -> None:
    is_by_position = source.reading.header != "auto" or any(map(str.isdecimal, source.reading.mapped.values()))
    is_unknown = "text" not in roles and len(roles) < 2 <= len(contents.headers) and not is_by_position
    if is_unknown and isinstance(table, GridTable) and table.starts_with_data:
        raise DeadpanError(f"{table}: {_no_header(table)}.")
    if contents.headers and not roles:
        first = ", ".join(contents.headers.values())[:200]
        source.problems.add(
            contents.where,
            f"the header row is missing, or has no name that deadpan knows: {first}; say which columns are which with "
            "data.columns or --column text=NAME --column label=NAME, where a position like 3 is a name too; "
            f"{OTHER_LAYOUTS}",
        )
        source.problems.raise_any()
    has_clips = "clip" in roles or bool(source.clips.paths)
    if "text" not in roles and not source.transcripts and (labelled or not has_clips):
        report_missing_text(source, table, contents.where, has_clips)
    has_end = "end" in roles or "duration" in roles
    if ("start" in roles) != has_end:
        absent = "start" if has_end else "end"
        source.report_missing(contents, [absent], MAPPING.format(absent))


def report_missing_text(source: Source, table: Table, where: str, has_clips: bool) -> None:
    remedy = OTHER_LAYOUTS
    if has_clips:
        remedy = f"name a file of transcripts with --transcripts; or {lines_remedy(source, table)}"
    if "json" in table.path.suffix.lower() and not has_clips:
        remedy = f"name the path to nested turns with --turns; {remedy}"
    headers = source.used_tables[table].headers
    source.report_missing(Contents(where, headers, []), ["text"], f"{MAPPING.format('text')}; {remedy}")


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
    has_clips_by_id = "clip" not in roles and bool(source.clips.paths)  # so that one text may be acted many ways
    if "rater" not in roles | source.reading.mapped and (rater := likely_rater(contents, roles, source.task)):
        doubt = (
            "most lines stand several times, some with different labels; if the rows are raters' votes, take the "
            f"majority as in {option('column', f'rater={rater}')}"
        )
        if "id" in roles and len({str(row.cells.get(roles["id"])) for row in contents.rows}) < len(contents.rows):
            source.problems.add(contents.where, doubt)
        elif not has_clips_by_id:
            source.notes.append(f"{source.name(table)}: {doubt}.")
    for name in contents.headers.keys() - roles.values() if "split" not in roles | source.reading.mapped else ():
        tried = {str(row.cells.get(name)) for row in contents.rows[:ROWS_TRIED]}
        if len(tried) < 10 and any(cells.split_named_in(value) == "train" for value in tried if len(value) < 15):
            header = contents.headers[name]
            source.notes.append(
                f"`{header}` looks like a split. To use it, give {option('column', f'split={header}')}."
            )
    if count := sum(is_missing(row.cells.get(name), role) for row in contents.rows for role, name in roles.items()):
        source.notes.append(f"{count} cells of {source.name(table)} say NA or the like, and were read as empty.")


def _headers_by_role(source: Source, contents: Contents) -> dict[str, str]:
    """Returns the stated columns, with a position replaced by the header that stands there."""

    def header_at(name: str) -> str:
        is_a_position = name.strip().isdecimal() and column_name(name) not in contents.headers
        return contents.in_order[int(name) - 1] if is_a_position and 0 < int(name) <= len(contents.in_order) else name

    return {role: ",".join(map(header_at, names.split(","))) for role, names in source.reading.mapped.items()}


def _of_this_table(
    source: Source, table: Table, contents: Contents, mapped: dict[str, str], labelled: bool
) -> dict[str, str]:
    """Leaves out the stated columns that a table may lack: a test part's labels, and any of a table to predict."""
    optional = set() if labelled else mapped.keys() - source.given.mapped.keys()
    if split_of(source, table) == "test":
        optional.add("label")
    lacking = {
        role for role in optional & mapped.keys() if column_name(mapped[role]) not in {*contents.headers, NO_COLUMN}
    }
    return {role: header for role, header in mapped.items() if role not in lacking}


def _look_for_clips(source: Source, contents: Contents, mapped: dict[str, str]) -> None:
    """Looks above the table's folder if it names files, or if it has no text and its ids may be such names."""
    lacks_text = names_for("text", mapped).isdisjoint(contents.headers)
    for name in contents.headers if source.chosen else ():
        values = [str(row.cells.get(name)) for row in contents.rows[:ROWS_TRIED] if not row.is_empty(name)]
        is_an_id = lacks_text and name in names_for("clip", mapped) | names_for("id", mapped)
        if is_an_id or cells.mostly(is_media, values):
            source.look_above_for([value for value in values if not os.path.isfile(source.folder / value)])  # noqa: PTH113


def _contents_and_roles(source: Source, table: Table, labelled: bool) -> tuple[Contents, dict[str, str]]:
    contents = source.contents(table, known_names(source.task, source.reading.mapped))
    mapped = _headers_by_role(source, contents)
    is_of_label_studio = label_studio.is_export(contents)
    if is_of_label_studio:
        contents = label_studio.with_a_row_per_region(contents, source.notes)
    elif table.path.is_file():  # class folders and a DataFrame keep their rows
        reading = source.reading.overridden({"columns": mapped})
        contents = with_a_row_per_turn(contents, reading, source.task, source.problems.add, source.notes)
    _look_for_clips(source, contents, mapped)
    contents, mapped = with_derived_columns(source, table, contents, mapped)
    mapped = _of_this_table(source, table, contents, mapped, labelled)
    roles = assign_roles(contents, source, mapped)
    dialogue = roles.get("dialogue") or roles.get(GROUPING)
    if dialogue and (count := fill_down(contents.rows, dialogue)):
        for name in contents.headers.keys() & {"season", "episode", roles.get("show")}:
            fill_down(contents.rows, str(name))
        source.notes.append(f"{count} rows of {source.name(table)} name no dialogue, and continue the one above.")
    is_certain = is_of_label_studio or "rater" in mapped
    has_votes = "rater" in roles and (labelled or is_of_label_studio)
    if has_votes and (lines := with_a_row_per_line(contents, roles, is_certain)):
        source.notes.append(
            f"{sum(len(row.votes) > 1 for row in lines.rows)} lines of {source.name(table)} have a row for each "
            f"`{contents.headers[roles['rater']]}`. Each has the majority's label, or the mean of the scores. "
            "To keep every row as a sample, give --column rater=none."
        )
        contents = lines
        roles = assign_roles(contents, source, mapped)  # an id that repeated no longer does
    elif "rater" not in mapped:
        roles.pop("rater", None)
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


def _split(source: Source, row: Row, required: bool) -> str | None:
    """Returns a row's split, or an empty name if the user leaves its part out. An unknown name is reported once."""
    parser = source.split_parser
    if row.is_empty("split") or cells.parses(parser, row.cells["split"]):
        return source.parse(row, "split", parser, required)
    name = str(row.cells["split"]).strip()[:80]
    example = option("split-name", f"{name}={cells.split_named_in(name) or 'test'}")
    source.problems.add_once(
        row.where,
        f"`{row.names['split']}` is {name!r}; say whether that is train, valid or test, as in {example}, or leave its "
        f"rows out with {option('split-name', f'{name}=')}",
    )
    return None


def _read(source: Source, table: Table, named_split: str | None, labelled: bool) -> list[Entry]:
    """Reads one table. An entry's id is that of its column, or its dialogue and turn, or the row's number."""
    contents, roles = _contents_and_roles(source, table, labelled)
    _report_missing(source, table, contents, roles, labelled)
    _note_doubts(source, table, contents, roles)
    rows = [by_role(row, roles) for row in contents.rows]
    place = split_of(source, table)
    needs_split = labelled and not named_split and any(not row.is_empty("split") for row in rows)
    entries = []
    for number, (row, written) in enumerate(zip(rows, contents.rows, strict=True), 1):
        is_known = labelled or (not row.is_empty("split") and cells.parses(source.split_parser, row.cells["split"]))
        if (split := _split(source, row, needs_split) if is_known else None) == "" and labelled:
            continue
        split = split or named_split
        group = source.parse(row, GROUPING, cells.whole, False)
        entries.append(Entry(row, table, written, split, split or place, str(number), group=group))
    parts = {(entry.split, str(entry.row.cells.get("split")).strip().lower()) for entry in entries}
    if labelled and len(tests := sorted(name for split, name in parts if split == "test" and name != "none")) > 1:
        source.notes.append(
            f"The parts {' and '.join(tests)} are one test part. To leave one out, give "
            f"{option('split-name', tests[-1] + '=')}."
        )
    if left_out := len(rows) - len(entries):
        source.notes.append(f"{left_out} rows of {source.name(table)} are left out, as --split-name says.")
    if entries and "dialogue" in roles:
        _number_turns(source, replace(contents, rows=[entry.written for entry in entries]), roles, entries)
    for entry in entries if "id" in roles else ():
        if id_ := source.parse(entry.row, "id", cells.text, labelled):
            entry.id = id_
            entry.stems = (id_, *entry.stems)
    return entries


def _tell_apart(source: Source, entries: list[Entry]) -> None:
    """Gives the ids a prefix where they start again in each file, or with each split's dialogues."""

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


def read_chosen_tables(source: Source, labelled: bool) -> list[Entry]:
    return read_entries(source, choose_tables(source), labelled)
