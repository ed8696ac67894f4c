"""Tokenising, with each subword mapped to its word."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pipeline.messages.errors import DeadpanError

NO_WORD = -1
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")  # ALBERT's vocabulary has no curly ones

Piece = tuple[int, int]  # token id, word index


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    words: list[int]  # NO_WORD at special tokens
    segments: list[int]  # 0 up to the utterance of a dialogue, and 1 from there on
    names: list[str]
    unknown: int = 0  # how many the vocabulary lacks
    cut_from_line: int = 0  # how many did not fit
    cut_from_context: int = 0


def _special_tokens(tokenizer: Any, texts: int) -> list[list[Piece]]:
    """Returns what the tokenizer puts before, between and after this many texts."""
    encoded = tokenizer(*["a"] * texts, return_special_tokens_mask=True)
    each = len(tokenizer("a", add_special_tokens=False)["input_ids"])
    gaps: list[list[Piece]] = [[] for _ in range(texts + 1)]
    ordinary = 0
    for token, special in zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True):
        if special:
            gaps[min(ordinary // max(each, 1), texts)].append((token, NO_WORD))
        else:
            ordinary += 1
    return gaps


class Subwords:
    """Gives the ids that the tokenizer itself gives for one text or for a pair."""

    def __init__(self, tokenizer: Any, limit: int) -> None:
        self.tokenizer = tokenizer
        self.limit = limit
        self._single = _special_tokens(tokenizer, 1)
        self._pair = _special_tokens(tokenizer, 2)

    def put_into(self, prompt: str) -> None:
        """From now on, sets each line into the `{line}` of this prompt, whose tokens count as special ones.

        A context comes on a line before the prompt. The first token is never one of a word.
        """

        def special(text: str) -> list[Piece]:
            return [(token, NO_WORD) for token in self.tokenizer(text, add_special_tokens=False)["input_ids"]]

        before, _, after = prompt.partition("{line}")
        start = self._single[0]
        new_line = special("\n") or special(".")  # some tokenizers drop white space
        self._single = [start + special(before) or new_line, special(after)]
        self._pair = [start or new_line, new_line + special(before), special(after)]
        if sum(map(len, self._pair)) >= self.limit:
            raise DeadpanError(
                f"text.decoder_prompt leaves no room for the line in {self.limit} tokens. "
                "Shorten it, or raise text.max_tokens."
            )

    @property
    def ending(self) -> int:
        """How many special tokens follow the line."""
        return len(self._single[-1])

    def _pieces(self, words: list[str], first_word: int) -> list[Piece]:
        words = [word.translate(_STRAIGHT_QUOTES) for word in words]
        options = {"add_special_tokens": False, "split_special_tokens": True}
        if not self.tokenizer.is_fast:  # it gives no offsets
            spaced = (f" {word}" if number else word for number, word in enumerate(words))
            each = (self.tokenizer(word, **options)["input_ids"] for word in spaced)
            return [(token, index) for index, ids in enumerate(each, first_word) for token in ids]
        encoded = self.tokenizer(" ".join(words), return_offsets_mapping=True, **options)
        ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
        return [
            (token, first_word + min(bisect_right(ends, start), len(words) - 1))
            for token, (start, _) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        ]

    def __call__(self, context: list[str] | None, utterance: list[str]) -> Tokens:
        """Tokenizes as the model expects: for BERT, `[CLS] context [SEP] utterance [SEP]`, or without the context.

        Past the limit the oldest context goes first, and the utterance is cut only once no context is left.
        """
        special = self._single if context is None else self._pair
        room = self.limit - sum(map(len, special))
        whole = self._pieces(utterance, len(context or []))
        line = whole[:room]
        cut_from_context = 0
        if context is None:
            before, after = special
            first = [*before, *line, *after]
            second = []
        else:
            before, between, after = special
            earlier = self._pieces(context, 0)
            kept = earlier[max(0, len(earlier) + len(line) - room) :]
            cut_from_context = len(earlier) - len(kept)
            first = [*before, *kept, *between]
            second = [*line, *after]
        ids = [token for token, _ in first + second]
        words = [word for _, word in first + second]
        unknown = sum(token == self.tokenizer.unk_token_id and word != NO_WORD for token, word in first + second)
        segments = [0] * len(first) + [1] * len(second)
        names = self.tokenizer.convert_ids_to_tokens(ids)
        return Tokens(ids, words, segments, names, unknown, len(whole) - len(line), cut_from_context)
