"""Any speech model of `transformers` whose states follow the sound frame by frame."""

from typing import Any

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModel, AutoModelForCTC

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import rounded_or_exact
from pipeline.encoders.speech import SpeechEncoder
from pipeline.encoders.weights.pretrained import load_config, load_model, load_pretrained, load_tokenizer, require_input
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.messages.errors import DeadpanError, explained
from pipeline.runtime.batching import Engine

ACCEPTS = ("*",)


def probe_sound(seconds: float) -> np.ndarray:
    """Returns a rising tone that swells and fades, in a little noise."""
    t = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tone = np.sin(2 * np.pi * (120 + 200 * t) * t) * np.sin(9 * t)
    return (0.3 * tone + 0.03 * np.random.default_rng(0).standard_normal(len(t))).astype(np.float32)


def probe(encoder: SpeechEncoder) -> list[np.ndarray]:
    return [encoder(probe_sound(0.5))]


def _encoder(model: Any) -> Any:
    return model.encoder if hasattr(model, "encoder") and hasattr(model, "decoder") else model


class TransformersSpeech(SpeechEncoder):
    """The library's own feature extractor and call."""

    def __init__(self, recipe: Recipe, engine: Engine) -> None:
        self.weights = recipe.weights
        self.engine = engine
        self.has_head = any(name.endswith("ForCTC") for name in load_config(self.weights).architectures or ())
        model = (
            load_model(AutoModelForCTC, self.weights)
            if self.has_head
            else load_model(AutoModel, self.weights, _encoder)
        )
        require_input(model, ("input_values", "input_features"), self.weights, recipe.param)
        self.model = engine.place(model)
        self.feature_model = self.model  # what runs where no letters are needed
        self.prepare = self.load_extractor()
        with explained(f"{self.weights.name} cannot encode sound at 16 kHz", f"Choose another {recipe.param}."):
            self.hop, self.receptive, depth = self.geometry()
        self.layers = recipe.layers(depth)

    def load_extractor(self) -> Any:
        return load_pretrained(AutoFeatureExtractor, self.weights)

    def geometry(self) -> tuple[int, int, int]:
        """Finds the hop, the samples of the first frame and the number of layers, by trying two lengths."""
        short, long = (self._output(self.model, probe_sound(seconds)).hidden_states for seconds in (1, 5))
        added = long[-1].shape[1] - short[-1].shape[1]
        if added <= 0 or len({state.shape for state in long}) > 1:
            raise DeadpanError(
                f"the states of {self.weights.name} do not follow the sound frame by frame. Choose a model whose do."
            )
        hop = round(4 * SAMPLE_RATE / added)
        return hop, max(hop, SAMPLE_RATE - (short[-1].shape[1] - 1) * hop), len(long) - 1

    def _output(self, model: Any, wave: np.ndarray) -> Any:
        inputs = self.prepare(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return model(**self.engine.inputs(inputs), output_hidden_states=True)

    def _features(self, output: Any) -> np.ndarray:
        return torch.stack([output.hidden_states[layer][0] for layer in self.layers]).float().mean(0).cpu().numpy()

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        return self._features(self._output(self.feature_model, wave))

    def alphabet(self) -> tuple[dict[str, int], int]:
        vocabulary = load_tokenizer(self.weights).get_vocab() if self.has_head else {}
        return {letter.lower(): number for letter, number in vocabulary.items()}, self.model.config.pad_token_id

    def spell(self, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        output = self._output(self.model, wave)
        features = self._features(output)
        log_probs = output.logits[0].float().log_softmax(-1).cpu().numpy()
        if len(log_probs) != len(features):
            raise DeadpanError(
                f"{self.weights.name} spells at another rate than its frames. Set another audio.aligner."
            )
        return features, log_probs


def load(recipe: Recipe, engine: Engine) -> SpeechEncoder:
    return rounded_or_exact(recipe, engine, TransformersSpeech, probe)
