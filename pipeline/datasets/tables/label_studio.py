"""Label Studio's exports. The full JSON is brought to the shape of its CSV and JSON-MIN: a row an annotation."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pipeline.datasets.cells import to_float
from pipeline.datasets.problems import first_few
from pipeline.datasets.tables.table import Contents, Row

Record = dict[str, Any]

_ANSWERS = ("choices", "labels", "text")
_PLACE = ("start", "end", "channel", "ranges")


def is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(
        record.get("annotations", record.get("completions")), list
    )


def _objects(value: Any) -> list[Record]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def _spans(value: Any) -> list[Record]:
    """Returns the stretches of a recording that a result covers. A span of text, which has its words, has none."""
    if not isinstance(value, dict) or isinstance(value.get("text"), str):
        return []
    if {"start", "end"} <= value.keys():
        return [{"start": value["start"], "end": value["end"]}]
    # A video's timeline counts frames from 1, and a range includes its last frame.
    frames = [(to_float(each.get("start")) - 1, to_float(each.get("end"))) for each in _objects(value.get("ranges"))]
    return [{"start": f"{max(first, 0):.0f}f", "end": f"{last:.0f}f"} for first, last in frames]


def _answer(value: Record) -> Any:
    """Returns what a control holds: its choices, labels, text or rating."""
    kinds = [key for key in (*_ANSWERS, *value) if key in value and key not in _PLACE]
    answer = value[kinds[0]] if kinds else None
    if not isinstance(answer, list):
        return answer
    names = [piece[-1] if isinstance(piece, list) and piece else piece for piece in answer]  # a taxonomy has paths
    if kinds[0] == "text" or len(names) == 1:
        return " ".join(map(str, names))
    return names


def _annotation_rows(annotation: Record) -> list[Record]:
    """Returns one row for the whole task, or one for each region of its recording."""
    whole: Record = {}
    regions: dict[str, Record] = defaultdict(dict)
    for result in _objects(annotation.get("result")):
        value = result.get("value")
        if not isinstance(value, dict) or "from_name" not in result:  # a relation between regions
            continue
        answer = {str(result["from_name"]): _answer(value)}
        for span in _spans(value):
            regions[f"{span['start']}-{span['end']}"] |= span | answer
        if not _spans(value):
            whole |= answer
    return [whole | region for region in regions.values()] or [whole]


def task_rows(task: Record) -> Iterator[Record]:
    """Yields the rows of a task's annotations, without a model's predictions and cancelled annotations."""
    annotations = _objects(task.get("annotations", task.get("completions")))
    finished = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    agreed = [annotation for annotation in finished if annotation.get("ground_truth")]
    for number, annotation in enumerate(agreed or finished or [{}]):
        who = annotation.get("completed_by")
        about = {
            "annotation_id": annotation.get("id", number),
            "annotator": who.get("id") if isinstance(who, dict) else who,
        }
        for row in _annotation_rows(annotation):
            yield {"id": task.get("id"), **task["data"], **about, **row}


def is_export(contents: Contents) -> bool:
    return {"id", "annotation_id", "annotator"} <= contents.headers.keys()


def _parsed(cell: Any) -> Any:
    """Parses the JSON that the CSV export has in its cells."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return _answer(cell) if isinstance(cell, dict) and not _spans(cell) else cell


def _region_rows(row: Row) -> list[Row]:
    """Splits a row of a short export, which lists the regions in one cell and what was typed for each in another."""
    cells = {name: _parsed(cell) for name, cell in row.cells.items()}
    regions = next((cell for cell in cells.values() if _objects(cell) and all(map(_spans, cell))), None)
    if not regions:
        return [replace(row, cells=cells)]
    rows = []
    for number, region in enumerate(regions):
        picked = {
            name: cell[number] for name, cell in cells.items() if isinstance(cell, list) and len(cell) == len(regions)
        }
        answers = {name: _answer(cell) if isinstance(cell, dict) else cell for name, cell in picked.items()}
        rows += [replace(row, cells=cells | answers | span) for span in _spans(region)]
    return rows


def with_a_row_per_region(contents: Contents, notes: list[str]) -> Contents:
    """Makes a line of each region. Annotators draw them differently, so those of the first annotation are taken."""
    by_task: dict[str, list[Row]] = defaultdict(list)
    for row in contents.rows:
        by_task[str(row.cells.get("id"))] += _region_rows(row)
    rows = []
    left_out = []
    for id_, group in by_task.items():
        if len({(str(row.cells.get("start")), str(row.cells.get("end"))) for row in group}) == 1:
            rows += group
            continue
        first = [row for row in group if row.cells["annotation_id"] == group[0].cells["annotation_id"]]
        first.sort(key=lambda row: to_float(str(row.cells.get("start")).removesuffix("f")))
        rows += [replace(row, cells=row.cells | {"id": f"{id_}_{number}"}) for number, row in enumerate(first, 1)]
        if len(first) < len(group):
            left_out.append(id_)
    if left_out:
        notes.append(f"Only the first annotation's regions are used for the tasks {first_few(left_out)}.")
    names = dict.fromkeys(name for row in rows for name in row.cells)
    return Contents(contents.where, {name: contents.headers.get(name, name) for name in names}, rows)
