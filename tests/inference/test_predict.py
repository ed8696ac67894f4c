import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from models.pcmnet import model as pcmnet
from pipeline.api import AlignedDataset, DeadpanError, Predictor, Query, load_sample
from pipeline.inference.pages.explanation import without_context
from pipeline.schema.sample import Sample
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store
from tests.releases import stored
from tests.support import DEMO, invoke, make_clip, table_rows, write_table
from tests.tiny_encoders import pretrained

CLIP = DEMO / "utterances_final" / "demo_13.mp4"


@pytest.fixture
def query(demo):
    s = read_manifest(demo.features)[0][14]
    return Query(DEMO / s.clip, s.utterance, s.speaker, s.context, s.context_speakers, DEMO / s.context_clip, s.id)


def test_a_clip_gives_the_datasets_tensors_and_probability_whatever_params_say_now(demo, query, project):
    shutil.copytree(demo.workspace.runs, project.workspace.runs)
    project.set({"vision.fps": 7, "audio.layers": [0], "text.max_tokens": 9})
    predictor = Predictor(project.folder, fold=4, device="cpu")
    with predictor.extracted([predictor.to_sample(query, "new")]) as workspace:
        np.testing.assert_equal(Store(workspace.features / "aligned").read("new"), demo.store().read(query.id))
    stored = pd.read_csv(demo.reports / "predictions.csv").set_index(["model", "id"]).p_1
    (prediction,) = predictor.predict_many([query])
    for model in ("cuci", "pcmnet"):
        assert prediction.models[model].probabilities["1"] == pytest.approx(stored[model, query.id], abs=1e-4)
    assert "mean nothing" in prediction.warnings[0]


def test_the_ensemble_is_the_mean_of_the_folds(demo):
    def probability(fold):
        return Predictor(models=["pcmnet"], fold=fold).predict(CLIP, "Oh, good.").models["pcmnet"].probabilities["1"]

    assert probability(None) == pytest.approx(np.mean([probability(fold) for fold in range(5)]))


def test_removing_the_context_equals_never_giving_it(demo, query):
    predictor, bare = Predictor(device="cpu"), replace(query, context=(), context_speakers=(), context_clip=None)
    with predictor.extracted([Sample("a", query.text)], text_only=True) as alone:
        removed = without_context(demo.store().read(query.id), Store(alone.features / "aligned").read("a"))
    (expected,) = predictor.predict_many([bare])
    for name, model in predictor.ensembles.items():
        assert model([removed])[0, 1].item() == pytest.approx(expected.models[name].probabilities["1"], abs=1e-6)


def test_the_command_transcribes_and_takes_a_table(demo, tmp_path):
    pretrained("openai/whisper-tiny")
    shutil.copy(CLIP, tmp_path / "a.mp4")
    table = write_table(tmp_path / "many.csv", [{"clip": "a.mp4", "text": ""}, {"clip": "a.mp4", "text": "Fine."}])
    result = invoke(["predict", str(table), "--json", "--whisper", "openai/whisper-tiny"], catch_exceptions=False)
    heard, given = map(json.loads, result.stdout.splitlines())
    assert "standing in the rain" in heard["text"] and heard["transcribed"] and not given["transcribed"]
    assert set(given["models"]) == {"cuci", "pcmnet"}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Query("absent.mp4", "Hi"), "absent.mp4 does not exist"),
        (Query(DEMO / "SYNTHETIC.md", "Hi"), "SYNTHETIC.md.*decoded"),
        (Query(None, "Hi"), "need a usable clip"),
        (Query(CLIP, " "), "is empty"),
        (Query(CLIP, "Hi", context=["a", "b"], context_speakers=["A"]), "2 context turns have 1"),
    ],
)
def test_bad_queries(demo, bad, message):
    with pytest.raises(DeadpanError, match=message):
        Predictor().predict_many([bad])


def test_refuses_when_the_encoder_is_not_the_one_it_was_trained_on(project, tiny):
    with pytest.raises(DeadpanError, match="no trained model"):
        Predictor()
    encoder = shutil.copytree(tiny["text.turn_encoder"], project.folder / "bert")
    project.with_table(table_rows(12)).set(
        {"text.turn_encoder": "bert", "models": ["pcmnet"], "split.folds": 2}
    ).run().train()
    assert Predictor().predict(text="Sure.").models["pcmnet"].label in (0, 1)
    (encoder / "config.json").write_text((encoder / "config.json").read_text() + " ")
    with pytest.raises(DeadpanError, match=r"trained on bert at revision local-.*cannot be had"):
        Predictor().predict(text="Sure.")


def test_features_for_other_work(demo):
    dataset, tensors = AlignedDataset(), load_sample("demo_01")
    assert len(dataset) == 30 and dataset[0]["label"] == 1 and dataset[0]["tokens.video"].equal(tensors["tokens.video"])
    subwords, words = (pd.read_parquet(demo.features / f"{name}.parquet") for name in ("subwords", "words"))
    joined = subwords.merge(words, on=["id", "word_index"]).groupby(["view", "id", "word_index", "word"]).token.sum()
    assert all(tokens.replace("##", "") == word.lower() for (*_, word), tokens in joined.items())
    own = subwords[(subwords.id == "demo_01") & (subwords.view == "dialogue")]
    assert own.word_index.notna().tolist() == tensors["tokens.audio"].any(1).tolist()


@pytest.mark.parametrize("stored_by", ["today", "44fe55a"])
def test_a_model_that_was_edited_since_training_is_refused(demo, monkeypatch, stored_by):
    project = demo.folder if stored_by == "today" else stored("release_44fe55a")
    forward = pcmnet.Net.forward

    def flipped(self, batch):
        output = forward(self, batch)
        return replace(output, logits=-output.logits)

    Predictor(project, ["pcmnet"])
    monkeypatch.setattr(pcmnet.Net, "forward", flipped)
    with pytest.raises(DeadpanError, match=r"other code than models/pcmnet.*dvc repro"):
        Predictor(project, ["pcmnet"])
    assert Predictor(project, ["cuci"]).ensembles


def test_what_the_models_could_not_hear_or_read_is_said(demo, tmp_path):
    silent = make_clip(tmp_path / "silent.mp4", wave=np.zeros(16_000, np.float32))
    queries = {
        "heard nothing": Query(silent, "Oh, good."),
        "its end was cut off": Query(CLIP, "on and " * 99),
        "The context is too long": Query(CLIP, "Oh.", context=["on and " * 99]),
        "does not know": Query(CLIP, "Ну конечно"),
    }
    predictor = Predictor(models=["cuci"], fold=0)
    *faulty, plain = predictor.predict_many([*queries.values(), Query(CLIP, "Oh, good.")])
    assert plain.warnings == predictor.warnings
    for words, prediction in zip(queries, faulty, strict=True):
        (own,) = prediction.warnings[len(plain.warnings) :]
        assert words in own


def test_the_terminal_names_the_probability_that_the_timeline_shows(demo):
    arguments = ["predict", str(CLIP), "--text", "Oh, good.", "--model", "cuci"]
    answer = json.loads(invoke([*arguments, "--json"]).stdout)["models"]["cuci"]
    assert f"(probability of sarcasm {answer['probabilities']['1']:.2f})" in invoke(arguments).stdout


def test_an_encoder_that_the_chosen_model_does_not_read_is_not_needed(demo, query):
    predictor = Predictor(models=["cuci"], fold=4)
    absent = predictor.features.encoders["text.turn_encoder"].model_copy(update={"name": "/absent"})
    predictor.features.encoders["text.turn_encoder"] = absent
    stored = pd.read_csv(demo.reports / "predictions.csv").set_index(["model", "id"]).p_1["cuci", query.id]
    assert predictor.predict_many([query])[0].models["cuci"].probabilities["1"] == pytest.approx(stored, abs=1e-4)
