"""YOLOv8, rearranged to give the same people with less work. It decodes a box only where a person scores."""

from copy import deepcopy
from typing import Any, NamedTuple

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

CELLS_PER_FRAME = 8  # decoded in one call, whose fixed shape keeps a box from depending on the other frames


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
        return F.linear(hidden.permute(0, 2, 3, 1)[*cells.T].float(), weight.flatten(1), bias)

    def sides(self, scale: int, level: Tensor, cells: Tensor) -> Tensor:
        """Returns the boxes' sides at these cells (frame, row, column), each from the 5x5 patch around it."""
        first, second, last = self.locate[scale]
        offsets = torch.arange(-2, 3, device=level.device)
        frame, y, x = cells.T[..., None, None]
        y, x = y + offsets[:, None], x + offsets
        height, width = level.shape[2:]
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width))[:, None]
        patches = level.permute(0, 2, 3, 1)[frame, y.clamp(0, height - 1), x.clamp(0, width - 1)].permute(0, 3, 1, 2)
        hidden = first.act(F.conv2d(patches * inside, first.conv.weight, first.conv.bias)) * inside[..., 1:-1, 1:-1]
        return last(second.act(F.conv2d(hidden, second.conv.weight, second.conv.bias))).flatten(1)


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


class Cells(NamedTuple):
    """The cells of a batch at which a person scores, on the CPU."""

    places: Tensor  # frame, row, column
    strides: Tensor  # in pixels
    sides: Tensor  # of their boxes, as distributions
    logits: Tensor  # of the classes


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

    def _cells(self, pictures: np.ndarray, min_score: float) -> Cells:
        """Runs the model. The device is waited for once for each scale, however many frames there are."""
        scales = self.model(self.engine.tensor(pictures).to(self.engine.dtype).permute(0, 3, 1, 2))
        step = CELLS_PER_FRAME * len(pictures)
        found = []
        for scale, (level, hidden, logit) in enumerate(scales):
            places = (logit.float().sigmoid() > min_score).nonzero()
            calls = F.pad(places, (0, 0, 0, step - len(places) % step)).split(step)
            sides = torch.cat([self.head.sides(scale, level, cells) for cells in calls])[: len(places)]
            logits = torch.cat([self.head.logits(scale, hidden, cells) for cells in calls])[: len(places)]
            found.append((places, torch.full((len(places),), self.strides[scale]), sides.float(), logits))
        return Cells(*(torch.cat(column).cpu() for column in zip(*found, strict=True)))

    def _decode(self, cells: Cells, frame: int) -> Tensor | None:
        """Decodes a frame's boxes in fp32: in bf16 a coordinate past 512 moves by 4 pixels."""
        places, strides, sides, logits = (column[cells.places[:, 0] == frame] for column in cells)
        if not len(places):
            return None
        boxes = dist2bbox(self.distances(sides.T[None]), places[:, [2, 1]].T[None] + 0.5, dim=1)[0] * strides
        return torch.cat([boxes, logits.sigmoid().T])

    def candidates(self, picture: np.ndarray) -> Tensor | None:
        return self._decode(self._cells(picture[None], -1), 0)

    def _people(self, candidates: Tensor | None, min_score: float) -> Tensor:
        """Suppresses overlapping boxes. Ultralytics' own call takes exactly 6 candidates for finished detections."""
        if candidates is None:
            return torch.zeros(0, 5)
        scores, classes = candidates[4:].max(0)
        boxes = box_convert(candidates[:4].T, "cxcywh", "xyxy")
        rows = torch.cat([boxes, scores[:, None]], 1)[(classes == self.person) & (scores > min_score)]
        return rows[nms(rows[:, :4], rows[:, 4], NMS_IOU)[:MAX_BOXES]]

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        boxed = np.stack([self.letterbox(image=frame) for frame in frames])
        cells = self._cells(boxed, min_score)
        found = [self._people(self._decode(cells, frame), min_score) for frame in range(len(frames))]
        for rows in found:
            rows[:, :4] = scale_boxes(boxed.shape[1:3], rows[:, :4], frames[0].shape[:2])
        return [rows.numpy() for rows in found]
