"""An answer stays with its line, or is not used, whatever is done to the table."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.review.events import Event
from pipeline.review.line_finder import LineFinder
from pipeline.schema.sample import Sample
from tests.support import write_table

GREAT = "Oh, great."


def edit(project, rows):
    write_table(project.raw / "own" / "samples.csv", [row | {"label": ""} for row in rows])


@pytest.fixture
def labelled(bare, page_of):
    """Labels a table through the page, or writes the file that release 0.4 would have."""

    def label(rows, labels, as_release_0_4=False):
        page = page_of(bare.with_table([row | {"label": ""} for row in rows]))
        texts = {row.get("id", str(number)): row["text"] for number, row in enumerate(rows, 1)}
        file = bare.folder / "labels" / "own" / "sarcasm" / "ann.jsonl"
        file.parent.mkdir(parents=True)
        for id_, value in labels.items():
            if as_release_0_4:
                event = {"format_version": 1, "key": id_, "time": "2026-03-02T09:14:07Z", "role": "answer", "id": id_}
                with file.open("a") as lines:
                    print(json.dumps(event | {"text": texts[id_], "change": {"label": value}}), file=lines)
            else:
                page.save("ann", id_, label=value)
        return page

    return label


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("text", "kept"), [("Oh, great!", {"b": 1}), ("Something else entirely.", {})])
def test_correcting_a_line_does_not_give_its_label_to_its_twin(bare, labelled, text, kept, is_old):
    page = labelled([{"id": "a", "text": GREAT}, {"id": "b", "text": GREAT}], {"b": 1}, is_old)
    edit(bare, [{"id": "a", "text": GREAT}, {"id": "b", "text": text}])
    assert page.labels("ann") == kept
    assert ("answers for b are kept and not used" in page.notices()) == (not kept)


@pytest.mark.parametrize("is_old", [False, True])
def test_deleting_a_row_without_ids_does_not_give_its_label_to_its_twin(bare, labelled, is_old):
    rows = [{"text": text} for text in ("One.", GREAT, "Two.", "Three.", GREAT)]
    page = labelled(rows, {"2": 1, "4": 1, "5": 0}, is_old)
    assert page.labels("ann") == {"2": 1, "4": 1, "5": 0}
    edit(bare, [rows[0], *rows[2:]])
    assert page.labels("ann") == {"3": 1, "4": 0} and "answers for 2 are kept" in page.notices()
    edit(bare, rows)
    assert page.labels("ann") == {"2": 1, "4": 1, "5": 0}


def test_a_line_that_is_given_the_old_text_of_a_corrected_one_does_not_get_its_label(bare, labelled):
    page = labelled([{"id": "a", "text": "Oh, grate."}, {"id": "b", "text": GREAT}], {"b": 1})
    edit(bare, [{"id": "a", "text": GREAT}, {"id": "b", "text": "Oh, great!"}])
    assert page.labels("ann") == {} and "answers for b are kept" in page.notices()


def test_old_answers_to_twins_are_not_guessed_if_one_was_deleted_before_they_were_opened(bare, labelled):
    rows = [{"text": text} for text in (GREAT, GREAT, "Two.")]
    page = labelled(rows, {"1": 1, "2": 0, "3": 1}, as_release_0_4=True)
    edit(bare, rows[1:])
    assert page.labels("ann") == {"2": 1}


def test_an_answer_from_a_page_that_shows_the_table_before_an_edit_finds_its_line(bare, labelled):
    rows = [{"text": GREAT, "speaker": name} for name in ("A", "B", "C")]
    page = labelled(rows, {})
    gone, moved = page.saving("ann", "1", label=0), page.saving("ann", "2", label=1)
    edit(bare, rows[1:])
    page.call("save", **moved)
    assert "no longer has this line" in page.error("save", **gone) and page.labels("ann") == {"1": 1}


@given(st.data(), st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("AB")), min_size=2, max_size=12))
def test_no_answer_moves_to_another_line_when_a_row_is_deleted(data, rows):
    def finder(table):
        return LineFinder({str(n): Sample(str(n), text, speaker) for n, (text, speaker) in enumerate(table, 1)})

    about = {"format_version": 1, "key": "", "time": "2026-03-02T09:14:07Z", "role": "answer"}
    events = [Event(**dict(finder(rows).reference(str(n))), **about) for n in range(1, len(rows) + 1)]
    assert finder(rows).placed(events) == [event.id for event in events]
    gone = data.draw(st.integers(0, len(rows) - 1))
    found = finder(rows[:gone] + rows[gone + 1 :]).placed(events)
    assert found.pop(gone) is None
    del rows[gone]
    for number, id_ in enumerate(found, 1):
        assert id_ in (str(number), None)
