"""What the weights' files do not say: whether a model works in half precision, and which activation CLIP has."""

import json
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

from pipeline.encoders.fast import probe_picture
from pipeline.encoders.image.clip_activation import uses_quick_gelu
from pipeline.encoders.weights import OPEN_CLIP_CONFIG, Weights
from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item, load
from pipeline.extraction.text import TOKEN_STATES
from pipeline.messages.errors import DeadpanError
from tests.support import DEFAULTS
from tests.tiny_encoders import EXACT, UNTUNED, pretrained, recipe

ONLY_FP32 = {
    "xlnet": lambda size: hf.XLNetModel(hf.XLNetConfig(vocab_size=size, d_model=16, n_layer=2, n_head=2, d_inner=16)),
    "fnet": lambda size: hf.FNetModel(hf.FNetConfig(vocab_size=size, hidden_size=16, num_hidden_layers=2)),
}
SMALL_CLIP = {"embed_dim": 8, "vision_cfg": {"image_size": 64, "layers": 2, "width": 64, "patch_size": 32}}
TEXT_TOWER = {"context_length": 1, "vocab_size": 1, "width": 8, "heads": 1, "layers": 1}


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("name", ONLY_FP32)
def test_auto_picks_a_precision_that_works(tiny, tmp_path, name, tuned):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny["text.turn_encoder"])
    tokenizer.save_pretrained(tmp_path)
    torch.manual_seed(0)
    model = ONLY_FP32[name](len(tokenizer)).eval()
    model.save_pretrained(tmp_path)
    runtime = EXACT.model_copy(update={"precision": "auto", "tuned": tuned}).with_auto_as("bf16")
    items = [Item({"context": None, "words": ["Oh,", "great."]})]
    (result,) = extract(TOKEN_STATES, items, recipe("text.turn_encoder", tmp_path, runtime, layers=[2]))
    expected = model(torch.tensor(result.arrays["ids"])[None].long()).last_hidden_state[0].detach()
    assert result.meta["computed_in"].startswith("fp32")
    np.testing.assert_allclose(result.arrays["states"], expected, atol=0.01)


@pytest.mark.parametrize("tag", open_clip.list_pretrained_tags_by_model("ViT-B-32"))
def test_each_published_clip_has_its_activation(tag):
    repository = open_clip.get_pretrained_cfg("ViT-B-32", tag)["hf_hub"].strip("/")
    path = Path(f"models--{repository.replace('/', '--')}/snapshots/abc/open_clip_model.safetensors")
    expected = tag in open_clip.list_pretrained_tags_by_model("ViT-B-32-quickgelu")
    assert uses_quick_gelu(Weights(repository, "abc", path), torch.zeros(2)) == expected


def test_a_copy_of_the_default_clip_is_known_by_its_weights(tmp_path):
    projection = load_file(pretrained(DEFAULTS.values["vision"]["encoder"]).path)["visual.proj"]
    assert uses_quick_gelu(Weights("copy.pt", "local-", tmp_path / "copy.pt"), projection)


@pytest.mark.parametrize("runtime", [EXACT, UNTUNED], ids=["tuned", "plain"])
@torch.no_grad()
def test_another_clip_file_follows_the_config_beside_it(tmp_path, monkeypatch, runtime):
    monkeypatch.setattr(open_clip, "get_model_config", lambda _: SMALL_CLIP)
    torch.manual_seed(0)
    state = open_clip.CLIP(**SMALL_CLIP, text_cfg=TEXT_TOWER).state_dict()
    save_file(state, file := tmp_path / "mine.safetensors")
    with pytest.raises(DeadpanError, match=rf"GELU or QuickGELU.*{OPEN_CLIP_CONFIG}"):
        load(recipe("vision.encoder", file, runtime))
    picture = probe_picture(64, 64)
    for quick_gelu in (False, True):
        (tmp_path / OPEN_CLIP_CONFIG).write_text(json.dumps({"model_cfg": {"quick_gelu": quick_gelu}}))
        model = open_clip.CLIP(**SMALL_CLIP, text_cfg=TEXT_TOWER, quick_gelu=quick_gelu).eval()
        model.load_state_dict(state)
        expected = model.encode_image(open_clip.image_transform(64, is_train=False)(Image.fromarray(picture))[None])
        loaded = load(recipe("vision.encoder", file, runtime))
        assert loaded.engine.untuned != runtime.tuned
        np.testing.assert_allclose(loaded.encoder([picture]), expected, atol=2e-5)
