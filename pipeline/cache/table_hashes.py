"""Whether a dataset's annotation files have been edited since they were read, without reading them as a dataset."""

import json
from pathlib import Path

from pipeline.schema.dataset import Fingerprinted
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import digest, write_text
from pipeline.storage.workspace import Workspace

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".p")


def table_hashes(path: Path) -> dict[str, str]:
    """Of one file, or of the tables in a folder. Hidden files, and a spreadsheet's lock files, are left out."""
    if path.is_file():
        return {path.name: file_sha256(path)[:16]}
    files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in SUFFIXES and file.is_file())
    names = (file.relative_to(path).as_posix() for file in files if not file.name.startswith((".", "~$")))
    return {name: file_sha256(path / name)[:16] for name in names}


def _memo(workspace: Workspace, dataset: Fingerprinted) -> Path:
    return workspace.cache_folder / "clips" / f"{digest(dataset.name, dataset.fingerprint)}.tables.json"


def remember_tables(workspace: Workspace, dataset: Fingerprinted) -> None:
    memo = _memo(workspace, dataset)
    text = json.dumps(table_hashes(workspace.raw / dataset.name))
    if not memo.exists() or memo.read_bytes() != text.encode():
        write_text(memo, text)


def edited_tables(workspace: Workspace, dataset: Fingerprinted) -> list[str]:
    """Nothing is known of a dataset that this checkout has not read, or no longer has."""
    memo = _memo(workspace, dataset)
    now = table_hashes(workspace.raw / dataset.name)
    before = json.loads(memo.read_bytes()) if memo.exists() and now else now
    return sorted(f"raw/{dataset.name}/{name}" for name in {*before, *now} if before.get(name) != now.get(name))
