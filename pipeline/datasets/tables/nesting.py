"""Nested records as flat rows: objects within a record, and dialogues that hold their turns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.tables.column_names import known_names, label_names, names_for
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

Record = dict[str, Any]

TURN_LISTS = {"turns", "utterances", "dialogue", "dialog", "conversation", "messages", "lines", "sentences", "texts"}
_COLLECTIONS = ("data", "samples", "items", "records", "examples", "rows")  # keys that name no dialogue
_IDS = names_for("id", {})
_SPEAKERS = names_for("speaker", {}) | {"role"}
_CONTEXTS = names_for("context", {})
_DIALOGUE_IDS = names_for("dialogue", {})
_TURN_IDS = names_for("turn", {})
_LABELS = label_names("", {})
_KNOWN = known_names("", {})


def _field(record: Record, names: set[str]) -> str | None:
    """Returns the key of a plain value with one of these names."""
    plain = (key for key, value in record.items() if not isinstance(value, list | dict))
    return next((key for key in plain if column_name(key) in names), None)


def _in_order(members: Record) -> list[tuple[str | None, Any]]:
    """Orders members by the numbers in their keys, if that is all that differs. A file may have `utt10` first."""
    keys = list(members)
    if len({re.sub(r"\d+", "", key) for key in keys}) == 1:
        keys.sort(key=lambda key: [(len(digits), digits) for digits in re.findall(r"\d+", key)])
    return [(key, members[key]) for key in keys]


def _is_numbered(key: str) -> bool:
    return bool(re.search(r"\d", key))


def _within(outer: object, key: str) -> str:
    """Names a member so that it differs from those with the same key in other objects."""
    return key if outer is None or key.startswith(str(outer)) else f"{outer}_{key}"


def _members(value: Any) -> list[tuple[str | None, Any]]:
    """Returns the members of a list, or those of an object that holds records by their ids, with these ids."""
    if isinstance(value, list):
        return [(None, member) for member in value]
    if isinstance(value, dict) and all(isinstance(member, dict | list) for member in value.values()):
        return list(value.items())
    return []


def _follow(steps: list[str], value: Any, shared: Record) -> Iterator[Record]:
    if not steps:
        turns = _in_order(value) if isinstance(value, dict) else _members(value)
        records = [(key, turn if isinstance(turn, dict) else {"text": turn}) for key, turn in turns]
        if records:
            yield shared | {
                "turns": [turn if not key or _field(turn, _IDS) else {"id": key} | turn for key, turn in records]
            }
    elif isinstance(value, list):
        for member in value:
            yield from _follow(steps[1:] if steps[0] == "*" else steps, member, shared)
    elif isinstance(value, dict):
        plain = {key: cell for key, cell in value.items() if not isinstance(cell, list | dict)}
        for key, member in value.items():
            if steps[0] == "*" and key not in plain:
                named = {"split": key} if cells.parses(cells.split, key) else {"id": _within(shared.get("id"), key)}
                yield from _follow(steps[1:], member, shared | plain | named)
            elif column_name(key) == column_name(steps[0]):
                yield from _follow(steps[1:], member, shared | plain)


def dialogues_at(path: str, content: Any, where: str) -> list[Record]:
    """Returns the dialogues whose turns lie at a path like `*.*.Dialog`, each with the plain fields on the way."""
    if found := list(_follow(path.split("."), content, {})):
        return found
    raise DeadpanError(
        f"{where} has no turns at {path!r}. In --turns, write the keys that lead from the top to a dialogue's turns, "
        "with dots between them and * for any key."
    )


class Unnester:
    """Flattens the records of one file, and numbers its dialogues. `mapped` has the user's names for the roles."""

    def __init__(self, mapped: dict[str, str], task: str = "") -> None:
        self._text_names = names_for("text", mapped)
        if "text" in mapped:
            self._text_names.add(column_name(mapped["text"].split(".")[-1]))
        self._dialogue_ids = _DIALOGUE_IDS - self._text_names
        self._labels = _LABELS | label_names(task, mapped)
        self._raters = names_for("rater", mapped)
        self._named = set(map(column_name, mapped.values()))
        self._known = _KNOWN | self._text_names | self._named
        self._list_names = TURN_LISTS | self._text_names
        self._numbers = count(1)

    def _opened(self, record: Record) -> Record:
        """Lifts inner fields: `{"meta": {"speaker": "Ann", "take": 2}}` gives `speaker` and `meta.take`."""
        flat: Record = {}
        inner: list[tuple[str, str, Any]] = []
        for key, value in record.items():
            if column_name(key) in _CONTEXTS and isinstance(value, dict) and self._is_line(value):
                flat[key] = [value]
            elif isinstance(value, dict) and value and not self._holds_turns(value):
                inner += [(key, name, leaf) for name, leaf in self._opened(value).items()]
            else:
                flat[key] = value
        uses = Counter(map(column_name, [*flat, *(name for _, name, _ in inner)]))
        for parent, name, value in inner:
            is_plain = uses[column_name(name)] == 1 and column_name(name) in self._known
            is_named_by_parent = (
                column_name(f"{parent}.{name}") in _KNOWN | self._named or column_name(parent) in _CONTEXTS
            )
            flat[name if is_plain and not is_named_by_parent else f"{parent}.{name}"] = value
        return flat

    def _is_line(self, value: Any) -> bool:
        return isinstance(value, dict) and _field(value, self._text_names) is not None

    def _holds_turns(self, value: Any) -> bool:
        members = [member for _, member in _members(value)]
        if isinstance(value, dict) and any(self._is_text_list(key, member) for key, member in value.items()):
            return False
        return any(self.holds_lines(member) for member in members)

    def holds_lines(self, value: Any) -> bool:
        """Whether it is a record with a text, or has one at any depth."""
        if isinstance(value, dict):
            if self._is_line(value) or any(self._is_text_list(key, member) for key, member in value.items()):
                return True
            value = list(value.values())
        return isinstance(value, list) and any(map(self.holds_lines, value))

    def _is_text_list(self, key: str, value: Any) -> bool:
        is_named = column_name(key) in self._list_names
        kinds = set(map(type, value)) if is_named and isinstance(value, list) else set()
        return kinds - {type(None)} == {str}

    def _as_context(self, turns: list[Any]) -> Record:
        records = [turn if isinstance(turn, dict) else {} for turn in turns]
        texts = [turn.get(_field(turn, self._text_names) or "") for turn in records]
        speakers = [turn.get(_field(turn, _SPEAKERS) or "") for turn in records]
        return {"context": texts, "context_speakers": speakers}

    def _with_context(self, record: Record) -> Record:
        """Takes the turns that are listed beside a record's own text for its context."""
        has_context = any(column_name(key) == "context" for key in record)
        for key, value in record.items():
            is_history = column_name(key) in TURN_LISTS and not has_context
            if isinstance(value, list) and value and (column_name(key) in _CONTEXTS or is_history):
                others = {name: cell for name, cell in record.items() if name != key}
                if all(map(self._is_line, value)):
                    return self._as_context(value) | others
                if is_history and self._is_text_list(key, value):
                    return {"context": value} | others
        return record

    def _with_votes(self, line: Record) -> list[Record]:
        """Makes a row for each rater of a line that has no label, but a list of its raters' answers."""
        for key, value in line.items() if not _field(line, self._labels) else ():
            if (
                isinstance(value, list)
                and value
                and all(isinstance(v, dict) and _field(v, self._raters) for v in value)
            ):
                return [vote | {name: cell for name, cell in line.items() if name != key} for vote in value]
        return [line]

    def _from_parallel_lists(self, record: Record, key: str) -> Record:
        """Makes turns of lists of one length, as in `{"dialog": ["Hi", "Ho"], "emotion": [0, 4]}`."""
        length = len(record[key])
        lists = {name: value for name, value in record.items() if isinstance(value, list) and len(value) == length}
        text = key if column_name(key) in self._text_names else "text"
        turns = [{text if name == key else name: value[n] for name, value in lists.items()} for n in range(length)]
        return {name: value for name, value in record.items() if name not in lists} | {"turns": turns}

    def _dialogue(self, turns: list[Record], shared: Record) -> Iterator[Record]:
        """Yields a row for each turn. If only the whole dialogue has a label, yields just its last turn."""
        id_key = _field(shared, _IDS)
        if _field(shared, self._labels) and not any(column_name(key) in self._labels for turn in turns for key in turn):
            last = {key: value for key, value in turns[-1].items() if not (id_key and column_name(key) in _IDS)}
            yield shared | self._as_context(turns[:-1]) | last
            return
        shared = dict(shared)
        name = shared.pop(id_key) if id_key else None
        if not _field(shared, self._dialogue_ids) and not _field(turns[0], self._dialogue_ids):
            shared["dialogue_id"] = next(self._numbers) if name is None else name
        for position, turn in enumerate(turns):
            is_numbered = _field(turn, _TURN_IDS) or _field(turn, _IDS)
            has = set(map(column_name, turn))
            inherited = {key: value for key, value in shared.items() if column_name(key) not in has}
            yield inherited | turn | ({} if is_numbered else {"turn": position})

    def _group(self, key: str, value: Any, shared: Record) -> Iterator[Record]:
        is_a_scene = isinstance(value, dict) and _is_numbered(str(shared.get(_field(shared, _IDS) or "", "")))
        are_turns = column_name(key) in TURN_LISTS or _field(shared, _DIALOGUE_IDS) or is_a_scene
        members = []
        for id_, member in _in_order(value) if are_turns and isinstance(value, dict) else _members(value):
            record = self._opened(member if isinstance(member, dict) else {"turns": member})
            members.append(record if id_ is None or _field(record, _IDS) else {"id": id_} | record)
        has_contexts = any(column_name(name) in _CONTEXTS for member in members for name in member)
        if are_turns and not has_contexts and any(map(self._is_line, members)):
            yield from self._dialogue(members, shared)
            return
        for member in members:
            inner = self._is_line(member) or _field(member, _IDS)
            kept = {name: cell for name, cell in shared.items() if not (inner and column_name(name) in _IDS)}
            yield from self._rows(kept | member)

    def _rows(self, record: Record) -> Iterator[Record]:
        if self._is_line(record):
            yield from self._with_votes(self._with_context(record))
            return
        if key := next((key for key, value in record.items() if self._is_text_list(key, value)), None):
            record = self._from_parallel_lists(record, key)
        groups = [
            key for key, value in record.items() if column_name(key) not in _CONTEXTS and self._holds_turns(value)
        ]
        if not groups:
            yield record
        shared = {key: value for key, value in record.items() if key not in groups}
        for key in groups:
            yield from self._group(key, record[key], shared)

    def _is_keyed_part(self, key: str, value: Any) -> bool:
        """Whether a field is one of a collection, like `scene_3`, and not a field that every record has."""
        if not isinstance(value, dict | list) or column_name(key) in self._known | TURN_LISTS:
            return False
        has_turns = isinstance(value, dict) and any(column_name(name) in TURN_LISTS for name in value)
        return (_is_numbered(key) or has_turns) and self.holds_lines(value)

    def _without_keyed_levels(self, record: Record) -> Iterator[Record]:
        """Opens objects that stand for lists, as in `{"show": {"scene_1": {"line_1": {"text": "Hi"}}}}`."""
        parts = {key: value for key, value in record.items() if self._is_keyed_part(key, value)}
        shared = {key: value for key, value in record.items() if key not in parts}
        if not parts or self._is_line(record):
            yield record
        elif all(map(self._is_line, parts.values())):
            yield {"samples": parts} if shared.get("id") in _COLLECTIONS else shared | {"turns": parts}
        else:
            outer = shared.pop(_field(shared, _IDS) or "", None)
            for key, part in _in_order(parts):
                inner = part if isinstance(part, dict) else {"turns": part}
                name = (
                    outer
                    if outer is not None and not _is_numbered(str(key)) and len(parts) == 1
                    else _within(outer, str(key))
                )
                yield from self._without_keyed_levels(shared | ({} if _field(inner, _IDS) else {"id": name}) | inner)

    def rows(self, record: Record) -> list[Record]:
        if not any(isinstance(value, list | dict) for value in record.values()):
            return [record]
        return [row for part in self._without_keyed_levels(record) for row in self._rows(self._opened(part))]

    def placed_rows(self, where: str, record: Record) -> Iterator[tuple[str, Record]]:
        """Yields a record's flat rows, each with its place for messages."""
        rows = self.rows(record)
        for number, row in enumerate(rows, 1):
            yield (f"{where}, line {number}" if len(rows) > 1 else where), row
