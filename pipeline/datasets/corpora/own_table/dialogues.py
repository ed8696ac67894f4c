"""Which rows of a table are one dialogue, where its number starts again in each episode or recording."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from pipeline.datasets import cells
from pipeline.datasets.read_options import NO_COLUMN, option
from pipeline.datasets.source import Source
from pipeline.datasets.tables.column_names import (
    headers_in,
)
from pipeline.datasets.tables.table import Contents

_NUMBERING = r"s?(_?(id|ids|no|nr|num|number|name|title))?"
_EPISODES = re.compile(rf"(season|episode){_NUMBERING}")
_WHOLES = re.compile(rf"(show|(tv_)?series|ep|movie|film|video|recording|session|meeting|chapter|file){_NUMBERING}")
SHARE_RESTARTED = 0.2  # of the dialogue numbers; a few under two episodes are slips in the table
SHARE_CHANGING = 0.15  # of the steps from a turn to the next; a column that changes at more names no dialogue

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


def _changes_within_dialogues(keys: Sequence[Key], values: list[str], turns: list[str]) -> bool:
    """Whether the column changes from turn to turn, as a dialogue act or a camera does, and an episode never."""
    numbers = [cells.to_float(turn) for turn in turns]
    steps = [n for n in range(1, len(keys)) if keys[n] == keys[n - 1] and not (turns and numbers[n] <= numbers[n - 1])]
    changes = sum(values[n] != values[n - 1] for n in steps)

    def comes_back(stretch: list[str]) -> bool:
        runs = [value for value, _ in groupby(stretch)]
        return len(set(runs)) < len(runs)

    dialogues = ([value for _, value in rows] for _, rows in groupby(zip(keys, values, strict=True), itemgetter(0)))
    if changes and (any(map(comes_back, dialogues)) or (turns and comes_back(values))):
        return True
    return changes > (SHARE_CHANGING if comes_back(values) else 0.5) * len(steps)


def _restarts_in(keys: Sequence[Key], values: list[str], turns: list[str]) -> bool:
    """Whether the dialogues' numbers start again with each value of a column."""
    found = defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        found[key].add(value)
    restarted = sum(len(seen) > 1 for seen in found.values())
    has_repeated_turns = len(set(zip(keys, turns, strict=False))) < len(turns)
    if has_repeated_turns and len(set(zip(keys, values, turns, strict=True))) == len(turns):
        return True
    is_common = restarted > 0 and (has_repeated_turns or restarted >= SHARE_RESTARTED * len(found))
    return is_common and not _changes_within_dialogues(keys, values, turns)


def numbering_columns(source: Source, contents: Contents, roles: dict[str, str], splits: list[str]) -> list[str]:
    """Returns the columns within whose values the dialogues are numbered."""
    setting = source.reading.mapped.get("dialogue", "")
    if len(named := headers_in(setting)) > 1 and set(named) <= {*contents.headers, NO_COLUMN}:
        return [name for name in named[:-1] if name != NO_COLUMN]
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
    """Counts how often the numbers have started again before each row. Returns None unless they count up."""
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
    """Names each row's dialogue, like `2_5_1` for the first dialogue of season 2, episode 5."""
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
            "the columns that tell dialogues apart, as in data.columns.dialogue or "
            f"{option('column', f'dialogue=OTHER,{header}')}",
        )
    return ["_".join(key[1:]) for key in keys]
