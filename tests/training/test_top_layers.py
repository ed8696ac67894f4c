"""Training an encoder's top layers on the cached states of the layer below, and text encoders side by side."""

import numpy as np
import pytest
import torch
import transformers as hf

from models.common.batch import Stream
from pipeline.api import Predictor
from pipeline.encoders.weights.resolving import resolve
from pipeline.messages.errors import DeadpanError
from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.dataset import Dataset
from pipeline.storage.results import read_checkpoint
from pipeline.training.fine_tuning import _top_layers
from tests.support import table_rows

BODY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
BART = {"d_model": 16, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
MAKES = {
    "bert": lambda: hf.BertConfig(vocab_size=30, **BODY),
    "albert": lambda: hf.AlbertConfig(vocab_size=30, embedding_size=8, **BODY),
    "bart": lambda: hf.BartConfig(vocab_size=30, **BART),
    "wav2vec2": lambda: hf.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embedding_groups=1, **BODY),
}


@pytest.mark.parametrize("make", MAKES)
def test_the_top_layers_go_on_where_the_cache_stops(tmp_path, make):
    torch.manual_seed(0)
    model = hf.AutoModel.from_config(MAKES[make]()).eval()
    model.save_pretrained(tmp_path)
    encoder = model.encoder if make == "bart" else model
    turns = [torch.randn(1, 2000 * n) if make == "wav2vec2" else torch.randint(5, 30, (1, 4 * n)) for n in (1, 2)]
    states = [encoder(turn, output_hidden_states=True).hidden_states for turn in turns]
    below, above = (torch.cat([turn[layer] for turn in states], 1) for layer in (1, 3))
    named = {"name": str(tmp_path), "revision": resolve(str(tmp_path), tmp_path, "").revision, "layers": [1]}
    dataset = Dataset("own", "table", "sarcasm", [0, 1], ["text"], "mask")
    features = FeatureInfo(dataset=dataset, params={}, encoders={"text.turn_encoder": named}, fingerprint="")
    top = _top_layers(features, "text.turn_encoder", "train.text_layers", 2, tmp_path).eval()

    rows = below.shape[1]
    padded = torch.cat([below, torch.randn(1, 3, 16)], 1)
    values = torch.cat([padded, torch.full((1, rows + 3, 2), 7.0)], -1)
    turn = (torch.arange(rows + 3) >= states[0][1].shape[1]).long()
    found = top(Stream(values, torch.arange(rows + 3)[None] < rows, turn[None]), by_turn=True)[:, :rows]
    assert torch.allclose(found[..., :16], above, atol=1e-4) and (found[..., 16:] == 7).all()


@pytest.fixture
def small(project):
    rows = table_rows(12, context="you said it")
    return project.with_table(rows, clips=True).set({"data.modalities": ["text", "audio"], "split.folds": 2})


@pytest.mark.parametrize("rank", [0, 2])
def test_trained_layers_are_stored_and_predict(small, rank):
    settings = {"train": {"text_layers": 1, "audio_layers": 1, "lora_rank": rank, "encoder_lr": 0.01}}
    small.set(settings | {"models": ["pcmnet"]}).run().train()
    first, second = (read_checkpoint(small.workspace.runs / f"pcmnet/seed0-fold{n}.safetensors")[0] for n in (0, 1))
    for modality in ("text", "audio"):
        names = [name for name in first if name.startswith(f"top_layers.{modality}")]
        assert names and all(("lora" in name) == bool(rank) for name in names)
        trained = [name for name in names if "lora_A" not in name]
        assert any(not np.array_equal(first[name], second[name]) for name in trained)
    assert Predictor().predict("raw/own/s0.mp4", "Sure.").models["pcmnet"].probability >= 0.5


def test_a_mean_of_layers_is_refused_with_the_layer_to_cache(project):
    project.with_table(table_rows(12)).set({"train.text_layers": 1, "models": ["cuci"], "split.folds": 2}).run()
    with pytest.raises(DeadpanError, match=r"text\.dialogue_layers=\[1\]"):
        project.train()


def test_a_second_text_encoder_stands_beside_the_first_word_by_word(project, tiny):
    project.with_table(table_rows(12, text=lambda n: f"ab the {n}", context="c de"))
    settings = {"text.second_encoder": tiny["text.turn_encoder"], "text.second_layers": [1], "split.folds": 2}
    project.set(settings | {"models": ["cuci"]}).run().train()
    sample = project.store().read("s3")
    first, second = np.split(sample["utterance.text"].astype(float), 2, 1)  # [CLS] a ##b the 3 [SEP]
    assert second[1] == pytest.approx(first[1:3].mean(0), abs=2e-3) and (second[1] == second[2]).all()
    assert (second[3] == first[3]).all() and second[0] == pytest.approx(second[1:5].mean(0), abs=2e-3)
    assert (sample["tokens.text"][-5:-1, 16:] == second[1:5]).all()
    assert (sample["alone.text"][-2, 16:] == second[4]).all()
    assert Predictor().predict(text="Sure.").models["cuci"].probability >= 0.5
