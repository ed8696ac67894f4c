"""Which column of a user's table plays which role: by `data.columns`, by its name, or by its name and content."""

from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.read_options import NO_COLUMN, option
from pipeline.datasets.source import Source
from pipeline.datasets.tables.column_names import (
    ENDINGS,
    OTHER_TASKS,
    ROLES,
    SYNONYMS,
    TIME_ROLES,
    is_of_elan,
    likely_names,
    names_for,
)
from pipeline.datasets.tables.table import TEXT_SOURCE, Contents, Row, is_blank
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

BY_WHISPER = "whisper"  # in the column `TEXT_SOURCE`, marks a transcript
MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "\\N")  # as R, pandas and databases write nothing
GROUPING = "dialogue, to keep it in one fold"  # the role of that column, beside a column of contexts
_DEPENDENT = ("label", "dialogue", "turn", "id", "rater", *TIME_ROLES)  # on which other roles are filled


def is_missing(value: Any, role: str) -> bool:
    """Whether a cell says that it has no value. A line can be "NA", though, and a class "None"."""
    word = value.strip() if isinstance(value, str) and role not in ("text", "id") else ""
    return word in MISSING or (word == "None" and role in ROLES and role != "label")


class _Assignment:
    def __init__(self, contents: Contents, mapped: dict[str, str], source: Source) -> None:
        self.split = source.split_parser
        self.contents = contents
        self.mapped = mapped
        self.clips = source.clips
        self.roles: dict[str, str] = {}

    def values(self, name: str) -> list[Any]:
        column = (row.cells.get(name) for row in self.contents.rows)
        return [value for value in column if not is_blank(value) and not is_missing(value, "")]

    def answers(self, name: str) -> list[int | None]:
        column = (row.cells.get(name) for row in self.contents.rows)
        return [cells.binary(value) if cells.parses(cells.binary, value) else None for value in column]

    def repeats(self, name: str) -> bool:
        values = self.values(name)
        return len(set(map(str, values))) < len(values)

    def numbers_turns(self, name: str) -> bool:
        """Whether a column's values repeat only between dialogues, like `utt1`."""
        if "dialogue" not in self.roles or not self.repeats(name):
            return False
        pairs = {(str(row.cells.get(self.roles["dialogue"])), str(row.cells.get(name))) for row in self.contents.rows}
        return len(pairs) == len(self.contents.rows)

    def names_clips(self, name: str, values: list[Any]) -> bool:
        """Whether a column holds clips. An id names a recording only where lines are cut from it."""
        has_times = not names_for("start", self.mapped).union(["offset"]).isdisjoint(self.contents.headers)
        if name.endswith(("id", "ids", "name")) and not has_times and "file" not in name:
            return cells.mostly(is_media, values)
        return cells.mostly(lambda value: is_media(str(value).partition("?")[0]) or is_media(value), values) or (
            cells.mostly(lambda value: self.clips.knows(str(value)), values)
            and (name in likely_names("clip") or "file" in name)
            and (not name.endswith("id") or self.repeats(name))
        )

    def fits(self, role: str, name: str) -> bool:
        values = self.values(name)
        if role in cells.BINARY_TASKS:
            parser = cells.label_parser(role, values)
            return not values or cells.mostly(lambda value: cells.parses(parser, value), values)
        if role in TIME_ROLES:
            return cells.mostly(lambda value: cells.parses(cells.seconds, value) or cells.counts_frames(value), values)
        match role:
            case "split":
                return cells.mostly(lambda value: cells.parses(self.split, value), values)
            case "turn":
                return cells.mostly(lambda value: cells.parses(cells.number, value), values)
            case "id":
                return len(values) == len(self.contents.rows) and not self.repeats(name)
            case "text" | "context":
                return cells.mostly(lambda value: not cells.parses(cells.number, value), values)
            case "clip":
                return self.names_clips(name, values)
            case "dialogue" if name.startswith("scene") and "id" not in name:  # which can also be a place
                return self.repeats(name) and cells.mostly(lambda value: cells.parses(cells.number, value), values)
            case "dialogue":
                is_written_once = 0 < len(values) < len(self.contents.rows)
                return name.endswith(("id", "ids")) or self.repeats(name) or is_written_once
            case "fold":
                return len(set(map(str, values))) > 1
        return True

    def take(self, role: str, guess: bool = True) -> None:
        if role in self.mapped or role in self.roles:
            return
        free = [name for name in self.contents.headers if name not in self.roles.values()]
        key = column_name(role)
        found = [name for name in (key, SYNONYMS.get(role)) if name in free][:1]
        if found and role in ("dialogue", "turn", "fold", "duration") and not self.fits(role, key):
            found = []
        likely = [name for name in free if guess and name in likely_names(key)]
        ending = [name for name in free if name.endswith(ENDINGS.get(role, ())) and "context" not in name]
        if found and role in cells.BINARY_TASKS:  # `sarcasm` can be a kind, beside `sarcastic`
            found += [name for name in likely if self.fits(role, name) and self.answers(name) != self.answers(key)]
        if role == "split":  # a column without a header is known by its content
            ending = [name for name in free if name.isdecimal()]
        repeated_id = ["id"] if role == "turn" and "id" in free and self.repeats("id") else []
        for names in (likely, ending, repeated_id):
            found = found or [name for name in names if self.fits(role, name)]
        if role == "speaker" and len(found) > 1:
            found = [name for name in found if not name.startswith(("participant", "speakers"))] or found
        if role in TIME_ROLES and any(map(is_of_elan, self.contents.headers)):
            found = found[:1]  # one time in several notations
        if len(found) > 1 and role not in ("context", "rater"):
            first, second = (self.contents.headers[name] for name in found[:2])
            role = role if role in ROLES else "label"
            raise DeadpanError(
                f"{self.contents.where}: both `{first}` and `{second}` could be the {role}. "
                f"Choose with data.columns.{role}, or as in {option('column', f'{role}={first}')}."
            )
        if found:
            self.roles[role] = str(found[0])

    def take_grouping(self) -> None:
        """Takes the dialogue of rows that have their own contexts, since a split must still keep it whole."""
        self.take("dialogue")
        if (name := self.roles.pop("dialogue", None)) and not self.fits("id", name):
            self.roles[GROUPING] = name

    def take_times(self) -> None:
        """Takes the times where rows share a clip. Where each row has its own, they are times in its source."""
        headers = self.contents.headers
        if self.mapped.get("start") == NO_COLUMN:
            return
        is_shared = "clip" in self.roles and self.repeats(self.roles["clip"])
        self.take("start", guess=is_shared or any(map(is_of_elan, headers)))
        has_duration = not names_for("duration", self.mapped).isdisjoint(headers)
        if "start" not in self.roles | self.mapped and "offset" in headers and has_duration and "clip" in self.roles:
            self.roles["start"] = "offset"  # as in NeMo's manifests
        if "duration" not in self.roles:
            self.take("end", guess=is_shared or "start" in self.roles)
        if "start" in self.roles and "end" not in self.roles:
            self.take("duration")


def assign_roles(contents: Contents, source: Source, mapped: dict[str, str]) -> dict[str, str]:
    """Returns the name of each role's column. A label's role is its task."""
    task = source.task
    assignment = _Assignment(contents, mapped, source)
    roles = assignment.roles
    for role, header in mapped.items():
        if column_name(header) in contents.headers:
            roles[task if role == "label" else role] = column_name(header)
        elif header != NO_COLUMN:
            raise DeadpanError(
                f"{contents.where}: data.columns.{role} is {header!r}, and the columns are "
                f"{', '.join(filter(None, contents.headers.values()))}. Correct it."
            )
    described = source.description
    if described and not described.is_for(task) and "label" not in mapped:
        name = column_name(described.mapped.get("label", "label"))
        if name in contents.headers and name not in (column_name(task), *roles.values()):
            roles[str(described.task)] = name  # so that it is not taken for this task's labels
    for role in ROLES:
        if role not in _DEPENDENT:
            assignment.take(role, guess=role != "context")
    if "context" not in roles:
        assignment.take("dialogue")
    if "dialogue" in roles:
        assignment.take("turn")
    else:
        assignment.take("context")
    if not assignment.numbers_turns("id"):
        assignment.take("id")
    assignment.take("rater")
    assignment.take_times()
    if "context" in roles and "dialogue" not in roles:
        assignment.take_grouping()
    if task and "label" not in mapped:
        assignment.take(task)
        if task not in roles:
            assignment.take("label")
        if "label" in roles:
            roles[task] = roles.pop("label")
    for other in OTHER_TASKS if task else ():
        assignment.take(other, guess=False)
    return roles


def by_role(row: Row, roles: dict[str, str]) -> Row:
    """Returns the row with its cells keyed by role."""
    values = {role: row.cells.get(name) for role, name in roles.items()}
    if TEXT_SOURCE in row.cells:
        values = {role: cells.unguarded(value) for role, value in values.items()}
    values = {role: None if is_missing(value, role) else value for role, value in values.items()}
    return Row(row.where, values, roles, tuple(by_role(vote, roles) for vote in row.votes))
