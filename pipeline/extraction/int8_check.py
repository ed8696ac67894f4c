"""An encoder runs in int8 only once it has agreed with its own fp32 on a few of the user's inputs.

The verdict is cached, and shared with the features, so that it holds as the dataset grows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pipeline.cache.entries import Cache
from pipeline.extraction.cached import Extraction
from pipeline.extraction.extractor import Item, Result
from pipeline.extraction.stage_log import StageLog
from pipeline.messages.errors import warn
from pipeline.provenance.code import code_of
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import digest

TRIED = {"text": 8, "vision": 4}  # texts or clips
CROPS_PER_CLIP = 6
FEATURES = ("states", "vectors")
LEAST_COSINE = 0.99


def _with_runtime(runtime: Runtime, extraction: Extraction) -> Extraction:
    return replace(extraction, recipe=replace(extraction.recipe, runtime=runtime))


def _few(items: Sequence[Item], param: str) -> list[Item]:
    count = TRIED[param.partition(".")[0]]
    here = [item for item in items if not item.clip or item.clip.exists()]
    return here[:: max(1, len(here) // count)][:count]


def _shortened(item: Item) -> Item:
    if "boxes" not in item.inputs:
        return item
    return item.with_inputs(boxes=item.inputs["boxes"][:CROPS_PER_CLIP])


def pooled_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    a, b = (rows.mean(0, dtype=np.float64) for rows in (ours, theirs))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def _results(extraction: Extraction, items: list[Item]) -> dict[str, Result]:
    return {digest(item.inputs): found for item, found in extraction.outcomes(items) if isinstance(found, Result)}


def _reason_against(extraction: Extraction, items: list[Item]) -> str | None:
    rounded = _results(extraction, items)
    if not any(result.meta.get("int8") for result in rounded.values()):
        return "it has no int8 path on this device" if rounded else "none of the clips tried could be decoded"
    plain = extraction.recipe.runtime.model_copy(update={"precision": "fp32", "tuned": False, "batch_size": 1})
    cosines = [
        pooled_cosine(rounded[key].arrays[name], exact.arrays[name])
        for key, exact in _results(_with_runtime(plain, extraction), items).items()
        for name in FEATURES
        if key in rounded and len(exact.arrays.get(name, ()))
    ]
    if not cosines:
        return "the inputs tried gave nothing to compare with fp32"
    lowest = np.min(cosines)
    return None if lowest >= LEAST_COSINE else f"against fp32, the lowest cosine is {lowest:.3f}, under {LEAST_COSINE}"


def check_int8(
    extraction: Extraction,
    items: Sequence[Item],
    log: StageLog | None,
    complete: Callable[[list[Item]], list[Item]] = list,
) -> Extraction:
    """Returns the extraction, or the same in floats if int8 disagrees. `complete` makes its items of those tried."""
    recipe = extraction.recipe
    if recipe.runtime.precision != "int8":
        return extraction
    cache = Cache.of(extraction.workspace, "trials")
    key = digest(extraction.asked_for(), extraction.code.version, code_of(f"{__name__}._reason_against").version)
    if not cache.holds(key):
        if not (few := _few(items, recipe.param)):  # no clip is here, so the stored features tell
            return extraction if extraction.stored(items) else _with_runtime(recipe.runtime.without_int8, extraction)
        tried = [_shortened(item) for item in complete(few)]
        cache.put(key, {}, {"reason": _reason_against(extraction, tried)})
    if log:
        log.used[cache, key] = None
    reason = cache.get(key)[1]["reason"]
    if not reason:
        return extraction
    if log:
        warn(f"{recipe.weights.name} does not run in int8: {reason}. It runs as with runtime.precision=auto.")
    return _with_runtime(recipe.runtime.without_int8, extraction)
