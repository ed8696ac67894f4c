"""The modality encoders of TFN, which LMF uses too."""

import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import close_gaps, last_row, masked_mean, recur


class LanguageNet(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, batch_first=True)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        return self.out(last_row(recur(self.lstm, stream.values), stream.mask))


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
    def __init__(self, inputs: dict[str, int], text_width: int, nonverbal_width: int, dropout: float) -> None:
        super().__init__()
        widths = {m: text_width if m == "text" else nonverbal_width for m in inputs}
        self.nets = nn.ModuleDict(
            {m: (LanguageNet if m == "text" else PooledNet)(inputs[m], widths[m], dropout) for m in inputs}
        )
        self.widths = [width + 1 for width in widths.values()]

    def forward(self, streams: Streams) -> list[Tensor]:
        """[z; 1] for each modality. The 1 keeps the lower-order terms in a product of them."""
        return [F.pad(net(streams[m]), (0, 1), value=1.0) for m, net in self.nets.items()]
