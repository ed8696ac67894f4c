"""LMF, from "Efficient Low-rank Multimodal Fusion with Modality-Specific Factors": TFN's tensor, never formed.

Departures: the language subnetwork reads the cached dialogue states, marked as context or utterance. Audio and video
are of the utterance alone.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch
from models.common.subnetworks import Subnetworks
from models.lmf import Config


class LowRankFusion(nn.Module):
    def __init__(self, widths: list[int], rank: int, outputs: int) -> None:
        super().__init__()
        self.factors = nn.ParameterList(torch.randn(rank, width, outputs) / width**0.5 for width in widths)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, vectors: list[Tensor]) -> Tensor:
        """Fuses the modalities as the sum over ranks of the product over modalities of z_m W_m."""
        projected = [z @ factor for z, factor in zip(vectors, self.factors, strict=True)]
        return torch.stack(projected).float().prod(0).sum(0) + self.bias


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.subnetworks = Subnetworks(dims.widths, config)
        self.fusion = LowRankFusion(self.subnetworks.widths, config.rank, dims.outputs)

    def forward(self, batch: Batch) -> Output:
        vectors = self.subnetworks(batch.views["tokens"])
        return Output(self.fusion(vectors), torch.cat(vectors, -1))
