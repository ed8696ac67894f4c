"""DETR, the stand-in for YOLOv8."""

from typing import Any

import numpy as np
import torch
from transformers import DetrImageProcessor

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import probe_picture, tuned_or_plain
from pipeline.encoders.people import Detector
from pipeline.encoders.people.transformers_people import SHORT_SIDE, TransformersDetector
from pipeline.runtime.batching import Engine

ACCEPTS = ("detr",)


class Detr(TransformersDetector):
    default_min_score = 0.7

    def load_processor(self) -> Any:
        saved = (self.weights.path / "preprocessor_config.json").is_file()
        return super().load_processor() if saved else DetrImageProcessor()

    def queries(self, frames: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
        output = self._output(frames)
        return output.logits, output.pred_boxes


def _probe(detector: Any) -> list[np.ndarray]:
    """Returns all the queries' outputs for a fixed picture, since that shows nobody."""
    picture = probe_picture(round(detector.size * SHORT_SIDE), detector.size)
    return [output.cpu().numpy() for output in detector.queries([picture])]


def _tune(plain: Detr, engine: Engine) -> Detector:
    from pipeline.encoders.fast.fused_detr import FusedDetr

    return FusedDetr(plain, engine)


def load(recipe: Recipe, engine: Engine) -> Detector:
    return tuned_or_plain(recipe, engine, Detr, _tune, _probe)
