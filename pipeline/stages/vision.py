"""A vector for each of the chosen person boxes of every frame."""

from pipeline.config.params import Params
from pipeline.extraction.clip_items import usable_clips
from pipeline.extraction.provenance import Provenance
from pipeline.extraction.video.cropping import crop_extractor, encode_crops
from pipeline.extraction.video.vision_params import Vision
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.launch import launch
from pipeline.storage.feature_tables import read_detection_info, read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("vision", "runtime")


def run(params: Params, workspace: Workspace) -> None:
    vision = params[Vision]
    samples, dataset = read_manifest(workspace.features)
    clips = usable_clips(samples, dataset, workspace.raw) if dataset.decodes("video") else []
    provenance = Provenance.after(read_detection_info(workspace.features), {"vision": vision.model_dump()})
    with writing_store(workspace.features / "vision") as store:
        if clips:
            extractor = crop_extractor(vision, params[Runtime], workspace, dataset.synthetic)
            for key, arrays in encode_crops(extractor, clips, read_detections(workspace.features), vision, provenance):
                store.add(key, arrays)
        store.meta = provenance.info.as_stored()
    provenance.share("vision", workspace, params[Runtime])


if __name__ == "__main__":
    launch(run, SECTIONS, "vision")
