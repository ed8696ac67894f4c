"""The models' equations, against cases small enough to compute by hand."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn, tensor

import models
from models.common.base import Output
from models.common.batch import Stream, Targets
from models.common.layers import Attention
from models.common.packing import Layout, Packed
from models.cuci import cue, interaction, structure
from models.lmf.model import LowRankFusion
from models.mag.model import AdaptationGate
from models.misa.model import central_moment_discrepancy
from models.pcmnet import atomic, composition, context, fusion
from models.tfn.model import outer_product
from tests.networks import network
from tests.support import DEFAULTS

LN2, LN3 = math.log(2), math.log(3)


def config(name, **changes):
    return DEFAULTS.section(name, models.config_class(name)).model_copy(
        update={"width": 2, "heads": 1, "dropout": 0, **changes}
    )


def stream(rows, index=None, mask=None):
    index = list(range(len(rows))) if index is None else index
    return Stream(tensor([rows], dtype=torch.float), tensor([mask or [True] * len(rows)]), tensor([index]))


def packed(*arguments, **options):
    given = stream(*arguments, **options)
    return Packed(given.values, given.index, Layout(given.mask))


def plain(module):
    """Every square linear map becomes the identity, and every other one zero."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = torch.eye(*layer.weight.shape) * (layer.in_features == layer.out_features)
            if layer.bias is not None:
                layer.bias.data.zero_()
    return module.eval()


def close(actual, expected):
    torch.testing.assert_close(
        actual.detach().squeeze(), tensor(expected, dtype=torch.float).squeeze(), atol=2e-3, rtol=0
    )


def test_attention():
    keys = tensor([[[LN3 * 2**0.5, 0], [0, 4], [9, 9]]])
    close(plain(Attention(2, 1))(tensor([[[1.0, 0]]]), keys, tensor([[True, True, False]])), [0.75 * LN3 * 2**0.5, 1])


def test_cuci_relation():
    anchor = stream([[1, 2], [3, 4], [5, 1], [9, 9]], [0, 0, 1, 1], [True, True, True, False])
    close(structure.relation(anchor), [2, 3, 5, 1, -3, 2])


def test_cuci_eq_1_experts_start_alike_and_are_mixed_by_rho():
    experts = structure.DualExperts(config("cuci", ffn_width=2))
    assert torch.equal(experts.consistent[0].weight, experts.discrepant[0].weight)
    assert experts.consistent[0].weight is not experts.discrepant[0].weight
    plain(experts).router.weight.data = tensor([[LN3 / 10, 0, 0, 0]])
    experts.discrepant[-1].weight.data *= -1
    mixed, logit = experts(tensor([[[10.0, 20]]]), Layout(tensor([[True]])), torch.zeros(1, 2))
    close(logit.sigmoid(), 0.75)
    close(mixed, [5, 10])


def test_cuci_eq_2_gate_loss():
    loss = structure.gate_loss(tensor([[LN3, 0, 7]]), tensor([[True, True, False]]), tensor([-LN3]), 0.5)
    close(loss, -(0.25 * math.log(0.75) + 0.75 * math.log(0.25)) + LN2 + 0.5 * 0.25**2)


def test_cuci_eq_3_and_4_local_summary():
    summary = plain(cue.LocalSummary(2))
    summary.gru.forward = lambda x, mask: 2 * x
    nn.init.zeros_(summary.gate.weight), nn.init.zeros_(summary.gate.bias), nn.init.zeros_(summary.fuse_gate.weight)
    summary.fuse.weight.data = tensor([[1.0, 0, 3, 0], [0, 1, 0, 3]])
    close(summary(stream([[9, 9], [1, -2], [0, -1]], mask=[False, True, True])), [2, -2])  # (x + 3 (2x / 2)) / 2


def test_cuci_eq_5_pairs():
    local = cue.LocalCue(config("cuci"), ["text", "audio"])
    for summary in local.summaries.values():
        summary.forward = lambda given: given.values[:, 0]
    close(local({"text": stream([[1, 1]]), "audio": stream([[3, 3]])}), [-1, -1, 1, 1])


def test_cuci_eq_6_the_context_queries_the_utterance():
    text = stream([[LN3 * 2**0.5, 0], [1, 0], [0, 1]], [0, 1, 1])
    close(plain(cue.GlobalCue(config("cuci"), ["text"]))({"text": text}), [0.75, 0.25])


def test_cuci_eq_9_guidance():
    close(plain(interaction.Guided(config("cuci")))(packed([[1, 0]]), tensor([[0.0, 5]])).values, [1 - 1, 0 + 1])


def test_cuci_eq_10_to_13_gated_responses():
    cross = plain(interaction.CrossModal(config("cuci"), ["audio", "video"]))
    cross.gate.bias.data = tensor([LN3, -LN3])
    cross.refine.forward = lambda x, layout: x
    close(cross(packed([[1, 1]]), {"audio": packed([[4, 4]]), "video": packed([[8, 8]])}).values, [1 + 5, 1 + 7])


def test_cuci_eq_14_and_15_aggregation():
    aggregate = plain(interaction.AdaptiveAggregation(SimpleNamespace(width=2, pooling="max", pool_over="dialogue"), 3))
    aggregate.scorers[0].bias.data.fill_(LN3)
    z, alpha = aggregate({"t": stream([[4, 0], [0, 8]]), "a": stream([[8, 0]]), "v": stream([[5, 5]], mask=[False])})
    close(alpha, [0.75, 0.25, 0])
    close(z, [5, 6])


@pytest.mark.parametrize(("epoch", "bias_weight"), [(0, 1), (1, 0.5), (2, 0)])
def test_cuci_eq_16_objective(epoch, bias_weight):
    inner = {"routing": tensor([[LN3]]), "routed": tensor([[True]]), "prior": tensor([0.0])}
    output, wanted = Output(torch.zeros(1, 2), None, {}, inner), Targets(tensor([1]), tensor([1.0]), None)
    gate = -0.5 * math.log(0.75 * 0.25) + bias_weight * 0.25**2
    close(network("cuci", {"cuci.gate_weight": 2}).model.loss(output, wanted, epoch, 3), LN2 + 2 * gate + 0.1 * LN2)


def test_pcmnet_contradiction():
    close(atomic.contradiction(tensor([[[1.0, 0]]]), tensor([[[1.0, 0], [0, 1], [-1, 0]]])), [0, 1, 2])
    close(atomic.Polarity(8, 4)(torch.randn(1, 2, 8)).norm(dim=-1), [1, 1])


def test_pcmnet_attention_goes_to_the_contradiction():
    arguments = packed([[1, 0]]), packed([[0, 4], [0, 8]]), tensor([[[LN3, 0]]])
    close(plain(atomic.PolarityAttention(2))(*arguments), [1, 5])
    close(plain(atomic.DotProductAttention(2))(*arguments), [1, 6])


def test_pcmnet_graph():
    graph = plain(composition.Graph(config("pcmnet", window=1), 2, 1))
    graph.types.data.zero_()
    parts = [packed([[0, 0]] * 3), packed([[0, 0]] * 2, mask=[True, False])]
    polarities = [tensor([[[1.0, 0], [0, 1], [-1, 0]]]), tensor([[[1.0, 0], [0, 1]]])]
    edges = [[1, 1, 0, 0, 0], [1, 1, 1, 0.5, 0], [0, 1, 1, 1, 0], [0, 0.5, 1, 1, 0], [0, 0, 0, 0, 0]]
    close(torch.cat(graph.adjacency(parts, polarities).times(list(torch.eye(5)[None].split([3, 2], 1))), 1), edges)
    text, other = graph([packed([[3, 0]]), packed([[0, 6]])], [tensor([[[1.0, 0]]]), tensor([[[0.0, 1]]])])
    close(torch.cat([text, other]), [[2, 2], [1, 4]])  # [[1, .5], [.5, 1]] / 1.5


def test_pcmnet_relations():
    edges = context.relations(tensor([[0, -1, 0, -1, 0]]), tensor([[True, True, True, True, False]]))[0]
    pairs = [relation.triu().nonzero().tolist() for relation in edges]
    assert pairs == [[[0, 1], [1, 2], [2, 3]], [[0, 1], [0, 2], [0, 3]], [[0, 2]]]


def test_pcmnet_relational_layer():
    layer = plain(context.RelationalLayer(2))
    layer.messages.weight.data = torch.eye(2).repeat(3, 1)
    edges, penalty = torch.zeros(1, 3, 3, 3, dtype=torch.bool), torch.zeros(1, 3, 3)
    edges[0, 1, 0, 1:], penalty[0, 0, 1] = True, LN3
    close(layer(tensor([[[1.0, -9], [4, 0], [0, 8]]]), edges, penalty), [[1 + 3, 0], [4, 0], [0, 8]])


def test_pcmnet_fusion():
    fuse = plain(fusion.Fusion([2, 2], 2))
    fuse.scorer[-1].weight.data = tensor([[LN3 / 2 / math.tanh(1), 0]])
    fused, weights = fuse([tensor([[9.0, 0]]), tensor([[0.0, 9]])])
    close(weights, [0.75, 0.25])
    close(fused, [0.5, -0.5])


def test_pcmnet_contrastive_loss():
    z = tensor([[1.0, 0], [0, 1], [0, 1]])
    close(fusion.contrastive_loss(z, tensor([0, 1, 1]), 0.5), math.log(1 + math.exp(-2)))
    close(fusion.contrastive_loss(z[:1], tensor([0]), 0.07), 0)


def test_pcmnet_schedule():
    output = Output(torch.zeros(3, 2), None, {"valence": tensor([0.5, 0.9, 0])}, {"z": tensor([[1.0, 0]] * 3)})
    wanted = Targets(tensor([0, 1, 1]), None, tensor([-0.5, math.nan, 0]))
    published = {"warmup_epochs": 5, "task_weight": 0.2, "contrastive_weight": 0.5, "centre_contrast": False}
    model = network("pcmnet", {"pcmnet": published}).model
    close(model.loss(output, wanted, 4, 15), LN2 + 0.5)
    close(model.loss(output, wanted, 5, 15), 0.2 * LN2 + 0.5 * LN2)


def test_low_rank_fusion_equals_the_tensor_it_avoids():
    vectors, low_rank = [tensor([[2.0, 1]]), tensor([[3.0, 5, 1]])], LowRankFusion([2, 3], 4, 1)
    close(outer_product(vectors), [6, 10, 2, 3, 5, 1])
    full = torch.einsum("rao,rbo->ab", *low_rank.factors)
    close(low_rank(vectors), (outer_product(vectors) @ full.flatten()).item())


def test_misa_central_moment_discrepancy():
    close(central_moment_discrepancy(tensor([[0.0], [1]]), tensor([[0.25], [0.25]])), 0.25 + 0.5**2 + 0.5**4)


def test_mag_caps_the_shift():
    gate = plain(AdaptationGate(2, {"audio": 2}, config("mag", beta=0.5)))
    gate.out, gate.gates["audio"].bias.data = nn.Identity(), torch.ones(2)
    close(gate(tensor([[[4.0, 0], [4, 0]]]), {"audio": stream([[0, 10], [0, 1]])}), [[4, 2], [4, 1]])
