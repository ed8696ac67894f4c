"""Tables as people save them."""

import csv
import io
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.datasets.corpora import read_dataset
from pipeline.messages.errors import DeadpanError
from pipeline.storage.characters import clean

HEADER = ["id", "text", "label", "context", "context_speakers"]
ROWS = [
    ["007", "Oh, it’s “great”; really", "1", "Café?|No", "A|B"],
    ["b", 'She said "no"…', "0", "", ""],
    ["c", "NA", "1", "", ""],
]


def as_csv(header=HEADER, rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return out.getvalue()


def labelled(yes, no):
    return as_csv(rows=[[*row[:2], yes if row[2] == "1" else no, *row[3:]] for row in ROWS])


def read(content, name="samples.csv", task="sarcasm"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [asdict(sample) for sample in read_dataset(Path(folder), task=task)[0].samples]


def as_workbook():
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in [["My clips"], [], HEADER, *([*row[:2], row[2] == "1", *row[3:]] for row in ROWS)]:
        book.active.append(row)
    book.save(out)
    return out.getvalue()


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FIRST, *REST = as_csv().splitlines(keepends=True)[1:]
SPELLINGS = {
    "bom.csv": as_csv().encode("utf-8-sig"),
    "crlf.csv": as_csv(lineterminator="\r\n"),
    "cr.csv": as_csv(lineterminator="\r"),
    "cp1252.csv": as_csv().encode("cp1252"),
    "mixed.csv": (as_csv(rows=[]) + FIRST).encode() + "".join(REST).encode("cp1252"),
    "mojibake.csv": as_csv().replace("’", "â€™").replace("é", "Ã©"),
    "utf16.tsv": as_csv(delimiter="\t").encode("utf-16"),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.csv": as_csv(delimiter="\t"),
    "quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "headers.csv": as_csv([" ID", "Text ", "LABEL", "Context", "Context Speakers"]),
    "title.csv": "Clips, by label\nexported today\n\n" + as_csv(),
    "empty-rows.csv": as_csv(rows=[[], ROWS[0], [""] * 5, *ROWS[1:], []]),
    "true.csv": labelled("TRUE", "FALSE"),
    "yes.csv": labelled("yes", " No"),
    "exponents.csv": labelled("1E+00", "0e0"),
    "floats.csv": labelled("1.0", "0.0"),
    "list.json": json.dumps(RECORDS),
    "by-id.json": json.dumps({r["id"]: {k: v for k, v in r.items() if k != "id"} for r in RECORDS}, indent=1),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "book.xlsx": as_workbook(),
}


def test_a_clean_table():
    first, second, third = read(as_csv())
    assert (first["id"], first["utterance"], first["labels"]) == ("007", ROWS[0][1], {"sarcasm": 1})
    assert (first["context"], first["context_speakers"]) == (["Café?", "No"], ["A", "B"])
    assert (second["context"], second["labels"], third["utterance"]) == ([], {"sarcasm": 0}, "NA")


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_like_the_clean_table(name):
    assert read(SPELLINGS[name], name) == read(as_csv())


@pytest.mark.parametrize(("broken", "right"), [("donÕt", "don’t"), ("Weā€™re", "We’re"), ("SÃO JOÃO &amp; PÕE",) * 2])
def test_repairs_text_and_leaves_good_text(broken, right):
    assert clean(broken) == right


def test_all_problems_are_listed_at_once():
    with pytest.raises(DeadpanError) as caught:
        read("id,text,label\na,Hi,1\na,Ho,0\nb,Hm,maybe\nc, ,1\nd,Well, no,1\n")
    for expected in (
        "4 problems",
        "samples.csv, row 3: duplicate id 'a'",
        "row 4: `label` is 'maybe'",
        "row 5: `text` is empty",
        "row 6: 4 cells",
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,label\n1,1\n", "a.csv, row 1: missing column text"),
        ("a.csv", "id,label\n1,1\n1,0\n", "2 problems(.|\n)*missing column text(.|\n)*duplicate id"),
        ("a.csv", "id,text\n1,Hi\n", "a.csv: missing column label"),
        ("a.csv", "id,text,label,Label\n1,Hi,1,0\n", "`label` stands twice"),
        ("a.csv", 'id,text,label\n1,"Hi,1\n2,Ho,0\n', "row 2: its quotes do not pair up"),
        ("a.csv", "id,text,label,split\n1,Hi,1,train\n2,Ho,0,later\n", "row 3: `split` is 'later'"),
        ("a.csv", "id,text,label,context,context_speakers\n1,Hi,1,a|b,X\n", "2 context turns but 1"),
        ("a.csv", "id,text,label\n", "holds no samples"),
        ("a.csv", "", "missing column text; the columns found are none"),
        ("a.json", '{"x": {"text": "Hi", "label": 1}, "x": {"text": "Ho", "label": 0}}', "duplicate id 'x'"),
        ("a.jsonl", '{"id": 1, "text": "Hi", "label": 1}\n{"id": 2,', "line 2: not valid JSON"),
        ("a.xlsx", "not a workbook", "not a readable workbook"),
        ("a.txt", "notes", "holds no annotations"),
    ],
)
def test_what_is_ambiguous_is_refused(name, content, message):
    with pytest.raises(DeadpanError, match=message):
        read(content, name)


def test_a_table_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("pipeline.datasets.tables.table.MAX_TABLE_BYTES", 10)
    with pytest.raises(DeadpanError, match="over the limit"):
        read(as_csv())


@pytest.mark.parametrize(
    ("task", "cells", "labels"),
    [
        ("sentiment", ["-1", "Neutral"], ["negative", "neutral"]),
        ("sentiment", ["-2", "0,5"], [-2.0, 0.5]),
        ("stance", ["For", "against "], ["for", "against"]),
    ],
)
def test_the_label_column_follows_the_task(task, cells, labels):
    content = as_csv(HEADER[:3], [[n, "Hi", cell] for n, cell in enumerate(cells)], delimiter=";")
    assert [sample["labels"][task] for sample in read(content, task=task)] == labels


@given(
    texts=st.lists(st.text("ab ,;\t|\"'\n=é", min_size=1, max_size=12).filter(str.split), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_any_text_survives_any_dialect(texts, delimiter, ending, encoding):
    rows = [[n, text, n % 2] for n, text in enumerate(texts)]
    samples = read(as_csv(HEADER[:3], rows, delimiter=delimiter, lineterminator=ending).encode(encoding))
    assert [sample["utterance"] for sample in samples] == [" ".join(text.split()) for text in texts]


@given(name=st.sampled_from(sorted(SPELLINGS)), at=st.floats(0, 1), junk=st.binary(max_size=6))
def test_a_damaged_table_is_read_or_refused_and_never_crashes(name, at, junk):
    content = SPELLINGS[name] if isinstance(SPELLINGS[name], bytes) else SPELLINGS[name].encode()
    cut = int(at * len(content))
    try:
        assert all(
            sample["id"] and sample["utterance"] for sample in read(content[:cut] + junk + content[cut + 3 :], name)
        )
    except DeadpanError as error:
        assert name in str(error) or "no samples" in str(error)
