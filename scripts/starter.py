"""Trains the starter model on raw/written, and writes it into pipeline/starter: python -m scripts.starter

Features come from the project's cache, and its own runs/ and reports/ are not touched.
"""

import shutil
from pathlib import Path

from pipeline import starter
from pipeline.config.params import Params
from pipeline.inference.packs import INFO_FILE
from pipeline.inference.packs.packing import write_pack
from pipeline.messages.errors import without_traceback
from pipeline.storage.files import read_json, write_json
from pipeline.storage.workspace import Workspace
from scripts.results import build, new_workspace, preset_params


def main(params: Params, target: Path) -> None:
    """Replaces the pack in `target`, but for its card. It leaves the model's code out, since deadpan has that."""
    workspace = new_workspace(starter.NAME, params, Workspace.current())
    build(params, workspace)
    packed = workspace.home / "pack"
    info = write_pack(packed, workspace.home, None, refitted=True)
    shutil.rmtree(target / "runs", ignore_errors=True)
    shutil.copytree(packed / "runs", target / "runs")
    for path in target.glob("runs/*/run.json"):
        write_json(path, read_json(path) | {"title": starter.NAME.title()})
    files = [name for name in info.files if name.startswith("runs/")]
    write_json(target / INFO_FILE, info.model_copy(update={"files": files}).model_dump())
    print(f"Wrote {target}. `python -m scripts.results {starter.NAME}` scores it again.")


if __name__ == "__main__":
    with without_traceback():
        main(preset_params(starter.NAME), starter.FOLDER)
