"""Which answer a language model's reply gives, if it gives one."""

import re
from dataclasses import dataclass

import numpy as np

from pipeline.datasets import cells

THOUGHT_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}

# A chat template may have opened the thought, and a cut may have left it open.
_THOUGHTS = re.compile(
    "|".join(f".*{re.escape(closing)}|{re.escape(opening)}.*" for opening, closing in THOUGHT_TAGS.items()),
    re.DOTALL | re.IGNORECASE,
)
_QUOTATION = re.compile(r""""[^"]*"|“[^”]*”|«[^»]*»|(?<!\w)['\u2018].*?'(?!\w)""")
_STATING = re.compile(r"(?:^|:|\b(?:answer|label|prediction) is|\bsay)[\s*]*$")  # before a quoted answer
_BREAK = re.compile(
    r"""[\n,;:!?*`"“”…()\[\]{}<>]|\.(?!\d)| [-\u2013] |\u2014| (?=because |since )"""
    r"|(?:(?<=^yes)|(?<=^no)) (?=(?:the|this|that|it|he|she|they|i think|i believe)\b)"
)
_FINAL = re.compile(r"\b(?:answer|label|prediction)[\"*]*(?: is:?|\s*:)")
_LEAD_IN = re.compile(
    r"^(?:(?:the (?:last )?\w+(?: of the last line)?|it|this|he|she) is|it's|they are) (?=\w)(not )?(?:being )?"
)
_REFUSAL = re.compile(
    r"\bi(?: can't| cannot| can not| won't| will not|(?: am|'m) (?:unable|not able) to) "
    r"(?:help|assist|answer|comply|provide|do that|fulfil|engage|continue)|^(?:i'm |i am )?sorry\b"
)


@dataclass(frozen=True)
class Reply:
    choice: int | None  # among the question's answers; None if it was refused, cut off or cannot be read
    text: str = ""
    probabilities: np.ndarray | None = None
    refused: bool = False
    cut_off: bool = False  # it reached `max_tokens` before it gave an answer
    prompt_cut: bool = False  # the start of the prompt did not fit
    thought_skipped: bool = False  # the model would have thought first, and was given an empty thought
    without_media: bool = False  # the sample lacks sound or frames that were to be sent
    modalities: tuple[str, ...] = ()  # that the model was shown to read, besides the text


def _plain(text: str) -> str:
    return _THOUGHTS.sub("", text).casefold().replace("\u2019", "'").strip()


def _choice(phrase: str, answers: list[str]) -> int | None:
    answers = [answer.strip().casefold() for answer in answers]
    phrase = _LEAD_IN.sub(r"\1", " ".join(phrase.strip(" \t\r'\u2018_#/«»").split()))
    if phrase in answers:
        return answers.index(phrase)
    if answers == ["no", "yes"] and len(phrase) > 1 and cells.parses(cells.binary, phrase):
        return cells.binary(phrase)
    return None


def _choices(text: str, answers: list[str]) -> list[int]:
    """Returns the choice of each phrase that is an answer and nothing else: "I have no idea" does not say no."""
    found = (_choice(phrase, answers) for phrase in [text.rstrip("."), *_BREAK.split(text)])
    return [choice for choice in found if choice is not None]


def _without_quotations(text: str, answers: list[str]) -> str:
    """Removes what the reply quotes, such as the line itself. An answer that it states in quotation marks stays."""

    def kept(quotation: re.Match[str]) -> str:
        is_answer = _choice(quotation[0][1:-1].rstrip(".!"), answers) is not None
        if (is_answer and _STATING.search(text, 0, quotation.start())) or _FINAL.fullmatch(f"{quotation[0][1:]}:"):
            return quotation[0]
        return ""

    if _QUOTATION.fullmatch(text):
        return text[1:-1]
    return _QUOTATION.sub(kept, text)


def only_answer(text: str, answers: list[str]) -> int | None:
    """Returns the choice of a reply that, after any finished thought, is an answer and nothing more."""
    plain = _plain(text).strip('.!*"')
    if answers == ["no", "yes"] and plain in ("0", "1"):
        return int(plain)
    return _choice(plain, answers)


def read_choice(text: str, answers: list[str]) -> int | None:
    """Returns the answer that follows the last "Answer:", or else the one answer that the reply gives."""
    if (choice := only_answer(text, answers)) is not None:
        return choice
    text = _without_quotations(_plain(text), answers)
    *before, final = _FINAL.split(text)
    if before and (stated := _choices(final, answers)):
        return stated[0]
    given = set(_choices(text, answers))
    return given.pop() if len(given) == 1 else None


def read_reply(text: str, answers: list[str], refused: bool, cut_off: bool) -> Reply:
    """Reads a server's reply. One that was `cut_off` may be half a thought, so it counts only as a bare answer."""
    if refused:
        return Reply(None, text, refused=True)
    choice = only_answer(text, answers) if cut_off else read_choice(text, answers)
    if choice is not None:
        return Reply(choice, text)
    sounds_refused = bool(_REFUSAL.search(_plain(text)))
    return Reply(None, text, refused=sounds_refused, cut_off=cut_off and not sounds_refused)
