"""MUStARD's size from clips to report, on seeded encoders of the real sizes. It needs no network and no DVC."""

import json
import shutil
import string
import subprocess
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from pipeline.benchmarks.cold_run import (
    BENCHMARKS,
    Cost,
    cold,
    fastest,
    new_project,
    precisions,
    sampled,
    speed_up,
    timed,
)
from pipeline.config.params import Params, with_defaults
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.source import SYNTHETIC_MARKER
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import read_sound
from pipeline.media.writing import write_clip
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.messages.progress import progress
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.storage.files import write_text
from pipeline.storage.store import Store

MUSTARD_SAMPLES = 690
SECONDS = {"clip": 5.5, "context_clip": 14.0}  # MUStARD's means
FPS = 24
TURNS = 4
WORDS_PER_TURN = (4, 23)  # from, and below
WORDS = [a + b + c for a in "bdfklmnprst" for b in "aeiou" for c in "bdfklmnprst"]  # each is one token


def _looped_frames(source: Path, seconds: float, shift: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yields a source's frames over and over. Each pass is shifted sideways, so that no picture comes twice."""
    count = 0
    while True:
        shift += 1
        for _, picture in sample_frames(source, FPS):
            if count >= seconds * FPS:
                return
            yield count / FPS, np.roll(to_rgb(picture), (shift // 64, shift % 64), (0, 1))
            count += 1
        if not count:
            raise ClipError("it has no picture")


def _write_looped(path: Path, source: Path, seconds: float, number: int) -> None:
    try:
        wave = np.roll(np.resize(read_sound(source).wave, round(seconds * SAMPLE_RATE)), number)
        write_clip(path, _looped_frames(source, seconds, 8 * number), wave)
    except ClipError as error:
        raise DeadpanError(f"{source} cannot be used: {error}. Name a folder of videos with --clips.") from error


def make_dataset(folder: Path, clips: Path, count: int) -> None:
    """Writes `count` samples with random words and labels, whose clips have MUStARD's mean lengths."""
    if not (sources := [path for path in sorted(clips.rglob("[!.]*")) if path.is_file() and is_media(path)]):
        raise DeadpanError(f"{clips} holds no clips. Name a folder of videos with --clips.")
    rng = np.random.default_rng(0)
    rows = []
    for number in range(count):
        *context, text = (" ".join(rng.choice(WORDS, rng.integers(*WORDS_PER_TURN))) for _ in range(TURNS))
        names = {role: f"{number}-{role}.mp4" for role in SECONDS}
        rows.append({"id": f"s{number}", "text": text, "context": context, "label": number % 2, **names})
    write_text(folder / "samples.jsonl", "\n".join(map(json.dumps, rows)))
    write_text(folder / SYNTHETIC_MARKER, "Made for a benchmark.\n")
    wanted = [(folder / str(row[role]), seconds) for row in rows for role, seconds in SECONDS.items()]
    written = Parallel(-1, return_as="generator")(
        delayed(_write_looped)(path, source, seconds, number)
        for number, ((path, seconds), source) in enumerate(zip(wanted, cycle(sources), strict=False))
    )
    for _ in progress(written, "making clips", len(wanted), "clip"):
        pass


def save_text_and_speech(folder: Path) -> dict[str, str]:
    """Saves seeded BERT-large, ALBERT-base and Wav2Vec2-base, and returns the params that name them."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    large = hf.BertConfig(hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096)
    base = hf.AlbertConfig(hidden_size=768, num_attention_heads=12, intermediate_size=3072)
    for name, config in (("bert", large), ("albert", base)):
        hf.BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder / name)
        hf.AutoModel.from_config(config).save_pretrained(folder / name)
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
    write_text(folder / "letters.json", json.dumps({letter: number for number, letter in enumerate(letters)}))
    hf.Wav2Vec2CTCTokenizer(str(folder / "letters.json")).save_pretrained(folder / "speech")
    hf.Wav2Vec2FeatureExtractor().save_pretrained(folder / "speech")
    hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config()).save_pretrained(folder / "speech")
    names = {"text.turn_encoder": "bert", "text.dialogue_encoder": "albert"}
    names |= dict.fromkeys(["audio.aligner", "audio.encoder"], "speech")
    return {param: str(folder / name) for param, name in names.items()}


def _gpu_load() -> list[float]:
    """Returns the busiest GPU's load in percent, if there is a GPU."""
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    if not shutil.which(query[0]):
        return []
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return sorted(float(word) for word in answer.split() if word.isdecimal())[-1:]


def full_size(params: Params, clips: Path, folder: Path, reference: bool, count: int) -> list[Block]:
    project = folder / "project"
    make_dataset(project / "raw" / "full-size", clips, count)
    (encoders,) = Parallel(2)([delayed(save_text_and_speech)(folder)])  # apart, or PyTorch would count in each peak
    settings = {
        **encoders,
        "vision.detector": str(project / "yolo.pt"),
        "vision.encoder": str(project / "clip.safetensors"),
        "audio.trim_to_speech": False,  # a seeded aligner would cut most of the sound away
        "train.epochs": 1,
    }
    data = with_defaults({"data": {"name": "full-size"}})["data"]
    new_project(project, Params(params.values | {"data": data}).overridden(settings))
    timed(project, "ingest")
    timed(project, "seeded", BENCHMARKS)
    loads = {}

    def watched(project: Path, stage: str) -> Cost:
        with sampled(_gpu_load) as loads[stage]:
            return timed(project, stage)

    def fingerprint() -> str:
        return Store(project / "features" / "aligned").fingerprint

    first_run = cold(project)
    first = fingerprint()
    extraction = cold(project, watched)
    later = ["split", *(f"train {model}" for model in params.models), "baselines", "report"]
    costs = {stage: cost for stage, cost in extraction.items() if stage != "total"}
    costs |= {stage: watched(project, stage) for stage in later}
    rows = [[name, *cost.cells, f"{np.mean(loads[name]):.0f}%" if loads[name] else ""] for name, cost in costs.items()]
    blocks: list[Block] = [
        Paragraph(f"{count} samples with contexts, on seeded weights. Each model is trained for one epoch a fold."),
        Table(["Stage", "Seconds", "Peak GB", "GPU load"], [*rows, ["total", *Cost.total(costs.values()).cells, ""]]),
        precisions(project),
        Paragraph(f"A second extraction gave {'the same' if fingerprint() == first else 'OTHER'} bytes."),
    ]
    if reference:
        plain = [{"total": timed(project, "plain_script", BENCHMARKS)}]
        blocks.append(speed_up(plain, [fastest([first_run, extraction])]))
    return blocks
