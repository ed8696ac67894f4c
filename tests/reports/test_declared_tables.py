"""`deadpan paper` and `deadpan cases`"""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from pipeline.commands.cases import command as cases
from pipeline.commands.evaluate import evaluate
from pipeline.commands.paper import command as paper
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import Figure, WithMath
from pipeline.reports.drawing import panels
from pipeline.reports.latex import escape_latex
from pipeline.reports.paper import figure_files
from pipeline.studies.study import study
from tests.support import COMMIT, ROOT, Project, table_rows, write_table

pytestmark = pytest.mark.draws

WRONG = {"s0": 0.9, "s2": 0.6}  # the outside system's only errors, with its probability of sarcasm
DECLARED = r"""
main:
  caption: 50% of R&D, with λ and $\alpha_{1}$ for \$5.
  columns: {First: ., "Second, $k=2$": copy}
  metrics: {f1_weighted: $F_1$, auc: AUC, ece: ECE}
  rows:
    Others:
    - {system: majority, name: "[Constant]_1", cite: "a_1,b"}
    - theirs
    Ours:
    - {system: lmf, name: 'LMF, $\lambda = 0$'}
  reference: majority
  parameters: true
  spread: interval
everything:
"""


@pytest.fixture(scope="module")
def reported(tmp_path_factory, tiny):
    project = Project(tmp_path_factory.mktemp("reported"), tiny)
    rows = table_rows(24, text=lambda n: f"100% of line_{n} & #{n}", context="Before $5 | {this}")
    answers = [{"id": row["id"], "p_1": WRONG.get(row["id"], 0.3 + 0.4 * row["label"])} for row in rows]
    write_table(project.folder / "theirs.csv", answers)
    project.set({"models": ["lmf"], "split.folds": 2, "train.seeds": [0, 1], "baselines.predictions": ["theirs.csv"]})
    project.with_table(rows).build()
    shutil.copytree(project.reports, project.folder / "copy")
    return project


@pytest.fixture
def declare(reported, tmp_path, monkeypatch):
    monkeypatch.chdir(reported.folder)

    def run(text):
        (tmp_path / "paper.yaml").write_text(text)
        paper(tmp_path / "paper.yaml", tmp_path)

    return run


def test_a_declared_table_has_the_reports_numbers_and_compiles(reported, declare, tmp_path):
    declare(DECLARED)
    table = pd.read_csv(tmp_path / "main.csv", index_col=["column", "system", "metric"])
    details = reported.report("details.json")
    for (_, system, metric), row in table.iterrows():
        if metric != "ece":
            assert [row["mean"], row.low, row.high] == details["systems"][system]["overall"][metric]
    ece = table.loc[("First", "lmf", "ece"), ["mean", "sd", "low", "high"]]
    assert ece.to_dict() == details["systems"]["lmf"]["calibration"]["scores"]["ece"] and ece.low < ece.high
    assert details["systems"]["probe_text"]["calibration"]["scores"]["brier"]["high"] > 0
    assert len(table) == 18 and table.p_holm["First", "theirs", "f1_weighted"] < 0.05
    assert table.parameters["First", "lmf", "auc"] == details["parameters"]["lmf"] > 0
    text = (tmp_path / "main.tex").read_text()
    assert r"\label{tab:main}" in text and r"LMF, $\lambda = 0$ &" in text and r"theirs$^{\dagger}$" in text
    assert set(pd.read_csv(tmp_path / "everything.csv").system) == set(details["systems"])
    if not shutil.which("pdflatex"):
        pytest.skip("needs LaTeX with booktabs")
    cases(["s0"], [], [], 3, False, tmp_path / "cases.tex")
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    body = r"\input{main}\input{everything}\input{cases}\includegraphics{main.pdf}"
    body += r"\end{document}"
    (tmp_path / "all.tex").write_text(start + body)
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]


def test_a_test_against_the_strongest_baseline_is_the_reports_own(reported, declare, tmp_path):
    details = reported.report("details.json")
    declare(f"t: {{rows: [lmf, {details['strongest_baseline']}], reference: {details['strongest_baseline']}}}")
    assert pd.read_csv(tmp_path / "t.csv").p_holm[0] == pytest.approx(details["verdict"]["lmf"]["p"], abs=0.02)


def test_an_evaluation_takes_outside_tables_and_is_a_source(reported, declare, tmp_path):
    rows = table_rows(8, text=lambda n: f"never heard before {'stuvwxyz'[n] * 5}")
    write_table(tmp_path / "other" / "samples.csv", rows)
    answers = [{"id": row["id"], "prediction": row["label"] if row["id"] != "s0" else 1} for row in rows]
    table = write_table(tmp_path / "rival.csv", answers)
    evaluate(tmp_path / "other", "auto", Reading(), None, False, [table], False)
    declare("t: {columns: {Here: ., There: reports/evaluations/other.json}, rows: [lmf, rival], metrics: accuracy}")
    scores = pd.read_csv(tmp_path / "t.csv", index_col=["column", "system"])["mean"]
    assert scores["There", "rival"] == 87.5 and set(scores["Here"].index) == {"lmf"}


def test_a_studys_rows_come_from_what_git_holds(reported, declare, tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text("title: S\nvariants:\n  rank 1: {lmf.rank: 1}\n  probe: {models: [probe_text]}")
    study(str(tmp_path / "s.yaml"), [])
    own = pd.read_csv(reported.reports / "studies/s.csv", index_col=["variant", "metric"])
    shutil.copytree(reported.reports, tmp_path / "repo" / "reports")
    shutil.copy(ROOT / ".gitignore", tmp_path / "repo")
    commands = f"git init -q && git add . && {COMMIT} && git branch theirs && git clone -q . ../clone"
    subprocess.run(commands, shell=True, check=True, cwd=tmp_path / "repo")
    monkeypatch.chdir(tmp_path / "clone")
    held = {path.as_posix() for path in Path("reports").rglob("*.*") if "evaluations" not in path.parts}
    names = ["summary.md", "metrics.json", "answers.json", "studies/s.md", "studies/s.json"]
    assert held == {f"reports/{name}" for name in names}
    for source in ("reports/studies/s.json", "origin/theirs:reports/studies/s.json"):
        declare(f"t: {{columns: {{S: '{source}'}}, metrics: [f1_weighted, auc_matched, brier], reference: full model}}")
        table = pd.read_csv(tmp_path / "t.csv", index_col=["variant", "metric"]).drop("brier", level="metric")
        numbers = ["mean", "sd", "low", "high", "difference_low", "p_holm"]
        assert len(table) == 6 and table[numbers].equals(own.loc[table.index, numbers])
    with pytest.raises(DeadpanError, match="no source has the variant 'rank 2' of lmf"):
        declare("t: {rows: [{system: lmf, variant: rank 2, from: reports/studies/s.json}]}")


def test_caveats_are_warnings_and_comments_and_not_in_the_caption(demo, tmp_path, capsys):
    (tmp_path / "paper.yaml").write_text("t: {caption: Mine.}")
    paper(tmp_path / "paper.yaml", tmp_path)
    assert "warning: t.tex: This dataset is synthetic" in capsys.readouterr().err
    for path in [tmp_path / "t.tex", *demo.reports.glob("paper/*.tex")]:
        comments, table = path.read_text().split("\\begin{table", 1)
        assert comments.startswith("% Caveat: This dataset is synthetic") and "synthetic" not in table


def test_a_git_revision_is_a_source(reported, declare, tmp_path, monkeypatch):
    shutil.copytree(reported.reports, tmp_path / "repo" / "reports")
    monkeypatch.chdir(tmp_path / "repo")
    commands = f"git init -q && git add . && {COMMIT} && git tag first && git rm -rq reports"
    subprocess.run(commands, shell=True, check=True)
    declare("t: {columns: {Then: first}, rows: [theirs], metrics: accuracy}")
    assert pd.read_csv(tmp_path / "t.csv")["mean"][0] == pytest.approx(100 * 22 / 24, abs=0.01)
    with pytest.raises(DeadpanError, match="second is no path, and no git revision"):
        declare("t: {columns: {Then: second}}")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("{rows: [lmff]}", "no source has the system lmff. Choose from lmf"),
        ("{metrics: [f1]}", "f1 is no metric"),
        ("{metrics: [accuracy, mae]}", "no row has the metric mae"),
        ("{rows: [lmf], reference: majority}", "fits 0 rows"),
        ("{rows: [{system: lmf, name: $x}]}", r"rows\.1\.name.*not closed"),
        ("{caption: '$x^{2$'}", "pair its braces"),
        ("{row: [lmf]}", "t.row is unknown"),
    ],
)
def test_a_faulty_declaration_writes_nothing(declare, tmp_path, table, message):
    with pytest.raises(DeadpanError, match=message):
        declare(f"fine:\nt: {table}")
    assert not list(tmp_path.glob("*.tex"))


def test_a_users_file_is_kept(declare, tmp_path):
    (tmp_path / "main.tex").write_text("my paper")
    with pytest.raises(DeadpanError, match="deadpan did not write"):
        declare("main: {rows: [lmf]}")
    assert (tmp_path / "main.tex").read_text() == "my paper"
    declare("t: {rows: [lmf]}")
    (tmp_path / "t.tex").write_text("edited")
    declare("t: {rows: [theirs]}")
    assert (tmp_path / "t.yours.tex").read_text() == "edited" and "theirs" in (tmp_path / "t.tex").read_text()


def test_only_math_is_left_unescaped():
    assert escape_latex(WithMath(r"a_b & $x_1 + β$ \$ Δ")) == r"a\_b \& $x_1 + \beta $ \$ $\Delta$"


def test_cases_are_chosen_by_the_rule_in_the_caption(reported, tmp_path, monkeypatch):
    monkeypatch.chdir(reported.folder)
    predictions = pd.read_csv(reported.reports / "predictions.csv").query("model == 'majority'").set_index("id")
    assert set(predictions.prediction) == {0}
    cases([], ["theirs", "majority"], [], 5, True, tmp_path / "cases.tex")
    table = pd.read_csv(tmp_path / "cases.csv")
    assert table.Id.tolist() == ["s0", "s2"] and set(table.theirs) == {"sarcastic"} != set(table.Label)
    assert "the 2 test samples" in Path(tmp_path / "cases.tex").read_text()
    assert "reverse holds for 12 of all 24" in (tmp_path / "cases.tex").read_text()
    with pytest.raises(DeadpanError, match="no labelled test sample has the id s99"):
        cases(["s99"], [], [], 3, False, tmp_path / "cases.tex")


def test_a_figure_for_a_paper_has_no_title_and_the_reports_keeps_it():
    plain, titled = (Figure("", panels(1)[0]) for _ in range(2))
    titled.drawing.suptitle("Ablations")
    assert figure_files("a", titled)["a.png"] == figure_files("a", plain)["a.png"]
    assert "Ablations" in titled.svg
