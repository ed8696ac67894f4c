"""The examples of today's manual work, and so do those of the last release's. Today's links lead somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from itertools import pairwise
from string import Template
from textwrap import indent

import pandas as pd
import pytest
import typer
from ruamel.yaml import YAML

import pipeline
from pipeline.cli import application
from pipeline.commands.preset import read_preset
from pipeline.config.params import parse_overrides
from pipeline.stages.launching.preflight import check_params
from pipeline.studies.declaration import find
from tests.releases import stored, unpack
from tests.support import DEFAULTS, ROOT, Project, invoke, table_rows

LAST = "release_419847a"
MANUALS = {"today": ROOT, "419847a": stored(LAST) / "manual"}


def pages(manual):
    return [manual / "README.md", *sorted(manual.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL)


def example(manual, language, containing):
    return next(block for page in pages(manual) for block in blocks(page, language) if containing in block)


def commands(page):
    """Yields the words of each command in a page's shell blocks, with the page's variables filled in."""
    variables = {}
    for block in blocks(page, "sh|console"):
        for line in re.split(r"\n|&&", block.replace("\\\n", " ")):
            text = Template(line.removeprefix("$ ").strip()).safe_substitute(variables)
            if assignment := re.fullmatch(r'([A-Z]+)="(.*)"', text):
                variables[assignment[1]] = assignment[2]
            elif text.startswith(("deadpan ", "dvc exp run", "python -m pipeline", "python -m scripts")):
                yield tuple(shlex.split(text, comments=True))


def settings_of(words):
    settings = [value.removeprefix("+") for option, value in pairwise(words) if option == "-S"]
    if "--queue" in words:  # where a comma separates the values of a sweep
        settings = [setting if "[" in setting else setting.partition(",")[0] for setting in settings]
    return parse_overrides(settings)


# The commands of extending.md need its model and its encoder, and have a test of their own.
COMMANDS = {
    words: None
    for manual in MANUALS.values()
    for page in pages(manual)
    if page.name != "extending.md"
    for words in commands(page)
}


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_has_its_options_and_its_params(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    if words[0] == "python":
        assert find_spec(words[2])
    elif words[0] == "deadpan" and words[1] != "--version":
        arguments = list(words[1:])
        command = typer.main.get_command(application(arguments))
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("deadpan", list(arguments))
        if arguments and command.name in ("study", "preset"):
            assert {"study": find, "preset": read_preset}[command.name](arguments[0])
    check_params(DEFAULTS.overridden(settings_of(words)))


@pytest.mark.parametrize("manual", MANUALS.values(), ids=MANUALS)
def test_the_excerpts_of_params_yaml_are_valid(manual):
    excerpts = [YAML(typ="safe").load(block) for page in pages(manual) for block in blocks(page, "yaml")]
    of_params = [each for each in excerpts if isinstance(each, dict) and set(each) <= set(DEFAULTS.values)]
    assert len(of_params) >= 4
    for excerpt in of_params:
        check_params(DEFAULTS.overridden(excerpt))


def test_every_param_of_the_last_release_can_still_be_set():
    check_params(DEFAULTS.overridden(YAML(typ="safe").load(stored(LAST) / "params.yaml")))


@pytest.mark.e2e
@pytest.mark.parametrize("manual", MANUALS.values(), ids=MANUALS)
def test_the_python_examples_run_on_a_project_of_the_last_release(manual, tmp_path, monkeypatch):
    project = unpack(LAST, tmp_path).rename(tmp_path / "my-project")
    for name in ("clip.mp4", "a.mp4", "b.mp4"):
        shutil.copy(project / "raw" / "other" / "o0.mp4", tmp_path / name)
    shutil.copytree(project / "packed", tmp_path / "my-lab" / "my-model")

    def run(containing):
        source = example(manual, "python", containing)
        source = source.replace('Query("a.mp4")', 'Query("a.mp4", "No Whisper is needed.")').replace("demo_0", "s")
        (tmp_path / "example.py").write_text(source)
        return runpy.run_path(str(tmp_path / "example.py"))

    monkeypatch.chdir(tmp_path)
    names = run("predict_many([Query(")
    assert 0.5 <= names["result"].models["cuci"].probability <= 1 and len(names["results"]) == 2
    assert set(run('from_pretrained("my-lab/my-model")')["predictor"].ensembles) == {"cuci", "pcmnet"}
    monkeypatch.chdir(project)
    names = run("load_sample(")
    assert len(names["dataset"]) == 8 and len(names["tensors"]["tokens.audio"]) and len(names["words"])
    assert run("collate_fn=collate")["loss"].isfinite()
    assert len(run("words.query(")["words"])


@pytest.mark.e2e
def test_the_last_releases_files_and_commands_run(project):
    """Its table, study, search space, imported predictions and paper, on a small project of text."""
    manual = MANUALS["419847a"]
    files = {
        "raw/mine/table.csv": example(manual, "csv", "is_sarcastic"),
        "raw/nested/table.json": example(manual, "json", '"turns"'),
        "dropout.yaml": example(manual, "yaml", "title: Dropout"),
        "paper.yaml": example(manual, "yaml", "castro2019"),
        "outside/claude.csv": "id,prediction\n" + "".join(f"s{n},1\n" for n in range(16)),
    }
    for name, text in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    project.with_table(table_rows(16, speaker=lambda n: "AB"[n // 8])).set({"split.folds": 2})
    project.set(YAML(typ="safe").load(example(manual, "yaml", "outside/claude.csv"))).build()
    for command, printed in {
        "check raw/mine": "2 samples",
        "check raw/nested": "2 samples",
        "study dropout.yaml": "light",
        "paper": "SVM",
        "cases --system cuci --system pcmnet --failures": "cases",
        "pack my-model --refit": "my-model",
        "predict --text 'Oh, great.' --from my-model": "cuci",
        "explain --text 'Oh, great.' -o page.html": "page.html",
        "evaluate raw/mine --json": "f1_weighted",
        "export fold0.pkl --fold 0": "fold0.pkl",
    }.items():
        result = invoke(shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0 and printed.lower() in result.output.lower().replace("-net", ""), result.output
    assert "claude" in project.report("metrics.json")


TRAIN_AND_TEST = """
import runpy
from pathlib import Path
import matplotlib.figure
from pipeline.config.params import Params
from tests.conftest import save_no_picture
from tests.support import Project

matplotlib.figure.Figure.savefig = save_no_picture
params, project = Params.load(Path("own_params.yaml")), Project(Path.cwd(), {})
project.params = params
project.set({}).build()
runpy.run_path("test_mean.py")["test_a_batch_mate_changes_no_answer"]()
"""


def add_extensions(manual, folder):
    """Writes the files of extending.md into a project, and returns the params that choose its model and encoder."""
    for block in blocks(manual / "docs" / "extending.md", "python"):
        if named := re.match(r"# (\S+\.py)\n", block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)
    settings = [settings_of(words) for words in commands(manual / "docs" / "extending.md")]
    return {name: value for each in settings for name, value in each.items() if name != "train.shuffle_labels"}


@pytest.mark.e2e
@pytest.mark.parametrize("manual", MANUALS.values(), ids=MANUALS)
def test_the_model_and_the_encoder_of_extending_md_train_and_answer(manual, tmp_path, tiny):
    for package in ("pipeline", "models"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    project = Project(tmp_path, tiny).with_demo().with_table(table_rows(8), clips=True)
    settings = add_extensions(manual, tmp_path)
    assert settings == {"models": ["mean"], "mean.hidden": 128, "audio.encoder": "log_mel"}
    project.set(
        {"split.folds": 2, "data.modalities": ["text", "audio"], "audio.encoder": "log_mel", "models": ["mean"]}
    )
    own = project.params.values | {"mean": {"lr_scale": 1.0, "dropout": 0.1, "hidden": 128}}
    YAML().dump(own, tmp_path / "own_params.yaml")
    (tmp_path / "models" / "mean" / "analyses.py").write_text(example(manual, "python", "def held_out("))
    network = tmp_path / "models" / "mean" / "model.py"
    source = network.read_text().replace(
        "embedding), embedding)", 'embedding), embedding, analysis={"gate": embedding[:, 0]})'
    )
    source = source.replace(
        "import torch\n", "import torch\nfrom torch import Tensor\nfrom models.common.base import Targets, task_loss\n"
    )
    network.write_text(source + "\n" + indent(example(manual, "python", "def loss("), "    "))
    done = subprocess.run([sys.executable, "-c", TRAIN_AND_TEST], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the audio gate" in project.report("index.html")
    assert set(pd.read_csv(project.reports / "predictions.csv").query("model == 'mean'").id) == {
        f"s{n}" for n in range(8)
    }
    assert project.store().read("s0")["tokens.audio"].shape[1] == 40


def anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_to_a_page_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {target}")
    assert broken == []


def test_the_pages_that_code_and_params_name_exist():
    sources = [ROOT / "params.yaml", *ROOT.glob("pipeline/**/*.py"), *ROOT.glob("studies/**/*.yaml")]
    named = {(name, path.name) for path in sources for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named and [(name, source) for name, source in named if not (ROOT / name).exists()] == []


def test_the_citation_is_of_this_release():
    assert YAML(typ="safe").load(ROOT / "CITATION.cff")["version"] == pipeline.__version__
