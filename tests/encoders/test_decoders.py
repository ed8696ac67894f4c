"""Decoder language models: what is loaded of them, and what their prompt does."""

import numpy as np
import pytest
import torch
import transformers as hf

from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item, load
from pipeline.extraction.settings import Text
from pipeline.extraction.text import TOKEN_STATES
from pipeline.messages.errors import DeadpanError
from pipeline.schema.upgrade import upgrade_features
from tests import zoo
from tests.support import DEFAULTS
from tests.tiny_encoders import EXACT, ROUNDED, UNTUNED, recipe

PROMPT = 'The "{line}" is'
DECODERS = ["gpt2", "llama", "qwen3", "gemma2", "opt"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    return lambda name: folder / name if (folder / name).exists() else zoo.save(name, folder)


def encoded(weights, runtime=EXACT, context=None, **settings):
    item = Item({"context": context, "words": ["Oh,", "great."]})
    settings = {"layers": [1, 2], "decoder_prompt": PROMPT} | settings
    (result,) = extract(TOKEN_STATES, [item], recipe("text.turn_encoder", weights, runtime, **settings))
    return result.arrays


@torch.no_grad()
def whole_models_states(weights, ids):
    model = hf.AutoModel.from_pretrained(weights, dtype=torch.float32)
    return torch.cat(model(torch.tensor([ids.tolist()]), output_hidden_states=True).hidden_states[1:3]).mean(0).numpy()


@pytest.mark.parametrize("runtime", [UNTUNED, EXACT], ids=["plain", "tuned"])
@pytest.mark.parametrize("name", DECODERS)
def test_each_token_gets_half_of_the_ending_and_nothing_of_the_first_token(saved, name, runtime):
    found = encoded(saved(name), runtime)
    tokenizer = hf.AutoTokenizer.from_pretrained(saved(name))
    assert tokenizer.decode(found["ids"]) == 'The "Oh, great." is'
    assert tokenizer.decode(found["ids"][found["words"] >= 0]) == "Oh, great."
    _, *others = whole_models_states(saved(name), found["ids"])
    ending = np.mean(others[-len(tokenizer('" is')["input_ids"]) :], 0)
    expected = (np.stack([np.mean(others, 0), *others]) + ending) / 2
    np.testing.assert_allclose(found["states"], expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("prompt", [PROMPT, "{line}"])
def test_a_context_comes_before_the_prompt_and_keeps_its_own_states(saved, prompt):
    found = encoded(saved("llama"), context=["It", "broke"], decoder_prompt=prompt)
    text = hf.AutoTokenizer.from_pretrained(saved("llama")).decode(found["ids"])
    assert text == "\nIt broke\n" + prompt.format(line="Oh, great.")
    in_context = np.isin(found["words"], [0, 1])
    expected = whole_models_states(saved("llama"), found["ids"])[in_context]
    np.testing.assert_allclose(found["states"][in_context], expected, rtol=2e-3, atol=1e-4)
    assert encoded(saved("llama"), decoder_prompt=prompt)["words"][0] == -1


def test_an_encoder_gets_no_prompt(saved):
    found, bare = encoded(saved("modernbert")), encoded(saved("modernbert"), decoder_prompt=None)
    np.testing.assert_array_equal(found["states"], bare["states"])


def test_auto_reads_the_middle_and_loads_no_layer_above_it(tmp_path, saved):
    config = hf.AutoConfig.from_pretrained(saved("llama"), num_hidden_layers=24)
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    hf.AutoTokenizer.from_pretrained(saved("llama")).save_pretrained(tmp_path)
    encoder = load(recipe("text.dialogue_encoder", tmp_path, ROUNDED, layers="auto")).encoder
    assert encoder.layers == list(range(10, 17)) and len(encoder.plain.model.layers) == 16
    assert {weight.dtype for weight in encoder.plain.model.parameters()} == {torch.bfloat16}


def test_weights_of_16_bits_stay_that_small_and_compute_in_fp32(tmp_path, saved):
    hf.AutoModelForCausalLM.from_pretrained(saved("llama"), dtype=torch.bfloat16).save_pretrained(tmp_path)
    hf.AutoTokenizer.from_pretrained(saved("llama")).save_pretrained(tmp_path)
    found = encoded(tmp_path, decoder_prompt=None)
    np.testing.assert_allclose(found["states"], whole_models_states(tmp_path, found["ids"]), rtol=1e-3, atol=1e-6)
    layers = load(recipe("text.turn_encoder", tmp_path, layers=[1, 2])).encoder.plain.model.layers
    assert {weight.dtype for weight in layers.parameters() if weight.ndim == 2} == {torch.bfloat16}


def test_a_prompt_needs_a_place_and_room_for_the_line(saved):
    with pytest.raises(DeadpanError, match=r"decoder_prompt.*\{line\} once"):
        DEFAULTS.overridden({"text.decoder_prompt": "The tone is"})[Text]
    with pytest.raises(DeadpanError, match="leaves no room"):
        encoded(saved("llama"), decoder_prompt="dog " * 200 + "{line}")


def test_a_checkpoint_of_an_earlier_release_keeps_the_bare_line():
    assert upgrade_features({"params": {"text": {}}})["params"]["text"]["decoder_prompt"] is None
