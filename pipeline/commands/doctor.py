"""Report the device, precision, weights and disk space."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
import typer

from pipeline.config.params import Params, flatten
from pipeline.datasets.data_params import Data
from pipeline.datasets.previous_manifest import PreviousManifest
from pipeline.datasets.source import SYNTHETIC_MARKER
from pipeline.encoders.weights.families import ROLES
from pipeline.encoders.weights.resolving import STAND_INS, whereabouts
from pipeline.extraction.settings import Vision
from pipeline.messages.errors import DeadpanError
from pipeline.project.template import project_files
from pipeline.project.upgrading import UNMERGED, git
from pipeline.runtime.opencv import require_opencv
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.preflight import check_params
from pipeline.storage.workspace import Workspace

ENOUGH_GB = 10
MODALITY_OF_ROLE = {"text": "text", "speech": "audio", "people": "video", "image": "video"}
EXPERIMENT_REF = "refs/exps/exec/EXEC_MERGE"  # DVC removes it as it restores the branch
EXPERIMENT_PROCESS = ".dvc/tmp/exps/run/workspace/workspace.json"


@dataclass(frozen=True)
class DetachedHead:
    """`dvc exp run` detaches git's HEAD while it works. If it is killed, later commits belong to no branch."""

    by_killed_experiment: bool
    remedy: str


def _git_output(project: Path, *arguments: str) -> str:
    """Returns what git prints, or nothing if the command fails."""
    answer = git(project, *arguments)
    return answer.stdout.decode(errors="replace").strip() if answer.returncode == 0 else ""


def _commit_of(project: Path, reference: str) -> str:
    return _git_output(project, "rev-parse", "--verify", "--quiet", reference)


def _experiment_is_running(project: Path) -> bool:
    try:
        process = psutil.Process(json.loads((project / EXPERIMENT_PROCESS).read_bytes())["pid"])
        return "exp" in process.cmdline()
    except (OSError, ValueError, KeyError, psutil.Error):
        return False


def _last_branch(project: Path) -> str | None:
    left = re.findall(r"^checkout: moving from (\S+) to ", _git_output(project, "reflog", "--format=%gs"), re.MULTILINE)
    return next((name for name in left if _commit_of(project, f"refs/heads/{name}")), None)


def detached_head(project: Path) -> DetachedHead | None:
    """Returns the way back to a branch, or None on a branch, outside git, and while an experiment runs."""
    head = _commit_of(project, "HEAD")
    if not head or _git_output(project, "symbolic-ref", "--quiet", "HEAD") or _experiment_is_running(project):
        return None
    branch = _last_branch(project)
    if branch and _commit_of(project, f"refs/heads/{branch}") == head:
        remedy = f"`git switch {shlex.quote(branch)}` goes back, and changes no file."
    else:
        remedy = "`git switch -c rescued` puts this commit on a new branch, and changes no file."
    return DetachedHead(bool(_commit_of(project, EXPERIMENT_REF)), remedy)


class Check(NamedTuple):
    level: Literal["ok", "note", "PROBLEM"]
    text: str


def _device(runtime: Runtime) -> Iterator[Check]:
    from pipeline.runtime.devices import DTYPES, choose, try_kernels, unusable_gpu

    try:
        device, precision = choose(runtime)
        try_kernels(device, DTYPES[precision])
    except DeadpanError as error:
        yield Check("PROBLEM", str(error))
        return
    yield Check("ok", f"device: {device}; precision: {precision}; a matrix product and a convolution ran")
    if reason := unusable_gpu():
        yield Check("note" if runtime.device == "cpu" else "PROBLEM", reason)


def _git(project: Path) -> Iterator[Check]:
    if not shutil.which("git"):
        yield Check("PROBLEM", "git is not on the PATH. Install it.")
    elif head := detached_head(project):
        if head.by_killed_experiment:
            cause = "a `dvc exp run` was killed, and left git on no branch (a detached HEAD)"
            yield Check("PROBLEM", f"{cause}. {head.remedy} params.yaml still has that experiment's settings.")
        else:
            yield Check("note", f"git is on no branch (a detached HEAD). {head.remedy}")


def _libraries() -> Iterator[Check]:
    python = shutil.which("python")
    if not python or Path(python).parent != Path(sys.executable).parent:
        yield Check(
            "PROBLEM", f"the stages run `python`, which is not this one. Activate the environment {sys.prefix}."
        )
    try:
        require_opencv()
        import_module("cv2")
    except DeadpanError as error:
        yield Check("PROBLEM", str(error))
    except ImportError as error:
        yield Check("PROBLEM", f"OpenCV, which video needs, does not load ({error}). Install what it names.")
    try:
        import_module("torchaudio.functional")
    except (ImportError, OSError, RuntimeError) as error:
        yield Check(
            "PROBLEM", f"torchaudio does not match torch ({error}). Install both in one command, from one index."
        )


def _dataset(data: Data, workspace: Workspace) -> Iterator[Check]:
    if PreviousManifest(data, workspace).replaces_the_folder:
        yield Check("note", f"raw/{data.name} is absent. Its stored features serve for training.")
    elif data.name != "mustard" and not (workspace.raw / data.name).exists():
        yield Check("PROBLEM", f"raw/{data.name} does not exist. Put the dataset there, or correct data.name.")


def _is_needed(param: str, data: Data) -> bool:
    computed = set(data.modalities) - set(data.given)
    if param == "audio.aligner":
        return bool(computed - {"text"})
    modality = MODALITY_OF_ROLE[ROLES[param]]
    return "text" not in data.given if modality == "text" else modality in computed


def _weights(params: Params, workspace: Workspace) -> Iterator[Check]:
    data = params[Data]
    values = flatten(params.values)
    values["audio.aligner"] = values.get("audio.aligner") or values["audio.encoder"]
    may_stand_in = params[Vision].allows_stand_ins((workspace.raw / data.name / SYNTHETIC_MARKER).exists())
    for param in filter(values.get, ROLES):
        reference = values[param]
        remedy = f"Connect to huggingface.co, or set {param} to a local copy"
        if where := whereabouts(reference, workspace.root):
            yield Check("ok", f"{param}: {reference} is {where}")
        elif param in STAND_INS and may_stand_in and whereabouts(STAND_INS[param], workspace.root):
            yield Check("note", f"{param}: {reference} cannot be had, so {STAND_INS[param]} will stand in. {remedy}.")
        else:
            if param in STAND_INS and not may_stand_in:
                remedy += ", or set vision.stand_ins=always"
            yield Check(
                "PROBLEM" if _is_needed(param, data) else "note", f"{param}: {reference} cannot be had. {remedy}."
            )


def _disk(folder: Path) -> Check:
    free_gb = shutil.disk_usage(folder).free / 1e9
    if free_gb >= ENOUGH_GB:
        return Check("ok", f"disk: {free_gb:.0f} GB free")
    remedy = f"Keep {ENOUGH_GB} GB free: `deadpan cache --prune 30` and `dvc gc -w` make room."
    return Check("PROBLEM", f"{free_gb:.1f} GB free. {remedy}")


def _checks() -> Iterator[Check]:
    here = Workspace.current()
    params_file = Path("params.yaml")
    if not here.is_project:
        yield Check(
            "note", "this folder is not a project, so the default params are checked. `deadpan init DIR` makes one."
        )
        params_file = project_files()["params.yaml"]
    yield from _git(here.home)
    if here.is_project and (here.home / UNMERGED).is_dir():
        remedy = "Take what you need from that folder, and delete it."
        yield Check("PROBLEM", f"{UNMERGED}/ holds edits that `deadpan upgrade` could not merge. {remedy}")
    params = Params.load(params_file)
    check_params(params)
    yield from _device(params[Runtime])
    yield from _libraries()
    if here.is_project:
        yield from _dataset(params[Data], here)
    yield from _weights(params, here if here.is_project else Workspace.at(params_file.parent))
    yield _disk(here.root)


def doctor() -> bool:
    """Prints each check as it ends, and returns whether none found a problem."""
    healthy = True
    try:
        for level, text in _checks():
            print(f"{level:8}{text}", flush=True)
            healthy &= level != "PROBLEM"
    except DeadpanError as error:
        print(f"PROBLEM {error}")
        return False
    return healthy


def command() -> None:
    raise typer.Exit(0 if doctor() else 1)
