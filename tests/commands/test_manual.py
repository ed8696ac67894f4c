"""The manual's examples work, and so do those of release 0.1, which `tests/manual_44fe55a` has as they were."""

import importlib.util
import re
import shlex
import shutil
import sys
from itertools import pairwise
from string import Template

import numpy as np
import pytest
import typer

import models
from models.common.base import Dims
from pipeline.cli import application
from pipeline.commands.preset import read_preset
from pipeline.config.params import parse_overrides
from pipeline.stages.launching.preflight import check_params
from pipeline.studies.declaration import find
from pipeline.training.loader import collate
from tests.networks import ALL, CPU, WIDTH, sample
from tests.support import DEFAULTS, ROOT

MANUAL = ROOT / "tests" / "manual_44fe55a"
COMMANDS = [shlex.split(line) for line in (MANUAL / "commands.txt").read_text().splitlines()]


def example(name):
    return (MANUAL / f"{name}.txt").read_text()


def todays_commands():
    """Of the manual's shell blocks, with its variables filled in. Those that need a model of one's own are left out."""
    for page in [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs" / "extending.md"})]:
        variables = {}
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
            lines = re.split(r"\n|&&", block.replace("\\\n", " "))
            for line in (Template(line.removeprefix("$ ").strip()) for line in lines):
                text = line.safe_substitute(variables)
                if assignment := re.fullmatch(r'([A-Z]+)="(.*)"', text):
                    variables[assignment[1]] = assignment[2]
                elif text.startswith(("deadpan ", "dvc exp run")):
                    yield shlex.split(text, comments=True)


@pytest.mark.parametrize(
    "words", COMMANDS + [words for words in todays_commands() if words not in COMMANDS], ids=" ".join
)
def test_a_command_has_its_options_and_its_params(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    if words[0] == "deadpan":
        command = typer.main.get_command(application(words[1:]))
        arguments = words[1:]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("deadpan", list(arguments))
        if arguments and command.name in ("study", "preset"):
            assert {"study": find, "preset": read_preset}[command.name](arguments[0])
    settings = [value for option, value in pairwise(words) if option == "-S"]
    if "--queue" in words:  # where a comma separates the values of a sweep
        settings = [setting.partition(",")[0] for setting in settings]
    check_params(DEFAULTS.overridden(parse_overrides(settings)))


def imported(name, source, folder, monkeypatch):
    path = folder / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module


def test_a_model_of_ones_own(tmp_path, monkeypatch):
    settings = imported("models.mean", example("model_config"), tmp_path, monkeypatch).Config(lr_scale=1, dropout=0.1)
    network = imported("models.mean.model", example("model_network"), tmp_path, monkeypatch)
    net = network.Net(settings, Dims(widths=dict.fromkeys(ALL, WIDTH), outputs=2, layers=2))
    batch = collate([sample(np.random.default_rng(seed)) for seed in range(3)], settings.views, ALL, CPU)
    assert isinstance(settings, models.ModelConfig) and net(batch).logits.shape == (3, 2)


def test_an_encoder_of_ones_own(tmp_path, monkeypatch):
    class Engine:
        def keep_fp32(self):
            self.is_fp32 = True

    encoder = imported("log_mel", example("encoder"), tmp_path, monkeypatch).load(None, Engine())
    assert encoder(np.ones(16_000, np.float32)).shape == (49, 40)


@pytest.mark.e2e
def test_the_programs_run_on_a_project_of_that_release(tmp_path, monkeypatch):
    project = shutil.copytree(ROOT / "tests" / "release_44fe55a", tmp_path / "my-project")
    for name in ("clip.mp4", "a.mp4", "b.mp4"):
        shutil.copy(project / "raw" / "other" / "o0.mp4", tmp_path / name)
    names = {}
    monkeypatch.chdir(tmp_path)
    exec(example("predictor").replace('Query("a.mp4")', 'Query("a.mp4", "No Whisper here.")'), names)
    assert 0.5 <= names["result"].models["cuci"].probability <= 1 and len(names["results"]) == 2
    monkeypatch.chdir(project)
    exec(example("features").replace("demo_05", "s5"), names)
    assert len(names["dataset"]) == 8 and len(names["tensors"]["tokens.audio"]) and len(names["words"])
    exec(example("training_loop"), names)
    assert names["loss"].isfinite()
