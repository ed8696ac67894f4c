"""Wav2Vec2 frames and word times. The pictures need the times too, so this runs for either modality."""

from dataclasses import asdict

import pyarrow as pa

from pipeline.config.params import Params
from pipeline.encoders.extraction.extractor import Extractor, Item
from pipeline.encoders.extraction.provenance import Provenance
from pipeline.encoders.speech.audio_params import Audio
from pipeline.encoders.weights.finding import resolve
from pipeline.runtime.launch import launch
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.manifest import read_manifest
from pipeline.storage.parquet import write_rows
from pipeline.storage.store import writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("audio", "runtime")
EXTRACTOR = "pipeline.encoders.speech.wav2vec2"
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
