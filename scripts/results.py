"""Reruns the runs of scripts/results.yaml and rewrites their tables in the manual: python -m scripts.results [TABLE...]

A page has a table between the lines `<!-- table: NAME -->` and `<!-- end -->`. A table whose data is not under raw/
stays as it is. Features and folds come from the project's cache, and its own runs/ and reports/ are not touched.
"""

import json
import os
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import pipeline
from pipeline.commands.preset import read_preset
from pipeline.config.params import Params, flatten, read_yaml, validated, with_defaults
from pipeline.config.section import Section
from pipeline.messages.errors import DeadpanError, warn, without_traceback
from pipeline.reports.declared.sources import Source, read_source
from pipeline.reports.declared.table_file import DeclaredTable, declared_tables
from pipeline.reports.declared.tables import fill
from pipeline.reports.document import to_markdown
from pipeline.reports.results_table import as_table
from pipeline.runtime.devices import choose
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages import baselines, report, train
from pipeline.stages.launching.preflight import check_params
from pipeline.stages.launching.sequence import ALL, run_and_sign
from pipeline.storage.files import write_text
from pipeline.storage.workspace import Workspace
from pipeline.studies.declaration import find
from pipeline.studies.study import study

DECLARATION = Path(__file__).with_name("results.yaml")
PAGES = (Path("README.md"), Path("docs/results.md"))


class Run(Section):
    params: dict[str, Any]
    preset: str | None = None
    study: str | None = None
    transfer: bool = False  # of a study


class Declaration(Section):
    every_run: dict[str, Any]
    runs: dict[str, Run]
    tables: dict[str, Any]

    def params_of(self, name: str) -> Params:
        run = self.runs[name]
        return preset_params(run.preset).overridden(self.every_run | run.params)


def preset_params(preset: str | None) -> Params:
    """Returns the shipped params, with those of a preset."""
    return Params(with_defaults({})).overridden(flatten(read_preset(preset).params) if preset else {})


def runs_of(table: DeclaredTable) -> list[str]:
    named = [table.source_of(row, column) for row in table.rows for column in table.columns]
    return list(dict.fromkeys(filter(None, [*table.columns.values(), *named])))


def _lacking(params: Params, root: Path) -> list[str]:
    """Names the folders and files of a run that are absent."""
    data = params.values["data"]
    folders = [data["name"], data["folds_from"], *({data["valence"]} - {"own", "none"})]
    paths = [*(f"raw/{folder}" for folder in folders if folder), *params.values["baselines"]["predictions"]]
    return [path for path in paths if not (root / path).exists()]


def new_workspace(name: str, params: Params, project: Workspace) -> Workspace:
    """Returns an empty workspace with these params, which has the project's data and cache."""
    home = project.cache_folder / "results" / name
    shutil.rmtree(home, ignore_errors=True)
    write_text(home / "params.yaml", json.dumps(params.values))
    return project.writing_to(home)


def build(params: Params, workspace: Workspace) -> None:
    """Runs every stage, without DVC."""
    for name in ALL:
        stage = import_module(f"pipeline.stages.{name}")
        run_and_sign(name, stage.run, params.only(stage.SECTIONS), workspace)
    for model in params.models:
        train.run(model, params, workspace)
    baselines.run(params, workspace)
    report.run(params, workspace)


def _rerun(name: str, run: Run, params: Params, project: Workspace) -> Source:
    workspace = new_workspace(name, params, project)
    if not run.study:
        build(params, workspace)
        return read_source(str(workspace.home))
    path = find(run.study).absolute()
    with chdir(workspace.home):
        study(str(path), [], transfer=run.transfer)
    (written,) = (workspace.reports / "studies").glob("*.json")
    return read_source(str(written))


def _markdown(table: DeclaredTable, read: Any, name: str, precision: str) -> str:
    filled, _ = fill(table, read, f"{DECLARATION.name}: {name}")
    if table.spread != "interval":
        brief = [
            {own: score.model_copy(update={"low": None}) for own, score in row.scores.items()} for row in filled.rows
        ]
        filled = replace(filled, rows=[replace(row, scores=own) for row, own in zip(filled.rows, brief, strict=True)])
    _, _, text = to_markdown("", [as_table(filled)]).partition("\n\n")
    return f"{text}\nComputed by release {pipeline.__version__} in {precision}.\n"


def main(wanted: list[str], declaration: Path = DECLARATION) -> None:
    declared = validated(Declaration, read_yaml(declaration), "", str(declaration))
    tables = declared_tables(declared.tables, declaration)
    if unknown := set(wanted) - tables.keys():
        raise DeadpanError(f"{declaration} has no table {min(unknown)}. Choose from {', '.join(tables)}.")
    project = Workspace.current()
    os.environ["DVC_ROOT"] = str(project.root)  # a study finds the data and the cache by it
    params = {name: declared.params_of(name) for name in declared.runs}
    for own in params.values():
        check_params(own)
    read = cache(lambda name: _rerun(name, declared.runs[name], params[name], project))
    for name in wanted or tables:
        runs = runs_of(tables[name])
        if lacking := sorted({path for run in runs for path in _lacking(params[run], project.root)}):
            warn(f"the table {name} stays as it is, for lack of {', '.join(lacking)}. `deadpan get` lists the corpora.")
            continue
        precisions = " and ".join(sorted({choose(params[run][Runtime])[1] for run in runs}))
        text = _markdown(tables[name], read, name, precisions)
        for page in PAGES:
            before, start, rest = page.read_text(encoding="utf-8").partition(f"<!-- table: {name} -->\n")
            if start:
                write_text(page, before + start + text + rest[rest.index("<!-- end -->") :])
                print(f"Rewrote the table {name} in {page}.")


if __name__ == "__main__":
    with without_traceback():
        main(sys.argv[1:])
