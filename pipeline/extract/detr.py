"""Person boxes from DETR, the stand-in for YOLOv8."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from transformers import AutoModelForObjectDetection

from pipeline.core.errors import DeadpanError
from pipeline.extract.engine import Engine
from pipeline.extract.fused import FusedConv, can_fuse
from pipeline.extract.weights import Weights

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SHORT_SIDE = 9 / 16  # of the detector's size, at most


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Each frozen batch norm goes into the convolution before it."""
    for parent in list(backbone.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())


def _fuse_convolutions(backbone: nn.Module) -> None:
    """In timm's ResNet blocks, the first two convolutions are each followed by a ReLU of their own."""
    for parent in list(backbone.modules()):
        for name, conv in list(parent.named_children()):
            if isinstance(conv, nn.Conv2d):
                activation = {"conv1": "act1", "conv2": "act2"}.get(name, "")
                rectified = isinstance(getattr(parent, activation, None), nn.ReLU)
                setattr(parent, name, FusedConv(conv, "relu" if rectified else "none"))
                if rectified:
                    setattr(parent, activation, nn.Identity())


class Detr:
    batch = 2
    default_min_score = 0.7

    def __init__(self, weights: Weights, size: int, engine: Engine) -> None:
        if weights.model_type != "detr":
            raise DeadpanError(f"{weights.name} is neither a YOLO .pt file nor a DETR model. Correct vision.detector.")
        model = engine.load(AutoModelForObjectDetection, weights)
        _fold_batch_norms(model.model.backbone)
        self.engine, self.size, self.person = engine, size, model.config.label2id["person"]
        self.body = engine.place(model.model).to(memory_format=torch.channels_last)
        if can_fuse(engine):
            _fuse_convolutions(self.body.backbone)
        self.classify, self.locate = model.class_labels_classifier.cpu(), model.bbox_predictor.cpu()  # in fp32

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        """RGB frames of one size -> rows of x0, y0, x1, y1, score."""
        height, width = frames[0].shape[:2]
        scale = min(self.size / max(height, width), self.size * SHORT_SIDE / min(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        resized = [np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)) for frame in frames]
        queries = self.body(self.engine.pixels(resized, IMAGENET_MEAN, IMAGENET_STD)).last_hidden_state.float().cpu()
        scores, labels = self.classify(queries).softmax(-1)[..., :-1].max(-1)
        centre, extent = self.locate(queries).sigmoid().split(2, -1)
        corners = torch.cat([centre - extent / 2, centre + extent / 2], -1).clamp(0, 1)
        rows = torch.cat([corners * torch.tensor([width, height] * 2), scores[..., None]], -1)
        return [
            each[keep].numpy() for each, keep in zip(rows, (labels == self.person) & (scores > min_score), strict=True)
        ]
