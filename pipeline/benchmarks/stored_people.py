"""The detect stage with a seeded detector. It runs in full, and its boxes, which are noise, give way to real ones."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from pipeline.config.params import Params
from pipeline.extraction.items import Result
from pipeline.extraction.video import boxes
from pipeline.stages import detect
from pipeline.stages.launching.launch import launch
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace


def run(params: Params, workspace: Workspace, features: Path) -> None:
    """`features` are those of the same dataset, with a pretrained detector."""
    detections = boxes.detections
    by_key = read_detections(features)
    recordings = [recording for sample in read_manifest(features)[0] for recording in sample.recordings()]
    stored = {
        str(recording.content): by_key[recording.key].boxes for recording in recordings if recording.key in by_key
    }

    def replaced(*arguments: Any) -> boxes.Detections:
        for item, outcome, pictures in detections(*arguments):
            if isinstance(outcome, Result) and (people := stored.get(str(item.inputs))) is not None:
                real: dict[str, np.ndarray] = {
                    "boxes": np.array([[*box.corners, box.score] for box in people], np.float32).reshape(-1, 5),
                    "tracks": np.array([box.track for box in people], np.int32),
                    "counts": np.bincount([box.frame for box in people], minlength=len(outcome.arrays["times"])),
                }
                outcome = replace(outcome, arrays=outcome.arrays | real)
            yield item, outcome, pictures

    with patch.object(boxes, "detections", replaced):
        detect.run(params, workspace)


if __name__ == "__main__":
    launch(partial(run, features=Path(sys.argv[1])), detect.SECTIONS)
