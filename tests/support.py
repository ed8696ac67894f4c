"""A project in a temporary folder, and small inputs for it."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline.cache.entries import Cache
from pipeline.cli import application
from pipeline.config.params import Params
from pipeline.evaluation.predictions import Predictions
from pipeline.media.writing import write_clip
from pipeline.stages import baselines, report, train
from pipeline.stages.launching import sequence
from pipeline.storage.parquet import read_rows
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "tests" / "dialogues"  # richer dialogues than raw/demo has, and fewer
DEFAULTS = Params.load(ROOT / "params.yaml")
COMMIT = "git -c user.name=test -c user.email=test@example.org commit -qm results"
SMALL = {
    "cuci": {"width": 16, "ffn_width": 16, "heads": 2, "video_layers": 2},
    "pcmnet": {"width": 16, "heads": 2, "polarity_width": 4, "warmup_epochs": 1},
    "tfn": {"text_width": 8, "nonverbal_width": 8, "fusion_width": 8},
    "lmf": {"text_width": 8, "nonverbal_width": 8},
    "mult.width": 8,
    "misa": {"width": 8, "ffn_width": 16},
    **{name: {"width": 8, "heads": 2} for name in ("hkt", "dmd", "dlf", "mfmb", "mcl", "mosarcation")},
    "fmtl": {"width": 16, "segments": 2, "gru_width": 8},
    "icon.width": 8,
    "torr": {"width": 8, "heads": 2, "rank": 2},
    "ps2ri": {"width": 8, "heads": 2, "warmup_epochs": 1},
    **{f"{name}.min_self_layers": 1 for name in ("mult", "dmd", "dlf", "mfmb")},
    "train.epochs": 2,
    "report.resamples": 200,
    "runtime.device": "cpu",
    "runtime.workers": 1,
}


def invoke(arguments, **options):
    """Runs `deadpan` in this process."""
    return CliRunner().invoke(application(arguments), arguments, **options)


def tone(seconds, seed=0):
    return (0.2 * np.random.default_rng(seed).standard_normal(round(seconds * 16_000))).astype(np.float32)


def make_clip(path, seconds=1.0, seed=0, fps=12, wave=None, audio_start_s=0.0):
    """Frame n is a flat grey of level 5n, in a border of noise. An fps of 0 leaves the picture out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 255, (48, 64, 3), dtype=np.uint8)

    def frame(number):
        image = noise.copy()
        image[8:40, 8:56] = 5 * number % 255
        return number / fps, image

    frames = map(frame, range(int(np.ceil(seconds * fps))))
    write_clip(path, frames, tone(seconds, seed) if wave is None else wave, audio_start_s)
    return path


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def table_rows(count, **columns):
    """A column is a value, or a function of the row's number."""
    fixed = {"id": lambda n: f"s{n}", "text": lambda n: f"line {'abcdefg'[n % 7]} {n}", "label": lambda n: n % 2}
    return [{k: v(n) if callable(v) else v for k, v in (fixed | columns).items()} for n in range(count)]


def baseline_predictions(baseline, folds, dataset, split):
    results = [
        FoldResult(draw, number, [sample.id for sample in fold.test], outputs)
        for number, fold in enumerate(folds)
        for draw, outputs in enumerate(baseline(fold, dataset))
    ]
    return replace(Predictions.of(results, folds, dataset, split), trained=False)


class Project:
    def __init__(self, folder, overrides):
        self.folder, self.workspace = folder, Workspace.at(folder)
        self.raw, self.features, self.reports = self.workspace.raw, self.workspace.features, self.workspace.reports
        self.raw.mkdir(parents=True, exist_ok=True)
        self.params = DEFAULTS
        self.set(overrides)

    def set(self, overrides):
        self.params = self.params.overridden(overrides)
        YAML().dump(self.params.values, self.folder / "params.yaml")
        return self

    def with_demo(self):
        (self.raw / "demo").symlink_to(DEMO)
        (self.folder / "studies").symlink_to(ROOT / "studies")
        return self

    def with_table(self, rows, clips=False):
        write_table(self.raw / "own" / "samples.csv", rows)
        for seed, row in enumerate(rows if clips else ()):
            make_clip(self.raw / "own" / f"{row['id']}.mp4", seed=seed)
        return self.set({"data.name": "own"} | ({} if clips else {"data.modalities": ["text"]}))

    def run(self, *stages):
        sequence.run_stages(stages or sequence.ALL, self.params, self.workspace)
        return self

    def extract(self):
        return self.run("ingest", *sequence.EXTRACTION)

    def train(self):
        for model in self.params.models:
            train.run(model, self.params.only([*train.SECTIONS, model]), self.workspace)
        return self

    def build(self):
        self.run().train()
        for stage in (baselines, report):
            stage.run(self.params.only(stage.SECTIONS), self.workspace)
        return self

    def rows(self, name):
        return read_rows(self.features / f"{name}.parquet")[0]

    def store(self, name="aligned"):
        return Store(self.features / name)

    def entries(self, kind):
        return sorted(Cache.of(self.workspace, kind).folder.rglob("*.safetensors"))

    def report(self, name):
        text = (self.reports / name).read_text()
        return json.loads(text) if name.endswith(".json") else text
