"""Time-aligned tiers as a table of lines: ELAN's `.eaf` and tab-delimited exports, and Praat's TextGrid."""

import io
import os
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, dropwhile, islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from pipeline.datasets import cells
from pipeline.datasets.clip_index import MEDIA_SUFFIXES, is_media
from pipeline.datasets.read_options import Reading
from pipeline.datasets.tables.column_names import (
    IN_MILLISECONDS,
    TIME_ROLES,
    headers_in,
    is_of_elan,
    label_names,
    likely_names,
    names_for,
)
from pipeline.datasets.tables.table import HEAD_ROWS, Contents, CsvTable, Grid, Report, Table, check_size, contents_of
from pipeline.messages.errors import DeadpanError, explained
from pipeline.schema.sample import column_name
from pipeline.storage.characters import clean


@dataclass(frozen=True)
class Annotation:
    start_s: float
    end_s: float
    value: str


@dataclass
class Tier:
    name: str
    annotations: list[Annotation] = field(default_factory=list)
    participant: str = ""
    describes_another: bool = False  # it has a parent tier, a controlled vocabulary, or points in place of intervals

    def add(self, start_s: float, end_s: float, value: object) -> None:
        if value is not None and (text := clean(str(value))):
            self.annotations.append(Annotation(round(start_s, 6), round(end_s, 6), text))


@dataclass
class Transcript:
    """The tiers of one recording."""

    name: str
    tiers: list[Tier]
    media: list[str] = field(default_factory=list)  # paths or URLs, as the file has them


def read_eaf(path: Path, notes: list[str]) -> Transcript:
    """Reads an ELAN file. pympi would refuse one that does not name its schema, as other programs' exports do."""
    with explained(f"{path} is not a readable ELAN file", "Open it in ELAN, and save it again."):
        root = ElementTree.parse(path).getroot()
        media = root.findall("HEADER/MEDIA_DESCRIPTOR")
        origin_ms = int(media[0].get("TIME_ORIGIN", 0)) if media else 0
        media = [element for element in media if int(element.get("TIME_ORIGIN", 0)) == origin_ms]
        slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
        by_id = {element.get("ANNOTATION_ID"): element for element in root.iterfind("TIER/ANNOTATION/*")}
        types = root.iterfind("LINGUISTIC_TYPE[@CONTROLLED_VOCABULARY_REF]")
        controlled = {element.get("LINGUISTIC_TYPE_ID") for element in types}
        tiers = []
        for element in root.iterfind("TIER"):
            tier = Tier(element.attrib["TIER_ID"], participant=element.get("PARTICIPANT", ""))
            tier.describes_another = "PARENT_REF" in element.attrib or element.get("LINGUISTIC_TYPE_REF") in controlled
            untimed = 0
            for annotation in element.iterfind("ANNOTATION/*"):
                aligned = _aligned_parent(annotation, by_id)
                start, end = (slots[aligned.get(name)] for name in ("TIME_SLOT_REF1", "TIME_SLOT_REF2"))
                if start is None or end is None:
                    untimed += 1
                    continue
                value = annotation.findtext("ANNOTATION_VALUE")
                tier.add((int(start) + origin_ms) / 1000, (int(end) + origin_ms) / 1000, value)
            if untimed:
                notes.append(
                    f"{path.name}: {untimed} annotations of the tier {tier.name} have no times, and are not used."
                )
            tiers.append(tier)
    urls = [url for element in media for name in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := element.get(name))]
    return Transcript(path.stem, tiers, urls)


def _aligned_parent(
    annotation: ElementTree.Element, by_id: dict[str | None, ElementTree.Element]
) -> ElementTree.Element:
    if annotation.tag == "REF_ANNOTATION":
        return _aligned_parent(by_id[annotation.get("ANNOTATION_REF")], by_id)
    return annotation


_PRAAT_VALUE = re.compile(r'"((?:[^"]|"")*)"|(?<![^\s=])([-+]?[\d.]+(?:e[-+]?\d+)?)(?!\S)|(?<!\S)![^\n]*', re.I)


def _text_tiers(text: str) -> Iterator[Tier]:
    """Reads the long and the short format as Praat does: only quoted texts and free-standing numbers count.

    pympi drops the sign of a negative time, and reads `5e-05` as 5.
    """
    found = (match for match in _PRAAT_VALUE.finditer(text) if match.lastindex)
    values = deque(match[2] or match[1].replace('""', '"') for match in found)

    def take(count: int) -> list[str]:
        if len(values) < count:
            raise ValueError("it ends early")
        return [values.popleft() for _ in range(count)]

    _, kind, _, _, tier_count = take(5)
    if kind != "TextGrid":
        raise ValueError(f"it holds a {kind}")
    for _ in range(int(tier_count)):
        kind, name, _, _, count = take(5)
        tier = Tier(name, describes_another=kind != "IntervalTier")
        for _ in range(int(count)):
            *times, value = take(2 if tier.describes_another else 3)
            tier.add(float(times[0]), float(times[-1]), value)
        yield tier
    if values:
        raise ValueError("it has more intervals or tiers than it states")


def _binary_tiers(content: bytes) -> Iterator[Tier]:
    from pympi.Praat import TextGrid

    grid = TextGrid(xmax=0)
    grid.from_file(io.BytesIO(content))
    for written in grid.get_tiers():
        tier = Tier(written.name, describes_another=written.tier_type != "IntervalTier")
        for *times, value in written.get_intervals():
            tier.add(times[0], times[-1], value)
        yield tier


def read_textgrid(file: Table) -> Transcript:
    content = file.path.read_bytes()
    with explained(f"{file} is not a readable TextGrid", "Open it in Praat, and save it as a text file."):
        tiers = _binary_tiers(content) if content.startswith(b"ooBinaryFile") else _text_tiers(file.text())
        return Transcript(file.path.stem, list(tiers))


def _is_time(cell: str) -> bool:
    return cells.parses(cells.seconds, cell)


def _is_listed(row: list[str]) -> bool:
    """Whether a row has a tier, perhaps a participant, the times and a value."""
    has_times = any(len(row) > n + 2 and all(map(_is_time, row[n : n + 2])) for n in (1, 2))
    return has_times and not _is_time(row[0])


def _below_the_title(grid: Grid) -> Iterator[tuple[int, list[str]]]:
    filled = ((number, row) for number, row in grid if any(map(str.strip, row)))
    return dropwhile(lambda numbered: sum(map(bool, numbered[1])) < 3, filled)


def listing_separator(table: CsvTable) -> str | None:
    """Returns the separator of ELAN's export without a header, or None for any other table."""
    for separator, grid in table.heads().items():
        rows = [row for _, row in _below_the_title(islice(grid, HEAD_ROWS))]
        if rows and _is_listed(rows[0]) and cells.mostly(_is_listed, rows):
            return separator
    return None


def _notation(cell: str) -> tuple[bool, bool]:
    return ":" in cell, cell.isdigit()


def read_listing(table: CsvTable, separator: str) -> list[Transcript]:
    """Reads ELAN's export without a header. Each of its times can stand in several notations, side by side."""
    path = table.path
    rows = dict(_below_the_title(table.grid(separator, 0)))
    first = 1 if all(len(row) > 1 and _is_time(row[1]) for row in rows.values()) else 2
    counts = {number: len(list(takewhile(_is_time, row[first:]))) for number, row in rows.items()}
    times = min(counts.values())  # a value can be a number too
    notations = [_notation(cell) for cell in next(iter(rows.values()))[first : first + times]]
    if (notations[:1] and notations[0] not in notations[1:]) or times < 2:
        row = min(counts, key=counts.__getitem__)
        raise DeadpanError(f"{path}, line {row}: it lacks a begin or an end time. Export it from ELAN with both.")
    step = notations.index(notations[0], 1)
    by_file: dict[str, dict[str, Tier]] = defaultdict(dict)
    for row_cells in rows.values():
        rest = row_cells[first + min(times, 3 * step) :]
        files = [cell for cell in rest[1:] if is_media(cell) or cell.lower().endswith(".eaf")]
        value = " ".join(cell for cell in rest if cell not in files)
        name = unicodedata.normalize("NFKC", row_cells[0]).strip()
        new = Tier(name, participant=row_cells[1].strip() if first == 2 else "")
        tier = by_file[files[0] if files else ""].setdefault(name.casefold(), new)
        per_second = 1000 if all(cell.isdigit() for cell in row_cells[first : first + 2 * step : step]) else 1
        start, end = (cells.seconds(row_cells[position]) / per_second for position in (first, first + step))
        tier.add(start, end, value)
    return _transcripts(path, by_file)


def read_tier_columns(path: Path, contents: Contents) -> list[Transcript]:
    """Reads ELAN's tab-delimited export with a column for each tier."""
    timing = {role: [name for name in contents.headers if name in likely_names(role)] for role in TIME_ROLES}
    if not timing["end"]:
        raise DeadpanError(f"{contents.where}: it has no End Time. Export it from ELAN with begin and end times.")
    file_columns = [name for name in contents.headers if name in names_for("clip", {})]
    no_tiers = {"", *file_columns, *(name for names in timing.values() for name in names)}
    by_file: dict[str, dict[str, Tier]] = defaultdict(dict)
    for row in contents.rows:
        with explained(f"{row.where}: its times cannot be read", "Export it from ELAN again."):
            start, end = (
                cells.seconds(row.cells[name]) / (1000 if name in IN_MILLISECONDS else 1)
                for name in (timing["start"][0], timing["end"][0])
            )
        tiers = by_file[next(filter(None, map(row.cells.get, file_columns)), "")]
        for name, header in contents.headers.items():
            if name not in no_tiers:
                tiers.setdefault(name, Tier(header)).add(start, end, row.cells[name])
    return _transcripts(path, by_file)


def _transcripts(path: Path, by_file: dict[str, dict[str, Tier]]) -> list[Transcript]:
    return [
        Transcript(Path(file or path).stem, list(tiers.values()), [file] if is_media(file) else [])
        for file, tiers in by_file.items()
    ]


_SPEECH = re.compile(r"(text|utt|utterance|transcript|transcription|sentence|speech|phrase|line|ipu|ortho\w*|tx)s?")
_WORDS = re.compile(r"(word|token)s?|ort")
_SOUNDS = re.compile(r"(phon|phone|phoneme|syllable|segment|tone|tobi|break)s?|phonetic|ipa|kan")
_REMARKS = re.compile(r"(comment|note|translation|gloss|gesture|noise|event|type|act|tag|ref)s?|gaze|laughter|ft|irony")
# What forced aligners write where nothing is said, or nothing that they know.
_SILENCE = re.compile(
    r"[<{\[(]?!?(sil|silence|silent|sp|spn|nsn|pau|eps|unk)[>}\])]?|</?s>|<p:?>|\{(sl|ns|br|lg|cg|ls)\}|h?#|_+", re.I
)
_LABELS = label_names("", {})
SAME_SPAN = 0.8  # of the time that two annotations cover together
PAUSE_S = 1.0  # between two words, ends a line


@dataclass
class Line:
    start_s: float
    end_s: float
    text: str
    speaker: str
    columns: dict[str, str] = field(default_factory=dict)  # the other tiers' values; several have | between them


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _is_named(tier: Tier, kind: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(word.lower()) for word in _words(tier.name))


def _is_about_speech(tier: Tier) -> bool:
    """Whether its name says that it describes the speech, with labels, speakers or remarks."""
    has_labels = any(word.lower() in _LABELS for word in _words(tier.name))
    return has_labels or column_name(tier.name) in ("speaker", "speakers") or _is_named(tier, _REMARKS)


def _is_finer(tier: Tier) -> bool:
    return _is_named(tier, _WORDS) or _is_named(tier, _SOUNDS) or tier.name == "MAU"  # the phones of MAUS


def _holds_marks(tier: Tier, has_word_tier: bool) -> bool:
    """Whether it holds single letters; or single words, where another tier has the words."""
    values = [each.value for each in tier.annotations]
    if tier.participant or not all(map(str.isascii, values)):
        return False
    return all(len(value) == 1 or (has_word_tier and " " not in value) for value in values)


def _speaker(tier: Tier, is_alone: bool) -> str:
    """Returns who speaks on a tier: `Ann` for `Ann`, `text@Ann` and `Ann - words`."""
    if tier.participant:
        return tier.participant
    words = [w for w in _words(tier.name) if not (_SPEECH.fullmatch(w.lower()) or _WORDS.fullmatch(w.lower()))]
    if is_alone and tier.name.lower() in ("default", "silences", "ort-mau"):
        return ""
    return tier.name if words == _words(tier.name) else " ".join(words)


class _Timeline:
    def __init__(self, lines: list[Line]) -> None:
        self.lines = sorted(lines, key=lambda line: (line.start_s, line.end_s))
        self._starts = [line.start_s for line in self.lines]
        self._reach = list(accumulate((line.end_s for line in self.lines), max))

    def _overlaps(self, annotation: Annotation) -> Iterator[tuple[Line, float]]:
        first = bisect_left(self._reach, annotation.start_s)
        for line in self.lines[first : bisect_right(self._starts, annotation.end_s)]:
            yield line, min(line.end_s, annotation.end_s) - max(line.start_s, annotation.start_s)

    def same_span(self, annotation: Annotation, speaker: str = "") -> list[Line]:
        """Returns the line whose span fits the annotation's best, if one fits well."""
        fits = [
            (shared / (max(line.end_s, annotation.end_s) - min(line.start_s, annotation.start_s)), line)
            for line, shared in self._overlaps(annotation)
            if shared > 0 and speaker in ("", line.speaker)
        ]
        best = max((share for share, _ in fits), default=0)
        return [line for share, line in fits if share == best >= SAME_SPAN]

    def meant_by(self, annotation: Annotation, speaker: str) -> list[Line]:
        """Returns the line with its span, or else those that share half of the shorter one's time with it."""
        length = annotation.end_s - annotation.start_s
        return self.same_span(annotation, speaker) or [
            line
            for line, shared in self._overlaps(annotation)
            if speaker in ("", line.speaker) and shared >= min(length, line.end_s - line.start_s) / 2
        ]


def _lines(tier: Tier, is_alone: bool = False) -> list[Line]:
    speaker = _speaker(tier, is_alone)
    return [Line(each.start_s, each.end_s, each.value, speaker) for each in tier.annotations]


def _joined_at_pauses(tier: Tier) -> Tier:
    runs: list[list[Annotation]] = []
    for word in sorted(tier.annotations, key=lambda word: word.start_s):
        if not runs or word.start_s - runs[-1][-1].end_s >= PAUSE_S:
            runs.append([])
        runs[-1].append(word)
    lines = [Annotation(run[0].start_s, run[-1].end_s, " ".join(word.value for word in run)) for run in runs]
    return replace(tier, annotations=lines)


def _speakers_tiers(tiers: list[Tier]) -> list[Tier]:
    """Leaves out the tiers of labels, which have few distinct values, or the spans of a tier with longer texts."""

    def mean_length(tier: Tier) -> float:
        return sum(len(each.value) for each in tier.annotations) / len(tier.annotations)

    speech: list[Tier] = []
    for tier in sorted(tiers, key=mean_length, reverse=True):
        timeline = _Timeline([line for earlier in speech for line in _lines(earlier)])
        repeated = sum(bool(timeline.same_span(each)) for each in tier.annotations)
        has_few_values = 4 * len({each.value for each in tier.annotations}) <= len(tier.annotations)
        is_new_participant = tier.participant and all(tier.participant != earlier.participant for earlier in speech)
        holds_labels = 2 * repeated > len(tier.annotations) or (speech and has_few_values)
        if is_new_participant or not holds_labels:
            speech.append(tier)
    return speech


def _speech_tiers(tiers: list[Tier], text_column: str, where: str) -> list[Tier]:
    if text_column:
        named = {column_name(text_column), *headers_in(text_column)}
        speech = [tier for tier in tiers if column_name(tier.name) in named]
    else:
        possible = [tier for tier in tiers if not _is_about_speech(tier) and not _is_finer(tier)]
        speech = [tier for tier in possible if _is_named(tier, _SPEECH)]
        words = [tier for tier in tiers if _is_named(tier, _WORDS)]
        independent = [tier for tier in possible if not tier.describes_another and not _holds_marks(tier, bool(words))]
        speech = speech or _speakers_tiers(independent) or words
    if tiers and not speech:
        raise DeadpanError(
            f"{where} has no tier {text_column or 'that is known to hold speech'}; its tiers are "
            f"{', '.join(tier.name for tier in tiers)}. Name those with the words in data.columns.text, or with "
            "--column text=TIER,TIER."
        )
    return speech


def _column_and_speaker(tier: Tier, speakers: set[str]) -> tuple[str, str]:
    """Reads a tier's name: `sarcasm@Ann` is the column `sarcasm` of Ann's lines."""
    words = _words(tier.name)
    for speaker in sorted(speakers, key=lambda name: (-len(name), name)):
        if _words(speaker) and set(_words(speaker)) < set(words):
            return "_".join(word for word in words if word not in _words(speaker)), speaker
    return tier.name, tier.participant if tier.participant in speakers else ""


def _spoken(tier: Tier, where: str, notes: list[str]) -> Tier:
    """Returns a tier of speech as lines: without marks of silence, and within the recording, which starts at 0."""
    said = [each for each in tier.annotations if not _SILENCE.fullmatch(each.value)]
    if marks := sorted({each.value for each in tier.annotations} - {each.value for each in said}):
        notes.append(f"These marks of the tier {tier.name} are read as silence: {', '.join(marks)}.")
    if early := sum(each.start_s < 0 for each in said):
        notes.append(
            f"{where}: {early} annotations of the tier {tier.name} start before 0 s. Only what follows is used."
        )
    tier = replace(tier, annotations=[replace(each, start_s=max(each.start_s, 0)) for each in said if each.end_s > 0])
    return _joined_at_pauses(tier) if _is_named(tier, _WORDS) else tier


def lines_of(tiers: list[Tier], text_column: str, where: str, notes: list[str]) -> list[Line]:
    """Returns the lines of the speech tiers in the order in which they start, with what the other tiers say of each."""
    filled = [tier for tier in tiers if tier.annotations]
    speech = _speech_tiers(filled, text_column, where)
    spoken = [_spoken(tier, where, notes) for tier in speech]
    timeline = _Timeline([line for tier in spoken for line in _lines(tier, len(speech) == 1)])
    speakers = {line.speaker for line in timeline.lines}
    if speech:
        notes.append(f"The lines are those of the tiers {', '.join(sorted(tier.name for tier in speech))}.")
    for tier in filled:
        if any(tier is chosen for chosen in speech):
            continue
        if _is_finer(tier):
            notes.append(f"The tier {tier.name} is not used, since it divides the lines.")
            continue
        column, speaker = _column_and_speaker(tier, speakers)
        values: dict[int, dict[str, None]] = {}
        stray = 0
        for annotation in tier.annotations:
            meant = timeline.meant_by(annotation, speaker)
            stray += not meant
            for line in meant:
                values.setdefault(id(line), {})[annotation.value] = None
        for line in timeline.lines:
            if id(line) in values:
                line.columns[column] = "|".join(values[id(line)])
        if stray:
            notes.append(f"{where}: {stray} annotations of the tier {tier.name} lie beside no line, and are not used.")
    return timeline.lines


TIER_SUFFIXES = (".eaf", ".textgrid")
_FILLED_IN = ("id", "dialogue_id", "text", "clip", "start", "end")


def is_tier_export(table: CsvTable) -> bool:
    """Whether ELAN exported it tier by tier. An export that has a column for the text is an ordinary table."""
    if any(map(is_of_elan, table.names(likely_names("start")))):
        return not table.names(names_for("text", {}))
    has_header = len(table.names(names_for("text", {}) | names_for("label", {}))) > 1
    is_read_by_position = table.reading.header is False or any(map(str.isdecimal, table.reading.mapped.values()))
    return not has_header and not is_read_by_position and listing_separator(table) is not None


class TierTable(Table):
    """A recording is a dialogue, so a line's context is the lines before it."""

    @property
    def text_column(self) -> str:
        return self.reading.mapped.get("text", "")

    def _transcripts(self, report: Report) -> list[Transcript]:
        check_size(self.path, self.path.stat().st_size)
        suffix = self.path.suffix.lower()
        if suffix == ".eaf":
            return [read_eaf(self.path, self.notes)]
        if suffix == ".textgrid":
            return [read_textgrid(self)]
        table = CsvTable(self.path, self.reading)
        if separator := listing_separator(table):
            transcripts = read_listing(table, separator)
        else:
            transcripts = read_tier_columns(self.path, table.contents(likely_names("start"), report))
        self.notes += table.notes
        return transcripts

    def lines(self, report: Report) -> Iterator[tuple[Transcript, list[Line]]]:
        for transcript in self._transcripts(report):
            yield transcript, lines_of(transcript.tiers, self.text_column, str(self.path), self.notes)

    def _clip(self, transcript: Transcript) -> str:
        """Returns the linked recording, or one with the transcript's name. A video comes before its sound."""
        linked = [unquote(url).replace("\\", "/") for url in transcript.media]
        linked.sort(key=lambda url: [*MEDIA_SUFFIXES, Path(url).suffix.lower()].index(Path(url).suffix.lower()))
        beside = [name for url in linked for name in (url, Path(url).name)]
        beside += [transcript.name + suffix for suffix in MEDIA_SUFFIXES]
        present = [name for name in beside if os.path.isfile(self.path.parent / name)]  # noqa: PTH113 (it may be too long)
        return os.path.normpath([*present, *linked, transcript.name][0])

    def _records(self, report: Report) -> Iterator[tuple[str, dict[str, Any]]]:
        for transcript, lines in self.lines(report):
            clip = self._clip(transcript)
            headers = {column_name(name): name for line in lines for name in line.columns}
            for number, line in enumerate(lines, 1):
                record: dict[str, Any] = {"id": f"{transcript.name}_{number:04}", "dialogue_id": transcript.name}
                record |= {self.text_column or "text": line.text, "speaker": line.speaker}
                record |= {"clip": clip, "start": line.start_s, "end": line.end_s}
                values = {column_name(name): value for name, value in line.columns.items()}
                for name, header in headers.items():
                    key = f"tier {header}" if name in _FILLED_IN else header
                    record["speaker" if name == "speaker" else key] = values.get(name)
                yield f"{self.path}, at {line.start_s:g} s", record

    def names(self, wanted: Iterable[str]) -> set[str]:
        return {*_FILLED_IN, "speaker", column_name(self.text_column)} & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        return contents_of(str(self.path), self._records(report), report)


def read_lines(path: Path, encoding: str, notes: list[str]) -> list[Line]:
    """Reads the lines of an `.eaf` or a TextGrid, in the order in which they start."""

    def refuse(where: str, cause: str) -> None:
        raise DeadpanError(f"{where}: {cause}")

    table = TierTable(path, Reading(encoding=encoding))
    lines = [line for _, found in table.lines(refuse) for line in found]
    notes += table.notes
    return lines
