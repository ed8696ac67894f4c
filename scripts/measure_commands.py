"""How long each command and call of the API takes: python -m scripts.measure_commands CLIP

Run it after `dvc repro`, in a clone that you can spare: several commands write into `reports/`.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pipeline.storage.manifest import read_manifest

LINE = "Oh, great. Another meeting."
COMMANDS = (
    "--version",
    "init {folder}/project",
    "doctor",
    "stale",
    "cache",
    "cost",
    "check raw/{dataset}",
    "export {folder}/features.npz",
    "compare HEAD",
    "cases",
    "pack {folder}/pack",
    "predict {clip} --text {line}",
    "explain {id} -o {folder}/page.html",
    "delivery --probe-only",
)


def _timed(name: str, call: Callable[[], object]) -> None:
    start = time.perf_counter()
    call()
    print(f"| `{name}` | {time.perf_counter() - start:.2f} |", flush=True)


def main(clip: str) -> None:
    samples, dataset = read_manifest(Path("features"))
    with tempfile.TemporaryDirectory() as folder:
        values = {"folder": folder, "dataset": dataset.name, "id": samples[0].id, "clip": clip, "line": LINE}
        for command in COMMANDS:
            words = [word.format(**values) for word in command.split()]
            _timed(f"deadpan {words[0]}", partial(subprocess.run, ["deadpan", *words], stdout=sys.stderr, check=True))
    _timed("import deadpan", partial(subprocess.run, [sys.executable, "-c", "import deadpan"], check=True))
    import deadpan

    _timed("load_sample", lambda: deadpan.load_sample(samples[0].id))
    _timed("splits", deadpan.splits)
    _timed("pooled", deadpan.pooled)
    predictor = deadpan.Predictor()
    predictor.predict(clip, LINE)
    _timed("Predictor.predict", lambda: predictor.predict(clip, LINE))


if __name__ == "__main__":
    main(*sys.argv[1:])
