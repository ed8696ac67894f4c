"""Person boxes in frames sampled by timestamp, their tracks, and who speaks if that is asked for."""

from pipeline.config.params import Params
from pipeline.extraction.clip_items import usable_clips
from pipeline.extraction.provenance import Provenance
from pipeline.extraction.video.finding_people import DETECTOR_SETTINGS, find_people
from pipeline.extraction.video.vision_params import Vision
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.launch import launch
from pipeline.storage.feature_tables import write_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

SECTIONS = ("vision", "runtime")
SETTINGS = {"detector", "stand_ins", *DETECTOR_SETTINGS}  # that are stored with the boxes


def run(params: Params, workspace: Workspace) -> None:
    vision = params[Vision]
    samples, dataset = read_manifest(workspace.features)
    clips = usable_clips(samples, dataset, workspace.raw) if dataset.decodes("video") else []
    provenance = Provenance({"vision": vision.model_dump(include=SETTINGS)})
    people = find_people(clips, vision, params[Runtime], workspace, dataset.synthetic, provenance) if clips else []
    write_detections(workspace.features, people, provenance.info)
    provenance.share("detect", workspace, params[Runtime])


if __name__ == "__main__":
    launch(run, SECTIONS, "detect")
