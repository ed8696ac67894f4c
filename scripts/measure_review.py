"""Time `deadpan review` in Chromium on a generated dataset: `python -m scripts.measure_review [SAMPLES]`.

Each step is given by the clock, and by the CPU time of the server and the browser, which other programs disturb less.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, Route, sync_playwright

from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.schema.dataset import Dataset
from pipeline.storage.files import csv_text, write_json, write_text
from pipeline.storage.manifest import write_manifest

ROOT = Path(__file__).resolve().parents[1]
TEN_TIMES_MUSTARD = 6900
MODELS = {"cuci": "CUCI-Net", "pcmnet": "PC-MNet"}
SEEDS = 3
BASELINES = 15


def make_project(folder: Path, samples: int) -> None:
    """Writes a project of random lines and answers, with an empty file in place of each clip and context clip."""
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=samples)

    def sentence() -> str:
        return " ".join(f"word{number}" for number in generator.integers(3000, size=14))

    table: list[list[object]] = [["id", "text", "label", "context", "speaker", "show"]]
    for n in range(samples):
        context = " | ".join(sentence() for _ in range(3))
        table.append([f"s{n}", sentence(), labels[n], context, f"speaker {n % 21}", f"show {n % 4}"])
    data = folder / "raw" / Params.load(ROOT / "params.yaml").values["data"]["name"]
    write_text(data / "table.csv", csv_text(table))
    for n in range(samples):
        (data / f"s{n}.mp4").touch()
        (data / f"s{n}_c.mp4").touch()
    runs = [(model, seed) for model in MODELS for seed in range(SEEDS)]
    runs += [(f"baseline_{number}", 0) for number in range(BASELINES)]
    answers: list[list[object]] = [["model", "seed", "fold", "id", "label", "prediction", "p_0", "p_1"]]
    for model, seed in runs:
        for n, p in enumerate(generator.random(samples)):
            answers.append([model, seed, n % 5, f"s{n}", labels[n], int(p > 0.5), f"{1 - p:.4f}", f"{p:.4f}"])
    write_text(folder / "reports" / "predictions.csv", csv_text(answers))
    dataset = Dataset(data.name, "table", "sarcasm", [0, 1], ["text"], "mask", synthetic=True)
    write_manifest(folder / "features", read_dataset(data)[0].samples, dataset)
    write_json(folder / "reports" / "details.json", {"dataset": asdict(dataset), "models": MODELS})
    shutil.copy(ROOT / "params.yaml", folder)


def _cpu_s(kind: str) -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if kind in process.name():
                total += sum(process.cpu_times()[:2])
    return total


@contextmanager
def timed(step: str) -> Iterator[None]:
    server_s = _cpu_s("python")
    browser_s = _cpu_s("chrom")
    start_s = time.perf_counter()
    yield
    clock_s = time.perf_counter() - start_s
    print(f"| {step} | {_cpu_s('python') - server_s:.2f} | {_cpu_s('chrom') - browser_s:.2f} | {clock_s:.2f} |")


def _use(page: Page, url: str) -> None:
    def drawn() -> None:
        page.wait_for_selector(".list:not([aria-busy]) tbody tr", state="attached")

    held: list[Route] = []  # the call that follows the first screen, so that each is timed alone
    page.route("**/api/status?*", lambda route: held.append(route))
    with timed("First screen"):
        page.goto(url)
        drawn()
    while not held:
        page.wait_for_timeout(50)
    with timed("Reading the table itself, in the background"), page.expect_response("**/api/status?*"):
        held[0].continue_()
    page.unroute("**/api/status?*")
    steps = {
        "Filter by speaker": ('[aria-label="speaker"]', "speaker 3", "change"),
        "Search": ('[aria-label="Search"]', "word12", "input"),
        "Clear the filters": (".filters button", "", "click"),
        "Confidently wrong": (".views button:nth-child(2)", "", "click"),
        "A right, B wrong": (".views button:nth-child(3)", "", "click"),
        "Sort by a model": ("th.system button", "", "click"),
    }
    act = """([selector, value, event]) => new Promise((done) => {
        new MutationObserver(() => requestAnimationFrame(done)).observe(document.querySelector("tbody"), { childList: true });
        Object.assign(document.querySelector(selector), { value }).dispatchEvent(new Event(event));
    })"""  # noqa: E501
    for step, action in steps.items():
        with timed(step):
            page.evaluate(act, action)


def main(samples: int) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        make_project(Path(folder), samples)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        print("| Step | Server's CPU (s) | Browser's CPU (s) | Clock (s) |\n|---|--:|--:|--:|")
        command = [sys.executable, "-m", "pipeline.cli", "review", "--no-browser", "--port=0"]
        environment = os.environ | {"XDG_CONFIG_HOME": folder}  # for the token
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                with timed("Start, until the address is printed"):
                    (url,) = re.findall(r"http://\S+", server.stdout.readline() if server.stdout else "")
                _use(page, url)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else TEN_TIMES_MUSTARD)
