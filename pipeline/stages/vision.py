"""A vector for each of the chosen person boxes of every frame."""

from pipeline.config.params import Params
from pipeline.extraction.extractor import usable_clips
from pipeline.extraction.settings import Vision
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.video import crop_extraction, crop_features
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import StageInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_detection_info, read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("vision", "runtime")


def run(params: Params, workspace: Workspace) -> StageInfo:
    vision = params[Vision]
    samples, dataset = read_manifest(workspace.features)
    clips = usable_clips(samples, dataset, workspace.raw) if dataset.decodes("video") else []
    log = StageLog.after(read_detection_info(workspace.features), {"vision": vision.model_dump()})
    with writing_store(workspace.features / "vision") as store:
        if clips:
            runtime = params[Runtime]
            encoders = [
                crop_extraction(vision, runtime, workspace, dataset.synthetic, param) for param in vision.encoders
            ]
            for key, arrays in crop_features(encoders, clips, read_detections(workspace.features), vision, log):
                store.add(key, arrays)
        store.meta = log.info.as_stored()
    log.share("vision", workspace, params[Runtime])
    return log.info


if __name__ == "__main__":
    launch(run, SECTIONS, "vision")
