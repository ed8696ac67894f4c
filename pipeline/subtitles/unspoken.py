"""What subtitles show though nobody says it: credits, advertisements, and a translation beside each line."""

import re
import unicodedata
from dataclasses import replace

from pipeline.messages.errors import DeadpanError
from pipeline.schema.languages import language_name, text_language
from pipeline.subtitles.formats import Cue, shown_together, word_count

_ADDRESS = re.compile(r"https?://|\bwww\.|\b[\w-]{2,}\.(?:com|org|net|io|tv|info|link)\b|\w@\w+\.\w", re.I)
_SUBTITLING = r"sub(?:title)?s|subtitl\w+|subbed|caption\w+|(?:re-?)?sync\w*|untertitel\w*|sous-titr\w+|subt[ií]tulos"
_OTHER_WORK = (
    r"timed|timing|transcri\w+|translat\w+|correct\w+|ripped|encoded|edit\w+|proofread\w*|review\w+|typeset\w*"
)
_BETWEEN = rf"and|for|sponsored|provided|made|created|done|brought to you|{_SUBTITLING}|{_OTHER_WORK}"
_BY = rf"(?:[ ,&/+-]+(?:{_BETWEEN})){{0,6}} ?(?:\b(?:by|von|par|por)\b|[:\uff1a])"
_SURE_CREDIT = re.compile(
    rf"^\W*(?:\w+ )?(?:{_SUBTITLING})\b{_BY}|字幕[组組:\uff1a]|^downloaded from|opensubtitles|addic7ed", re.I | re.M
)
_CREDIT = re.compile(rf"^\W*(?:{_OTHER_WORK})\b{_BY}|^\W*(?:翻译|校对|时间轴)|©", re.I | re.M)
_ADVERTISEMENT = re.compile(r"advertis|subtitle|\bvip\b|\bads\b|download|for free", re.I)
_CONVERSATION = re.compile(r"\b(?:i|my|me|he|she|they|it['\u2019]s)\b|\?", re.I)
_ASIAN = "\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
_SIDE_BY_SIDE = re.compile(
    rf"^(.*[{_ASIAN}][.!?]?) +([A-Z][^{_ASIAN}\n]+)$|^([A-Z][^{_ASIAN}\n]+) ([{_ASIAN}].*)$", re.M
)
EDGE_CUES = 3  # at each end of a file, where credits stand
BILINGUAL = 0.5  # of the subtitles have two rows or more, in a file that may hold two languages
_LANGUAGES_OF_SCRIPTS = {"CJK": "zh", "HANGUL": "ko", "THAI": "th", "GREEK": "el", "HEBREW": "he"}


def _is_credit(cue: Cue, is_at_an_end: bool) -> bool:
    """Whether a cue is a credit. A line that only mentions a site reads like conversation, or is a whole sentence."""
    text = cue.text.strip()
    has_address = bool(_ADDRESS.search(text))
    if _CONVERSATION.search(_ADDRESS.sub("", text)) and not (has_address and _ADVERTISEMENT.search(text)):
        return False
    if _SURE_CREDIT.search(text) or (has_address and (_CREDIT.search(text) or _ADVERTISEMENT.search(text))):
        return True
    return is_at_an_end and not text.endswith(".") and (has_address or bool(_CREDIT.search(text)))


def _listed(cues: list[Cue]) -> str:
    shown = [f"{' '.join(cue.words)[:60]!r} at {cue.start_s:g} s" for cue in cues[:5]]
    return ", ".join(shown) + (f" and {len(cues) - 5} more" if cues[5:] else "")


def without_credits(cues: list[Cue], source: str, notes: list[str]) -> list[Cue]:
    """Leaves out the cues in which a file's makers name themselves or advertise. The notes name each."""
    cues = sorted(cues, key=lambda cue: cue.start_s)
    are_credits = [_is_credit(cue, min(n, len(cues) - 1 - n) < EDGE_CUES) for n, cue in enumerate(cues)]
    kept = [cue for cue, is_credit in zip(cues, are_credits, strict=True) if not is_credit]
    if credits_ := [cue for cue, is_credit in zip(cues, are_credits, strict=True) if is_credit]:
        notes.append(
            f"{source}: these look like credits or advertisements, and are left out: {_listed(credits_)}. "
            "To keep them, give --keep-text."
        )
    at_the_ends = [
        cue for n, cue in enumerate(kept) if min(n, len(kept) - 1 - n) < EDGE_CUES and _CREDIT.search(cue.text)
    ]
    if doubtful := [cue for cue in kept if _ADDRESS.search(cue.text) or cue in at_the_ends]:
        notes.append(f"{source}: these are kept, and may be credits or advertisements: {_listed(doubtful)}.")
    return kept


def _script(row: str) -> str:
    """Names a row's writing system. Latin letters count only alone, since other scripts borrow them for names."""
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in row if letter.isalpha()}
    scripts = {"CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name for name in scripts}
    others = scripts - {"LATIN", "FULLWIDTH", "MODIFIER", "MICRO", "MASCULINE", "FEMININE"}
    return min(others or scripts, default="")


def _commonest_script(rows: list[str]) -> str:
    scripts = list(filter(None, map(_script, rows)))
    return max(sorted(set(scripts)), key=scripts.count, default="")


def _starts_anew(row: str) -> bool:
    return not next(filter(str.isalpha, row), "").islower()


def _with_a_row_per_script(cues: list[Cue]) -> list[Cue]:
    """Breaks the rows of a file that has an East Asian line and its translation side by side in most of them."""
    broken = [
        replace(cue, text=_SIDE_BY_SIDE.sub(lambda row: "\n".join(filter(None, row.groups())), cue.text))
        for cue in cues
    ]
    return broken if sum(new != old for new, old in zip(broken, cues, strict=True)) > BILINGUAL * len(cues) else cues


def _sides(rows: list[str], scripts: tuple[str, str], languages: tuple[str | None, ...]) -> list[int | None]:
    """Says for each row of a subtitle whether it is in the upper language (0) or the lower (1). None is either."""
    if len(rows) == 2 and _script(rows[0]) == _script(rows[1]) and (scripts[0] == scripts[1] or rows[0] == rows[1]):
        return [0, 1]
    if scripts[0] != scripts[1]:
        return [scripts.index(script) if script in scripts else None for script in map(_script, rows)]
    if len(rows) == 1:
        language = text_language(rows[0])
        return [languages.index(language) if language in languages else None]
    starts = [n for n in range(1, len(rows)) if _starts_anew(rows[n])] or [len(rows) // 2]
    first_lower = min(starts, key=lambda n: abs(len("".join(rows[:n])) - len("".join(rows[n:]))))
    return [int(n >= first_lower) for n in range(len(rows))]


def in_one_language(cues: list[Cue], language: str, source: str, notes: list[str]) -> list[Cue]:
    """Keeps the rows in the spoken language, if most subtitles have each line in two. Else returns the cues whole."""
    together = shown_together(_with_a_row_per_script(cues))
    shown = [[row for cue in group for row in cue.rows] for group in together]
    several = [rows for rows in shown if len(rows) > 1]
    if len(several) < max(2, BILINGUAL * len(shown)):
        return cues
    halves = [rows[0] for rows in several], [rows[-1] for rows in several]
    scripts = _commonest_script(halves[0]), _commonest_script(halves[1])
    if scripts[0] == scripts[1] and 2 * sum(_starts_anew(rows[len(rows) // 2]) for rows in several) <= len(several):
        return cues  # its sentences run on from one row into the next
    upper, lower = (
        text_language(" ".join(rows)) or _LANGUAGES_OF_SCRIPTS.get(script)
        for rows, script in zip(halves, scripts, strict=True)
    )
    if scripts[0] == scripts[1] and (upper == lower or None in (upper, lower)):
        return cues
    languages = (upper, lower)
    names = [language_name(code) if code else f"{scripts[n].title()} letters" for n, code in enumerate(languages)]
    if language not in languages and languages.count(None) != 1:
        options = " or ".join(f"--language {code}" for code in languages if code) or "--language"
        raise DeadpanError(
            f"{source} has each line in {names[0]} and in {names[1]}. Say which is spoken with {options}, or keep both "
            "with --keep-text."
        )
    wanted = languages.index(language if language in languages else None)
    kept = []
    for group, rows in zip(together, shown, strict=True):
        sides = iter(_sides(rows, scripts, languages))
        for cue in group:
            if spoken := [row for row in cue.rows if next(sides) in (wanted, None)]:
                kept.append(replace(cue, text="\n".join(spoken), style_changes=()))
    left_out = sum(word_count(cue.text) for cue in cues) - sum(word_count(cue.text) for cue in kept)
    other = languages[1 - wanted]
    notes.append(
        f"{source} has each line in two languages. {names[wanted]} is kept, and {left_out} words in "
        f"{names[1 - wanted]} are left out. If that is the spoken one, give --language {other or 'with its code'}."
    )
    return kept
