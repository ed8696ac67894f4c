"""The pack that comes with deadpan: where it is used, how it is made, and what it answers."""

import json
import shutil

import pytest

from pipeline import starter
from pipeline.api import Predictor
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.read_options import Reading
from pipeline.inference.packs.opening import open_pack
from pipeline.messages.errors import DeadpanError
from pipeline.splits.seen import training_marks
from scripts import starter as script
from scripts.results import preset_params
from tests import zoo
from tests.support import DEMO, ROOT, invoke, table_rows, write_table
from tests.tiny_encoders import pretrained

SHIPPED = starter.FOLDER
SARCASTIC = "Oh, wonderful. Another three-hour meeting, just what I was hoping for."
PLAIN = "The meeting starts at three, in the room next to the kitchen."


@pytest.fixture(scope="module")
def tiny_starter(tmp_path_factory):
    """A starter model that the script has made from a tiny decoder and 24 lines."""
    home = tmp_path_factory.mktemp("starter")
    rows = table_rows(24, text=lambda n: f"The {('fox', 'dog')[n % 2]} broke it {n} times", context=lambda n: f"No {n}")
    write_table(home / "raw" / "written" / "lines.csv", rows)
    decoder = str(zoo.save("llama", home))
    small = {"text.turn_encoder": decoder, "text.dialogue_encoder": decoder, "text.turn_layers": [1, 2]}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        params = preset_params("starter").overridden(small | {"runtime.workers": 1, "runtime.precision": "fp32"})
        patch.chdir(home)
        script.main(params.overridden({"report.resamples": 200}), home / "pack")
    shutil.copytree(home / "features/.cache/results/starter/pack/encoders", home / "pack" / "encoders")
    return home / "pack"


@pytest.fixture
def small(tiny_starter, monkeypatch):
    monkeypatch.setattr(starter, "FOLDER", tiny_starter)


def answer_of(*arguments):
    result = invoke(["predict", "--json", *arguments], catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_shipped_pack_is_whole_and_small_and_has_learned_todays_corpus_and_nothing_else():
    pack = open_pack("starter", trusted=False)
    corpus, _ = read_dataset(ROOT / "raw" / "written", "auto", "sarcasm", "none", Reading(), False)
    assert pack.info.trained_on == training_marks(corpus.samples) and not pack.info.pre_trained_on
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*") if file.is_file()) < 10e6


def test_the_shipped_pack_has_the_settings_of_its_preset(monkeypatch):
    monkeypatch.chdir(ROOT)
    params = preset_params("starter").values
    (ensemble,) = Predictor.from_pretrained("starter").ensembles.values()
    assert ensemble.info.config == params["linear"] and ensemble.info.features.params["text"] == params["text"]


@pytest.mark.e2e
def test_the_shipped_pack_tells_a_sarcastic_line_from_a_plain_one(tmp_path, monkeypatch):
    pretrained("HuggingFaceTB/SmolLM2-1.7B-Instruct")
    monkeypatch.chdir(tmp_path)
    sarcastic, plain = (answer_of("--text", line)["models"]["linear"] for line in (SARCASTIC, PLAIN))
    assert sarcastic["probabilities"]["1"] > 0.55 and plain["probabilities"]["1"] < 0.25


def test_outside_a_project_predict_uses_it_and_says_what_it_is(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = answer_of("--text", "The dog")
    assert list(answer["models"]) == ["linear"] and starter.NOTICE in answer["warnings"]
    assert answer == answer_of("--text", "The dog", "--from", "starter")
    assert not list(tmp_path.iterdir())


def test_a_project_uses_it_only_when_asked(small, project):
    with pytest.raises(DeadpanError, match=r"no trained model.*starter"):
        answer_of("--text", "The dog")
    (project.folder / "starter").mkdir()  # which is no pack
    assert list(answer_of("--text", "The dog", "--from", "starter")["models"]) == ["linear"]


def test_it_hears_a_clip_through_whisper(small, project):
    pretrained("openai/whisper-base")
    answer = answer_of(str(min(DEMO.rglob("*.mp4"))), "--from", "starter")
    assert (
        answer["transcribed"] and answer["models"] == answer_of("--text", answer["text"], "--from", "starter")["models"]
    )


def test_as_a_baseline_it_answers_as_predict_does(small, project):
    rows = table_rows(20, context=lambda n: f"turn {n}")
    project.with_table(rows).set({"models": ["lmf"], "baselines.starter": True, "runtime.precision": "fp32"}).build()
    table = [line.split(",") for line in project.report("predictions.csv").splitlines() if line.startswith("starter,")]
    in_report = {cells[3]: float(cells[-1]) for cells in table}
    asked = Predictor.from_pretrained("starter").predict_many([{"text": row["text"]} for row in rows])
    expected = {row["id"]: own.models["linear"].probabilities["1"] for row, own in zip(rows, asked, strict=True)}
    assert in_report == pytest.approx(expected, abs=1e-3) and len(set(in_report.values())) > 5
    assert "| Starter" in project.report("summary.md")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"text": lambda n: f"The {('fox', 'dog')[n % 2]} broke it {n} times"}, "has learned from 20 of the test"),
        ({"mood": lambda n: "ab"[n % 2]}, "the task is mood"),
    ],
)
def test_as_a_baseline_it_refuses_its_own_lines_and_other_tasks(small, project, columns, cause):
    task = "mood" if "mood" in columns else "sarcasm"
    project.with_table(table_rows(20, **columns)).set({"models": ["lmf"], "baselines.starter": True, "data.task": task})
    with pytest.raises(DeadpanError, match=cause):
        project.build()
