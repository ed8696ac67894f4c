"""Person boxes from YOLOv8, with Ultralytics' own letterbox, box decoding and non-maximum suppression."""

import numpy as np
import torch
from ultralytics import settings
from ultralytics.data.augment import LetterBox
from ultralytics.nn.tasks import load_checkpoint
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import scale_boxes
from ultralytics.utils.tal import dist2bbox

from pipeline.encoders.fast.onednn import can_fuse
from pipeline.encoders.fast.sparse_yolo import fuse_activations, rearrange
from pipeline.encoders.weights.finding import Weights
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import DeadpanError

NMS_IOU = 0.7  # the default of Ultralytics' own prediction

dict.__setitem__(settings, "sync", False)  # for this process; `settings.update` would rewrite the user's file


class Yolo:
    batch = 4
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
        self.head = rearrange(model.model, self.person)
        self.model = engine.place(model).to(memory_format=torch.channels_last)
        if can_fuse(engine):
            fuse_activations(self.model)

    def _people(self, levels: list[list[torch.Tensor]], min_score: float) -> torch.Tensor:
        """Of one frame. Boxes are decoded in fp32: in bf16 a coordinate past 512 moves in steps of 4 pixels."""
        candidates = []
        for scale, (level, hidden, logit) in enumerate(levels):
            if len(cells := (logit.float().sigmoid() > min_score).nonzero()):
                distances = self.distances(self.head.sides(scale, level, cells).float().cpu().T[None])
                boxes = dist2bbox(distances, cells.flip(1).cpu().T[None] + 0.5, dim=1) * self.strides[scale]
                scores = self.head.logits(scale, hidden, cells).sigmoid().cpu().T[None]
                candidates.append(torch.cat([boxes, scores], 1))
        if not candidates:
            return torch.zeros(0, 5)
        return non_max_suppression(torch.cat(candidates, 2), min_score, NMS_IOU, [self.person])[0][:, :5]

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        """RGB frames of one size -> rows of x0, y0, x1, y1, score."""
        boxed = np.stack([self.letterbox(image=frame) for frame in frames])
        levels = self.model(self.engine.tensor(boxed).to(self.engine.dtype).permute(0, 3, 1, 2))
        found = [self._people([[x[n] for x in scale] for scale in levels], min_score) for n in range(len(boxed))]
        for rows in found:
            rows[:, :4] = scale_boxes(boxed.shape[1:3], rows[:, :4], frames[0].shape[:2])
        return [rows.numpy() for rows in found]
