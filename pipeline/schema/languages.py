"""Languages by their ISO 639 codes, and which one each sample is in."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import pycountry

from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

LANGUAGE = "language"  # the column that says what a row's language is
ENGLISH = "en"
FEWEST_BYTES = 25  # from which a text's language can be told
MOST_LETTERS = 2000
MOST_VOTERS = 200  # samples whose text is read
PASSAGE = 10  # samples
SURE = 0.8
# A text with this share of these words is English, and the identifier, which takes a second to load, is not needed.
ENGLISH_WORDS = {"the", "you", "and", "that", "it", "what", "this", "with", "have", "your", "they", "not", "just"}
ENGLISH_SHARE = 0.07
SAME_LANGUAGE = {"nb": "no", "jw": "jv", "iw": "he", "cmn": "zh"}  # codes that tools use for one language


@cache
def language_code(name: str) -> str | None:
    """Returns `de` for `de`, `de-AT`, `deu`, `ger` or `German`, and None for anything that is no language."""
    tag = name.strip().lower().replace("_", "-").partition("-")[0]
    if tag in (ENGLISH, "eng", "english"):
        return ENGLISH
    tag = SAME_LANGUAGE.get(tag, tag)
    if tag in ("", "und", "mul", "zxx", "mis"):
        return None
    for field in ("alpha_2", "alpha_3", "bibliographic", "name"):
        if language := pycountry.languages.get(**{field: tag}):
            code = getattr(language, "alpha_2", language.alpha_3)
            return str(SAME_LANGUAGE.get(code, code))
    return None


def language_name(code: str) -> str:
    language = pycountry.languages.get(alpha_2=code) or pycountry.languages.get(alpha_3=code)
    return str(language.name).partition(" (")[0] if language else code


def language_option(value: str | None) -> str | None:
    """Returns the code for the value of `--language`, or None to have the language detected."""
    if value is None or value.lower() == "auto":
        return None
    if not (code := language_code(value)):
        raise DeadpanError(
            f"--language is {value!r}, which is no language. Give a code like de, or a name like German."
        )
    return code


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def text_language(text: str) -> str | None:
    """Identifies a text's language. Returns None where the text is too short to be sure."""
    words = re.findall(r"\w+", text.lower())
    if sum(word in ENGLISH_WORDS for word in words) > ENGLISH_SHARE * len(words):
        return ENGLISH
    if len(text.encode()) < FEWEST_BYTES:
        return None
    code, probability = _identifier().classify(text[:MOST_LETTERS].lower())
    return language_code(code) if probability >= SURE else None


def _usual_language(samples: Sequence[Sample]) -> str:
    """Identifies the language of most samples. One line says little, so several are read together."""
    voters = samples[:: len(samples) // MOST_VOTERS + 1]
    passages = [voters[first : first + PASSAGE] for first in range(0, len(voters), PASSAGE)]
    votes = Counter(text_language(" ".join(turn for s in passage for turn in s.turns)) for passage in passages)
    language, count = votes.most_common(1)[0]
    return language if language and 2 * count >= len(passages) else ENGLISH


def sample_languages(samples: Sequence[Sample]) -> dict[str, str]:
    """Returns each sample's language by id: that of its `language` column, or of most of its corpus, or English."""
    languages = {}
    unstated = defaultdict(list)
    for sample in samples:
        if code := language_code(sample.other_columns.get(LANGUAGE, "")):
            languages[sample.id] = code
        else:
            unstated[sample.corpus].append(sample)
    for members in unstated.values():
        languages |= dict.fromkeys((sample.id for sample in members), _usual_language(members))
    return languages
