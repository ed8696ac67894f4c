"""Wav2Vec2: frame features and word times from one pass.

Windows are never padded into a batch, since the first layer normalises over the whole input, padding included. A
window of a few seconds already fills the matrix kernels.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch.nn.utils import parametrize
from transformers import AutoModelForCTC, AutoTokenizer

from pipeline.alignment.word_times import align_words, spread_evenly
from pipeline.encoders.extraction.extractor import Item, Outcomes
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.weights.finding import Weights
from pipeline.encoders.weights.pretrained import check_layers, load_pretrained
from pipeline.media.decoding import SAMPLE_RATE, Sound, read_sound
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import ClipError, DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import Json
from pipeline.storage.tensors import Arrays

RECEPTIVE_SAMPLES = 400
OVERLAP_S = 1.0  # of each window's edge, heard for context and not kept
SILENCE = 1e-4  # peak amplitude
USUAL_FRAMES = 200  # of a clip


class SpeechEncoder:
    def __init__(self, weights: Weights, layers: tuple[int, ...], window_s: float, runtime: Runtime) -> None:
        self.engine, self.layers = Engine(runtime.model_copy(update={"batch_size": 1})), layers
        self.model = self.engine.load(AutoModelForCTC, weights)
        for module in list(self.model.modules()):
            if parametrize.is_parametrized(module, "weight"):  # the weight norm would be computed on every call
                parametrize.remove_parametrizations(module, "weight")
        pack_linears(self.engine.place(self.model), self.engine, USUAL_FRAMES)
        config = self.model.config
        check_layers(weights, max(layers), config.num_hidden_layers)
        vocabulary = load_pretrained(AutoTokenizer, weights).get_vocab()
        self.vocabulary = {letter.lower(): number for letter, number in vocabulary.items()}
        if not {"|", "e"} <= set(self.vocabulary):
            raise DeadpanError(f"{weights.name} does not spell English letters. Choose a Wav2Vec2 CTC model that does.")
        self.hop = math.prod(config.conv_stride)
        self.frame_s = self.hop / SAMPLE_RATE
        self.window, self.overlap = round(window_s / self.frame_s), round(OVERLAP_S / self.frame_s)

    def _window(self, wave: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.engine.tensor((wave - wave.mean()) / np.sqrt(wave.var() + 1e-7))[None].to(self.engine.dtype)
        output = self.model(x, output_hidden_states=True)
        features = torch.stack([output.hidden_states[layer][0] for layer in self.layers]).float().mean(0)
        return features.half().cpu(), output.logits[0].float().log_softmax(-1).cpu()

    def encode(self, wave: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Features and letter log-probabilities, a row per frame."""
        frames = (len(wave) - RECEPTIVE_SAMPLES) // self.hop + 1
        if frames <= self.window:
            return self._window(wave)
        kept = math.ceil(frames / math.ceil(frames / (self.window - 2 * self.overlap)))
        pieces = []
        for start in range(0, frames, kept):
            first, last = max(start - self.overlap, 0), min(start + kept + self.overlap, frames)
            outputs = self._window(wave[first * self.hop : (last - 1) * self.hop + RECEPTIVE_SAMPLES])
            pieces.append([output[start - first :][:kept] for output in outputs])
        features, log_probs = map(torch.cat, zip(*pieces, strict=True))
        return features, log_probs

    def listen(self, sound: Sound, words: list[str], trim: bool) -> tuple[Arrays, Json]:
        """`frames`, their `times`, and the `span` of the clip that later stages may use; with the words' times."""
        start_s, span = sound.start_s, (0.0, sound.clip_s)
        if len(sound.wave) < RECEPTIVE_SAMPLES or np.abs(sound.wave).max() < SILENCE:
            features, times = torch.zeros(0, self.model.config.hidden_size).half(), spread_evenly(words, *span)
        else:
            features, log_probs = self.encode(sound.wave)
            aligned = align_words(
                words, log_probs, self.vocabulary, self.model.config.pad_token_id, start_s, self.frame_s
            )
            times = aligned or spread_evenly(words, start_s, start_s + len(sound.wave) / SAMPLE_RATE)
            if trim and aligned:  # encoded again, since every frame has heard its whole window, laugh included
                span = aligned[0]["start_s"], aligned[-1]["end_s"]
                first, last = (round((edge - start_s) * SAMPLE_RATE) for edge in span)
                start_s, (features, _) = span[0], self.encode(sound.wave[first : last - self.hop + RECEPTIVE_SAMPLES])
        centres = start_s + (np.arange(len(features)) + 0.5) * self.frame_s
        arrays = {"frames": features.numpy(), "times": centres, "span": np.array(span)}
        return arrays, {"words": times, "computed_in": self.engine.description}


load = lru_cache(maxsize=1)(SpeechEncoder)


def extract(items: Sequence[Item], weights: Weights, settings: Json, runtime: Runtime) -> Outcomes:
    encoder = load(weights, tuple(settings["layers"]), settings["window_s"], runtime)

    def decoded(item: Item) -> Iterator[tuple[Sound, list[str]]]:
        assert item.clip
        yield read_sound(item.clip), item.inputs["words"]

    def listen(batch: list[tuple[Sound, list[str]]]) -> list[tuple[Arrays, Json]]:
        return [encoder.listen(sound, words, settings["trim_to_speech"]) for sound, words in batch]

    for item, result in zip(items, encoder.engine.map(map(decoded, items), listen, lambda _: 1), strict=True):
        yield item, result if isinstance(result, ClipError) else result[0]
