"""The content-addressed cache of per-clip and per-fold results. It is safe to share, and to delete."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema import Json
from pipeline.storage.tensors import Arrays, load_tensors, save_tensors
from pipeline.storage.workspace import Workspace


@dataclass(frozen=True)
class Cache:
    folder: Path

    @staticmethod
    def of(workspace: Workspace, kind: str) -> "Cache":
        return Cache(workspace.cache_folder / kind)

    def path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.safetensors"

    def put(self, key: str, arrays: Arrays, meta: Json) -> None:
        save_tensors(self.path(key), arrays, meta)

    def get(self, key: str) -> tuple[Arrays, Json]:
        return load_tensors(self.path(key))

    def latest(self, prefix: str) -> list[str]:
        """Returns the keys that start with `prefix`, the one last used first."""
        paths = self.path(prefix).parent.glob(f"{prefix}*.safetensors")
        return [path.stem for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns)]

    def holds(self, key: str) -> bool:
        """Whether the entry is there and intact. Asking counts as a use, which keeps it from being pruned."""
        path = self.path(key)
        if not path.exists():
            return False
        try:
            load_tensors(path)
        except DeadpanError:
            warn(f"the cache entry {path} is damaged and will be computed again")
            return False
        with suppress(OSError):  # the entry may belong to another user of a shared cache
            os.utime(path)
        return True
