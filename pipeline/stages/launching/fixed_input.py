"""Judging extraction by what it gives for a fixed input.

Each extraction stage also runs on two fixed samples, and keeps their results under `features/fixed`. The aligned arrays
are summed up in a signature that goes into every checkpoint. Where the code or a library has changed since, a
prediction first extracts the same samples again, and so learns whether the change has touched the features.
"""

import shutil
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.config.params import Params
from pipeline.messages.errors import silenced
from pipeline.messages.progress import quiet
from pipeline.provenance import provenance_of
from pipeline.provenance.receipts import EXTRACTION
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import ExtractionRecord, Signature, StageInfo
from pipeline.schema.provenance import Provenance
from pipeline.schema.sample import Sample
from pipeline.stages.launching.stamps import stage_roots
from pipeline.storage.feature_tables import EXTRACTION_RECORD, read_aligned_info
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import new_folder, write_json
from pipeline.storage.manifest import read_description, write_manifest
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

CLIP = Path(__file__).with_name("fixed_input.mp4")  # synthetic speech and a public-domain portrait, as in raw/demo
EARLIER = {"vision": ["detect"], "align": ["text", "audio", "vision"]}  # the stages whose results each one reads
SKETCH = 32  # numbers that stand for an array, and whose relative error is about the array's
SHAPES_OF_TIME = 3  # sound and pictures are first summed over time with this many slow cosines
# Of the relative error, in fp32 and in half precision. A word's edge or a person's box moves with the rounding.
TOLERANCES = {"text": (0.01, 0.05), "audio": (0.05, 0.15), "video": (0.05, 0.15)}
ROWS_TOLERANCE = 0.15  # of the number of steps of sound or crops


def fixed_input(trained_on: Dataset) -> tuple[list[Sample], Dataset]:
    """Returns the fixed samples, and a dataset for them that is read like the one that the models were trained on."""
    spoken = Sample("spoken", "No, I just enjoy standing in the rain.", "Ann")
    spoken.context, spoken.context_speakers = ["No, I just", "enjoy standing in the rain."], ["Ann", "Bo"]
    if trained_on.decodes("audio", "video"):
        spoken.clip = spoken.context_clip = str(CLIP)
        spoken.clip_sha256 = spoken.context_clip_sha256 = file_sha256(CLIP)
    written = Sample("written", "Well... DON'T -- it cost $1,250 in 1998, Dr. Lee?! What a naïve café :)")
    return [spoken, written], replace(trained_on, name="the fixed input", bad_clips=[], on_bad_clip="mask")


def extraction_provenance() -> Provenance:
    """Returns today's code and libraries of all the extraction stages."""
    return provenance_of([root for stage in EXTRACTION for root in stage_roots(stage)])


def _sketch(values: np.ndarray, in_time: bool) -> list[float]:
    rows = values.astype(float)
    if in_time:
        times = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
        rows = np.cos(np.pi * np.arange(SHAPES_OF_TIME)[:, None] * times) @ rows / max(len(rows), 1)
    directions = np.random.RandomState(0).standard_normal((SKETCH, rows.size))  # NumPy never changes this stream
    return [float(f"{value:.4g}") for value in directions @ rows.ravel()]


def signature_of(aligned: Store) -> Signature:
    signature = Signature(
        in_fp32=all(
            way.startswith("fp32")
            for encoder in read_aligned_info(aligned).encoders.values()
            for way in encoder.computed_in
        )
    )
    for id_ in aligned:
        for name, array in aligned.read(id_).items():
            in_time = ".audio" in name or ".video" in name
            if array.dtype.kind == "f":
                signature.rows[f"{id_}/{name}"] = len(array)
                signature.sketches[f"{id_}/{name}"] = _sketch(array, in_time)
            elif not in_time:
                signature.checksums[f"{id_}/{name}"] = zlib.crc32(array.astype("<i8").tobytes())
    return signature


def changed_features(before: Signature, now: Signature) -> list[str]:
    """Names the kinds of features that differ by more than rounding explains."""
    changed = {"text" for name, checksum in before.checksums.items() if now.checksums.get(name) != checksum}
    for name, expected in before.sketches.items():
        modality = name.rpartition(".")[2]
        in_fp32, rounded = TOLERANCES[modality]
        tolerance = in_fp32 if before.in_fp32 and now.in_fp32 else rounded
        spare_rows = 0 if modality == "text" else 1 + ROWS_TOLERANCE * before.rows[name]
        has_the_shape = name in now.rows and abs(now.rows[name] - before.rows[name]) <= spare_rows
        error = np.linalg.norm(np.subtract(now.sketches[name], expected)) if has_the_shape else np.inf
        if error > tolerance * np.linalg.norm(expected):
            changed.add(modality)
    return sorted(changed)


def extract_fixed_input(
    stage: str, run: Callable[[Params, Workspace], object], params: Params, info: StageInfo | None, workspace: Workspace
) -> None:
    """Runs a stage, which has just described the dataset's features as `info`, on the fixed samples too."""
    dataset = read_description(workspace.features)
    kept = workspace.features / "fixed"
    with new_folder(kept / stage) as folder, tempfile.TemporaryDirectory() as home:
        if dataset.given or (dataset.released and dataset.modalities != ["text"]):  # no new sample can get those
            (folder / "none").touch()
            return
        scratch = Workspace(workspace.raw, workspace.cache_folder / "fixed", Path(home))
        write_manifest(scratch.features, *fixed_input(replace(dataset, released=False)))
        for earlier in EARLIER.get(stage, []):
            shutil.copytree(kept / earlier, scratch.features, dirs_exist_ok=True)
        given = set(scratch.features.iterdir())
        if info:
            params = params.overridden({name: info.params[name] for name in params.values.keys() & info.params.keys()})
        if params.values.get("runtime", {}).get("precision") == "int8":  # which a prediction does not use
            params = params.overridden({"runtime.precision": "auto"})
        with quiet(), silenced():
            run(params, scratch)
        for path in set(scratch.features.iterdir()) - given:
            shutil.move(path, folder)
        if stage == "align":
            record = ExtractionRecord(
                provenance=extraction_provenance(), signature=signature_of(Store(folder / "aligned"))
            )
            write_json(workspace.features / "aligned" / EXTRACTION_RECORD, record.model_dump())
