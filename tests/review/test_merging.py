from dataclasses import replace

import pytest
from dvc.utils.hydra import apply_overrides

from pipeline.config.params import Params, flatten, read_yaml
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.data_params import Data
from pipeline.review.label_staleness import unmerged_labels
from pipeline.storage.files import read_json, write_json, write_text
from tests.support import DEMO, ROOT, make_clip, table_rows


def merged(project, page):
    """What the pipeline reads after a merge."""
    page.call("merge", train=True)
    data = Params.load(project.folder / "params.yaml")[Data]
    corpus, _ = read_dataset(project.raw / data.name, data.format, data.task, data.valence, data.reading)
    return {sample.id: sample for sample in corpus.samples}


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
    assert (shown["scene"]["text"], shown["line"]["text"]) == ("Fixed | twice.", "line a 0")
    assert shown["scene"]["clips"]["line"].endswith("start=0.25&end=1.0")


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


@pytest.mark.parametrize("comment", ["", "  # as release 0.4 has it"])
def test_merging_resets_what_described_the_datasets_own_files(bare, page_of, comment):
    bare.with_table(table_rows(4, label=lambda n: "sn"[n % 2]))
    path = bare.folder / "params.yaml"
    shipped = (ROOT / "params.yaml").read_text()
    path.write_text(shipped.replace("files: []", f"files: []{comment}").replace("codes: []", f"codes: []{comment}"))
    settings = ["data.name=own", "data.label_codes=['s=1','n=0']", "data.files=[samples.csv]"]
    apply_overrides(str(path), settings)
    page = page_of(bare)
    page.save("ann", "s0", note="fine")
    assert [sample.labels["sarcasm"] for sample in merged(bare, page).values()] == [1, 0, 1, 0]
    after = flatten(read_yaml(path))
    assert after == flatten(read_yaml(ROOT / "params.yaml")) | {"data.name": after["data.name"]}
    assert page_of(bare).mine("ann", "s0")["note"] == "fine"


def test_a_merged_table_does_not_borrow_the_valence_of_another_dataset(bare, page_of):
    page = page_of(bare.with_table(table_rows(4)).set({"data.name": "mustard", "data.valence": "mustard_pp"}))
    page.call("merge", train=True, data="own")
    assert len(Params.load(bare.folder / "params.yaml")[Data].name) > len("own")
    assert len(merged(bare, page)) == 4 and Params.load(bare.folder / "params.yaml")[Data].valence == "own"


def test_any_list_param_can_be_filled_and_emptied_again_by_dvc(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text((ROOT / "params.yaml").read_text())
    shipped = flatten(read_yaml(path))
    lists = [name for name, value in shipped.items() if isinstance(value, list)]
    for value in ("[a,b]", "[]"):
        apply_overrides(str(path), [f"{name}={value}" for name in lists])
    assert flatten(read_yaml(path)) == shipped | {name: [] for name in lists}


def test_a_withheld_test_part_stays_whole_until_each_of_its_lines_has_a_label(bare, page_of):
    parts = {"split": lambda n: "train" if n < 6 else "test", "label": lambda n: n % 2 if n < 6 else ""}
    page = page_of(bare.with_table(table_rows(10, **parts)))

    def test_labels():
        return [sample.labels.get("sarcasm") for sample in merged(bare, page).values() if sample.split == "test"]

    page.save("ann", "s6", label=0)
    page.save("ann", "s7", label=1)
    assert test_labels() == [None] * 4 and page.call("merge_preview")["held_back"] == 2
    page.save("ann", "s8", label=1)
    page.save("ann", "s9", "decision", unsure=True)
    assert test_labels() == [0, 1, 1]
