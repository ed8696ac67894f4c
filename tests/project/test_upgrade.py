"""`deadpan upgrade`, on projects with the files that earlier releases' `init` wrote."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.config.params import flatten, read_yaml
from pipeline.messages.errors import DeadpanError
from pipeline.project import template, upgrading
from pipeline.project.template import as_bytes, former_releases, installed_release
from tests.support import COMMIT, ROOT, invoke

EARLIER = dict(zip(["44fe55a", "0.2", "0.3 at first", "0.3", "419847a"], former_releases(ROOT), strict=True))


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def write_project(release, folder):
    """Writes and commits a release's text files, as its `init` did."""
    for name, text in release.items():
        if not text.startswith("\0"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(as_bytes(text))
    shell(f"cd {folder} && git init -q && git add -A && {COMMIT}")
    return folder


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda release="419847a": write_project(EARLIER[release], tmp_path)


def edit(name, before, after):
    text = Path(name).read_text()
    assert before in text
    Path(name).write_text(text.replace(before, after, 1))


def files():
    found = (path for path in Path().rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.as_posix(): path.read_bytes() for path in found}


def upgrade(*options, status=0):
    result = invoke(["upgrade", *options], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def undo(printed):
    shell(printed.partition("To undo it: ")[2].splitlines()[0])


@pytest.mark.parametrize("release", ["44fe55a", "0.2", "419847a"])
def test_an_untouched_project_becomes_a_new_one(old, release):
    old(release)
    assert f"to {pipeline.__version__}" in upgrade()
    assert [path.name for path in Path("raw").iterdir()] == ["written"]
    shutil.rmtree("raw")
    assert {name: template.as_text(content) for name, content in files().items()} | {template.RECORD: ""} == (
        installed_release() | {template.RECORD: ""}
    )
    assert not [folder for folder in Path("pipeline").rglob("*") if folder.is_dir() and not any(folder.iterdir())]
    assert "already" in upgrade()


def test_git_undoes_it_with_what_was_not_committed(old):
    old()
    edit("params.yaml", "epochs: 12", "epochs: 5")
    Path("pipeline/cli.py").write_text("print('all mine')\n")
    Path("notes.txt").write_text("mine")
    before = files()
    assert "pipeline/commands/upgrade.py" in upgrade("--dry-run") and files() == before
    undo(upgrade(status=1))
    assert files() == before


def test_params_keep_the_users_values_sections_and_comments(old):
    old("44fe55a")
    edit("params.yaml", "  name: demo", "  # our second study\n  name: mine")
    edit("params.yaml", "  - text\n  - audio\n  - video\n", "  - text\n")
    edit("params.yaml", "- pcmnet\n", "- pcmnet\n- mean  # the new idea\n")
    edit("params.yaml", "  roles: true", "  roles: false")
    Path("params.yaml").write_text(Path("params.yaml").read_text() + "mean: {lr_scale: 3e-05, dropout: 0.1}\n")
    printed = upgrade()
    new, shipped = (flatten(read_yaml(path)) for path in (Path("params.yaml"), ROOT / "params.yaml"))
    own = {"data.name": "mine", "data.modalities": ["text"], "models": ["cuci", "pcmnet", "mean"]}
    assert new == shipped | own | {"mean.lr_scale": 3e-5, "mean.dropout": 0.1}
    text = Path("params.yaml").read_text()
    assert "  # our second study\n  name: mine  #" in text and "# the new idea" in text
    assert all(comment in text for comment in re.findall("# .*", (ROOT / "params.yaml").read_text()))
    assert "tfn.roles no longer exists. You had set it to false." in printed
    assert "audio.trim_to_speech had the default false, and has the new one, true." in printed


def test_a_stage_and_a_dep_of_ones_own_stay_in_dvc_yaml(old):
    old()
    edit("dvc.yaml", "\nplots:", "  mine:\n    cmd: python mine.py\n    deps: [reports/metrics.json]\n\nplots:")
    edit("dvc.yaml", "    - runs\n", "    - runs\n    - notes.txt\n")
    upgrade()
    wanted = read_yaml(ROOT / "dvc.yaml")
    wanted["stages"]["report"]["deps"].append("notes.txt")
    wanted["stages"]["mine"] = {"cmd": "python mine.py", "deps": ["reports/metrics.json"]}
    assert read_yaml(Path("dvc.yaml")) == wanted


def test_own_files_stay_and_what_they_import_is_checked(old):
    old()
    own = {
        "pipeline/encoders/speech/mine.py": "from pipeline.encoders.speech import SpeechEncoder\n",
        "pipeline/datasets/readers/mine.py": "from pipeline.commands.pins import no_such_name\n",
        "pipeline/commands/get.py": "# written before the release had one\n",
        "studies/mine.yaml": "title: Mine\n",
        "raw/demo/sarcasm_data.json": "{}",
        "README.md": "# Our project\n",
    }
    for name, text in own.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path(".gitignore").write_text(Path(".gitignore").read_text() + "/drafts/\n")
    Path("requirements.txt").write_text("# For deadpan 0.4.0.\ndvc==1.0\nseaborn>=0.13\n")
    shutil.rmtree(".github")
    to_do = upgrade(status=1).partition("Left for you to do:")[2]
    assert {name: Path(name).read_text() for name in own} == own and not Path(".github").exists()
    assert "readers/mine.py imports no_such_name from pipeline.commands.pins" in to_do
    assert "unmerged/pipeline/commands/get.py.release" in to_do and "speech/mine.py" not in to_do
    ignored = Path(".gitignore").read_text().splitlines()
    assert {"/drafts/", *(ROOT / ".gitignore").read_text().splitlines()} <= set(ignored)
    required = Path("requirements.txt").read_text().splitlines()
    assert "seaborn>=0.13" in required and "dvc==1.0" not in required and any("dvc==" in line for line in required)


def test_a_model_that_began_as_a_copy_of_a_built_in_one_still_imports(old):
    old("44fe55a")
    for path in shutil.copytree(Path("models/lmf"), Path("models/mine")).glob("*.py"):
        path.write_text(path.read_text().replace("models.lmf", "models.mine"))
    assert "Imports corrected" in upgrade()
    assert "models/mine/model.py" in shell(f"{sys.executable} -c 'import models.mine.model as m; print(m.__file__)'")


SCORE = "def score(line):\n    total = len(line.split())\n    part = total * FIRST_WEIGHT\n    return part + 1\n"
OFFSET = "def offset(line):\n    marks = line.count('!') + line.count('?')\n    half = marks / 2\n    return half\n"


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """A project of this release with two more modules, and an install in which they have been put together."""
    project, today = tmp_path / "project", template.project_files()

    def install(modules):
        for name, text in modules.items():
            (tmp_path / name).write_text(text)
        sources = today | {f"pipeline/{name}": tmp_path / name for name in modules}
        for module in ("pipeline.project.template", "pipeline.project.upgrading", "pipeline.commands.init"):
            monkeypatch.setattr(f"{module}.project_files", lambda: sources)

    install({"score.py": f'"""Scores."""\n\n\n{SCORE}', "offset.py": f'"""Offsets."""\n\n\n{OFFSET}'})
    invoke(["init", str(project)], catch_exceptions=False)
    install({"score.py": f'"""Scores and offsets."""\n\n\n{OFFSET}\n\n{SCORE.replace("FIRST_", "")}'})
    monkeypatch.chdir(project)
    return install


def test_edits_are_merged_and_follow_their_lines_into_another_file(next_release):
    Path("pipeline/score.py").write_text(Path("pipeline/score.py").read_text() + "MINE = 1\n")
    edit("pipeline/offset.py", "marks / 2", "marks / 3")
    Path("pipeline/offset.py").write_bytes(Path("pipeline/offset.py").read_bytes().replace(b"\n", b"\r\n"))
    assert "Your edit to pipeline/offset.py is now in pipeline/score.py" in upgrade()
    merged = f'"""Scores and offsets."""\n\n\n{OFFSET.replace("/ 2", "/ 3")}\n\n{SCORE.replace("FIRST_", "")}MINE = 1\n'
    assert Path("pipeline/score.py").read_text() == merged and not Path("pipeline/offset.py").exists()
    next_release({"score.py": merged.replace("/ 3", "/ 2").replace("MINE = 1\n", "").replace("Scores and o", "O")})
    upgrade()
    assert Path("pipeline/score.py").read_text() == merged.replace("Scores and o", "O")


def test_an_edit_that_cannot_be_merged_is_kept_aside_and_doctor_says_so(next_release, monkeypatch):
    edit("pipeline/score.py", "total * FIRST_WEIGHT", "total * 7")
    edit("pipeline/offset.py", "Offsets.", "My offsets.")
    mine = {name: Path("pipeline", name).read_bytes() for name in ("score.py", "offset.py")}
    printed = upgrade(status=1)
    assert "pipeline/offset.py, which you had edited, is now part of pipeline/score.py" in printed
    assert {name: Path(f"unmerged/pipeline/{name}.yours").read_bytes() for name in mine} == mine
    assert "+    part = total * 7" in Path("unmerged/pipeline/score.py.diff").read_text()
    assert Path("pipeline/score.py").read_text() == installed_release()["pipeline/score.py"]
    Path("params.yaml").write_text("{")  # so that doctor stops before it asks the hub
    assert "PROBLEM unmerged/ holds edits" in invoke(["doctor"]).stdout


def test_an_upgrade_that_was_stopped_can_be_run_again(old, monkeypatch):
    old()
    edit("params.yaml", "epochs: 12", "epochs: 5")
    write, calls = upgrading.write_bytes, iter(range(100))

    def write_until_stopped(path, content):
        if next(calls, None) is None:
            raise OSError("stopped")
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="stopped"):
        patch.setattr(upgrading, "write_bytes", write_until_stopped)
        upgrade()
    upgrade()
    shutil.rmtree("raw")
    wanted = installed_release() | {
        "params.yaml": (ROOT / "params.yaml").read_text().replace("epochs: 12", "epochs: 5")
    }
    assert {name: template.as_text(content) for name, content in files().items() if name != template.RECORD} == wanted


def test_reports_that_are_now_dvcs_leave_git(old):
    old("44fe55a")
    Path("reports").mkdir()
    for name in ("details.json", "metrics.json"):
        Path("reports", name).write_text("{}")
    shell(f"git add reports && {COMMIT}")
    printed = upgrade()
    assert shell("git ls-files reports") == "reports/metrics.json\n" and Path("reports/details.json").exists()
    undo(printed)
    assert shell("git status --porcelain") == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("rm dvc.yaml", "Run this in a project"),
        ("rm -rf .git", "no git repository"),
        ("mkdir -p tests/format_1 && touch pyproject.toml", "git pull"),
        ("echo '__version__ = \"9.0\"' > pipeline/__init__.py", "newer than the installed"),
        ("echo 'a: [' >> params.yaml", "params.yaml is not valid YAML"),
        ("mkdir .deadpan && echo x > .deadpan/release.json.xz", "is damaged"),
    ],
)
def test_a_refusal_changes_nothing(old, change, message):
    old("44fe55a")
    shell(change)
    before = files()
    with pytest.raises(DeadpanError, match=message):
        upgrade()
    assert files() == before


def test_the_version_and_init_say_that_a_project_is_older(old):
    old()
    result = invoke(["--version"])
    assert result.stdout == f"deadpan {pipeline.__version__}\n" and "0.4.0, older than the installed" in result.stderr
    with pytest.raises(DeadpanError, match="Run `deadpan upgrade`"):
        invoke(["init", "."], catch_exceptions=False)
