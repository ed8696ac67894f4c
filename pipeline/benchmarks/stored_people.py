"""The detect stage with a seeded detector. It runs in full, and its boxes, which are noise, give way to real ones."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.config.params import Params
from pipeline.extraction import video
from pipeline.extraction.extractor import Item, Result
from pipeline.extraction.people import DecodedFrame, tracked_boxes
from pipeline.stages import detect
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace


def run(params: Params, workspace: Workspace, features: Path) -> None:
    """Detects, but keeps the boxes in `features`, which a pretrained detector found in the same dataset."""
    by_key = read_detections(features)
    recordings = [recording for sample in read_manifest(features)[0] for recording in sample.recordings()]
    stored = {
        str(recording.content): by_key[recording.key].boxes for recording in recordings if recording.key in by_key
    }

    def real_boxes(item: Item, frames: list[DecodedFrame], noise: list[np.ndarray]) -> Result:
        people = stored.get(str(item.inputs), [])
        by_frame = [
            [[*box.corners, box.score] for box in people if box.frame == number] for number in range(len(noise))
        ]
        return tracked_boxes(item, frames, [np.array(rows, np.float32).reshape(-1, 5) for rows in by_frame])

    with patch.object(video, "BOXES", replace(video.BOXES, finish=real_boxes)):
        detect.run(params, workspace)


if __name__ == "__main__":
    launch(partial(run, features=Path(sys.argv[1])), detect.SECTIONS)
