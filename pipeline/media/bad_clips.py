"""Which clips are refused, and what `data.on_bad_clip` does with them."""

from pipeline.messages.errors import DeadpanError, listing
from pipeline.schema.dataset import BadClip, Dataset
from pipeline.schema.sample import Sample

# Sizes past which a clip is refused before any long work starts.

MAX_CLIP_S = 20 * 60  # forced alignment takes memory in proportion to seconds times letters
MAX_FRAME_SIDE_PX = 8192


# What `data.on_bad_clip` does, whether a clip fails its first check or later, while it is decoded.

SHOWN = 20


def describe(bad_clips: list[BadClip], shown: int = SHOWN) -> list[str]:
    """Returns a line for each bad clip. A file that holds both parts of a sample is named once."""
    lines = [*dict.fromkeys(f"{bad['clip'] or bad['part']} (sample {bad['id']}): {bad['cause']}" for bad in bad_clips)]
    return lines[:shown] + ([f"and {len(lines) - shown} more"] if len(lines) > shown else [])


def apply_policy(samples: list[Sample], dataset: Dataset, bad_clips: list[BadClip]) -> list[Sample]:
    """Returns the samples that go on under `data.on_bad_clip`."""
    if not bad_clips:
        return samples
    failed = {(bad["id"], bad["part"]) for bad in bad_clips}
    spoiled = {id_ for id_, _ in failed}
    kept = [sample for sample in samples if dataset.on_bad_clip != "drop" or sample.id not in spoiled]
    usable = any(r.sha256 and (r.id, r.part) not in failed for sample in kept for r in sample.recordings())
    if not kept or (dataset.decodes("audio", "video") and not usable):
        heading = f"no usable clip is left in {dataset.name}. Add or repair the clips, or set data.modalities=[text]:"
        raise DeadpanError(listing(heading, describe(bad_clips)))
    if dataset.on_bad_clip == "fail":
        heading = f"{dataset.name} has unusable clips. Repair them, or set data.on_bad_clip to mask or drop:"
        raise DeadpanError(listing(heading, describe(bad_clips)))
    return kept
