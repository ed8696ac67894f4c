"""Cold extraction, each stage in its own process as DVC runs it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from threading import Event, Thread

import numpy as np
import psutil
from numpy.typing import ArrayLike

from pipeline.benchmarks.rounds import in_turns, ratio
from pipeline.config.params import Params, flatten
from pipeline.encoders.weights.families import ROLES
from pipeline.extraction.int8_check import pooled_cosine
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.code import ROOT
from pipeline.provenance.costs import peak_bytes
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.stages.launching.sequence import EXTRACTION
from pipeline.storage.feature_tables import BOXES_FILE, FRAMES_FILE, read_detections, read_stage_info, read_words
from pipeline.storage.files import write_text
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

# How far two extractions of the same clips agree.

WORD_START_S = 0.020
BOX_IOU = 0.9


def cosines(ours: Path, theirs: Path, name: str) -> str | None:
    """Sums up in words the cosines between each record's mean vectors in two stores."""
    stores = Store(ours), Store(theirs)
    pairs = ([store.read(key, [name])[name] for store in stores] for key in stores[1] if key in stores[0])
    found = np.array([pooled_cosine(*pair) for pair in pairs if all(map(len, pair))])
    if not len(found):
        return None
    return f"{found.mean():.4f}, lowest {found.min():.4f}, {np.mean(found >= 0.99):.1%} at 0.99"


def _boxes(features: Path) -> dict[tuple[str, int], list[list[float]]]:
    found = defaultdict(list)
    for key, people in read_detections(features).items():
        for box in people.boxes:
            found[key, box.frame].append(box.corners)
    return found


def best_overlaps(boxes: ArrayLike, others: ArrayLike) -> list[float]:
    """Returns each box's highest IoU with any of the others."""
    import torch  # only now: it would raise the peak of each stage that this process starts
    from torchvision.ops import box_iou

    ours, theirs = (torch.tensor(np.reshape(rows, (-1, 4))) for rows in (boxes, others))
    return box_iou(ours, theirs).numpy().max(1, initial=0).tolist()


def agreement(ours: Path, theirs: Path) -> list[list[str]]:
    rows = []
    for folder, name in (
        ("aligned", "utterance.text"),
        ("aligned", "tokens.text"),
        ("audio", "frames"),
        ("vision", "vectors"),
    ):
        if value := cosines(ours / folder, theirs / folder, name):
            rows.append([f"Cosine of pooled {folder} {name}", value])
    words = zip(read_words(ours), read_words(theirs), strict=True)
    shifts_s = [abs((a.start_s or 0) - (b.start_s or 0)) for a, b in words if b.method == "ctc"]
    if near := [shift_s <= WORD_START_S + 1e-6 for shift_s in shifts_s]:
        rows.append(["Word starts within 20 ms", f"{np.mean(near):.1%} of {len(near)}"])
    boxes = {"Tuned": _boxes(ours), "Plain": _boxes(theirs)}
    for name, other in permutations(boxes):
        best = [
            iou for frame, found in boxes[name].items() for iou in best_overlaps(found, boxes[other].get(frame, []))
        ]
        if matched := [iou >= BOX_IOU for iou in best]:
            rows.append([f"{name} boxes with a match at IoU 0.9", f"{np.mean(matched):.1%} of {len(matched)}"])
    return rows


BENCHMARKS = "pipeline.benchmarks"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        costs = list(costs)
        return Cost(sum(cost.seconds for cost in costs), max(cost.peak_gb for cost in costs))

    @property
    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.peak_gb:.2f}"]


def new_project(folder: Path, params: Params, workspace: Workspace | None = None) -> Path:
    """Makes a project with an empty cache, which reads the clips and local weights of `workspace`."""
    if workspace:
        paths = {k: workspace.root / str(v) for k, v in flatten(params.values).items() if k in ROLES}
        params = params.overridden({name: str(path) for name, path in paths.items() if path.exists()})
    write_text(folder / "params.yaml", json.dumps(params.values))
    if workspace:
        (folder / "raw").symlink_to(workspace.raw)
    return folder


def environment_of(project: Path) -> dict[str, str]:
    return os.environ | {"DVC_ROOT": str(project), "PYTHONPATH": str(ROOT)}


@contextmanager
def sampled(read: Callable[[], list[float]]) -> Iterator[list[float]]:
    """Yields a list that fills with what `read` returns, five times a second."""
    readings: list[float] = []
    ended = Event()

    def watch() -> None:
        while not ended.wait(0.2):
            readings.extend(read())

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        ended.set()
        watcher.join()


def _descendants_bytes(pid: int) -> list[float]:
    """Returns the memory of a process's workers. The kernel's own count leaves out those of a fork server."""
    try:
        return [child.memory_info().rss for child in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:  # one has just ended
        return []


def timed(project: Path, stage: str, package: str = "pipeline.stages") -> Cost:
    """Runs a stage in a process of its own, and returns its time and the peak memory of its largest process."""
    module, *arguments = stage.split()
    start = time.perf_counter()
    command = [sys.executable, "-m", f"{package}.{module}", *arguments]
    with (
        subprocess.Popen(command, cwd=project, env=environment_of(project), stdout=sys.stderr) as process,
        sampled(partial(_descendants_bytes, process.pid)) as sizes,
    ):
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise DeadpanError(f"the stage {stage} failed, as shown above. Correct that, and run again.")
    peak = max([peak_bytes(usage), *sizes])
    cost = Cost(time.perf_counter() - start, peak / 1e9)
    print(f"{stage}: {cost.seconds:.1f} s, {cost.peak_gb:.2f} GB", file=sys.stderr)
    return cost


Costs = dict[str, Cost]  # by stage, and their "total"


def cold(project: Path, run_stage: Callable[[Path, str], Cost] | None = None) -> Costs:
    """Removes the features and the cache of a `new_project`, and times each stage of its extraction."""
    if (project / "features").exists():
        shutil.rmtree(project / "features")
    costs = {stage: (run_stage or timed)(project, stage) for stage in ("ingest", *EXTRACTION)}
    return costs | {"total": Cost.total(costs.values())}


def fastest(rounds: list[Costs]) -> Costs:
    return min(rounds, key=lambda costs: costs["total"].seconds)


def speed_up(plain: list[Costs], stages: list[Costs]) -> Paragraph:
    plain_s, stages_s = ([costs["total"].seconds for costs in rounds] for rounds in (plain, stages))
    return Paragraph(
        f"The libraries' own calls, unbatched in fp32, take {min(plain_s):.1f} s. "
        f"The stages are {ratio(plain_s, stages_s)} times as fast."
    )


def computed_in(project: Path) -> dict[str, str]:
    """Reads each encoder's precision from the features. Asking PyTorch would raise every later stage's peak."""
    stores = (Store(project / "features" / name) for name in ("text", "audio", "vision"))
    return {
        param: ", ".join(encoder.computed_in)
        for store in stores
        for param, encoder in read_stage_info(store).encoders.items()
    }


def precisions(project: Path) -> Table:
    return Table(["Encoder", "Computed in"], [list(pair) for pair in computed_in(project).items()])


def _quality(tuned: Path, exact: Path) -> list[list[str]]:
    ours = tuned / "features"
    theirs = exact / "features"
    rows = agreement(ours, theirs)
    for name in (FRAMES_FILE, BOXES_FILE):  # the crop encoder apart from the detector
        shutil.copy(theirs / name, ours)
    timed(tuned, "vision")
    if value := cosines(ours / "vision", theirs / "vision", "vectors"):
        rows.append(["Cosine of pooled vision vectors, on the same boxes", value])
    return rows


def extraction(params: Params, workspace: Workspace, folder: Path, reference: bool, rounds: int) -> list[Block]:
    project = new_project(folder / "tuned", params, workspace)
    ways: list[Callable[[], Costs]] = [lambda: cold(project)]
    if reference:
        ways.append(lambda: {"total": timed(project, "plain_script", BENCHMARKS)})
    stages, *plain = in_turns(ways, rounds)
    rows = [[stage, *cost.cells] for stage, cost in fastest(stages).items()]
    blocks: list[Block] = [Table(["Stage", "Seconds", "Peak GB"], rows), precisions(project)]
    if not reference:
        return blocks
    exact = new_project(
        folder / "exact", params.overridden({"runtime": {"precision": "fp32", "tuned": False}}), workspace
    )
    cold(exact)
    return [
        *blocks,
        speed_up(plain[0], stages),
        Paragraph("The features against those of the plain calls in fp32, on every frame and crop:"),
        Table(["Measure", "Value"], _quality(project, exact)),
    ]
