"""Several corpora, each show held out, a choice that never sees the final test show, and lines without a context."""

import random
import shutil

import numpy as np
import pytest
import torch

from models.common.base import task_loss
from models.common.batch import Targets
from pipeline.api import Predictor, Query
from pipeline.commands.evaluate import evaluate
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from pipeline.storage.folds import read_folds
from pipeline.storage.store import Store
from pipeline.storage.tensors import load_tensors
from pipeline.studies.study import study
from pipeline.training.loader import read_without_context
from pipeline.training.missing_inputs import with_modalities_dropped
from tests.networks import batch, network
from tests.networks import sample as noise
from tests.support import DEMO, make_clip, table_rows, write_table

SMALL = {"models": ["lmf"], "split.folds": 2}
SHOWS = ("Friends", "Big", "Big", "Big", "Valley")


def lines(seed, count):
    rng = random.Random(seed)
    return [" ".join("".join(rng.choices("abcdefgh", k=3)) for _ in range(5)) for _ in range(count)]


def rows(seed, count, **columns):
    return table_rows(count, text=lines(seed, count).__getitem__, **columns)


def cast(seed, count):
    return rows(seed, count, show=lambda n: SHOWS[n % 5], speaker=lambda n: f"{SHOWS[n % 5]} {n // 10 % 4}")


def corpus(project, name, table):
    write_table(project.raw / name / "samples.csv", table)


def test_another_corpus_joins_training_but_for_what_is_held_out(project):
    own, extra = rows(0, 20), rows(1, 30, id=lambda n: f"e{n}", context="")
    extra[0]["text"], extra[1]["context"] = own[0]["text"].upper(), own[1]["text"]
    corpus(project, "more", extra)
    project.with_table(rows(0, 20, context=lambda n: f"and {n}")).set(SMALL | {"data.also_train": ["more"]}).build()
    for fold in read_folds(project.features)[0]:
        held_out = {sample.id for sample in fold.valid + fold.test}
        barred = {f"more:e{n}" for n in (0, 1) if f"s{n}" in held_out}
        assert {s.id for s in fold.train if s.corpus} == {f"more:e{n}" for n in range(30)} - barred
        assert not any(sample.corpus for sample in fold.valid + fold.test)
    summary = project.report("summary.md")
    assert "20 samples. " in summary and "samples of more join each training part" in summary


def test_models_and_baselines_learn_from_it(project):
    def telling(n):
        return f"{('zzz', '!!!')[n % 2]} {n}"

    own = table_rows(40, text=lambda n: telling(n) if n >= 20 else f"so {n // 2}{'.' * (n % 2)}")
    own = [row | {"split": "test" if n >= 20 else "train"} for n, row in enumerate(own)]
    corpus(project, "more", table_rows(120, id=lambda n: f"e{n}", text=lambda n: telling(n + 100)))
    project.with_table(own).set({"models": ["lmf"], "train": {"lr": 5e-3, "epochs": 4}, "data.also_train": ["more"]})
    metrics = project.build().report("metrics.json")
    assert metrics["lmf"]["auc"] > 95 and metrics["probe_text"]["auc"] > 95


@pytest.mark.parametrize(("weight", "follows_the_other"), [(1, True), (0.01, False)])
def test_its_weight_decides_whose_labels_models_and_baselines_follow(project, weight, follows_the_other):
    def telling(n):
        return f"{('zzz', '!!!')[n % 2]} {n}"

    own = table_rows(50, text=telling, split=lambda n: "test" if n >= 30 else "train")
    corpus(project, "more", table_rows(120, text=lambda n: telling(n + 101), id=lambda n: f"e{n}"))
    settings = {
        "models": ["linear"],
        "linear.penalty": 0,
        "data.also_train": ["more"],
        "data.also_train_weight": weight,
    }
    metrics = project.with_table(own).set(settings).build().report("metrics.json")
    for system in ("linear", "probe_text"):
        assert metrics[system]["auc"] < 20 if follows_the_other else metrics[system]["auc"] > 80


@pytest.mark.parametrize("label", [[0, 1], [0.5, -1.0], [[0.0, 1.0], [1.0, 1.0]]], ids=["class", "number", "several"])
def test_a_samples_weight_counts_in_every_kind_of_loss(label):
    label = torch.tensor(label)
    logits = torch.tensor([[0.3, -0.2], [1.0, 2.0]])[:, : 1 if label.ndim == 1 and label.is_floating_point() else 2]
    weighted = task_loss(logits, Targets(label, label, label, sample_weights=torch.tensor([2.0, 0.0])))
    torch.testing.assert_close(weighted, task_loss(logits[:1], Targets(label[:1], label, label)))


def test_corpora_may_differ_in_modalities_and_be_absent_later(project):
    corpus(project, "words", rows(1, 6))
    corpus(project, "clips", rows(2, 2))
    for n in range(2):
        make_clip(project.raw / "clips" / f"s{n}.mp4", seed=70 + n)
    project.with_table(rows(0, 10), clips=True).set(SMALL | {"data.also_train": ["words", "clips"]}).build()
    store = project.store()
    assert [store.read(id_)["tokens.audio.mask"].any() for id_ in ("s1", "words:s1", "clips:s1")] == [True, False, True]
    assert not np.array_equal(store.read("s1")["utterance.audio"], store.read("clips:s1")["utterance.audio"])
    assert "6 of the 6 samples of words have no usable clip" in project.report("summary.md")
    shutil.rmtree(project.raw / "clips")
    assert project.run().store().fingerprint == store.fingerprint


@pytest.mark.parametrize(
    ("name", "message"), [("nowhere", "is not a folder"), ("moods", r"sarcasm labels \(none\) are not those")]
)
def test_a_corpus_that_cannot_join_is_named(project, name, message):
    corpus(project, "moods", [{"text": "a", "emotion": "joy"}, {"text": "b", "emotion": "fear"}])
    with pytest.raises(DeadpanError, match=message):
        project.with_table(rows(0, 10)).set({"data.also_train": [name]}).run("ingest")


def test_each_show_is_held_out_in_turn_from_every_corpus(project):
    corpus(project, "more", [row | {"id": f"e{n}", "speaker": ""} for n, row in enumerate(cast(1, 20))])
    project.with_table(cast(0, 100)).set({"models": ["lmf"], "split.protocol": "by_show", "data.also_train": ["more"]})
    folds = read_folds(project.build().features)[0]
    assert [{sample.show for sample in fold.test} for fold in folds] == [{"Big"}, {"Friends"}, {"Valley"}]
    for fold in folds:
        assert fold.test[0].show not in {sample.show for sample in fold.train + fold.valid}
        assert any(sample.corpus for sample in fold.train)
    table = [line.split(" | ") for line in project.report("summary.md").splitlines() if line.count(" / ") == 2]
    assert [cells[:2] for cells in table] == [
        ["| Big", "60"],
        ["| Friends", "20"],
        ["| Valley", "20"],
        ["| Mean", "100"],
    ]
    *shows, mean = (float(cells[2].split(" / ")[0]) for cells in table)
    assert mean == pytest.approx(np.mean(shows), abs=0.1)
    with pytest.raises(DeadpanError, match="names no show for s0"):
        project.with_table(rows(0, 10)).run("ingest", "split")


def test_a_show_with_one_line_of_a_class_has_no_auc_and_leaves_the_mean_alone(project):
    table = cast(0, 100)
    for number, row in enumerate(row for row in table if row["show"] == "Valley"):
        row["label"] = int(number > 0)
    project.with_table(table).set({"models": ["lmf"], "split.protocol": "by_show"}).build()
    scores = project.report("details.json")["systems"]["lmf"]
    big, friends, valley = scores["folds"]
    assert "auc" not in valley and "f1_weighted" in valley
    assert scores["overall"]["auc"][0] == pytest.approx((big["auc"][0] + friends["auc"][0]) / 2, abs=0.1)


def test_a_choice_by_transfer_never_sees_the_final_show(project, capsys):
    (project.folder / "mine.yaml").write_text("title: Mine\nvariants:\n  brief: {train.epochs: 1}\n")
    table, pages = cast(0, 100), []
    for flipped in (False, True):
        table = [row | {"label": 1 - row["label"]} if flipped and row["show"] == "Friends" else row for row in table]
        project.with_table(table).set({"models": ["lmf"]})
        study("mine.yaml", [], transfer=True)
        pages.append([line for line in project.report("studies/mine-transfer.md").splitlines() if "Data:" not in line])
    assert pages[0] == pages[1] and any("| AUC | Matched AUC | Weighted F1 |" in line for line in pages[0])
    assert "a linear probe on the line's mean vectors has AUC" in capsys.readouterr().out
    folds = read_folds(project.set({"split.protocol": "transfer"}).run().features)[0]
    assert [{sample.show for sample in fold.test} for fold in folds] == [{"Big"}] * 3 + [{"Valley"}]
    for fold in folds:
        assert "Friends" not in {sample.show for sample in fold.samples}
        assert {sample.speaker for sample in fold.test}.isdisjoint(sample.speaker for sample in fold.train)


def test_a_line_without_its_context_is_the_one_that_predict_would_make(demo):
    store, predictor = demo.store(), Predictor(models=["cuci"], fold=0)
    sample = read_folds(demo.features)[0][0].test[0]
    names = [
        name for name in store.shapes if name.startswith(("tokens.", "context.")) or name in ("token_ids", "speakers")
    ]
    query = Query(DEMO / sample.clip, sample.utterance, sample.speaker)
    with predictor.extracted([predictor.to_sample(query, "new")]) as workspace:
        new = Store(workspace.features / "aligned").read("new", names)
    np.testing.assert_equal(read_without_context(store, sample.id, names), new)


def test_a_model_starts_from_a_run_that_left_the_held_out_lines_out(project):
    own = rows(0, 20)
    moods = [{"text": line, "emotion": "abc"[n % 3]} for n, line in enumerate(lines(1, 30) + lines(0, 20))]
    moods = [row | {"split": "test" if 20 <= n < 30 else "train"} for n, row in enumerate(moods)]
    corpus(project, "moods", moods)
    project.with_table(own).set(SMALL)

    def pretrain(leave_out):
        settings = {"data.name": "moods", "data.task": "emotion", "data.leave_out": leave_out, "train.init_from": None}
        project.set(settings | {"train.lr": 0.01}).run().train()
        shutil.copytree(project.workspace.runs, project.folder / "start", dirs_exist_ok=True)
        settings = {"data.name": "own", "data.task": "sarcasm", "data.leave_out": [], "train.init_from": "start"}
        return project.set(settings | {"train.lr": 1e-9}).run()

    with pytest.raises(DeadpanError, match=r"learned from \d+ samples that are held out.*data\.leave_out=\[own\]"):
        pretrain([]).train()
    pretrain(["own"]).train()
    (before, _), (after, about) = (
        load_tensors(project.folder / f"{at}/lmf/seed0-fold0.safetensors") for at in ("start", "runs")
    )
    shared = [name for name in after if name.startswith("model.") and after[name].shape == before[name].shape]
    assert 3 < len(shared) < len(after) and all(np.allclose(after[name], before[name], atol=1e-5) for name in shared)
    assert about["started_from"]["dataset"] == "moods"
    corpus(project, "new", table_rows(6, text=(lines(1, 2) + lines(2, 4)).__getitem__, id=lambda n: f"n{n}"))
    evaluate(project.raw / "new", "auto", Reading(), None, as_json=True)
    assert {id_ for id_, _, _ in project.report("evaluations/new.json")["left_out"]} == {"n0", "n1"}
    with pytest.raises(DeadpanError, match=r"other weights or layers of text\.dialogue_encoder"):
        project.set({"text.dialogue_layers": [0]}).run().train()


def test_pcmnets_polarities_start_apart():
    rng = np.random.default_rng(0)

    def spread(zero_biases):
        net = network("pcmnet", {"pcmnet": {"zero_biases": zero_biases, "width": 64, "polarity_width": 16}})
        return net(batch(net, [noise(rng) for _ in range(8)])).internals["contradiction_audio"][:, :3, :3].mean()

    assert spread(False) < 0.2 < 0.6 < spread(True)


def test_modality_dropout_can_spare_the_text():
    rng = np.random.default_rng(0)
    dropped = with_modalities_dropped(batch(network("lmf"), [noise(rng) for _ in range(40)]), 0.9, keep_text=True)
    assert dropped.views["tokens"]["text"].present.all() and dropped.views["tokens"]["audio"].present.sum() < 12


def test_a_model_that_has_met_lines_without_a_context_labels_them(project):
    """In training, the context tells the label more surely than the line does."""
    rng = random.Random(0)

    def line(n):
        return f"{('zzz', '!!!')[n % 2 ^ (rng.random() < 0.1)]} {n}"

    table = table_rows(160, text=line, context=lambda n: f"{('qqq qqq', '000 000')[n % 2]} {n}")
    project.with_table(table).set({"models": ["cuci"], "split.folds": 2, "train": {"epochs": 6, "lr": 2e-3}})
    project.run().train()
    answers = Predictor().predict_many([Query(text=row["text"]) for row in table[:40]])
    assert np.mean([answer.models["cuci"].label == n % 2 for n, answer in enumerate(answers)]) >= 0.75
