"""A convolution and its activation as one oneDNN call, with the weights laid out once instead of on every call."""

import torch
from torch import Tensor, nn

from pipeline.extract.engine import Engine


def can_fuse(engine: Engine) -> bool:
    return engine.device.type == "cpu" and engine.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        """`activation` is oneDNN's name: none, relu or swish."""
        super().__init__()
        self.conv, self.activation = conv, activation
        self._geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self._packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        ops = torch.ops.mkldnn
        if (weight := self._packed.get(x.shape)) is None:
            weight = ops._reorder_convolution_weight(self.conv.weight, *self._geometry, list(x.shape))
            self._packed = {x.shape: weight}
        return ops._convolution_pointwise(x, weight, self.conv.bias, *self._geometry, self.activation, [], "")
