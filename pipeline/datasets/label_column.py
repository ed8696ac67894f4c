"""What the cells of a label column mean: after the user's codes, one label each or several."""

import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import zip_longest
from statistics import fmean
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.read_options import Reading, option
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Label, in_natural_order
from pipeline.storage.characters import clean

CODES_REMEDY = "data.label_codes or --label-code"
# What annotators write in place of an answer. The second kind can be a class where the classes are free.
UNDECIDED = re.compile(r"\?+|-+|unsure|not sure|undecided|unlabell?ed|no label|tbd|todo|skip(ped)?")
VAGUE = re.compile(r"maybe|unknown|unclear|uncertain|ambiguous|don['\u2019]?t know|can['\u2019]?t tell|hidden|x+")
SHORTEST_WITH_TYPOS = 4  # letters; `mad` and `sad` are two classes
RARER = 3  # times as rare as a class, a spelling near it is taken for a typo
MOST_CLASSES = 500  # among which typos are looked for
_SEPARATORS = re.compile(r"[,;|\n]")
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d+,\d+")


def spelling(cell: Any) -> str:
    """Returns one spelling for `S` and `s`, and one for `1`, `1.0` and `1.00`."""
    text = unicodedata.normalize("NFKC", clean("" if cell is None else str(cell))).lower()
    with suppress(ValueError):
        return f"{float(text):.12g}"
    return text


def _as_list(cell: Any) -> list[Any] | None:
    """Reads a list, or one that is written out, also in Label Studio's `{"choices": [...]}`."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            cell = next(iter(json.loads(cell).values()), cell)
    if isinstance(cell, str) and (inside := re.fullmatch(r"\s*\[(.*)\]\s*", cell, re.DOTALL)):
        if not re.search("[\"']", cell):  # NumPy writes numbers without commas
            return [piece for piece in re.split(r",|(?<=[\d.])\s+(?=\d)", inside[1]) if piece.strip()]
        with suppress(ValueError):
            return list(cells.pieces(cell))
    return cell if isinstance(cell, list) else None


def _pieces(cell: Any) -> list[str]:
    listed = _as_list(cell)
    pieces = _SEPARATORS.split(str(cell)) if listed is None else listed
    return [name for name in map(spelling, pieces) if name]


def _is_one_flag_a_class(column: list[Any]) -> bool:
    """Whether each cell has a 0 or a 1 for every class, as in `[0, 1, 1, 0]`."""
    rows = [_pieces(cell) for cell in column]
    widths = {len(row) for row in rows}
    return len(widths) == 1 and min(widths) > 2 and all(set(row) <= {"0", "1"} for row in rows)


def _is_a_slip_for(typed: str, meant: str) -> bool:
    """Whether one letter is added, lost, wrong or swapped with the next. `level1` and `type_a` are no slips."""
    pairs = [pair for pair in zip_longest(typed.split(), meant.split(), fillvalue="") if pair[0] != pair[1]]
    if re.sub(r"[\W_]", "", typed) == re.sub(r"[\W_]", "", meant):
        return typed != meant and typed.strip("+-") != meant.strip("+-") and any(map(str.isalpha, typed))
    start = next((n for n, (a, b) in enumerate(zip_longest(typed, meant)) if a != b), 0)
    rest, other = typed[start:], meant[start:]
    if len(pairs) != 1 or re.search(r"\d", rest[:1] + other[:1]):
        return False
    is_swapped = rest[:2] == other[1::-1] and rest[2:] == other[2:]
    word = re.split(r"[\W_]", meant[:start])[-1] + re.split(r"[\W_]", other)[0]
    is_long = len(word) >= SHORTEST_WITH_TYPOS or (meant in cells.EMOTIONS and len(typed) > len(meant))
    return is_swapped or (is_long and (rest[1:] in (other, other[1:]) or rest == other[1:]))


def majority(votes: list[Any]) -> tuple[Any, float | None]:
    """Returns the label of a line that several people rated, or None after a tie, and the share of them who gave it.

    Scores are averaged. Of several labels a sample, each class counts that more than half of the raters gave.
    """
    if isinstance(votes[0], float):
        return round(fmean(votes), 9), None
    if isinstance(votes[0], list):
        counts = Counter(name for vote in votes for name in vote)
        label = in_natural_order(name for name, count in counts.items() if 2 * count > len(votes))
        is_decided = label or 2 * votes.count([]) > len(votes)
    else:
        (label, most), *others = Counter(votes).most_common(2)
        is_decided = all(count < most for _, count in others)
    return (label, votes.count(label) / len(votes)) if is_decided else (None, None)


class LabelColumn:
    """Parses a column's labels.

    `where` names the column in messages. `decimal_comma` says that its file is likely to write 0.5 as `0,5`.
    """

    def __init__(self, task: str, column: list[Any], reading: Reading, where: str, decimal_comma: bool = False) -> None:
        self.task = task
        self.where = where
        self.notes: list[str] = []
        self.guessed_codes: list[str] = []  # what its numbers were taken to mean, as CELL=LABEL
        self._codes = {spelling(code): label for code, label in reading.codes.items()}
        filled = [cell for cell in column if not self.is_missing(cell)]
        self._has_closed_classes = task in (*cells.BINARY_TASKS, *cells.SENTIMENT_TASKS)
        distinct = list({str(cell): self._decoded(cell) for cell in filled}.values())
        if reading.multi_label == "auto":
            self.multi_label = not self._has_closed_classes and self._holds_lists(distinct, decimal_comma)
        else:
            self.multi_label = reading.multi_label
        if self.multi_label and self._has_closed_classes:
            raise DeadpanError(f"data.multi_label is true, and a sample has one {task} label. Set it to auto.")
        self._has_flags = self.multi_label and _is_one_flag_a_class(distinct)
        self._parser = cells.label_parser(task, [self._single(cell) for cell in filled])
        self._words = sorted(set(map(spelling, distinct)))
        self._note_reading(column, distinct)

    def _decoded(self, cell: Any) -> Any:
        return self._codes.get(spelling(cell), cell) if self._codes else cell

    def is_missing(self, cell: Any) -> bool:
        name = spelling(cell)
        if name in self._codes:
            return not self._codes[name]
        if self.task in (*cells.BINARY_TASKS, *cells.SENTIMENT_TASKS) and (VAGUE.fullmatch(name) or name == "[]"):
            return True
        return not name or bool(UNDECIDED.fullmatch(name))

    def _holds_lists(self, distinct: list[Any], decimal_comma: bool) -> bool:
        several = [cell for cell in distinct if len(_pieces(cell)) > 1]
        if not several:
            return any(_as_list(cell) == [] for cell in distinct)
        if any(_as_list(cell) is not None for cell in several):
            return True
        if all(_DECIMAL_COMMA.fullmatch(str(cell).strip()) for cell in several):
            return self._are_pairs_of_codes(several, decimal_comma)
        uses = Counter(piece for cell in distinct for piece in set(_pieces(cell)))
        return "emotion" in self.task or max(uses.values()) > 1 or all(piece.isdigit() for piece in uses)

    def _are_pairs_of_codes(self, several: list[Any], decimal_comma: bool) -> bool:
        """Whether a cell like `4,12` is two classes, and not a number with a decimal comma."""
        if any(re.search(r"^\D|,0\d|^(\d+),\1$", str(cell).strip()) for cell in several):
            return False
        if "emotion" in self.task or self.where.endswith(("labels`", "classes`", "tags`")):
            return True
        if decimal_comma:
            return False
        raise DeadpanError(
            f"{self.where} has cells like {str(several[0])!r}, which can be several labels or a decimal number. "
            "Say which with data.multi_label=true or false, or with --multi-label true or false."
        )

    def _single(self, cell: Any) -> Any:
        listed = _as_list(cell)
        label = self._decoded(listed[0] if listed and len(listed) == 1 else cell)
        return unicodedata.normalize("NFKC", label) if isinstance(label, str) else label

    def _several(self, cell: Any) -> list[str]:
        pieces = _pieces(self._decoded(cell))
        if self._has_flags:
            pieces = [str(position) for position, flag in enumerate(pieces) if flag == "1"]
        if spelling(cell) not in self._codes:
            pieces = [spelling(self._decoded(piece)) for piece in pieces]
        return in_natural_order(set(pieces) - {"", "none"})

    def parse(self, cell: Any) -> Label | list[str]:
        if self.multi_label:
            return self._several(cell)
        try:
            return self._parser(self._single(cell))
        except ValueError as error:
            typed = spelling(cell)[:40]
            near = (word for word in self._words if cells.parses(self._parser, word) and _is_a_slip_for(typed, word))
            code = option("label-code", f"{typed}={next(near, 'LABEL')}")
            raise ValueError(f"{error}, or say what it means with data.label_codes or {code}") from error

    def typos(self, labels: list[Any]) -> dict[str, str]:
        """Returns the classes among these parsed labels that look like a slip for another one, each with that other."""
        counts = Counter(name for label in labels for name in (label if isinstance(label, list) else [label]))
        names = [name for name, _ in counts.most_common(MOST_CLASSES) if isinstance(name, str)]
        stated = {*self._codes, *map(spelling, self._codes.values())}

        def is_likelier(meant: str, typed: str) -> bool:
            is_only_known_word = meant in cells.EMOTIONS and typed not in cells.EMOTIONS
            return counts[meant] >= (1 if is_only_known_word else RARER) * counts[typed]

        pairs = ((typed, meant) for typed in names if typed not in stated for meant in reversed(names))
        return {typed: meant for typed, meant in pairs if is_likelier(meant, typed) and _is_a_slip_for(typed, meant)}

    def _note_reading(self, column: list[Any], distinct: list[Any]) -> None:
        if self._codes:
            present = {name for cell in column for name in (spelling(cell), *_pieces(cell))}
            if unused := [code for code in self._codes if code not in present]:
                self.notes.append(f"{self.where} has no cell with these data.label_codes: {', '.join(unused)}.")
        if self.multi_label:
            self.notes.append(f"{self.where} holds several labels a sample, so each class is predicted on its own.")
        if self.task not in cells.SENTIMENT_TASKS:
            return
        numbers = sorted({cells.number(cell) for cell in distinct if cells.parses(cells.number, cell)})
        if not numbers or numbers[0] < 0 or not all(number.is_integer() for number in numbers):
            return
        if self._parser is not cells.number:
            self.guessed_codes = [f"{n:g}={self._parser(n)}" for n in numbers if cells.parses(self._parser, n)]
        read_as = ", ".join(self.guessed_codes) or "the scores of a regression"
        self.notes.append(f"{self.where} is read as {read_as}. If its codes mean otherwise, set {CODES_REMEDY}.")
