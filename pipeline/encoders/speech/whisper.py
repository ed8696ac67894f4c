"""Whisper's encoder. It always reads 30 seconds; the frames of the padding are dropped."""

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import rounded_or_exact
from pipeline.encoders.speech import SpeechEncoder
from pipeline.encoders.speech.transformers_speech import TransformersSpeech, probe
from pipeline.runtime.batching import Engine

ACCEPTS = ("whisper",)


class Whisper(TransformersSpeech):
    def geometry(self) -> tuple[int, int, int]:
        config = self.model.config
        self.longest_s = self.prepare.chunk_length
        hop = self.prepare.n_samples // config.max_source_positions
        return hop, hop, config.encoder_layers


def load(recipe: Recipe, engine: Engine) -> SpeechEncoder:
    return rounded_or_exact(recipe, engine, Whisper, probe)
