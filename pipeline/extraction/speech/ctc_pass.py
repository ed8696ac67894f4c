"""Running the aligner over clips: each word's time, and the features too where it is also the encoder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech import Aligner, SpeechEncoder
from pipeline.extraction.items import Item, Outcomes, Result, ResultInfo
from pipeline.extraction.loading import Loaded
from pipeline.extraction.speech.alphabet import Alphabet
from pipeline.extraction.speech.frame_features import (
    as_result,
    encode,
    frame_centres,
    frame_count,
    in_windows,
    load_speech,
    over_clips,
)
from pipeline.extraction.speech.outside import outside
from pipeline.extraction.speech.trimming import features_item
from pipeline.extraction.speech.word_times import align_words, spread_evenly
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound
from pipeline.messages.errors import DeadpanError
from pipeline.schema.feature_stores import ClipTiming


def not_an_aligner(name: str) -> DeadpanError:
    return DeadpanError(
        f"{name} cannot time the words: it has no CTC head that spells letters. "
        "Set audio.aligner to a model that has one, like facebook/wav2vec2-base-960h."
    )


@dataclass(frozen=True)
class Alignment:
    timing: ClipTiming
    frame_count: int
    features: np.ndarray | None  # that the pass gave on its way; None for silence


class WordAligner:
    def __init__(self, loaded: Loaded[SpeechEncoder]) -> None:
        if not isinstance(loaded.encoder, Aligner):
            raise not_an_aligner(loaded.recipe.weights.name)
        self.loaded = loaded
        self.model = loaded.encoder
        self.alphabet = Alphabet(*self.model.alphabet())
        if not any(len(letter) == 1 and letter.isalpha() for letter in self.alphabet.numbers):
            raise not_an_aligner(loaded.recipe.weights.name)

    def __call__(self, sound: Sound, words: list[str], second_part: int = 0) -> Alignment:
        count = frame_count(self.model, sound.wave)
        if not count:
            return Alignment(ClipTiming(spread_evenly(words, 0.0, sound.clip_s), None, sound.clip_s), 0, None)
        features, log_probs = in_windows(self.loaded, self.model.spell, sound.wave)
        frame_s = self.model.hop / SAMPLE_RATE
        timings, speech = align_words(words, sound, log_probs, self.alphabet, frame_s, second_part)
        return Alignment(ClipTiming(timings, speech, sound.clip_s), count, features)


def extract(items: Sequence[Item], recipe: Recipe, encoder_recipe: Recipe | None = None) -> Outcomes:
    loaded = load_speech(encoder_recipe or recipe)
    aligner = WordAligner(loaded)

    def features_of(item: Item, sound: Sound, alignment: Alignment, trim: bool) -> tuple[Item, Result]:
        item = features_item(item, alignment.timing, trim)
        if alignment.features is None or item.inputs["span"]:
            return item, encode(loaded, sound, item.inputs["span"])
        return item, as_result(loaded, alignment.features, sound.start_s, alignment.frame_count)

    def align(item: Item, sound: Sound) -> Result:
        alignment = aligner(sound, item.inputs["words"], item.inputs.get("second_part", 0))
        speech = alignment.timing.speech
        arrays = {
            "times": frame_centres(aligner.model, sound.start_s, alignment.frame_count),
            "outside": outside(sound, speech) if speech else np.zeros((0, 3)),
        }
        meta = ResultInfo(
            words=[asdict(word) for word in alignment.timing.words],
            speech=speech,
            clip_s=alignment.timing.clip_s,
            computed_in=loaded.engine.description,
        )
        if encoder_recipe is None:
            return Result(arrays, meta)
        return Result(arrays, meta, features_of(item, sound, alignment, encoder_recipe.settings["trim_to_speech"]))

    return over_clips(loaded, items, align)
