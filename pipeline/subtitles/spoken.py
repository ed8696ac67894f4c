"""From cues to lines: what is said, and by whom. Every word that is left out is counted."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from pipeline.storage.characters import clean
from pipeline.subtitles.directions import DIRECTIONS, names_a_direction, split_directions
from pipeline.subtitles.formats import Cue, shown_together, word_count

# Speakers' names at the start of a row: `ANN: Hi`, `Ann Lee: Hi`, `[SPEAKER_00]: Hi`, `[Ann] Hi`.
#
# "Look: ..." and "[Applause] ..." have the same shapes, so a tag is judged by its words and by the rest of its file.

_BEFORE_COLON = re.compile(
    r"(?P<name>[^\W\d_][\w .,'\u2019#@&/|-]{0,50}?) ?"
    r"(?P<aside>\([^()]{1,60}\)|\[[^\[\]]{1,60}\])? ?(?::(?:\s+|$)|\uff1a)"
)
_IN_BRACKETS = re.compile(r"[\[(](?P<name>[^\[\]()]{1,50})[\])] ?(?P<colon>:)?\s*")
_NUMBERED = re.compile(r"(?:speaker|spk|sprecher|locuteur|hablante)[ _-]?(?:\d+|[a-z]|unknown)|s\d+", re.I)
_UNNAMED = re.compile(r"(?:man|woman|boy|girl|child|narrator|announcer|reporter|host)(?: #?\d)?", re.I)
# Words that lead up to a colon in a sentence, and are in no name.
_NOT_IN_NAMES = re.compile(
    r"\b(?:the|this|that|here|there|it|is|are|was|i|you|we|my|your|our|one|two|three|first|second|third|what|look"
    r"|listen|note|remember|warning|caution|attention|question|answer|step|rule|number|tip|fact|news|breaking|example"
    r"|problem|reason|result|says?|said|quote|okay|ok|well|yes|no|so|and|but|now|also|again|finally|update|thing)\b",
    re.I,
)
_PARTICLES = {"de", "da", "del", "der", "di", "van", "von", "la", "le", "bin", "al"}
LONGEST_NAME = 4  # words
MEETING = 0.6  # where this share of the cues start with a name and a colon, a program wrote them


@dataclass(frozen=True)
class Tagged:
    speaker: str
    text: str
    aside: str = ""  # what the tag says besides the name, like "(on phone)"


def _is_capitalised(name: str) -> bool:
    words = [word for word in name.split() if word not in _PARTICLES]
    return 0 < len(words) <= LONGEST_NAME and not any(word[0].islower() for word in words)


def _is_full_name(name: str) -> bool:
    return " " in name and _is_capitalised(name) and not name.isupper()


def _is_name_like(name: str) -> bool:
    return _is_capitalised(name) and not _NOT_IN_NAMES.search(name) and not names_a_direction(name)


def _name_and_manner(tag: str) -> tuple[str, str]:
    """Splits a tag like `ANN, SARCASTICALLY`. A name in small letters is left whole: Ida Moane is no direction."""
    *name, last = tag.split()
    if tag.isupper() and tag.endswith(("LY", "ING", "S", "IC")) and names_a_direction(last) and len(name) <= 2:
        return " ".join(name).rstrip(","), last
    return tag, ""


class SpeakerTags:
    def __init__(self, cues: Sequence[Sequence[str]]) -> None:
        """Learns a file's habits from the rows of each of its cues, without their dashes."""
        rows = [row for cue in cues for row in cue]
        self.before_colon = Counter(match["name"] for row in rows if (match := _BEFORE_COLON.match(row)))
        self.in_brackets = Counter(match["name"] for row in rows if (match := _IN_BRACKETS.match(row)))
        self.sounds = {match["name"] for cue in cues if (match := _IN_BRACKETS.fullmatch(" ".join(cue)))}
        openings = [match["name"] for cue in cues if cue and (match := _BEFORE_COLON.match(cue[0]))]
        plausible = [name for name in openings if _is_full_name(name) or not _NOT_IN_NAMES.search(name)]
        named = sum(self.before_colon[name] > 1 or _is_name_like(name) for name in plausible)
        self.is_meeting = named >= max(2, MEETING * len(cues))
        self.names_recur = any(
            count > 1 and _is_name_like(name) and not name.isupper() for name, count in self.before_colon.items()
        )
        tags = [match["name"] for cue in cues if cue and (match := _IN_BRACKETS.match(cue[0]))]
        self.is_all_tagged = sum(map(_is_name_like, tags)) >= max(2, MEETING * len(cues))

    def _is_name_before_colon(self, name: str, text: str) -> bool:
        recurs = self.before_colon[name] > 1
        if _NUMBERED.fullmatch(name) or _UNNAMED.fullmatch(name):
            return True
        if self.is_meeting:
            return recurs or _is_capitalised(name) or not _NOT_IN_NAMES.search(name)
        if name.isupper() and not text.isupper():
            return len(name.split()) <= LONGEST_NAME
        return _is_name_like(name) and (recurs or ((name.isupper() or self.names_recur) and len(name.split()) <= 2))

    def _is_name_in_brackets(self, name: str, is_square: bool) -> bool:
        if _NUMBERED.fullmatch(name) or _UNNAMED.fullmatch(name):
            return True
        if name in self.sounds or not name[:1].isalpha() or not _is_name_like(name):
            return False
        is_netflix_style = is_square and not name.isupper() and not name.endswith("ing")
        return is_netflix_style or self.is_all_tagged or self.in_brackets[name] > 1 or name in self.before_colon

    def _bracketed(self, match: re.Match[str]) -> Tagged | None:
        content = match["name"].strip()
        text = match.string[match.end() :]
        is_square = match[0].startswith("[")
        if (match["colon"] and not names_a_direction(content)) or self._is_name_in_brackets(content, is_square):
            return Tagged(content, text)
        name, comma, aside = content.partition(",")  # "[Ann, dryly]"
        if not comma:
            name, _, aside = content.partition(" ")  # "[Ann sighs]", where Ann is known
        if text and (comma or name in self.in_brackets) and self._is_name_in_brackets(name, is_square):
            return Tagged(name, text, f"[{aside.strip()}]")
        return None

    def find(self, row: str) -> Tagged | None:
        if match := _IN_BRACKETS.match(row):
            return self._bracketed(match)
        match = _BEFORE_COLON.match(row)
        if not match:
            return None
        text = row[match.end() :]
        name, manner = _name_and_manner(match["name"])
        if (manner and not name) or self._is_name_before_colon(name, text):
            return Tagged(name, text, " ".join(filter(None, [manner, match["aside"]])))
        return None


# Captions that show the same words in several cues, made into one cue for each line that is said.

TOUCHING_S = 0.1
FLASH_S = 0.2  # a cue that is shorter only redraws the screen
PAUSE_S = 1.0  # between the words of one line
DISTINCTIVE_WORDS = 3  # fewer, like "No, no.", may well be said twice in a row
HABIT = 0.25  # what this share of a file's cues do is how the file was written, and no chance
LONGEST_JOINED_S = 10
_ENDS_A_SENTENCE = re.compile(r"[.!?…。\uff01\uff1f\])♪]\W{0,2}$")


def _touch(first: Cue, second: Cue) -> bool:
    return second.start_s - first.end_s <= TOUCHING_S


def _is_redrawn(shown: Cue, cue: Cue) -> bool:
    """Whether a cue only shows a text again: in another layer, with another word highlighted, or after a cut."""
    if cue.start_s < shown.end_s:
        return True
    if shown.style_changes and cue.style_changes and shown.style_changes != cue.style_changes:
        return shown.style_changes < cue.style_changes and cue.start_s - shown.end_s <= 2 * PAUSE_S
    is_highlighted = shown.style_changes != cue.style_changes
    is_flash = cue.end_s - cue.start_s < FLASH_S
    is_cut = cue.start_s == shown.end_s and len(cue.words) > DISTINCTIVE_WORDS
    return _touch(shown, cue) and (is_highlighted or is_flash or is_cut)


def _without_redrawn(cues: list[Cue]) -> list[Cue]:
    kept: list[Cue] = []
    latest: dict[tuple[str, ...], int] = {}
    for cue in cues:
        key = (cue.speaker, *cue.words)
        index = latest.get(key)
        if index is not None and _is_redrawn(kept[index], cue):
            shown = kept[index]
            changes = cue.style_changes or shown.style_changes
            kept[index] = replace(shown, end_s=max(shown.end_s, cue.end_s), style_changes=changes)
        else:
            latest[key] = len(kept)
            kept.append(cue)
    return kept


def _with_rows_joined(cues: list[Cue]) -> list[Cue]:
    """Makes one cue of those that share a time, where a file places each row of a subtitle on its own.

    The signs are a sentence that runs on from one cue into the other, and rows at different heights.
    """

    def runs_on(first: Cue, second: Cue) -> bool:
        return not _ENDS_A_SENTENCE.search(first.text.strip()) or second.text.strip()[:1].islower()

    together = shown_together(cues)
    pairs = [pair for group in together for pair in pairwise(group) if pair[0].speaker == pair[1].speaker]
    is_a_habit = sum(runs_on(*pair) for pair in pairs) >= HABIT * len(pairs)
    joined = []
    for first, *others in together:
        joined.append(first)
        for above, cue in pairwise([first, *others]):
            if above.speaker == cue.speaker and (is_a_habit or runs_on(above, cue) or above.height != cue.height):
                joined[-1] = replace(joined[-1], text=f"{joined[-1].text}\n{cue.text}")
            else:
                joined.append(cue)
    return joined


def _grows(shown: Cue, cue: Cue) -> bool:
    """Whether the cue adds words to the last row of the one before."""
    before = "\n".join(shown.rows)
    after = "\n".join(cue.rows)
    goes_on = after.startswith(before) and after[len(before) : len(before) + 1] not in ("", "\n")
    return goes_on and shown.speaker == cue.speaker and cue.start_s - shown.end_s <= PAUSE_S


def _without_growing(cues: list[Cue]) -> list[Cue]:
    """Keeps the last cue of each line of live captions, which are written out word by word."""
    if sum(_grows(*pair) for pair in pairwise(cues)) < max(2, HABIT * len(cues)):
        return cues
    kept = cues[:1]
    for shown, cue in pairwise(cues):
        if _grows(shown, cue):
            kept[-1] = replace(cue, start_s=kept[-1].start_s)
        else:
            kept.append(cue)
    return kept


def _carried_rows(shown: Cue, cue: Cue) -> int:
    """Counts the rows that have moved up from the bottom of the cue before. A screen holds four at most."""
    before = shown.rows
    rows = cue.rows
    return next((count for count in (4, 3, 2, 1) if count <= len(rows) and before[-count:] == rows[:count]), 0)


def _without_rolling(cues: list[Cue]) -> list[Cue]:
    """Keeps only the new rows of rolling captions, in which each cue repeats the last row and adds one."""
    steps = [(shown, cue, _carried_rows(shown, cue)) for shown, cue in pairwise(cues)]
    rolled = sum(0 < carried < len(cue.rows) and _touch(shown, cue) for shown, cue, carried in steps)
    is_rolling = rolled >= max(1, HABIT * len(cues))
    kept = cues[:1]
    for shown, cue, carried in steps:
        new_rows = cue.rows[carried:]
        if is_rolling:
            is_repeat = bool(new_rows) or _touch(shown, cue)
        else:
            is_distinctive = len(" ".join(cue.rows[:carried]).split()) > DISTINCTIVE_WORDS
            is_repeat = is_distinctive and bool(new_rows) and _touch(shown, cue)
        if not (carried and is_repeat):
            kept.append(cue)
        elif new_rows:
            kept.append(replace(cue, text="\n".join(new_rows)))
    return kept


def _without_lingering(cues: list[Cue]) -> list[Cue]:
    """Ends each cue when the next starts, in a file whose rows stay on the screen while the next is said."""

    def lingers(cue: Cue, following: Cue) -> bool:
        return cue.start_s < following.start_s < cue.end_s and cue.speaker == following.speaker

    if sum(lingers(*pair) for pair in pairwise(cues)) < max(2, len(cues) / 2):
        return cues
    ended = [replace(cue, end_s=after.start_s) if lingers(cue, after) else cue for cue, after in pairwise(cues)]
    return [*ended, cues[-1]]


def said_once(cues: list[Cue]) -> list[Cue]:
    """Leaves out the words that are shown more than once. `cues` are in the order of their starts."""
    for step in (_without_redrawn, _with_rows_joined, _without_growing, _without_rolling, _without_lingering):
        cues = step(cues)
    return cues


def join_single_words(lines: list[Cue]) -> list[Cue]:
    """Joins the cues of a file that has one for each word into sentences, or into stretches between pauses."""

    def goes_on(line: Cue, word: Cue) -> bool:
        is_near = word.start_s - line.end_s < PAUSE_S and word.end_s - line.start_s <= LONGEST_JOINED_S
        return is_near and line.speaker == word.speaker and not re.search(r"[.!?…。]\W?$", line.text[-2:])

    quick = sum(len(line.words) == 1 and line.end_s - line.start_s < PAUSE_S for line in lines)
    if quick < max(4, (1 - HABIT) * len(lines)):
        return lines
    joined = lines[:1]
    for word in lines[1:]:
        line = joined[-1]
        if goes_on(line, word):
            directions = line.directions + word.directions
            joined[-1] = replace(line, end_s=word.end_s, text=f"{line.text} {word.text}", directions=directions)
        else:
            joined.append(word)
    return joined


MOVED = f"words and marks of stage directions are moved to the column `{DIRECTIONS}`"
_SONG = re.compile(r"[♪♫♬](?:(?!\n-)[^♪♫♬])*[♪♫♬]*|^# .*", re.M)
_DASH = re.compile(r"(?:[-\u2010-\u2014](?![-\d])|>{2,3}) *")
_NEXT_DASH = re.compile(r"(?<=[.!?…\])]) (?=[-\u2010-\u2014](?![-\d]))")
_NEXT_NAME = re.compile(r" (?=>>)|(?<=[.!?…])(?<!\b[DM]R\.)(?<!MRS\.)(?<!MS\.) (?=[A-Z]{2,20}: [A-Z]?[a-z' ])")
_BRACKETED = re.compile(
    r"\[[^\[\]]{1,200}\]|\([^()]{1,200}\)|(?<![\w*])\*[^*]{1,80}\*|(?<=\w)\n(?=\([^()]{1,200}\) [a-z])"
)


def _rows(cue: Cue) -> list[str]:
    """Returns a cue's rows without song. Brackets are put on one row, and each speaker's turn starts one."""
    text = _BRACKETED.sub(lambda match: match[0].replace("\n", " "), cue.text)
    rows = []
    for row in filter(None, map(clean, _SONG.sub(" ", text).splitlines())):
        for piece in _NEXT_DASH.split(row) if _DASH.match(row) else [row]:
            rows += _NEXT_NAME.split(piece)
    return rows


def _without_dash(row: str) -> str:
    dash = _DASH.match(row)
    return row[dash.end() :] if dash else row


def _read_row(row: str, tags: SpeakerTags, keep_text: bool) -> tuple[str, str, list[str]]:
    """Splits a row into its speaker, its text and its directions, which may stand on either side of the name."""
    tagged = tags.find(row) or Tagged("", row)
    if keep_text:
        return tagged.speaker, f"{tagged.aside} {tagged.text}".strip(), []
    text, directions = split_directions(tagged.text, in_subtitles=True)
    if not tagged.speaker and directions and (later := tags.find(_without_dash(text))):
        return later.speaker, later.text, [*directions, *filter(None, [later.aside])]
    return tagged.speaker, text, [*filter(None, [tagged.aside]), *directions]


def _turns(cue: Cue, rows: list[str], tags: SpeakerTags, keep_text: bool) -> list[Cue]:
    """Divides a cue into turns: a dash or a name at the start of a row starts another speaker's."""
    turns: list[Cue] = []
    for row in rows:
        speaker, text, directions = _read_row(_without_dash(row), tags, keep_text)
        if not turns:
            turns.append(Cue(cue.start_s, cue.end_s, text, speaker or clean(cue.speaker), tuple(directions)))
        elif speaker or _DASH.match(row):
            turns.append(Cue(cue.start_s, cue.end_s, text, speaker, tuple(directions)))
        else:
            joined = f"{turns[-1].text} {text}".strip()
            turns[-1] = replace(turns[-1], text=joined, directions=(*turns[-1].directions, *directions))
    return turns


def _shared_out(turns: list[Cue]) -> list[Cue]:
    """Divides the time of turns that are on the screen together by their lengths."""
    per_letter_s = (turns[0].end_s - turns[0].start_s) / sum(len(turn.text) for turn in turns)
    start_s = turns[0].start_s
    timed = []
    for turn in turns:
        end_s = start_s + per_letter_s * len(turn.text)
        timed.append(replace(turn, start_s=round(start_s, 3), end_s=round(end_s, 3)))
        start_s = end_s
    return timed


def _with_lone_directions(lines: list[Cue], lone: list[Cue]) -> list[Cue]:
    """Gives each direction that has a cue to itself, like the laughter after a line, to the nearest line."""
    starts = [line.start_s for line in lines]
    added: dict[int, list[str]] = defaultdict(list)
    for cue in lone if lines else ():
        index = bisect_right(starts, cue.start_s)
        since_s = cue.start_s - lines[index - 1].end_s if index else float("inf")
        until_s = lines[index].start_s - cue.end_s if index < len(lines) else float("inf")
        added[index - 1 if since_s <= until_s else index] += cue.directions
    return [replace(line, directions=(*line.directions, *added[index])) for index, line in enumerate(lines)]


def _words(cues: list[Cue]) -> int:
    return sum(word_count(cue.text) for cue in cues)


def _direction_words(lines: list[Cue]) -> int:
    return sum(len(direction.split()) for line in lines for direction in line.directions)


def _count_notes(source: str, counts: dict[str, int]) -> list[str]:
    return [f"{source}: {count} {what}." for what, count in counts.items() if count > 0]


def _within(cues: list[Cue], length_s: float, source: str, notes: list[str]) -> list[Cue]:
    kept = []
    left_out = defaultdict(list)
    for cue in cues:
        if cue.start_s >= length_s:
            left_out[f"start after the video's end ({length_s:.0f} s), and may be for another cut"].append(cue)
        elif cue.end_s <= max(cue.start_s, 0):
            left_out["end before they start"].append(cue)
        else:
            kept.append(replace(cue, start_s=max(cue.start_s, 0), end_s=min(cue.end_s, length_s)))
    for reason, lost in left_out.items():
        notes.append(f"{source}: {len(lost)} of {len(cues)} cues {reason}. Their {_words(lost)} words are left out.")
    return kept


def spoken_lines(cues: list[Cue], length_s: float, source: str, notes: list[str], keep_text: bool = False) -> list[Cue]:
    """Returns the lines that subtitles show, in order of time and within the video."""
    once = said_once(sorted(cues, key=lambda cue: cue.start_s))
    timed = _within(once, length_s, source, notes)
    rows = [_rows(cue) for cue in timed]
    tags = SpeakerTags([list(map(_without_dash, cue_rows)) for cue_rows in rows])
    turns = [turn for cue, cue_rows in zip(timed, rows, strict=True) for turn in _turns(cue, cue_rows, tags, keep_text)]
    spoken = [turn for turn in turns if word_count(turn.text)]
    lone = [turn for turn in turns if not word_count(turn.text)]
    together = [list(group) for _, group in groupby(spoken, lambda turn: (turn.start_s, turn.end_s))]
    lines = join_single_words([line for group in together for line in _shared_out(group)])
    counts = {
        "words that the captions show more than once are left out": _words(cues) - _words(once),
        "words of song are left out": _words(timed) - sum(word_count(row) for cue_rows in rows for row in cue_rows),
        MOVED: _direction_words(turns),
        "cues hold several speakers' lines, whose times are estimated": sum(len(group) > 1 for group in together),
    }
    notes += _count_notes(source, counts)
    return _with_lone_directions(lines, lone)


def annotated_lines(
    cues: list[Cue], length_s: float, source: str, notes: list[str], keep_text: bool = False
) -> list[Cue]:
    """Returns the lines that an annotator drew. They may have labels, so none is joined or divided."""
    lines = []
    for cue in _within(cues, length_s, source, notes):
        text, directions = (clean(cue.text), []) if keep_text else split_directions(clean(cue.text))
        lines.append(replace(cue, text=text, directions=tuple(directions)))
    notes += _count_notes(source, {MOVED: _direction_words(lines)})
    return _with_lone_directions([line for line in lines if line.text], [line for line in lines if not line.text])
