"""Items a second for each encoder: tuned, against its library's own call on one item in fp32."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.benchmarks import plain
from pipeline.benchmarks.seeded import seeded_clip, seeded_yolo
from pipeline.config.params import Params
from pipeline.encoders.extraction.extractor import Item
from pipeline.encoders.image import crops
from pipeline.encoders.people import boxes as people
from pipeline.encoders.people.vision_params import Vision
from pipeline.encoders.speech import wav2vec2 as wav2vec
from pipeline.encoders.speech.audio_params import Audio
from pipeline.encoders.text import bert
from pipeline.encoders.text.text_params import Text
from pipeline.encoders.weights.finding import STAND_INS, Weights, resolve, whereabouts
from pipeline.media.decoding import read_sound, sample_frames, to_rgb
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.runtime.devices import choose
from pipeline.runtime.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.sequence import run_stages
from pipeline.storage.manifest import Sample, read_manifest
from pipeline.storage.workspace import Workspace

CLIPS, REPEATS = 24, 3
Run = Callable[[list[Any]], object]


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    items: list[Any]
    plain: Callable[[], Callable[[Any], object]]  # each loads its model
    tuned: Callable[[], Run]


def _rate(run: Run, items: list[Any]) -> float:
    """The median of a few runs, after one that warms up."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        run(items)
        seconds.append(time.perf_counter() - start)
    return len(items) / float(np.median(seconds[1:]))


def _one_by_one(call: Callable[[Any], object], items: list[Any]) -> object:
    return [call(item) for item in items]


def _detect(weights: Weights, size: int, runtime: Runtime) -> Run:
    detector = people.load(weights, size, runtime)
    infer = partial(detector, min_score=detector.default_min_score)
    return lambda frames: list(detector.engine.map([frames], infer, lambda _: detector.batch))


def _encode(weights: Weights, runtime: Runtime) -> Run:
    encoder = crops.load(weights, runtime)
    return lambda cut: list(encoder.engine.map([cut], partial(crops.encode, encoder), lambda _: encoder.batch))


def _listen(weights: Weights, audio: Audio, runtime: Runtime) -> Run:
    encoder = wav2vec.load(weights, tuple(audio.layers), audio.window_s, runtime)
    return lambda waves: list(encoder.engine.map([waves], lambda batch: [encoder.encode(batch[0])], lambda _: 1))


def _read(weights: Weights, layers: list[int], runtime: Runtime) -> Run:
    def run(texts: list[str]) -> object:
        items = [Item({"context": None, "words": text.split()}) for text in texts]
        return list(bert.extract(items, weights, {"layers": layers, "max_tokens": 128}, runtime))

    return run


def _cases(params: Params, samples: list[Sample], clips: list[Path], root: Path, folder: Path) -> Iterator[Case]:
    runtime, size, audio, text = params[Runtime], params[Vision].detector_size, params[Audio], params[Text]
    device = str(choose(runtime)[0])
    seen = [to_rgb(frame) for clip in clips for _, frame in islice(sample_frames(clip, 1), 2)]
    shape = Counter(frame.shape for frame in seen).most_common(1)[0][0]
    frames = list(islice(cycle(frame for frame in seen if frame.shape == shape), 64))
    cut = [frame[:, shape[1] // 4 : -shape[1] // 4] for frame in frames]
    images = torch.from_numpy(np.stack(frames[::4])).permute(0, 3, 1, 2) / 255
    yolo = resolve(str(seeded_yolo(folder / "yolo.pt", torch.nn.functional.interpolate(images, (384, 640)))), root, "")
    clip = resolve(str(seeded_clip(folder / "clip.safetensors")), root, "")
    yield Case(
        "YOLOv8n, seeded",
        "frames",
        frames,
        partial(plain.yolo, yolo.path, size, 0.25, device),
        partial(_detect, yolo, size, runtime),
    )
    yield Case(
        "CLIP ViT-B/32, seeded", "crops", cut, partial(plain.clip, clip.path, device), partial(_encode, clip, runtime)
    )
    if all(whereabouts(name, root) == "downloaded" for name in STAND_INS.values()):
        detr, dino = (resolve(name, root, param) for param, name in STAND_INS.items())
        yield Case(
            detr.name,
            "frames",
            frames[:8],
            partial(plain.detr, detr.path, size, 0.7, device),
            partial(_detect, detr, size, runtime),
        )
        yield Case(
            dino.name, "crops", cut[:16], partial(plain.dino, dino.path, device), partial(_encode, dino, runtime)
        )
    speech, waves = resolve(audio.encoder, root, "audio.encoder"), [read_sound(clip).wave for clip in clips[:8]]
    yield Case(
        speech.name,
        "clips",
        waves,
        partial(plain.wav2vec, speech.path, audio.layers, device),
        partial(_listen, speech, audio, runtime),
    )
    turns = [turn for sample in samples for turn in sample.turns][:200]
    for name, layers in ((text.turn_encoder, text.turn_layers), (text.dialogue_encoder, text.dialogue_layers)):
        weights = resolve(name, root, "the text encoder")
        yield Case(
            name,
            "turns",
            turns,
            partial(plain.bert, weights.path, layers, device),
            partial(_read, weights, layers, runtime),
        )


def throughput(params: Params, workspace: Workspace, folder: Path) -> list[Block]:
    run_stages(("ingest",), params, workspace.writing_to(folder))
    samples, dataset = read_manifest(folder / "features")
    clips = [workspace.raw / dataset.name / s.clip for s in samples if s.clip and s.clip_sha256][:CLIPS]
    if not clips or not dataset.decodes("video"):
        raise DeadpanError(f"the encoders are timed on video, and {dataset.name} gives none. Try -S data.name=demo.")
    cases, threads = list(_cases(params, samples, clips, workspace.root, folder)), torch.get_num_threads()
    before = []
    for case in cases:  # all of these first, since tuning changes the process's allocator
        call = case.plain()
        call(case.items[0])
        own = torch.get_num_threads()  # Ultralytics sets its own number, which leaves a core idle
        rates = {}
        for count in dict.fromkeys([own, threads]):
            torch.set_num_threads(count)
            rates[count] = _rate(partial(_one_by_one, call), case.items[:: 1 + len(case.items) // 24])
        before.append(rates)
    after = [_rate(case.tuned(), case.items) for case in cases]
    rows = [
        [case.name, case.unit, f"{tuned:.1f}", f"{rate:.1f}", str(count), f"{tuned / rate:.1f}"]
        for case, tuned, rates in zip(cases, after, before, strict=True)
        for count, rate in rates.items()
    ]
    device, precision = choose(params[Runtime])
    return [
        Paragraph(f"Items a second, in {precision} on {device}, with preprocessing and without loading."),
        Table(["Encoder", "Items", "Tuned", "Unbatched fp32", "Its threads", "Speed-up"], rows),
    ]
