"""Splits, and what the trainer may and may not see."""

from collections import Counter

import pandas as pd
import pytest
import torch

from pipeline.config.params import parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.stages.launching.preflight import check_params
from pipeline.storage.folds import read_folds
from pipeline.storage.tensors import load_tensors
from pipeline.training import fit
from pipeline.training.cross_validation import plan, result_of, train_missing
from pipeline.training.train_params import Train
from tests.networks import network
from tests.support import DEFAULTS, Project, table_rows


@pytest.mark.parametrize(
    ("protocol", "count", "apart"), [("kfold", 5, "id"), ("grouped", 5, "speaker"), ("speaker_independent", 1, "show")]
)
def test_protocols(project, protocol, count, apart):
    rows = table_rows(30, speaker=lambda n: f"P{n // 5}", show=lambda n: "Friends" if n < 10 else "BBT")
    folds, _, _ = read_folds(project.with_table(rows).set({"split.protocol": protocol}).run().features)
    assert len(folds) == count
    for fold in folds:
        assert fold.valid and len({s.id for s in fold.train + fold.valid + fold.test}) == 30
        assert not {getattr(s, apart) for s in fold.test} & {getattr(s, apart) for s in fold.train + fold.valid}
        assert bool({s.speaker for s in fold.valid} & {s.speaker for s in fold.train}) == (protocol == "kfold")
    assert Counter(s.id for fold in folds for s in fold.test) == {f"s{n}": 1 for n in range(30 if count > 1 else 10)}


def test_a_fixed_split_that_holds_speakers_out_gets_such_a_validation_part(project):
    rows = table_rows(60, speaker=lambda n: "pP"[n % 3 == 0] + str(n // 6), split=lambda n: ("train", "test")[n >= 42])
    (fold,), _, split = read_folds(project.with_table(rows).run().features)
    assert len(fold.valid) == 6 and len({s.speaker.lower() for s in fold.valid}) == 1
    assert split.speakers_held_out and not split.notes


@pytest.mark.parametrize(
    ("columns", "protocol", "note"),
    [
        ({"speaker": lambda n: "AB"[n < 10]}, "speaker_independent", "the validation part does not"),
        (
            {"speaker": lambda n: "AAB"[n // 10], "split": lambda n: "test" if n >= 20 else ("valid", "train")[n > 4]},
            "fixed",
            "the validation part does not",
        ),
        ({"speaker": lambda n: "ABC"[n % 3]}, "speaker_independent", "in the test part and outside it: A, B, C"),
    ],
)
def test_speakers_that_cannot_be_held_out_are_reported(project, columns, protocol, note):
    project.with_table(table_rows(30, show=lambda n: "Friends" if n < 10 else "BBT", **columns))
    assert note in project.set({"split.protocol": protocol, "models": ["lmf"]}).build().report("summary.md")


@pytest.mark.parametrize(("epochs", "warned"), [(1, True), (2, False)])
def test_epochs_that_end_within_the_warm_up_get_a_message(project, capsys, epochs, warned):
    project.with_table(table_rows(12)).set({"models": ["pcmnet"], "split.folds": 2, "train.epochs": epochs}).build()
    for text in (capsys.readouterr().err, project.report("summary.md")):
        assert ("PC-MNet never leaves its warm-up" in text) == warned


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("kfold", "too few for 5 folds"),
        ("grouped", "names 0 speakers"),
        ("fixed", "no train and test"),
        ("speaker_independent", "nothing to test"),
    ],
)
def test_a_split_that_cannot_be_made(project, protocol, message):
    with pytest.raises(DeadpanError, match=message):
        project.with_table(table_rows(4)).set({"split.protocol": protocol}).run("ingest", "split")


def test_the_test_folds_labels_and_valence_change_no_prediction(tmp_path, tiny):
    def predictions(name, changed):
        rows = table_rows(
            30,
            label=lambda n: (n + (n in changed)) % 2,
            valence=lambda n: 9 if n in changed else 1 + n % 8,
            speaker=lambda n: "AB"[n % 3 == 0],
            split=lambda n: "test" if n >= 20 else "train",
        )
        project = Project(tmp_path / name, tiny).with_table(rows).set({"train.class_weights": True}).build()
        return pd.read_csv(project.reports / "predictions.csv").drop(columns="label")

    original = predictions("original", ())
    pd.testing.assert_frame_equal(predictions("test", range(20, 27)), original)
    assert not predictions("train", range(7)).equals(original)


def test_scalers_see_the_training_part_only(demo):
    weights, description = load_tensors(demo.workspace.runs / "cuci" / "seed0-fold0.safetensors")
    fold = read_folds(demo.features)[0][0]
    samples = [demo.store().read(s.id) for s in fold.train]
    rows = torch.cat([torch.from_numpy(s["tokens.text"][s["tokens.text.index"] == 1]).float() for s in samples])
    torch.testing.assert_close(torch.from_numpy(weights["scalers.text.mean"]), rows.mean(0))
    assert description["held_out"] == [s.id for s in fold.test] and description["config"]["width"] == 16


def test_early_stopping_skips_the_warm_up_and_keeps_a_copy():
    layer, stopping, stops = torch.nn.Linear(1, 1), fit.EarlyStopping(patience=2, warmup_epochs=2), []
    for epoch, loss in enumerate([0.1, 0.2, 0.9, 0.5, 0.6, 0.7]):
        layer.bias.data.fill_(epoch)
        stops.append(stopping.should_stop(epoch, loss, layer))
    assert stops == [False] * 5 + [True] and stopping.weights["bias"].item() == 3


def test_learning_rates_by_group():
    net = network("cuci", {"cuci.nonverbal_lr": 3e-3, "cuci.lr_scale": 2})
    groups = fit.make_optimizer(net, DEFAULTS.overridden({"train.lr": 2e-6})[Train]).param_groups
    rate = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    for name, parameter in net.named_parameters():
        assert rate[parameter] == (3e-3 if "branches" in name and "text" not in name else 4e-6), name


def test_seeds_differ_and_shuffling_permutes_the_labels(project):
    project.with_table(table_rows(30, split=lambda n: "test" if n < 9 else "train")).set({"train.seeds": [3, 4]}).run()
    jobs = plan("pcmnet", project.params, project.workspace, False)
    train_missing(jobs, "")
    assert (result_of(jobs[0]).arrays["output"] != result_of(jobs[1]).arrays["output"]).any()
    shuffled = plan("pcmnet", project.params.overridden({"train.shuffle_labels": True}), project.workspace, False)[
        0
    ].train
    assert shuffled.labels != jobs[0].train.labels and sorted(shuffled.labels) == sorted(jobs[0].train.labels)


def test_a_smaller_batch_after_running_out_of_memory(project, monkeypatch):
    def cramped(trainer, log_epoch, real=fit.Trainer.fit):
        if trainer.train.batch_size > 4:
            raise torch.OutOfMemoryError
        return real(trainer, log_epoch)

    monkeypatch.setattr(fit.Trainer, "fit", cramped)
    job = plan("cuci", project.with_table(table_rows(20)).run().params, project.workspace, False)[0]
    train_missing([job], "")
    assert result_of(job).log.batch_size == 4


def test_wrong_params_are_all_named_with_their_allowed_values():
    wrong = DEFAULTS.overridden(
        {"data.on_bad_clip": "skip", "cuci.heads": 5, "models": ["cuci", "bert"], "train.lr": "fast"}
    )
    with pytest.raises(DeadpanError) as caught:
        check_params(wrong)
    for expected in (
        "data.on_bad_clip is 'skip'",
        "'mask', 'drop' or 'fail'",
        "params.yaml: cuci: width (32) must be a multiple of heads (5)",
        "choose from cuci, dlf",
        "train.lr",
    ):
        assert expected in str(caught.value)
    with pytest.raises(DeadpanError, match=r"train\.rate; choose from train\.seeds"):
        DEFAULTS.overridden({"train.rate": 1})
    assert DEFAULTS.overridden(parse_overrides(["train.lr=3e-05"]))[Train].lr == 3e-5
