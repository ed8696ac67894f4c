"""What a user put somewhere stays there, and no report takes the place of one on something else."""

import json

import pytest

from pipeline.messages.errors import DeadpanError
from pipeline.schema.report_data import RunSummary
from pipeline.studies import side_reports
from pipeline.studies.study import study
from tests.support import invoke, table_rows, write_table

STUDY = "title: Mine\nvariants:\n  brief: {train.epochs: 1}\n"


def deadpan(*arguments):
    invoke(list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def small(project):
    (project.folder / "mine.yaml").write_text(STUDY)
    return project.with_table(table_rows(16)).set({"models": ["lmf"], "split.folds": 2}).build()


def test_a_rerun_keeps_what_the_user_added_or_edited(small, capsys):
    paper = small.reports / "paper"
    mine = [
        paper / "main.tex",
        paper / "figures" / "a.pdf",
        small.reports / "plots" / "mine.svg",
        paper / "results.tex",
    ]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    small.build()
    assert [path.read_text() for path in mine] == ["mine"] * 4
    small.set({"models": ["tfn"]}).build()
    assert [path.read_text() for path in [*mine[:3], paper / "results.yours.tex"]] == ["mine"] * 4
    assert "TFN" in small.report("paper/results.tex") and "Yours is now results.yours.tex" in capsys.readouterr().err
    assert list(paper.glob("tfn-*")) and not list(paper.glob("lmf-*"))


def test_studies_of_different_datasets_or_protocols_keep_their_own_files(small):
    write_table(small.raw / "second" / "s.csv", table_rows(18, speaker=lambda n: n % 4 + 1))
    for settings in ([], ["data.name=second"], ["data.name=second", "split.protocol=grouped"], ["train.seeds=[1]"]):
        study("mine.yaml", settings)
    pages = {path.stem: path.read_text() for path in (small.reports / "studies").glob("*.md")}
    assert sorted(pages) == ["mine", "mine-second", "mine-second-2"]
    assert "on own" in pages["mine"] and "train.seeds" in pages["mine"] and "by speaker" in pages["mine-second-2"]
    assert "(mine-second.svg)" in pages["mine-second"]


def other(project, path, count):
    table = write_table(project.folder / path, table_rows(count, text=lambda n: f"other {n}", id=lambda n: f"o{n}"))
    deadpan("evaluate", path, "--json")
    return table


def test_evaluations_whose_files_share_a_stem_keep_their_own_files(small):
    for path, count in (("a/test.csv", 4), ("b/test.csv", 6), ("a/test.csv", 8)):
        other(small, path, count)
    stored = {path.stem: json.loads(path.read_text()) for path in (small.reports / "evaluations").glob("*.json")}
    assert {name: own["audit"]["samples"] for name, own in stored.items()} == {"test": 8, "test-b": 6}


def test_explain_replaces_only_its_own_page(small):
    page = small.folder / "notes.html"
    page.write_text("<p>mine</p>")
    for taken in (page, small.reports / "index.html"):
        with pytest.raises(DeadpanError, match="exists, and `deadpan explain` did not write it"):
            deadpan("explain", "s0", "-o", taken)
    assert page.read_text() == "<p>mine</p>"
    for id_ in ("s0", "s1"):
        deadpan("explain", id_, "-o", "page.html")
        assert f"{id_} of own" in (small.folder / "page.html").read_text()


def outdated(project):
    dataset = RunSummary.model_validate(project.report("answers.json")).dataset
    return list(side_reports.outdated(project.reports, project.params, dataset))


def test_studies_and_evaluations_go_stale_with_what_they_were_made_with(small, monkeypatch):
    study("mine.yaml", ["train.patience=2"])
    table = other(small, "a/test.csv", 4)
    assert outdated(small.set({"runtime.workers": 2, "cuci.width": 4}).set({"runtime.workers": 1})) == []
    of_study, of_evaluation = outdated(small.set({"lmf.rank": 2}))
    assert "studies/mine.md was made before the param lmf.rank (4, now 2) changed" in of_study
    assert "deadpan study mine.yaml -S train.patience=2" in of_study and "deadpan evaluate a/test.csv" in of_evaluation
    assert outdated(small.set({"data.name": "second"})) == []  # they are then on another dataset than the report
    small.set({"lmf.rank": 4, "data.name": "own"})
    with monkeypatch.context() as patch:
        patch.setattr(side_reports, "FINE_TUNING", "pipeline.training.refit")  # as if that code had been edited
        assert ["before the code in " in line for line in outdated(small)] == [True, True]
    table.write_text(table.read_text().replace("other 0", "changed"))
    assert ["before a/test.csv changed" in line for line in outdated(small)] == [True]
    assert "before the dataset changed" in outdated(small.with_table(table_rows(18)).build())[0]
