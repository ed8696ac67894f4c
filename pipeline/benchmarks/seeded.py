"""YOLOv8n and CLIP with random weights, for throughput and for tests. They never make features."""

from pathlib import Path

import open_clip
import torch
from safetensors.torch import save_file
from ultralytics.nn.tasks import DetectionModel

from pipeline.encoders.image.clip import ARCHITECTURE

CANDIDATES_PER_FRAME = 30  # cells over the threshold; a few people's worth


def seeded_yolo(path: Path, images: torch.Tensor) -> Path:
    """`images` (N 3 H W, from 0 to 1) set the batch norms, without which the signal dies out on its way, and the bias
    of the person class, so that there is something to decode."""
    torch.manual_seed(0)
    model = DetectionModel("yolov8n.yaml", verbose=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        biases = [branch[-1].bias for branch in model.model[-1].cv3]
        for bias in biases:
            bias[0] = 0
        logits = model.train()(images)["scores"][:, 0].flatten()
        cut = logits.topk(CANDIDATES_PER_FRAME * len(images)).values[-1]
        for bias in biases:
            bias[0] = torch.tensor(0.25).logit() - cut
    model.names = model.names | {0: "person"}
    torch.save({"model": model.eval(), "train_args": {}}, path)
    return path


def seeded_clip(path: Path) -> Path:
    torch.manual_seed(0)
    save_file(open_clip.create_model(ARCHITECTURE).state_dict(), path)
    return path
