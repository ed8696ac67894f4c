"""Token states from BERT, ALBERT and their kin."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from pipeline.alignment.subwords import Tokens, tokenize
from pipeline.encoders.extraction.extractor import Item, Outcomes
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.weights.finding import Weights
from pipeline.encoders.weights.pretrained import check_layers, load_pretrained
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import ClipError, DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import Json

LENGTH_STEP = 8
TOKENS_PER_BATCH = 256


def load_encoder(weights: Weights, depth: int) -> Any:
    """The first `depth` layers only."""
    config = load_pretrained(AutoConfig, weights)
    if getattr(config, "type_vocab_size", 0) < 2:
        raise DeadpanError(f"{weights.name} has no segment embeddings. Choose a BERT or ALBERT model.")
    check_layers(weights, depth, config.num_hidden_layers)
    return load_pretrained(AutoModel, weights, num_hidden_layers=max(depth, 1), add_pooling_layer=False)


def _padded_length(tokens: Tokens) -> int:
    return -(-len(tokens.ids) // LENGTH_STEP) * LENGTH_STEP


class TextEncoder:
    def __init__(self, weights: Weights, layers: tuple[int, ...], runtime: Runtime) -> None:
        self.engine, self.layers = Engine(runtime), layers
        self.tokenizer = load_pretrained(AutoTokenizer, weights)
        self.model = self.engine.place(load_encoder(weights, max(layers)))
        pack_linears(self.model, self.engine, TOKENS_PER_BATCH)

    def __call__(self, batch: list[Tokens]) -> list[np.ndarray]:
        inputs = np.zeros((3, len(batch), _padded_length(batch[0])), np.int64)
        for row, tokens in enumerate(batch):
            inputs[:, row, : len(tokens.ids)] = tokens.ids, tokens.segments, [1] * len(tokens.ids)
        ids, segments, mask = self.engine.tensor(inputs)
        # A mask made here is always applied; the library would skip an all-true one and take another kernel.
        bias = torch.zeros_like(mask, dtype=self.engine.dtype).masked_fill(mask == 0, -torch.inf)[:, None, None]
        states = self.model(ids, attention_mask=bias, token_type_ids=segments, output_hidden_states=True).hidden_states
        mean = torch.stack([states[layer] for layer in self.layers]).float().mean(0).half().cpu().numpy()
        return [rows[: len(tokens.ids)] for rows, tokens in zip(mean, batch, strict=True)]


load = lru_cache(maxsize=2)(TextEncoder)


def extract(items: Sequence[Item], weights: Weights, settings: Json, runtime: Runtime) -> Outcomes:
    encoder = load(weights, tuple(settings["layers"]), runtime)
    limit = min(settings["max_tokens"], encoder.model.config.max_position_embeddings)
    work = [(item, tokenize(encoder.tokenizer, item.inputs["context"], item.inputs["words"], limit)) for item in items]
    work.sort(key=lambda pair: len(pair[1].ids))
    states = encoder.engine.map(
        ([tokens] for _, tokens in work),
        encoder,
        size=lambda tokens: max(1, TOKENS_PER_BATCH // _padded_length(tokens)),
        kind=_padded_length,
    )
    for (item, tokens), result in zip(work, states, strict=True):
        assert not isinstance(result, ClipError)
        arrays = {name: np.array(getattr(tokens, name), np.int32) for name in ("ids", "words", "segments")}
        meta = {
            "tokens": encoder.tokenizer.convert_ids_to_tokens(tokens.ids),
            "computed_in": encoder.engine.description,
        }
        yield item, (arrays | {"states": result[0]}, meta)
