from dataclasses import replace

import pytest

from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.data_params import Data
from pipeline.review.consensus import measure
from pipeline.review.label_scheme import label_scheme
from pipeline.review.label_staleness import unmerged_labels
from pipeline.storage.files import read_json, write_json, write_text
from tests.support import DEMO, ROOT, make_clip, table_rows, write_table


def merged(project, page):
    """What the pipeline reads after a merge."""
    page.call("merge", train=True)
    data = Params.load(project.folder / "params.yaml")[Data]
    corpus, _ = read_dataset(project.raw / data.name, data.format, data.task, data.valence, data)
    return {sample.id: sample for sample in corpus.samples}


def test_answers_outlast_a_restart_a_torn_write_and_a_second_server(bare, page_of):
    bare.with_table(table_rows(4, label=""))
    first, second = page_of(bare), page_of(bare)
    request = first.saving("Ann", "s0", label=1)
    first.call("save", **request)
    second.save(" ANN ", "s0", note="dry")
    first.call("save", **request)
    file = bare.folder / "labels" / "own" / "sarcasm" / "ann.jsonl"
    file.write_bytes(file.read_bytes() + b'{"format_version":1,"key":"cut')
    second.save("ann", "s1", unsure=True)
    page = page_of(bare)
    assert page.call("queue", labeller="ann", order="table")["statuses"] == ["done", "unsure", "open", "open"]
    assert (page.mine("ann", "s0")["label"], page.mine("ann", "s0")["note"]) == (1, "dry")
    assert "ann.jsonl: line 4 cannot be read" in page.call("problems")["notices"][0]
    assert [page.call("undo", labeller="ann", role="answer", key=key)["id"] for key in "aab"] == ["s1", "s1", "s0"]
    assert (page.mine("ann", "s0")["label"], page.mine("ann", "s0")["note"]) == (1, "")


def test_a_labeller_gets_no_other_answer_unless_they_ask(bare, page_of):
    page = page_of(bare.with_table(table_rows(4)))
    page.save("ann", "s1", label=0, note="ann's note")
    blind = page.call("task", labeller="bo", id="s1")
    assert blind["known"] is None and blind["mine"]["label"] is None and "ann" not in str(blind)
    assert page.call("task", labeller="bo", id="s1", reveal=True)["known"]["given"] == 1
    page.save("bo", "s1", label=0, aided=True)
    page.save("bo", "s1", label=1, aided=False)
    page.save("cy", "s1", "flag", label=0)
    assert [row["between"] for row in page.call("agreement")["rows"]] == ["ann and the dataset"]


@pytest.mark.parametrize(
    ("labeller", "change", "cause"),
    [
        ("../ann", {"label": 1}, "Type your name"),
        ("ann", {"label": 2}, "is no label of sarcasm"),
        ("ann", {"transcript": " "}, "transcript is empty"),
        ("ann", {"span": [0.5, 0.2]}, "must end after it starts"),
        ("ann", {"span": [30, 31]}, "it lasts 1.0 s"),
    ],
)
def test_a_wrong_answer_is_refused_and_nothing_is_written(bare, page_of, labeller, change, cause):
    page = page_of(bare.with_table(table_rows(2), clips=True))
    assert cause in page.error("save", **page.saving(labeller, "s0", **change))
    assert not (bare.folder / "labels").exists()


def test_answers_follow_their_lines_when_rows_are_numbered_anew(bare, page_of):
    rows = [{"text": text, "label": ""} for text in ("One.", "Two.", "Three.")]
    page = page_of(bare.with_table(rows))
    page.save("ann", "1", label=0)
    page.save("ann", "2", label=1)
    open_tab = page.saving("ann", "2", label=0)
    write_table(bare.raw / "own" / "samples.csv", rows[1:])
    assert [page.mine("ann", id_)["label"] for id_ in "12"] == [1, None]
    assert "the answers for 1 are kept and not used" in page.call("problems")["notices"][0]
    assert "is now another line" in page.error("save", **open_tab)


def test_alpha_is_that_of_krippendorffs_worked_example():
    """The binary data of "Computing Krippendorff's Alpha-Reliability": 1 - 19 * 4 / (14 * 6)."""
    labellers = [dict(enumerate(map(int, labels))) for labels in ("0100000010", "1110010000")]
    scheme = label_scheme("sarcasm", [])
    found = measure("", labellers, scheme)
    assert (found.lines, found.same, found.alpha) == (10, 0.6, pytest.approx(1 - 19 * 4 / (14 * 6)))
    tenfold = measure("", [{n: labels[n % 10] for n in range(100)} for labels in labellers], scheme)
    assert found.interval[0] < tenfold.interval[0] < tenfold.alpha < tenfold.interval[1] < found.interval[1]
    assert measure("", [{1: 1, 2: 1}, {1: 1, 2: 1}], scheme).alpha is None
    assert measure("", [{1: 1}, {2: 1}], scheme) is None


def test_only_a_decision_changes_a_datasets_label(bare, page_of):
    page = page_of(bare.with_table(table_rows(7, label=lambda n: [0, 0, 0, 1, "", "", ""][n])))
    for labeller, labels in {"ann": {"s0": 1, "s1": 1, "s4": 1, "s5": 1}, "bo": {"s0": 1, "s5": 0}}.items():
        for id_, label in labels.items():
            page.save(labeller, id_, label=label)
    page.save("ann", "s2", "flag", label=1)

    def labels():
        return {id_: sample.labels["sarcasm"] for id_, sample in merged(bare, page).items()}

    def unsettled():
        return [row["id"] for row in page.call("disputes")["rows"] if row["outcome"]["disputes"]]

    assert unsettled() == ["s0", "s1", "s2", "s5"] and page.ids(view="flagged") == ["s2"]
    assert labels() == {"s0": 0, "s1": 0, "s2": 0, "s3": 1, "s4": 1}
    assert page.call("settle_by_majority", labeller="cy", key="all") == {"settled": 1}
    page.save("cy", "s1", "decision", unsure=True)
    page.save("cy", "s2", "decision", label=1)
    assert unsettled() == ["s5"] and labels() == {"s0": 1, "s2": 1, "s3": 1, "s4": 1}
    page.save("dee", "s0", label=0)
    assert unsettled() == ["s0", "s5"]


def test_merging_changes_no_file_in_raw_and_later_labels_are_stale(bare, page_of):
    rows = [{"Said": f"=line {n}", "label": "", "path": "a"} for n in range(3)]
    bare.with_table(rows)
    shipped = (ROOT / "params.yaml").read_text()
    (bare.folder / "params.yaml").write_text(
        shipped.replace("name: demo", "name: own").replace("    text:\n", "    text: Said\n")
    )
    page = page_of(bare)
    page.save("ann", "1", label=1)
    assert merged(bare, page)["1"].utterance == "=line 0"
    name = page.call("merge_preview")["name"]
    written = (bare.folder / "params.yaml").read_text().splitlines()
    assert [line.split()[:2] for line in written if line not in shipped.splitlines()] == [["name:", name]]
    assert unmerged_labels(bare.workspace, name, "sarcasm") == []
    before = {path: path.read_bytes() for path in bare.raw.glob("*/*")}
    page.save("ann", "2", label=0)
    assert "labels/own/sarcasm" in unmerged_labels(bare.workspace, name, "sarcasm")[0]
    assert list(merged(bare, page)) == ["1", "2"] and page.call("project")["datasets"] == ["own"]
    assert {path: path.read_bytes() for path in before} == before


def test_a_merged_table_keeps_all_that_a_published_dataset_has(bare, page_of):
    page = page_of(bare.with_demo())
    page.save("ann", "demo_01", note="fine")
    found = merged(bare, page)
    for sample in read_dataset(DEMO)[0].samples:
        clips = {"clip": f"../demo/{sample.clip}", "context_clip": f"../demo/{sample.context_clip}"}
        assert replace(found[sample.id], other_columns={}) == replace(sample, other_columns={}, **clips)


def test_a_fix_reaches_the_contexts_of_later_lines(bare, page_of):
    make_clip(bare.raw / "own" / "episode.mkv", seconds=4)
    rows = table_rows(3, clip="episode.mkv", start=lambda n: n, end=lambda n: n + 1, dialogue="d", turn=lambda n: n)
    page = page_of(bare.with_table(rows))
    page.save("ann", "s0", transcript="Fixed | twice.", span=[0.25, 1])
    page.save("ann", "s1", transcript="One way.")
    page.save("bo", "s1", transcript="Another.")
    found = merged(bare, page)
    assert (found["s0"].utterance, found["s0"].clip_span) == ("Fixed | twice.", [0.25, 1])
    assert found["s2"].context == ["Fixed | twice.", "line b 1"]
    assert [cut.span for cut in found["s2"].context_cuts] == [[0.25, 1], [1, 2]]
    assert found["s0"].dialogue == found["s2"].dialogue is not None
    bare.params = Params.load(bare.folder / "params.yaml")
    bare.run("ingest")
    write_json(bare.reports / "details.json", {"dataset": read_json(bare.features / "dataset.json"), "models": {}})
    write_text(bare.reports / "predictions.csv", "model,seed,fold,id,label,prediction\nm,0,0,s0,0,1\n")
    shown = page.call("line", id="s0")
    assert (shown["text"], shown["original"]["text"]) == ("Fixed | twice.", "line a 0")
    assert shown["clips"]["line"].endswith("start=0.25&end=1.0")


@pytest.mark.parametrize(
    ("given", "classes", "label"),
    [(["", "", ""], ["Joy", "anger"], "joy"), ([0.5, 1.5, ""], [], -0.25), (["joy,fear", "joy", ""], [], ["fear"])],
)
def test_other_kinds_of_task_are_labelled_and_merged(bare, page_of, given, classes, label):
    page = page_of(bare.with_table(table_rows(3, label=given.__getitem__)).set({"data.task": "emotion"}), classes)
    for labeller in ("ann", "bo"):
        page.save(labeller, "s2", label=label)
    assert page.call("agreement")["rows"][0]["same"] == 1
    assert merged(bare, page)["s2"].labels["emotion"] == label
