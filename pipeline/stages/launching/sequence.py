"""Running stages: one as DVC starts it, or several in this process."""

import atexit
import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pipeline.config.params import Params
from pipeline.messages.errors import without_traceback
from pipeline.provenance.costs import write_cost
from pipeline.provenance.receipts import (
    EXTRACTION,
    content_hash,
    read_stamps,
    require_finished,
    write_receipt,
    write_reported,
)
from pipeline.schema.provenance import Provenance
from pipeline.stages.launching.fixed_input import extract_fixed_input
from pipeline.stages.launching.stamps import read_stages
from pipeline.storage.files import temporary_folder
from pipeline.storage.workspace import Workspace

ALL = ("ingest", "split", *EXTRACTION)


def run_and_sign(name: str, run: Callable[[Params, Workspace], Any], params: Params, workspace: Workspace) -> None:
    """Runs a stage. One that extracts then runs on the fixed input too, by which a checkpoint knows its features."""
    info = run(params, workspace)
    if name in EXTRACTION:
        extract_fixed_input(name, run, params, info, workspace)


def launch(run: Callable[[Params, Workspace], Any], sections: Iterable[str], name: str = "") -> None:
    """Runs a stage as DVC starts it, and leaves a receipt under `name`, which is DVC's name for the stage.

    The stage sees only the sections that it declares, so it cannot depend on a param that DVC does not watch.
    """
    gc.set_threshold(20_000)  # importing the libraries would set off many collections
    atexit.register(gc.freeze)  # or Python spends a second or two on collecting the libraries as it exits
    with without_traceback():
        params = Params.load()
        workspace = Workspace.current()
        workspace.sweep()
        params, stages = params.only(sections), read_stages(workspace.home, params)
        if name not in stages:
            run(params, workspace)
            return
        stamp = read_stamps(workspace.home).get(name) or Provenance()
        built = {path: content_hash(workspace.home / path) for path in stages[name].inputs}
        if name == "report":
            require_finished(workspace.home, [stage for stage in stages if stage != name])
        run_and_sign(name, run, params, workspace)
        if name == "report":
            write_reported(workspace)
        receipt = stamp.model_copy(update={"inputs": stamp.inputs | built, "params": stages[name].params})
        write_receipt(workspace.home, name, receipt)
        write_cost(workspace, name, receipt)


def run_stages(names: tuple[str, ...], params: Params, workspace: Workspace) -> None:
    for name in names:
        stage = import_module(f"pipeline.stages.{name}")
        stage.run(params.only(stage.SECTIONS), workspace)


def sections() -> set[str]:
    """Returns the sections of the params that features and folds depend on."""
    return {section for name in ALL for section in import_module(f"pipeline.stages.{name}").SECTIONS}


@contextmanager
def scratch_features(params: Params, workspace: Workspace) -> Iterator[Workspace]:
    """Yields a workspace with the features for these params, in a folder that cluster workers can see too."""
    workspace.sweep()
    with temporary_folder(workspace.cache_folder / "scratch" / "features") as folder:
        scratch = workspace.writing_to(folder)
        run_stages(ALL, params, scratch)
        yield scratch
