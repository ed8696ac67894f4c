"""The modality encoders of TFN, which LMF uses too."""

import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import close_gaps, last_row, masked_mean, recur
from models.common.rival_configs import SubnetworksConfig


class LanguageNet(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.roles = nn.Embedding(2, inputs)
        self.lstm = nn.LSTM(inputs, width, batch_first=True)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        states = recur(self.lstm, stream.values + self.roles(stream.index))
        return self.out(last_row(states, stream.mask))


class PooledNet(nn.Module):
    """Three ReLU layers over the utterance's mean vector."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(dropout))
        for size in (inputs, width, width):
            self.layers.extend([nn.Linear(size, width), nn.ReLU()])

    def forward(self, stream: Stream) -> Tensor:
        return self.layers(masked_mean(stream.values, stream.where(1)))


class Subnetworks(nn.Module):
    def __init__(self, inputs: dict[str, int], config: SubnetworksConfig) -> None:
        super().__init__()
        self.nets = nn.ModuleDict()
        for m, size in inputs.items():
            if m == "text":
                self.nets[m] = LanguageNet(size, config.text_width, config.dropout)
            else:
                self.nets[m] = PooledNet(size, config.nonverbal_width, config.dropout)
        self.widths = [1 + (config.text_width if m == "text" else config.nonverbal_width) for m in inputs]

    def forward(self, streams: Streams) -> list[Tensor]:
        """Returns [z; 1] for each modality. The 1 keeps the lower-order terms in a product of them."""
        return [F.pad(net(streams[m]), (0, 1), value=1.0) for m, net in self.nets.items()]
