"""Pitch, loudness, voicing, rate and pauses, by Praat. Relative values refer to the clip, and never to a speaker."""

import numpy as np
from scipy import ndimage, signal

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech import SpeechEncoder
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.messages.errors import MissingExtraError
from pipeline.runtime.batching import Engine

ACCEPTS = ()

HOP = 320
FRAME_S = HOP / SAMPLE_RATE
MARGIN_S = 0.1  # of silence on each side, so that Praat's windows cover the whole sound
PITCH_RANGE_HZ = (65, 600)
ZERO_PITCH_HZ = 100
QUIET_DB = 25  # below the loud parts
PAUSE_S = 0.15  # at least
SYLLABLE_DB = 2  # by which a syllable's peak stands out
RATE_WINDOW_S = 1.0


def contours(wave: np.ndarray) -> dict[str, np.ndarray]:
    """Measures each frame's `pitch_hz` (NaN where it is unvoiced), `voicing` from 0 to 1, and `loudness_db`."""
    try:
        import parselmouth
    except ImportError as error:
        raise MissingExtraError("Pitch and loudness need Praat. Run `pip install praat-parselmouth`.") from error
    padded = np.pad(wave.astype(float), round(MARGIN_S * SAMPLE_RATE))
    sound = parselmouth.Sound(padded, SAMPLE_RATE, start_time=-MARGIN_S)
    times = (np.arange(len(wave) // HOP) + 0.5) * FRAME_S
    lowest, highest = PITCH_RANGE_HZ
    pitch = sound.to_pitch_ac(FRAME_S / 2, pitch_floor=lowest, pitch_ceiling=highest)
    nearest = pitch.selected_array[np.interp(times, pitch.xs(), np.arange(len(pitch))).round().astype(int)]
    intensity = sound.to_intensity(time_step=FRAME_S / 2)
    return {
        "pitch_hz": np.where(nearest["frequency"] > 0, nearest["frequency"], np.nan),
        "voicing": np.where(nearest["frequency"] > 0, nearest["strength"], 0),
        "loudness_db": np.interp(times, intensity.xs(), intensity.values[0].clip(0)),
    }


def _pitch(hertz: np.ndarray) -> list[np.ndarray]:
    """Returns the pitch in semitones, joined across unvoiced frames: as it is, about its median, and its slope."""
    voiced = np.flatnonzero(~np.isnan(hertz))
    if not len(voiced):
        return [np.zeros(len(hertz))] * 3
    semitones = np.interp(np.arange(len(hertz)), voiced, 12 * np.log2(hertz[voiced] / ZERO_PITCH_HZ))
    return [semitones, semitones - np.median(semitones[voiced]), np.diff(semitones, prepend=semitones[0])]


def _syllables_per_second(loudness: np.ndarray, spoken: np.ndarray) -> np.ndarray:
    peaks = np.zeros(len(loudness))
    peaks[signal.find_peaks(loudness, prominence=SYLLABLE_DB)[0]] = 1 / FRAME_S
    return ndimage.uniform_filter1d(peaks * spoken, round(RATE_WINDOW_S / FRAME_S))


def _pauses_s(quiet: np.ndarray) -> np.ndarray:
    """Returns the length of the pause that each frame is in."""
    runs, _ = ndimage.label(quiet)
    lengths = np.bincount(runs)[runs] * quiet * FRAME_S
    return np.where(lengths >= PAUSE_S, lengths, 0)


class Prosody(SpeechEncoder):
    hop = receptive = HOP

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        hertz, voicing, loudness = contours(wave).values()
        relative = loudness - np.percentile(loudness, 95)
        quiet = relative < -QUIET_DB
        rate = _syllables_per_second(loudness, (voicing > 0) & ~quiet)
        return np.stack([*_pitch(hertz), voicing, loudness, relative, rate, _pauses_s(quiet)], 1)


def load(recipe: Recipe, engine: Engine) -> SpeechEncoder:
    engine.keep_fp32()
    return Prosody()
