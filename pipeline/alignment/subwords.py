"""Tokenising, with each subword mapped to its word by character offsets."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

NO_WORD = -1
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")  # ALBERT's vocabulary has no curly ones


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    words: list[int]  # NO_WORD at special tokens
    segments: list[int]


def _pieces(tokenizer: Any, words: list[str], first_word: int) -> list[tuple[int, int]]:
    """(token id, word index)"""
    text = " ".join(words).translate(_STRAIGHT_QUOTES)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True)
    ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
    return [
        (token, first_word + min(bisect_right(ends, start), len(words) - 1))
        for token, (start, _) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    ]


def tokenize(tokenizer: Any, context: list[str] | None, utterance: list[str], limit: int) -> Tokens:
    """`[CLS] context [SEP] utterance [SEP]`, or `[CLS] utterance [SEP]` if the context is None.

    Past the limit the oldest context goes first, and the utterance is cut only once no context is left.
    """
    start, end = (tokenizer.cls_token_id, NO_WORD), (tokenizer.sep_token_id, NO_WORD)
    room = limit - (2 if context is None else 3)
    second = _pieces(tokenizer, utterance, len(context or []))[:room]
    if context is None:
        segments = [[start, *second, end]]
    else:
        first = _pieces(tokenizer, context, 0)
        segments = [[start, *first[max(0, len(first) + len(second) - room) :], end], [*second, end]]
    flat = [(token, word, number) for number, segment in enumerate(segments) for token, word in segment]
    return Tokens(*map(list, zip(*flat, strict=True)))
