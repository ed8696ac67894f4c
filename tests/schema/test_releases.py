"""What each release stored opens whole, and answers as it did. `tests/releases` says what each sample holds."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pandas as pd
import pytest

from pipeline.api import AlignedDataset, Predictor
from pipeline.config.params import Params
from pipeline.inference.ensemble import load_checkpoint
from pipeline.schema.upgrade import upgrade_checkpoint
from pipeline.storage.results import read_results
from pipeline.storage.store import Store
from pipeline.storage.tensors import load_tensors
from tests.conftest import save_no_picture
from tests.networks import batch, network
from tests.releases import stored, unpack
from tests.review.conftest import Page
from tests.support import COMMIT, Project, invoke

pytestmark = pytest.mark.e2e
LAST = "release_419847a"
WHOLE_PROJECTS = ["release_44fe55a", LAST]
WITH_A_PACK = ["release_0_2", "release_0_3", LAST]
RIVALS = ["tfn", "mult", "misa", "hkt", "ps2ri", "dmd", "dlf", "mfmb"]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Returns a function that goes into a fresh copy of `RELEASE` or `RELEASE/FOLDER`, with its clips and encoders."""

    def go(sample):
        release, _, inner = sample.partition("/")
        folder = unpack(release, tmp_path) / inner
        for name in ("raw", "encoders"):
            if not (folder / name).exists():
                shutil.copytree(stored("release_44fe55a") / name, folder / name)
        monkeypatch.chdir(folder)
        return folder

    return go


def deadpan(command):
    result = invoke(command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("sample", ["release_44fe55a", "release_44fe55a/regression", *WITH_A_PACK, f"{LAST}/prosody"])
def test_checkpoints_give_their_stored_outputs(enter, sample):
    old = enter(sample)
    store = Store(old / "features" / "aligned")
    for model in Params.load(old / "params.yaml").models:
        first, second = read_results(old / "runs" / model)
        for before in (first, second):
            ensemble = Predictor(old, [model], before.fold, "cpu").ensembles[model]
            found = ensemble([store.read(id_) for id_ in before.ids])
            assert found.numpy() == pytest.approx(before.arrays["output"], abs=1e-4)


@pytest.mark.parametrize(
    ("sample", "packed"),
    [*((name, packed) for name in WITH_A_PACK for packed in (False, True)), (f"{LAST}/prosody", False)],
)
def test_a_new_clip_gets_the_answer_that_it_got(enter, sample, packed, monkeypatch):
    old = enter(sample)
    if not sample.startswith(LAST):  # they were stored with `precision: auto`, on a machine that chose fp32
        monkeypatch.setattr("pipeline.runtime.devices._fastest_precision", lambda device: "fp32")
        shutil.unpack_archive(old / "packed.zip", old)
    predictor = Predictor.from_pretrained(old / "packed", device="cpu") if packed else Predictor(old, device="cpu")
    prediction = predictor.predict("raw/other/o0.mp4", "Sure.")
    before = json.loads((old / "answer.json").read_text())["models"]
    assert prediction.warnings == []
    for model in ("cuci", "pcmnet"):
        assert prediction.models[model].probabilities == pytest.approx(before[model]["probabilities"], abs=1e-3)


@pytest.mark.parametrize("sample", ["release_44fe55a", *WITH_A_PACK, f"{LAST}/prosody"])
def test_features_open(enter, sample):
    dataset = AlignedDataset(enter(sample))
    assert [dataset[n]["label"] for n in range(len(dataset))] == [0, 1] * 4
    assert dataset[0]["tokens.audio"].abs().sum() > 0


@pytest.mark.parametrize("sample", ["release_44fe55a/large", "release_44fe55a/regression", *WITH_A_PACK])
def test_reports_compare(enter, sample):
    """The `answers.json` of `large` is not valid JSON."""
    enter(sample)
    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    assert "0 paired predictions flipped" in deadpan("compare HEAD")


@pytest.mark.parametrize("sample", WHOLE_PROJECTS)
def test_every_command_takes_an_old_project(enter, sample):
    old = enter(sample)
    before = pd.read_csv(old / "reports" / "evaluations" / "other.csv").query("model == 'cuci'")
    reports_before = {path: path.read_bytes() for path in old.glob("reports/*/*.md")}
    deadpan("export all.npz")
    deadpan("explain s0 -o page.html")
    assert "s0 of own" in (old / "page.html").read_text()
    deadpan("evaluate raw/other --json")
    newest = max(old.glob("reports/evaluations/*.md"), key=lambda path: path.stat().st_mtime)
    after = pd.read_csv(newest.with_suffix(".csv")).query("model == 'cuci'")
    assert after.p_1.tolist() == pytest.approx(before.p_1.tolist(), abs=0.02 if sample != LAST else 1e-3)
    deadpan("study mine.yaml")
    if sample == LAST:
        assert [path.stem for path in sorted(old.glob("reports/*/*.md"))] == ["other", "mine"]
    else:  # they do not say what they were made with, so the new ones are written beside them
        assert len(list(old.glob("reports/*/*.md"))) == 4
        assert {path: path.read_bytes() for path in reports_before} == reports_before


def test_stored_reports_and_evaluations_make_a_papers_table(enter):
    old = enter(LAST)
    columns = "{Other: reports/evaluations/other.json}"
    (old / "paper.yaml").write_text(f"main: {{rows: [pcmnet]}}\nother: {{rows: [pcmnet], columns: {columns}}}\n")
    deadpan("paper")
    evaluated = pd.read_csv(old / "reports" / "evaluations" / "other.csv").query("model == 'pcmnet'")
    assert len(evaluated) == 4 and "PC-MNet" in (old / "reports" / "tables" / "other.tex").read_text()
    assert "41.7" in (old / "reports" / "tables" / "main.tex").read_text()


@pytest.mark.parametrize("sample", [*WHOLE_PROJECTS, f"{LAST}/prosody"])
def test_pulled_features_train_without_their_clips(enter, sample, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_no_picture)
    old = enter(sample)
    pulled = {name: Store(old / "features" / name).fingerprint for name in ("audio", "vision")}
    params = Params.load(old / "params.yaml")
    shutil.rmtree(old / "raw" / "own")
    (old / "reports" / "paper").mkdir(exist_ok=True)
    (old / "reports" / "paper" / "main.tex").write_text("mine")
    project = Project(old, {})
    project.params = params
    for _ in range(2):  # the second time from what the first one stored
        project.set({}).build()
        assert {name: project.store(name).fingerprint for name in pulled} == pulled
        shutil.rmtree(project.workspace.cache_folder)
    assert not list(old.glob("reports/paper/*yours*")) and project.report("paper/main.tex") == "mine"


def test_labels_say_what_they_said(enter, tmp_path):
    """Two labellers' answers, with a fixed transcript and span, a note, a flag, an undo and a decision."""
    old = enter(LAST)
    before = json.loads((old / "label_answers.json").read_text())
    (merged_before,) = old.glob("raw/own-merged-*/table.csv")
    table = pd.read_csv(merged_before)
    shutil.rmtree(merged_before.parent)
    project = SimpleNamespace(folder=old)
    (tmp_path / "scratch").mkdir()
    page = Page(project, tmp_path / "scratch", ())
    for labeller, answers in before["mine"].items():
        for id_, answer in answers.items():
            assert page.mine(labeller, id_).items() >= answer.items()
    assert page.ids(view="flagged") == before["flagged"] == ["s3"]
    alphas = {row["between"]: row["alpha"] for row in page.call("agreement")["rows"]}
    assert alphas == pytest.approx({row["between"]: row["alpha"] for row in before["agreement"]["rows"]})
    page.call("merge", train=False)
    (merged,) = old.glob("raw/own-merged-*/table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(merged)[table.columns], table)


def rival_checkpoint(model):
    return stored("rivals_44fe55a") / model / "seed0-fold0.safetensors"


@pytest.mark.parametrize("model", RIVALS)
def test_a_rival_of_44fe55a_gives_its_stored_outputs(model):
    outputs, about = load_tensors(rival_checkpoint(model).with_suffix(".outputs.safetensors"))
    store = Store(stored("release_44fe55a") / "features" / "aligned")
    net = load_checkpoint(rival_checkpoint(model), stored("release_44fe55a"))
    found = net(batch(net, [store.read(id_) for id_ in about["ids"]]))
    assert net.answers(found.logits).detach().numpy() == pytest.approx(outputs["output"], abs=1e-5)
    assert found.embedding.detach().numpy() == pytest.approx(outputs["embedding"], abs=1e-4)


@pytest.mark.parametrize("model", RIVALS)
def test_a_rival_of_today_is_left_as_it_is(model):
    net = network(model)
    weights = net.weights()
    description = load_tensors(rival_checkpoint(model))[1] | {"config": net.config.model_dump()}
    upgraded, migrated = upgrade_checkpoint(description, weights)
    assert upgraded["config"] == net.config.model_dump()
    assert migrated.keys() == weights.keys()
    assert all(migrated[name] is weights[name] for name in weights)
