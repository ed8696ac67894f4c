"""The batched pass over short clips computes what Whisper's library does."""

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from pipeline.inference import transcribe
from pipeline.inference.transcribe import ClipBatch

WAVES = [np.random.default_rng(0).normal(0, 0.1, length).astype(np.float32) for length in (4000, 20_000)]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {f"{part}_{name}": 2 for part in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    tokens = {"pad_token_id": 9, "bos_token_id": 9, "eos_token_id": 9, "decoder_start_token_id": 10}
    config = WhisperConfig(
        vocab_size=12, d_model=16, encoder_ffn_dim=16, decoder_ffn_dim=16, init_std=0.2, **sizes, **tokens
    )
    return WhisperForConditionalGeneration(config).eval().requires_grad_(False)


def test_with_no_silence_merged_the_logits_are_the_librarys(model, monkeypatch):
    monkeypatch.setattr(transcribe, "MARGIN_FRAMES", 1500)
    extractor = WhisperFeatureExtractor()
    batch = ClipBatch(model, extractor, WAVES)
    batch.feed([10, 10])
    mel = extractor(WAVES, sampling_rate=16_000, return_tensors="pt").input_features
    expected = model(mel, decoder_input_ids=torch.tensor([[10, 3], [10, 4]])).logits[:, -1]
    torch.testing.assert_close(batch.logits([3, 4]), expected, atol=1e-4, rtol=1e-4)


def test_a_clip_is_heard_alike_alone_and_beside_a_longer_one(model):
    extractor = WhisperFeatureExtractor()
    alone = ClipBatch(model, extractor, WAVES[:1])
    together = ClipBatch(model, extractor, WAVES)
    assert alone.states.shape[1] < 200
    torch.testing.assert_close(alone.logits([10])[0], together.logits([10, 10])[0], atol=1e-4, rtol=1e-4)
