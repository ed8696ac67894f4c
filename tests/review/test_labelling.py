import pytest

from pipeline.review.agreement import measure
from pipeline.review.label_scheme import label_scheme
from tests.review.test_merging import merged
from tests.support import table_rows


def unsettled(page):
    return [row["id"] for row in page.call("disputes")["rows"]]


def test_a_request_that_is_sent_twice_counts_once(bare, page_of):
    page = page_of(bare.with_table(table_rows(4, label="")))
    page.save("ann", "s0", label=1)
    request = page.saving("Ann", "s1", label=0)
    undo = {"labeller": "ann", "role": "answer", "key": "undo", "undoes": [request["key"]]}
    for name, sent in [("save", request)] * 2 + [("undo", undo)] * 2 + [("save", request)]:
        page_of(bare).call(name, **sent)
    assert page.labels(" ANN ") == {"s0": 1}


def test_an_answer_goes_to_the_task_that_was_shown_though_an_experiment_has_changed_the_params(bare, page_of):
    page = page_of(bare.with_table(table_rows(2)))
    request = page.saving("ann", "s0", label=1)
    bare.set({"data.task": "humor"})
    page.call("save", task="sarcasm", **request)
    assert page.labels("ann") == {} and page_of(bare.set({"data.task": "sarcasm"})).labels("ann") == {"s0": 1}


def test_a_tab_that_is_behind_cannot_replace_an_answer_but_can_add_to_it(bare, page_of):
    page = page_of(bare.with_table(table_rows(2)))
    other, same, note = (page.saving("ann", "s0", **change) for change in ({"label": 0}, {"label": 1}, {"note": "dry"}))
    page.save("ann", "s0", label=1)
    assert "in another tab" in page.error("save", **other)
    page.call("save", **same)
    page.call("save", **note)
    assert (page.mine("ann", "s0")["label"], page.mine("ann", "s0")["note"]) == (1, "dry")


@pytest.mark.parametrize(
    ("typed", "again"), [("O'Brien", "o’brien"), ("İpek", "ipek"), ("प्रिया", "प्रिया "), ("José", "JOSE\u0301")]
)
def test_peoples_names_are_accepted_however_they_are_typed(bare, page_of, typed, again):
    page = page_of(bare.with_table(table_rows(2)))
    page.save(typed, "s0", label=1)
    assert page_of(bare).labels(again) == {"s0": 1}


def test_an_answer_is_not_blind_once_its_labeller_has_seen_others(bare, page_of):
    page = page_of(bare.with_table(table_rows(4, label="")))
    for id_ in ("s0", "s1", "s2", "s3"):
        page.save("ann", id_, label=0, note="her note")
    assert "her note" not in str([page.call("scenes", labeller="bo", ids=["s1"]), page.call("answers", labeller="bo")])
    page.save("bo", "s0", label=0)
    page.save("bo", "s1", label=1)
    page.call("line", labeller="bo", id="s2")
    page.save("cy", "s3", "flag", label=1)
    page.call("disputes", labeller="bo")  # lists s1 and s3
    restarted = page_of(bare)
    for id_ in ("s1", "s2", "s3"):
        restarted.save("bo", id_, label=0)
    (row,) = restarted.call("agreement")["rows"]
    assert (row["lines"], row["same"]) == (2, 0.5)  # s1 still counts, with the answer that was given blind


def test_classes_keep_their_keys(bare, page_of):
    def keys(classes=()):
        return {each["value"]: each["key"] for each in page_of(bare, classes).call("dataset")["scheme"]["classes"]}

    bare.with_table(table_rows(3, label="")).set({"data.task": "mood"})
    first = keys(["joy", "anger", "fear"])
    page_of(bare).save("ann", "s0", label="joy")
    assert keys() == first == {"anger": "1", "fear": "2", "joy": "3"}
    assert keys(["awe", "fear"]) == keys() == {"fear": "2", "joy": "3", "awe": "4"}


@pytest.mark.parametrize(
    ("labeller", "change", "cause"),
    [
        ("../ann", {"label": 1}, "Type your name"),
        ("ann", {"label": 2}, "is no label of sarcasm"),
        ("ann", {"transcript": " "}, "transcript is empty"),
        ("ann", {"span": [0.5, 0.2]}, "must end after it starts"),
        ("ann", {"span": [0.5, 0.501]}, "last from 0.1"),
        ("ann", {"span": [30, 31]}, "it lasts 1.0 s"),
    ],
)
def test_a_wrong_answer_is_refused_and_nothing_is_written(bare, page_of, labeller, change, cause):
    page = page_of(bare.with_table(table_rows(2), clips=True))
    assert cause in page.error("save", **page.saving("ann", "s0", **change) | {"labeller": labeller})
    assert not (bare.folder / "labels").exists()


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

    assert unsettled(page) == ["s0", "s1", "s2", "s5"] and page.ids(view="flagged") == ["s2"]
    assert labels() == {"s0": 0, "s1": 0, "s2": 0, "s3": 1, "s4": 1}
    assert page.call("settle_by_majority", labeller="cy", key="all")["settled"] == 1
    page.save("cy", "s1", "decision", unsure=True)
    page.save("cy", "s2", "decision", label=1)
    assert unsettled(page) == ["s5"] and labels() == {"s0": 1, "s2": 1, "s3": 1, "s4": 1}
    page.save("dee", "s0", label=0)
    assert unsettled(page) == ["s0", "s5"]


def test_a_decision_takes_a_newer_fix_and_a_note_does_not_reopen_it(bare, page_of):
    page = page_of(bare.with_table(table_rows(2)))
    page.save("ann", "s0", label=1)
    page.save("bo", "s0", "flag", note="odd")
    page.save("cy", "s0", "decision", label=0)
    page.save("ann", "s0", note="I still think so.")
    page.save("bo", "s0", "flag", note="odd indeed")
    assert unsettled(page) == []
    page.save("ann", "s0", transcript="Heard again.")
    assert unsettled(page) == ["s0"]
    page.save("cy", "s0", "decision", label=1)
    assert unsettled(page) == [] and merged(bare, page)["s0"].utterance == "Heard again."


def test_settling_by_majority_is_one_step_to_repeat_or_undo(bare, page_of):
    page = page_of(bare.with_table(table_rows(3, label=0)))
    for labeller in ("ann", "bo"):
        for id_ in ("s0", "s1", "s2"):
            page.save(labeller, id_, label=1)
    assert [page.call("settle_by_majority", labeller="cy", key="all")["settled"] for _ in range(2)] == [3, 3]
    page.undo("cy", "decision")
    assert unsettled(page) == ["s0", "s1", "s2"]
