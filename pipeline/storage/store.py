"""A stage's tensors: records with the same named arrays, packed into memory-mapped safetensors shards."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pipeline.schema import Json
from pipeline.storage.files import new_folder, read_json, unreadable, write_json
from pipeline.storage.tensors import Arrays, save_tensors

# The one rule for storing features: 16-bit floats, or 32-bit ones for an array with a value that does not fit.

LARGEST_HALF = float(np.finfo(np.float16).max)
LARGEST = 1e18  # the square of a larger value, which training takes, does not fit 32 bits


def compact(values: np.ndarray) -> np.ndarray:
    """Returns features as they are stored. The values must be finite, and at most `LARGEST` in size."""
    fits = float(np.abs(values).max(initial=0)) <= LARGEST_HALF
    return values.astype(np.float16 if fits else np.float32)


def zero_missing(values: np.ndarray) -> int:
    """Sets NaN and infinities to 0, and returns how many there were. Raises `ValueError` past `LARGEST`."""
    missing = ~np.isfinite(values)
    values[missing] = 0
    if (largest := float(np.abs(values).max(initial=0))) > LARGEST:
        raise ValueError(f"it has a value of {largest:.0e}, over the limit of {LARGEST:.0e}; scale the features down")
    return int(missing.sum())


SHARD_BYTES = 128 << 20
REMAP_BYTES = 128 << 20  # pages read through a map count as the process's memory until it is closed


def _shard_path(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.safetensors"


class StoreWriter:
    def __init__(self, folder: Path) -> None:
        self.meta: Json = {}
        self._folder = folder
        self._shard_of: dict[str, int] = {}
        self._shapes: dict[str, list[int]] = {}
        self._pending: Arrays = {}
        self._pending_bytes = 0
        self._shard = 0
        self._hash = hashlib.sha256()

    def add(self, key: str, arrays: Arrays) -> None:
        self._shard_of[key] = self._shard
        for name, array in arrays.items():
            self._shapes[name] = list(array.shape[1:])
            self._pending[f"{key}/{name}"] = array
            self._pending_bytes += array.nbytes
            self._hash.update(f"{key}/{name} {array.shape}".encode() + array.tobytes())
        if self._pending_bytes >= SHARD_BYTES:
            self._flush()

    @property
    def fingerprint(self) -> str:
        return self._hash.hexdigest()[:32]

    def _flush(self) -> None:
        if self._pending:
            save_tensors(_shard_path(self._folder, self._shard), self._pending, {})
            self._pending, self._pending_bytes, self._shard = {}, 0, self._shard + 1

    def close(self) -> None:
        self._flush()
        index = {"meta": self.meta, "fingerprint": self.fingerprint, "shapes": self._shapes}
        write_json(self._folder / "index.json", {**index, "shards": self._shard_of})


@contextmanager
def writing_store(folder: Path) -> Iterator[StoreWriter]:
    with new_folder(folder) as scratch:
        writer = StoreWriter(scratch)
        yield writer
        writer.close()


class Store:
    def __init__(self, folder: Path) -> None:
        index = read_json(folder / "index.json")
        self.folder = folder
        self.meta: Json = index["meta"]
        self.fingerprint: str = index["fingerprint"]
        self.shapes: dict[str, list[int]] = index["shapes"]  # of each array, without its first axis
        self._shard_of: dict[str, int] = index["shards"]
        self._open: dict[int, Any] = {}
        self._mapped_bytes = 0

    def __contains__(self, key: str) -> bool:
        return key in self._shard_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._shard_of)

    def __getstate__(self) -> Json:
        return {**self.__dict__, "_open": {}}

    def _shard(self, key: str) -> Any:
        number = self._shard_of[key]
        if self._mapped_bytes > REMAP_BYTES:
            self._open, self._mapped_bytes = {}, 0
        if number not in self._open:
            try:
                self._open[number] = safe_open(_shard_path(self.folder, number), "np")
            except (FileNotFoundError, SafetensorError) as error:
                raise unreadable(_shard_path(self.folder, number)) from error
        return self._open[number]

    def read(self, key: str, names: Iterable[str] | None = None) -> Arrays:
        shard = self._shard(key)
        arrays: dict[str, np.ndarray] = {name: shard.get_tensor(f"{key}/{name}") for name in names or self.shapes}
        self._mapped_bytes += sum(array.nbytes for array in arrays.values())
        return arrays
