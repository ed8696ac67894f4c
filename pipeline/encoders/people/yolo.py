"""YOLOv8, and the other detectors that Ultralytics reads from a `.pt` file."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
import torch

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import probe_picture, tuned_or_plain
from pipeline.encoders.people import Detector
from pipeline.messages.errors import explained
from pipeline.runtime.batching import Engine
from pipeline.runtime.runtime_params import keeping_thread_limit

with keeping_thread_limit():
    from ultralytics import YOLO, settings

ACCEPTS = (".pt",)

dict.__setitem__(settings, "sync", False)  # for this process; `settings.update` would rewrite the user's file


def open_checkpoint(path: Path) -> Any:
    """Opens a copy of the file, since Ultralytics drops apostrophes from a path and then tries to download it."""
    source = path.absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return YOLO(shutil.copyfile(source, "detector.pt"))


class Yolo(Detector):
    """`YOLO.predict`, in fp32."""

    batch = 4
    default_min_score = 0.25

    def __init__(self, recipe: Recipe, engine: Engine) -> None:
        engine.keep_fp32()
        self.size = recipe.settings["detector_size"]
        self.device = engine.device
        self._lock = Lock()
        with explained(f"{recipe.weights.name} is not a YOLO detector with a person class", "Correct vision.detector."):
            self.yolo = open_checkpoint(recipe.weights.path)
            self.person = {name.lower(): number for number, name in self.yolo.names.items()}["person"]

    def candidates(self, picture: np.ndarray) -> torch.Tensor:
        """Returns a column for each cell of the head: its box as centre and extent, then its class scores."""
        return self.yolo.model(torch.from_numpy(picture).permute(2, 0, 1)[None] / 255)[0][0]

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        images = [cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) for frame in frames]
        with self._lock:  # a model keeps its arguments and results between calls
            found = self.yolo.predict(
                images, imgsz=self.size, conf=min_score, classes=[self.person], device=self.device, verbose=False
            )
        return [result.boxes.data[:, :5].cpu().numpy() for result in found]


def _probe(detector: Any) -> list[np.ndarray]:
    """Returns all the cells' outputs for a fixed picture, since that shows nobody."""
    boxes, scores = np.split(detector.candidates(probe_picture(64, 96)).numpy(), [4])
    return [boxes, np.log(scores.clip(1e-30))]


def _tune(plain: Yolo, engine: Engine) -> Detector:
    from pipeline.encoders.fast.sparse_yolo import SparseYolo

    return SparseYolo(plain, engine)


def load(recipe: Recipe, engine: Engine) -> Detector:
    return tuned_or_plain(recipe, engine, Yolo, _tune, _probe)
