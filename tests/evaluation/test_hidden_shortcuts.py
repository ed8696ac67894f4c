"""What could reach the models unseen: the laugh, the context, missing names, and text or values that do not fit."""

import random

import numpy as np
import pytest
from scipy.io import wavfile

from pipeline.api import AlignedDataset, collate
from pipeline.commands.export import export
from pipeline.config.params import flatten, read_yaml
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.released import ReleasedFeatures
from pipeline.datasets.source import Source
from pipeline.evaluation.audit import find_shortcuts, missing_names_predict_the_label
from pipeline.extraction import word_times
from pipeline.extraction.extractor import Loaded
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample
from tests.support import ROOT, table_rows, tone, write_table
from tests.tiny_encoders import recipe


def test_a_laugh_reaches_its_baseline_and_not_the_models(project, monkeypatch):
    align = word_times.align_words
    monkeypatch.setattr(word_times, "align_words", lambda *arguments: (align(*arguments)[0], [0.0, 0.5]))
    project.with_table(table_rows(60)).set({"data.modalities": ["audio"], "models": ["lmf"], "split.folds": 2})
    for n in range(60):
        laugh = 0.6 * np.sin(np.arange(12_000) / 3, dtype=np.float32) * (n % 2)
        wavfile.write(project.raw / "own" / f"s{n}.wav", 16_000, np.r_[tone(0.6, n), laugh])
    details = project.build().report("details.json")
    auc = {name: own["overall"]["auc"][0] for name, own in details["systems"].items() if "auc" in own["overall"]}
    assert details["strongest_baseline"] == "laugh_only" and auc["laugh_only"] == 100
    assert auc["lmf"] < 75 and auc["probe_audio"] < 75 and "did not hear it" in project.report("summary.md")
    assert project.set({"audio.trim_to_speech": False}).build().report("metrics.json")["probe_audio"]["auc"] > 95


@pytest.mark.parametrize("preset", ["cuci_paper", "pcmnet_paper"])
def test_the_papers_presets_keep_the_whole_clip(preset):
    assert (
        flatten(read_yaml(ROOT / "studies" / "presets" / f"{preset}.yaml")["params"])["audio.trim_to_speech"] is False
    )


def test_a_context_that_gives_the_label_away_counts_for_the_verdict(project):
    rng = random.Random(0)
    columns = {"text": lambda n: f"so {rng.random()}", "context": lambda n: f"{('zzz', '!!!')[n % 2]} {n}"}
    project.with_table(table_rows(80, **columns)).set({"models": ["lmf"], "split.folds": 2}).build()
    assert project.report("details.json")["strongest_baseline"] == "probe_context"
    assert "The context alone predicts the label" in project.report("summary.md")
    assert "probe_context" not in project.with_table(table_rows(20)).build().report("metrics.json")


@pytest.mark.parametrize("telling", [True, False])
def test_names_are_withheld_where_their_absence_predicts_the_label(project, telling):
    def earlier(n):
        return "ANN" if (n if telling else n // 2) % 2 else ""

    rows = table_rows(60, speaker="Ann", context=lambda n: f"before {n}", context_speakers=earlier)
    project.with_table(rows).set({"models": ["pcmnet"], "split.folds": 2}).build()
    assert project.store().read("s3")["speakers"].tolist() == ([-1] * 4 if telling else [0, 0, -1, -1])
    summary = project.report("summary.md")
    assert ("the models got no names" in summary) == ("What is missing (context speaker name)" in summary) == telling


@pytest.mark.parametrize(
    ("name", "fields"),
    [("speaker name", {"speaker": "A"}), ("context", {"context": ["b"]}), ("valence", {"valence": 0})],
)
def test_each_thing_that_can_be_missing_is_audited(name, fields):
    samples = [Sample(str(n), "a", labels={"task": n % 2}, **(fields if n % 2 else {})) for n in range(40)]
    assert [test.name for test in find_shortcuts(samples, "task") if test.linked and test.kind == "missing"] == [name]


@pytest.mark.parametrize(
    ("name", "withheld"), [("mustard", False), ("mustard_pp", True), ("mustard_pp_balanced", True)]
)
def test_which_real_corpora_lose_their_names(real_data, name, withheld):
    assert missing_names_predict_the_label(read_dataset(real_data / name)[0].samples, "sarcasm") == withheld


def test_cut_text_is_counted(project, capsys):
    rows = table_rows(12, text=lambda n: f"{n} " + "a " * 30 * (n < 2), context=lambda n: f"{n} " + "b " * 30 * (n > 8))
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2, "text.max_tokens": 16}).build()
    assert "Lines cut at text.max_tokens: 2. Contexts cut at text.max_tokens: 5." in project.report("summary.md")
    assert "2 lines, like s0, lose their end" in capsys.readouterr().err


def test_a_spreadsheets_error_among_the_context_turns_is_refused(tmp_path):
    with pytest.raises(DeadpanError, match="spreadsheet's error"):
        read_dataset(write_table(tmp_path / "s.csv", table_rows(4, context="Hello | #NAME?")))


LARGE = np.array([[1.5, -3e5], [70_000, 2]], np.float32)


def test_values_beyond_16_bits_are_kept_by_an_encoder_and_in_released_features(tiny, tmp_path):
    np.testing.assert_array_equal(
        Loaded(None, None, recipe("text.turn_encoder", tiny["text.turn_encoder"])).stored(LARGE, 2), LARGE
    )
    released = ReleasedFeatures(Source(tmp_path, ""))
    released.add(Sample("a", "two words"), "audio", [], LARGE)
    np.testing.assert_array_equal(released.finish()["a"]["audio"], LARGE)


def test_and_from_a_users_files_to_training_and_the_export(project):
    (project.folder / "mine").mkdir()
    for n in range(12):
        np.save(project.folder / "mine" / f"s{n}.npy", LARGE if n == 5 else np.full((2, 2), n, np.float32))
    project.with_table(table_rows(12, text=lambda n: f"a {n}")).set({"models": ["lmf"], "split.folds": 2})
    project.set({"data.modalities": ["text", "audio"], "data.audio_features": "mine"}).build()
    np.testing.assert_array_equal(collate(list(AlignedDataset()))["utterance.audio"][5], LARGE)
    export(project.folder / "all.npz", None)
    assert np.load(project.folder / "all.npz")["audio"].min() == -3e5
