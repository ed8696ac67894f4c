"""Person boxes from YOLOv8, with Ultralytics' own letterbox and non-maximum suppression."""

import threading
from typing import Any

import numpy as np
import torch
from ultralytics import settings
from ultralytics.data.augment import LetterBox
from ultralytics.nn.tasks import load_checkpoint
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import scale_boxes

from pipeline.core.errors import DeadpanError
from pipeline.extract.engine import Engine
from pipeline.extract.weights import Weights

NMS_IOU = 0.7  # the default of Ultralytics' own prediction

dict.__setitem__(settings, "sync", False)  # for this process; `settings.update` would rewrite the user's file


def _decode_in_fp32(head: Any) -> None:
    """In bf16, a coordinate past 512 moves in steps of 4 pixels. The head also keeps state, hence the lock."""
    decode, lock = head._inference, threading.Lock()
    head.dfl.float()

    def precise(raw: dict[str, Any]) -> torch.Tensor:
        with lock:
            shapes = [level[:, :1].float() for level in raw["feats"]]
            return decode({"boxes": raw["boxes"].float(), "scores": raw["scores"].float(), "feats": shapes})

    head._inference, head.shape = precise, None


class Yolo:
    batch = 4
    default_min_score = 0.25

    def __init__(self, weights: Weights, size: int, engine: Engine) -> None:
        try:
            model, _ = load_checkpoint(str(weights.path))
            self.person = {name: number for number, name in model.names.items()}["person"]
        except Exception as error:  # a wrong or damaged file can raise nearly anything
            raise DeadpanError(
                f"{weights.name} is not a YOLO detector with a person class ({error!r}). Correct vision.detector."
            ) from error
        self.engine = engine
        self.letterbox = LetterBox((size, size), auto=True, stride=int(model.stride.max()))
        self.model = engine.place(model.fuse(verbose=False)).to(memory_format=torch.channels_last)
        self.model.model[-1].stride = self.model.model[-1].stride.float()
        _decode_in_fp32(self.model.model[-1])

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        """RGB frames of one size -> rows of x0, y0, x1, y1, score."""
        pixels = self.engine.pixels([self.letterbox(image=frame) for frame in frames], (0, 0, 0), (1, 1, 1))
        raw = self.model(pixels)[0].cpu()
        found = non_max_suppression(raw, min_score, NMS_IOU, classes=[self.person], max_time_img=1e6)
        for rows in found:
            rows[:, :4] = scale_boxes(pixels.shape[2:], rows[:, :4], frames[0].shape[:2])
        return [rows[:, :5].numpy() for rows in found]
