"""What reuse within a shot saves, and how far it moves the features: python -m scripts.measure_reuse CLIP...

The clips go through the project's detector and crop encoder twice: on every frame and crop, and with reuse.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.config.params import Params
from pipeline.extraction import crops, people
from pipeline.extraction.cached import Extraction, extract
from pipeline.extraction.extractor import Item, Result
from pipeline.extraction.int8_check import pooled_cosine
from pipeline.extraction.settings import Vision
from pipeline.extraction.video import box_extraction, crop_extraction, crop_item
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.workspace import Workspace


def _counted(extraction: Extraction, items: list[Item]) -> list[Result]:
    extractor = replace(extraction.extractor, workers_from=None)  # in this process, where the tolerances are patched
    keys = [piece.key for item in items for piece in extractor.prepare(item, extraction.recipe, None)]
    print(f"{extractor.name}: {len(set(keys))} of {len(keys)} pictures are computed")
    return extract(extractor, items, extraction.recipe)


def _vectors(clips: list[Path], params: Params) -> list[np.ndarray]:
    vision = params[Vision]
    setting = vision, params[Runtime], Workspace.current(), True
    items = [Item({}, clip) for clip in clips]
    detected = zip(items, _counted(box_extraction(*setting), items), strict=True)
    chosen = [crop_item(item, people.boxes_of(result.arrays), vision) for item, result in detected]
    return [result.arrays["vectors"].astype(np.float64) for result in _counted(crop_extraction(*setting), chosen)]


def report(reused: list[np.ndarray], exact: list[np.ndarray]) -> None:
    """Prints the cosines, also without the clips' common mean, since all of CLIP's vectors point one way."""
    pairs = [(a, b) for a, b in zip(reused, exact, strict=True) if len(a) and len(b)]
    common = np.mean([b.mean(0) for _, b in pairs], 0)
    for name, centre in (("as they are", 0), ("less the mean of all clips", common)):
        cosines = [pooled_cosine(a - centre, b - centre) for a, b in pairs]
        print(f"Cosine of the clips' mean vectors, {name}: mean {np.mean(cosines):.4f}, lowest {min(cosines):.4f}")


def main(clips: list[Path]) -> None:
    params = Params.load()
    with patch.object(people, "SAME_PEOPLE", None), patch.object(crops, "SAME_CROP", None):
        exact = _vectors(clips, params)
    report(_vectors(clips, params), exact)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
