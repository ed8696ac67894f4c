"""What each stage is asked to do: its provenance under today's code and params, which DVC sees as a stamp."""

import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.params import Params, flatten, read_yaml
from pipeline.encoders.weights.families import ROLES
from pipeline.encoders.weights.resolving import local_path, local_revision
from pipeline.evaluation.baselines.baseline_params import Baselines, input_revisions
from pipeline.messages.errors import DeadpanError, listing
from pipeline.provenance import provenance_of
from pipeline.provenance.code import Code, code_of, imported_modules, modules_in, own_module
from pipeline.provenance.receipts import annotation_hashes, content_hash, read_stamps
from pipeline.schema import Json
from pipeline.schema.provenance import Provenance
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import new_folder, write_json
from pipeline.storage.workspace import Workspace
from pipeline.training.job import fine_tunes, training_code
from pipeline.training.train_params import Train
from pipeline.training.warm_start import LEARNED_FROM, first_checkpoint

BUILT = ("features/", "runs")
ROLE_OF_STAGE = {"text": "text", "audio": "speech", "detect": "people", "vision": "image"}


@dataclass(frozen=True)
class Stage:
    """What `dvc.yaml` says that a stage reads."""

    inputs: list[str]  # those that earlier stages build
    params: Json  # their values, by their dotted names


def read_stages(home: Path, params: Params) -> dict[str, Stage]:
    """Returns the stages of `dvc.yaml` that leave a receipt, by DVC's names for them."""
    if not (home / "dvc.yaml").exists():
        return {}
    values, stages = flatten(params.values), {}
    for name, declared in read_yaml(home / "dvc.yaml")["stages"].items():
        if not any(str(out).startswith("features/receipts/") for out in declared.get("outs", [])):
            continue
        for model in params.models if "matrix" in declared else [""]:
            deps, watched = (
                [str(entry).replace("${item.model}", model) for entry in declared.get(key, [])]
                for key in ("deps", "params")
            )
            stages[f"{name}@{model}" if model else name] = Stage(
                [dep for dep in deps if f"{dep}/".startswith(BUILT)],
                {key: value for key, value in values.items() if key in watched or key.partition(".")[0] in watched},
            )
    return stages


def stage_roots(stage: str) -> list[str]:
    """Returns the dotted names from which a stage's code is reached: its `run`, and its role's encoder families."""
    families = modules_in(f"pipeline.encoders.{ROLE_OF_STAGE[stage]}") if stage in ROLE_OF_STAGE else []
    return [f"pipeline.stages.{stage}.run", *families]


def _code(name: str, params: Params) -> Code:
    stage, _, model = name.partition("@")
    if model:
        return training_code(model, fine_tunes(model, params), *stage_roots(stage))
    analyses = [f"models.{model}.analyses" for model in params.models if stage == "report"]
    return code_of(*stage_roots(stage), *(name for name in analyses if own_module(name)))


def _inputs(name: str, params: Params, workspace: Workspace) -> dict[str, str]:
    """Returns a hash of each file of the user's that a stage reads, and that `dvc.yaml` cannot list."""
    stage, _, model = name.partition("@")
    root = workspace.root
    found = {}
    for param, reference in flatten(params.values).items():
        if (
            ROLES.get(param, "") == ROLE_OF_STAGE.get(stage)
            and reference
            and (path := local_path(str(reference), root))
        ):
            found[f"the files of {param}"] = local_revision(path, root)
    if model and (folder := params[Train].init_from) and (checkpoint := first_checkpoint(folder, model, root)):
        found["the checkpoint of train.init_from"] = file_sha256(checkpoint)
        found["what that checkpoint learned from"] = content_hash(checkpoint.with_name(LEARNED_FROM))
    if stage == "baselines":
        found |= {str(file): str(revision) for file, revision in input_revisions(params[Baselines], root).items()}
    if stage == "ingest":
        data = params.values["data"]
        for folder in (data["name"], *data["also_train"]):
            found |= annotation_hashes(workspace.raw / str(folder), f"raw/{folder}")
    return found


def asked_of_stages(params: Params, workspace: Workspace) -> dict[str, Provenance]:
    """Returns the provenance that each stage would have if it ran now, but for the results of earlier stages."""
    if not (stages := read_stages(workspace.home, params)):
        return {}
    watched = {"ingest": flatten(params.only(["data"]).values)} | {name: own.params for name, own in stages.items()}
    return {
        name: provenance_of(_code(name, params), _inputs(name, params, workspace), values)
        for name, values in watched.items()
    }


def write_stamps(params: Params, workspace: Workspace) -> None:
    asked = asked_of_stages(params, workspace)
    if asked and not asked["ingest"].inputs:  # the dataset is not here, and its stored manifest was used
        with suppress(DeadpanError, KeyError):
            inputs = read_stamps(workspace.home)["ingest"].inputs
            asked["ingest"] = asked["ingest"].model_copy(update={"inputs": inputs})
    with new_folder(workspace.features / "stamps") as folder:
        for stage, provenance in asked.items():
            write_json(folder / f"{stage}.json", provenance.model_dump())


def check_tracked(params: Params, workspace: Workspace) -> None:
    """Refuses a `--temp` or `--queue` run whose copy of the project lacks code that git does not track."""
    if workspace.home.resolve() == workspace.root.resolve():
        return
    command = ["git", "ls-files", "-z", "--others", "--exclude-standard", "--", "*.py"]
    listed = subprocess.run(command, cwd=workspace.root, capture_output=True, encoding="utf-8", check=False).stdout
    left_behind = [Path(name) for name in listed.split("\0") if name and not (workspace.home / name).exists()]
    if not left_behind:
        return
    families = [
        f"pipeline.encoders.{role}" for role in ROLE_OF_STAGE.values()
    ]  # found by their folder, and not by an import
    networks = [f"models.{model}.{module}" for model in params.models for module in ("model", "analyses")]
    roots = [*networks, *modules_in("pipeline.stages")]
    roots += [module for package in families for module in modules_in(package)]
    definitions = [own for module in imported_modules(*roots) for own in module.scan.definitions.values()]
    wanted = {*networks, *(name for definition in definitions for name in definition.imports)}

    def is_needed(path: Path) -> bool:
        name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        if ".".join(path.parent.parts) in families:
            return True
        return any(f"{module}.".startswith(f"{name}.") for module in wanted)

    if needed := [path.as_posix() for path in left_behind if is_needed(path)]:
        heading = "`--temp` and `--queue` run without these files, since git does not track them. `git add` them:"
        raise DeadpanError(listing(heading, needed))
