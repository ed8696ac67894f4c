"""Wav2Vec2 frames and word times. The pictures need the times too, so this runs for either modality."""

from dataclasses import asdict

import pyarrow as pa

from pipeline.core.manifest import read_manifest
from pipeline.core.params import Params
from pipeline.core.parquet import write_rows
from pipeline.core.settings import Audio, Runtime
from pipeline.core.stage import launch
from pipeline.core.store import writing_store
from pipeline.core.workspace import Workspace
from pipeline.extract.provenance import Provenance
from pipeline.extract.weights import resolve
from pipeline.extract.work import Extractor, Item

SECTIONS = ("audio", "runtime")
EXTRACTOR = "pipeline.extract.wav2vec"
COLUMNS = {
    "id": pa.string(),
    "part": pa.string(),
    "turn": pa.int32(),
    "word_index": pa.int32(),
    "word": pa.string(),
    "start_s": pa.float64(),
    "end_s": pa.float64(),
    "score": pa.float64(),
    "method": pa.string(),
}


def run(params: Params, workspace: Workspace) -> None:
    audio, (samples, dataset) = params[Audio], read_manifest(workspace.features)
    recordings = [recording for sample in samples for recording in sample.recordings()]
    items = {
        r.key: Item({"clip": r.sha256, "words": [word.text for word in r.words]}, workspace.raw / dataset.name / r.clip)
        for r in recordings
        if r.clip and r.sha256
    }
    provenance, times = Provenance({"audio": audio.model_dump()}), {}
    with writing_store(workspace.features / "audio") as store:
        if items:
            weights = resolve(audio.encoder, workspace.root, "audio.encoder")
            settings = audio.model_dump(exclude={"encoder"})
            extractor = Extractor(
                EXTRACTOR, weights, settings, params[Runtime], workspace.cache("audio"), workspace.root
            )
            extractor.compute_missing(list(items.values()), "speech")
            for recording in (r for r in recordings if r.key in items):
                arrays, meta = provenance.read("audio.encoder", extractor, items[recording.key])
                if not provenance.failed(recording, meta):
                    store.add(recording.key, dict(sorted(arrays.items())))
                    times[recording.key] = meta["words"]
        store.meta = asdict(provenance)
    untimed = {"method": "released" if dataset.released else "none"}
    rows = [
        {"id": r.id, "part": word.part, "turn": word.turn, "word_index": word.index, "word": word.text} | timing
        for r in recordings
        for word, timing in zip(r.words, times.get(r.key, [untimed] * len(r.words)), strict=True)
    ]
    write_rows(workspace.features / "words.parquet", rows, COLUMNS)


if __name__ == "__main__":
    launch(run, SECTIONS)
