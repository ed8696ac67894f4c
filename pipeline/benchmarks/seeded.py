"""YOLOv8n and CLIP with random weights, for throughput and for tests. They never make features."""

from pathlib import Path

import open_clip
import torch
from safetensors.torch import save_file
from ultralytics.nn.tasks import DetectionModel

from pipeline.extract.clip import ARCHITECTURE


def seeded_yolo(path: Path, images: torch.Tensor, person_bias: float = -3.5) -> Path:
    """`images` (N 3 H W, from 0 to 1) set the batch norms, without which the signal dies out on its way."""
    torch.manual_seed(0)
    model = DetectionModel("yolov8n.yaml", verbose=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(images)
        for scores in model.model[-1].cv3:
            scores[-1].bias[0] = person_bias
    model.names = model.names | {0: "person"}
    torch.save({"model": model.eval(), "train_args": {}}, path)
    return path


def seeded_clip(path: Path) -> Path:
    torch.manual_seed(0)
    save_file(open_clip.create_model(ARCHITECTURE).state_dict(), path)
    return path
