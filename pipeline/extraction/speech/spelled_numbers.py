"""Numbers in the words of a line's language. The aligner would otherwise listen for them in English."""

import re
from collections.abc import Sequence
from dataclasses import replace

from num2words import num2words

from pipeline.schema.languages import ENGLISH, sample_languages
from pipeline.schema.sample import Sample

_NUMBER = re.compile(r"[0-9]{1,3}(?:[.,][0-9]{3})+(?![0-9])|[0-9]+")
_SYMBOL = re.compile(r"[%&+@=$£€#]")
UNSPOKEN = "-"  # which the aligner takes for a break between words


def spell_numbers(text: str, language: str) -> str:
    """With as many words as before: the parts of a number are joined by hyphens."""

    def spelled(match: re.Match[str]) -> str:
        try:
            words = num2words(int(re.sub(r"\D", "", match[0])), lang=language)
        except (NotImplementedError, OverflowError, KeyError, ValueError):  # the language, or so large a number
            return UNSPOKEN
        return UNSPOKEN.join(["", *words.split(), ""])

    return _NUMBER.sub(spelled, _SYMBOL.sub(UNSPOKEN, text))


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
