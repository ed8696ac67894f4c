"""Time and memory on far more data than MUStARD: ten times its samples, and a ten-minute clip."""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np

from pipeline.benchmarks.cold_run import cold, new_project, timed
from pipeline.benchmarks.full_size import MUSTARD_SAMPLES
from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.data_params import MODALITIES
from pipeline.datasets.source import SYNTHETIC_MARKER
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import read_sound
from pipeline.media.writing import write_clip
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import StageInfo, TranscriptWord
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import write_detections, write_words
from pipeline.storage.files import write_text
from pipeline.storage.manifest import write_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.workspace import Workspace

TURNS = 4
WORDS_PER_TURN = 15
SECONDS = {"context": 14.0, "utterance": 5.5}
FRAMES_PER_S = 50
PICTURES_PER_S = 2
PEOPLE = 2


def generate_features(features: Path, count: int) -> None:
    """Writes noise in the shape of MUStARD's features, as `text` and `align` expect to find them."""
    rng = np.random.default_rng(0)
    pool = rng.standard_normal((4096, 1024)).astype(np.float16)

    def noise(rows: int, width: int) -> np.ndarray:
        return pool[rng.integers(len(pool) - rows) :][:rows, :width].copy()

    line = " ".join(["word"] * WORDS_PER_TURN)
    samples = []
    timed = []
    for n in range(count):
        sample = Sample(str(n), line, "A", [line] * (TURNS - 1), ["B"] * (TURNS - 1), labels={"sarcasm": n % 2})
        sample.split = "test" if n % 5 == 0 else "train"
        sample.clip = sample.clip_sha256 = f"line {n}"
        sample.context_clip = sample.context_clip_sha256 = f"context {n}"
        samples.append(sample)
    dataset = Dataset("generated", "table", "sarcasm", [0, 1], list(MODALITIES), "mask", given={"text": "noise"})
    write_manifest(features, samples, dataset)
    info = StageInfo(params={}, encoders={}, bad_clips=[])
    write_detections(features, [], info)
    words = TURNS * WORDS_PER_TURN
    with (
        writing_store(features / "given") as given,
        writing_store(features / "audio") as heard,
        writing_store(features / "vision") as seen,
    ):
        heard.meta = seen.meta = info.as_stored()
        for sample in samples:
            given.add(f"text/{sample.id}", {"text": noise(words, 1024), "text.mask": np.ones(words, bool)})
            for recording in sample.recordings():
                seconds = SECONDS[recording.part]
                frames = np.arange(0, seconds, 1 / FRAMES_PER_S)
                pictures = np.arange(0, seconds, 1 / PICTURES_PER_S)
                heard.add(
                    recording.key, {"frames": noise(len(frames), 768), "times": frames, "span": np.array([0, seconds])}
                )
                steps = np.arange(len(pictures)).repeat(PEOPLE)
                seen.add(recording.key, {"vectors": noise(len(steps), 512), "frames": steps, "times": pictures})
                each = seconds / len(recording.words)
                for place, word in enumerate(recording.words):
                    row = TranscriptWord(
                        id=sample.id,
                        part=word.part,
                        turn=word.turn,
                        word_index=word.index,
                        word=word.text,
                        method="even",
                        start_s=place * each,
                        end_s=(place + 1) * each,
                    )
                    timed.append(row)
    write_words(features, timed)


LONG_CLIP_S = 600


def many_samples(params: Params, folder: Path) -> list[Block]:
    params = params.overridden({"train.epochs": 1, "train.seeds": [0], "split.protocol": "fixed", "runtime.workers": 1})
    costs = []
    for count in (MUSTARD_SAMPLES, 10 * MUSTARD_SAMPLES):
        project = new_project(folder / str(count), params)
        with ProcessPoolExecutor(1) as apart:  # so that its memory is not counted as the stages'
            apart.submit(generate_features, project / "features", count).result()
        timed(project, "split")
        timed(project, "text")
        stages = ["align", *(f"train {model}" for model in params.models), "baselines", "report"]
        costs.append({stage: timed(project, stage) for stage in stages})
    small, large = costs
    rows = [[s, *small[s].cells, *large[s].cells, f"{large[s].seconds / small[s].seconds:.1f}"] for s in small]
    return [
        Paragraph("Generated features of MUStARD's mean lengths; one epoch of one fold."),
        Table(["Stage", "690 samples: seconds", "Peak GB", "6,900 samples: seconds", "Peak GB", "Time ratio"], rows),
    ]


def _join_demo(demo: Path, folder: Path) -> None:
    """Writes one sample whose context is the demo's utterances, over and over."""
    samples = read_dataset(demo)[0].samples
    turns = []
    waves = []
    frames = []
    end_s = 0.0
    pieces = [
        (s.utterance, read_sound(demo / s.clip).wave, [*sample_frames(demo / s.clip, 4)]) for s in samples if s.clip
    ]
    for text, wave, pictures in cycle(pieces):
        if end_s >= LONG_CLIP_S:
            break
        turns.append(text)
        waves.append(wave)
        frames += [(end_s + t, frame) for t, frame in pictures if t < len(wave) / SAMPLE_RATE - 0.05]
        end_s += len(wave) / SAMPLE_RATE
    row = {
        "id": "long",
        "text": turns[-1],
        "context": turns[:-1],
        "label": 1,
        "clip": "long.mp4",
        "context_clip": "long.mp4",
    }
    write_text(folder / "samples.jsonl", json.dumps(row))
    write_text(folder / SYNTHETIC_MARKER, "Joined from the demo's clips.\n")
    write_clip(folder / "long.mp4", ((t, to_rgb(frame)) for t, frame in frames), np.concatenate(waves))


def long_clip(params: Params, workspace: Workspace, folder: Path) -> list[Block]:
    with ProcessPoolExecutor(1) as apart:
        apart.submit(_join_demo, workspace.raw / "demo", folder / "long").result()
    settings = {"data.name": str(folder / "long"), "data.format": "table", "data.task": "sarcasm"}
    costs = cold(new_project(folder / "project", params.overridden(settings), workspace))
    rows = [[stage, *cost.cells] for stage, cost in costs.items()]
    return [Paragraph("One clip of ten minutes."), Table(["Stage", "Seconds", "Peak GB"], rows)]
