"""YOLOv8, rearranged to give the same people with less work. It decodes a box only where a person scores."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_convert, nms
from ultralytics.data.augment import LetterBox
from ultralytics.nn.modules import C2f, Conv
from ultralytics.utils.ops import scale_boxes
from ultralytics.utils.tal import dist2bbox

from pipeline.encoders.fast.onednn import FusedConv, can_fuse
from pipeline.encoders.people import Detector
from pipeline.runtime.batching import Engine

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


NMS_IOU = 0.7  # both are the defaults of `YOLO.predict`
MAX_BOXES = 300

Levels = list[list[torch.Tensor]]  # what `SparseHead` gives for one frame


class SparseYolo(Detector):
    def __init__(self, plain: Any, engine: Engine) -> None:
        model = plain.yolo.model.fuse(verbose=False)
        head = model.model[-1]
        if head.end2end or plain.yolo.task != "detect":
            raise ValueError("its head is not of YOLOv8's kind")
        self.batch = plain.batch
        self.default_min_score = plain.default_min_score
        self.person = plain.person
        self.engine = engine
        self.distances = head.dfl
        self.strides = head.stride.tolist()
        self.letterbox = LetterBox((plain.size, plain.size), auto=True, stride=int(max(self.strides)))
        self.head = rearrange(model.model, self.person)
        self.model = engine.place(model).to(memory_format=torch.channels_last)
        if can_fuse(engine):
            fuse_activations(self.model)

    def _levels(self, pictures: np.ndarray) -> list[Levels]:
        scales = self.model(self.engine.tensor(pictures).to(self.engine.dtype).permute(0, 3, 1, 2))
        return [[[x[number] for x in scale] for scale in scales] for number in range(len(pictures))]

    def _decode(self, levels: Levels, min_score: float) -> torch.Tensor | None:
        """Decodes the boxes of the cells that score, in fp32: in bf16 a coordinate past 512 moves by 4 pixels."""
        candidates = []
        for scale, (level, hidden, logit) in enumerate(levels):
            if len(cells := (logit.float().sigmoid() > min_score).nonzero()):
                distances = self.distances(self.head.sides(scale, level, cells).float().cpu().T[None])
                boxes = dist2bbox(distances, cells.flip(1).cpu().T[None] + 0.5, dim=1)[0] * self.strides[scale]
                scores = self.head.logits(scale, hidden, cells).sigmoid().cpu().T
                candidates.append(torch.cat([boxes, scores]))
        return torch.cat(candidates, 1) if candidates else None

    def candidates(self, picture: np.ndarray) -> torch.Tensor | None:
        return self._decode(self._levels(picture[None])[0], -1)

    def _people(self, levels: Levels, min_score: float) -> torch.Tensor:
        """Suppresses overlapping boxes. Ultralytics' own call takes exactly 6 candidates for finished detections."""
        if (candidates := self._decode(levels, min_score)) is None:
            return torch.zeros(0, 5)
        scores, classes = candidates[4:].max(0)
        boxes = box_convert(candidates[:4].T, "cxcywh", "xyxy")
        rows = torch.cat([boxes, scores[:, None]], 1)[(classes == self.person) & (scores > min_score)]
        return rows[nms(rows[:, :4], rows[:, 4], NMS_IOU)[:MAX_BOXES]]

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        boxed = np.stack([self.letterbox(image=frame) for frame in frames])
        found = [self._people(levels, min_score) for levels in self._levels(boxed)]
        for rows in found:
            rows[:, :4] = scale_boxes(boxed.shape[1:3], rows[:, :4], frames[0].shape[:2])
        return [rows.numpy() for rows in found]
