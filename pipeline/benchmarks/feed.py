"""How fast clips are fed to the encoders, measured with encoders that cost nothing: on one core, and on all."""

import json
import os
import string
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from pipeline.benchmarks.cold_run import BENCHMARKS, environment_of, new_project, timed
from pipeline.benchmarks.rounds import in_turns, ratio
from pipeline.config.params import Params
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights import NO_WEIGHTS, Weights
from pipeline.extraction import crops, people, speech
from pipeline.extraction.cached import Extraction, Sequel
from pipeline.extraction.extractor import Extractor, usable_clips
from pipeline.extraction.settings import Vision
from pipeline.extraction.video import crop_item
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.sequence import launch
from pipeline.storage.files import temporary_folder
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

WIDTH = 512
LETTERS = {letter: number for number, letter in enumerate(["", "|", "'", *string.ascii_lowercase])}
TWO_PEOPLE = np.array([[0.1, 0.1, 0.4, 0.9, 0.9], [0.6, 0.1, 0.9, 0.9, 0.8]])  # corners as shares of the frame


class Free:
    """A detector, an image encoder, an aligner and a speech encoder, none of which looks at its input."""

    batch = 16
    default_min_score = 0.5
    hop, receptive, longest_s = 320, 400, np.inf

    def __call__(self, given: np.ndarray | list[np.ndarray], min_score: float | None = None) -> object:
        if min_score is not None:
            return [TWO_PEOPLE * [*frame.shape[1::-1] * 2, 1] for frame in given]
        return np.zeros((len(given) if isinstance(given, list) else len(given) // self.hop, WIDTH), np.float32)

    def alphabet(self) -> tuple[dict[str, int], int]:
        return LETTERS, 0

    def spell(self, wave: np.ndarray) -> tuple[None, np.ndarray]:
        return None, np.full((len(wave) // self.hop, len(LETTERS)), -np.log(len(LETTERS)), np.float32)


def load(_recipe: Recipe, _engine: object) -> Free:
    """Makes this module an encoder family, which no param can name."""
    return Free()


def run(params: Params, workspace: Workspace) -> None:
    """Extracts the manifest's clips into an empty cache, and prints the seconds as JSON."""
    import torch  # noqa: F401 (the real encoders need it anyway, so its import is not timed)

    clips = usable_clips(*read_manifest(workspace.features), workspace.raw)
    vision = params[Vision]
    with temporary_folder(workspace.home / "cache") as cache:

        def extraction(extractor: Extractor, param: str) -> Extraction:
            settings = params.values[param.partition(".")[0]]
            recipe = Recipe(param, f"{BENCHMARKS}.feed", Weights("free", NO_WEIGHTS, cache), settings, params[Runtime])
            return Extraction(extractor, recipe, replace(workspace, cache_folder=cache))

        cut = Sequel(
            extraction(crops.CROPS, "vision.encoder"),
            lambda item, found: crop_item(item, people.boxes_of(found.arrays), vision),
        )
        items = [clip.item for clip in clips]
        said = [clip.item.with_inputs(words=[word.text for word in clip.recording.words]) for clip in clips]
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        extraction(speech.WORD_TIMES, "audio.aligner").completed(said, "word times")
        extraction(speech.FRAMES, "audio.encoder").completed([own.with_inputs(span=None) for own in items], "speech")
        done = replace(extraction(people.BOXES, "vision.detector"), sequel=cut).completed(items, "people")
        seconds, main_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
        frames = sum({done.key(item): len(done.result(item)[0].get("times", ())) for item in items}.values())
    workers_s = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    print(json.dumps([seconds, main_s / (main_s + workers_s), frames]))


def _on_cores(project: Path, count: int) -> list[float]:
    def pin() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])

    environment = environment_of(project) | {"OMP_NUM_THREADS": str(count)}
    command = [sys.executable, "-m", f"{BENCHMARKS}.feed"]
    answer = subprocess.run(command, cwd=project, env=environment, stdout=subprocess.PIPE, preexec_fn=pin, check=False)
    if answer.returncode:
        raise DeadpanError("the extraction failed, as shown above. Correct that, and run again.")
    return json.loads(answer.stdout)


def feed(params: Params, workspace: Workspace, folder: Path, rounds: int) -> list[Block]:
    project = new_project(folder / "project", params, workspace)
    timed(project, "ingest")
    samples, dataset = read_manifest(project / "features")
    if not dataset.decodes("video"):
        raise DeadpanError(f"the feeding is timed on video, and {dataset.name} gives none. Try -S data.name=demo.")
    counts = sorted({1, params[Runtime].cores})
    readings = in_turns([partial(_on_cores, project, count) for count in counts], rounds)
    rows = []
    for count, (seconds, share, frames) in zip(counts, map(min, readings), strict=True):
        rows.append([str(count), f"{seconds:.1f}", f"{frames / seconds:.0f}", f"{share:.1%}"])
    one, every = ([seconds for seconds, *_ in readings[end]] for end in (0, -1))
    return [
        Paragraph(f"The sound and pictures of {len(samples)} samples, with encoders that cost nothing."),
        Table(["Cores", "Seconds", "Frames a second", "CPU time in the main process"], rows),
        Paragraph(f"All cores are {ratio(one, every)} times as fast as one."),
    ]


if __name__ == "__main__":
    launch(run, ("audio", "vision", "runtime"))
