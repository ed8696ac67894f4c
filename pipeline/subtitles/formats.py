"""The cues of SubRip, WebVTT, SubViewer, SAMI, TTML and ASS subtitles."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pysubs2 import SSAEvent

from pipeline.messages.errors import DeadpanError


@dataclass(frozen=True)
class Cue:
    """A subtitle as it is shown, and later a line as it is said."""

    start_s: float
    end_s: float
    text: str  # with its line breaks, and without styling
    speaker: str = ""
    directions: tuple[str, ...] = ()  # stage directions and sarcasm marks that were taken out of the text
    style_changes: tuple[int, ...] = ()  # the places within the text where its styling changes
    tiers: tuple[tuple[str, str], ...] = ()  # the names and values of what an annotator wrote about the line
    height: float = 0  # WebVTT's place on the screen, which grows downwards

    @property
    def rows(self) -> list[str]:
        return [" ".join(row.split()) for row in self.text.splitlines() if row.strip()]

    @property
    def words(self) -> list[str]:
        return self.text.split()


def shown_together(cues: list[Cue]) -> list[list[Cue]]:
    """Groups the cues that have the same times, in order of time, and each group from the top of the screen."""
    groups = defaultdict(list)
    for cue in sorted(cues, key=lambda cue: cue.start_s):
        groups[cue.start_s, cue.end_s].append(cue)
    return [sorted(group, key=lambda cue: cue.height) for group in groups.values()]


def word_count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())


# The text of a SubRip or WebVTT cue, without its tags. What only looks like one, as in `x<y and y>z`, stays.

_VOICE = re.compile(r"(?<!\w)<v(?:\.[\w.-]+)?[ \t]+([^<>]{1,200})>")
_STYLE = re.compile(
    r"< ?/? ?(?:[ibusvcp]|em|strong|font|span|div|ruby|lang|mark)(?:\.[\w.#-]{1,200})? ?>"
    r"|<(?:font|span|div|p|mark) [\w-]+ ?=[^<>]{0,300}>|<lang [\w-]{2,20}>|</?\d\d?>"
    r"|\{\\[^{}]{0,500}\}|\{[yc]:[^{}]{1,20}\}",
    re.I,
)
_UNSHOWN = re.compile(r"<\d+:\d\d[\d:.,]{0,12}>|<rt>[^<>]{0,200}(?:</rt>)?", re.I)  # word times, and reading aids
_ESCAPE = re.compile(r"(?<!\w)[A-Za-z]:\\\S*|\\N|\\h|(?i:<br ?/?>)|\[br\]|&#?\w{1,10};")
_ESCAPED = {"\\N": "\n", "\\h": " "}
_DIRECTION_MARKS = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\ufeff"))


def _unescape(match: re.Match[str]) -> str:
    """Replaces an escape. A Windows path is matched only so that its backslashes are passed over."""
    if match[0].startswith(("<", "[")):
        return "\n"
    return _ESCAPED.get(match[0]) or html.unescape(match[0])


def styled_cue(start_s: float, end_s: float, pieces: list[str], speaker: str) -> Cue:
    """Makes a cue from the stretches of a text between its changes of style."""
    *changes, total = accumulate(len("".join(piece.split())) for piece in pieces)
    if not any(0 < place < total for place in changes):  # the whole text has one style
        changes = []
    text = "".join(pieces).translate(_DIRECTION_MARKS)
    return Cue(start_s, end_s, text, speaker.strip(), style_changes=tuple(changes))


def marked_up_cues(start_s: float, end_s: float, text: str) -> list[Cue]:
    """Takes the tags out of a text, and returns one cue, or one for each of WebVTT's voices."""
    unnamed, *named = _VOICE.split(_UNSHOWN.sub("", text))
    cues = []
    for speaker, said in [("", unnamed), *zip(named[::2], named[1::2], strict=True)]:
        pieces = [_ESCAPE.sub(_unescape, piece) for piece in _STYLE.split(said)]
        cues.append(styled_cue(start_s, end_s, pieces, html.unescape(speaker)))
    return [cue for cue in cues if cue.text.strip()]


# SubRip, WebVTT and SubViewer: a row with two times, and the text below it.
#
# pysubs2 and webvtt-py refuse the times that meeting programs write, and take some cues' words for times or numbers.

_TIME = r"-?\d{1,4}(?::\d{1,2}){1,2}(?:[.,]\d{1,9}|:\d{3})?"
_ARROW = r"[-\u2013\u2014]{1,3} ?>|→"
_TIMES = re.compile(rf"(?:\d+\s+|\[)?({_TIME})\s*(?:{_ARROW})\s*({_TIME})\]?(?:\s+[A-Za-z]\w*:\S+)*(?:\s+(.*))?")
_SUBVIEWER_TIMES = re.compile(r"(\d+:\d\d:\d\d\.\d+),(\d+:\d\d:\d\d\.\d+)()")
_BROKEN_TIMES = re.compile(
    rf"[\d:.,; ]{{1,40}}-->|\S{{0,20}}\d:\d\d[.,:]\d\S{{0,20}} ?(?:{_ARROW})|.{{0,30}}--> ?\d+:\d"
)
_HEIGHT = re.compile(r"\sline:(-?\d+(?:\.\d+)?)")
_NOT_A_CUE = re.compile(r"(?:NOTE|WEBVTT)(?:\s|$)|(?:STYLE|REGION)$")


def _times(row: str) -> re.Match[str] | None:
    return _TIMES.fullmatch(row) or _SUBVIEWER_TIMES.fullmatch(row)


def has_timed_blocks(text: str) -> bool:
    return any(_times(row.strip()) or _BROKEN_TIMES.match(row) for row in text.split("\n"))


def _seconds(time: str, counts_milliseconds: bool) -> float:
    clock, *fraction = re.split(r"[.,]|:(?=\d{3}$)", time.lstrip("-"))
    seconds = sum(int(field) * 60**power for power, field in enumerate(reversed(clock.split(":"))))
    digits = "".join(fraction).zfill(3 if counts_milliseconds else 1)
    return float(f"{'-' if time.startswith('-') else ''}{seconds}.{digits}")


def _counts_milliseconds(times: list[str]) -> bool:
    """Whether the times are those of Teams, whose `0:0:5.40` is 40 milliseconds after the fifth second."""
    is_unpadded = any(re.search(r":\d[:.]", time) for time in times)
    return is_unpadded and any(re.search(r"\.\d\d0$", time) for time in times)


def _without_next_name(rows: list[str], next_number: int | None, is_webvtt: bool, is_last: bool) -> list[str]:
    """Takes the next cue's number, or in WebVTT its name, off the rows between two cues' times."""
    filled = [index for index, row in enumerate(rows) if row]
    if not filled:
        return []
    last = filled[-1]
    follows_a_gap = last > 0 and not rows[last - 1]
    touches_next = last == len(rows) - 1 and not is_last
    is_next_number = rows[last] == str(next_number)
    if touches_next:
        is_number = rows[last].isdecimal() and (follows_a_gap or next_number is not None)
        is_name = is_number or (is_webvtt and follows_a_gap)
    else:
        is_name = is_next_number and follows_a_gap
    return rows[:last] if is_name else rows


def _text(rows: list[str], is_webvtt: bool) -> str:
    first, *later = "\n".join(rows).split("\n\n")
    blocks = [block for block in later if not (is_webvtt and _NOT_A_CUE.match(block.strip().partition("\n")[0]))]
    return "\n".join([first, *blocks])


def read_timed_blocks(path: Path, text: str) -> list[Cue]:
    rows = [row.strip() for row in text.split("\n")]
    is_webvtt = text.lstrip().upper().startswith("WEBVTT") or path.suffix.lower() == ".vtt"
    headings = {}
    heights = {}
    for index, row in enumerate(rows):
        if match := _times(row):
            headings[index] = match.group(1, 2)
            heights[index] = float(height[1]) if (height := _HEIGHT.search(row)) else 0
            rows[index] = match[3] or ""  # Whisper prints the text beside the times
        elif _BROKEN_TIMES.match(row):
            raise DeadpanError(
                f"{path}, line {index + 1}: cannot read the times {row[:80]!r}. "
                "Write them like 00:01:02,500 --> 00:01:04,000."
            )
    counts_milliseconds = _counts_milliseconds([time for times in headings.values() for time in times])
    cues = []
    for index, following in zip(headings, [*list(headings)[1:], len(rows)], strict=True):
        above = next((row for row in reversed(rows[max(0, index - 2) : index]) if row), "")
        next_number = int(above) + 1 if above.isdecimal() and len(above) < 10 else None
        body = _without_next_name(rows[index + 1 : following], next_number, is_webvtt, following == len(rows))
        start_s, end_s = (_seconds(time, counts_milliseconds) for time in headings[index])
        shown = marked_up_cues(start_s, end_s, f"{rows[index]}\n{_text(body, is_webvtt)}".strip())
        cues += [replace(cue, height=heights[index]) for cue in shown]
    return cues


# SAMI, where a text is shown until the next one. pysubs2 guesses the ends from the texts' lengths instead.

_SYNC = re.compile(r"<sync\s+start\s*=\s*[\"']?(\d+)[^<>]*>", re.I)
_PARAGRAPH = re.compile(r"<p\s+class\s*=\s*[\"']?(\w+)[^<>]*>", re.I)
_CLOSING = re.compile(r"</(?:sync|body|sami)>", re.I)
LAST_CUE_MS = 4000  # where nothing follows it


def is_sami(text: str) -> bool:
    return text.lstrip()[:5].lower() == "<sami"


def read_sami(text: str, source: str, notes: list[str]) -> list[Cue]:
    """Reads the first class of paragraphs, of which each language has one."""
    classes = list(dict.fromkeys(name.upper() for name in _PARAGRAPH.findall(text)))
    if classes[1:]:
        notes.append(f"{source}: its class {classes[0]} is read, and not {', '.join(classes[1:])}.")
    _, *pieces = _SYNC.split(_CLOSING.sub("", text))
    shown = []
    for start_ms, body in zip(pieces[::2], pieces[1::2], strict=True):
        unnamed, *named = _PARAGRAPH.split(" ".join(body.split()))
        paragraphs = [said for name, said in zip(named[::2], named[1::2], strict=True) if name.upper() == classes[0]]
        if paragraphs or not named:
            shown.append((int(start_ms), "\n".join([unnamed, *paragraphs])))
    shown += [(start_ms + LAST_CUE_MS, "") for start_ms, _ in shown[-1:]]
    return [
        cue for (start, said), (end, _) in pairwise(shown) for cue in marked_up_cues(start / 1000, end / 1000, said)
    ]


# TTML, also called DFXP. pysubs2 reads neither Netflix's ticks nor frames, durations or speakers.


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_local(name): value for name, value in element.attrib.items()}


def _element_text(element: Element) -> str:
    if _local(element.tag) == "br":
        return "\n"
    if _local(element.tag) == "metadata" or _attributes(element).get("ruby") == "text":
        return ""
    pieces = [re.sub(r"\s+", " ", element.text or "")]
    for child in element:
        pieces += [_element_text(child), re.sub(r"\s+", " ", child.tail or "")]
    return "".join(pieces)


class _Document:
    def __init__(self, root: Element) -> None:
        settings = _attributes(root)
        numerator, denominator = map(float, settings.get("frameRateMultiplier", "1 1").split())
        frame_s = denominator / numerator / float(settings.get("frameRate", 30))
        tick_s = 1 / float(settings.get("tickRate", 1))
        self.units_s = {"h": 3600, "m": 60, "s": 1, "": 1, "ms": 0.001, "f": frame_s, "t": tick_s}
        agents = [element for element in root.iter() if _local(element.tag) == "agent"]
        self.names = {_attributes(agent).get("id"): " ".join("".join(agent.itertext()).split()) for agent in agents}

    def seconds(self, time: str) -> float:
        if offset := re.fullmatch(r"([\d.]+)(h|ms|m|s|f|t|)", time.strip()):
            return float(offset[1]) * self.units_s[offset[2]]
        fields = [float(field) for field in time.replace(",", ".").split(":")]
        frames = fields.pop() if len(fields) == 4 else 0
        return sum(field * 60**power for power, field in enumerate(reversed(fields))) + frames * self.units_s["f"]

    def cues(self, element: Element, parent_start_s: float, parent_end_s: float | None) -> Iterator[Cue]:
        """Yields the cues within an element, whose times count from its parent's start."""
        attributes = _attributes(element)
        start_s = parent_start_s + self.seconds(attributes.get("begin", "0"))
        end_s = parent_end_s
        if "end" in attributes:
            end_s = parent_start_s + self.seconds(attributes["end"])
        elif "dur" in attributes:
            end_s = start_s + self.seconds(attributes["dur"])
        if _local(element.tag) in ("p", "span") and end_s is not None:
            agent = attributes.get("agent", "")
            yield Cue(round(start_s, 3), round(end_s, 3), _element_text(element), self.names.get(agent) or agent)
        elif _local(element.tag) in ("p", "span") and (element.text or "").strip():
            raise ValueError(f"{element.text!r} has no end")
        else:
            for child in element:
                yield from self.cues(child, start_s, end_s)


def is_ttml(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(re.search(r"<(?:\w+:)?tt[\s>]", text))


def read_ttml(text: str) -> list[Cue]:
    root = ElementTree.fromstring(text.lstrip())
    return [cue for cue in _Document(root).cues(root, 0, None) if cue.text.strip()]


# The events of ASS subtitles, which also draw signs, titles and karaoke. Only dialogue makes lines.

_UNSPOKEN_NAME = re.compile(
    r"\b(?:signs?|songs?|lyrics?|kara(?:oke)?|romaji|kanji|op|ed|opening|ending|titles?|credits?|notes?|ts|typeset\w*"
    r"|on ?screen|eyecatch|logo)\b"
)
_PLACED = re.compile(r"\\(?:pos|move|i?clip)\(|\\[kK][fo]?\d")  # on the picture, or syllable by syllable
_POSITION = re.compile(r"\\(?:pos|move)\(")
_TYPESETTING = re.compile(r"\\(?:fn|fs|fr|fa[dxy]|i?clip|blur|bord)")
_EFFECT = re.compile(r"fx|karaoke|template|code|banner|scroll", re.I)
_OVERRIDE = re.compile(r"\{[^{}]*\}")
MOSTLY = 0.8


def _is_named_unspoken(style: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", style)
    return style != "Ed" and bool(_UNSPOKEN_NAME.search(" ".join(words).lower()))  # ED is the ending's song


def _is_drawn(event: SSAEvent) -> bool:
    return bool(_EFFECT.match(event.effect)) or event.name.casefold() in ("sign", "signs", "text", "title")


def _dialogue_styles(events: Sequence[SSAEvent]) -> set[str]:
    """Leaves out the styles of signs, whose events are placed on the picture; unless all are, as in closed captions."""
    placed = defaultdict(list)
    for event in events:
        if not _is_named_unspoken(event.style):
            placed[event.style].append(bool(_PLACED.search(event.text)) and not event.name)
    return {style for style, flags in placed.items() if sum(flags) < MOSTLY * len(flags)} or set(placed)


def _stray_signs(events: Sequence[SSAEvent]) -> set[int]:
    """Finds the few events that are placed on the picture, and are typeset or lack the usual speaker."""
    placed = {n: event for n, event in enumerate(events) if _POSITION.search(event.text) and not event.name}
    if 2 * len(placed) > len(events):
        return set()
    are_named = sum(bool(event.name) for event in events) >= MOSTLY * (len(events) - len(placed))
    return {n for n, event in placed.items() if are_named or _TYPESETTING.search(event.text)}


def event_cues(event: SSAEvent) -> list[Cue]:
    start_s = event.start / 1000
    end_s = event.end / 1000
    if "<" in event.text:  # converted from SubRip or WebVTT, with its tags
        cues = marked_up_cues(start_s, end_s, event.plaintext)
        return [replace(cue, speaker=cue.speaker or event.name) for cue in cues]
    text = event.text.replace(r"\h", " ").replace(r"\N", "\n").replace(r"\n", "\n")
    cue = styled_cue(start_s, end_s, _OVERRIDE.split(text), event.name)
    return [cue] if cue.text.strip() else []


def _words_by_style(events: Sequence[SSAEvent]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for event in events:
        counts[event.style] += word_count(event.plaintext)
    return counts


def dialogue_cues(events: Sequence[SSAEvent], styles: Sequence[str], source: str, notes: list[str]) -> list[Cue]:
    """Returns the cues of the `styles` that the user names, or else of those that look like dialogue."""
    events = [event for event in events if not event.is_comment and not event.is_drawing]
    present = {event.style.casefold(): event.style for event in events}
    if unknown := [style for style in styles if style.casefold() not in present]:
        raise DeadpanError(
            f"{source} has no style {unknown[0]!r}; its styles are: {', '.join(present.values())}. Correct --style."
        )
    wanted = {present[style.casefold()] for style in styles} or _dialogue_styles(events)
    dialogue = [event for event in events if event.style in wanted and (styles or not _is_drawn(event))]
    signs = set() if styles else _stray_signs(dialogue)
    dialogue = [event for position, event in enumerate(dialogue) if position not in signs]
    left_out = _words_by_style(events) - _words_by_style(dialogue)
    if left_out:
        by_style = ", ".join(f"{count} in {style}" for style, count in left_out.items())
        reason = "of other styles" if styles else "of signs, titles and songs"
        notes.append(
            f"{source}: {left_out.total()} words {reason} are left out: {by_style}. "
            "`deadpan lines --style NAME` reads the styles that you name."
        )
    return [cue for event in dialogue for cue in event_cues(event)]
