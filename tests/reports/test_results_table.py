"""The table of scores in each of its formats, and the references."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import models
from pipeline.commands.paper import command as paper
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import write_reported
from pipeline.reports.document import Table
from pipeline.reports.latex import plain_table
from pipeline.reports.references import ENTRIES, bibliography
from pipeline.reports.results_table import Column, ResultsTable, Row, as_latex
from pipeline.schema.report_scores import Score
from pipeline.stages.launching.stamps import write_stamps
from pipeline.studies.stale_tables import outdated_tables
from pipeline.studies.study import study
from tests.support import DEFAULTS, ROOT, Project, invoke, table_rows, write_table

ODD = '[1] *50% R&D_x #2 $y$ {z} \\input{nothing} ~^ <a|b> -- "é" !`'


@pytest.fixture(scope="module")
def seeded(tmp_path_factory, tiny):
    project = Project(tmp_path_factory.mktemp("seeded"), tiny)
    project.with_table(table_rows(30, show=lambda n: [ODD, "=plain"][n % 3 == 0]))
    return project.set({"models": ["lmf", "tfn"], "split.folds": 2, "train.seeds": [0, 1, 2], "train.lr": 0.02}).build()


def test_the_results_table_has_the_mean_and_sd_of_the_seeds(seeded):
    rows = pd.read_csv(seeded.reports / "predictions.csv").query("model == 'lmf'")
    by_fold = rows.groupby(["seed", "fold"]).apply(lambda g: 100 * f1_score(g.label, g.prediction, average="weighted"))
    by_seed = by_fold.groupby("seed").mean()
    table = pd.read_csv(seeded.reports / "paper/results.csv", index_col=["system", "metric"])
    assert by_seed.std() > 0 and np.isnan(table.sd["chance", "f1_weighted"])
    mean, sd = table.loc[("lmf", "f1_weighted"), ["mean", "sd"]]
    assert [mean, sd] == pytest.approx([by_seed.mean(), by_seed.std()], abs=0.006)
    assert re.search(rf"LMF & \$(\\mathbf{{)?{mean:.1f}}}? \\pm {sd:.1f}", seeded.report("paper/results.tex"))
    assert f"| LMF | {table['mean']['lmf', 'accuracy']:.1f} ± {table.sd['lmf', 'accuracy']:.1f} (" in seeded.report(
        "summary.md"
    )
    assert f"Weighted F1 is {mean:.1f} ± {sd:.1f}, against" in seeded.report("summary.md")
    assert all("±" in seeded.report(f"paper/{name}.csv") for name in ("by-show", "by-class", "calibration"))
    assert "'=plain" in seeded.report("paper/by-show.csv")


def test_the_best_is_bold_and_marks_follow_p():
    mae, acc2 = Column("mae"), Column("acc2")
    rows = [
        Row("a", "a", {mae: Score(mean=0.5, sd=0.01, p_holm=0.004), acc2: Score(mean=70, sd=1)}),
        Row("b", "b", {mae: Score(mean=0.9, p_holm=0.05), acc2: Score(mean=80)}),
        Row("c", "c", {mae: Score(mean=0.5)}),
    ]
    text = as_latex(ResultsTable(rows, [mae, acc2], reference="c"), "", "")
    assert r"a & $\mathbf{0.500} \pm 0.010^{**}$ & $70.0 \pm 1.0$ \\" in text
    assert r"b & $0.900$ & $\mathbf{80.0}$ \\" in text and r"c & $\mathbf{0.500}$ & -- \\" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX with booktabs")
def test_every_table_and_figure_compiles(seeded, tmp_path, monkeypatch):
    monkeypatch.chdir(seeded.folder)
    Path("odd.yaml").write_text(f"title: '{ODD}'\nvariants:\n  '{ODD}': {{train.epochs: 1}}\n")
    study("odd.yaml", ["train.seeds=[0,1]"])
    tables, figures = (sorted(seeded.reports.rglob(f"*.{suffix}")) for suffix in ("tex", "pdf"))
    assert {"results", "by-show", "paired-tests", "odd"} <= {path.stem for path in tables}
    assert all(path.with_suffix(".csv").exists() for path in tables)
    assert all(Image.open(path.with_suffix(".png")).width > 500 for path in figures)
    assert len(figures) == seeded.report("index.html").count("<svg") + 1
    body = [path.read_text() + r"\clearpage" for path in tables] + [plain_table(ODD, Table([ODD], [[ODD], [ODD]]))]
    body += [rf"\noindent\includegraphics[width=5cm]{{{path}}}\clearpage" for path in figures]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([start, *body, r"\end{document}"]))
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    assert not re.search(rb"Overfull \\hbox \(\d{3}", done.stdout)  # the table of folds is far wider than a page


def test_every_table_says_that_a_model_was_pretrained(project):
    write_table(
        project.raw / "first" / "s.csv", table_rows(16, text=lambda n: f"other words {n}", id=lambda n: f"o{n}")
    )
    project.with_table(table_rows(16)).set({"models": ["lmf"], "split.folds": 2, "data.name": "first"}).build()
    shutil.copytree(project.workspace.runs, project.folder / "pre")
    project.set({"data.name": "own", "train.init_from": "pre"}).build()
    Path("s.yaml").write_text("title: S\nvariants:\n  from scratch: {train.init_from: null}")
    study("s.yaml", [])
    Path("paper.yaml").write_text("t: {rows: [lmf, majority]}")
    paper()
    write_table(Path("new.csv"), table_rows(6, text=lambda n: f"new words {n}", id=lambda n: f"n{n}"))
    assert invoke(["evaluate", "new.csv"]).exit_code == 0
    for file in (
        "evaluations/new.md",
        "summary.md",
        "index.html",
        "studies/s.md",
        "paper/results.csv",
        "studies/s.csv",
        "tables/t.csv",
    ):
        assert "pre-trained on " in project.report(file), file
    for file in ("paper/results.tex", "evaluations/new-results.tex", "studies/s.tex", "tables/t.tex"):
        assert project.report(file).count(r"LMF$^{\ddagger}$ &") == 1 and "$Pre-trained on " in project.report(file)


def test_a_report_a_study_and_an_evaluation_share_a_table_only_if_they_share_their_code(project):
    project.with_table(table_rows(16)).set({"models": ["lmf"], "split.folds": 2}).build()
    shutil.copy(ROOT / "dvc.yaml", project.folder)
    write_stamps(project.params, project.workspace)
    write_reported(project.workspace)
    shutil.rmtree(project.features / "stamps")
    Path("s.yaml").write_text("title: S\nvariants:\n  probe: {models: [probe_text]}")
    study("s.yaml", [])
    write_table(Path("other.csv"), table_rows(6, text=lambda n: f"new words {n}", id=lambda n: f"o{n}"))
    assert invoke(["evaluate", "other.csv"]).exit_code == 0
    sources = [Path("reports/studies/s.json"), Path("reports/evaluations/other.json")]
    Path("paper.yaml").write_text(
        f"t: {{rows: [lmf, probe_text], columns: {{A: ., B: {sources[0]}, C: {sources[1]}}}}}"
    )
    paper()
    assert "code" not in project.report("tables/t.tex") and not list(outdated_tables(project.reports, {}))
    for source in sources:
        stored = source.read_text()
        source.write_text(re.sub(r'("models/lmf/model.py": ")\w+', r"\g<1>0", stored))
        with pytest.raises(DeadpanError, match=r"differ in the code in models/lmf/model\.py"):
            paper()
        assert f"before {source} changed" in next(outdated_tables(project.reports, {}))
        source.write_text(stored)


def test_the_references_are_those_of_what_a_run_used(seeded):
    text = seeded.report("paper/deadpan.bib")
    assert re.findall(r"@\w+\{(\w+),", text) == ["zadeh2017tfn", "liu2018lmf"]
    assert "% Add your own entry for: data table own sarcasm" in text
    named = [value for section in ("text", "audio", "vision") for value in DEFAULTS.values[section].values()]
    shipped = [f"encoder {value}" for value in named if "/" in str(value)]
    shipped += [f"model {name}" for name in models.names() if name not in ("finetuned", "linear")]
    assert len(shipped) > 20 and "Add your own" not in bibliography(shipped)
    of_data = bibliography(["data mustard mine sentiment", "encoder FacebookAI/xlm-roberta-base"])
    assert re.findall(r"@\w+\{(\w+),", of_data) == ["chauhan2020sentiment", "castro2019mustard"]


@pytest.mark.skipif(not shutil.which("bibtex"), reason="needs LaTeX with BibTeX")
def test_bibtex_reads_every_entry(tmp_path):
    shutil.copy(ENTRIES, tmp_path / "all.bib")
    (tmp_path / "all.aux").write_text("\\citation{*}\n\\bibstyle{plain}\n\\bibdata{all}\n")
    done = subprocess.run(["bibtex", "all"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stdout, done.stdout
    assert (tmp_path / "all.bbl").read_text().count("\\bibitem") == ENTRIES.read_text().count("@")
