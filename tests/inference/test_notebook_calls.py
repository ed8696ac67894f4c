"""A notebook's calls: `import deadpan`, tables of lines, pooled features, and input straight from pandas."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import deadpan
from pipeline import api
from pipeline.storage.manifest import read_manifest
from tests.inference.test_pack import text_project
from tests.support import DEMO, ROOT, invoke, make_clip, table_rows, write_table

CLIP = DEMO / "utterances_final" / "demo_13.mp4"


@pytest.fixture(scope="module")
def texts(tmp_path_factory, tiny):
    return text_project(tmp_path_factory.mktemp("texts"), tiny)


def probability(prediction, model):
    return prediction.models[model].probabilities["1"]


def test_the_package_has_every_name_of_the_api():
    assert all(getattr(deadpan, name) is getattr(api, name) for name in api.__all__)


@pytest.mark.parametrize("file", ["models.py", "pipeline.py", "models/__init__.py"])
def test_a_file_that_hides_the_code_is_named(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("raise SystemExit('it was imported')")
    script = f"import sys; sys.path.append({str(ROOT)!r}); import deadpan"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert f"{tmp_path / Path(file).parts[0]} is in the way" in result.stderr


def test_each_row_gets_its_answer_or_its_cause(demo, tmp_path, capsys):
    (tmp_path / "notes.mp4").write_text("no video")
    frame = pd.DataFrame(
        {
            "Video": [CLIP, "absent.mp4", "notes.mp4", None, make_clip(tmp_path / "sound.mp4", fps=0), CLIP, CLIP],
            "Utterance": ["Oh, good.", "Hi", "Hi", np.nan, "Oh, good.", "Hi", "Fine."],
            "context": [np.array(["It broke."]), None, np.nan, None, None, ["a", "b"], "It broke. | Again?"],
            "context_speakers": [None] * 5 + [["Ann"], None],
        },
        index=["a", "b", "b", "c", "d", "e", "f"],
    )
    predictor = deadpan.Predictor(fold=0)
    answers = predictor.predict_table(frame, folder=tmp_path)
    assert answers.index.equals(frame.index) and list(answers) == ["cuci", "pcmnet", "error"]
    assert answers.error.isna().tolist() == answers.cuci.notna().tolist() == [1, 0, 0, 0, 1, 0, 1]
    for cause, words in zip(answers.error.dropna(), ["absent", "notes", "is empty", "1 context speakers"], strict=True):
        assert words in cause
    expected = predictor.predict(CLIP, "Fine.", context=["It broke.", "Again?"])
    assert answers.pcmnet["f"] == pytest.approx(probability(expected, "pcmnet"), abs=1e-4)
    assert "in the rows d: The clip has no picture" in capsys.readouterr().err


def test_a_clip_that_fails_only_as_it_is_decoded_spoils_one_row(demo, tmp_path):
    content = bytearray(make_clip(tmp_path / "broken.mp4", 3).read_bytes())
    start = content.index(b"mdat") + 2000
    content[start : start + 20_000] = bytes(20_000)
    (tmp_path / "broken.mp4").write_bytes(content)
    frame = pd.DataFrame({"clip": [tmp_path / "broken.mp4", CLIP], "text": "Hi"})
    answers = deadpan.Predictor(fold=0).predict_table(frame, folder=tmp_path)
    assert "broken.mp4" in answers.error[0] and answers.cuci.notna().tolist() == [False, True]


def test_asking_again_runs_no_encoder(demo, tmp_path, monkeypatch):
    invoke(["pack", str(tmp_path / "pack"), "--model", "cuci"], catch_exceptions=False)
    frame = pd.DataFrame({"clip": [CLIP], "text": ["Asked twice"]})
    predictors = [deadpan.Predictor(models="cuci"), deadpan.Predictor.from_pretrained(tmp_path / "pack")]
    first = [predictor.predict_table(frame, folder=tmp_path) for predictor in predictors]
    monkeypatch.setattr("av.open", None)
    monkeypatch.setattr("transformers.models.bert.modeling_bert.BertEmbeddings.forward", None)
    for predictor, before in zip(predictors, first, strict=True):
        pd.testing.assert_frame_equal(predictor.predict_table(frame, folder=tmp_path), before)


def test_the_command_writes_the_same_table(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(texts.folder)
    rows = [{"id": "a", "text": "=the line"}, {"id": "b", "text": ""}, {"id": "c", "text": "xxxx line"}]
    table = write_table(tmp_path / "lines.csv", rows)
    arguments = ["predict", str(table), "-o", str(tmp_path / "out.csv")]
    for _ in range(2):
        assert "2 answered lines" in invoke(arguments, catch_exceptions=False).stdout
    written = pd.read_csv(tmp_path / "out.csv", index_col="id")
    expected = deadpan.Predictor().predict_table(pd.read_csv(table, index_col="id"))
    pd.testing.assert_series_equal(written.lmf, expected.lmf)
    assert written.error.notna().tolist() == [False, True, False] and written.error["b"] == expected.error["b"]
    assert written.text["a"] == "'=the line"
    with pytest.raises(deadpan.DeadpanError, match="did not write it"):
        invoke(["predict", str(table), "-o", str(table)], catch_exceptions=False)


def test_a_frame_is_read_as_a_table_is(texts):
    predictor = deadpan.Predictor(texts.folder)
    dialogue = pd.DataFrame({"dialogue_id": [1, 1], "turn": [1, 0], "said": ["xxxx", "the end"], "clip": "gone.mp4"})
    answers = predictor.predict_table(dialogue, columns={"text": "said"})
    assert answers.lmf[0] == pytest.approx(probability(predictor.predict(text="xxxx", context="the end"), "lmf"), 1e-4)
    assert list(predictor.predict_table(dialogue[:0])) == ["lmf", "error"]
    with pytest.raises(deadpan.DeadpanError, match="the DataFrame"):
        predictor.predict_table(pd.DataFrame({"size": [1]}))


@pytest.mark.parametrize(
    ("label", "columns"),
    [(lambda n: "abc"[n % 3], ["lmf", "lmf_a", "lmf_b", "lmf_c", "error"]), (lambda n: n / 7, ["lmf", "error"])],
)
def test_other_tasks_give_the_label(project, label, columns):
    project.with_table(table_rows(18, label=label)).set({"models": ["lmf"], "split.folds": 2, "data.task": "mood"})
    predictor = deadpan.Predictor(project.run().train().folder)
    answers = predictor.predict_table(pd.DataFrame({"text": ["Hi", None]}))
    assert list(answers) == columns and answers.iloc[1, :-1].isna().all()
    assert answers.lmf[0] == pytest.approx(predictor.predict(text="Hi").models["lmf"].label)


def test_directions_stay_for_a_model_that_was_trained_with_them(project, texts):
    project.with_table(table_rows(12)).set({"models": ["lmf"], "split.folds": 2})
    (project.raw / "own" / "deadpan.yaml").write_text("keep_text: true\n")
    project.run().train()
    assert "[laughs]" in invoke(["predict", "--text", "Sure [laughs]"], catch_exceptions=False).stdout
    assert deadpan.Predictor(texts.folder).predict(text="Sure [laughs]").text == "Sure"


def test_input_from_pandas_and_numpy_is_ordinary(texts, demo):
    predictor = deadpan.Predictor(texts.folder)
    (expected,) = predictor.predict_many([deadpan.Query(text="Sure.", context=["It broke."], speaker="Ann")])
    padded = np.array([np.nan, "It broke."], object)
    for context in (np.array(["It broke."]), pd.Series(["It broke."]), iter(["It broke."]), padded):
        assert predictor.predict(np.nan, np.str_("Sure."), context=context, speaker="Ann", end=pd.NA) == expected
    assert [found.text for found in predictor.predict_many(text for text in ("a", "b"))] == ["a", "b"]
    assert predictor.predict_many([{"text": 42, "id": 7}])[0].id == "7"
    for wrong, message in [([np.nan], "nothing to label"), (pd.DataFrame(), "predict_table"), ([{"x": 1}], "no field")]:
        with pytest.raises(deadpan.DeadpanError, match=message):
            predictor.predict_many(wrong)
    with pytest.raises(deadpan.DeadpanError, match="use `predict_many`"):
        predictor.predict([CLIP, CLIP])
    with pytest.raises(deadpan.DeadpanError, match=r"absent\.mp4 does not exist"):
        deadpan.Predictor(fold=0).predict_many([CLIP, "absent.mp4"])


def test_pooled_features_go_into_scikit_learn_and_new_clips_get_the_same_columns(demo):
    data = deadpan.pooled()
    samples, _ = read_manifest(demo.features)
    assert data.ids.tolist() == [s.id for s in samples] and data.y.tolist() == [s.sarcasm for s in samples]
    assert [data.ids[test].tolist() for _, test in data.folds] == [sorted(deadpan.splits(n).test.ids) for n in range(5)]
    assert len(cross_val_predict(LogisticRegression(), data.X, data.y, cv=data.folds)) == len(data.groups) == 30
    first = samples[0]
    rows = deadpan.load_sample(first.id)["utterance.audio"].float()
    np.testing.assert_allclose(data.X[0, data.columns["audio"]], rows.mean(0), atol=1e-5)
    new = deadpan.Predictor(fold=0).vectors([deadpan.Query(DEMO / first.clip, first.utterance)])
    np.testing.assert_allclose(new, data.X[:1], atol=0.02)


def test_the_notebook_runs(built, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    shutil.copytree(built.folder, tmp_path / "my-project", symlinks=True)
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    results = [out.data["text/plain"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    assert "cuci" in results[0] and results[0].count("NaN") == 2 and len(results) == 3
