"""The top layers of a pretrained encoder, trained on the cached states of the layer below them.

B batch, L rows, D width.
"""

import torch
from torch import Tensor, nn

from models.common.batch import Stream


class TopLayers(nn.Module):
    def __init__(self, layers: nn.ModuleList, repeats: int, width: int) -> None:
        """Wraps the layers. ALBERT has one, which it `repeats`. Features past `width` pass by unchanged."""
        super().__init__()
        self.layers = layers
        self.repeats = repeats
        self.width = width

    def forward(self, stream: Stream, by_turn: bool) -> Tensor:
        """Returns the new states (B L D). With `by_turn`, a row attends only to its own turn, as when encoded."""
        visible = stream.mask[:, None].expand(-1, stream.mask.shape[1], -1)
        if by_turn:
            visible = visible & (stream.index[:, :, None] == stream.index[:, None])
        hidden = torch.finfo(torch.float16).min  # as good as minus infinity, and finite in every precision
        bias = torch.where(visible, 0.0, hidden)[:, None]
        states = stream.values[..., : self.width]
        for layer in [*self.layers] * self.repeats:
            output = layer(states, attention_mask=bias)
            states = output[0] if isinstance(output, tuple) else output
        return torch.cat([states.float(), stream.values[..., self.width :]], -1)
