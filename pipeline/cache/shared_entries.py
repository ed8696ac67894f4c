"""`features/entries/STAGE`: what it takes to rebuild, from a stage's outputs, the cache entries that they came from.

DVC shares the outputs and not the cache. An array that the stage's store holds is only pointed to.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache as memoized
from pathlib import Path

import numpy as np

from pipeline.cache.entries import Cache
from pipeline.messages.errors import DeadpanError, warn
from pipeline.messages.progress import progress
from pipeline.schema import Json
from pipeline.storage.files import write_bytes
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

ABOUT = "entry.json"  # a record's array of JSON bytes
CONTEXT = "context.text"
TEXT_STREAMS = (".text", ".text.index")  # of all that `features/aligned` has, only these come straight from the cache


def _identity(array: np.ndarray) -> str:
    return hashlib.sha256(f"{array.dtype} {array.shape}".encode() + array.tobytes()).hexdigest()[:32]


def _served(workspace: Workspace, fingerprint: str) -> Path:
    """Marks entries that the cache has had. It lies outside the cache, so that what is pruned stays pruned."""
    return workspace.cache_folder.with_name(".served") / fingerprint


def _places(outputs: Store) -> dict[str, list[str | int]]:
    """Says where a store has each array, by its identity: the record, the name, and for a context's turn its rows."""
    places: dict[str, list[str | int]] = {}
    names = [name for name in outputs.shapes if name.endswith(TEXT_STREAMS)] or list(outputs.shapes)
    for record in outputs:
        arrays = outputs.read(record, names)
        places |= {_identity(array): [record, name] for name, array in arrays.items()}
        if CONTEXT in arrays:
            _, starts, counts = np.unique(arrays[f"{CONTEXT}.index"], return_index=True, return_counts=True)
            for start, end in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
                places[_identity(arrays[CONTEXT][start:end])] = [record, CONTEXT, start, end]
    return places


def write_entries(workspace: Workspace, stage: str, used: Iterable[tuple[Cache, str]], settings: Json) -> None:
    """Writes a stage's shared entries. `settings` are the params that cannot change without the clips."""
    features = workspace.features
    places = _places(Store(features / stage)) if (features / stage).is_dir() else {}
    with writing_store(features / "entries" / stage) as store:
        for cache, key in used:
            arrays, meta = cache.get(key)
            hashes = {name: _identity(array) for name, array in sorted(arrays.items())}
            about = {
                "meta": meta,
                "arrays": {name: [identity, places.get(identity)] for name, identity in hashes.items()},
            }
            others = {name: arrays[name] for name, identity in hashes.items() if identity not in places}
            store.add(f"{cache.folder.name}/{key}", {ABOUT: np.frombuffer(json.dumps(about).encode(), "u1")} | others)
            store.meta = settings
    write_bytes(_served(workspace, store.fingerprint), b"")


def _stores(features: Path) -> list[Store]:
    found = []
    for index in sorted(features.glob("entries/[!.]*/index.json")):
        with suppress(DeadpanError):  # DVC sees the damage too, and runs that stage again
            found.append(Store(index.parent))
    return found


def settings_of_entries(features: Path) -> Json:
    return {name: value for store in _stores(features) for name, value in store.meta.items()}


def _restore(store: Store, cache_folder: Path) -> None:
    entries = {record: (Cache(cache_folder / record.split("/")[0]), record.split("/")[1]) for record in store}
    missing = [record for record, (cache, key) in entries.items() if not cache.path(key).exists()]
    outputs = memoized(lambda: Store(store.folder.parents[1] / store.folder.name))
    for record in progress(missing, f"caching {store.folder.name}", len(missing), "entry", after_s=2):
        about = json.loads(store.read(record, [ABOUT])[ABOUT].tobytes())
        arrays = {}
        for name, (identity, place) in about["arrays"].items():
            holder, (key, stored_as, *rows) = (outputs(), place) if place else (store, (record, name))
            if key in holder and stored_as in holder.shapes:
                arrays[name] = holder.read(key, [stored_as])[stored_as][slice(*rows or [None])]
            if name not in arrays or _identity(arrays[name]) != identity:
                raise DeadpanError(f"{holder.folder} is damaged, or from another run. `dvc checkout` restores it.")
        cache, key = entries[record]
        cache.put(key, arrays, about["meta"])


def restore_entries(workspace: Workspace, even_if_pruned: bool) -> None:
    """Fills the cache from the stored outputs. Call it before any stage runs, since DVC then removes them."""
    for store in _stores(workspace.stored_features):
        if _served(workspace, store.fingerprint).exists() and not even_if_pruned:
            continue
        try:
            _restore(store, workspace.cache_folder)
            write_bytes(_served(workspace, store.fingerprint), b"")
        except DeadpanError as error:
            warn(f"{store.folder} cannot serve the cache, so its features may be computed again: {error}")
