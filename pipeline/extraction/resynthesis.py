"""A line's speech features after Praat has resynthesised it with one part of the voice taken out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import ndimage, signal

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech.prosody import FRAME_S, HOP, PITCH_RANGE_HZ
from pipeline.extraction.extractor import Extractor, Item, Result
from pipeline.extraction.line_prosody import SpokenLine, pause_numbers, sound_of, syllable_loudness, timed_contours
from pipeline.extraction.settings import Audio
from pipeline.extraction.speech import encode_sounds, side_by_side, speech_encoders
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound, at_standard_level
from pipeline.runtime.executor import Piece
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

UNCHANGED = "unchanged"
CHANGES = (UNCHANGED, "flat_pitch", "flat_loudness", "flat_timing", "no_words")
SHORTEST_S = 0.1  # that Praat can analyse; a shorter sound stays as it is
LETTER_S = 0.065
MOST_STRETCH = 3  # that Praat's overlap-add can do
PAUSE_STRETCH = 0.05
MOST_GAIN_DB = 20
WORDS_ABOVE_HZ = 400

Warp = tuple[np.ndarray, np.ndarray]  # times in the new sound, and the same moments in the old one


def _even_stretches(heard: Arrays, inputs: Json) -> np.ndarray:
    """Returns how much to stretch each frame so that the pauses go, and each word lasts as its letters say."""
    spoken = pause_numbers(heard, inputs["word_times"]) == 0
    stretches = np.full(len(spoken), PAUSE_STRETCH)
    for start, end, letters in inputs["word_times"] or [[0, np.inf, inputs["letters"]]]:
        frames = spoken & (heard["times"] >= start) & (heard["times"] < end)
        stretch = letters * LETTER_S / (FRAME_S * max(frames.sum(), 1))
        stretches[frames] = np.clip(stretch, 1 / MOST_STRETCH, MOST_STRETCH)
    return stretches


def _at_even_loudness(wave: np.ndarray, heard: Arrays) -> np.ndarray:
    """Brings every syllable to one loudness. Between voiced frames the gain is interpolated, so pauses stay quiet."""
    voiced = np.flatnonzero(~np.isnan(heard["pitch_hz"]))
    if not len(voiced):
        return wave
    loudness = syllable_loudness(heard)[voiced]
    gains_db = np.interp(np.arange(len(heard["times"])), voiced, np.median(loudness) - loudness)
    gains = 10 ** (ndimage.uniform_filter1d(gains_db, 3).clip(-MOST_GAIN_DB, MOST_GAIN_DB) / 20)
    return at_standard_level(wave * np.interp(np.arange(len(wave)) / HOP - 0.5, np.arange(len(gains)), gains))


def resynthesised(sound: Sound, inputs: Json) -> tuple[Sound, Warp]:
    """Makes the item's `change`. Each sound goes through Praat's overlap-add, so that all have its artefacts."""
    heard = timed_contours(sound)
    from parselmouth import Sound as PraatSound  # whose absence the line above has explained
    from parselmouth.praat import call, run

    edges = FRAME_S * np.arange(len(heard["times"]) + 1)
    new_edges = edges
    wave = sound.wave
    change = inputs["change"]
    if len(wave) >= SHORTEST_S * SAMPLE_RATE and wave.any():
        end_s = len(wave) / SAMPLE_RATE
        manipulation = call(PraatSound(wave.astype(float), SAMPLE_RATE), "To Manipulation", 0.01, *PITCH_RANGE_HZ)
        durations = call("Create DurationTier", "durations", 0, end_s)
        stretches = _even_stretches(heard, inputs) if change == "flat_timing" else np.ones(len(edges) - 1)
        for time_s, stretch in zip(edges[:-1] + FRAME_S / 2, stretches, strict=True):
            call(durations, "Add point", time_s, stretch)
        call([manipulation, durations], "Replace duration tier")
        new_edges = FRAME_S * np.r_[0, stretches.cumsum()]
        if change == "flat_pitch":
            pitch = call("Create PitchTier", "pitch", 0, end_s)
            call(pitch, "Add point", 0, inputs["pitch_hz"])
            call([manipulation, pitch], "Replace pitch tier")
        run("random_initializeWithSeedUnsafelyButPredictably (0)")  # it cuts voiceless sound into random pieces
        wave = call(manipulation, "Get resynthesis (overlap-add)").values[0]
        if change == "flat_loudness":
            wave = _at_even_loudness(wave, heard)
        if change == "no_words":
            wave = signal.sosfilt(signal.butter(10, WORDS_ABOVE_HZ, fs=SAMPLE_RATE, output="sos"), wave)
    return replace(sound, wave=wave.astype(np.float32)), (sound.start_s + new_edges, sound.start_s + edges)


def _resynthesise(item: Item, _recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    sound, warp = resynthesised(sound_of(item), item.inputs)
    yield Piece((sound, None), note=warp)


def _at_old_times(_item: Item, warps: list[Warp], encoded: list[Result]) -> Result:
    """Gives each frame the time that its sound had before, so that the words' times still hold."""
    arrays = encoded[0].arrays
    return Result(arrays | {"times": np.interp(arrays["times"], *warps[0])})


RESYNTHESIS = Extractor("resynthesis", _resynthesise, encode_sounds, _at_old_times)


def resynthesised_frames(
    change: str,
    lines: Mapping[str, SpokenLine],
    pitch_hz: Mapping[str, float],
    audio: Audio,
    runtime: Runtime,
    workspace: Workspace,
) -> Iterator[tuple[str, Arrays]]:
    """Yields the id of each line that has features, with the `frames` and `times` that it has after one of `CHANGES`.

    `pitch_hz` is what each line's pitch is flattened to.
    """
    stored = Store(workspace.features / "audio")
    items = {}
    for id_, line in lines.items():
        if line.key in stored:
            needs: dict[str, Json] = {
                "flat_pitch": {"pitch_hz": pitch_hz[id_]},
                "flat_timing": {"word_times": line.word_times, "letters": line.letters},
            }
            span = stored.read(line.key, ["span"])["span"].tolist()
            items[id_] = line.clip.with_inputs(span=span, change=change, **needs.get(change, {}))
    encoders = [
        replace(encoder, extractor=RESYNTHESIS).completed(list(items.values()), change.replace("_", " "))
        for encoder in speech_encoders(audio, runtime.without_int8, workspace)
    ]
    for encoder in encoders:
        encoder.remember()
    for id_, item in items.items():
        if all(encoded := [encoder.result(item)[0] for encoder in encoders]):
            yield id_, reduce(side_by_side, encoded)
