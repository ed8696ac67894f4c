"""Weights from the Hugging Face hub. A download counts as whole only when it has every file of the hub's own list."""

import json
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub as hub

from pipeline.encoders.weights import Weights
from pipeline.storage.files import write_text

FILE_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors")
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.codes", "*.spm", "*.tiktoken")
MODEL_FILES = (("model.safetensors", "model-*-of-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*-of-*.bin"))

Sizes = dict[str, int]  # by file name


def _split(name: str) -> tuple[str, str]:
    """The repository, and the file that stands for the model."""
    if name.endswith(FILE_SUFFIXES):
        owner, repository, file = name.split("/", 2)
        return f"{owner}/{repository}", file
    return name, "config.json"


def _snapshot(name: str, revision: str | None, offline: bool) -> Path:
    repository, file = _split(name)
    path = Path(hub.hf_hub_download(repository, file, revision=revision, local_files_only=offline))
    return path.parents[file.count("/")]


def _needed(name: str, available: Sizes) -> Sizes:
    if name.endswith(FILE_SUFFIXES):
        return {_split(name)[1]: available[_split(name)[1]]}
    top = {file: size for file, size in available.items() if "/" not in file}

    def matching(patterns: tuple[str, ...]) -> Sizes:
        return {file: size for file, size in top.items() if any(fnmatch(file, pattern) for pattern in patterns)}

    for patterns in MODEL_FILES:
        if model := matching(patterns):
            return matching(SMALL_FILES) | model
    raise FileNotFoundError("it has neither model.safetensors nor pytorch_model.bin")


def _on_disk(snapshot: Path) -> Sizes:
    return {
        path.relative_to(snapshot).as_posix(): path.stat().st_size for path in snapshot.rglob("*") if path.is_file()
    }


def _list_path(snapshot: Path) -> Path:
    """Where the hub's list of a commit's files is kept, so that a whole download is used without asking."""
    return Path(hub.constants.HF_ASSETS_CACHE) / "deadpan" / f"{snapshot.name}.json"


def _kept_list(snapshot: Path) -> Sizes | None:
    try:
        return json.loads(_list_path(snapshot).read_bytes())
    except (OSError, ValueError):
        return None


def _fetch_list(repository: str, snapshot: Path) -> Sizes:
    entries = hub.HfApi().list_repo_tree(repository, recursive=True, revision=snapshot.name)
    sizes = {entry.path: entry.size for entry in entries if isinstance(entry, hub.RepoFile)}
    with suppress(OSError):  # a read-only cache is asked about again
        write_text(_list_path(snapshot), json.dumps(sizes))
    return sizes


def _lacking(name: str, snapshot: Path, listed: Sizes) -> list[str]:
    present = _on_disk(snapshot)
    return [file for file, size in _needed(name, listed).items() if present.get(file) != size]


def from_hub(name: str, revision: str | None) -> Weights:
    """The commit that is downloaded already, completed if need be; or else the newest."""
    repository, file = _split(name)
    try:
        snapshot = _snapshot(name, revision, offline=True)
    except hub.errors.LocalEntryNotFoundError:
        snapshot = _snapshot(name, revision, offline=False)
    try:
        listed = _kept_list(snapshot) or _fetch_list(repository, snapshot)
    except Exception:  # the client and its transport raise many kinds
        # A cache that was copied to a machine without the hub. Loading names any file that it turns out to lack.
        listed = _on_disk(snapshot)
    for lacking in _lacking(name, snapshot, listed):
        hub.hf_hub_download(repository, lacking, revision=snapshot.name, force_download=(snapshot / lacking).exists())
    return Weights(name, snapshot.name, snapshot / file if name.endswith(FILE_SUFFIXES) else snapshot)


def hub_state(name: str, revision: str | None) -> str | None:
    """Without downloading anything."""
    with suppress(Exception):
        snapshot = _snapshot(name, revision, offline=True)
        if not _lacking(name, snapshot, _kept_list(snapshot) or _on_disk(snapshot)):
            return "downloaded"
    with suppress(Exception):
        hub.get_hf_file_metadata(hub.hf_hub_url(*_split(name), revision=revision), timeout=10)
        return "on the hub"
    return None
