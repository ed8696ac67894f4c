"""T-ORR's equations, against cases small enough to compute by hand."""

import math

import numpy as np
import pytest
import torch
from torch import tensor

from models.common.base import task_loss
from models.common.batch import Stream, Targets
from models.torr import model as torr
from pipeline.messages.errors import DeadpanError
from tests.networks import batch, network, sample, targets


def test_the_basis_is_orthonormal_and_spans_the_generated_vectors():
    vectors = torch.randn(2, 3, 8, 4, generator=torch.Generator().manual_seed(0))
    basis = torr.orthonormal_basis(vectors)
    torch.testing.assert_close(basis.mT @ basis, torch.eye(4).expand(2, 3, 4, 4))
    torch.testing.assert_close(basis @ basis.mT @ vectors, vectors)


def test_the_split_is_the_projection_and_its_rest():
    plane = torr.orthonormal_basis(tensor([[2.0, 1], [2, 1], [0, 5]]))  # all (a, a, b)
    resonance, dissonance = torr.split(tensor([3.0, 1, 7]), plane)
    assert resonance.tolist() == pytest.approx([2, 2, 7], abs=1e-5)
    assert dissonance.tolist() == pytest.approx([1, -1, 0], abs=1e-5)


def test_crops_of_one_frame_share_a_position_and_padding_has_none():
    crops = Stream(torch.zeros(1, 5, 1), tensor([[True] * 4 + [False]]), tensor([[0, 1, 1, 4, 9]]))
    assert torr.relative_positions(crops)[crops.mask].tolist() == [0, 0.25, 0.25, 1]


@pytest.mark.parametrize(("bias", "centre"), [(0, 0), (50, 0.15), (-50, -0.15)])
def test_a_token_reads_through_a_gaussian_around_its_bounded_shift(bias, centre):
    attend = network("torr", {"torr.spread": 0.5}).model.attentions["audio"].requires_grad_(False)
    for weight in attend.parameters():
        weight.zero_()
    attend.value.weight.copy_(torch.eye(8))
    attend.shift.bias.fill_(bias)
    token = Stream(torch.ones(1, 1, 8), tensor([[True]]), tensor([[0]]))
    sound = Stream(torch.eye(8)[None, :3], tensor([[True] * 3]), tensor([[0, 1, 2]]))
    heights = np.array([math.exp(-2 * (position - centre) ** 2) for position in (0, 0.5, 1)])
    assert attend(token, sound)[0, 0, :3].tolist() == pytest.approx(heights / heights.sum())


def test_the_structure_loss_compares_the_cosines_of_the_pairs_that_are_there():
    reading = tensor([[1.0, 0], [0, 1], [-1, 0], [5, 5]])
    resonance = tensor([[2.0, 0], [3, 0], [0, 1], [1, 0]])
    present = tensor([True, True, True, False])
    assert torr.structure_loss(resonance, reading, present) == pytest.approx((1 + 1 + 0) / 3)
    assert torr.structure_loss(3 * reading, reading, present) == pytest.approx(0)


def test_the_gate_is_penalised_only_on_samples_known_to_be_sincere():
    known = Targets(tensor([0, 1, 0, 0]), tensor([0, 1, math.nan, 0]), torch.zeros(4))
    assert torr.sparsity_loss(tensor([0.2, 0.9, 0.7, 0.4]), known) == pytest.approx(0.3)


def test_the_loss_adds_both_with_the_papers_weights():
    net, labels = network("torr").requires_grad_(False), targets([0, 1, 0])
    output = net(batch(net, [sample(np.random.default_rng(n)) for n in range(3)]))
    structure = torr.structure_loss(*(output.internals[name] for name in ("resonance", "reading", "present")))
    expected = task_loss(output.logits, labels) + 0.5 * structure + 0.1 * output.internals["openness"][[0, 2]].mean()
    assert structure > 0
    torch.testing.assert_close(net.model.loss(output, labels, 0, 1), expected)


def test_a_basis_of_the_whole_space_is_refused():
    with pytest.raises(DeadpanError, match="must be below width"):
        network("torr", {"torr.rank": 8})
