import json
import subprocess

import av
import numpy as np
import pandas as pd
import pytest

from pipeline.review import trying
from pipeline.review.access import project_token
from pipeline.review.label_scheme import label_scheme
from pipeline.review.system_scores import answer_of, read_scores
from pipeline.storage.files import csv_text
from tests.review.conftest import TOKEN
from tests.support import COMMIT, make_clip, table_rows, tone, write_table


def test_the_views_are_what_the_predictions_say(demo, page_of):
    page = page_of(demo)
    table = pd.read_csv(demo.reports / "predictions.csv").query("model not in ('chance', 'majority')")
    wrong = {model: set(rows.id[rows.label != rows.prediction]) for model, rows in table.groupby("model")}
    cuci = table[table.model == "cuci"].set_index("id")
    sureness = cuci[["p_0", "p_1"]].max(axis=1)
    confident = page.ids(view="confident", a="cuci", sure=0.5)
    assert set(confident) == wrong["cuci"] != set() and sureness[confident].is_monotonic_decreasing
    assert page.ids(view="confident", a="cuci", sure=sureness[confident[0]]) == confident[:1]
    assert set(page.ids(view="versus", a="svm_text", b="cuci")) == wrong["cuci"] - wrong["svm_text"] != set()
    assert set(page.ids(view="everyone", among="models")) == wrong["cuci"] & wrong["pcmnet"]
    assert set(page.ids(view="everyone")) == set.intersection(*wrong.values())
    assert cuci.p_1[page.ids(sort="-system.cuci")].is_monotonic_decreasing
    assert set(page.ids(filters={"fold": "2"}, label="1")) == set(cuci.query("fold == 2 and label == 1").index)
    doubted = {weak["id"] for weak in demo.report("details.json")["audit"]["weak_alignments"]}
    assert set(page.ids(view="doubtful")) == doubted != set()


def test_changed_answers_are_found_in_a_revision(demo, bare, page_of):
    (bare.raw / "demo").symlink_to(demo.raw / "demo")
    bare.reports.mkdir()
    for name in ("details.json", "predictions.csv"):
        (bare.reports / name).symlink_to(demo.reports / name)
    answers = demo.report("answers.json")
    first = next(iter(answers["answers"]["cuci"].values()))
    first[0] = 1 - first[0]
    (bare.reports / "answers.json").write_text(json.dumps(answers))
    subprocess.run(f"git init -q && git add reports/answers.json && {COMMIT}", shell=True, cwd=bare.folder, check=True)
    page = page_of(bare)
    assert page.ids(view="changed") == []
    (bare.reports / "answers.json").write_bytes((demo.reports / "answers.json").read_bytes())
    (row,) = page.call("rows", view="changed", revision="HEAD")["rows"]
    assert (row["id"], row["earlier"]) == (answers["folds"][0]["ids"][0], {"cuci": first[0]})
    assert "is no git revision" in page.error("rows", view="changed", revision="--output=x")


@pytest.mark.parametrize(
    ("labels", "columns", "rows", "wrong", "answer"),
    [
        ([-1.0, 2.0], [], [[0.5], [1.0]], [True, False], 0.5),
        (["a", "b"], ["p_a", "p_b"], [["b", "", ""], ["b", "", ""]], [True, False], "b"),
        ([["a"], ["a", "b"]], ["p_a", "p_b"], [["a", 0.9, 0.1], ["a", 0.9, 0.4]], [False, True], ["a"]),
        ([["a", "b"], []], ["p_a", "p_b"], [["a, b", "", ""], ["a", "", ""]], [False, True], ["a", "b"]),
    ],
)
def test_each_kind_of_task_is_judged(tmp_path, labels, columns, rows, wrong, answer):
    ids = ["NA", "=007"]
    body = [["m", 0, 0, id_, "", *row] for id_, row in zip(ids, rows, strict=True)]
    (tmp_path / "p.csv").write_text(csv_text([["model", "seed", "fold", "id", "label", "prediction", *columns], *body]))
    scheme = label_scheme("mood", labels)
    (system,), _ = read_scores(tmp_path / "p.csv", {}, {}, dict(zip(ids, labels, strict=True)), scheme)
    assert system.wrong.tolist() == wrong and answer_of(system, 0, scheme) == answer


def test_a_table_without_any_run_is_searched_and_says_what_to_run(bare, page_of):
    page = page_of(bare.with_table(table_rows(120, mood=lambda n: "xyz"[n % 3], take=lambda n: n % 12)))
    assert page.call("dataset")["filters"]["mood"] == [["x", 40], ["y", 40], ["z", 40]]
    assert page.ids(search="LINE 119") == ["s119"]
    assert page.ids(filters={"mood": "y"}, label="0")[:2] == ["s4", "s10"]
    assert page.ids(sort="-take")[0] == "s11" and page.ids(offset=100)[-1] == "s119"
    for view in ("confident", "versus", "everyone", "changed", "doubtful"):
        assert "dvc exp run -S data.name=own" in page.error("rows", view=view)
    assert "dvc repro" in page.error("explain", id="s1", key="a")
    assert "dvc repro" in page.error("try_line", text="Sure.", key="b")


def test_a_span_is_cut_exactly_and_only_the_datasets_clips_are_served(bare, page_of, tmp_path):
    make_clip(bare.raw / "own" / "long.mkv", seconds=4)
    whole = make_clip(bare.raw / "own" / "whole.mp4")
    (bare.raw / "secret.wav").write_text("no clip")
    clips = ["long.mkv", "whole.mp4", "../secret.wav"]
    rows = table_rows(3, clip=clips.__getitem__, start=[2, "", ""].__getitem__, end=[3, "", ""].__getitem__)
    page = page_of(bare.with_table(rows))
    (tmp_path / "cut.webm").write_bytes(page.get(page.call("line", id="s0")["scene"]["clips"]["line"]).content)
    with av.open(str(tmp_path / "cut.webm")) as file:
        greys = [frame.to_ndarray(format="rgb24")[20:28, 20:40].mean() for frame in file.decode(video=0)]
    assert np.allclose([greys[0], greys[-1]], [5 * 24, 5 * 35], atol=3)
    part = page.get("clip?id=s1", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, whole.read_bytes()[10:20])
    assert page.get("clip?id=s1&convert=1").headers["content-type"] == "video/webm"
    for query in ("id=s2", "id=s1&part=1", "id=../secret.wav", "id=s1&data=..", "id=s0&start=3&end=9999"):
        response = page.get(f"clip?{query}")
        assert response.status_code in (400, 404) and "error" in response.json()


def test_nothing_of_the_project_is_served_without_the_token(bare, page_of):
    page = page_of(bare.with_table(table_rows(2), clips=True))
    request = page.saving("ann", "s0", label=1)
    for query in ("", "token=", "token=wrong", "token=é"):
        answers = [
            page.http.post(f"/api/save?{query}", json=request),
            page.http.post(f"/api/rows?{query}", json={}),
            page.http.post(f"/upload?name=a.mp4&{query}", content=b"x"),
            page.http.get(f"/clip?id=s0&{query}"),
            page.http.get(f"/explanation/a?{query}"),
        ]
        assert [answer.status_code for answer in answers] == [403] * 5
    assert not (bare.folder / "labels").exists()
    behind_a_proxy = {"Host": "hub.example", "Origin": "https://hub.example"}
    assert page.http.post(f"/api/save?token={TOKEN}", json=request, headers=behind_a_proxy).status_code == 200


def test_a_projects_token_is_its_own_lasts_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert project_token(tmp_path / "a") == project_token(tmp_path / "a") != project_token(tmp_path / "b")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("review-tokens/*")] == [0o600] * 2


def upload(page, name, content):
    return page.http.post("/upload", params={"name": name, "token": TOKEN}, content=content)


def test_uploads_and_requests_have_limits(bare, page_of, monkeypatch):
    page = page_of(bare.with_table(table_rows(2)))
    monkeypatch.setattr(trying, "MAX_UPLOAD_BYTES", 1000)
    for body in (b"x" * 1001, iter([b"x" * 600, b"x" * 600])):
        response = upload(page, "a.mp4", body)
        assert response.status_code == 413 and "over the limit" in response.text
    assert "a.html is no video or sound" in upload(page, "a.html", b"x").text
    assert not list(page.state.scratch.glob("uploads/*"))
    assert page.post("rows", search="x" * 300_000).status_code == 413
    assert "Drop it again" in page.error("try_line", upload="../../params.yaml", key="a")


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"start": "5"}, "phone.3gp: a span must end after it starts"),
        ({"start": "0.2", "end": "0.201"}, "Correct Start and End"),
        ({"end": "soon"}, "“soon” under End is no time"),
        ({"text": "x" * 5001}, "the line is over the limit of 5,000 characters"),
        ({"start": "0.5"}, "No model has been trained"),  # the form is right: the span ends with the clip
    ],
)
def test_a_clip_is_known_by_its_content_and_errors_name_the_forms_fields(bare, page_of, tmp_path, form, cause):
    page = page_of(bare.with_table(table_rows(2)))
    sent = upload(page, "phone.3gp", make_clip(tmp_path / "a.mp4").read_bytes()).json()
    assert cause in page.error("try_line", key="a", clip_name="phone.3gp", **sent, **form)


def test_search_ignores_the_kind_of_apostrophe(bare, page_of):
    page = page_of(bare.with_table(table_rows(3, text=["I don’t.", "You don't.", "Do."].__getitem__)))
    assert page.ids(search="don't") == page.ids(search="DON’T") == ["s0", "s1"]


def test_a_system_is_never_compared_with_itself_and_is_not_sure_without_probabilities(demo, page_of):
    page = page_of(demo)
    assert page.ids(view="versus", a="pcmnet") == page.ids(view="versus", a="pcmnet", b="cuci")
    assert page.ids(view="versus", a="svm_text", b="svm_text") == page.ids(view="versus", a="svm_text", b="cuci") != []
    systems = page.call("dataset")["systems"]
    svm = [system["name"] for system in systems].index("svm_text")
    assert not systems[svm]["has_confidence"]
    assert {row["answers"][svm]["text"] for row in page.call("rows")["rows"]} == {"sarcastic", "not sarcastic"}


@pytest.mark.parametrize(
    ("columns", "has_clips", "is_advised"),
    [({}, True, True), ({}, False, False), ({"label": ["1", ""].__getitem__}, True, False), (None, True, False)],
    ids=["fit", "without clips", "partly labelled", "the training data"],
)
def test_evaluate_is_advised_only_where_it_works(demo, bare, page_of, columns, has_clips, is_advised):
    for name in ("features", "runs"):
        (bare.folder / name).symlink_to(demo.folder / name)
    if columns is None:
        (bare.raw / "other").symlink_to(demo.raw / "demo")
    else:
        write_table(bare.raw / "other" / "lines.csv", table_rows(2, **columns))
        for number in range(2 if has_clips else 0):
            make_clip(bare.raw / "other" / f"s{number}.mp4")
    assert ("deadpan evaluate raw/other" in page_of(bare).call("next_step", data="other")["advice"]) == is_advised


def test_the_waveform_shows_the_sound_around_a_span(bare, page_of):
    wave = tone(10)
    wave[: 5 * 16_000] = wave[6 * 16_000 :] = 0
    make_clip(bare.raw / "own" / "long.mkv", seconds=10, wave=wave)
    page = page_of(bare.with_table(table_rows(2, clip="long.mkv", start=4, end=7)))
    found = page.call("waveform", id="s0", span=[4, 7])
    times = np.linspace(found["start_s"], found["end_s"], len(found["peaks"]))
    loud = times[np.array(found["peaks"]) > 30]
    assert (found["start_s"], found["end_s"]) == (2.5, 8.5) and [loud[0], loud[-1]] == pytest.approx([5, 6], abs=0.06)
