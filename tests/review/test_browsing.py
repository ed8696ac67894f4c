import json
import subprocess

import av
import numpy as np
import pandas as pd
import pytest

from pipeline.review import uploads
from pipeline.review.label_scheme import label_scheme
from pipeline.review.system_scores import answer_of, read_scores
from pipeline.storage.files import csv_text
from tests.support import COMMIT, make_clip, table_rows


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
    assert "dvc repro" in page.error("explain", id="s1") and "dvc repro" in page.error("try_line", text="Sure.")


def test_a_span_is_cut_exactly_and_only_the_datasets_clips_are_served(bare, page_of, tmp_path):
    make_clip(bare.raw / "own" / "long.mkv", seconds=4)
    whole = make_clip(bare.raw / "own" / "whole.mp4")
    (bare.raw / "secret.wav").write_text("no clip")
    clips = ["long.mkv", "whole.mp4", "../secret.wav"]
    rows = table_rows(3, clip=clips.__getitem__, start=[2, "", ""].__getitem__, end=[3, "", ""].__getitem__)
    page = page_of(bare.with_table(rows))
    (tmp_path / "cut.webm").write_bytes(page.http.get(page.call("line", id="s0")["clips"]["line"]).content)
    with av.open(str(tmp_path / "cut.webm")) as file:
        greys = [frame.to_ndarray(format="rgb24")[20:28, 20:40].mean() for frame in file.decode(video=0)]
    assert np.allclose([greys[0], greys[-1]], [5 * 24, 5 * 35], atol=3)
    part = page.http.get("/clip?id=s1", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, whole.read_bytes()[10:20])
    assert page.http.get("/clip?id=s1&convert=1").headers["content-type"] == "video/webm"
    for query in ("id=s2", "id=s1&part=1", "id=../secret.wav", "id=s1&data=..", "id=s0&start=3&end=9999"):
        response = page.http.get(f"/clip?{query}")
        assert response.status_code in (400, 404) and "error" in response.json()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example:8765"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_sites_are_refused_and_a_tunnel_is_not(bare, page_of, headers, status):
    page = page_of(bare.with_table(table_rows(2)))
    assert page.http.post("/api/save", json=page.saving("ann", "s0", label=1), headers=headers).status_code == status
    assert (bare.folder / "labels").exists() == (status == 200)


def test_uploads_and_requests_have_limits(bare, page_of, monkeypatch):
    page = page_of(bare.with_table(table_rows(2)))
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 1000)
    for body in (b"x" * 1001, iter([b"x" * 600, b"x" * 600])):
        response = page.http.post("/upload?name=a.mp4", content=body)
        assert response.status_code == 413 and "over the limit" in response.text
    assert not list(page.state.scratch.glob("uploads/*"))
    assert page.http.post("/upload?name=a.html", content=b"x").status_code == 400
    assert page.http.post("/api/rows", json={"search": "x" * 300_000}).status_code == 413
    assert "Drop it again" in page.error("try_line", upload="../../params.yaml")
