"""An episode as a dataset: finding and reading its subtitles, and its lines as a table to label."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import av
import pysubs2
from pysubs2 import SSAEvent

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.read_options import Role
from pipeline.datasets.tables.table import TEXT_SOURCE
from pipeline.datasets.tables.tiers import TIER_SUFFIXES, read_lines
from pipeline.media.decoding import is_default, opened, origin_s, sound_stream
from pipeline.messages.errors import DeadpanError, explained
from pipeline.schema.languages import ENGLISH, language_code
from pipeline.schema.sample import Cut, Sample, column_name
from pipeline.storage.characters import read_text
from pipeline.subtitles.directions import DIRECTIONS
from pipeline.subtitles.formats import (
    Cue,
    dialogue_cues,
    has_timed_blocks,
    is_sami,
    is_ttml,
    marked_up_cues,
    read_sami,
    read_timed_blocks,
    read_ttml,
)

MAX_SUBTITLE_BYTES = 32 << 20
MAX_CUE_LETTERS = 10_000


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in TIER_SUFFIXES


def _whisper_segments(text: str) -> list[Cue]:
    """Reads the JSON that Whisper, whisperX and stable-ts write."""
    return [
        Cue(float(segment["start"]), float(segment["end"]), segment["text"].strip(), str(segment.get("speaker") or ""))
        for segment in json.loads(text)["segments"]
    ]


def _unstyled_cues(path: Path, text: str, notes: list[str]) -> list[Cue] | None:
    """Reads the formats that have no styles. Returns None for those that are left to pysubs2."""
    if re.search(r"(?mi)^\[(?:Script Info|Events)\]", text):
        return None
    if is_ttml(text):
        return read_ttml(text)
    if is_sami(text):
        return read_sami(text, path.name, notes)
    if re.match(r'\s*\{\s*"', text):
        return _whisper_segments(text)
    return read_timed_blocks(path, text) if has_timed_blocks(text) else None


def read_subtitle_file(path: Path, encoding: str, styles: Sequence[str], notes: list[str]) -> list[Cue]:
    """Reads a file's cues. Its format is told by its content, since files are often renamed."""
    if path.stat().st_size > MAX_SUBTITLE_BYTES:
        raise DeadpanError(
            f"{path} is over the limit of {MAX_SUBTITLE_BYTES >> 20} MB for subtitles. Name a file of text with "
            "--subtitles, or use --transcribe."
        )
    if is_annotation_file(path) and not styles:
        return [
            Cue(line.start_s, line.end_s, line.text, line.speaker, tiers=tuple(line.columns.items()))
            for line in read_lines(path, encoding, notes)
        ]
    text = re.sub(r"\r{0,2}\n|\r", "\n", read_text(path, encoding, notes))
    with explained(f"{path} cannot be read as subtitles", "Save it as SubRip, WebVTT or ASS, or use --transcribe."):
        cues = _unstyled_cues(path, text, notes)
        if cues is None:
            cues = dialogue_cues(pysubs2.SSAFile.from_string(text).events, styles, path.name, notes)
        elif styles:
            raise DeadpanError(f"{path} has no styles, which only ASS subtitles have. Leave --style away.")
    if long := next((cue for cue in cues if len(cue.text) > MAX_CUE_LETTERS), None):
        raise DeadpanError(
            f"{path}: the cue at {long.start_s:g} s is over the limit of {MAX_CUE_LETTERS} characters. "
            "Give its lines times of their own, or use --transcribe."
        )
    return cues


# Of files that differ only in their suffix, the first is taken.
SUBTITLE_SUFFIXES = (".vtt", ".ass", ".ssa", ".srt", ".ttml", ".dfxp", ".itt", ".sbv", ".smi", ".sami")
# These may hold subtitles or something else, and are used where nothing else is there and they read as subtitles.
GENERIC_SUFFIXES = (".json", ".xml", ".sub", ".txt")
DOUBTFUL_SUFFIXES = (*GENERIC_SUFFIXES, ".scc", ".stl", ".sup", ".lrc", ".eaf", ".textgrid")
MARKED_UP_CODECS = ("srt", "subrip", "webvtt", "text")


@dataclass(frozen=True)
class SubtitleSource:
    """What a user can say about where the subtitles are, and how they are read."""

    file: Path | None = None
    track: str | None = None  # a number from 1, or a language
    encoding: str = "auto"
    styles: Sequence[str] = ()  # of ASS subtitles: those that are dialogue
    keep_text: bool = False  # with its stage directions, its credits and all its languages


def sound_language(video: Path) -> str | None:
    """Returns the language that the sound track is tagged with."""
    with opened(video) as file:
        stream = sound_stream(file)
        return language_code(stream.language or "") if stream else None


def files_beside(video: Path, suffixes: Sequence[str]) -> list[Path]:
    """Finds `a.srt` or `a.en.srt` for `a.mkv`, but not `a.2.srt` if there is an `a.2.mkv`."""
    stem = video.stem.casefold()
    near = sorted(path for path in video.parent.iterdir() if path.name.casefold().startswith(f"{stem}."))
    others = tuple(f"{path.stem.casefold()}." for path in near if is_media(path.name) and path.stem.casefold() != stem)
    return [path for path in near if path.suffix.lower() in suffixes and not path.name.casefold().startswith(others)]


def _choose_file(video: Path, files: list[Path], language: str) -> Path:
    """Prefers a whole file to a forced one, then one without a language in its name, then one in `language`."""
    tags = {path: re.findall(r"[a-z]+", path.stem[len(video.stem) :].lower()) for path in files}
    whole = [path for path in files if "forced" not in tags[path]] or files
    untagged = [path for path in whole if not tags[path]]
    best = untagged or [path for path in whole if language in map(language_code, tags[path])] or whole
    if len({path.stem for path in best}) > 1:
        raise DeadpanError(
            f"{video} has several subtitle files: {', '.join(path.name for path in best)}. Name one with --subtitles, "
            "or their language with --language."
        )
    return min(best, key=lambda path: SUBTITLE_SUFFIXES.index(path.suffix.lower()))


def _choose_track(video: Path, tracks: list[Any], wanted: str | None, language: str) -> Any:
    """Takes the `wanted` track. Else prefers a whole one to a forced one, then one in `language`, then the default."""

    def tag(track: Any) -> str:
        return (track.language or "und").lower()

    def is_text(track: Any) -> bool:
        return bool(track.codec_context and track.codec_context.codec.text_sub)

    def rank(track: Any) -> tuple[bool, ...]:
        is_whole = not track.disposition & av.stream.Disposition.forced
        return is_text(track), is_whole, language_code(tag(track)) == language, is_default(track)

    def is_wanted(number: int, track: Any) -> bool:
        return not wanted or (language_code(wanted) or wanted.lower()) in (
            str(number),
            language_code(tag(track)) or tag(track),
        )

    names = ", ".join(f"{number} ({tag(track)})" for number, track in enumerate(tracks, 1)) or "none"
    candidates = [track for number, track in enumerate(tracks, 1) if is_wanted(number, track)]
    if not candidates:
        raise DeadpanError(f"{video} has no subtitle track {wanted!r}; its tracks are: {names}. Correct --track.")
    best_rank = max(map(rank, candidates))
    first, *others = [track for track in candidates if rank(track) == best_rank]
    if not is_text(first):
        raise DeadpanError(
            f"{video}: its subtitles are pictures, not text. Name a file with --subtitles, or use --transcribe."
        )
    if others:
        raise DeadpanError(f"{video} has several subtitle tracks: {names}. Name one with --track.")
    return first


def _track_cues(file: Any, track: Any, styles: Sequence[str], name: str, notes: list[str]) -> list[Cue]:
    """Reads a track's cues. SubRip and WebVTT are read as stored, since FFmpeg's decoder loses their voice tags."""
    origin_ms = 1000 * origin_s(file)
    cues = []
    events = []
    for packet in file.demux(track):
        if not packet.size or packet.pts is None:
            continue
        start_ms = round(1000 * packet.pts * packet.time_base - origin_ms)
        end_ms = round(1000 * (packet.pts + (packet.duration or 0)) * packet.time_base - origin_ms)
        if track.codec_context.name in MARKED_UP_CODECS:
            cues += marked_up_cues(start_ms / 1000, end_ms / 1000, bytes(packet).decode(errors="replace"))
            continue
        for shown in packet.decode():
            _, _, style, speaker, _, _, _, effect, text = shown.ass.decode(errors="replace").split(",", 8)
            events.append(SSAEvent(start_ms, end_ms, text, style=style, name=speaker, effect=effect))
    return cues + dialogue_cues(events, styles, name, notes)


def _from_track(video: Path, source: SubtitleSource, language: str, notes: list[str]) -> tuple[list[Cue], str] | None:
    with opened(video) as file:
        tracks: list[Any] = list(file.streams.subtitles)
        if not tracks and not source.track:
            return None
        track = _choose_track(video, tracks, source.track, language)
        name = f"track {tracks.index(track) + 1} of {len(tracks)} in {video.name}"
        return _track_cues(file, track, source.styles, name, notes), name


def _from_generic_file(video: Path, source: SubtitleSource, notes: list[str]) -> tuple[list[Cue], str] | None:
    found = []
    for path in files_beside(video, GENERIC_SUFFIXES):
        file_notes: list[str] = []
        with suppress(DeadpanError):
            if cues := read_subtitle_file(path, source.encoding, source.styles, file_notes):
                found.append((cues, path.name, file_notes))
    if len(found) != 1:
        return None
    cues, name, file_notes = found[0]
    notes += file_notes
    return cues, name


def find_cues(
    video: Path, source: SubtitleSource, notes: list[str], language: str = ENGLISH
) -> tuple[list[Cue], str] | None:
    """Returns a video's cues and the name of their source, or None. A file beside it comes before a track."""
    if source.file and source.track:
        raise DeadpanError("--subtitles and --track both say where the subtitles are. Give one of them.")
    path = source.file
    if not path:
        files = files_beside(video, SUBTITLE_SUFFIXES)
        if source.track or not files:
            return _from_track(video, source, language, notes) or _from_generic_file(video, source, notes)
        path = _choose_file(video, files, language)
        if others := [other.name for other in files if other != path]:
            notes.append(f"{video.name}: not used: {', '.join(others)}. Name one with --subtitles.")
    return read_subtitle_file(path, source.encoding, source.styles, notes), path.name


def _tier_column(tier: str) -> str:
    name = column_name(tier)
    return f"tier_{name}" if name in get_args(Role) and name not in ("label", "show", "split", "fold") else name


def to_samples(video: Path, name: str, lines: list[Cue], text_source: str, context_turns: int) -> list[Sample]:
    samples = []
    for number, line in enumerate(lines):
        earlier = lines[max(0, number - context_turns) : number]
        sample = Sample(f"{name}_{number + 1:04}" if len(lines) > 1 else name, line.text, line.speaker)
        sample.clip = str(video)
        sample.clip_span = [line.start_s, line.end_s]
        sample.context = [turn.text for turn in earlier]
        sample.context_speakers = [turn.speaker for turn in earlier]
        sample.context_cuts = [Cut(sample.clip, [turn.start_s, turn.end_s]) for turn in earlier]
        sample.other_columns = {_tier_column(name): value for name, value in line.tiers}
        sample.other_columns[TEXT_SOURCE] = text_source
        if line.directions:
            sample.other_columns[DIRECTIONS] = " ".join(line.directions)
        samples.append(sample)
    return samples


def _list_cell(pieces: Sequence[object]) -> str:
    """Writes a list with bars between its pieces, or as JSON where bars would not read back the same."""
    texts = [str(piece) for piece in pieces]
    if not any(texts):
        return ""
    joined = " | ".join(texts)
    reads_back = cells.parses(cells.pieces, joined) and cells.pieces(joined) == texts
    return joined if reads_back else json.dumps(texts, ensure_ascii=False)


def to_row(sample: Sample, folder: Path) -> dict[str, object]:
    """Returns a sample as a row of a table in `folder`. What a person reads and fills in comes first."""
    start, end = sample.clip_span or ("", "")
    spans = [cut.span for cut in sample.context_cuts if cut.span]
    clip = Path(sample.clip or "")
    return {
        "id": sample.id,
        "speaker": sample.speaker,
        "text": sample.utterance,
        "label": "",
        "context": _list_cell(sample.context),
        "context_speakers": _list_cell(sample.context_speakers),
        "clip": Path(os.path.relpath(clip.parent.resolve(), folder.resolve()), clip.name).as_posix(),
        "start": start,
        "end": end,
        "context_start": _list_cell([first for first, _ in spans]),
        "context_end": _list_cell([last for _, last in spans]),
        **sample.other_columns,
    }
