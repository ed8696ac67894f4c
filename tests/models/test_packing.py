"""Packing short samples into shared rows saves work, and changes no result."""

import numpy as np
import pytest
import torch

from models.common.packing import Layout, layouts
from tests.networks import ALL, batch, network, sample, targets


def mask_of(lengths, longest):
    return torch.arange(longest) < torch.tensor(lengths)[:, None]


def test_samples_share_a_row_only_where_every_modality_has_room():
    text = mask_of([16, 8, 4, 4, 0], 16)
    assert layouts({"text": text})["text"].mask.shape == (2, 16)
    both = layouts({"text": text, "audio": mask_of([1, 8, 8, 0, 0], 8)})
    assert [layout.mask.shape for layout in both.values()] == [(3, 16), (3, 8)]


def test_streams_without_a_row_take_one_short_row():
    assert layouts({"audio": mask_of([0] * 5, 64)})["audio"].mask.shape == (1, 8)


@pytest.mark.parametrize("seed", range(5))
def test_each_row_is_packed_once_and_comes_back(seed):
    torch.manual_seed(seed)
    mask, x = torch.rand(9, 24) < torch.rand(9, 1) ** 2, torch.randn(9, 24, 3)
    layout = layouts({"audio": mask})["audio"]
    assert layout.mask.sum() == mask.sum()
    assert torch.equal(layout.unpack(layout.pack(x))[mask], x[mask])
    torch.testing.assert_close(layout.mean(layout.pack(x)), Layout(mask).mean(x))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cuci", {}),
        ("cuci", {"cuci.dual_experts": False, "cuci.guidance": False, "cuci.warmup_epochs": 1}),
        ("pcmnet", {}),
        ("pcmnet", {"pcmnet.tripartite": True}),
    ],
)
def test_a_seed_gives_the_logits_and_gradients_of_the_padded_batch(name, settings, training, monkeypatch):
    """A GPU computes the padded batch."""
    net = network(name, settings | {f"{name}.dropout": 0.3}).train(training)
    rng = np.random.default_rng(0)
    samples = [sample(rng, absent=absent, turns=turns) for absent in ([], ["audio"], ALL[1:]) for turns in (0, 1, 3)]
    samples.append(sample(rng, longest=30))
    shapes = []

    def results(lay_out):
        def watched(masks):
            found = lay_out(masks)
            shapes.append(len(found["text"].mask))
            return found

        monkeypatch.setattr(f"models.{name}.model.layouts", watched)
        torch.manual_seed(1)
        net.zero_grad()
        output = net(batch(net, samples))
        sum(net.model.loss(output, targets([0, 1] * 5), epoch, 9) for epoch in (0, 8)).backward()
        return output.logits, output.analysis, [weight.grad for weight in net.parameters()]

    packed = results(layouts)
    assert shapes[0] < len(samples)
    padded = results(lambda masks: {modality: Layout(mask) for modality, mask in masks.items()})
    torch.testing.assert_close(packed, padded, atol=2e-5, rtol=1e-3, equal_nan=True)
