"""YOLOv8 that decodes a box only where a person scores."""

from typing import Any

import numpy as np
import torch
from torchvision.ops import box_convert, nms
from ultralytics.data.augment import LetterBox
from ultralytics.utils.ops import scale_boxes
from ultralytics.utils.tal import dist2bbox

from pipeline.encoders.fast.onednn import can_fuse
from pipeline.encoders.fast.yolo_layers import fuse_activations, rearrange
from pipeline.encoders.people import Detector
from pipeline.runtime.batching import Engine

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
