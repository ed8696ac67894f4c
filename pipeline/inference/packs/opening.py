"""Finding a pack, on disk or on the hub, and checking that it is whole."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

import pipeline
from pipeline import starter
from pipeline.inference.packs import INFO_FILE
from pipeline.messages.errors import DeadpanError, is_out_of_memory
from pipeline.provenance.code import own_module
from pipeline.schema.checkpoint import PackInfo
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import read_json

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>.+))?")
FETCH_AGAIN = "Copy or download the whole folder again; a git clone needs Git LFS."


@dataclass(frozen=True)
class Pack:
    name: str  # as the user gave it
    folder: Path
    info: PackInfo
    trusted: bool  # whether its code may run

    @property
    def is_of_this_release(self) -> bool:
        return self.info.release == pipeline.__version__

    def chosen_models(self, wanted: Sequence[str] | None) -> list[str]:
        if missing := [name for name in wanted or () if name not in self.info.models]:
            raise DeadpanError(f"{missing[0]} is not in {self.name}. Choose from {', '.join(self.info.models)}.")
        return list(wanted or self.info.models)


def is_pack(folder: Path) -> bool:
    return (folder / INFO_FILE).is_file()


def _read_info(folder: Path) -> PackInfo:
    path = folder / INFO_FILE
    try:
        return PackInfo.model_validate(read_json(path))
    except (DeadpanError, ValidationError, TypeError, AttributeError) as error:
        raise DeadpanError(f"{path} is damaged, or is from a later release of deadpan. {FETCH_AGAIN}") from error


def _missing_files(folder: Path, info: PackInfo) -> list[str]:
    return [name for name in [*info.files, *info.checkpoints] if not (folder / name).is_file()]


def _download(repository: str, revision: str | None) -> Path:
    """Returns the pack's folder in the hub's cache. One that is whole there is used without the network."""
    import huggingface_hub as hub

    with suppress(hub.errors.LocalEntryNotFoundError):
        folder = Path(hub.snapshot_download(repository, revision=revision, local_files_only=True))
        if is_pack(folder) and not _missing_files(folder, _read_info(folder)):
            return folder
    try:  # this file first, so that a wrong name does not fetch somebody's large model
        described = Path(hub.hf_hub_download(repository, INFO_FILE, revision=revision))
    except hub.errors.RemoteEntryNotFoundError as error:
        raise DeadpanError(
            f"{repository} has no {INFO_FILE}, so `deadpan pack` did not write it. Name a pack."
        ) from error
    commit = described.parent.name
    return Path(hub.snapshot_download(repository, revision=commit))


def _locate(name: str) -> Path:
    path = Path(name).expanduser()
    if is_pack(path):
        return path.absolute()
    if name == starter.NAME:
        return starter.FOLDER
    if path.exists():
        raise DeadpanError(f"{path} has no {INFO_FILE}. Name a folder that `deadpan pack FOLDER` wrote.")
    on_hub = HUB_NAME.fullmatch(name)
    if not on_hub:
        raise DeadpanError(
            f"{name} does not exist. Name the folder of a pack, one on the hub as OWNER/NAME, or {starter.NAME}."
        )
    from pipeline.encoders.weights.hub import downloading, explain_failure

    try:
        return downloading(lambda: _download(on_hub["repository"], on_hub["revision"]))
    except Exception as error:  # the hub's client and its transport raise many kinds
        if isinstance(error, DeadpanError) or is_out_of_memory(error) or getattr(error, "filename", None):
            raise
        cause, remedy = explain_failure(error, on_hub["repository"])
        raise DeadpanError(f"{name} cannot be had ({cause}). {remedy}.") from error


def open_pack(name: Path | str, trusted: bool) -> Pack:
    """Finds a pack by its folder, or by its name on the hub with an optional `@revision`, and checks its files."""
    folder = _locate(str(name))
    info = _read_info(folder)
    if missing := _missing_files(folder, info):
        raise DeadpanError(f"{folder / missing[0]} is missing. {FETCH_AGAIN}")
    for file, sha256 in info.checkpoints.items():
        if file_sha256(folder / file) != sha256:
            raise DeadpanError(f"{folder / file} is not the file that was packed. {FETCH_AGAIN}")
    if absent := [family for family in info.extraction.families if not own_module(family)]:
        raise DeadpanError(
            f"{name} needs the encoder family {absent[0]}, which is not installed. "
            "Ask its author for that file, and run this in a project that has it (docs/encoders.md)."
        )
    return Pack(str(name), folder, info, trusted)
