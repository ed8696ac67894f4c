"""Person boxes from YOLOv8, with Ultralytics' own letterbox, box decoding and non-maximum suppression."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from ultralytics import settings
from ultralytics.data.augment import LetterBox
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import load_checkpoint
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import scale_boxes
from ultralytics.utils.tal import dist2bbox

from pipeline.core.errors import DeadpanError
from pipeline.extract.engine import Engine
from pipeline.extract.fused import FusedConv, can_fuse
from pipeline.extract.weights import Weights

NMS_IOU = 0.7  # the default of Ultralytics' own prediction
CELLS_STEP = 16  # candidates are padded to a multiple of this, so that few kernels are generated

dict.__setitem__(settings, "sync", False)  # for this process; `settings.update` would rewrite the user's file


class SparseHead(nn.Module):
    """YOLOv8's head, with its box branch computed only at the few cells that may hold a person."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.locate, self.classify, self.f, self.i = head.cv2, head.cv3, head.f, head.i

    def forward(self, levels: list[torch.Tensor]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [(level, classify(level)) for level, classify in zip(levels, self.classify, strict=True)]

    def sides(self, scale: int, level: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        """The branch is two 3x3 convolutions and a 1x1, so a cell depends on the 5x5 patch around it."""
        first, second, last = self.locate[scale]
        padded = F.pad(cells, (0, 0, 0, -len(cells) % CELLS_STEP))
        offsets = torch.arange(-2, 3, device=level.device)
        y, x = padded[:, 0, None, None] + offsets[:, None], padded[:, 1, None, None] + offsets
        height, width = level.shape[1:]
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width))[:, None]
        patches = level.permute(1, 2, 0)[y.clamp(0, height - 1), x.clamp(0, width - 1)].permute(0, 3, 1, 2) * inside
        hidden = first.act(F.conv2d(patches, first.conv.weight, first.conv.bias)) * inside[..., 1:-1, 1:-1]
        return last(second.act(F.conv2d(hidden, second.conv.weight, second.conv.bias))).flatten(1)[: len(cells)]


class Yolo:
    batch = 2
    default_min_score = 0.25

    def __init__(self, weights: Weights, size: int, engine: Engine) -> None:
        try:
            model, _ = load_checkpoint(str(weights.path))
            self.person = {name: number for number, name in model.names.items()}["person"]
            head = model.fuse(verbose=False).model[-1]
            if head.end2end:
                raise ValueError("its head is not of YOLOv8's kind")
        except Exception as error:  # a wrong or damaged file can raise nearly anything
            raise DeadpanError(
                f"{weights.name} is not a YOLO detector with a person class ({error!r}). Correct vision.detector."
            ) from error
        self.engine, self.distances, self.strides = engine, head.dfl, head.stride.tolist()
        self.letterbox = LetterBox((size, size), auto=True, stride=int(max(self.strides)))
        model.model[-1] = self.head = SparseHead(head)
        self.model = engine.place(model).to(memory_format=torch.channels_last)
        for name, block in list(self.model.named_modules()) if can_fuse(engine) else ():
            if isinstance(block, Conv) and isinstance(block.act, nn.SiLU) and ".locate." not in name:
                block.conv, block.act = FusedConv(block.conv, "swish"), nn.Identity()

    def _people(self, levels: list[tuple[torch.Tensor, torch.Tensor]], min_score: float) -> torch.Tensor:
        """Of one frame. Boxes are decoded in fp32: in bf16 a coordinate past 512 moves in steps of 4 pixels."""
        candidates = []
        for scale, (level, logits) in enumerate(levels):
            if len(cells := (logits[self.person].float().sigmoid() > min_score).nonzero()):
                distances = self.distances(self.head.sides(scale, level, cells).float().cpu().T[None])
                boxes = dist2bbox(distances, cells.flip(1).cpu().T[None] + 0.5, dim=1) * self.strides[scale]
                candidates.append(torch.cat([boxes, logits[None, :, *cells.T].float().sigmoid().cpu()], 1))
        if not candidates:
            return torch.zeros(0, 5)
        return non_max_suppression(torch.cat(candidates, 2), min_score, NMS_IOU, [self.person])[0][:, :5]

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        """RGB frames of one size -> rows of x0, y0, x1, y1, score."""
        boxed = np.stack([self.letterbox(image=frame) for frame in frames])
        levels = self.model(self.engine.tensor(boxed).to(self.engine.dtype).div_(255).permute(0, 3, 1, 2))
        found = [
            self._people([(level[n], logits[n]) for level, logits in levels], min_score) for n in range(len(boxed))
        ]
        for rows in found:
            rows[:, :4] = scale_boxes(boxed.shape[1:3], rows[:, :4], frames[0].shape[:2])
        return [rows.numpy() for rows in found]
