import csv

import numpy as np
import pytest

from pipeline.schema.sample import Sample
from pipeline.storage.folds import read_folds
from pipeline.studies.perturbation import Perturbation, perturbed_features, with_noise, with_words_dropped
from pipeline.studies.study import study
from tests.support import table_rows, tone


@pytest.mark.parametrize("snr_db", [-5, 0, 20])
def test_noise_has_the_stated_level(snr_db):
    wave = tone(2)
    added = with_noise(wave, snr_db, np.random.default_rng(1)) - wave
    assert 10 * np.log10(wave.var() / added.var()) == pytest.approx(snr_db, abs=0.2)


def test_more_dropped_words_only_add_to_fewer_and_no_turn_is_emptied():
    sample = Sample("a", " ".join(map(str, range(1000))), context=["Oh"])
    light, heavy = (with_words_dropped(sample, share) for share in (0.2, 0.999))
    assert len(light.utterance.split()) == pytest.approx(800, abs=40) and heavy.context == ["Oh"]
    assert set() < set(heavy.utterance.split()) < set(light.utterance.split())


@pytest.mark.parametrize(
    ("perturbation", "changed"),
    [
        (Perturbation(snr_db=0), {"utterance.audio"}),
        (Perturbation(words_dropped=0.5), {"utterance.text", "utterance.text.mask"}),
        (Perturbation(without=["video"]), {"utterance.video.mask"}),
    ],
)
def test_each_damage_reaches_its_modality_and_only_what_follows_from_it(demo, tmp_path, perturbation, changed):
    folds, dataset, _ = read_folds(demo.features)
    sample = folds[0].test[0]
    clean = demo.store().read(sample.id)
    store = perturbed_features(perturbation, [sample], dataset, demo.params, demo.workspace, tmp_path)
    names = [f"utterance.{m}{end}" for m in dataset.modalities for end in ("", ".mask")]
    found = {name for name, x in store.read(sample.id, names).items() if not np.array_equal(x, clean[name])}
    trimmed_anew = {"utterance.audio", "utterance.audio.mask"} if not perturbation.without else set()
    assert changed <= found <= changed | trimmed_anew


def test_the_pipelines_own_models_are_tested_and_what_cannot_apply_is_skipped(project, capsys):
    project.with_table(table_rows(30)).set({"split.folds": 2, "models": ["lmf"], "train.lr": 0.02}).build()
    (project.folder / "r.yaml").write_text(
        "title: R\nat_test:\n  none: {}\n  few: {words_dropped: 0.9}\n  loud: {snr_db: 0}\n  mute: {without: [text]}"
    )
    study("r.yaml", [])
    out = capsys.readouterr().out
    assert "Trained 0 folds" in out and "loud: no sound is read" in out and "mute: no modality would be left" in out
    rows = csv.DictReader(project.report("studies/r.csv").splitlines())
    aucs = {row["variant"]: float(row["mean"]) for row in rows if row["metric"] == "auc"}
    assert aucs["none"] == project.report("metrics.json")["lmf"]["auc"] != aucs["few"]
