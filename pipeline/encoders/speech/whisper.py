"""Whisper's encoder. It was trained on 30 seconds at a time; the frames of the padding are dropped."""

import numpy as np
import torch
import torch.nn.functional as F

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import rounded_or_exact
from pipeline.encoders.speech import SpeechEncoder
from pipeline.encoders.speech.transformers_speech import TransformersSpeech, probe
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.runtime.batching import Engine

ACCEPTS = ("whisper",)


class Whisper(TransformersSpeech):
    def geometry(self) -> tuple[int, int, int]:
        config = self.model.config
        self.longest_s = self.prepare.chunk_length
        hop = self.prepare.n_samples // config.max_source_positions
        return hop, hop, config.encoder_layers


class UnpaddedWhisper(Whisper):
    """Reads the sound and one second of silence. The library's call refuses less than 30, so this calls its layers."""

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        model = self.model
        samples = min(len(wave) + SAMPLE_RATE, self.prepare.n_samples)
        mel = self.prepare(wave, sampling_rate=SAMPLE_RATE, max_length=samples, return_tensors="pt")
        x = F.gelu(model.conv1(self.engine.inputs(mel)["input_features"]))
        x = F.gelu(model.conv2(x)).mT
        states = [x + model.embed_positions.weight[: x.shape[1]]]
        for layer in model.layers[: max(self.layers)]:
            states.append(layer(states[-1], None))
        if len(states) > len(model.layers):
            states[-1] = model.layer_norm(states[-1])
        return torch.stack([states[layer][0] for layer in self.layers]).float().mean(0).cpu().numpy()


def load(recipe: Recipe, engine: Engine) -> SpeechEncoder:
    return rounded_or_exact(recipe, engine, UnpaddedWhisper if recipe.settings.get("unpadded") else Whisper, probe)
