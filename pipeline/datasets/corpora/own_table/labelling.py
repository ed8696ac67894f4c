"""The labels of a user's rows, and which rows are samples."""

import re
from dataclasses import replace
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import read_label
from pipeline.datasets.corpora.own_table.rows import MAPPING, Entry
from pipeline.datasets.label_column import UNDECIDED, VAGUE, LabelColumn, spelling
from pipeline.datasets.problems import first_few
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Source
from pipeline.datasets.tables.column_names import OTHER_TASKS
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

# Telling a test part whose labels are withheld, as a shared task's are, from one that is labelled.

_PLACEHOLDER = re.compile(r"-1|-100|-?99+|none|test|")
ENOUGH_ROWS = 10  # for one value throughout to be no accident
TOO_UNLIKELY = 1e-6


def are_hidden(source: Source, test: list[Any], others: list[Any]) -> bool:
    """Of the label cells of the test part, given those of the other parts."""
    setting = source.reading.test_labels
    if setting == "hidden" and not test:
        raise DeadpanError(f"data.test_labels is hidden, and {source.folder} has no test part. Set it to auto.")
    if setting != "auto":
        return setting == "hidden"
    values = set(map(spelling, test))
    known = [name for name in map(spelling, others) if name]
    if not values or not known:
        return False
    coded = {spelling(code) for code, label in source.reading.codes.items() if label}
    if values & coded - {""}:
        return False
    if all(not value or UNDECIDED.fullmatch(value) for value in values):
        return True
    if len(values - {""}) > 1:
        return False
    value = max(values)
    share = known.count(value) / len(known)
    is_a_score = value == "-1" and any(re.match(r"-\d", name) for name in known)
    if share == 0 and (_PLACEHOLDER.fullmatch(value) or VAGUE.fullmatch(value)) and not is_a_score:
        return True
    if len(test) >= ENOUGH_ROWS and share ** len(test) < TOO_UNLIKELY:
        raise DeadpanError(
            f"all {len(test)} test rows of {source.folder} have the label {value!r}, against {share:.0%} of the "
            "others, so it may stand in for labels that are withheld. Say which with data.test_labels=hidden or "
            "real, or with --test-labels hidden or real."
        )
    return False


Pairs = list[tuple[Entry, Sample]]


def _column(source: Source, entries: list[Entry], task: str, reading: Reading) -> LabelColumn:
    first = entries[0]
    where = f"{source.name(first.table)}: `{first.row.names[task]}`"
    values = [entry.row.cells[task] for entry in entries]
    return LabelColumn(task, values, reading, where, decimal_comma=first.table.separator == ";")


def _hidden_test_ids(source: Source, pairs: Pairs) -> set[str]:
    test = {sample.id: entry.row.cells.get(source.task) for entry, sample in pairs if sample.split == "test"}
    others = [entry.row.cells.get(source.task) for entry, sample in pairs if sample.split != "test"]
    if not are_hidden(source, list(test.values()), others):
        return set()
    written = max(map(spelling, test.values()))
    cause = f"every test label is {written}, which no other row has" if written else "its labels are empty"
    if source.reading.test_labels == "hidden":
        cause = "data.test_labels is hidden"
    source.notes.append(
        f"The test part is taken to be unlabelled, since {cause}. Its {len(test)} samples are predicted and not scored."
    )
    return set(test)


def _report_missing_columns(source: Source, pairs: Pairs, hidden: set[str]) -> None:
    mappings = source.used_tables
    has_task = any(source.task in mapping.roles for mapping in mappings.values())
    exempt = {entry.table for entry, sample in pairs if sample.id in hidden}
    for table, mapping in mappings.items():
        if source.task in mapping.roles or table in exempt:
            continue
        if has_task or not mapping.roles.keys() & OTHER_TASKS:
            found = ", ".join(filter(None, mapping.headers))[:500] or "none"
            cause = f"missing column label (or {source.task}); the columns found are {found}"
            source.problems.add(str(table), f"{cause}; {MAPPING.format('label')}")


def _read_task(source: Source, pairs: Pairs) -> set[str]:
    """Returns the ids of the rows that are no samples. A dialogue's rows without a label are only context."""
    task = source.task
    column = _column(source, [entry for entry, _ in pairs], task, source.reading)
    source.notes += column.notes
    missing = []
    for entry, sample in pairs:
        if column.is_missing(entry.row.cells[task]):
            missing.append((entry, sample))
        elif entry.row.is_empty(task):  # and a code says what that means
            coded = replace(entry.row, cells={task: source.reading.codes[""]})
            read_label(source, coded, sample, task, task, column.parse)
        else:
            read_label(source, entry.row, sample, task, task, column.parse)
    if source.keep_unlabelled:
        return set()
    if len(missing) == len(pairs) > 1 and all(entry.row.is_empty(task) for entry, _ in pairs):
        remedy = "fill them in, or give it to `deadpan predict`"
        source.problems.add(str(pairs[0][0].table), f"no row has a label yet; {remedy}")
        return set()
    for entry, sample in missing:
        if not entry.dialogue and source.reading.on_missing_label != "drop":
            written = "empty or NA" if entry.row.is_empty(task) else repr(str(entry.row.cells[task]))
            source.problems.add(
                entry.row.where,
                f"`{entry.row.names[task]}` is {written}, so {sample.id} has no label; "
                "fill it in, or set data.on_missing_label=drop (--on-missing-label drop)",
            )
    ids = [sample.id for _, sample in missing]
    if ids:
        source.notes.append(f"{len(ids)} rows have no label, and are no samples: {first_few(ids)}.")
    return set(ids)


def _forget_column(source: Source, task: str, cause: str) -> None:
    source.notes.append(f"The {task} labels are not used: {cause}")
    for mapping in source.used_tables.values():
        mapping.roles.pop(task, None)


def _read_other_task(source: Source, pairs: Pairs, task: str) -> None:
    """A column that is not asked for stops nothing."""
    try:
        column = _column(source, [entry for entry, _ in pairs], task, Reading())
    except DeadpanError as error:
        _forget_column(source, task, str(error))
        return
    filled = [(entry.row, sample) for entry, sample in pairs if not column.is_missing(entry.row.cells[task])]
    if wrong := next((row for row, _ in filled if not cells.parses(column.parse, row.cells[task])), None):
        _forget_column(source, task, f"{wrong.where} has {str(wrong.cells[task])[:40]!r}.")
        return
    for row, sample in filled:
        sample.labels[task] = column.parse(row.cells[task])
        if task != "emotion":  # which also sorts the scores into groups
            source.columns_read.add(row.names[task])


def labelled_rows(source: Source, pairs: Pairs) -> Pairs:
    """The rows that are samples. Those of a test part without labels are among them."""

    def having(task: str, left_out: set[str]) -> Pairs:
        return [(entry, sample) for entry, sample in pairs if task in entry.row.cells and sample.id not in left_out]

    hidden = _hidden_test_ids(source, pairs)
    if not source.keep_unlabelled:
        _report_missing_columns(source, pairs, hidden)
    dropped = set()
    if rows := having(source.task, hidden):
        dropped = _read_task(source, rows)
    for task in OTHER_TASKS:
        if task != source.task and (rows := having(task, hidden | dropped)):
            _read_other_task(source, rows, task)
    return [(entry, sample) for entry, sample in pairs if sample.id not in dropped]
