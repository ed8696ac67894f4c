"""One command reruns the declared runs, and rewrites the manual's tables."""

import json
import re
from pathlib import Path

from pipeline.config.params import read_yaml
from pipeline.reports.declared.table_file import declared_tables
from pipeline.stages.launching.preflight import check_params
from scripts import results
from tests.support import ROOT, table_rows


def test_each_declared_table_has_its_runs_and_its_place(monkeypatch):
    monkeypatch.chdir(ROOT)
    declared = results.Declaration.model_validate(read_yaml(results.DECLARATION))
    tables = declared_tables(declared.tables, results.DECLARATION)
    assert {run for table in tables.values() for run in results.runs_of(table)} == set(declared.runs)
    places = [name for page in results.PAGES for name in re.findall(r"<!-- table: (\w+) -->", page.read_text())]
    assert sorted(places) == sorted(tables)
    for name in declared.runs:
        check_params(declared.params_of(name))


def test_tables_are_rewritten_unless_their_data_is_absent(project, tiny, monkeypatch, capsys):
    monkeypatch.setenv("DVC_ROOT", str(project.folder))
    project.with_table(table_rows(20)).set({"models": ["lmf"], "split.folds": 2}).build()
    Path("mine.yaml").write_text("title: Mine\nvariants:\n  brief: {train.epochs: 1}\n")
    own = {"data.name": "own", "data.modalities": ["text"], "models": ["lmf"], "split.folds": 2}
    runs = {"a": {"params": own}, "b": {"params": own, "study": "mine.yaml"}, "c": {"params": {"data.name": "gone"}}}
    tables = {name: {"columns": {"": name}, "metrics": ["f1_weighted"]} for name in runs}
    Path("runs.yaml").write_text(json.dumps({"every_run": tiny, "runs": runs, "tables": tables}))
    Path("README.md").write_text("".join(f"Text\n<!-- table: {name} -->\nold\n<!-- end -->\n" for name in runs))
    monkeypatch.setattr(results, "PAGES", [Path("README.md")])
    results.main([], Path("runs.yaml"))
    _, first, second, third = Path("README.md").read_text().split("Text\n")
    assert f"| LMF | {project.report('metrics.json')['lmf']['f1_weighted']:.1f} |" in first and "old" not in first
    assert "brief" in second and third == "<!-- table: c -->\nold\n<!-- end -->\n"
    assert "for lack of raw/gone" in capsys.readouterr().err and not (project.reports / "studies").exists()
