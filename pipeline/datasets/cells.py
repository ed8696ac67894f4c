"""What a cell means, however it is spelled. A parser raises `ValueError` with the remedy."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from pipeline.datasets.characters import clean
from pipeline.storage.manifest import Label

Parser = Callable[[Any], Label]

BINARY_TASKS = ("sarcasm", "humor")
SENTIMENT_TASKS = ("sentiment", "explicit_sentiment")
EMOTION_TASKS = ("implicit_emotion", "explicit_emotion")
SENTIMENTS = ("negative", "neutral", "positive")
_TRUE = {"true", "yes", "y", "t", "sarcastic", "sarcasm", "funny", "humor"}
_FALSE = {"false", "no", "n", "f"} | {no + word for no in ("not", "non", "no") for word in _TRUE if len(word) > 4}
_SPLITS = {"training": "train", "validation": "valid", "val": "valid", "dev": "valid", "testing": "test"}


def text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("write one piece of text")
    if isinstance(value, float) and value.is_integer():  # how a spreadsheet stores the id 12
        value = int(value)
    if not (cleaned := clean(str(value))):
        raise ValueError("write some text")
    return cleaned


def speaker(value: Any) -> str:
    name = clean(str(value or ""))
    return "" if name == "-" else name


def to_float(value: Any, strict: bool = False) -> float:
    try:
        return float(str(value).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        if strict:
            raise
        return math.nan


def number(value: Any) -> float:
    if not math.isfinite(result := to_float(value)):
        raise ValueError("write a number")
    return result


def binary(value: Any) -> int:
    word = re.sub(r"[\s_-]", "", str(value).lower())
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


def category(value: Any) -> str:
    return text(value).lower()


def one_of(*names: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (name := category(value)) not in names:
            raise ValueError(f"unknown label; write one of {', '.join(names)}")
        return name

    return parse


def valence(value: Any) -> float:
    """MUStARD++'s scale of 1 to 9, as -1 to 1."""
    if not 1 <= (score := number(value)) <= 9:
        raise ValueError("write a valence from 1 to 9")
    return (score - 5) / 4


def split(value: Any) -> str:
    name = category(value)
    return one_of("train", "valid", "test")(_SPLITS.get(name, name))


def pieces(value: Any) -> list[str]:
    """A JSON list, or text with `|` or line breaks between the pieces."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*(["']|\]\s*$)""", value):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ValueError("write a JSON list, with double quotes, or put | between the pieces") from error
    if not isinstance(value, list):
        value = re.split(r"\|" if "|" in str(value) else r"[\r\n]+", str(value).strip())
    if any(isinstance(piece, list | dict) for piece in value):
        raise ValueError("write a list of texts")
    return [clean("" if piece is None else str(piece)) for piece in value]


def label_parser(task: str, column: list[Any]) -> Parser:
    """For a user's column. Sentiment is a regression where numbers go beyond -1, 0 and 1; other tasks where they
    are fractional."""
    if task in BINARY_TASKS:
        return binary
    numbers = list(filter(math.isfinite, map(to_float, column)))
    mostly_numbers = len(numbers) > len(column) / 2
    if task in SENTIMENT_TASKS:
        return number if mostly_numbers and set(numbers) - {-1, 0, 1} else sentiment
    if mostly_numbers:
        return (lambda value: text(number(value))) if all(n.is_integer() for n in numbers) else number
    return category
