"""Each row's line, context and clips. The context is in the row, or is the earlier rows of its dialogue."""

import math
import re
from collections import defaultdict
from functools import partial
from pathlib import PurePosixPath
from statistics import fmean

from pipeline.datasets import cells
from pipeline.datasets.clip_index import TRANSCRIPT_SUFFIXES, clip_stem
from pipeline.datasets.corpora.dialogue import plain_cells, read_context
from pipeline.datasets.corpora.own_table.clip_names import infer_clip_names
from pipeline.datasets.corpora.own_table.rows import Entry, lines_remedy, report_missing_text
from pipeline.datasets.read_options import option
from pipeline.datasets.source import Source
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import IN_MILLISECONDS
from pipeline.datasets.tables.table import Row
from pipeline.schema.sample import Cut, Sample
from pipeline.subtitles.directions import DIRECTIONS, split_directions

USUAL_SCALES = ((0, 1), (-1, 1), (1, 5), (1, 7), (-2, 2), (-3, 3), (0, 10), (0, 100))  # of a valence
FEWEST_VALENCES = 20  # among which a scale of 1 to 9 would show a score above 7
MOST_TURNS = 50  # of a dialogue's earlier rows that make a context
TURNS_WITH_CLIPS = 3  # of those, whose sound and picture go with it


def _in_seconds(source: Source, row: Row, role: str, clip: str | None) -> list[float] | None:
    """Reads a cell's times. Its header can say that plain numbers are milliseconds or frames."""
    header = row.names.get(role, "")
    if not (written := source.parse(row, role, cells.pieces)):
        return None
    if re.search(r"frames?(_|$)", header):
        written = [f"{time}f" if cells.parses(cells.number, time) else time for time in written]
    rate = None
    if any(map(cells.counts_frames, written)) and not (rate := source.frame_rate(clip)):
        remedy = "give it, as in --frame-rate 25, or use the whole clips with --column start=none"
        source.problems.add_once(str(source.folder), f"the times count frames, and no video tells their rate; {remedy}")
        return None
    times = source.parse(row, role, lambda _: [cells.seconds(time, rate) for time in written])
    if times and header in IN_MILLISECONDS and ":" not in str(row.cells[role]):
        return [round(time / 1000, 6) for time in times]
    return times


def _spans(source: Source, entry: Entry, start: str, end: str, clip: str | None) -> list[list[float]]:
    """Reads the spans in `clip` from the columns with these two roles, of which `end` may be `duration`."""
    row = entry.row
    if (row.is_empty(start) and row.is_empty(end)) or (start == "start" and not {start, end} <= row.cells.keys()):
        return []
    lacks_offset = end == "duration" and row.names[start] == "offset" and "offset" not in entry.written.cells
    starts = [0.0] if lacks_offset else _in_seconds(source, row, start, clip)  # as NeMo reads its manifests
    ends = _in_seconds(source, row, end, clip)
    if starts is None or ends is None:
        return []
    if len(starts) != len(ends) or (start == "start" and len(starts) != 1):
        source.problems.add(
            row.where, f"it has {len(starts)} times under `{start}` and {len(ends)} under `{end}`; correct them"
        )
    if end == "duration":
        ends = [round(first + length, 6) for first, length in zip(starts, ends, strict=False)]
    spans = [[first, last] for first, last in zip(starts, ends, strict=False)]
    last_name = "end" if end == "duration" else end
    for first, last in spans:
        if last <= first:
            source.problems.add(
                row.where, f"`{last_name}` ({last:g} s) is not after `{start}` ({first:g} s); correct them"
            )
    return spans


def _context_clips(cell: object) -> list[str]:
    is_a_list = "|" in str(cell) or str(cell).startswith("[")
    return cells.pieces(cell) if is_a_list else [str(cell)]


def _written(source: Source, entry: Entry, cell: str) -> str:
    return source.clips.written(cell, entry.table.path, entry.place, entry.ids_restart)


def _named(source: Source, entry: Entry, stems: list[str]) -> str | None:
    return source.clips.named(*stems, split=entry.place, only_its_split=entry.ids_restart)


def _context_cuts(source: Source, entry: Entry, sample: Sample) -> list[Cut]:
    row = entry.row
    names = source.parse(row, "context_clip", _context_clips, required=False)
    clips: list[str | None] = [_written(source, entry, name) if name else None for name in names or ()]
    spans = _spans(source, entry, "context_start", "context_end", clips[0] if clips else sample.clip)
    if not clips and spans:
        clips = [sample.clip]
    elif not clips and sample.context:
        stems = [*entry.stems, PurePosixPath(sample.clip).stem] if sample.clip and not sample.clip_span else entry.stems
        clips = list(filter(None, [_named(source, entry, [f"{stem}_c" for stem in stems])]))
    count = max(len(clips), len(spans))
    if count > 1 and (count != len(sample.context) or {len(clips), len(spans)} - {0, 1, count} or len(spans) == 1):
        source.problems.add(
            row.where,
            f"{len(sample.context)} context turns have {count} clips or spans; give one in all, or one a turn",
        )
        return []
    if sample.clip and sample.clip_span and not spans and sample.clip in clips:
        source.problems.add(
            row.where, "the context is in the file that the line is cut from; add `context_start` and `context_end`"
        )
    return [Cut(clips[n % len(clips)], spans[n] if spans else None) for n in range(count)]


def _words(source: Source, entry: Entry, sample: Sample) -> str:
    """Returns the row's text; or that of the file which the row names, or which has the name of its whole clip."""
    text = source.parse(entry.row, "text", cells.text, required=False) or ""
    name = None if sample.clip_span else sample.clip or next(iter(entry.stems), None)
    if text.lower().endswith(TRANSCRIPT_SUFFIXES) and (path := source.transcripts.at(text)):
        return source.transcript_in(path)
    if not entry.row.is_empty("text") or not name:
        return text
    if source.transcripts.lines:
        return source.transcripts.lines.get(clip_stem(name), "")
    if not (path := source.transcripts.find(name)):
        return ""
    if not isinstance(entry.table, ClassFolders):
        source.notes.append("The texts are those of the files with the clips' names. If not, give --transcripts none.")
    return source.transcript_in(path)


def _read_valences(source: Source, entries: list[Entry], samples: list[Sample]) -> None:
    """Reads the column on the stated scale, or from 1 to 9 if its scores show that scale. Raters' are averaged."""
    rated = [[row for row in entry.votes if not row.is_empty("valence")] for entry in entries]
    scores = [cells.to_float(row.cells["valence"]) for rows in rated for row in rows]
    numbers = list(filter(math.isfinite, scores))
    scale = source.reading.valence_scale
    if scores and not scale:
        low, high = min(numbers, default=0), max(numbers, default=0)
        are_many = len(numbers) >= FEWEST_VALENCES
        if low < 1 or high > 9 or high <= (7 if are_many else 5) or 2 * len(numbers) <= len(scores):
            likely = next((f"{a}..{b}" for a, b in USUAL_SCALES if a <= low and high <= b), f"{low:g}..{high:g}")
            cause = f"its scores go from {low:g} to {high:g}, which does not show a scale of 1 to 9"
            source.notes.append(
                f"The valence is not used: {cause}. Name its scale, as in {option('valence-scale', likely)}."
                if numbers
                else "The valence is not used, since it holds no numbers."
            )
            for mapping in source.used_tables.values():
                mapping.roles.pop("valence", None)
            return
        scale = source.guessed["valence_scale"] = list(cells.NINE_POINTS)
        source.notes.append("The valence is read on a scale of 1 to 9. If it has another, give --valence-scale.")
    for rows, sample in zip(rated, samples, strict=True):
        values = [source.parse(row, "valence", partial(cells.valence, scale=scale or ())) for row in rows]
        if known := [value for value in values if value is not None]:
            sample.valence = fmean(known)


def _sample(source: Source, entry: Entry) -> Sample:
    row = entry.row
    sample = Sample(entry.id, "", split=entry.split, other_columns=plain_cells(entry.written))
    clip = source.parse(row, "clip", str, required=False)
    sample.clip = _written(source, entry, clip) if clip else _named(source, entry, list(entry.stems))
    sample.clip_span = next(
        iter(_spans(source, entry, "start", "duration" if "duration" in row.cells else "end", sample.clip)), None
    )
    sample.utterance = _words(source, entry, sample)
    read_context(source, row, sample)
    sample.context_cuts = _context_cuts(source, entry, sample)
    return sample


def _spoken(text: str) -> tuple[str, list[str]]:
    """Splits the directions off a line. One that is nothing but a direction stays as it is."""
    spoken, directions = split_directions(text)
    return (spoken, directions) if spoken else (text, [])


def _take_out_directions(source: Source, samples: list[Sample]) -> None:
    """Moves marks like "(sarcastically)" to a column, since they are not spoken and would give the label away."""
    taken = []
    for sample in samples:
        sample.utterance, directions = _spoken(sample.utterance)
        if directions:
            sample.other_columns[DIRECTIONS] = " ".join(directions)
        for number, turn in enumerate(sample.context):
            sample.context[number], in_turn = _spoken(turn)
            directions += in_turn
        taken += directions
    if taken:
        examples = ", ".join(list(dict.fromkeys(taken))[:3])
        source.notes.append(
            f"{len(taken)} stage directions or sarcasm marks, like {examples}, are taken out of the text. "
            "To keep them, give --keep-text."
        )


def _join_dialogues(entries: list[Entry], samples: list[Sample]) -> None:
    dialogues = defaultdict(list)
    for entry, sample in zip(entries, samples, strict=True):
        sample.dialogue = entry.dialogue_name
    for entry, sample in sorted(zip(entries, samples, strict=True), key=lambda pair: pair[0].turn):
        if entry.dialogue and sample.utterance:
            dialogues[entry.dialogue].append(sample)
    for lines in dialogues.values():
        for number, sample in enumerate(lines):
            if not sample.context and (earlier := lines[max(0, number - MOST_TURNS) : number]):
                sample.context = [line.utterance for line in earlier]
                sample.context_speakers = [line.speaker for line in earlier]
                if not sample.context_cuts:
                    sample.context_cuts = [Cut(line.clip, line.clip_span) for line in earlier[-TURNS_WITH_CLIPS:]]


def _report_missing_words(source: Source, entries: list[Entry], samples: list[Sample], labelled: bool) -> None:
    """Reports the rows that need a text and have none. An empty turn without a label needs none."""
    with_words = {entry.table for entry, sample in zip(entries, samples, strict=True) if sample.utterance}
    for table in dict.fromkeys(entry.table for entry in entries if "text" not in entry.row.cells):
        if labelled and source.transcripts and table not in with_words:
            report_missing_text(source, table, str(table), bool(source.clips.paths))
    drops = labelled and (source.reading.on_missing_label == "drop" or source.keep_unlabelled)
    for entry, sample in zip(entries, samples, strict=True):
        row = entry.row
        is_only_a_gap = entry.dialogue and row.is_empty(source.task) and labelled
        can_be_heard = sample.clip and (not labelled or isinstance(entry.table, ClassFolders))
        is_reported = labelled and "text" not in row.cells and entry.table not in with_words
        if sample.utterance or not row.is_empty("text") or drops or is_only_a_gap or can_be_heard or is_reported:
            continue
        cause = f"`{row.names['text']}` is empty" if "text" in row.cells else "it has no text and no transcript"
        remedy = "or leave such rows out with --on-missing-label drop" if labelled else "or remove the sample"
        heard = f"; {lines_remedy(source, entry.table)}" if sample.clip else ""
        source.problems.add(row.where, f"{cause}; fill it in, {remedy}{heard}")


def _clip_names(entry: Entry) -> list[str]:
    row = entry.row
    names = list(entry.stems[:1]) if row.is_empty("clip") else [str(row.cells["clip"])]
    if not row.is_empty("context_clip") and cells.parses(_context_clips, row.cells["context_clip"]):
        names += _context_clips(row.cells["context_clip"])
    return names


def read_scenes(source: Source, entries: list[Entry], labelled: bool) -> list[Sample]:
    """Returns a sample for each entry, without its labels. One that has no words has an empty utterance."""
    source.clips.expect(name for entry in entries for name in _clip_names(entry))
    infer_clip_names(source, entries)
    samples = [_sample(source, entry) for entry in entries]
    _report_missing_words(source, entries, samples, labelled)
    _read_valences(source, entries, samples)
    if not source.reading.keep_text:
        _take_out_directions(source, samples)
    _join_dialogues(entries, samples)
    for sample in samples:
        is_whole = sample.context and sample.clip and not sample.clip_span and not sample.context_clip_span
        sample.shared_clip = bool(is_whole) and sample.context_clip == sample.clip
    return samples
