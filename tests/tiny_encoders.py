"""Encoders for tests: tiny seeded ones, and pretrained ones where they resolve."""

import json
import string
from functools import cache
from pathlib import Path

import pytest
import torch

from pipeline.encoders.weights import UnavailableError
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.extractor import make_recipe
from pipeline.runtime.runtime_params import Runtime
from tests.support import DEFAULTS

FAST = DEFAULTS[Runtime]
EXACT = FAST.model_copy(update={"precision": "fp32", "device": "cpu"})
UNTUNED = EXACT.model_copy(update={"tuned": False})
ROUNDED = EXACT.model_copy(update={"precision": "bf16"})
SETTINGS = {
    "layers": "auto",
    "max_tokens": 128,
    "window_s": 5.0,
    "detector_size": 640,
    "min_score": "auto",
    "absolute_levels": True,
}


@cache
def _resolve(name):
    try:
        return resolve(name, Path(), "the encoder")
    except UnavailableError:
        return None


def pretrained(name):
    return _resolve(name) or pytest.skip(f"the weights of {name} cannot be had here")


def recipe(param, weights, runtime=EXACT, **settings):
    """`weights` may be a path."""
    weights = resolve(str(weights), Path(), param) if isinstance(weights, str | Path) else weights
    return make_recipe(param, weights, SETTINGS | settings, runtime)


def save_tiny_encoders(folder):
    import transformers as hf

    torch.manual_seed(0)
    hf.utils.logging.disable_progress_bar()
    body = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    characters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", *characters, *(f"##{c}" for c in characters)]
    hf.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder / "bert")
    hf.BertModel(hf.BertConfig(vocab_size=len(pieces), intermediate_size=32, **body)).save_pretrained(folder / "bert")

    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
    (folder / "letters.json").write_text(json.dumps({letter: i for i, letter in enumerate(letters)}))
    hf.Wav2Vec2CTCTokenizer(str(folder / "letters.json")).save_pretrained(folder / "speech")
    speech = hf.Wav2Vec2Config(intermediate_size=32, conv_dim=[8] * 7, num_conv_pos_embedding_groups=1, **body)
    hf.Wav2Vec2ForCTC(speech).save_pretrained(folder / "speech")

    backbone = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {f"{part}_{k}": v for part in ("encoder", "decoder") for k, v in (("layers", 1), ("ffn_dim", 16))}
    config = hf.DetrConfig(backbone_config=backbone, d_model=32, num_queries=4, id2label={0: "person"}, **sizes)
    config.label2id = {"person": 0}
    detector = hf.DetrForObjectDetection(config)
    detector.class_labels_classifier.bias.data = torch.tensor([4.0, -4.0])
    detector.save_pretrained(folder / "detector")

    hf.Dinov2Model(hf.Dinov2Config(image_size=28, patch_size=14, **body)).save_pretrained(folder / "crops")
    recipe = {
        "size": {"shortest_edge": 32},
        "crop_size": {"height": 28},
        "image_mean": [0.5] * 3,
        "image_std": [0.3] * 3,
    }
    (folder / "crops" / "preprocessor_config.json").write_text(json.dumps(recipe))
    return {
        "text.turn_encoder": str(folder / "bert"),
        "text.turn_layers": [1],
        "text.dialogue_encoder": str(folder / "bert"),
        "text.dialogue_layers": [1, 2],
        "audio.aligner": str(folder / "speech"),
        "audio.encoder": str(folder / "speech"),
        "audio.layers": [1],
        "vision.detector": str(folder / "detector"),
        "vision.detector_size": 64,
        "vision.encoder": str(folder / "crops"),
    }
