"""Audio and visual vectors per word, copied to subwords; and the same modalities cut into turns."""

from collections import defaultdict
from dataclasses import asdict

import numpy as np

from pipeline.alignment.align_params import Align
from pipeline.alignment.streams import TimedWords, Track, nonverbal_streams, text_streams
from pipeline.config.params import Params
from pipeline.media.bad_clips import apply_policy, describe
from pipeline.runtime.errors import listing, warn
from pipeline.runtime.launch import launch
from pipeline.runtime.progress import progress
from pipeline.storage.files import Json
from pipeline.storage.manifest import Dataset, Sample, Word, read_manifest
from pipeline.storage.parquet import read_rows
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("align",)


def _timed(words: list[Word], spans: np.ndarray, track: Track) -> TimedWords:
    return TimedWords(np.array([word.index for word in words]), np.array([word.turn for word in words]), spans, track)


def _released(sample: Sample, dataset: Dataset, modality: str, released: Store) -> list[TimedWords]:
    """Released features have one row per word, so each word is given a second of its own."""
    rows = released.read(sample.id, [modality])[modality]
    rows = np.concatenate([rows, rows]) if dataset.pseudo_context else rows
    seconds, present = np.arange(len(rows)), rows.any(1)
    track = Track(rows[present], seconds[present], seconds + 0.5)
    return [_timed(sample.words(), np.stack([seconds, seconds + 1], 1), track)]


def _extracted(
    sample: Sample, modality: str, stores: dict[str, Store], times: list[Json], failed: set[tuple[str, str]]
) -> list[TimedWords]:
    clips = []
    for recording in sample.recordings():
        if recording.sha256 is None or (recording.id, recording.part) in failed:
            continue
        if modality == "audio":
            heard = stores["audio"].read(recording.key)
            track = Track(heard["frames"], np.arange(len(heard["frames"])), heard["times"])
        else:
            seen, span = stores["vision"].read(recording.key), stores["audio"].read(recording.key, ["span"])["span"]
            track = Track(seen["vectors"], seen["frames"], seen["times"]).trimmed(*span)
        spans = np.array([[times[word.index]["start_s"], times[word.index]["end_s"]] for word in recording.words])
        clips.append(_timed(recording.words, spans, track))
    return clips


def run(params: Params, workspace: Workspace) -> None:
    align, (samples, dataset) = params[Align], read_manifest(workspace.features)
    stores = {name: Store(workspace.features / name) for name in ("text", "audio", "vision", "released")}
    metas = [stores[name].meta for name in ("text", "audio", "vision")]
    failed = {(bad["id"], bad["part"]): bad for meta in metas for bad in meta["bad_clips"]}
    samples = apply_policy(samples, dataset, list(failed.values()))
    if failed:
        warn(
            listing(f"clips failed to decode (data.on_bad_clip: {dataset.on_bad_clip}):", describe([*failed.values()]))
        )
    times = defaultdict(list)
    for word in read_rows(workspace.features / "words.parquet")[0]:
        times[word["id"]].append(word)

    turns = metas[0]["params"]["text"]["context_turns"]
    shapes = stores["released"].shapes if dataset.released else {}
    shapes = shapes or {
        "audio": stores["audio"].shapes.get("frames", []),
        "video": stores["vision"].shapes.get("vectors", []),
    }
    lengths = {}
    with writing_store(workspace.features / "aligned") as store:
        for sample in progress(samples, "aligning", len(samples), "sample"):
            text = stores["text"].read(sample.id)
            arrays = text_streams(sample, text, turns, with_states="text" in dataset.modalities)
            for modality in (m for m in dataset.modalities if m != "text"):
                if dataset.released:
                    clips = _released(sample, dataset, modality, stores["released"])
                else:
                    clips = _extracted(sample, modality, stores, times[sample.id], set(failed))
                pool = align.audio_pool if modality == "audio" and not dataset.released else 1, align.max_steps
                arrays |= nonverbal_streams(modality, sample, text, clips, shapes[modality][0], turns, pool)
            store.add(sample.id, arrays)
            lengths[sample.id] = len(arrays["token_ids"])
        store.meta = {
            "dataset": {name: value for name, value in asdict(dataset).items() if name != "bad_clips"},
            "params": {k: v for meta in metas for k, v in meta["params"].items()} | {"align": align.model_dump()},
            "encoders": {param: encoder for meta in metas for param, encoder in meta["encoders"].items()},
            "bad_clips": [*dataset.bad_clips, *failed.values()],
            "lengths": lengths,
        }


if __name__ == "__main__":
    launch(run, SECTIONS)
