"""Person boxes in frames sampled by timestamp, their tracks, and who speaks if that is asked for."""

from pipeline.config.params import Params
from pipeline.extraction.extractor import usable_clips
from pipeline.extraction.settings import Vision
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.video import DETECTOR_SETTINGS, find_people
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import StageInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import write_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

SECTIONS = ("vision", "runtime")
SETTINGS = {"detector", "stand_ins", *DETECTOR_SETTINGS}  # that are stored with the boxes


def run(params: Params, workspace: Workspace) -> StageInfo:
    vision = params[Vision]
    samples, dataset = read_manifest(workspace.features)
    clips = usable_clips(samples, dataset, workspace.raw) if dataset.decodes("video") else []
    log = StageLog({"vision": vision.model_dump(include=SETTINGS)})
    people = find_people(clips, vision, params[Runtime], workspace, dataset.synthetic, log) if clips else []
    write_detections(workspace.features, people, log.info)
    log.share("detect", workspace, params[Runtime])
    return log.info


if __name__ == "__main__":
    launch(run, SECTIONS, "detect")
