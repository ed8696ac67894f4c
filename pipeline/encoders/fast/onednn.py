"""Layers as single oneDNN calls on an x86 CPU, with the weights laid out once instead of on every call."""

import torch
from torch import Tensor, nn

from pipeline.encoders.fast.int8 import Int8Linear
from pipeline.runtime.batching import Engine
from pipeline.runtime.devices import cpu_has

NARROWEST_INT8 = 256  # of a layer's inputs and outputs; below it, rounding the inputs costs more than is gained


def can_fuse(engine: Engine) -> bool:
    native = {torch.float32: cpu_has("avx2"), torch.bfloat16: cpu_has("avx512_bf16")}
    return engine.device.type == "cpu" and torch.backends.mkldnn.is_available() and native.get(engine.dtype, False)


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        """Fuses a convolution with an `activation`, by oneDNN's name for it: none, relu or swish."""
        super().__init__()
        self.conv = conv
        self.activation = activation
        self._geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self._packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Convolves. With `onto`, which is overwritten, the result is added to it before the activation."""
        ops = torch.ops.mkldnn
        if (weight := self._packed.get(x.shape)) is None:
            weight = ops._reorder_convolution_weight(self.conv.weight, *self._geometry, list(x.shape))
            self._packed = {x.shape: weight}
        layer = x, weight, self.conv.bias, *self._geometry
        if onto is None:
            return ops._convolution_pointwise(*layer, self.activation, [], "")
        return ops._convolution_pointwise_.binary(onto, *layer, "add", None, self.activation, [], "")


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, rows: int) -> None:
        super().__init__()
        self.bias = linear.bias
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, rows)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self.bias, "none", [], "")


def pack_linears(model: nn.Module, engine: Engine, rows: int) -> None:
    """Packs a model's linear layers for inputs of about `rows` rows. In fp32, the library's own are as fast."""
    for parent in list(model.modules()) if can_fuse(engine) else ():
        for name, child in list(parent.named_children()):
            if type(child) is not nn.Linear:
                continue
            if engine.runtime.precision == "int8" and min(child.weight.shape) >= NARROWEST_INT8:
                setattr(parent, name, Int8Linear(child, rows))
            elif engine.dtype == torch.bfloat16:
                setattr(parent, name, PackedLinear(child, rows))
