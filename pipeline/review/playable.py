"""A line's clip as a browser gets it: the file itself, or its span cut and converted on demand, and its waveform."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.datasets.clip_checks import OVERHANG_S
from pipeline.media.bad_clips import MAX_CLIP_S
from pipeline.media.decoding import SAMPLE_RATE, opened, picture_stream, sound_stream
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.probing import probe
from pipeline.media.sound import read_sound
from pipeline.media.writing import write_clip
from pipeline.messages.errors import ClipError
from pipeline.review.project_files import Stamp, file_stamp
from pipeline.storage.files import digest

FPS = 24
LARGEST = (640, 480)
CONVERSIONS_KEPT = 500
SHORTEST_SPAN_S = 0.1  # no word is said in less
MARGIN_S = 1.5  # of the waveform, on each side of a span
PEAKS = 500
# By file ending: the media type, and the codecs that browsers play in it.
NATIVE = {
    ".mp4": ("video/mp4", {"h264", "aac", "mp3"}),
    ".m4a": ("audio/mp4", {"aac"}),
    ".webm": ("video/webm", {"vp8", "vp9", "opus", "vorbis"}),
    ".ogg": ("audio/ogg", {"opus", "vorbis"}),
    ".wav": ("audio/wav", {"pcm_s16le"}),
    ".flac": ("audio/flac", {"flac"}),
    ".mp3": ("audio/mpeg", {"mp3"}),
}


def _native_type(path: Path) -> str | None:
    media_type, codecs = NATIVE.get(path.suffix.lower(), (None, set()))
    with opened(path) as file:
        streams = [stream for stream in (picture_stream(file), sound_stream(file)) if stream]
        known = all(stream.codec_context and stream.codec_context.codec.canonical_name in codecs for stream in streams)
        return media_type if streams and known and len(file.streams.audio) <= 1 else None


def _small_frames(path: Path, span: list[float] | None) -> Iterator[tuple[float, np.ndarray]]:
    for time_s, frame in sample_frames(path, FPS, span):
        picture = Image.fromarray(to_rgb(frame))
        picture.thumbnail(LARGEST, Image.Resampling.BILINEAR)
        yield time_s, np.asarray(picture)


def _require_file(path: Path) -> None:
    if not os.path.isfile(path):  # noqa: PTH113 (a name may be too long)
        raise ClipError("the file does not exist")


def length_s(path: Path) -> float:
    _require_file(path)
    return _length_s(path, file_stamp(path))


@lru_cache(maxsize=256)
def _length_s(path: Path, _stamp: Stamp) -> float:
    return probe(path, whole=False)


def check_span(path: Path, span: Sequence[float]) -> None:
    """Refuses a span that a labeller gives, if no line can have it."""
    start_s, end_s = span
    if start_s < 0 or not SHORTEST_SPAN_S <= round(end_s - start_s, 3) <= MAX_CLIP_S:
        raise ClipError(f"a span must end after it starts, and last from {SHORTEST_SPAN_S} to {MAX_CLIP_S} s")
    file_s = length_s(path)
    if start_s >= file_s or end_s > file_s + OVERHANG_S:
        raise ClipError(f"it lasts {file_s:.1f} s, and the span is {start_s:g} to {end_s:g} s")


@dataclass(frozen=True)
class Waveform:
    start_s: float
    end_s: float
    file_s: float
    peaks: list[int]  # evenly spaced, from 0 to 100


def waveform(path: Path, span: Sequence[float] | None) -> Waveform:
    """Outlines the sound of a span with a margin around it, or of the whole file."""
    file_s = length_s(path)
    first_s, last_s = span or (0, file_s)
    start_s = max(0, first_s - MARGIN_S)
    end_s = min(file_s, last_s + MARGIN_S, first_s + MAX_CLIP_S)
    if start_s >= end_s:
        raise ClipError(f"it lasts {file_s:.1f} s, and the span starts at {first_s:g} s")
    sound = read_sound(path, [start_s, end_s])
    step = math.ceil((end_s - start_s) * SAMPLE_RATE / PEAKS)
    levels = np.pad(np.abs(sound.wave), (round(sound.start_s * SAMPLE_RATE), step * PEAKS))
    peaks = levels[: step * PEAKS].reshape(PEAKS, step).max(1)
    return Waveform(start_s, end_s, file_s, np.rint(100 * peaks / (peaks.max() or 1)).astype(int).tolist())


class Converter:
    """Cuts and converts clips into `scratch`, and keeps the latest ones there."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._locks: dict[str, threading.Lock] = {}

    def playable(self, path: Path, span: list[float] | None, convert: bool) -> tuple[Path, str]:
        """Returns the file to send and its media type. A span is always cut, so that just what the models saw plays."""
        _require_file(path)
        if not span and not convert and (media_type := _native_type(path)):
            return path, media_type
        key = digest(str(path), file_stamp(path), span)
        target = self._scratch / f"{key}.webm"
        with self._locks.setdefault(key, threading.Lock()):
            if not target.exists():
                self._convert(path, span, target)
        return target, "video/webm"

    def _convert(self, path: Path, span: list[float] | None, target: Path) -> None:
        if span and not 0 <= span[0] < span[1] <= span[0] + MAX_CLIP_S:
            check_span(path, span)
        sound = read_sound(path, span)
        unfinished = self._scratch / "unfinished" / target.name
        unfinished.parent.mkdir(exist_ok=True)
        write_clip(unfinished, _small_frames(path, span), sound.wave, sound.start_s)
        if not unfinished.exists():
            raise ClipError("it has no sound or picture at that time")
        with self._locks.setdefault("", threading.Lock()):
            for old in sorted(self._scratch.glob("*.webm"), key=os.path.getmtime)[:-CONVERSIONS_KEPT]:
                old.unlink()
            unfinished.replace(target)
