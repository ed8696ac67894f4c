"""A user's path: the wheel in an environment of its own, `deadpan init`, then DVC itself."""

import copy
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides

import pipeline
from pipeline.config.params import flatten, read_yaml
from tests.commands.test_manual import MANUALS, add_extensions
from tests.project.test_upgrade import EARLIER, write_project
from tests.releases import unpack
from tests.support import ROOT, Project, invoke

IDENTITY = {f"GIT_{who}_{what}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
NOT_IN_THE_WORKFLOW = (
    "av",
    "ftfy",
    "huggingface_hub",
    "matplotlib",
    "pandas",
    "PIL",
    "rapidjson",
    "torch",
    "transformers",
)
# DVC rewrites the file twice within a second, so `git checkout` can take an edit of equal length for none.
RESTORE_PARAMS = "git show HEAD:params.yaml > params.yaml"
TRAINING = {"train@cuci", "train@pcmnet", "report"}


class Shell:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = os.environ | IDENTITY | {"PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        self.environment.pop("PYTHONPATH", None)

    def __call__(self, command, status=0, folder=None):
        result = subprocess.run(
            command, shell=True, cwd=folder or self.folder, env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stderr if status and not result.stdout else result.stdout

    def moved_to(self, folder):
        moved = copy.copy(self)
        moved.folder = folder
        return moved

    def stages(self, command):
        return set(re.findall(r"Running stage '(.+)'", self(f"python -m dvc {command}"))) - {"ingest"}

    @contextmanager
    def then_back_to_head(self):
        try:
            yield
        finally:
            self(f"{RESTORE_PARAMS} && git checkout -q HEAD -- . && python -m dvc checkout -q")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A shell in an environment with the wheel. It borrows this one's libraries, but not its link to the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    venv.create(folder / "env")
    shell = Shell(folder, folder / "env")
    shell(f"{shlex.quote(sys.executable)} -m pip --python env/bin/python install --no-deps --no-index *.whl")
    (next((folder / "env").glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert shell("python -c 'import pipeline; print(pipeline.__file__)'").startswith(str(folder))
    return shell


@pytest.fixture(scope="module")
def shell(installed, tiny):
    """A shell in a new project, whose demo is built and committed."""
    installed("deadpan init project")
    shell = installed.moved_to(installed.folder / "project")
    Project(shell.folder, tiny | {"split.protocol": "speaker_independent", "split.held_out_show": "STUDIO"})
    assert len(shell.stages("repro")) == 10
    shell("git add -A && git commit -qm results")
    return shell


def test_the_wheels_commands_run(shell):
    assert shell("deadpan --version") == f"deadpan {pipeline.__version__}\n"
    assert "already" in shell("deadpan upgrade")
    assert "ok      device: cpu" in shell("deadpan doctor")
    assert len(shell("deadpan check raw/demo --json").splitlines()) == 90
    assert "6000 samples" in shell("deadpan check raw/written")
    assert "nowhere does not exist" in shell("deadpan check nowhere", status=1)


def test_the_notebook_runs_from_the_wheel(shell, tmp_path):
    """Its first cell would train the demo, so it finds that done."""
    (tmp_path / "my-project").symlink_to(shell.folder)
    package = shell("python -c 'import deadpan; print(deadpan.__path__[0])'", folder=tmp_path).strip()
    assert Path(package).is_relative_to(shell.folder.parent / "env")
    shell("cp my-project/docs/notebook.ipynb . && python -m ipykernel install --sys-prefix", folder=tmp_path)
    shell("python -c 'from nbclient.cli import main; main()' --inplace notebook.ipynb", folder=tmp_path)
    cells = json.loads((tmp_path / "notebook.ipynb").read_text())["cells"]
    shown = ["".join(out["data"]["text/plain"]) for cell in cells for out in cell.get("outputs", ()) if "data" in out]
    assert "cuci" in shown[0] and len(shown) == 3


def test_a_second_run_recomputes_nothing(shell):
    shell("python -m compileall -qf pipeline models")
    assert shell.stages("repro") == set()
    assert shell("git status --porcelain") == ""
    assert len(json.loads(shell("python -m dvc plots show --json"))["data"]) == 4


def test_the_tutorials_commands_and_the_diff_of_its_experiment(shell):
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    (shell.folder / "paper.yaml").write_text(re.search(r"```yaml\n(.*?)```", tutorial, re.DOTALL)[1])
    before = (shell.folder / "reports/predictions.csv").read_text().splitlines()
    printed = ""
    with shell.then_back_to_head():
        for command, shown in re.findall(r"```console\n\$ (.*?)\n(.*?)```", tutorial, re.DOTALL):
            output = shell(re.sub("^dvc", "python -m dvc", command) + " 2>&1")
            assert [line for line in shown.splitlines() if line != "..." and line not in output] == [], output
            printed += output
        after = (shell.folder / "reports/predictions.csv").read_text().splitlines()
        changed = [line.split() for line in shell("git diff --numstat HEAD -- . ':!dvc.lock'").splitlines()]
        assert "CUCI-Net" in (shell.folder / "reports/tables/main.tex").read_text()
        shell("rm -r paper.yaml reports/tables")
        assert shell("git ls-files --others --exclude-standard") == ""
    assert set(re.findall(r"Running stage '(.+)'", printed)) == {"ingest", *TRAINING}
    assert 8 <= sum(int(added) + int(removed) for added, removed, _ in changed) <= 50
    assert {line.split(",")[0] for line in set(after) - set(before)} == {"cuci", "pcmnet"}
    assert "| PC-MNet | Weighted F1 |" in printed and "probability of sarcasm" in printed


@pytest.mark.slow
def test_the_line_that_tuning_prints_runs(shell):
    settings = "-S split.protocol=grouped -S split.folds=2 -S 'data.modalities=[text]' -S 'models=[pcmnet]'"
    with shell.then_back_to_head():
        shell("python -m " + shell(f"deadpan tune pcmnet --trials 1 {settings}"))
        params = json.loads((shell.folder / "reports/details.json").read_text())["params"]
    assert [0 < own["train.lr"] < 1 for own in params["train.by_fold"]] == [True, True]


def test_temp_experiments_share_the_cache(shell):
    def extracted():
        return {
            path for path in shell.folder.glob("features/.cache/*/*/*") if path.parts[-3] not in ("folds", "weights")
        }

    cached = extracted()
    assert shell.stages("exp run --temp -n temp -S model.layers=3 -S 'models=[lmf]'") == {"train@lmf", "report"}
    assert shell("git status --porcelain") == ""
    assert "| model.layers | 2 | 3 |" in shell("deadpan compare HEAD temp")
    assert cached and extracted() == cached


@pytest.mark.parametrize("ranks", [[2], pytest.param([3, 5], marks=pytest.mark.slow)], ids=["one", "side by side"])
def test_queued_experiments_run(shell, ranks):
    for rank in ranks:
        shell(f"python -m dvc exp run --queue -S 'models=[lmf]' -S lmf.rank={rank} -n rank-{rank}")
    shell(f"python -m dvc exp run --run-all --jobs {len(ranks)}")
    for rank in ranks:
        revision = shell(f"git for-each-ref --format='%(objectname)' 'refs/exps/*/*/rank-{rank}'").strip()
        assert "lmf" in json.loads(shell(f"git show {revision}:reports/metrics.json"))
        assert f"rank: {rank}" in shell(f"git diff HEAD {revision} -- params.yaml")
        assert "LMF" in shell(f"deadpan compare HEAD rank-{rank}")


def test_editing_one_model_retrains_that_model(shell):
    source = shell.folder / "models/pcmnet/context.py"
    with shell.then_back_to_head():
        source.write_text(source.read_text().replace(".sum(1)).relu()", ".sum(1)).tanh()"))
        assert "models/pcmnet" in shell("deadpan stale", status=1)
        folds = len(list(shell.folder.glob("features/.cache/folds/*/*")))
        assert shell.stages("repro") == {"train@pcmnet", "report"}
        assert len(list(shell.folder.glob("features/.cache/folds/*/*"))) == folds + 1


def test_a_clone_without_features_compares_and_knows_stale_reports(shell, tmp_path):
    shell(f"git clone -q . {tmp_path}")
    for library in NOT_IN_THE_WORKFLOW:
        (tmp_path / library).mkdir()
        (tmp_path / library / "__init__.pyc").write_bytes(b"")  # importing it fails, and it is no source of the project
    assert "match the code" in shell("python -m pipeline.cli stale", folder=tmp_path)
    assert "0 paired predictions flipped" in shell("python -m pipeline.cli compare HEAD", folder=tmp_path)
    (tmp_path / "params.yaml").write_text((tmp_path / "params.yaml").read_text().replace("patience: 3", "patience: 4"))
    assert "the param train" in shell("deadpan stale", status=1, folder=tmp_path)


def test_a_clone_without_the_dataset_retrains_from_a_remote(shell, tmp_path):
    clone, remote = tmp_path / "clone", f"python -m dvc remote add --local --force shared {tmp_path / 'remote'}"
    shell(f"{remote} && python -m dvc push -r shared && git clone -q . {clone}")
    colleague = shell.moved_to(clone)
    colleague(f"{remote} && python -m dvc pull -r shared && git rm -qr raw && git commit -qm 'No data'")
    colleague("python -m dvc exp run -S vision.fps=3", status=255)
    assert "deleted" not in colleague("python -m dvc status")
    colleague(RESTORE_PARAMS)
    assert colleague.stages("exp run -S model.layers=1 -S 'models=[lmf]'") == {"train@lmf", "report"}
    assert "| model.layers | 2 | 1 |" in colleague("deadpan compare HEAD")


def test_an_untracked_model_is_named_under_temp(shell):
    shell("cp -r models/lmf models/mine && cp params.yaml before.yaml && touch notes.py")
    try:
        shell("printf 'mine:\\n  rank: 2\\n' >> params.yaml")
        text = shell("python -m dvc exp run --temp -S 'models=[mine]' 2>&1", status=255)
        assert "git does not track" in text and "models/mine/model.py" in text and "notes.py" not in text
    finally:
        shell("rm -r models/mine notes.py && mv before.yaml params.yaml")


@pytest.mark.parametrize("release", ["44fe55a", "419847a"])
def test_an_old_project_with_code_of_its_own_upgrades_and_reproduces(installed, tmp_path, release):
    """It has what that release stored, and the model and the encoder of the manual."""
    old = installed.moved_to(unpack(f"release_{release}", tmp_path))
    old("rm -rf large regression prosody manual packed reports/studies reports/evaluations reports/tables paper.yaml")
    old("mv params.yaml ../params.yaml && mkdir studies && mv mine.yaml studies")
    add_extensions(MANUALS["419847a"], old.folder)
    write_project(EARLIER[release], old.folder)
    stored, shipped = (flatten(read_yaml(folder / "params.yaml")) for folder in (tmp_path, old.folder))
    own = {name: value for name, value in stored.items() if shipped.get(name, value) != value}
    own |= {"models": ["mean", "cuci"], "audio.encoder": "log_mel"}
    edits = [f"{name}={json.dumps(value)}" for name, value in own.items()]
    apply_overrides(str(old.folder / "params.yaml"), [*edits, "+mean.lr_scale=1.0", "+mean.dropout=0.1"])

    assert f"older than the installed {pipeline.__version__}" in old("deadpan doctor 2>/dev/null | head -n 1")
    assert f"to {pipeline.__version__}" in old("deadpan upgrade")
    assert flatten(read_yaml(old.folder / "params.yaml")).items() >= own.items()
    assert {"audio", "train@mean", "report"} <= old.stages("repro")
    assert "| CUCI-Net | deeper |" in old("deadpan study mine")
    assert "mean" in json.loads((old.folder / "reports/metrics.json").read_text())
    assert "match the code" in old("deadpan stale")


def test_a_new_project_has_a_readme_and_pins(shell):
    assert "dvc repro" in (shell.folder / "README.md").read_text()
    assert f"dvc=={version('dvc')}" in (shell.folder / "requirements.txt").read_text().splitlines()
    answer = shell(f"{shlex.quote(sys.executable)} -m pip install --dry-run --no-index -r requirements.txt")
    assert "already satisfied: torch==" in answer and "Would install" not in answer


def test_dvc_leaves_the_layout_of_the_params_as_it_is(tmp_path):
    path = Path(shutil.copy(ROOT / "params.yaml", tmp_path))
    apply_overrides(str(path), ["model.layers=4"])
    lines = zip(path.read_text().splitlines(), (ROOT / "params.yaml").read_text().splitlines(), strict=True)
    assert [new.split()[:2] for new, old in lines if new != old] == [["layers:", "4"]]


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    invoke(["init", str(tmp_path)], catch_exceptions=False)
    assert (tmp_path / "params.yaml").read_text() == "mine"
    assert (tmp_path / "dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes() and Path(tmp_path / ".git").is_dir()


def test_a_stopped_run_is_stale_here_and_in_a_clone(shell, tmp_path):
    with shell.then_back_to_head():
        (shell.folder / "params.yaml").write_text(
            shell("git show HEAD:params.yaml").replace("patience: 3", "patience: 4")
        )
        shell("python -m dvc repro train")
        assert "the last run did not finish" in shell("deadpan stale", status=1)
        assert "Run `dvc repro`" in shell("deadpan compare HEAD", status=1)
        shell(f"git clone -q . {tmp_path} && cp params.yaml dvc.lock {tmp_path}")
        assert "train.patience (3, now 4)" in shell("python -m pipeline.cli stale", status=1, folder=tmp_path)


@pytest.mark.slow
def test_dvc_leaves_a_users_paper_alone_and_an_edited_table_is_stale(shell):
    mine, table = shell.folder / "reports/paper/main.tex", shell.folder / "raw/demo/sarcasm_data.json"
    mine.write_text("mine")
    with shell.then_back_to_head():
        assert shell.stages("exp run -S report.resamples=150") == {"report"}
        table.write_text(table.read_text() + " ")
        assert "raw/demo/sarcasm_data.json" in shell("deadpan stale", status=1)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("damaged", [False, True])
def test_the_workflows_own_commands(shell, tmp_path, damaged):
    steps = read_yaml(ROOT / ".github/workflows/reports.yml")["jobs"]["compare"]["steps"]
    (tmp_path / "steps.sh").write_text("\n".join(step["run"] for step in steps if "name" in step and "if" not in step))
    clone, dvc = tmp_path / "clone", 'dvc() { python -m dvc "$@"; }'
    shell(f"git clone -q . {clone}")
    if damaged:
        shell("echo '{' > reports/answers.json && git commit -qam damage && git revert --no-edit HEAD", folder=clone)
    base = "BASE=$(git rev-parse HEAD~1)" if damaged else "BASE=$(git rev-parse HEAD)"
    script = shlex.quote(f"{dvc}; . ../steps.sh")
    shell(f"{base} GITHUB_STEP_SUMMARY=../summary bash -ec {script} >&2", status=int(damaged), folder=clone)
    assert ("is damaged" if damaged else "| CUCI-Net | Matched AUC |") in (tmp_path / "summary").read_text()
