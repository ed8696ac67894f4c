"""MulT's pairs of transformers, which DMD and MFMB-Net use too."""

import torch
from torch import nn

from models.common.batch import Streams
from models.common.rival_configs import TransformerConfig
from models.common.stacks import Transformer


class CrossmodalPairs(nn.ModuleDict):
    """Each modality reads each other one, and what it has read is joined side by side."""

    def __init__(self, modalities: list[str], depth: int, config: TransformerConfig, self_depth: int = 0) -> None:
        """Builds a transformer for each pair. With a `self_depth`, each modality also reads itself."""
        super().__init__()
        for target in modalities:
            for source in modalities:
                layers = self_depth if source == target else depth
                if layers:
                    self[f"{source}_to_{target}"] = Transformer(config.width, layers, config)

    def forward(self, streams: Streams) -> Streams:
        joined = {}
        for target, stream in streams.items():
            readings = []
            for source, keys in streams.items():
                pair = f"{source}_to_{target}"
                if pair in self:
                    reading = self[pair](stream, None if source == target else keys)
                    readings.append(reading.values)
            joined[target] = stream.holding(torch.cat(readings, -1))
        return joined
