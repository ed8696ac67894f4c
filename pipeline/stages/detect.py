"""Person boxes in frames sampled by timestamp."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from pipeline.config.params import Params
from pipeline.encoders.extraction.extractor import Extractor, make_recipe
from pipeline.encoders.extraction.items import Item
from pipeline.encoders.extraction.provenance import Provenance
from pipeline.encoders.people.vision_params import Vision
from pipeline.encoders.weights.finding import resolve_or_stand_in
from pipeline.runtime.launch import launch
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.manifest import read_manifest
from pipeline.storage.parquet import write_rows
from pipeline.storage.workspace import Workspace

SECTIONS = ("vision", "runtime")
EXTRACTOR = "pipeline.encoders.people.boxes"
SETTINGS = {"fps", "detector", "detector_size", "min_score", "stand_ins"}  # the params that DVC watches here
BOX = ("x0", "y0", "x1", "y1", "score")
_FRAME = {"id": pa.string(), "part": pa.string(), "frame": pa.int32(), "time_s": pa.float64()}
FRAME_COLUMNS = _FRAME | dict.fromkeys(["height", "width", "people"], pa.int32())
BOX_COLUMNS = _FRAME | {"rank": pa.int32()} | dict.fromkeys(BOX, pa.float32())


def run(params: Params, workspace: Workspace) -> None:
    vision, (samples, dataset) = params[Vision], read_manifest(workspace.features)
    work = [
        (r, Item(r.content, workspace.raw / dataset.name / r.clip))
        for sample in samples
        for r in sample.recordings()
        if r.clip and r.sha256 and dataset.decodes("video")
    ]
    provenance, frames, boxes = Provenance({"vision": vision.model_dump(include=SETTINGS)}), [], []
    if work:
        allowed = vision.allows_stand_ins(dataset.synthetic)
        weights = resolve_or_stand_in(vision.detector, workspace.root, "vision.detector", allowed)
        settings = vision.model_dump(include=SETTINGS - {"detector", "stand_ins"})
        recipe = make_recipe("vision.detector", weights, settings, params[Runtime])
        extractor = Extractor(EXTRACTOR, recipe, workspace.cache("boxes"), workspace.root)
        extractor.compute_missing([item for _, item in work], "people")
    for recording, item in work:
        found, meta = provenance.read(extractor, item)
        if provenance.failed(recording, meta):
            continue
        per_frame = np.split(found["boxes"], found["counts"].cumsum())
        for number, (time_s, (height, width)) in enumerate(zip(found["times"], found["sizes"].tolist(), strict=True)):
            frame = {"id": recording.id, "part": recording.part, "frame": number, "time_s": float(time_s)}
            people = per_frame[number].tolist()
            frames.append(frame | {"height": height, "width": width, "people": len(people)})
            boxes += [frame | {"rank": rank} | dict(zip(BOX, box, strict=True)) for rank, box in enumerate(people)]
    write_rows(workspace.features / "boxes.parquet", boxes, BOX_COLUMNS)
    write_rows(workspace.features / "frames.parquet", frames, FRAME_COLUMNS, asdict(provenance))


if __name__ == "__main__":
    launch(run, SECTIONS)
