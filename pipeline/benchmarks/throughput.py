"""Items a second for each encoder: tuned, against its library's own call on one item in fp32."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pipeline.benchmarks import plain
from pipeline.benchmarks.rounds import in_turns, ratio, seconds_of
from pipeline.benchmarks.seeded import first_clips, seeded_clip, usual_frames, yolo_for
from pipeline.config.params import Params, flatten
from pipeline.encoders.extraction.recipe import Recipe, layers_param
from pipeline.encoders.weights.resolving import STAND_INS, resolve, whereabouts
from pipeline.extraction.crops import CROPS
from pipeline.extraction.extractor import Extractor, load, make_recipe
from pipeline.extraction.people import BOXES
from pipeline.extraction.settings import Vision
from pipeline.extraction.speech import FRAMES
from pipeline.extraction.text import TOKEN_STATES
from pipeline.media.sound import Sound, read_sound
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.runtime.devices import choose
from pipeline.runtime.executor import Piece, Steps, executor_for
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.sample import Sample
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

Run = Callable[[list[Any]], object]


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    items: list[Any]
    plain: Callable[[], Callable[[Any], object]]  # each loads its model
    tuned: Callable[[], Run]


def _one_by_one(call: Callable[[Any], object], items: list[Any]) -> object:
    return [call(item) for item in items]


def _through_the_executor(extractor: Extractor, recipe: Recipe, value_of: Callable[[Any], Any] = lambda x: x) -> Run:
    """Returns a call that runs an extractor's batches on values that are decoded already."""
    loaded = load(recipe)
    assert extractor.infer
    steps = Steps(
        prepare=lambda value, _: [Piece(value_of(value))],
        infer=partial(extractor.infer, loaded),
        finish=lambda *_: None,
        batching=partial(extractor.batching, loaded),
        engine=loaded.engine,
    )

    def run(values: list[Any]) -> object:
        with executor_for(recipe.runtime, with_workers=False) as executor:
            return list(executor.map(steps, ((value, None) for value in values)))

    return run


def _listen(recipe: Recipe) -> Run:
    return _through_the_executor(FRAMES, recipe, lambda wave: (Sound(wave, 0.0, 0.0), None))


def _read(recipe: Recipe) -> Run:
    return _through_the_executor(TOKEN_STATES, recipe, lambda text: load(recipe).encoder.tokenize(None, text.split()))


def _cases(params: Params, samples: list[Sample], clips: list[Path], root: Path, folder: Path) -> Iterator[Case]:
    size = params[Vision].detector_size
    values = flatten(params.values)
    device = str(choose(params[Runtime])[0])

    def recipe(param: str, reference: object) -> Recipe:
        settings = params.values[param.partition(".")[0]] | {"layers": values.get(layers_param(param))}
        runtime = params[Runtime].without_int8 if param in ("vision.detector", "audio.encoder") else params[Runtime]
        return make_recipe(param, resolve(str(reference), root, param), settings, runtime)

    def detector(name: str, reference: object, call: Callable[..., Any], score: float, items: list[Any]) -> Case:
        asked = recipe("vision.detector", reference)
        return Case(
            name,
            "frames",
            items,
            partial(call, asked.weights.path, size, score, device),
            partial(_through_the_executor, BOXES, asked),
        )

    def cropper(name: str, reference: object, call: Callable[..., Any], items: list[Any]) -> Case:
        asked = recipe("vision.encoder", reference)
        return Case(
            name,
            "crops",
            items,
            partial(call, asked.weights.path, device),
            partial(_through_the_executor, CROPS, asked),
        )

    def layered(
        param: str, unit: str, call: Callable[..., Any], run: Callable[[Recipe], Run], items: list[Any]
    ) -> Case:
        asked = recipe(param, values[param])
        reference = partial(call, asked.weights.path, plain.layers_of(asked), device)
        return Case(asked.weights.name, unit, items, reference, partial(run, asked))

    frames = usual_frames(clips)
    crops = [frame[:, frame.shape[1] // 4 : -frame.shape[1] // 4] for frame in frames]
    yield detector("YOLOv8n, seeded", yolo_for(frames, folder / "yolo.pt"), plain.yolo, 0.25, frames)
    yield cropper("CLIP ViT-B/32, seeded", seeded_clip(folder / "clip.safetensors"), plain.clip, crops)
    if all(whereabouts(name, root) == "downloaded" for name in STAND_INS.values()):
        detr, dino = STAND_INS.values()
        yield detector(detr, detr, plain.detr, 0.7, frames[:8])
        yield cropper(dino, dino, plain.image, crops[:16])
    yield layered("audio.encoder", "clips", plain.speech, _listen, [read_sound(clip).wave for clip in clips[:8]])
    turns = [turn for sample in samples for turn in sample.turns][:200]
    for param in ("text.turn_encoder", "text.dialogue_encoder"):
        yield layered(param, "turns", plain.text, _read, turns)


def _row(case: Case, threads: int, rounds: int) -> list[str]:
    """Times one encoder both ways. Each gets every core, though Ultralytics by itself would leave one idle."""
    few = case.items[:: 1 + len(case.items) // 24]
    call = case.plain()
    tuned = case.tuned()
    call(few[0])
    tuned(case.items)
    torch.set_num_threads(threads)
    ways = [
        lambda: seconds_of(partial(_one_by_one, call, few)) / len(few),
        lambda: seconds_of(partial(tuned, case.items)) / len(case.items),
    ]
    plain_s, tuned_s = in_turns(ways, rounds)
    load.cache_clear()
    return [case.name, case.unit, f"{1 / min(tuned_s):.1f}", f"{1 / min(plain_s):.1f}", ratio(plain_s, tuned_s)]


def throughput(params: Params, workspace: Workspace, folder: Path, rounds: int) -> list[Block]:
    scratch = workspace.writing_to(folder)
    run_stages(("ingest",), params, scratch)
    samples, _ = read_manifest(scratch.features)
    cases = _cases(params, samples, first_clips(scratch), workspace.root, folder)
    rows = [_row(case, params[Runtime].cores, rounds) for case in cases]
    device, precision = choose(params[Runtime])
    if params[Runtime].precision == "int8":
        precision = f"int8 (speech and detectors in {precision})"
    return [
        Paragraph(f"Items a second, in {precision} on {device}, with preprocessing and without loading."),
        Table(["Encoder", "Items", "Tuned", "Unbatched fp32", "Speed-up"], rows),
    ]
