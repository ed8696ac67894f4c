"""YOLOv8n and CLIP with random weights, for throughput and for tests. They never make features."""

import json
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import open_clip
import torch
from safetensors.torch import save_file

from pipeline.config.params import Params
from pipeline.encoders.image.clip_activation import ARCHITECTURE
from pipeline.encoders.weights import OPEN_CLIP_CONFIG
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.runtime_params import keeping_thread_limit
from pipeline.stages.launching.sequence import launch
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

with keeping_thread_limit():
    from ultralytics.nn.tasks import DetectionModel

CLIPS = 24
CANDIDATES_PER_FRAME = 30  # cells over the threshold; a few people's worth


def seeded_yolo(path: Path, images: torch.Tensor) -> Path:
    """Saves a seeded YOLOv8n.

    `images` (N 3 H W, from 0 to 1) set the batch norms, without which the signal dies out on its way, and the bias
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


def first_clips(workspace: Workspace) -> list[Path]:
    samples, dataset = read_manifest(workspace.features)
    clips = [workspace.raw / dataset.name / s.clip for s in samples if s.clip and s.clip_sha256][:CLIPS]
    if not clips or not dataset.decodes("video"):
        raise DeadpanError(f"the encoders are timed on video, and {dataset.name} gives none. Try -S data.name=demo.")
    return clips


def usual_frames(clips: list[Path]) -> list[np.ndarray]:
    """Returns 64 of the clips' frames, of their most common shape."""
    seen = [to_rgb(frame) for clip in clips for _, frame in islice(sample_frames(clip, 1), 2)]
    shape = Counter(frame.shape for frame in seen).most_common(1)[0][0]
    return list(islice(cycle(frame for frame in seen if frame.shape == shape), 64))


def yolo_for(frames: list[np.ndarray], path: Path) -> Path:
    images = torch.from_numpy(np.stack(frames[::4])).permute(0, 3, 1, 2) / 255
    return seeded_yolo(path, torch.nn.functional.interpolate(images, (384, 640)))


def seeded_clip(path: Path) -> Path:
    torch.manual_seed(0)
    save_file(open_clip.create_model(ARCHITECTURE).state_dict(), path)
    path.with_name(OPEN_CLIP_CONFIG).write_text(json.dumps({"model_cfg": {"quick_gelu": True}}))
    return path


def run(_: Params, workspace: Workspace) -> None:
    yolo_for(usual_frames(first_clips(workspace)), workspace.home / "yolo.pt")
    seeded_clip(workspace.home / "clip.safetensors")


if __name__ == "__main__":
    launch(run, ())
