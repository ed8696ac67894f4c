"""Word times by CTC forced alignment."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from num2words import num2words
from torchaudio.functional import forced_align, merge_tokens

from pipeline.storage.files import Json

_NUMBER = re.compile(r"([$£€]?)(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(st|nd|rd|th)?")
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_SYMBOLS = str.maketrans({"%": " percent ", "&": " and ", "+": " plus ", "@": " at ", "=": " equals ", "\u2019": "'"})
_TITLES = {"dr": "doctor", "mr": "mister", "mrs": "missus", "ms": "miz", "ok": "okay", "vs": "versus"}
_LONGEST_NUMBER = 15  # digits; longer ones are read digit by digit


def _say_number(match: re.Match[str]) -> str:
    currency, digits, fraction, ordinal = match.groups()
    if len(digits) > _LONGEST_NUMBER:
        return " ".join(num2words(int(digit)) for digit in digits if digit.isdigit())
    value = int(digits.replace(",", ""))
    kind = "cardinal"
    if ordinal:
        kind = "ordinal"
    elif len(digits) == 4 and 1100 <= value < 2100 and not (currency or fraction):
        kind = "year"
    words = [num2words(value, to=kind)]
    if fraction:
        words += ["point", *(num2words(int(digit)) for digit in fraction[1:])]
    if currency:
        words.append(_CURRENCIES[currency] if value == 1 else f"{_CURRENCIES[currency]}s")
    return f" {' '.join(words)} "


def spoken(word: str) -> list[str]:
    """How a written word is said, in lower-case letters: "$5" is five dollars, "--" is nothing."""
    text = unicodedata.normalize("NFKD", _NUMBER.sub(_say_number, word.lower()).translate(_SYMBOLS))
    text = "".join(character for character in text if not unicodedata.combining(character))
    return [_TITLES.get(piece, piece) for piece in re.findall(r"[a-z]+(?:'[a-z]+)*", text)]


def spread_evenly(words: list[str], start_s: float, end_s: float) -> list[Json]:
    edges = np.linspace(start_s, end_s, len(words) + 1).tolist()
    return [{"start_s": start, "end_s": end, "score": None, "method": "even"} for start, end in pairwise(edges)]


def align_words(
    words: list[str], log_probs: torch.Tensor, vocabulary: Mapping[str, int], blank: int, start_s: float, frame_s: float
) -> list[Json] | None:
    """Each word's `start_s`, `end_s`, `score` and `method`; None if the sound is too short for the letters.

    `log_probs` is frames x letters, and the vocabulary is lower-case with `|` between words.
    """
    targets: list[int] = []
    ranges = []
    for word in words:
        letters = [vocabulary[letter] for letter in "|".join(spoken(word)) if letter in vocabulary]
        if letters and targets:
            targets.append(vocabulary["|"])
        ranges.append(slice(len(targets), len(targets) + len(letters)))
        targets += letters
    if not targets or len(targets) + sum(a == b for a, b in pairwise(targets)) > len(log_probs):
        return None
    path, scores = forced_align(log_probs[None], torch.tensor([targets], dtype=torch.int32), blank=blank)
    spans = merge_tokens(path[0], scores[0].exp(), blank)
    times, last_s = [], start_s + spans[0].start * frame_s
    for letters_of_word in ranges:
        if own := spans[letters_of_word]:
            first_s, last_s = start_s + own[0].start * frame_s, start_s + own[-1].end * frame_s
            score = sum(span.score * len(span) for span in own) / sum(map(len, own))
            times.append({"start_s": first_s, "end_s": last_s, "score": score, "method": "ctc"})
        else:
            times.append({"start_s": last_s, "end_s": last_s, "score": None, "method": "unspoken"})
    return times
