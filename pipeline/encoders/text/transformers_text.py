"""Any text model of `transformers`: an encoder, a decoder, or the text encoder of a larger model."""

import sys
from typing import Any

import numpy as np
import torch

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import tuned_or_plain
from pipeline.encoders.text import TextEncoder
from pipeline.encoders.text.subwords import Subwords, Tokens
from pipeline.encoders.weights.pretrained import load_text_tower, load_tokenizer, require_input
from pipeline.messages.errors import DeadpanError, explained
from pipeline.runtime.batching import Engine

ACCEPTS = ("*",)


def _positions(model: Any) -> int:
    """Returns how many tokens the model can take. RoBERTa counts its positions from after its padding token's id."""
    count = getattr(model.config, "max_position_embeddings", 0) or 0
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        count -= padding + 1
    return count if count > 0 else sys.maxsize


class TransformersText(TextEncoder):
    """The library's own call, on one text at a time."""

    def __init__(self, recipe: Recipe, engine: Engine) -> None:
        weights = recipe.weights
        self.engine = engine
        self.model = self.load_model(recipe).requires_grad_(False).to(engine.device)
        require_input(self.model, ("input_ids",), weights, recipe.param)
        self.positions = _positions(self.model)
        self.subwords = Subwords(load_tokenizer(weights), min(recipe.settings["max_tokens"], self.positions))
        self.has_segments = getattr(self.model.config, "type_vocab_size", 0) >= 2
        if self.subwords.tokenizer.vocab_size > getattr(self.model.config, "vocab_size", sys.maxsize):
            raise DeadpanError(f"the tokenizer of {weights.name} has more tokens than its model. Save the right one.")
        self.layers = self.choose_layers(recipe)

    def load_model(self, recipe: Recipe) -> Any:
        return load_text_tower(recipe.weights, dtype=self.engine.dtype)

    def choose_layers(self, recipe: Recipe) -> list[int]:
        with explained(f"{recipe.weights.name} cannot encode a text", f"Choose another {recipe.param}."):
            tokens = self.tokenize(None, ["a", "b", "c", "d"])
            depth = len(self._states([tokens.ids], [tokens.segments], None)) - 1
        return recipe.layers(depth)

    def tokenize(self, context: list[str] | None, utterance: list[str]) -> Tokens:
        return self.subwords(context, utterance)

    def _states(self, ids: Any, segments: Any, mask: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        inputs = {"input_ids": ids} | ({"token_type_ids": segments} if self.has_segments else {})
        tensors = {name: self.engine.tensor(np.asarray(values, np.int64)) for name, values in inputs.items()}
        return self.model(**tensors, attention_mask=mask, output_hidden_states=True).hidden_states

    def features(self, ids: Any, segments: Any, mask: torch.Tensor | None = None) -> np.ndarray:
        """Returns the mean of the chosen layers, as texts x tokens x width."""
        states = self._states(ids, segments, mask)
        return torch.stack([states[layer] for layer in self.layers]).float().mean(0).cpu().numpy()

    def __call__(self, batch: list[Tokens]) -> list[np.ndarray]:
        return [self.features([tokens.ids], [tokens.segments])[0] for tokens in batch]


def probe(encoder: TextEncoder) -> list[np.ndarray]:
    return encoder([encoder.tokenize(["so"], ["it"])])


def _tune(plain: TransformersText, engine: Engine) -> TextEncoder:
    from pipeline.encoders.fast.padded_text import PaddedText

    return PaddedText(plain)


def load(recipe: Recipe, engine: Engine) -> TextEncoder:
    from pipeline.encoders.text.decoder import Decoder, is_decoder

    plain = Decoder if is_decoder(recipe.weights) else TransformersText
    return tuned_or_plain(recipe, engine, plain, _tune, probe, start=engine)
