"""TFN, from "Tensor Fusion Network for Multimodal Sentiment Analysis": the outer product of the modalities.

Departures: the language subnetwork reads the cached dialogue states, marked as context or utterance, and passes on its
last state. Audio and video are of the utterance alone.
"""

import math
from functools import reduce

from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch
from models.common.subnetworks import Subnetworks
from models.tfn import Config


def outer_product(vectors: list[Tensor]) -> Tensor:
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).flatten(1), vectors)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.subnetworks = Subnetworks(dims.widths, config)
        self.inference = nn.Sequential(
            nn.Linear(math.prod(self.subnetworks.widths), config.fusion_width),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.fusion_width, config.fusion_width),
            nn.ReLU(),
        )
        self.classifier = nn.Linear(config.fusion_width, dims.outputs)

    def forward(self, batch: Batch) -> Output:
        fused = self.inference(outer_product(self.subnetworks(batch.views["tokens"])))
        return Output(self.classifier(fused), fused)
