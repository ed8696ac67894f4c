"""The stored reports, and the verdict against outside systems."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pipeline.evaluation.assessment import assess
from pipeline.evaluation.predictions import FoldPredictions, Predictions
from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import to_markdown
from pipeline.reports.figures import overview_chart
from pipeline.reports.report_files import read_evaluation, read_report
from pipeline.reports.summary import full_report
from pipeline.reports.verdict_text import in_plain_words, verdict_blocks
from pipeline.schema.checkpoint import OutsideSystem
from pipeline.schema.sample import Sample
from pipeline.storage.files import read_json
from tests.releases import stored
from tests.support import DEFAULTS

RELEASED = stored("release_44fe55a") / "reports"


@pytest.mark.parametrize(("file", "read"), [("details.json", read_report), ("evaluations/other.json", read_evaluation)])
def test_a_released_report_opens_whole(file, read):
    assert read(RELEASED / file).as_json() == read_json(RELEASED / file)


def test_a_damaged_report_is_refused_with_its_key(tmp_path):
    stored = json.loads((RELEASED / "details.json").read_text())
    stored["systems"]["cuci"]["overall"]["auc"] = [50]
    (tmp_path / "details.json").write_text(json.dumps(stored))
    with pytest.raises(DeadpanError, match=r"details\.json is damaged at systems\.cuci\.overall\.auc.*dvc repro"):
        read_report(tmp_path / "details.json")


def test_the_tables_do_not_depend_on_the_order_of_keys(tmp_path):
    stored = json.loads((RELEASED / "details.json").read_text())
    for system in stored["systems"].values():
        system["overall"] = dict(reversed(system["overall"].items()))
    stored["audit"]["weak_alignments"] = [dict(reversed(row.items())) for row in stored["audit"]["weak_alignments"]]
    (tmp_path / "details.json").write_text(json.dumps(stored))
    reordered, released = (full_report(read_report(folder / "details.json")) for folder in (tmp_path, RELEASED))
    assert to_markdown("", reordered) == to_markdown("", released)


def right_in(percent, outside=None):
    labels = np.arange(400) % 2
    predictions = np.where(np.arange(400) % 100 < percent, labels, 1 - labels)
    fold = FoldPredictions([str(n) for n in range(400)], labels, predictions[None])
    return Predictions([fold], [0], [0, 1], outside=outside)


def results_with(others, models=(("cuci", "Mine", 76),)):
    samples = {str(n): Sample(str(n), "a", labels={"sarcasm": n % 2}) for n in range(400)}
    report = DEFAULTS.overridden({"report.resamples": 400})[Report]
    baselines = {"svm_text": replace(right_in(60), trained=False), "speaker_only": right_in(50)}
    titles = {name: title for name, title, _ in models}
    trained = {name: right_in(percent) for name, _, percent in models}
    assessment = assess(trained, titles, baselines | others, samples, report)
    return read_evaluation(RELEASED / "evaluations" / "other.json").model_copy(update=dict(assessment))


def test_outside_systems_are_judged_apart_and_change_nothing_else():
    outside = {
        "big": right_in(96, OutsideSystem(title="Big", notes=["Big refused 3 questions."])),
        "equal": right_in(76, OutsideSystem(title="Equal")),
        "small": right_in(56, OutsideSystem(title="Small")),
    }
    alone, results = results_with({}), results_with(outside)
    assert (results.strongest_baseline, results.verdict, results.tests) == ("svm_text", alone.verdict, alone.tests)
    assert in_plain_words(results).text == (
        "Mine beats the baselines. Against outside systems, which may have seen the test lines: "
        "Mine is ahead of Small, but behind Big."
    )
    text = to_markdown("", verdict_blocks(results))
    assert "Mine is behind Big: 76.0 against 96.0, -20.0 (" in text and "cannot be told apart from Equal" in text
    assert "Big refused 3 questions." in text and "utside" not in to_markdown("", verdict_blocks(alone))
    (ax,) = overview_chart(results).drawing.axes
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        *("Models", "Mine", "Outside systems", "Big†", "Equal†", "Small†"),
        *("Baselines", "SVM on text", "Shortcuts", "Speaker alone"),
    ]
    assert [text.get_text() for text in ax.texts] == ["76.0", "96.0", "76.0", "56.0", "60.0", "50.0"]


def test_models_that_stand_alike_share_a_clause():
    outside = {"big": right_in(86, OutsideSystem(title="Big"))}
    results = results_with(outside, [("cuci", "First", 70), ("pcmnet", "Best", 99), ("lmf", "Second", 72)])
    assert in_plain_words(results).text.endswith(": First and Second are behind Big; Best is ahead of Big.")
