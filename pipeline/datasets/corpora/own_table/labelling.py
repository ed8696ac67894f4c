"""The labels of a user's rows, and which rows are samples."""

import re
from dataclasses import replace
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table.rows import MAPPING, Entry
from pipeline.datasets.corpora.own_table.votes import AGREEMENT
from pipeline.datasets.label_column import UNDECIDED, VAGUE, LabelColumn, majority, spelling
from pipeline.datasets.problems import first_few
from pipeline.datasets.read_options import Reading, option
from pipeline.datasets.source import Source
from pipeline.datasets.tables.column_names import OTHER_TASKS
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

Pairs = list[tuple[Entry, Sample]]

_PLACEHOLDER = re.compile(r"-1|-100|-?99+|none|test")
ENOUGH_ROWS = 10  # for one value throughout to be no accident
TOO_UNLIKELY = 1e-6


def _why_hidden(source: Source, test: list[Any], others: list[Any]) -> str | None:
    """Says why the test part's labels count as withheld, given its label cells and the other parts'. None if not."""
    setting = source.reading.test_labels
    if setting == "hidden" and not test:
        raise DeadpanError(f"data.test_labels is hidden, and {source.folder} has no test part. Set it to auto.")
    if setting != "auto":
        return "test_labels is hidden" if setting == "hidden" else None
    codes = {spelling(code): label for code, label in source.reading.codes.items()}
    known = [name for name in map(spelling, others) if name]
    if not test or not known:
        return None
    has_scores = any(re.match(r"-\d", name) for name in known)
    distinct = set(known)

    def is_a_label(name: str) -> bool:
        if name and name in codes:
            return bool(codes[name])
        stands_in = name not in distinct and (_PLACEHOLDER.fullmatch(name) or VAGUE.fullmatch(name))
        return bool(name) and not UNDECIDED.fullmatch(name) and not (stands_in and not (name == "-1" and has_scores))

    names = list(map(spelling, test))
    labels = [name for name in names if is_a_label(name)]
    if not labels:
        return f"every test label is {max(names)}, which no other row has" if max(names) else "its labels are empty"
    share_elsewhere = sum(map(is_a_label, known)) / len(others)
    is_mostly_empty = len(test) - len(labels) > 1 and len(labels) / len(test) <= share_elsewhere / 2
    if is_mostly_empty and not codes.get(""):
        return f"only {len(labels)} of its rows have a label (to score just those, give --test-labels real)"
    value = labels[0]
    share = known.count(value) / len(known)
    if set(labels) == {value} and value not in codes and len(test) >= ENOUGH_ROWS and share ** len(test) < TOO_UNLIKELY:
        raise DeadpanError(
            f"all {len(test)} test rows of {source.folder} have the label {value!r}, against {share:.0%} of the "
            "others, so it may stand in for labels that are withheld. Say which with data.test_labels=hidden or "
            "real, or with --test-labels hidden or real."
        )
    return None


def _column(source: Source, entries: list[Entry], task: str, reading: Reading) -> LabelColumn:
    first = entries[0]
    where = f"{source.name(first.table)}: `{first.row.names[task]}`"
    values = [row.cells[task] for entry in entries for row in entry.votes]
    return LabelColumn(task, values, reading, where, decimal_comma=first.table.separator == ";")


def _hidden_test_ids(source: Source, pairs: Pairs) -> set[str]:
    test = {sample.id: entry.row.cells.get(source.task) for entry, sample in pairs if sample.split == "test"}
    others = [entry.row.cells.get(source.task) for entry, sample in pairs if sample.split != "test"]
    if not (cause := _why_hidden(source, list(test.values()), others)):
        return set()
    source.guessed["test_labels"] = "hidden"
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


def _votes(source: Source, entry: Entry, column: LabelColumn) -> list[Any]:
    """Parses the label of each of the entry's raters who gave one."""
    task = column.task
    rows = [row for row in entry.votes if not column.is_missing(row.cells[task])]
    coded = [replace(row, cells={task: source.reading.codes[""]}) if row.is_empty(task) else row for row in rows]
    return [source.parse(row, task, column.parse) for row in coded]


def _report_typos(source: Source, pairs: Pairs, column: LabelColumn, votes: list[list[Any]]) -> None:
    for typed, meant in column.typos([label for labels in votes for label in labels]).items():
        rows = (entry.row for (entry, _), labels in zip(pairs, votes, strict=True) if repr(typed) in repr(labels))
        correct, keep = (option("label-code", f"{typed}={label}") for label in (meant, typed))
        source.problems.add(
            next(rows).where,
            f"the label {typed!r} looks like a slip for {meant!r}; say so with {correct}, or keep it with {keep}",
        )


def _read_task(source: Source, pairs: Pairs) -> set[str]:
    """Reads the task's labels. Returns the ids of the rows that have none, and so are no samples, or only context."""
    task = source.task
    column = _column(source, [entry for entry, _ in pairs], task, source.reading)
    source.notes += column.notes
    source.guessed |= {"label_codes": column.guessed_codes, "multi_label": column.multi_label or "auto"}
    votes = [_votes(source, entry, column) for entry, _ in pairs]
    if not source.keep_unlabelled:
        _report_typos(source, pairs, column, votes)
    missing = []
    tied = set()
    for (entry, sample), labels in zip(pairs, votes, strict=True):
        if None in labels:  # which is reported
            continue
        label, agreement = majority(labels) if labels else (None, None)
        if label is None:
            missing.append((entry, sample))
            tied |= {sample.id} if labels else set()
            continue
        sample.labels[task] = label
        if entry.row.votes and agreement is not None:
            sample.other_columns[AGREEMENT] = f"{agreement:.2g}"
    if source.keep_unlabelled:
        return set()
    if len(missing) == len(pairs) > 1 and all(row.is_empty(task) for entry, _ in pairs for row in entry.votes):
        remedy = "fill them in, or give it to `deadpan predict`"
        source.problems.add(str(pairs[0][0].table), f"no row has a label yet; {remedy}")
        return set()
    for entry, sample in missing:
        if not entry.dialogue and source.reading.on_missing_label != "drop":
            written = "empty or NA" if entry.row.is_empty(task) else repr(str(entry.row.cells[task]))
            cause = "its raters are tied" if sample.id in tied else f"`{entry.row.names[task]}` is {written}"
            source.problems.add(
                entry.row.where,
                f"{cause}, so {sample.id} has no label; "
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
    """Reads the labels of a task that is not asked for. A mistake in them stops nothing."""
    try:
        described = source.description
        reading = described.reading_for(task) if described and described.task == task else Reading()
        column = _column(source, [entry for entry, _ in pairs], task, reading)
    except DeadpanError as error:
        _forget_column(source, task, str(error))
        return
    filled = [row for entry, _ in pairs for row in entry.votes if not column.is_missing(row.cells[task])]
    if wrong := next((row for row in filled if not cells.parses(column.parse, row.cells[task])), None):
        _forget_column(source, task, f"{wrong.where} has {str(wrong.cells[task])[:40]!r}.")
        return
    for entry, sample in pairs:
        labels = [column.parse(row.cells[task]) for row in entry.votes if not column.is_missing(row.cells[task])]
        if labels and (label := majority(labels)[0]) is not None:
            sample.labels[task] = label
    if filled and task != "emotion":  # which also sorts the scores into groups
        source.columns_read.update(row.names[task] for row in filled)


def labelled_rows(source: Source, pairs: Pairs) -> Pairs:
    """Reads the labels, and returns the rows that are samples. Those of a test part without labels are among them."""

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
