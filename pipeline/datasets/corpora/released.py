"""Released word-level features: one row per word, made finite and counted."""

import collections
import math
import pickle
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets.corpora.own_table.table_choice import has_dataset
from pipeline.datasets.source import Source
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample
from pipeline.storage.store import compact, zero_missing

MAX_PICKLE_BYTES = 16 << 30
PICKLES = (".pkl", ".pickle")


class _PlainType:
    """Stands for a NumPy dtype. A pickled dtype's own state could mark plain bytes as pointers to objects."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufSUO":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}, not of numbers or text")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, shape, kind, fortran, content = state
        if kind.dtype.hasobject and (type(content) is not list or len(content) != math.prod(shape)):
            raise pickle.UnpicklingError("an array of it does not have the items that its shape states")
        super().__setstate__((version, shape, kind.dtype, fortran, content))


def _scalar(kind: _PlainType, content: bytes | str) -> Any:
    return np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, kind.dtype)[0].item()


def _from_buffer(content: bytes, kind: _PlainType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order).view(_Array)


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _PlainType,
    ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: _Array(0),
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("collections", "defaultdict"): lambda *_: {},
    ("builtins", "bytes"): lambda: b"",
    **{("builtins", kind.__name__): kind for kind in (list, dict, set, frozenset, tuple)},
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
        return _ALLOWED[key]


def load_pickle(path: Path) -> Any:
    """Reads somebody else's pickle without letting it run code."""
    if path.stat().st_size > MAX_PICKLE_BYTES:
        raise DeadpanError(f"{path} is over the limit of {MAX_PICKLE_BYTES >> 30} GB for a pickle. Split it.")
    with path.open("rb") as file:
        try:
            return _PlainUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DeadpanError(
                f"{path} cannot be read: {error or 'it is cut short'}. Only plain containers and NumPy arrays are "
                "allowed; fetch the file again from its publisher."
            ) from error


def has_feature_pickle(source: Source) -> bool:
    """Whether the folder has a pickle, and no table that is the dataset."""
    return bool(source.annotations(*PICKLES)) and not has_dataset(source)


def feature_pickle(source: Source) -> tuple[Path, Any]:
    if len(paths := source.annotations(*PICKLES)) != 1:
        names = ", ".join(map(source.name, paths)) or "none"
        raise DeadpanError(f"{source.folder} must have one feature pickle, and has {names}. Name one in data.files.")
    if source.pickle is None:
        source.pickle = load_pickle(paths[0])
    source.used_files.add(paths[0])
    return paths[0], source.pickle


class ReleasedFeatures:
    def __init__(self, source: Source) -> None:
        self.by_id: dict[str, Any] = {}
        self._source = source
        self._widths: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def _rows(self, modality: str, values: Any, words: int) -> Any:
        rows = np.array(values, dtype=np.float64)
        if words == 0 or rows.size == 0:
            return None
        if rows.ndim != 2 or rows.shape[1] != self._widths.setdefault(modality, rows.shape[1]):
            raise ValueError(f"its {modality} features have the shape {rows.shape}, unlike the others")
        self._counts["unusable"] += zero_missing(rows)
        self._counts["stretched"] += len(rows) != words
        return compact(rows[np.arange(words) * len(rows) // words])

    def add(self, sample: Sample, modality: str, context: Any, utterance: Any) -> None:
        counts = sum(len(turn.split()) for turn in sample.context), len(sample.utterance.split())
        parts = [(self._rows(modality, values, n), n) for values, n in zip((context, utterance), counts, strict=True)]
        self.by_id.setdefault(sample.id, {})[modality] = parts

    def finish(self) -> dict[str, Any]:
        """Returns id -> modality -> words x width, with zeros where a part has no features."""
        if count := self._counts["unusable"]:
            self._source.notes.append(f"{count} infinite or NaN feature values were set to 0.")
        if count := self._counts["stretched"]:
            self._source.notes.append(f"{count} feature arrays had not one row per word, and were resampled to that.")
        for features in self.by_id.values():
            for m, parts in features.items():
                width = self._widths.get(m, 1)
                features[m] = np.concatenate([np.zeros((n, width), np.float16) if x is None else x for x, n in parts])
        return self.by_id
