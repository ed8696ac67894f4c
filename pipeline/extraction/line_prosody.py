"""The pitch, loudness and timing of each line, as a phonetician would measure them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech.prosody import FRAME_S, HOP, PAUSE_S, ZERO_PITCH_HZ, contours
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.cached import Extraction
from pipeline.extraction.extractor import Extractor, Item, Result, make_recipe, usable_clips
from pipeline.extraction.speech import frame_centres
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound, read_sound
from pipeline.runtime.executor import Piece
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_words
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

SILENT_DB = 20  # below the median of the voice, which one loud word hardly moves
SYLLABLE_FRAMES = 11
FEWEST_VOICED = 3  # frames


class Measure(NamedTuple):
    title: str
    unit: str
    part: str  # of the voice; empty for a measure that depends on several
    audible: float  # roughly the least difference that a listener notices


MEASURES = {
    "pitch_level": Measure("Pitch level", "semitones", "pitch", 0.3),
    "pitch_range": Measure("Pitch range", "semitones", "pitch", 0.5),
    "pitch_peak": Measure("Pitch peak", "semitones", "pitch", 0.5),
    "pitch_rise": Measure("Pitch rise", "semitones", "pitch", 0.5),
    "loudness_level": Measure("Loudness level", "dB", "loudness", 1),
    "loudness_range": Measure("Loudness range", "dB", "loudness", 1),
    "loudness_peak": Measure("Loudness peak", "dB", "loudness", 1),
    "loudness_rise": Measure("Loudness rise", "dB", "loudness", 1),
    "rate": Measure("Rate", "words a second", "timing", 0.15),
    "pauses": Measure("Number of pauses", "pauses", "timing", 0.25),
    "pause_s": Measure("Time in pauses", "s", "timing", 0.05),
    "longest_word_s": Measure("Longest word", "s", "timing", 0.03),
    "stressed_word_s": Measure("Stressed word", "s", "", 0.03),
}


@dataclass(frozen=True)
class SpokenLine:
    clip: Item
    key: str  # of its recording
    span: list[float] | None  # of the line within the clip, if that is known
    word_count: int
    word_times: list[list[float]]  # the start, the end and the letters of each aligned word of the clip
    letters: int  # of all words of the clip


def spoken_lines(
    samples: Sequence[Sample], dataset: Dataset, workspace: Workspace, weak_alignment: float
) -> dict[str, SpokenLine]:
    """Returns the lines that have a clip, by id. If most transcripts fit their sound badly, no word time is used."""
    words = defaultdict(list)
    for word in read_words(workspace.features):
        words[word.id].append(word)
    fits = [word.fit for own in words.values() for word in own if word.fit is not None and word.part == "utterance"]
    is_trusted = not fits or np.median(fits) >= weak_alignment
    lines = {}
    for recording, clip in usable_clips(samples, dataset, workspace.raw):
        if recording.part in ("utterance", "both"):
            own = [words[recording.id][word.index] for word in recording.words]
            said = [word for word in own if word.method != "unspoken"]
            timed = [word for word in said if word.method == "ctc" and (is_trusted or recording.part == "both")]
            times = [[word.start_s or 0.0, word.end_s or 0.0, len(word.word)] for word in timed]
            of_line = [row for row, word in zip(times, timed, strict=True) if word.part == "utterance"]
            lines[recording.id] = SpokenLine(
                clip=clip,
                key=recording.key,
                span=[of_line[0][0], of_line[-1][1]] if of_line else None,
                word_count=sum(word.part == "utterance" for word in said),
                word_times=times,
                letters=sum(len(word.word) for word in said),
            )
    return lines


def sound_of(item: Item) -> Sound:
    """Decodes the `span` of an item's clip, or all of it if that is None."""
    assert item.clip
    sound = read_sound(item.clip, item.cut)
    if not item.inputs["span"]:
        return sound
    first, last = (max(0, round((edge - sound.start_s) * SAMPLE_RATE)) for edge in item.inputs["span"])
    return Sound(sound.wave[first:last], sound.start_s + first / SAMPLE_RATE, sound.clip_s)


def timed_contours(sound: Sound) -> Arrays:
    return contours(sound.wave) | {"times": frame_centres(HOP, sound.start_s, len(sound.wave) // HOP)}


def _read_contours(item: Item, _recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    yield Piece(None, note=timed_contours(sound_of(item)))


def _as_result(_item: Item, notes: list[Arrays], _outputs: list[None]) -> Result:
    return Result(notes[0])


CONTOURS = Extractor("contours", _read_contours, None, _as_result, workers_from=400)


def _in_words(times: np.ndarray, word_times: Sequence[Sequence[float]]) -> np.ndarray:
    """Says for each word which frames it has. Without word times, the line counts as one word."""
    return np.array([(times >= start) & (times < end) for start, end, _ in word_times] or [np.ones(len(times), bool)])


def pause_numbers(heard: Arrays, word_times: Sequence[Sequence[float]]) -> np.ndarray:
    """Numbers the runs of frames that are silent or between words for `PAUSE_S` or more. Speech has the number 0."""
    loudness = heard["loudness_db"]
    voiced = ~np.isnan(heard["pitch_hz"])
    silent = ~voiced & (loudness < (np.median(loudness[voiced]) if voiced.any() else 0) - SILENT_DB)
    runs, _ = ndimage.label(silent | ~_in_words(heard["times"], word_times).any(0))
    return runs * (np.bincount(runs)[runs] * FRAME_S >= PAUSE_S)


def syllable_loudness(heard: Arrays) -> np.ndarray:
    """Returns the loudness of the syllable around each frame, without the dips at its edges that pauses deepen."""
    return ndimage.maximum_filter1d(heard["loudness_db"], SYLLABLE_FRAMES)


def _shape(name: str, contour: np.ndarray) -> dict[str, float]:
    first, _, last = map(np.median, np.array_split(contour, 3))
    low, level, high, peak = np.percentile(contour, [5, 50, 95, 98])
    shape = {"level": level, "range": high - low, "peak": peak - level, "rise": last - first}
    return {f"{name}_{aspect}": value for aspect, value in shape.items()}


def measures(heard: Arrays, line: SpokenLine) -> dict[str, float]:
    """Returns those of `MEASURES` that a line has. The stressed word is the one whose pitch and loudness peak most."""
    if not len(heard["times"]):
        return {}
    pauses = pause_numbers(heard, line.word_times)
    voiced = ~np.isnan(heard["pitch_hz"]) & (pauses == 0)
    if voiced.sum() < FEWEST_VOICED:
        return {}
    pitch = 12 * np.log2(heard["pitch_hz"][voiced] / ZERO_PITCH_HZ)
    loudness = syllable_loudness(heard)[voiced]
    inner = pauses[~np.isin(pauses, [0, pauses[0], pauses[-1]])]
    found = _shape("pitch", pitch) | _shape("loudness", loudness)
    found |= {"rate": line.word_count / (FRAME_S * np.sum(pauses == 0))}
    found |= {"pauses": len(set(inner)), "pause_s": FRAME_S * len(inner)}
    if line.word_times:
        prominence = sum((contour - contour.mean()) / max(contour.std(), 1e-6) for contour in (pitch, loudness))
        in_words = _in_words(heard["times"], line.word_times)
        peaks = np.where(in_words[:, voiced], prominence, -np.inf).max(1)
        lengths = np.array([end - start for start, end, _ in line.word_times])
        found |= {"longest_word_s": lengths[in_words.any(1)].max(initial=0), "stressed_word_s": lengths[peaks.argmax()]}
    return found


def line_measures(lines: dict[str, SpokenLine], runtime: Runtime, workspace: Workspace) -> dict[str, dict[str, float]]:
    """Measures each line through the cache, at the level of its file. A clip that cannot be decoded has no measure."""
    recipe = make_recipe("audio.encoder", resolve("prosody", workspace.root, "audio.encoder"), {}, runtime.without_int8)
    items = {id_: line.clip.with_inputs(span=line.span) for id_, line in lines.items()}
    done = Extraction(CONTOURS, recipe, workspace).completed(list(items.values()), "pitch and loudness")
    done.remember()
    heard = {id_: done.result(item)[0] for id_, item in items.items()}
    return {id_: measures(heard[id_], line) for id_, line in lines.items() if heard[id_]}
