"""Step 5: the graph over turns. Node 0 is the utterance, and node j the turn j back."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Streams
from models.common.layers import Attention, masked_softmax
from models.common.packing import Packed
from models.pcmnet import Config
from models.pcmnet.atomic import Polarity, contradiction

RELATIONS = 3


def relations(speakers: Tensor, exists: Tensor) -> Tensor:
    """Returns three kinds of edge (B 3 N N): adjacent turns, each turn with the utterance, the same speaker."""
    node = torch.arange(speakers.shape[1], device=speakers.device)
    adjacent = (node[:, None] - node).abs() == 1
    with_target = (node[:, None] == 0) ^ (node == 0)
    same_speaker = (speakers[:, :, None] == speakers[:, None]) & (speakers[:, None] >= 0) & (node[:, None] != node)
    edges = torch.stack(torch.broadcast_tensors(adjacent, with_target, same_speaker), 1)
    return edges & (exists[:, :, None] & exists[:, None])[:, None]


class RelationalLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.score_i = nn.Linear(width, RELATIONS)  # Linear_r([H_i; H_j]), in its two halves
        self.score_j = nn.Linear(width, RELATIONS, bias=False)
        self.messages = nn.Linear(width, RELATIONS * width, bias=False)
        self.own = nn.Linear(width, width)

    def forward(self, h: Tensor, edges: Tensor, penalty: Tensor) -> Tensor:
        scores = self.score_i(h).mT[..., None] + self.score_j(h).mT[:, :, None] + penalty[:, None]
        alpha = masked_softmax(F.leaky_relu(scores, 0.2), edges)
        messages = self.messages(h).unflatten(-1, (RELATIONS, -1)).transpose(1, 2)
        return (self.own(h) + (alpha @ messages).sum(1)).relu()


class ContextGraph(nn.Module):
    def __init__(self, config: Config, modalities: list[str], congruities: int) -> None:
        super().__init__()
        width, self.anchor = config.width, modalities[0]
        self.readers = nn.ModuleDict({m: Attention(width, config.heads) for m in modalities[1:]})
        self.history, self.target = (  # normalised like the prior, which would otherwise drown them
            nn.Sequential(nn.Linear(len(modalities) * width, width), nn.LayerNorm(width)) for _ in range(2)
        )
        self.prior = nn.Sequential(nn.Linear(congruities, width), nn.LayerNorm(width))
        self.alpha_ctx = nn.Parameter(torch.tensor(config.alpha_ctx))
        self.layers = nn.ModuleList(RelationalLayer(width) for _ in range(config.context_layers))
        self.dropout = nn.Dropout(config.dropout)

    def nodes(
        self, utterance: dict[str, Packed], context: Streams, s_comp: Tensor, turns: int
    ) -> tuple[Tensor, Tensor]:
        """Returns a node for the utterance and for each turn (B N D), and which of them exist."""
        back = torch.arange(1, turns + 1, device=s_comp.device)[:, None]
        in_turn = {m: stream.mask[:, None] & (stream.index[:, None] == back) for m, stream in context.items()}
        rows = in_turn[self.anchor]
        anchors = (rows / rows.sum(-1, keepdim=True).clamp(min=1)) @ context[self.anchor].values
        read = [reader(anchors, context[m].values, in_turn[m]) for m, reader in self.readers.items()]
        history = self.history(torch.cat([anchors, *read], -1))
        pooled = torch.cat([stream.mean() for stream in utterance.values()], -1)
        target = self.target(pooled) + self.prior(s_comp)
        exists = torch.stack([mask.any(-1) for mask in in_turn.values()]).any(0)
        return torch.cat([target[:, None], history], 1), F.pad(exists, (1, 0), value=True)

    def forward(
        self, utterance: dict[str, Packed], context: Streams, speakers: Tensor, s_comp: Tensor, polarity: Polarity
    ) -> Tensor:
        h, exists = self.nodes(utterance, context, s_comp, speakers.shape[1] - 1)
        edges = relations(speakers, exists)
        for layer in self.layers:
            p = polarity(h)
            h = layer(self.dropout(h), edges, self.alpha_ctx * contradiction(p, p))
        return h[:, 0]
