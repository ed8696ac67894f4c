"""A user's own features, as files."""

import numpy as np
import pytest

from pipeline.api import Predictor
from pipeline.datasets.given_features import read_matrix
from pipeline.messages.errors import DeadpanError
from tests.support import table_rows

ROWS = table_rows(12, context="well then")  # each line has three words


def give(project, modality, make, setting="mine", rows=ROWS):
    (folder := project.folder / "mine").mkdir(exist_ok=True)
    for number, row in enumerate(rows):
        make(folder / row["id"], number)
    return project.set({"data.modalities": sorted({"text", modality}), f"data.{modality}_features": setting})


def by_word(path, number):
    np.save(f"{path}.npy", np.arange(3)[:, None] + [10 * number, 0.5])
    np.save(f"{path}_c.npy", -np.ones((2, 2)))


@pytest.mark.parametrize("modality", ["text", "audio", "video"])
def test_a_row_for_each_word_reaches_its_subwords_and_trains(project, modality):
    give(project.with_table(ROWS), modality, by_word).set({"split.folds": 2}).build()
    sample = project.store().read("s4")
    words, vectors = sample["token_words"], sample[f"tokens.{modality}"]
    assert set(words) - {-1} == set(range(5))
    expected = np.array([[-1, -1], [-1, -1], [40, 0.5], [41, 1.5], [42, 2.5]])
    np.testing.assert_array_equal(vectors[words >= 0], expected[words[words >= 0]])
    assert {"cuci", "pcmnet", f"probe_{modality}"} <= set(project.report("metrics.json"))
    with pytest.raises(DeadpanError, match=f"{modality} features in mine.*Add it as a family"):
        Predictor().predict(text="Sure.")


def test_frames_go_to_the_words_by_their_times(project):
    rows, times = table_rows(2), (np.arange(100) + 0.5) / 100
    project.with_table(rows, clips=True)
    give(project, "video", lambda path, _: np.save(f"{path}.npy", times[:, None]), "mine@100", rows).extract()
    sample, words = project.store().read("s1"), [word for word in project.rows("words") if word["id"] == "s1"]
    for word in words:
        (found,) = set(sample["tokens.video"][sample["token_words"] == word["word_index"], 0])
        assert found == pytest.approx((word["start_s"] + word["end_s"]) / 2, abs=0.011)
    assert project.entries("boxes") == project.entries("audio") == [] and len(words) == 6


def test_without_clips_the_words_are_spread_over_the_frames(project):
    def frames(path, _):
        np.savez(f"{path}.npz", features=np.repeat([1.0, 2, 3], 4)[:, None], times=np.arange(12) / 10)

    sample = give(project.with_table(ROWS), "audio", frames).extract().store().read("s0")
    assert [set(sample["tokens.audio"][sample["token_words"] == word, 0]) for word in (2, 3, 4)] == [{1}, {2}, {3}]


@pytest.mark.parametrize(
    "text",
    [
        "frame, timestamp, AU01, AU02\n1, 0.0, 1.5, 2\n2, 0.5, 3, 4\n",
        "name;frameTime;AU01;AU02\r\n'x';0,0;1,5;2\r\n\r\n'x';0,5;3;4\r\n",
        "\ufeffAction units\n\nTIME_S\tAU01\tAU02\n0.5\t3\t4\n0\t1.5\t2\n",
        ",time,AU01,AU02\n0,0,1.5,2\n1,0.5,3,4\n",
    ],
)
def test_tables_as_tools_write_them(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    matrix = read_matrix(tmp_path / "a.csv")
    assert (matrix.values.tolist(), matrix.times.tolist()) == ([[1.5, 2], [3, 4]], [0, 0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [("time,f0\ns,Hz\n0,1\n", "row 2 has 'Hz' under f0"), ("a,b,note\n1,2,ok\n", "row 2 has 'ok' under note")],
)
def test_a_cell_that_is_no_number_is_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / "a.csv")


def test_columns_go_by_their_names(project):
    def table(path, number):
        path.with_suffix(".csv").write_text("a,b\n" + "1,2\n" * 3 if number % 2 else "B,A\n" + "2,1\n" * 3)

    store = give(project.with_table(ROWS), "audio", table).extract().store()
    assert store.read("s0")["utterance.audio"].tolist() == store.read("s1")["utterance.audio"].tolist() == [[2, 1]] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.zeros((4, 2)), "4 rows for 3 words"),
        (np.zeros((3, 5)), "5 features, and s0_c.npy 2"),
        (np.zeros(3), r"shape \(3,\)"),
        (np.array([{}] * 3), "cannot be read"),
    ],
)
def test_a_file_that_does_not_fit(project, content, message):
    give(project.with_table(ROWS), "audio", by_word)
    np.save(project.folder / "mine" / "s3.npy", content)
    with pytest.raises(DeadpanError, match=rf"data.audio_features(.|\n)*s3\.npy.*{message}"):
        project.run("ingest")


def test_what_is_missing_left_over_or_changed_is_noticed(project, capsys):
    before = give(project.with_table(ROWS), "audio", by_word).extract().store().fingerprint
    (project.folder / "mine" / "s3.npy").rename(project.folder / "mine" / "s33.npy")
    np.save(project.folder / "mine" / "s2.npy", np.full((3, 2), np.nan))
    store, said = project.extract().store(), capsys.readouterr().err
    assert store.fingerprint != before and [bad["id"] for bad in store.meta["bad_clips"]] == ["s3"]
    assert "no sample's features: s33.npy" in said and "6 empty, infinite or NaN values" in said
