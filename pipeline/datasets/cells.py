"""What a cell means, however it is spelled. A parser raises `ValueError` with the remedy."""

import ast
import json
import math
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pipeline.datasets.read_options import SPLITS, meanings
from pipeline.schema.sample import Label
from pipeline.storage.characters import clean

Parser = Callable[[Any], Label | list[str]]

BINARY_TASKS = ("sarcasm", "humor")
SENTIMENT_TASKS = ("sentiment", "explicit_sentiment")
EMOTION_TASKS = ("implicit_emotion", "explicit_emotion")
SENTIMENTS = ("negative", "neutral", "positive")
NINE_POINTS = (1, 9)  # the scale of MUStARD++'s valence
SPREADSHEET_ERRORS = ("#NAME?", "#REF!", "#N/A", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!")
EMOTIONS = frozenset(
    "anger angry anticipation contempt disgust disgusted excited excitement fear fearful frustrated frustration "  # noqa: SIM905
    "happiness happy joy love neutral optimism pessimism ridicule sad sadness surprise surprised trust".split()
)
_CLASSES = {"sarc", "sarcastic", "sarcasm", "funny", "humor", "humour", "humorous"}
_TRUE = {"true", "yes", "y", "t"} | _CLASSES
_FALSE = {"false", "no", "n", "f"} | {no + word for no in ("not", "non", "no") for word in _CLASSES}
_SPLITS = {"training": "train", "testing": "test"} | dict.fromkeys(
    ["validation", "val", "dev", "devel", "development"], "valid"
)

_QUOTED = r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*\""""
_PYTHON_ITEM = re.compile(rf"{_QUOTED}|-?\d+(?:\.\d*)?(?:e[-+]\d+)?|None|nan|True|False", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_PYTHON_ITEM.pattern})\)|{_QUOTED}", re.DOTALL)  # as in `np.int64(1)`
_FULL_WIDTH = {ord(sign) + 0xFEE0: sign for sign in "0123456789:.,-"}  # as East Asian keyboards type them
_TIMECODE = re.compile(r"(\d+):([0-5]?\d):([0-5]?\d)([:;])(\d\d?)|(\d+)(?:\.0)? ?f")
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]?\d\b))?(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|[.,]\d+) ?s?")


class Shown(float):
    """A spreadsheet's number that its format shows otherwise, like 001 or 100%."""

    shown: str


def text(value: Any) -> str:
    value = getattr(value, "shown", value)
    if isinstance(value, list | dict):
        raise ValueError("write one piece of text")
    if isinstance(value, float) and value.is_integer():  # how a spreadsheet stores the id 12
        value = int(value)
    if not (cleaned := clean(str(value))):
        raise ValueError("write some text")
    return cleaned


def whole(value: Any) -> str:
    """Reads text in which a whole number may have become `3.0` on its way through pandas."""
    return re.sub(r"^(\d+)\.0$", r"\1", text(value))


def unguarded(value: Any) -> Any:
    """Takes off the apostrophe that keeps a spreadsheet from running text as a formula."""
    return re.sub(r"^'(?=['=+@-])", "", value) if isinstance(value, str) else value


def speaker(value: Any) -> str:
    if isinstance(value, list) or re.fullmatch(r"""\[["'].*["']\]""", str(value)):  # of those who speak together
        value = " & ".join(pieces(value))
    name = "" if value is None else clean(text(value) if isinstance(value, float) else str(value))
    return "" if name == "-" else name


def to_float(value: Any, strict: bool = False) -> float:
    try:
        return float(str(value).translate(_FULL_WIDTH).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        if strict:
            raise
        return math.nan


def number(value: Any) -> float:
    if not math.isfinite(result := to_float(value)):
        raise ValueError("write a number")
    return result


def counts_frames(value: Any) -> bool:
    """Whether it is a timecode like `00:01:02:12`, or a frame's number like `1562f`."""
    return bool(_TIMECODE.fullmatch(str(value).translate(_FULL_WIDTH).strip().lower()))


def _frame_number(timecode: re.Match[str], frame_rate: float) -> int:
    """Counts as SMPTE does: at the nearest whole rate, and after a `;` without the numbers that are dropped."""
    if timecode[6]:
        return int(timecode[6])
    hours, minutes, second, frame = map(int, timecode.group(1, 2, 3, 5))
    nominal = round(frame_rate)
    if frame >= nominal:
        raise ValueError(f"a second has only {nominal} frames; give the rate that it counts with --frame-rate")
    minutes += 60 * hours
    drops = timecode[4] == ";" and nominal % 30 == 0 and nominal != frame_rate
    dropped = nominal // 15 * (minutes - minutes // 10) if drops else 0
    return (60 * minutes + second) * nominal + frame - dropped


def seconds(value: Any, frame_rate: float | None = None) -> float:
    """Reads `62.5`, `1:02.5`, `00:01:02,500` or `00:01:02:500`; and with a rate, a time that `counts_frames`."""
    written = str(value.total_seconds() if isinstance(value, timedelta) else value)
    written = written.translate(_FULL_WIDTH).strip().lower()
    if timecode := _TIMECODE.fullmatch(written):
        if not frame_rate:
            raise ValueError("that counts frames, whose rate is unknown; write seconds, like 00:01:02.5")
        return round(_frame_number(timecode, frame_rate) / frame_rate, 6)
    match = _CLOCK.fullmatch(re.sub(r"^(\d+:\d+:\d+):(\d{3})$", r"\1.\2", written))
    if not match or not math.isfinite(rest := to_float(match[3])):
        raise ValueError("write seconds, like 62.5, or a clock's time, like 1:02.5 or 00:01:02,500")
    return round(3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + rest, 6)


def parses(parser: Callable[[Any], object], value: Any) -> bool:
    try:
        parser(value)
    except ValueError:
        return False
    return True


def mostly(test: Callable[[Any], object], values: list[Any]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _word(value: Any) -> str:
    return re.sub(r"[\s_-]", "", str(value).lower())


def binary(value: Any) -> int:
    word = _word(value)
    if word in _TRUE or word in _FALSE:
        return int(word in _TRUE)
    if (found := to_float(value)) in (0, 1):
        return int(found)
    raise ValueError("unknown label; write 1 or 0, true or false, yes or no")


def sentiment(value: Any) -> str:
    word = str(value).strip().lower()
    if (score := to_float(word)) in (-1, 0, 1):
        return SENTIMENTS[int(score) + 1]
    if found := next((name for name in SENTIMENTS if word in (name, name[:3])), None):
        return found
    raise ValueError("unknown label; write negative, neutral or positive, or -1, 0 or 1")


def _coded_sentiment(names: tuple[str, ...]) -> Parser:
    """Returns a parser for codes that count from 0."""

    def parse(value: Any) -> str:
        code = to_float(value)
        return names[int(code)] if code in range(len(names)) else sentiment(value)

    return parse


def _sentiment_parser(numbers: set[float], mostly_numbers: bool) -> Parser:
    if mostly_numbers and numbers == {0, 1}:
        return _coded_sentiment(("negative", "positive"))
    if mostly_numbers and {0, 2} <= numbers <= {0, 1, 2}:
        return _coded_sentiment(SENTIMENTS)
    return number if mostly_numbers and numbers - {-1, 0, 1} else sentiment


def category(value: Any) -> str:
    return text(value).lower()


def one_of(*names: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (name := category(value)) not in names:
            raise ValueError(f"unknown label; write one of {', '.join(names)}")
        return name

    return parse


def valence(value: Any, scale: Sequence[float] = NINE_POINTS) -> float:
    """Rescales a score to -1 to 1. `scale` has the most negative score and the most positive one."""
    negative, positive = scale
    if not min(scale) <= (score := number(value)) <= max(scale):
        raise ValueError(f"write a valence from {negative:g} to {positive:g}")
    return (2 * score - negative - positive) / (positive - negative)


def split(value: Any) -> str:
    """Reads the usual names of a split, also numbered as in `Test1`."""
    name = re.sub(r"[ _-]?(set|data)?[ _-]?\d?$", "", category(value))
    return one_of(*SPLITS)(_SPLITS.get(name, name))


def split_parser(split_names: list[str]) -> Callable[[Any], str]:
    """Returns a parser that knows the user's names too. It gives an empty name for a part that is left out."""
    own = {whole(name).lower(): meaning for name, meaning in meanings(split_names).items() if name}
    return lambda value: own[name] if (name := whole(value).lower()) in own else split(value)


def split_named_in(name: str, split_names: Sequence[str] = ()) -> str | None:
    """Finds the split in a name like `dev_sent_emo.csv`, `TrainClips` or `output_repeated_splits_test`."""
    for own, meaning in meanings(list(split_names)).items():
        if own and re.search(rf"(?<![^\W_]){re.escape(own)}(?![^\W_])", name, re.I):
            return meaning or None
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {split(word) for word in words if parses(split, word)}
    return found.pop() if len(found) == 1 else None


def listed(value: str) -> list[Any]:
    """Reads a list as JSON has it, or as pandas writes a list or an array, the last without commas."""
    with suppress(ValueError, RecursionError):
        return json.loads(value, parse_constant=lambda _: None)
    value = _NUMPY_SCALAR.sub(lambda match: match[1] or match[0], value)
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if re.fullmatch(r"\s*\[[\s,]*\]\s*", _PYTHON_ITEM.sub("", value)):
            items = (item.replace("\n", " ") for item in _PYTHON_ITEM.findall(value))
            return [None if item == "nan" else ast.literal_eval(item) for item in items]
    raise ValueError("write a list, with each text in quotes, or put | between the pieces")


def pieces(value: Any) -> list[str]:
    """Reads a list, or text with `|` or line breaks between the pieces."""
    if isinstance(value, str) and re.match(
        r"""\s*\[(\s*(["']|u['"]|np\.|(None|null|nan|NaN),)|[\d\s.,-]*\]\s*$)""", value
    ):
        value = listed(value)
    if not isinstance(value, list):
        value = re.split(r"\|" if "|" in str(value) else r"[\r\n]+", str(value).strip())
    if any(isinstance(piece, list | dict) for piece in value):
        raise ValueError("write a list of texts")
    return [clean("" if piece is None else str(piece)) for piece in value]


def _none_is_no(value: Any) -> int:
    return 0 if _word(value) == "none" else binary(value)


def _merged_booleans(column: list[Any]) -> Parser:
    """Returns a parser for which yes and TRUE are one class, which is called as its first cell is."""
    names: dict[int, str] = {}
    for cell in column:
        names.setdefault(binary(cell), category(cell))
    return lambda value: names[binary(value)]


def label_parser(task: str, column: list[Any]) -> Parser:
    """Chooses the parser for a user's column of labels.

    Sentiment is a regression unless its numbers are -1/0/1, 0/1 or 0/1/2. Any other task is one if they are fractions.
    """
    filled = [cell for cell in column if cell is not None and str(cell).strip()]
    distinct = list({str(cell): cell for cell in filled}.values())
    answers = [binary(cell) for cell in distinct if parses(binary, cell)]
    words = set(map(_word, distinct))
    initials = {task[:1]: 1, f"n{task[:1]}": 0}
    if task in BINARY_TASKS and words >= initials.keys():  # `s` and `ns`
        return lambda value: binary(initials.get(_word(value), value))
    if task in BINARY_TASKS:
        return binary if 0 in answers else _none_is_no  # beside another word for no, `none` is a missing label
    numbers = list(filter(math.isfinite, map(to_float, filled)))
    mostly_numbers = len(numbers) > len(filled) / 2
    if task in SENTIMENT_TASKS:
        return _sentiment_parser(set(numbers), mostly_numbers)
    is_yes_or_no = len(answers) == len(distinct) and len(set(answers)) == 2 and len(words & _CLASSES) < 2
    if is_yes_or_no and len(numbers) < len(filled):
        return _merged_booleans(distinct)
    if mostly_numbers:
        return (lambda value: text(number(value))) if all(n.is_integer() for n in numbers) else number
    return category
