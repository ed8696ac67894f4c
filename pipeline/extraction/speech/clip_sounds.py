"""The sound of a dataset's clips, through the cache: each word's time, and the speech encoders' frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from pydantic import TypeAdapter

from pipeline.cache.entries import Cache
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.clip_items import ClipItem
from pipeline.extraction.extractor import Extractor, make_recipe
from pipeline.extraction.items import Item
from pipeline.extraction.provenance import Provenance
from pipeline.extraction.speech.audio_params import Audio
from pipeline.extraction.speech.trimming import features_item
from pipeline.messages.errors import warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import ClipTiming, TranscriptWord, WordTiming
from pipeline.schema.sample import Sample
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

ALIGNER = "pipeline.extraction.speech.ctc_pass"
ENCODER = "pipeline.extraction.speech.frame_features"
WHISPER = "pipeline.encoders.speech.whisper"

Timings = dict[str, list[WordTiming]]  # by `Recording.key`


@dataclass(frozen=True)
class ClipSpeech:
    key: str
    arrays: Arrays  # `frames`, their `times`, the `span` that later stages may use, and the sound `outside` the line
    words: list[WordTiming]


def _encoders(audio: Audio, runtime: Runtime, workspace: Workspace) -> Iterator[Extractor]:
    for param, name, layers in (
        ("audio.encoder", audio.encoder, audio.layers),
        ("audio.second_encoder", audio.second_encoder, audio.second_layers),
    ):
        if name:
            settings = {"layers": layers} | audio.model_dump(include={"window_s", "trim_to_speech"})
            recipe = make_recipe(param, resolve(name, workspace.root, param), settings, runtime)
            if recipe.family == WHISPER and not audio.pad_whisper:
                recipe = replace(recipe, settings=settings | {"unpadded": True})
            yield Extractor(ENCODER, recipe, Cache.of(workspace, "audio"), workspace.root)


def _aligner(audio: Audio, runtime: Runtime, workspace: Workspace, encoders: list[Extractor]) -> Extractor:
    """Where it is one of the encoders too, that model is loaded once and serves both."""
    param = "audio.aligner" if audio.aligner else "audio.encoder"
    weights = resolve(audio.aligner or audio.encoder, workspace.root, param)
    recipe = make_recipe("audio.aligner", weights, audio.model_dump(include={"window_s"}), runtime)
    aligner = Extractor(ALIGNER, recipe, Cache.of(workspace, "words"), workspace.root)
    for encoder in encoders:
        if encoder.recipe.family == recipe.family and encoder.recipe.weights.revision == weights.revision:
            return replace(aligner, fused_extractor=encoder)
    return aligner


def _with_transcript(clip: ClipItem) -> Item:
    words = clip.recording.words
    item = clip.item.with_inputs(words=[word.text for word in words])
    if clip.recording.part == "both":
        return item.with_inputs(second_part=sum(word.part == "context" for word in words))
    return item


def _side_by_side(first: Arrays, second: Arrays) -> Arrays:
    """Each frame of the first encoder, with the nearest of the second."""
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
    provenance: Provenance,
) -> Iterator[ClipSpeech]:
    """For each clip that decodes."""
    if not clips:
        return
    encoders = list(_encoders(audio, runtime.without_int8, workspace)) if with_features else []
    items = [_with_transcript(clip) for clip in clips]
    aligner = provenance.completed(_aligner(audio, runtime.without_int8, workspace, encoders), items, "word times")

    validate_timing = TypeAdapter(ClipTiming).validate_python
    aligned = []
    sounds = []
    for (recording, _), item in zip(clips, items, strict=True):
        arrays, meta = provenance.read(aligner, item)
        if not provenance.failed(recording, meta):
            timing = validate_timing(meta)
            aligned.append((recording, arrays, timing))
            sounds.append(features_item(item, timing, audio.trim_to_speech))

    encoders = [provenance.completed(encoder, sounds, "speech") for encoder in encoders]
    for (recording, arrays, timing), sound in zip(aligned, sounds, strict=True):
        encoded = [provenance.read(encoder, sound) for encoder in encoders]
        if any(provenance.failed(recording, meta) for _, meta in encoded):
            continue
        features = reduce(_side_by_side, (frames for frames, _ in encoded)) if encoded else {}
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
