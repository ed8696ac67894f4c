"""YOLOv8's layers, rearranged to give the same people with less work."""

from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from ultralytics.nn.modules import C2f, Conv

from pipeline.encoders.fast.onednn import FusedConv

CELLS_STEP = 16  # candidates are padded to a multiple of this, so that few kernels are generated


def _outputs(conv: nn.Conv2d, kept: slice) -> nn.Conv2d:
    """Returns a convolution that gives only these channels."""
    part = deepcopy(conv)
    for parameter in part.parameters():
        parameter.data = parameter.data[kept].clone()
    return part


class SplitC2f(nn.Module):
    """Computes the block's two halves apart: cut from one channels-last tensor, each is copied at every use."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.halves = nn.ModuleList(deepcopy(block.cv1) for _ in range(2))
        for half, kept in zip(self.halves, (slice(block.c), slice(block.c, None)), strict=True):
            half.conv = _outputs(block.cv1.conv, kept)
        self.bottlenecks = block.m
        self.join = block.cv2
        self.f = block.f
        self.i = block.i

    def forward(self, x: Tensor) -> Tensor:
        parts = [half(x) for half in self.halves]
        for bottleneck in self.bottlenecks:
            parts.append(bottleneck(parts[-1]))
        return self.join(torch.cat(parts, 1))


class SparseHead(nn.Module):
    """Scores every cell for a person. The boxes and the other classes are computed only at the few that pass."""

    def __init__(self, head: Any, person: int) -> None:
        super().__init__()
        self.locate = head.cv2
        self.f = head.f
        self.i = head.i
        self.describe = nn.ModuleList(branch[:-1] for branch in head.cv3)
        self.classes = nn.ModuleList(branch[-1] for branch in head.cv3)
        self.person = nn.ModuleList(_outputs(branch[-1], slice(person, person + 1)) for branch in head.cv3)

    def forward(self, levels: list[Tensor]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each scale: its features, those of its class branch, and the person's logit."""
        hidden = [describe(level) for describe, level in zip(self.describe, levels, strict=True)]
        return [(level, x, person(x)[:, 0]) for level, x, person in zip(levels, hidden, self.person, strict=True)]

    def logits(self, scale: int, hidden: Tensor, cells: Tensor) -> Tensor:
        weight, bias = (parameter.float() for parameter in self.classes[scale].parameters())
        return F.linear(hidden.permute(1, 2, 0)[*cells.T].float(), weight.flatten(1), bias)

    def sides(self, scale: int, level: Tensor, cells: Tensor) -> Tensor:
        """Returns the boxes' sides at these cells. The branch's convolutions see only a 5x5 patch around each."""
        first, second, last = self.locate[scale]
        padded = F.pad(cells, (0, 0, 0, -len(cells) % CELLS_STEP))
        offsets = torch.arange(-2, 3, device=level.device)
        y = padded[:, 0, None, None] + offsets[:, None]
        x = padded[:, 1, None, None] + offsets
        height, width = level.shape[1:]
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width))[:, None]
        patches = level.permute(1, 2, 0)[y.clamp(0, height - 1), x.clamp(0, width - 1)].permute(0, 3, 1, 2) * inside
        hidden = first.act(F.conv2d(patches, first.conv.weight, first.conv.bias)) * inside[..., 1:-1, 1:-1]
        return last(second.act(F.conv2d(hidden, second.conv.weight, second.conv.bias))).flatten(1)[: len(cells)]


def rearrange(layers: nn.Sequential, person: int) -> SparseHead:
    """Afterwards the model takes pixels from 0 to 255, which half precision holds exactly."""
    stem = next(module for module in layers.modules() if isinstance(module, nn.Conv2d))
    stem.weight.data /= 255
    for number, layer in enumerate(layers):
        if type(layer) is C2f:
            layers[number] = SplitC2f(layer)
    layers[-1] = head = SparseHead(layers[-1], person)
    return head


def fuse_activations(model: nn.Module) -> None:
    for name, block in list(model.named_modules()):
        if isinstance(block, Conv) and isinstance(block.act, nn.SiLU) and ".locate." not in name:
            block.conv = FusedConv(block.conv, "swish")
            block.act = nn.Identity()
