"""Layers as single oneDNN calls on an x86 CPU, in floats or in int8, with the weights laid out once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.runtime.batching import Engine
from pipeline.runtime.devices import cpu_has

ZERO = 128  # oneDNN's fast kernels take unsigned inputs
TINY = 1e-6

_made: ContextVar[list["Int8Linear"]] = ContextVar("made")


@contextmanager
def collecting() -> Iterator[list["Int8Linear"]]:
    """Yields a list that fills with the int8 layers that are made within the block."""
    token = _made.set([])
    try:
        yield _made.get()
    finally:
        _made.reset(token)


def _product(weight: Tensor, scales: Tensor, rows: int, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.onednn.qlinear_prepack(weight, [rows, weight.shape[1]])
    layer = packed, scales, torch.zeros(len(weight), dtype=torch.long), None
    return lambda x: torch.ops.onednn.qlinear_pointwise(x, 1.0, ZERO, *layer, 1.0, 0, dtype, "none", [], "")


@cache
def largest_weight() -> int:
    """Returns the largest weight that this CPU multiplies rightly. Without VNNI, sums of 16 bits allow only 7."""
    for largest in (127, 63):
        product = _product(torch.full((64, 64), largest, dtype=torch.int8), torch.ones(64), 64, torch.float32)
        if (product(torch.full((64, 64), 255, dtype=torch.uint8)) == 64 * largest * (255 - ZERO)).all():
            return largest
    raise ArithmeticError("this CPU's int8 products are wrong")


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Rounds a weight to int8, with a scale for each output. `weight` is overwritten."""
    scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=TINY**2) / largest_weight()
    return weight.div_(scales[:, None]).round_().to(torch.int8), scales


class Int8Linear(nn.Module):
    """A linear layer that multiplies in int8. Until it is quantised, it watches its inputs in floats.

    Each token has a scale of its own, so nothing is clipped and no token depends on another.

    A few channels of a transformer are far larger than the rest. Calibration finds them, and moves half of their
    excess into the weights, as in "SmoothQuant: Accurate and Efficient Post-Training Quantization for Large Language
    Models". With one fixed scale for a whole layer, the default encoders' cosines with fp32 fall to 0.81-0.98.
    """

    def __init__(self, linear: nn.Linear, rows: int) -> None:
        super().__init__()
        self.linear: nn.Linear | None = linear
        self.rows = rows
        self._seen: list[Tensor] = []
        _made.get().append(self)

    def quantise(self) -> None:
        if not self.linear or not self._seen:
            return
        weight = self.linear.weight.float()
        dtype = self.linear.weight.dtype
        seen = torch.stack(self._seen)
        centre = seen[:, 0].mean(0)
        reach = (seen[:, 1:] - centre).abs().amax((0, 1))
        heaviest = torch.maximum(weight.amax(0), -weight.amin(0)).clamp(min=TINY)
        self._factor = (heaviest / reach.clamp(min=max(reach.median().item(), TINY))).sqrt().to(dtype)
        self._shift = (-centre * self._factor).to(dtype)
        centre = -self._shift.float() / self._factor  # as it was rounded
        self._bias = F.linear(centre, weight, None if self.linear.bias is None else self.linear.bias.float()).to(dtype)
        self._product = _product(*_rounded(weight / self._factor), self.rows, dtype)
        self.linear = None
        self._seen = []

    def forward(self, x: Tensor) -> Tensor:
        if self.linear:
            tokens = x.flatten(0, -2)
            self._seen.append(torch.stack([tokens.mean(0), tokens.amin(0), tokens.amax(0)]).float())
            return self.linear(x)
        x = torch.addcmul(self._shift, x, self._factor)
        # 126 leaves room for the rounding of the scale itself.
        scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=TINY).div_(126)
        y = self._product(x.div_(scale).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO))
        return torch.addcmul(self._bias, y, scale, out=y)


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
    # Nothing here holds on to a replaced layer, so that the next one is packed into its memory.
    parents = [module for module in model.modules() if type(module) is not nn.Linear]
    for parent in parents if can_fuse(engine) else ():
        for name, child in list(parent.named_children()):
            if type(child) is not nn.Linear:
                continue
            if engine.runtime.precision == "int8" and min(child.weight.shape) >= NARROWEST_INT8:
                setattr(parent, name, Int8Linear(child, rows))
            elif engine.dtype == torch.bfloat16:
                setattr(parent, name, PackedLinear(child, rows))
