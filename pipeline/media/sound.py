"""The sound of a clip, or of a span of it, as mono at 16 kHz. Times count from the start of the span."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from pipeline.media.decoding import LEAD_S, SAMPLE_RATE, Span, Timed, decoded, sound_stream
from pipeline.media.probing import probe

GAP_S = 0.03  # a longer jump in the timestamps is filled with silence
CANCELLED = 0.05  # of two channels' power that is left in their mean; unrelated ones leave half
GATHERED_SAMPLES = 1 << 15  # that are resampled in one call
STANDARD_RMS = 0.05  # of full scale: -26 dB, the usual level of recorded speech
FAINTEST_PEAK = 1e-7  # under one step of 24-bit sound; lossy codecs decode silence to less
DITHER_PEAK = 1e-4  # three steps of 16-bit sound
NORMALISED_MIX = {"rematrix_maxval": "1"}  # for floats, FFmpeg would let loudness grow with the number of channels


@dataclass(frozen=True)
class Sound:
    wave: np.ndarray  # mono; empty if the clip has no audio track
    start_s: float
    clip_s: float


def at_standard_level(wave: np.ndarray) -> np.ndarray:
    """Scales a wave to `STANDARD_RMS`, so that neither a file's gain nor its downmix shows. Silence stays silent."""
    if not len(wave) or np.abs(wave).max() < FAINTEST_PEAK:
        return np.zeros_like(wave)
    rms = np.sqrt(np.square(wave, dtype=float).mean())
    return (wave * (STANDARD_RMS / rms)).astype(np.float32)


class _Mixer:
    """Resamples frames whose rate or channels may change. It mixes the channels, or keeps only one."""

    def __init__(self, channel: int | None) -> None:
        self._channel = channel
        self._source = ("", "", 0)
        self._resampler = av.AudioResampler()
        self._gathered = av.AudioFifo()
        self._powers = np.zeros(3)  # of stereo: left, right, and their mean
        self.is_16_bit = False

    def _waves(self, frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        for piece in self._resampler.resample(frame):
            channels = piece.to_ndarray()
            yield channels[min(self._channel or 0, len(channels) - 1)]

    def _measure(self, frame: av.AudioFrame) -> None:
        samples = frame.to_ndarray() if frame.format.is_planar else frame.to_ndarray().reshape(-1, 2).T
        rows = samples.astype(np.float64) - (128 if samples.dtype == np.uint8 else 0)
        self._powers += np.square([*rows, rows.mean(0)]).sum(1)

    def so_far(self) -> Iterator[np.ndarray]:
        """Yields the mono samples that the frames gathered so far complete."""
        if frame := self._gathered.read():
            if frame.layout.nb_channels == 2:
                self._measure(frame)
            yield from self._waves(frame)

    def rest(self) -> Iterator[np.ndarray]:
        yield from self.so_far()
        yield from self._waves(None)

    def add(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        """Gathers a frame, and yields mono samples now and then. A call for each would take longer than decoding."""
        if (source := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._source:
            yield from self.rest()
            layout = "mono" if self._channel is None else frame.layout
            self._source = source
            self.is_16_bit = frame.format.bits == 16
            self._resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE, options=NORMALISED_MIX)
            self._gathered = av.AudioFifo()
        frame.pts = None  # the queue would refuse a gap
        self._gathered.write(frame)
        if self._gathered.samples >= GATHERED_SAMPLES:
            yield from self.so_far()

    def better_channel(self) -> int | None:
        """Returns the louder of two channels that cancel each other in their mix, or None if the mix will do."""
        *channels, mixed = self._powers
        return int(np.argmax(channels)) if mixed < CANCELLED * np.mean(channels) else None


def _joined(frames: Timed, span: Span, longest_gap_s: float, mixer: _Mixer) -> tuple[np.ndarray, float]:
    """Joins the frames into a wave that covers the span, and returns it with the time of its start."""
    pieces = [np.zeros(0, np.float32)]
    start_s = None
    end_s = 0.0
    for stamp, frame in frames:
        time_s = end_s if stamp is None else stamp
        length_s = frame.samples / frame.sample_rate
        if time_s > span[1] + LEAD_S:
            break
        if start_s is None:
            end_s = max(time_s, 0.0)
            start_s = end_s if time_s + length_s > span[0] - LEAD_S else None
        if GAP_S < time_s - end_s < longest_gap_s:
            pieces += mixer.so_far()
            pieces.append(np.zeros(round((time_s - end_s) * SAMPLE_RATE), np.float32))
            end_s = time_s
        end_s += length_s
        if start_s is not None:
            pieces += mixer.add(frame)
    return np.nan_to_num(np.concatenate([*pieces, *mixer.rest()]), posinf=0, neginf=0), start_s or 0.0


def read_sound(path: Path, span: Span | None = None) -> Sound:
    """Decodes the sound at the file's own level. A 16-bit file that holds only dither reads as silence."""
    clip_s = span[1] - span[0] if span else probe(path)
    first_s, last_s = span or (0.0, math.inf)

    def read(mixer: _Mixer) -> tuple[np.ndarray, float]:
        with decoded(path, sound_stream, first_s) as (_, frames):
            return _joined(frames, (first_s, last_s), clip_s + 2 * LEAD_S, mixer)

    wave, start_s = read(mixed := _Mixer(None))
    if (channel := mixed.better_channel()) is not None:
        wave, start_s = read(_Mixer(channel))
    if span:
        first, last = (max(0, round((edge - start_s) * SAMPLE_RATE)) for edge in span)
        wave = wave[first:last]
    if mixed.is_16_bit and np.abs(wave).max(initial=0) < DITHER_PEAK:
        wave = np.zeros_like(wave)
    return Sound(wave, max(0.0, start_s - first_s) if len(wave) else 0.0, clip_s)
