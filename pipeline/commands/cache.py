"""Show the size of the per-clip and per-fold cache, or prune it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from pipeline.storage.workspace import Workspace

DAY_S = 86_400


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def command(
    prune: Annotated[float | None, Option(min=0, metavar="DAYS", help="Delete what is unused for this long.")] = None,
) -> None:
    workspace = Workspace.current()
    workspace.sweep()
    folder = workspace.cache_folder
    if prune is not None:
        freed = 0
        oldest = time.time() - prune * DAY_S
        for path in _files(folder):
            with suppress(FileNotFoundError):  # a running stage may be renaming it
                if (stat := path.stat()).st_mtime <= oldest:
                    path.unlink()
                    freed += stat.st_size
        print(f"Freed {freed / 1e6:,.1f} MB.")
    kinds = {kind.name: _files(kind) for kind in sorted(folder.glob("*/"))}
    kinds["total"] = [path for files in kinds.values() for path in files]
    print(folder)
    for name, files in kinds.items():
        print(f"  {name:10}{len(files):8,} files {sum(path.stat().st_size for path in files) / 1e6:10,.1f} MB")
