"""Written words as they are said, and in the letters of a CTC model."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from anyascii import anyascii
from num2words import num2words

from pipeline.schema.languages import ENGLISH, sample_languages
from pipeline.schema.sample import Sample

# Text in the letters of a CTC model.

SEPARATOR = "|"


@dataclass(frozen=True)
class Alphabet:
    numbers: Mapping[str, int]  # of each lower-case letter, and of the separator if there is one
    blank: int

    def _spelled(self, character: str) -> str:
        kind = unicodedata.category(character)[0]
        if kind not in "LM" and character != "'":
            return " "
        if character in self.numbers or kind != "L":
            return character
        return anyascii(character).lower()

    def spell(self, text: str) -> list[int]:
        """Returns the numbers of a text's letters. A letter that the model lacks is romanised."""
        spelled = "".join(map(self._spelled, unicodedata.normalize("NFC", text)))
        letters = SEPARATOR.join(re.findall(r"[^\s']+(?:'[^\s']+)*", spelled))
        return [self.numbers[letter] for letter in letters if letter in self.numbers]

    def suits(self, text: str) -> bool:
        """Whether the text is mostly in the model's script. Accents do not count."""
        letters = [letter for letter in unicodedata.normalize("NFC", text.lower()) if letter.isalpha()]
        known = sum(
            not {letter, unicodedata.normalize("NFKD", letter)[0]}.isdisjoint(self.numbers) for letter in letters
        )
        return 2 * known >= len(letters)


# The ways in which written words may be said. Numbers are read in English.

Reading = list[tuple[int | None, str]]  # what is said, by the word that it belongs to; None for words not written
Phrase = list[Reading]  # of one or a few words; the first reading stands unless the sound favours another

DIRECTION = re.compile(
    r"\([^()]{1,120}\)|\[[^\[\]]{1,120}\]|\{[^{}]{1,120}\}|<[^<>]{1,120}>|(?<!\w)\*[^*]{1,120}\*(?!\w)"
)
NUMBER = re.compile(
    r"(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?!\d)"
    r"|(?P<sign>[$£€#]?)(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<fraction>\d+))?"
    r"(?:(?P<suffix>st|nd|rd|th|'?s|k|m|bn?)(?![a-z]))?",
    re.ASCII,
)
AMOUNT = re.compile(r"\W*(?P<sign>[$£€])(?P<number>[\d,.]*\d)", re.ASCII)
CURRENCIES = {"$": ("dollar", "cents"), "£": ("pound", "pence"), "€": ("euro", "cents")}
SCALES = {"h": "hundred", "k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
SYMBOLS = str.maketrans({"%": " percent ", "&": " and ", "+": " plus ", "@": " at ", "=": " equals "})
TITLES = {"dr": "doctor", "mr": "mister", "mrs": "missus", "ms": "miz", "ok": "okay", "vs": "versus"}
TITLE = re.compile(rf"\b(?:{'|'.join(TITLES)})\b")
MOST_DIGITS = 15  # a longer number is read digit by digit


def _digit_by_digit(digits: str, zero: str = "zero") -> str:
    return " ".join(num2words(int(digit)) if digit != "0" else zero for digit in digits)


def _as_a_pair(first: int, second: int, when_round: str) -> str:
    """Reads a number as times and years are read: seven thirty, nineteen oh five."""
    if not second:
        return f"{num2words(first)} {when_round}"
    return f"{num2words(first)} {'oh' if second < 10 else ''} {num2words(second)}"


def _whole_number(digits: str, may_be_a_year: bool) -> list[str]:
    if len(digits) > MOST_DIGITS:
        return [_digit_by_digit(digits)]
    value = int(digits)
    counted = num2words(value)
    ways = [counted, counted.replace(" and ", " "), re.sub(r"^one (?=\w)", "a ", counted)]
    if 100 <= value < 10_000:
        ways.append(_as_a_pair(*divmod(value, 100), "hundred"))
    if may_be_a_year and 1100 <= value < 2100:
        ways.insert(0, num2words(value, to="year"))
    return [*ways, _digit_by_digit(digits), _digit_by_digit(digits, "oh")]


def _number(match: re.Match[str]) -> list[str]:
    if match["hour"]:
        return [_as_a_pair(int(match["hour"]), int(match["minute"]), ending) for ending in ("o'clock", "")]
    sign = match["sign"]
    digits = match["whole"].replace(",", "")
    fraction = match["fraction"]
    suffix = match["suffix"]
    if suffix in ("st", "nd", "rd", "th") and len(digits) <= MOST_DIGITS:
        return [num2words(int(digits), to="ordinal")]
    ways = _whole_number(digits, digits == match["whole"] and not (sign or fraction))
    if sign in CURRENCIES:
        unit, small_unit = CURRENCIES[sign]
        unit = unit if (digits, suffix) == ("1", None) else f"{unit}s"
        if len(fraction or "") == 2 and not suffix:
            whole = ways[0]
            small = num2words(int(fraction))
            if not int(fraction):
                return [f"{whole} {unit}", whole]
            in_full = f"{whole} {unit} and {small} {small_unit}"
            short = [f"{whole} {small}", f"{whole} {unit} {small}", f"{small} {small_unit}"]
            return [in_full, in_full.replace(" and ", " "), *short]
    if fraction:
        ways = [f"{ways[0]} point {_digit_by_digit(fraction, zero)}" for zero in ("zero", "oh")]
    if suffix in SCALES:
        ways = [f"{way} {ending}" for way in ways for ending in (SCALES[suffix], suffix)]
    elif suffix:
        ways = [re.sub("y$", "ie", way) + "s" for way in ways]  # a decade
    if sign in CURRENCIES:
        return [f"{way} {ending}" for ending in (unit, "") for way in ways]
    return [f"number {way}" for way in ways] if sign else ways


def ways_to_say(word: str) -> list[str]:
    """Returns the ways in which a word may be said, the likeliest first. Punctuation stays."""
    text = TITLE.sub(lambda title: TITLES[title[0]], word.lower().replace("\u2019", "'")).translate(SYMBOLS)
    numbers = {match.start(): _number(match) for match in NUMBER.finditer(text)}

    def way(number: int) -> str:
        return NUMBER.sub(lambda match: f" {numbers[match.start()][number % len(numbers[match.start()])]} ", text)

    return list(dict.fromkeys(map(way, range(max(map(len, numbers.values()), default=1)))))


def _without_directions(words: Sequence[str]) -> list[str]:
    """Returns what is left of each word once the stage directions are gone."""
    line = DIRECTION.sub(lambda direction: " " * len(direction[0]), " ".join(words))
    ends = accumulate(len(word) + 1 for word in words)
    return [line[end - len(word) - 1 : end - 1] for word, end in zip(words, ends, strict=True)]


def phrases(words: Sequence[str]) -> Iterator[Phrase]:
    left = _without_directions(words)
    bracketed = [rest != word and not any(map(str.isalnum, rest)) for word, rest in zip(words, left, strict=True)]
    first = 0
    while first < len(words):
        last = first + 1
        following = "".join(left[first + 1 : first + 2])
        amount = AMOUNT.fullmatch(left[first])
        if bracketed[first]:  # a stage direction, or an aside that is spoken
            while last < len(words) and bracketed[last] and words[last - 1][-1] not in ")]}>*":
                last += 1
            yield [[], [(index, ways_to_say(words[index])[0]) for index in range(first, last)]]
        elif amount and re.sub(r"\W", "", following.lower()) in SCALES.values():  # "$5 million": the unit comes last
            last += 1
            said: Reading = [(first, ways_to_say(amount["number"])[0]), (first + 1, following.lower())]
            yield [[*said, (None, f"{CURRENCIES[amount['sign']][0]}s")], said]
        else:
            yield [[(first, way)] for way in ways_to_say(left[first])]
        first = last


# Numbers in the words of a line's language. The aligner would otherwise listen for them in English.

_DIGITS = re.compile(r"[0-9]{1,3}(?:[.,][0-9]{3})+(?![0-9])|[0-9]+")
_SIGNS = re.compile(r"[%&+@=$£€#]")
UNSPOKEN = "-"  # which the aligner takes for a break between words


def spell_numbers(text: str, language: str) -> str:
    """Spells out a text's numbers. It keeps as many words as before, by joining a number's parts with hyphens."""

    def spelled(match: re.Match[str]) -> str:
        try:
            words = num2words(int(re.sub(r"\D", "", match[0])), lang=language)
        except (NotImplementedError, OverflowError, KeyError, ValueError):  # the language, or so large a number
            return UNSPOKEN
        return UNSPOKEN.join(["", *words.split(), ""])

    return _DIGITS.sub(spelled, _SIGNS.sub(UNSPOKEN, text))


def as_spoken(samples: Sequence[Sample]) -> list[Sample]:
    """Copies for the aligner. English samples stay as they are, since it tries several readings of their numbers."""
    languages = sample_languages(samples)
    spoken = []
    for sample in samples:
        if (language := languages[sample.id]) == ENGLISH:
            spoken.append(sample)
        else:
            *context, utterance = (spell_numbers(turn, language) for turn in sample.turns)
            spoken.append(replace(sample, utterance=utterance, context=context))
    return spoken
