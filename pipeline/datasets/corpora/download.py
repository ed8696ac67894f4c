"""Downloading published files. They reach `raw/` only whole, and never replace a file that is there."""

import errno
import hashlib
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from filelock import FileLock
from tqdm import tqdm

from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora import mustard, mustard_pp
from pipeline.datasets.source import DatasetFolder
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import sweep, write_bytes

MAX_UNPACKED_BYTES = 32 << 30
TIMEOUT_S = 20
WAITS_S = (1, 2, 4, 8, 15, 30, 30, 30)  # between tries that bring no new byte, once a download has begun
CHUNK_BYTES = 1 << 16
UNFINISHED = ".unpacking"  # lies in the dataset's folder while its clips arrive

# A host's address, and the variable that names a mirror of it.
GITHUB = ("https://raw.githubusercontent.com", "DEADPAN_GITHUB_ENDPOINT")
HUB = ("https://huggingface.co", "HF_ENDPOINT")


@dataclass(frozen=True)
class Remote:
    """A published file, at one revision."""

    path: str
    sha256: str
    host: tuple[str, str] = GITHUB

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def url(self) -> str:
        address, variable = self.host
        return f"{(os.environ.get(variable) or address).rstrip('/')}/{quote(self.path)}"


class DownloadError(DeadpanError):
    """The message is the address and the cause. The caller says where the file belongs."""


_MUSTARD = "soujanyaporia/MUStARD/b34b5134beeec42a36cdac79330637de9cc9894e/data"
REMOTES = {
    "annotations": Remote(
        f"{_MUSTARD}/{mustard.ANNOTATIONS}", "ec9533032c5f143f197cb5fa5d4b29ab9bf56a20b0dc05d5b31d052f5957d39c"
    ),
    "folds": Remote(f"{_MUSTARD}/{mustard.FOLDS}", "2adea94590e2ab49cde5e96543c75ec4006fd1e9cbd556a82382692c8b045306"),
    "valence": Remote(
        f"cfiltnlp/MUStARD_Plus_Plus/723267b3543ee51a3c0d628d6e45172d8261d875/{mustard_pp.ANNOTATIONS}",
        "b134fa60bc4d0d7ba4c08953402dd298731670b9337f8bb2bad693e1890f6e4e",
    ),
    "clips": Remote(
        "datasets/MichiganNLP/MUStARD/resolve/c1f7c88cf6caa9beb67a5b8550436e20a911bace/mmsd_raw_data.zip",
        "a2e68c48b7d13c66af98900dc5119b54b3b0bf962c228d99069cb0930c3880d5",
        HUB,
    ),
}


def _append_rest(remote: Remote, partial: Path) -> None:
    """Asks once for the bytes that `partial` lacks, and appends those that arrive."""
    import requests
    from huggingface_hub.utils import build_hf_headers

    start = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"}
    if remote.host == HUB:
        headers |= build_hf_headers()
    if start:
        headers["Range"] = f"bytes={start}-"
    with requests.get(remote.url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        size = start + int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=remote.name, initial=start, total=size, unit="B", unit_scale=True, mininterval=2, delay=2)
        with bar, partial.open("ab" if start else "wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                if file.tell() > MAX_UNPACKED_BYTES:
                    raise DownloadError(f"{remote.url} (it is over the limit of {MAX_UNPACKED_BYTES >> 30} GB)")
                bar.update(file.write(chunk))


def _download(remote: Remote, scratch: Path) -> Path:
    """Returns the whole file, in `scratch`. It goes on from what an outage or a stopped run has left there.

    The hub's own client deletes a partial file, and gives up after five seconds.
    """
    import requests
    from huggingface_hub import is_offline_mode

    if remote.host == HUB and is_offline_mode():
        raise DownloadError(f"{remote.url} (HF_HUB_OFFLINE is set)")
    partial = scratch / f"{remote.sha256[:16]}-{remote.name}.part"
    partial.touch()
    most_bytes = 0
    waits: Iterator[int] = iter(())  # a server that has sent nothing is not waited for
    while True:
        try:
            _append_rest(remote, partial)
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            if partial.stat().st_size > most_bytes:
                most_bytes, waits = partial.stat().st_size, iter(WAITS_S)
            is_refused = status is not None and status < 500 and status not in (408, 429)
            wait_s = None if is_refused else next(waits, None)
            cause = f"status {status}" if status else "no connection"
            if wait_s is None:
                kept = f"; the next run goes on from {most_bytes / 1e6:.1f} MB" if most_bytes else ""
                raise DownloadError(f"{remote.url} ({cause}{kept})") from error
            if wait_s >= WAITS_S[3]:
                warn(f"{remote.name}: {cause}. Trying again in {wait_s} s.")
            time.sleep(wait_s)
        else:
            return partial


def fetch_file(remote: Remote, scratch: Path, convert: Callable[[bytes], bytes] = bytes) -> bytes:
    """Returns a small file's content, after `convert`. The checksum is that of the converted content."""
    path = _download(remote, scratch)
    content = path.read_bytes()
    path.unlink()
    content = convert(content)
    if hashlib.sha256(content).hexdigest() != remote.sha256:
        raise DownloadError(f"{remote.url} (wrong checksum)")
    return content


def unpack(archive_path: Path, folder: Path, place: Callable[[PurePosixPath], str | None] = str) -> None:
    """Writes each member where `place` says, or leaves it out. Nothing is written unless all members are intact."""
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
                is_clutter = name.parts[0] == "__MACOSX" or name.name.startswith(".")
                target = None if is_clutter else place(name)
                if target and not (folder / target).exists():
                    write_bytes(folder / target, archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise DeadpanError(f"{archive_path} cannot be unpacked: {error}. Fetch it again.") from error
    (folder / UNFINISHED).unlink()


def fetch_clips(folder: Path, scratch: Path, place: Callable[[PurePosixPath], str | None] = str) -> None:
    """Unpacks MUStARD's archive: the one that the user has put into `folder`, or else a download."""
    remote = REMOTES["clips"]
    if (folder / remote.name).exists():
        unpack(folder / remote.name, folder, place)
        return
    path = _download(remote, scratch)
    try:
        unpack(path, folder, place)
    except DeadpanError:
        path.unlink()
        raise
    if file_sha256(path) != remote.sha256:
        warn(f"{remote.name} is intact, but differs from the published file, so its clips may too. Check HF_ENDPOINT.")
    path.unlink()


@contextmanager
def downloading_into(folder: Path, scratch: Path) -> Iterator[None]:
    """Makes the two folders, and keeps other runs from downloading into `scratch` meanwhile."""
    if folder.is_symlink() and not folder.exists():
        raise DeadpanError(f"{folder} links to {folder.readlink()}, which does not exist. Correct the link.")
    if folder.is_file():
        raise DeadpanError(f"{folder} is a file, where the corpus needs a folder. Move it away.")
    folder.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(parents=True, exist_ok=True)
    with FileLock(scratch.with_suffix(".lock")):
        yield


def not_downloaded(title: str, failures: Iterable[str]) -> DeadpanError:
    heading = f"{title} could not be downloaded. Run this again later, or put these files in place yourself:"
    return DeadpanError(listing(heading, list(failures)))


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


def fetch_mustard(folder: Path, with_clips: bool, valence: str, scratch: Path) -> None:
    """Downloads what `folder` lacks of MUStARD. `valence` is `data.valence`."""
    failures = {}
    with downloading_into(folder, scratch):
        for role in _missing(folder, with_clips, valence):
            sweep(folder, by_age=False)  # what an earlier download left when it was killed
            remote = REMOTES[role]
            try:
                if role == "clips":
                    fetch_clips(folder, scratch)
                else:
                    write_bytes(folder / remote.name, fetch_file(remote, scratch))
            except DownloadError as error:
                failures[role] = f"{folder / remote.name}, from {error}"
            except OSError as error:  # a folder that is read-only can still serve without the valence
                if role != "valence" or error.errno == errno.ENOSPC:
                    raise
                failures[role] = f"{folder / remote.name} ({error.strerror})"
    if set(failures) == {"valence"}:
        warn(f"could not download the valence labels: {failures['valence']}")
    elif failures:
        raise not_downloaded("MUStARD", failures.values())
