"""What a stage depends on and `dvc.yaml` cannot list: the modules that it imports from anywhere in the project, and
the content of local weights.

Ingest always runs, and writes these into `features/stamps`. Each stage has its stamps among its deps.
"""

import json
from pathlib import Path

import models
from pipeline.cache.code_versions import Module, imported_modules
from pipeline.cache.receipts import ASKED
from pipeline.config.params import Params, flatten
from pipeline.encoders.weights.families import ROLES
from pipeline.encoders.weights.resolving import local_path, local_revision
from pipeline.evaluation.baselines.baseline_params import Baselines, input_revisions
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.stages.launching.stage_code import STAGE_OF_ROLE, loaded_by_name
from pipeline.stages.launching.stage_file import read_stages
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import digest, new_folder, write_bytes, write_json
from pipeline.storage.workspace import Workspace
from pipeline.training.job import training_modules
from pipeline.training.train_params import Train, variants
from pipeline.training.warm_start import first_checkpoint

OTHER_STAGES = ("split", "align", "baselines", "report")


def code_by_stage(params: Params) -> dict[str, list[Module]]:
    roots = {stage: [f"pipeline.stages.{stage}"] for stage in OTHER_STAGES}
    for role, stage in STAGE_OF_ROLE.items():
        roots[stage] = [f"pipeline.stages.{stage}", *loaded_by_name(role)]
    roots["report"] += [f"models.{model}.analyses" for model in params.models]  # found by name, where there is one
    for model in params.models:
        each_fold = [params, *variants(params)]
        configs = [fold.section(model, models.config_class(model)) for fold in each_fold]
        fine_tunes = any(config.needs_backbone for config in configs)
        fine_tunes |= any(fold[Train].trains_top_layers for fold in each_fold)
        roots[f"train@{model}"] = ["pipeline.stages.train", *training_modules(model, fine_tunes)]
    return {stage: imported_modules(*names) for stage, names in roots.items()}


def local_weights(params: Params, root: Path) -> dict[str, Json]:
    """By stage, the revision of each encoder that is a path, and the hash of a checkpoint to start from."""
    found: dict[str, Json] = {stage: {} for stage in STAGE_OF_ROLE.values()}
    for param, reference in flatten(params.values).items():
        if param in ROLES and reference and (path := local_path(str(reference), root)):
            found[STAGE_OF_ROLE[ROLES[param]]][param] = local_revision(path, root)
    for model in params.models:
        checkpoint = first_checkpoint(folder, model, root) if (folder := params[Train].init_from) else None
        found[f"train@{model}"] = {"train.init_from": file_sha256(checkpoint)} if checkpoint else {}
    return found


def as_bytes(stamp: Json) -> bytes:
    return json.dumps(stamp, indent=1, sort_keys=True).encode()


def _training(params: Params, root: Path) -> str:
    """`dvc.lock` has only one hash for all of `runs/`, and cannot show that a model was trained after the report."""
    code = {
        module.name: module.checksum
        for stage, modules in code_by_stage(params).items()
        if stage.startswith(("train@", "baselines"))
        for module in modules
    }
    settings = params.only(["model", "train", "baselines", *params.models]).values
    runtime = params[Runtime]
    return digest(code, settings, input_revisions(params[Baselines], root), runtime.device, runtime.precision)


def code_stamp(stage: str, modules: list[Module], params: Params, root: Path) -> bytes:
    settings: Json = {}
    if stage == "baselines":
        settings |= input_revisions(params[Baselines], root)
    if stage == "report":
        settings["training"] = _training(params, root)
    return as_bytes({module.name: module.checksum for module in modules} | settings)


def write_stamps(params: Params, workspace: Workspace) -> None:
    with new_folder(workspace.features / "stamps") as folder:
        for stage, modules in code_by_stage(params).items():
            write_bytes(folder / f"{stage}.code", code_stamp(stage, modules, params, workspace.root))
        for stage, revisions in local_weights(params, workspace.root).items():
            write_bytes(folder / f"{stage}.weights", as_bytes(revisions))
        if stages := read_stages(workspace.home, params):
            asked = {name: stage.params for name, stage in stages.items()}
            write_json(folder / Path(ASKED).name, {"stages": asked})
