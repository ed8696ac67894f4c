"""From tables of predictions to results on the project's folds. Ids are matched exactly, and never guessed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets import cells
from pipeline.datasets.tables import TABLE_SUFFIXES, open_tables
from pipeline.datasets.tables.table import Contents, Row, is_blank
from pipeline.evaluation.baselines.baseline_params import check_free_names
from pipeline.evaluation.baselines.outside_runs import OutsideRun, unanswered_notes, with_stand_ins
from pipeline.messages.errors import DeadpanError, listing, shortened, warn
from pipeline.schema.checkpoint import AnswerCounts, OutsideSystem
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Label, column_name
from pipeline.storage.folds import target_values
from pipeline.storage.results import FoldResult
from pipeline.storage.tensors import Arrays

IDS = ("id", "sample_id", "utterance_id", "clip_id", "video_id", "key", "hid", "uid", "sample")
PREDICTIONS = (
    *("prediction", "predictions", "pred", "preds", "predicted", "y_pred", "y_hat"),
    *("predicted_label", "pred_label", "predicted_class", "label_pred"),
)
ANSWERS = ("answer", "output", "response")  # the prediction, where no column is named as one
PROBABILITIES = ("probability", "probabilities", "prob", "probs", "proba", "p", "y_prob", "y_proba", "y_score", "score")
FOLDS = ("fold", "fold_id", "cv_fold")
SEEDS = ("seed", "random_seed", "run")
SYSTEMS = ("model", "system")
CONFIDENCE = "confidence"
STATUS = "status"
UNANSWERED = ("refused", "unreadable", "cut off", "unanswered")  # in the column STATUS
REPLY = "reply"  # a language model's own words, which are for people to read
CLASS_FORMS = ("p_{}", "p{}", "prob_{}", "proba_{}", "probability_{}", "score_{}", "{}_prob", "{}_probability")
ROUNDING = 0.005  # of a probability that is written with two decimals
NO_LABELS = ("none", "(none)")
NAMED_IDS = 10  # in a message


@dataclass(frozen=True)
class PredictionColumns:
    """Which column of a table holds what, each by its normalised name."""

    id: str
    fold: str | None
    seed: str | None
    system: str | None
    prediction: str | None
    by_class: dict[int, str]  # the probability of each class, by the class's number
    probability: str | None  # of the class that means yes
    confidence: str | None  # the probability of the class that was predicted
    status: str | None  # whether the row was answered
    unread: list[str]


def positive_class(dataset: Dataset) -> int | None:
    """Returns the number of the class that means yes, where there are two and the other means no."""
    classes = dataset.classes or []
    meanings = [cells.binary(label) for label in classes if cells.parses(cells.binary, label)]
    return meanings.index(1) if len(classes) == 2 and sorted(meanings) == [0, 1] and not dataset.multi_label else None


def _class_columns(number: int, label: Label, dataset: Dataset) -> list[str]:
    names = [column_name(label)]
    if number == positive_class(dataset):
        names += ["yes", "true", "positive", "sarcastic", "humorous", column_name(dataset.task)]
    elif positive_class(dataset) is not None:
        names += ["no", "false", "negative", "not_sarcastic", "non_sarcastic", f"not_{column_name(dataset.task)}"]
    return [column_name(label), *(form.format(name) for name in dict.fromkeys(names) for form in CLASS_FORMS)]


def label_columns(dataset: Dataset) -> list[str]:
    """Names the columns that hold predictions in a submission file, and true labels in most other files."""
    return [column_name(dataset.task), "label", "labels"]


def known_columns(dataset: Dataset) -> list[str]:
    of_classes = [name for n, label in enumerate(dataset.classes or []) for name in _class_columns(n, label, dataset)]
    fixed = [*IDS, *PREDICTIONS, *ANSWERS, *PROBABILITIES, *FOLDS, *SEEDS, *SYSTEMS, CONFIDENCE, STATUS]
    return [*fixed, *of_classes, *label_columns(dataset)]


def find_columns(headers: dict[str, str], where: str, dataset: Dataset) -> PredictionColumns:
    """Finds each column's role. `headers` holds the headers as they are written, by their normalised names."""
    written = ", ".join(filter(None, headers.values())) or "none"

    def one_of(names: tuple[str, ...] | list[str]) -> str | None:
        found = [name for name in dict.fromkeys(names) if name in headers]
        if len(found) > 1:
            raise DeadpanError(f"{where}: `{headers[found[0]]}` and `{headers[found[1]]}` mean the same. Keep one.")
        return found[0] if found else None

    id_ = "id" if "id" in headers else one_of(IDS)
    if id_ is None:
        raise DeadpanError(f"{where}: no column holds the samples' ids (it has {written}). Name that column `id`.")
    classes = dataset.classes or []
    candidates = {number: one_of(_class_columns(number, label, dataset)) for number, label in enumerate(classes)}
    by_class = {number: name for number, name in candidates.items() if name}
    if len(set(by_class.values())) < len(by_class):
        raise DeadpanError(f"{where}: its headers cannot tell the classes apart. Give only a `prediction` column.")
    one_is_enough = len(classes) == 2 and not dataset.multi_label
    if by_class and len(by_class) < len(classes) and not one_is_enough:
        lacking = ", ".join(f"p_{label}" for number, label in enumerate(classes) if number not in by_class)
        raise DeadpanError(f"{where}: some classes have a column of probabilities, and others none. Add {lacking}.")

    prediction = one_of(PREDICTIONS)
    probability = None
    if not classes:
        prediction = prediction or one_of(["score", "value"])
    elif not by_class and positive_class(dataset) is not None:
        probability = one_of(PROBABILITIES)
    if not (prediction or by_class or probability):
        prediction = one_of(ANSWERS) or one_of(label_columns(dataset))
    if not (prediction or by_class or probability):
        remedy = "Name one `prediction`"
        if classes:
            remedy += f", or give probabilities in {', '.join(f'p_{label}' for label in classes)}"
        raise DeadpanError(f"{where}: no column holds predictions (it has {written}). {remedy}.")
    uses_confidence = CONFIDENCE in headers and one_is_enough and not (by_class or probability)
    confidence = CONFIDENCE if uses_confidence else None

    fold = one_of(FOLDS)
    seed = one_of(SEEDS)
    system = one_of(SYSTEMS)
    status = STATUS if STATUS in headers else None
    used = {id_, fold, seed, system, prediction, probability, confidence, status, REPLY, *by_class.values()}
    unread = [header for name, header in headers.items() if name not in used and not re.fullmatch(r"|unnamed_0", name)]
    return PredictionColumns(id_, fold, seed, system, prediction, by_class, probability, confidence, status, unread)


def read_column(rows: Sequence[Row], column: str, parse: Callable[[Any], Any], may_be_empty: bool = False) -> list[Any]:
    values = []
    problems = []
    for row in rows:
        cell = cells.unguarded(row.cells.get(column))
        if is_blank(cell) and not may_be_empty:
            problems.append(
                f"{row.where}: `{column}` is empty; fill it in, or mark the row `unanswered` in a `status` column"
            )
            continue
        try:
            values.append(parse(cell))
        except ValueError as error:
            problems.append(f"{row.where}: `{column}` is {str(cell)[:60]!r}: {error}")
    if problems:
        raise DeadpanError(listing("correct these predictions:", shortened(problems, 10)))
    return values


def _probability(cell: Any) -> float:
    text = str(cell).strip()
    value = cells.number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value <= 1:
        raise ValueError("write a probability from 0 to 1, or with a % sign; logits need a softmax first")
    return value


def _sentiment_codes(numbers: set[float], dataset: Dataset) -> dict[float, str]:
    """Returns the sentiment that each number stands for, if the column's numbers allow only one reading."""
    if dataset.classes == ["negative", "positive"] and numbers <= {0, 1}:
        return {0: "negative", 1: "positive"}
    if -1 in numbers:
        return dict(zip((-1, 0, 1), cells.SENTIMENTS, strict=True))
    if dataset.classes == list(cells.SENTIMENTS) and 2 in numbers:
        return dict(zip((0, 1, 2), cells.SENTIMENTS, strict=True))
    return {}


def _class_number(cell: Any, dataset: Dataset, codes: dict[float, str]) -> int:
    names = [str(label).casefold() for label in dataset.classes or []]
    written = cells.whole(cell).casefold()
    word = written.rstrip(".!")
    for spelling in (written, word, codes.get(cells.to_float(word))):
        if spelling in names:
            return names.index(spelling)
    positive = positive_class(dataset)
    if positive is not None and cells.parses(cells.binary, word):
        return positive if cells.binary(word) else 1 - positive
    if word.isalpha() and cells.parses(cells.sentiment, word) and cells.sentiment(word) in names:
        return names.index(cells.sentiment(word))
    raise ValueError(f"write one of {', '.join(names)}")


def _class_flags(cell: Any, dataset: Dataset) -> list[int]:
    names = [str(label).casefold() for label in dataset.classes or []]
    present = set()
    for piece in [] if is_blank(cell) else cells.pieces(cell):
        if piece.casefold() in names:
            present.add(names.index(piece.casefold()))
        elif piece.casefold() not in NO_LABELS:
            present |= {_class_number(label, dataset, {}) for label in re.split("[,;]", piece) if label.strip()}
    return [int(number in present) for number in range(len(names))]


def _two_classes(probabilities: np.ndarray, of_class: np.ndarray | int) -> np.ndarray:
    second = np.where(np.equal(of_class, 1), probabilities, 1 - probabilities)
    return np.c_[1 - second, second]


def _class_probabilities(rows: Sequence[Row], columns: dict[int, str], dataset: Dataset) -> np.ndarray:
    table = np.array([read_column(rows, column, _probability) for column in columns.values()]).T
    if dataset.multi_label:
        return table
    if len(columns) == 1:
        return _two_classes(table[:, 0], next(iter(columns)))
    totals = table.sum(1)
    wrong = np.flatnonzero(np.abs(totals - 1) > ROUNDING * len(columns) + 1e-9)
    if len(wrong):
        lines = [f"{rows[n].where}: they add up to {totals[n]:.3f}" for n in wrong.tolist()]
        raise DeadpanError(listing("make each row's probabilities add up to 1:", shortened(lines, 10)))
    return table / totals[:, None]


def _predictions(rows: Sequence[Row], column: str, dataset: Dataset) -> Arrays:
    if not dataset.classes:
        return {"prediction": np.array(read_column(rows, column, cells.number))}
    if dataset.multi_label:
        flags = read_column(rows, column, lambda cell: _class_flags(cell, dataset), may_be_empty=True)
        return {"prediction": np.array(flags)}
    numbers = np.array([cells.to_float(cells.unguarded(row.cells.get(column))) for row in rows])
    positive = positive_class(dataset)
    if positive is not None and np.any((numbers > 0) & (numbers < 1)):
        return {"output": _class_probabilities(rows, {positive: column}, dataset)}
    codes = _sentiment_codes(set(numbers[np.isfinite(numbers)]), dataset)
    return {"prediction": np.array(read_column(rows, column, lambda cell: _class_number(cell, dataset, codes)))}


def _may_be_confidence(probabilities: np.ndarray, says_yes: np.ndarray | None) -> bool:
    """Whether these could be the probabilities of the predicted class, which many programs write in place of yes's."""
    if probabilities.min() < 0.5:
        return False
    if says_yes is None:
        return True
    return probabilities[~says_yes].max(initial=0) >= probabilities[says_yes].min(initial=1)


def read_answers(rows: Sequence[Row], columns: PredictionColumns, dataset: Dataset, table: str) -> Arrays:
    """Returns each row's `prediction`, its probability for each class as `output`, or both."""
    arrays = _predictions(rows, columns.prediction, dataset) if columns.prediction else {}
    positive = positive_class(dataset)

    def is_filled(*names: str) -> bool:
        """Whether this system uses these columns. In a table of several systems, some have no probabilities."""
        return not arrays or any(not row.is_empty(name) for row in rows for name in names)

    if columns.by_class and is_filled(*columns.by_class.values()):
        arrays["output"] = _class_probabilities(rows, columns.by_class, dataset)
    elif columns.probability and positive is not None and is_filled(columns.probability):
        arrays["output"] = _class_probabilities(rows, {positive: columns.probability}, dataset)
        says_yes = arrays["prediction"] == positive if "prediction" in arrays else None
        if _may_be_confidence(arrays["output"][:, positive], says_yes):
            label = (dataset.classes or [])[positive]
            raise DeadpanError(
                f"{table}: `{columns.probability}` is never under 0.5, so it can mean two things. Name it `p_{label}` "
                f"if it is the probability of {dataset.task}, or `confidence` if it is that of the predicted class."
            )
    elif columns.confidence and "prediction" in arrays and is_filled(columns.confidence):
        confidences = np.array(read_column(rows, columns.confidence, _probability))
        arrays["output"] = _two_classes(confidences, arrays["prediction"])
    if dataset.multi_label and "prediction" not in arrays:
        arrays["prediction"] = (arrays["output"] >= 0.5).astype(int)
    return arrays


@dataclass(frozen=True)
class _Key:
    """The sample, fold and seed that a row answers for."""

    id: str
    fold: str | None
    seed: str | None


def _contents(path: Path, dataset: Dataset) -> Contents:
    if path.suffix.lower() not in (*TABLE_SUFFIXES, ".txt"):
        raise DeadpanError(f"{path} is not a table that deadpan reads. Save it as {', '.join(TABLE_SUFFIXES)}.")
    sheets = open_tables(path)
    with_ids = [sheet for sheet in sheets if sheet.names(IDS)] or sheets[:1]
    if len(with_ids) > 1:
        names = ", ".join(sheet.sheet for sheet in with_ids)
        raise DeadpanError(f"{path} has ids on several sheets ({names}). Save each system as a file of its own.")
    problems: list[str] = []
    contents = with_ids[0].contents(known_columns(dataset), lambda where, cause: problems.append(f"{where}: {cause}"))
    if problems:
        raise DeadpanError(listing("correct these predictions:", shortened(problems, NAMED_IDS)))
    if not contents.rows:
        raise DeadpanError(f"{path} has no rows. Write a header, like id,prediction, and a row for each sample.")
    for note in with_ids[0].notes:
        warn(note)
    return contents


def _rows_by_system(path: Path, rows: list[Row], columns: PredictionColumns) -> list[tuple[str, str, list[Row]]]:
    """Returns each system's name, its title and its rows."""
    grouped = defaultdict(list)
    if columns.system:
        for system, row in zip(read_column(rows, columns.system, cells.whole), rows, strict=True):
            grouped[system].append(row)
    if len(grouped) < 2:
        return [(path.stem, path.stem, rows)]
    return [
        (path.stem + "_" + re.sub(r"[^\w.+-]", "-", system), f"{system} ({path.stem})", system_rows)
        for system, system_rows in grouped.items()
    ]


def _keys(rows: list[Row], columns: PredictionColumns, ids: Collection[str]) -> list[_Key]:
    def optional(column: str | None) -> Sequence[str | None]:
        return read_column(rows, column, cells.whole) if column else [None] * len(rows)

    written = read_column(rows, columns.id, cells.text)
    row_ids = [id_ if id_ in ids else cells.whole(id_) for id_ in written]
    keys = list(map(_Key, row_ids, optional(columns.fold), optional(columns.seed)))
    seen = set()
    repeated = []
    for key, row in zip(keys, rows, strict=True):
        if key in seen:
            repeated.append(f"{row.where}: {key.id}")
        seen.add(key)
    if repeated:
        heading = "these ids stand twice. Keep one row of each, or tell them apart in a `seed` or `fold` column:"
        raise DeadpanError(listing(heading, shortened(repeated, NAMED_IDS)))
    return keys


def _fold_names(keys: list[_Key], folds: Sequence[Fold], table: str) -> list[str] | None:
    """Returns the table's names for the project's folds, if it answers for a sample in more than one."""
    if len({(key.id, key.seed) for key in keys}) == len(keys):
        return None
    written = {key.fold for key in keys}
    for first in (0, 1):
        names = [str(first + number) for number in range(len(folds))]
        if written == set(names):
            return names
    raise DeadpanError(
        f"{table} answers for a sample in several folds, and its folds are not the project's {len(folds)}, numbered "
        "from 0 or from 1. Keep only each sample's test prediction."
    )


def _has_other_folds(keys: list[_Key], folds: Sequence[Fold]) -> bool:
    """Whether the table's folds group the samples otherwise than the project's do, whatever their names."""
    fold_of = {sample.id: number for number, fold in enumerate(folds) for sample in fold.test}
    pairs = {(key.seed, key.fold, fold_of[key.id]) for key in keys if key.id in fold_of}
    theirs = {(seed, fold) for seed, fold, _ in pairs}
    ours = {(seed, number) for seed, _, number in pairs}
    return not len(pairs) == len(theirs) == len(ours)


def _seed_numbers(keys: list[_Key]) -> dict[str | None, int]:
    written = list(dict.fromkeys(key.seed for key in keys))
    numbers = {seed: int(seed) for seed in written if seed and seed.isdecimal()}
    if len(set(numbers.values())) == len(written):
        return dict(sorted(numbers.items(), key=lambda item: item[1]))
    return {seed: number for number, seed in enumerate(written)}


def _refuse_missing(missing: list[_Key], unknown: list[str], table: str) -> None:
    lines = [
        key.id + "".join(f", {name} {value}" for name, value in vars(key).items() if name != "id" and value is not None)
        for key in missing
    ]
    heading = f"{table} lacks {len(missing):,} of the predictions for the test samples. Add a row for each:"
    message = listing(heading, shortened(lines, NAMED_IDS))
    if unknown:
        message += "\n" + listing("It has these ids, which no sample has:", shortened(unknown, NAMED_IDS))
    raise DeadpanError(message)


def _refuse_true_labels(results: list[FoldResult], folds: Sequence[Fold], dataset: Dataset, where: str) -> None:
    for result in results:
        test = folds[result.fold].test
        labelled = [number for number, sample in enumerate(test) if dataset.task in sample.labels]
        labels = target_values([test[number] for number in labelled], dataset)
        if not np.array_equal(result.predictions[labelled], labels):
            return
    raise DeadpanError(f"{where} holds the true labels. Name the column with the system's answers `prediction`.")


def _statuses(rows: list[Row], columns: PredictionColumns) -> list[str]:
    """Returns for each row one of `UNANSWERED`, or "answered". Other programs use the column for other things."""
    words = [str(row.cells.get(columns.status or "")).replace("_", " ").strip().casefold() for row in rows]
    return [word if word in UNANSWERED else "answered" for word in words]


def _run(
    title: str,
    table: str,
    rows: list[Row],
    columns: PredictionColumns,
    folds: Sequence[Fold],
    dataset: Dataset,
    ids: Collection[str],
) -> OutsideRun:
    keys = _keys(rows, columns, ids)
    fold_names = _fold_names(keys, folds, table)
    row_of = {key if fold_names else _Key(key.id, None, key.seed): row for key, row in zip(keys, rows, strict=True)}
    wanted = {
        (seed_number, number): [_Key(s.id, fold_names[number] if fold_names else None, seed) for s in fold.test]
        for seed, seed_number in _seed_numbers(keys).items()
        for number, fold in enumerate(folds)
    }
    tested = [key for part in wanted.values() for key in part]
    unknown = list(dict.fromkeys(key.id for key in keys if key.id not in ids))
    if missing := [key for key in tested if key not in row_of]:
        _refuse_missing(missing, unknown, table)

    tested_rows = [row_of[key] for key in tested]
    statuses = _statuses(tested_rows, columns)
    answered = np.array(statuses) == "answered"
    if not answered.any():
        raise DeadpanError(f"{table} marks every test sample as unanswered, so it cannot be scored. Leave it out.")
    answers = with_stand_ins(read_answers(list(compress(tested_rows, answered)), columns, dataset, table), answered)
    position = {key: number for number, key in enumerate(tested)}
    results = []
    for (seed_number, number), part in wanted.items():
        positions = [position[key] for key in part]
        arrays = {name: values[positions] for name, values in answers.items()}
        results.append(FoldResult(seed_number, number, [key.id for key in part], arrays))
    if columns.prediction in label_columns(dataset):
        _refuse_true_labels(results, folds, dataset, f"{table}: `{columns.prediction}`")

    refused = statuses.count("refused")
    unreadable = int((~answered).sum()) - refused
    counts = AnswerCounts(asked=len(statuses), refused=refused, unreadable=unreadable, cut=0, without_media=0)
    notes = unanswered_notes(title, counts)
    for note in notes:
        warn(note)
    if unknown:
        warn(listing(f"no sample has these ids of {table}, so they are not scored:", shortened(unknown, NAMED_IDS)))
        notes.append(f"{title}: the dataset lacks {len(unknown):,} of the table's ids, which are not scored.")
    if fold_names:
        notes.append(f"{title} answers for samples in several folds. Only the fold that tests a sample counts.")
    elif columns.fold and len(folds) > 1 and _has_other_folds(keys, folds):
        notes.append(f"{title} was tested on other folds than these, so it was trained on other samples.")
        warn(notes[-1])
    return OutsideRun(OutsideSystem(title=title, notes=notes, answers=counts), results)


def imported_runs(
    paths: Sequence[Path], folds: Sequence[Fold], dataset: Dataset, ids: Collection[str], taken: Iterable[str] = ()
) -> dict[str, OutsideRun]:
    """Reads the tables' systems by their names, none of which may be `taken`. `ids` are all of the dataset's."""
    ids = set(ids)
    runs = {}
    names = []
    for path in paths:
        contents = _contents(path, dataset)
        columns = find_columns(contents.headers, contents.where, dataset)
        if columns.unread:
            warn(f"{path}: these columns are not read: {', '.join(columns.unread)}.")
        for name, title, rows in _rows_by_system(path, contents.rows, columns):
            table = str(path) if name == path.stem else f"{path}, for {title},"
            runs[name] = _run(title, table, rows, columns, folds, dataset, ids)
            names.append((name, path))
    check_free_names(names, taken)
    return runs
