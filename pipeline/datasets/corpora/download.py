"""Fetching MUStARD. Files reach `raw/` only whole, and never replace one that is there."""

import errno
import os
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock

from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora import mustard, mustard_pp
from pipeline.datasets.file_limits import MAX_UNPACKED_BYTES
from pipeline.datasets.source import DatasetFolder
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import sweep, write_bytes

TIMEOUT_S = 20
UNFINISHED = ".unpacking"  # lies in the dataset's folder while its clips arrive


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    sha256: str


_MUSTARD = "https://raw.githubusercontent.com/soujanyaporia/MUStARD/b34b5134beeec42a36cdac79330637de9cc9894e/data"
_PLUS = "https://raw.githubusercontent.com/cfiltnlp/MUStARD_Plus_Plus/723267b3543ee51a3c0d628d6e45172d8261d875"
HUB_DATASET, HUB_REVISION = "MichiganNLP/MUStARD", "c1f7c88cf6caa9beb67a5b8550436e20a911bace"
REMOTES = {
    "annotations": Remote(
        mustard.ANNOTATIONS,
        f"{_MUSTARD}/sarcasm_data.json",
        "ec9533032c5f143f197cb5fa5d4b29ab9bf56a20b0dc05d5b31d052f5957d39c",
    ),
    "folds": Remote(
        mustard.FOLDS, f"{_MUSTARD}/split_indices.p", "2adea94590e2ab49cde5e96543c75ec4006fd1e9cbd556a82382692c8b045306"
    ),
    "valence": Remote(
        mustard_pp.ANNOTATIONS,
        f"{_PLUS}/mustard%2B%2B_text.csv",
        "b134fa60bc4d0d7ba4c08953402dd298731670b9337f8bb2bad693e1890f6e4e",
    ),
    "clips": Remote(
        "mmsd_raw_data.zip",
        f"https://huggingface.co/datasets/{HUB_DATASET}/resolve/{HUB_REVISION}/mmsd_raw_data.zip",
        "a2e68c48b7d13c66af98900dc5119b54b3b0bf962c228d99069cb0930c3880d5",
    ),
}


def _download(remote: Remote, scratch: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_S)
    return Path(pooch.retrieve(remote.url, remote.sha256, remote.name, scratch, downloader=downloader))


def _download_from_hub(remote: Remote, scratch: Path) -> Path:
    """The library takes up a dropped connection where it broke off."""
    from huggingface_hub import hf_hub_download

    where: Any = {"repo_type": "dataset", "revision": HUB_REVISION, "endpoint": os.environ.get("HF_ENDPOINT")}
    try:
        path = Path(hf_hub_download(HUB_DATASET, remote.name, local_dir=scratch, **where))
    except OSError:
        raise
    except Exception as error:  # of its HTTP library, which differs between versions
        raise ConnectionError(str(error)) from error
    return path


def _unpack_download(remote: Remote, folder: Path, scratch: Path) -> None:
    path = _download_from_hub(remote, scratch)
    try:
        unpack(path, folder)
    except DeadpanError:
        path.unlink()
        raise
    if file_sha256(path) != remote.sha256:
        warn(f"{remote.name} is intact, but differs from the published file, so its clips may too. Check HF_ENDPOINT.")


def unpack(archive_path: Path, folder: Path) -> None:
    """Nothing is written until every member has matched its checksum."""
    try:
        with zipfile.ZipFile(archive_path) as archive:
            members = [(PurePosixPath(m.filename.replace("\\", "/")), m) for m in archive.infolist() if not m.is_dir()]
            if (size := sum(member.file_size for _, member in members)) > MAX_UNPACKED_BYTES:
                raise zipfile.BadZipFile(f"it unpacks to {size >> 30} GB, over the limit of {MAX_UNPACKED_BYTES >> 30}")
            for name, _ in members:
                if name.is_absolute() or ".." in name.parts or ":" in str(name):
                    raise zipfile.BadZipFile(f"its member {str(name)!r} points outside the folder")
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"it is damaged, and {damaged} fails its checksum")
            (folder / UNFINISHED).touch()
            for name, member in members:
                clutter = name.parts[0] == "__MACOSX" or name.name.startswith(".")
                if not clutter and not (folder / name).exists():
                    write_bytes(folder / name, archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise DeadpanError(f"{archive_path} cannot be unpacked: {error}. Fetch it again.") from error
    (folder / UNFINISHED).unlink()


def _missing(folder: Path, with_clips: bool, valence: str) -> list[str]:
    source = DatasetFolder(folder)
    has_clips = any(map(is_media, source.files))
    present = {
        "annotations": source.find(mustard.ANNOTATIONS),
        "folds": source.find(mustard.FOLDS),
        "valence": valence != "own" or source.find(mustard_pp.ANNOTATIONS),
        "clips": not with_clips or (has_clips and not (folder / UNFINISHED).exists()),
    }
    return [role for role, found in present.items() if not found]


def _fetch(role: str, folder: Path, scratch: Path) -> None:
    remote = REMOTES[role]
    if role != "clips":
        write_bytes(folder / remote.name, _download(remote, scratch).read_bytes())
    elif (folder / remote.name).exists():
        unpack(folder / remote.name, folder)
    else:
        _unpack_download(remote, folder, scratch)


def fetch_mustard(folder: Path, with_clips: bool, valence: str, scratch: Path) -> None:
    if folder.is_symlink() and not folder.exists():
        raise DeadpanError(f"{folder} links to {folder.readlink()}, which does not exist. Correct the link.")
    folder.mkdir(parents=True, exist_ok=True)
    scratch.parent.mkdir(parents=True, exist_ok=True)
    failures = {}
    with FileLock(scratch.with_suffix(".lock")):
        for role in _missing(folder, with_clips, valence):
            sweep(folder, by_age=False)  # of an earlier download that was killed
            remote = REMOTES[role]
            try:
                _fetch(role, folder, scratch)
            except (OSError, ValueError) as error:  # no connection, or a wrong checksum
                if getattr(error, "errno", None) == errno.ENOSPC:
                    raise
                cause = "wrong checksum" if type(error) is ValueError else type(error).__name__
                failures[role] = f"{folder / remote.name}, from {remote.url} ({cause})"
        shutil.rmtree(scratch, ignore_errors=True)
    if set(failures) == {"valence"}:
        warn(f"could not download the valence labels: {failures['valence']}")
    elif failures:
        heading = "MUStARD could not be downloaded. Put these files in place, and run again:"
        raise DeadpanError(listing(heading, list(failures.values())))
