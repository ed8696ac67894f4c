"""DETR in the engine's precision, with its batch norms folded and its convolutions fused."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from pipeline.encoders.fast import normalised_pixels
from pipeline.encoders.fast.onednn import FusedConv, can_fuse, pack_linears
from pipeline.encoders.people import Detector
from pipeline.encoders.people.transformers_people import SHORT_SIDE
from pipeline.runtime.batching import Engine

RESNETS = ("resnet50", "resnet101")  # timm's names for the published DETRs' backbones


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Moves each frozen batch norm into the convolution before it."""
    for parent in list(backbone.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())


class FusedBottleneck(nn.Module):
    """One of timm's ResNet blocks, after `_fold_batch_norms`."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.first, self.second, self.third = (FusedConv(c, "relu") for c in (block.conv1, block.conv2, block.conv3))
        self.shortcut = FusedConv(block.downsample[0], "none") if block.downsample else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.third(self.second(self.first(x)), onto=self.shortcut(x))


def _fuse(resnet: Any) -> None:
    resnet.conv1 = FusedConv(resnet.conv1, "relu")
    resnet.act1 = nn.Identity()
    for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4):
        for number, block in enumerate(stage):
            stage[number] = FusedBottleneck(block)


def _place(body: Any, engine: Engine) -> None:
    """Rounds the model, but for the stem and the first block, which make three quarters of the backbone's error."""
    resnet = body.backbone.model
    usual = body.config.backbone_config.to_dict().get("backbone") in RESNETS
    first = [resnet.conv1, resnet.layer1[0]] if usual else []
    exact = [(module, deepcopy(module.state_dict())) for module in first]
    engine.place(body)
    for module, state in exact:
        module.float().load_state_dict(state)
    body.to(memory_format=torch.channels_last)
    if usual and can_fuse(engine):
        _fuse(resnet)
    (resnet.layer1[1] if usual else resnet).register_forward_pre_hook(lambda _, inputs: inputs[0].to(engine.dtype))
    body.position_embedding.register_forward_hook(lambda _, inputs, output: output.to(engine.dtype))


class FusedDetr(Detector):
    batch = 2

    def __init__(self, plain: Any, engine: Engine) -> None:
        self.engine = engine
        self.size = plain.size
        self.person = plain.person
        self.default_min_score = plain.default_min_score
        self.mean = plain.prepare.image_mean
        self.std = plain.prepare.image_std
        self.body = plain.model.model
        _fold_batch_norms(self.body.backbone)
        _place(self.body, engine)
        pack_linears(self.body, engine, self.batch * plain.model.config.num_queries)
        self.classify = plain.model.class_labels_classifier  # both heads stay in fp32
        self.locate = plain.model.bbox_predictor

    def queries(self, frames: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each query's class logits, and its box as centre and extent."""
        height, width = frames[0].shape[:2]
        scale = min(self.size / max(height, width), self.size * SHORT_SIDE / min(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        resized = [np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)) for frame in frames]
        states = self.body(normalised_pixels(resized, self.mean, self.std, self.engine)).last_hidden_state.float().cpu()
        return self.classify(states), self.locate(states).sigmoid()

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        height, width = frames[0].shape[:2]
        logits, boxes = self.queries(frames)
        scores, labels = logits.softmax(-1)[..., :-1].max(-1)
        centre, extent = boxes.split(2, -1)
        corners = torch.cat([centre - extent / 2, centre + extent / 2], -1).clamp(0, 1)
        rows = torch.cat([corners * torch.tensor([width, height] * 2), scores[..., None]], -1)
        people = (labels == self.person) & (scores > min_score)
        return [queries[kept].numpy() for queries, kept in zip(rows, people, strict=True)]
