"""`data.text_features` and its kin: a folder with a user's own features, a file per utterance and per context."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pipeline.datasets import cells
from pipeline.datasets.cells import to_float
from pipeline.datasets.problems import first_few
from pipeline.datasets.source import DatasetFolder
from pipeline.datasets.tables.table import MAX_TABLE_BYTES, CsvTable
from pipeline.messages.errors import DeadpanError, listing, shortened
from pipeline.schema.dataset import BadClip
from pipeline.schema.sample import Recording, Sample, column_name
from pipeline.storage.store import compact, zero_missing
from pipeline.storage.tensors import Arrays

SUFFIXES = (".npy", ".npz", ".csv", ".tsv")
TIME_COLUMNS = ("time_s", "times", "time", "timestamp", "frametime")
NOT_FEATURES = ("", "unnamed_0", "index", "frame", "frameindex", "face_id", "name", "file", "id", "word", "label")
MISSING = ("", "na", "nan", "n/a", "null", "none")


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray  # rows x width
    times: np.ndarray | None = None  # of each row, in seconds
    columns: list[str] = field(default_factory=list)  # the names of the features, if the file has any
    unused: list[str] = field(default_factory=list)  # its other columns


def _numpy(path: Path) -> Matrix:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return Matrix(content)
        with content:
            if sum(member.file_size for member in content.zip.infolist()) > MAX_TABLE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_TABLE_BYTES >> 20} MB")
            arrays = {column_name(name): content[name] for name in content}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(f"it cannot be read ({str(error)[:80]}); save an array of numbers with numpy.save") from error
    times = next((arrays.pop(name) for name in TIME_COLUMNS if name in arrays), None)
    if "features" not in arrays and len(arrays) != 1:
        raise ValueError(f"it holds the arrays {', '.join(arrays) or 'times'}; call the one to use `features`")
    values = arrays.pop("features" if "features" in arrays else next(iter(arrays)))
    return Matrix(values, times, unused=list(arrays))


def _number(cell: str, row: int, column: str) -> float:
    try:
        return np.nan if cell.strip().lower() in MISSING else cells.to_float(cell, strict=True)
    except ValueError as error:
        where = f"row {row} has {cell[:30]!r} under {column}"
        raise ValueError(f"{where}, which is no plain number; correct it, or remove its row or column") from error


def _is_data(row: list[str]) -> bool:
    """Whether most of its cells are numbers, other than the names 0, 1, 2 that pandas gives columns."""
    filled = [cell.strip() for cell in row if cell.strip()]
    numbered = len(filled) > 2 and filled == [str(number) for number in range(len(filled))]
    return not numbered and 2 * sum(not np.isnan(cells.to_float(cell)) for cell in filled) >= len(filled)


def _table(path: Path) -> Matrix:
    """Reads a table of numbers, as OpenFace and openSMILE write it."""
    table = CsvTable(path)
    last_line = table.text().strip().rpartition("\n")[2]
    delimiter = next((sign for sign in ";\t|" if sign in last_line), ",")  # a comma may be a decimal one
    rows = [(number, row) for number, row in table.grid(delimiter, 0) if any(map(str.strip, row))]
    first = next((position for position, (_, row) in enumerate(rows) if _is_data(row)), len(rows))
    if not rows[first:]:
        raise ValueError("it holds no numbers; write a row of them for each word or frame")
    header = [str(number) for number in range(len(rows[0][1]))]
    if first:  # a title has fewer cells than the header, and a row of units no more
        first = 1 + max(range(first), key=lambda position: sum(bool(cell.strip()) for cell in rows[position][1]))
        header = rows[first - 1][1]
    names = [column_name(cell) for cell in header]
    time = next((names.index(name) for name in TIME_COLUMNS if name in names), None)
    used = [position for position, name in enumerate(names) if name not in NOT_FEATURES and position != time]
    numbers = []
    for number, row in rows[first:]:
        if row == header:
            continue
        if len(row) < len(names) or any(map(str.strip, row[len(names) :])):
            raise ValueError(f"row {number} has {len(row)} cells under {len(names)} headers; make them agree")
        numbers.append([_number(row[n], number, header[n]) for n in (used if time is None else [*used, time])])
    values = np.array(numbers).reshape(len(numbers), -1)
    unused = [name for name in names if name in NOT_FEATURES]
    columns = [names[position] for position in used] if first else []
    return Matrix(values[:, : len(used)], None if time is None else values[:, -1], columns, unused)


def read_matrix(path: Path) -> Matrix:
    """Reads one file of features. Raises a `ValueError` with the cause and the remedy."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_TABLE_BYTES >> 20} MB; give fewer frames or features")
    matrix = _numpy(path) if path.suffix.lower() in (".npy", ".npz") else _table(path)
    values, times = matrix.values, matrix.times
    if values.ndim == 3 and len(values) == 1:  # a batch of one, as a model returns it
        values = values[0]
    if values.ndim != 2 or not values.shape[1] or values.dtype.kind not in "fiub":
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}; save numbers, as rows x features")
    if times is not None:
        times = times.astype(np.float64).ravel() if times.dtype.kind in "fiu" else np.array([np.nan])
        if len(times) != len(values) or not (times >= 0).all() or not np.isfinite(times).all():
            raise ValueError("its times do not fit its rows; give each row its seconds from the start of the clip")
        order = np.argsort(times, kind="stable")
        values, times = values[order], times[order]
    return Matrix(values.astype(np.float32), times, matrix.columns, matrix.unused)


OVERHANG_S = 1.0  # rows that end this long after their clip were not timed in its seconds


@dataclass
class PrecomputedFeatures:
    """A user's features of one modality. Its files have times throughout, or a row per word throughout."""

    modality: str
    matrices: dict[tuple[str, str], Matrix] = field(default_factory=dict)  # by id and part
    missing: list[BadClip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_timed(self) -> bool:
        return any(matrix.times is not None for matrix in self.matrices.values())

    def records(self, sample: Sample, pseudo_context: bool) -> Iterator[tuple[str, Arrays]]:
        """Yields what the store `given` keeps: a record per clip if the rows have times, else one per sample."""
        name = self.modality
        words = sample.words()
        width = next(iter(self.matrices.values())).values.shape[1]
        vectors = np.zeros((len(words), width), np.float32)
        present = np.zeros(len(words), bool)
        for recording in sample.recordings(by_turn=False):
            matrix = self.matrices.get((sample.id, "utterance" if pseudo_context else recording.part))
            if matrix and matrix.times is not None:
                yield f"{name}/{recording.key}", {name: matrix.values, f"{name}.times": matrix.times}
            elif matrix:
                rows = [word.index for word in recording.words]
                vectors[rows] = matrix.values
                present[rows] = True
        if not self.is_timed:
            yield f"{name}/{sample.id}", {name: compact(vectors), f"{name}.mask": present}


def _names(recording: Recording) -> list[str]:
    names = [f"{recording.id}_c", f"{recording.id}_context"] if recording.part == "context" else [recording.id]
    return [*names, Path(recording.clip).stem] if recording.clip and not recording.span else names


def _checked(matrix: Matrix, sample: Sample, recording: Recording, rate: float | None, modality: str) -> Matrix:
    if matrix.times is not None and rate:
        raise ValueError("it has times of its own; take the @RATE off the param")
    if rate:
        matrix = replace(matrix, times=(np.arange(len(matrix.values)) + 0.5) / rate)
    if matrix.times is not None and modality == "text":
        raise ValueError("text features have no times; give a row for each word")
    if matrix.times is None and len(matrix.values) != len(recording.words):
        raise ValueError(
            f"it has {len(matrix.values)} rows for {len(recording.words)} words; give a row for each word between "
            "spaces, or for frames add their times, or their number a second, as in FOLDER@50"
        )
    last_s = 0 if matrix.times is None else matrix.times.max(initial=0)
    if recording.part != "context" and sample.clip_s and last_s > sample.clip_s + OVERHANG_S:
        raise ValueError(f"its rows go on to {last_s:.1f} s, and the clip lasts {sample.clip_s} s; correct their times")
    return matrix


def _like(matrix: Matrix, first: Matrix, first_name: str) -> Matrix:
    if (matrix.times is None) != (first.times is None):
        raise ValueError(f"only one of it and {first_name} has times; give them in all files or in none")
    if matrix.values.shape[1] != first.values.shape[1]:
        raise ValueError(
            f"it has {matrix.values.shape[1]} features, and {first_name} {first.values.shape[1]}; make them agree"
        )
    if not (matrix.columns and first.columns) or matrix.columns == first.columns:
        return matrix
    if sorted(matrix.columns) != sorted(first.columns):
        raise ValueError(f"its columns are not those of {first_name}; make them agree")
    return replace(matrix, values=matrix.values[:, [matrix.columns.index(name) for name in first.columns]])


def _folder_and_rate(setting: str, root: Path, param: str) -> tuple[Path, float | None]:
    folder = root / Path(setting).expanduser()
    rate = None
    if not folder.exists() and "@" in setting:
        name, _, number = setting.rpartition("@")
        folder = root / Path(name).expanduser()
        rate = to_float(number)
        if not 0 < rate < np.inf:
            raise DeadpanError(f"{param} is {setting}. After the @, write the rows a second, like {name}@50.")
    if not folder.is_dir():
        raise DeadpanError(
            f"{param} is {setting}, and {folder} is not a folder. Give its path from the project's root."
        )
    return folder, rate


def read_precomputed(modality: str, setting: str, root: Path, samples: list[Sample]) -> PrecomputedFeatures:
    param = f"data.{modality}_features"
    features = PrecomputedFeatures(modality)
    folder, rate = _folder_and_rate(setting, root, param)
    files = DatasetFolder(folder).files
    by_name = defaultdict(list)
    for path in files:
        if path.suffix.lower() in SUFFIXES:
            by_name[path.stem].append(path)
    used: list[Path] = []
    without_context = []
    problems = []
    zeroed = 0
    for sample in samples:
        for recording in sample.recordings(by_turn=False):
            paths = next((by_name[name] for name in _names(recording) if name in by_name), [])
            try:
                if len(paths) > 1:
                    raise ValueError(f"{paths[1]} has the same name; keep one")
                if paths:
                    matrix = _checked(read_matrix(paths[0]), sample, recording, rate, modality)
                    zeroed += zero_missing(matrix.values)
                    matrix = replace(matrix, values=compact(matrix.values))
                    first = next(iter(features.matrices.values()), matrix)
                    features.matrices[sample.id, recording.part] = _like(matrix, first, [*used, *paths][0].name)
                    used += paths
                elif recording.part == "context":
                    without_context.append(sample.id)
                else:
                    name = f"{setting}: {sample.id}.npy"
                    cause = f"its {modality} features do not exist"
                    features.missing.append(BadClip(id=sample.id, part=recording.part, clip=name, cause=cause))
            except ValueError as error:
                problems.append(f"{paths[0]}: {error}")
    if problems:
        raise DeadpanError(listing(f"{param}: {len(problems)} files cannot be used:", shortened(problems)))
    if not features.matrices or (features.missing and modality == "text"):
        raise DeadpanError(
            f"{param}: {folder} has no file for {first_few([bad['id'] for bad in features.missing])}. "
            f"Name each by its sample's id or its clip, ending in {', '.join(SUFFIXES)}."
        )
    if without_context:
        features.notes.append(f"{param} has no context (ID_c) for {first_few(without_context)}; it is left out there.")
    if others := sorted(path.name for path in set(files) - set(used)):
        features.notes.append(f"{param}: not used, being no sample's features: {first_few(others)}.")
    if unused := sorted({name or "the unnamed one" for matrix in features.matrices.values() for name in matrix.unused}):
        features.notes.append(f"{param}: these columns are not used as features: {', '.join(unused)}.")
    if zeroed:
        features.notes.append(f"{param}: {zeroed} empty, infinite or NaN values were set to 0.")
    return features
