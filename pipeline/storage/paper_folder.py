"""Folders of tables and figures that are shared with the user, whose own files and edits are never lost.

DVC overwrites what it owns without a copy, so it holds `reports/paper/` as an archive, which deadpan unpacks.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.upgrade import is_paper_folder_without_a_list
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import new_file, write_bytes, write_text

ARCHIVE = ".paper.zip"  # in reports/
WRITTEN = ".written.json"  # in reports/paper/: what was put there, with its hash
ADDED = ".deadpan.json"  # the same, for what a command put into a folder


def _written(paper: Path, names: list[str]) -> dict[str, str]:
    """Returns the hash of each file as deadpan wrote it."""
    if (paper / WRITTEN).exists():
        return dict(json.loads((paper / WRITTEN).read_bytes()))
    if is_paper_folder_without_a_list(paper):
        return {name: file_sha256(paper / name) for name in names if (paper / name).is_file()}
    return {}


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.yours{number if number > 1 else ''}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    warn(f"{path} is not as deadpan wrote it, and has a new version. Yours is now {kept.name}.")


def archive_paper(folder: Path, reports: Path) -> None:
    """Packs a folder into the archive in `reports`. The same files give the same bytes."""
    with new_file(reports / ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
        for path in sorted(folder.iterdir()):
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())


def _put(folder: Path, contents: Mapping[str, bytes], old: Mapping[str, str]) -> dict[str, str]:
    """Writes the files that have changed since their `old` hashes, setting edited ones aside. Returns the hashes."""
    new = _hashes(contents)
    for name, content in contents.items():
        present = file_sha256(folder / name) if (folder / name).is_file() else None
        if present is None or new[name] not in (present, old.get(name)):
            if present not in (None, old.get(name)):
                _set_aside(folder / name)
            write_bytes(folder / name, content)
    return new


def _remove_unedited(folder: Path, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Removes the files that were written before and are no longer, unless the user has changed them."""
    for name in old.keys() - new.keys():
        if (folder / name).is_file() and file_sha256(folder / name) == old[name]:
            (folder / name).unlink()


def _archived(reports: Path) -> dict[str, bytes]:
    if not zipfile.is_zipfile(reports / ARCHIVE):
        return {}
    with zipfile.ZipFile(reports / ARCHIVE) as archive:
        return {Path(name).name: archive.read(name) for name in archive.namelist()}


def _hashes(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def paper_is_behind(reports: Path) -> bool:
    """Whether `reports/paper/` was unpacked from another report than today's, as after `dvc exp apply`."""
    contents = _archived(reports)
    return bool(contents) and _written(reports / "paper", list(contents)) not in ({}, _hashes(contents))


def update_paper(reports: Path) -> bool:
    """Unpacks the archive, and returns whether there is one. Only unedited files are replaced or deleted."""
    if not (contents := _archived(reports)):
        return False
    paper = reports / "paper"
    old = _written(paper, list(contents))
    new = _put(paper, contents, old)
    _remove_unedited(paper, old, new)
    if new != old or not (paper / WRITTEN).exists():
        write_text(paper / WRITTEN, json.dumps(new, indent=1))
    return True


def add_files(folder: Path, contents: Mapping[str, bytes], set_name: str | None = None) -> None:
    """Writes a command's files into any folder of the user's, and keeps those that the user has changed.

    With a `set_name`, they replace the last set of that name as a whole, so that none of its files stays out of date.
    """
    if folder.exists() and not folder.is_dir():
        raise DeadpanError(f"{folder} is a file. Name a folder to write into.")
    record = folder / (f".{set_name}.json" if set_name else ADDED)
    old = json.loads(record.read_bytes()) if record.exists() else {}
    for name, content in contents.items():
        if name not in old and (folder / name).exists() and (folder / name).read_bytes() != content:
            raise DeadpanError(f"{folder / name} exists, and deadpan did not write it. Choose another name or folder.")
    new = _put(folder, contents, old)
    if set_name:
        _remove_unedited(folder, old, new)
    write_text(record, json.dumps(old | new, indent=1))
