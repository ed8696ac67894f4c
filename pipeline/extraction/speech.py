"""The sound of a clip: each word's time, and the speech encoders' frames.

Sounds are never padded into a batch, since Wav2Vec2's first layer normalises over the whole input, padding included.
A window of a few seconds already fills the matrix kernels.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech import Aligner, SpeechEncoder
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.cached import Extraction
from pipeline.extraction.extractor import ClipItem, Extractor, Item, Loaded, Result, ResultInfo, load, make_recipe
from pipeline.extraction.settings import Audio
from pipeline.extraction.spoken_forms import Alphabet
from pipeline.extraction.stage_log import StageLog
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound, at_standard_level, read_sound
from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.executor import Piece
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import ClipTiming, TranscriptWord, WordTiming
from pipeline.schema.sample import Sample
from pipeline.schema.upgrade import EXTRACTION_BEFORE
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

WHISPER = "pipeline.encoders.speech.whisper"
OVERLAP_S = 1.0  # of each window's edge, heard for context and not kept
SILENCE = 1e-4  # peak amplitude
QUIETEST_DB = -40  # these three are for the sound around the line
LOUD_DB = -15
LOUDNESS_STEP_S = 0.05

ModelPass = Callable[[np.ndarray], np.ndarray]  # a wave -> a row for each frame
Timings = dict[str, list[WordTiming]]  # by `Recording.key`


def frame_count(encoder: SpeechEncoder, wave: np.ndarray) -> int:
    """Returns how many frames the encoder gives for a wave, or 0 for silence."""
    if len(wave) < encoder.receptive or np.abs(wave).max() < SILENCE:
        return 0
    return (len(wave) - encoder.receptive) // encoder.hop + 1


def frame_centres(hop: int, start_s: float, count: int) -> np.ndarray:
    return start_s + (np.arange(count) + 0.5) * (hop / SAMPLE_RATE)


def in_windows(loaded: Loaded[SpeechEncoder], model_pass: ModelPass, wave: np.ndarray) -> np.ndarray:
    """Runs the model over overlapping windows of at most `audio.window_s`, and joins their frames."""
    encoder = loaded.encoder
    frame_s = encoder.hop / SAMPLE_RATE
    frames = frame_count(encoder, wave)
    window = round(min(loaded.recipe.settings["window_s"], encoder.longest_s) / frame_s)
    if frames <= window:
        return model_pass(wave)[:frames]
    overlap = min(round(OVERLAP_S / frame_s), window // 4)
    kept = math.ceil(frames / math.ceil(frames / (window - 2 * overlap)))
    pieces = []
    for start in range(0, frames, kept):
        first = max(start - overlap, 0)
        last = min(start + kept + overlap, frames)
        output = model_pass(wave[first * encoder.hop : (last - 1) * encoder.hop + encoder.receptive])
        pieces.append(output[start - first : last - first][:kept])
    return np.concatenate(pieces)


def _levelled(wave: np.ndarray, recipe: Recipe) -> np.ndarray:
    return wave if recipe.settings["absolute_levels"] else at_standard_level(wave)


def encode(loaded: Loaded[SpeechEncoder], sound: Sound, span: Sequence[float] | None) -> Result:
    """Encodes a sound, or a `span` of it on its own, since every frame hears its whole window, laugh included."""
    encoder = loaded.encoder
    wave = sound.wave
    start_s = sound.start_s
    if span:
        first, last = (round((edge - start_s) * SAMPLE_RATE) for edge in span)
        wave = wave[first : max(first, last - encoder.hop) + encoder.receptive]
        start_s = span[0]
    wave = _levelled(wave, loaded.recipe)
    if count := frame_count(encoder, wave):
        features = in_windows(loaded, encoder, wave)
    else:
        features = encoder(np.zeros(max(SAMPLE_RATE, encoder.receptive), np.float32))[:0]  # for the width
    return Result({"frames": loaded.stored(features, count), "times": frame_centres(encoder.hop, start_s, count)})


def read_span(item: Item, _recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    assert item.clip
    yield Piece((read_sound(item.clip, item.cut), item.inputs["span"]))


def encode_sounds(loaded: Loaded[SpeechEncoder], batch: list[tuple[Sound, list[float] | None]]) -> list[Result]:
    return [encode(loaded, sound, span) for sound, span in batch]


def only_output(_item: Item, _notes: list[None], outputs: list[Result]) -> Result:
    return outputs[0]


FRAMES = Extractor("audio", read_span, encode_sounds, only_output)


@dataclass(frozen=True)
class Letters:
    """What the aligner hears in a sound."""

    log_probs: np.ndarray  # frames x letters; no frames for silence
    alphabet: Alphabet
    hop: int  # samples from one frame to the next


@cache
def _alphabet(recipe: Recipe) -> Alphabet:
    model = load(recipe).encoder
    alphabet = Alphabet(*model.alphabet()) if isinstance(model, Aligner) else Alphabet({}, 0)
    if not any(len(letter) == 1 and letter.isalpha() for letter in alphabet.numbers):
        raise DeadpanError(
            f"{recipe.weights.name} cannot time the words: it has no CTC head that spells letters. "
            "Set audio.aligner to a model that has one, like facebook/wav2vec2-base-960h."
        )
    return alphabet


def read_whole(item: Item, recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    assert item.clip
    sound = read_sound(item.clip, item.cut)
    sound = replace(sound, wave=_levelled(sound.wave, recipe))
    yield Piece(sound, note=sound)


def letter_probabilities(loaded: Loaded[Any], sounds: list[Sound]) -> list[Letters]:
    alphabet = _alphabet(loaded.recipe)
    model = loaded.encoder

    def heard(wave: np.ndarray) -> np.ndarray:
        return (
            in_windows(loaded, lambda window: model.spell(window)[1], wave) if frame_count(model, wave) else np.zeros(0)
        )

    return [Letters(heard(sound.wave), alphabet, model.hop) for sound in sounds]


def time_words(sound: Sound, letters: Letters, words: list[str], second_part: int = 0) -> ClipTiming:
    from pipeline.extraction.word_times import align_words, spread_evenly  # which import PyTorch

    if not len(letters.log_probs):
        return ClipTiming(spread_evenly(words, 0.0, sound.clip_s), None, sound.clip_s)
    frame_s = letters.hop / SAMPLE_RATE
    return ClipTiming(
        *align_words(words, sound, letters.log_probs, letters.alphabet, frame_s, second_part), sound.clip_s
    )


def surrounding_sound(sound: Sound, speech: list[float]) -> np.ndarray:
    """Describes the sound before and after the spoken line, where a sitcom's laugh is.

    Each gets a row: its seconds, those of them that are loud, and its level in dB, relative to the line's.
    """
    first, last = (round((edge - sound.start_s) * SAMPLE_RATE) for edge in speech)
    before, line, after = np.split(np.square(sound.wave, dtype=float), [first, last])
    step = round(LOUDNESS_STEP_S * SAMPLE_RATE)
    level = max(line.mean(), 1e-12)
    rows = []
    for power in (before, after):
        steps = power[: len(power) // step * step].reshape(-1, step).mean(1) / level
        decibels = 10 * np.log10(max(steps.sum() / max(len(steps), 1), 10 ** (QUIETEST_DB / 10)))
        rows.append([len(power) / SAMPLE_RATE, LOUDNESS_STEP_S * np.sum(steps > 10 ** (LOUD_DB / 10)), decibels])
    return np.array(rows)


def align_transcript(item: Item, sounds: list[Sound], outputs: list[Letters]) -> Result:
    (sound,), (letters,) = sounds, outputs
    timing = time_words(sound, letters, item.inputs["words"], item.inputs.get("second_part", 0))
    arrays = {
        "times": frame_centres(letters.hop, sound.start_s, len(letters.log_probs)),
        "outside": surrounding_sound(sound, timing.speech) if timing.speech else np.zeros((0, 3)),
    }
    words = [asdict(word) for word in timing.words]
    return Result(arrays, ResultInfo(words=words, speech=timing.speech, clip_s=timing.clip_s))


WORD_TIMES = Extractor("words", read_whole, letter_probabilities, align_transcript)


@dataclass(frozen=True)
class ClipSpeech:
    key: str
    arrays: Arrays  # `frames`, their `times`, the `span` that later stages may use, and the sound `outside` the line
    words: list[WordTiming]


def speech_encoders(audio: Audio, runtime: Runtime, workspace: Workspace) -> Iterator[Extraction]:
    for param, name, layers in (
        ("audio.encoder", audio.encoder, audio.layers),
        ("audio.second_encoder", audio.second_encoder, audio.second_layers),
    ):
        if name:
            settings = {"layers": layers} | audio.model_dump(include={"window_s", "trim_to_speech", "absolute_levels"})
            recipe = make_recipe(param, resolve(name, workspace.root, param), settings, runtime)
            if recipe.family == WHISPER and not audio.pad_whisper:
                recipe = replace(recipe, settings=settings | {"unpadded": True})
            yield Extraction(FRAMES, recipe, workspace)


def _aligner(audio: Audio, runtime: Runtime, workspace: Workspace, encoders: list[Extraction]) -> Extraction:
    """Sets up the aligner. Where it is one of the encoders too, that model is loaded once and serves both."""
    param = "audio.aligner" if audio.aligner else "audio.encoder"
    weights = resolve(audio.aligner or audio.encoder, workspace.root, param)
    recipe = make_recipe("audio.aligner", weights, audio.model_dump(include={"window_s", "absolute_levels"}), runtime)
    recipes = (encoder.recipe for encoder in encoders)
    same = [own for own in recipes if (own.family, own.weights.revision) == (recipe.family, weights.revision)]
    return Extraction(WORD_TIMES, recipe, workspace, loaded_as=same[0] if same else None)


def features_item(clip: Item, timing: ClipTiming, trim: bool) -> Item:
    """Returns what the speech encoder hears of a clip, which depends on the transcript only if it is trimmed."""
    sound = {name: value for name, value in clip.inputs.items() if name not in ("words", "second_part")}
    return Item(sound | {"span": timing.speech if trim else None}, clip.clip)


def _with_transcript(clip: ClipItem) -> Item:
    words = clip.recording.words
    item = clip.item.with_inputs(words=[word.text for word in words])
    if clip.recording.part == "both":
        return item.with_inputs(second_part=sum(word.part == "context" for word in words))
    return item


def side_by_side(first: Arrays, second: Arrays) -> Arrays:
    """Puts the nearest frame of the second encoder beside each frame of the first."""
    added = np.zeros((len(first["times"]), second["frames"].shape[1]), second["frames"].dtype)
    if len(times := second["times"]):
        nearest = np.interp(first["times"], times, np.arange(len(times))).round().astype(int)
        added = second["frames"][nearest]
    return first | {"frames": np.hstack([first["frames"], added])}


def extract_speech(
    clips: list[ClipItem],
    audio: Audio,
    runtime: Runtime,
    workspace: Workspace,
    with_features: bool,
    log: StageLog,
) -> Iterator[ClipSpeech]:
    """Yields the words' times and the features of each clip that decodes."""
    if not clips:
        return
    encoders = list(speech_encoders(audio, runtime.without_int8, workspace)) if with_features else []
    items = [_with_transcript(clip) for clip in clips]
    aligner = log.completed(_aligner(audio, runtime.without_int8, workspace, encoders), items, "word times")
    if aligner.provenance:  # absent clips may have the features of a release that lacked this setting
        before = EXTRACTION_BEFORE["audio"]["absolute_levels"]
        log.as_stored["audio"] = {"absolute_levels": aligner.provenance.params.get("audio.absolute_levels", before)}

    validate_timing = TypeAdapter(ClipTiming).validate_python
    aligned = []
    sounds = []
    for (recording, _), item in zip(clips, items, strict=True):
        arrays, meta = log.read(aligner, item)
        if not log.failed(recording, meta):
            timing = validate_timing(meta)
            aligned.append((recording, arrays, timing))
            sounds.append(features_item(item, timing, audio.trim_to_speech))

    encoders = [log.completed(encoder, sounds, "speech") for encoder in encoders]
    for (recording, arrays, timing), sound in zip(aligned, sounds, strict=True):
        encoded = [log.read(encoder, sound) for encoder in encoders]
        if any(log.failed(recording, meta) for _, meta in encoded):
            continue
        features = reduce(side_by_side, (frames for frames, _ in encoded)) if encoded else {}
        span = np.array(sound.inputs["span"] or [0.0, timing.clip_s])
        stored = arrays | features | {"span": span}
        yield ClipSpeech(recording.key, dict(sorted(stored.items())), timing.words)


def warn_of_even_words(timings: Timings) -> None:
    if spread := [key for key, words in timings.items() if words[0].method == "even"]:
        warn(
            f"the words of {len(spread)} of {len(timings)} clips, like {spread[0]}, are only spread evenly: the sound "
            "is absent or too short, or the aligner cannot spell the text. For another script, set audio.aligner to a "
            "CTC model of that language."
        )


def transcript_words(samples: Iterable[Sample], timings: Timings, released: bool) -> Iterator[TranscriptWord]:
    untimed = WordTiming(method="released" if released else "none")
    for recording in (recording for sample in samples for recording in sample.recordings()):
        times = timings.get(recording.key, [untimed] * len(recording.words))
        for word, timing in zip(recording.words, times, strict=True):
            yield TranscriptWord(
                id=recording.id, part=word.part, turn=word.turn, word_index=word.index, word=word.text, **vars(timing)
            )
