"""Weights from the Hugging Face hub. A model that is downloaded already is used without the network."""

import errno
import json
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub import constants, errors

from pipeline.encoders.weights import OPEN_CLIP_CONFIG, Weights
from pipeline.messages.errors import is_out_of_memory, warn

Result = TypeVar("Result")

FILE_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors", ".onnx")
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.codes", "*.spm", "*.tiktoken", "*.jinja")
MODEL_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference; each may come in shards
PROBE_TIMEOUT_S = 2
RESUME_WAITS_S = (0, 5, 15, 40, 60)  # before each of the client's tries to go on from one byte


class NoModelError(FileNotFoundError):
    """The repository exists, and lacks the files of a model."""


def _split(name: str) -> tuple[str, str | None]:
    """Returns the repository, and the file if the name stands for one file of it."""
    if name.endswith(FILE_SUFFIXES):
        owner, repository, file = name.split("/", 2)
        return f"{owner}/{repository}", file
    return name, None


def _listed_sizes(repository: str, revision: str | None) -> dict[str, int]:
    """Returns the sizes that the hub lists for a commit's files, or none if another program downloaded it."""
    try:
        return {file.path: file.size for file in hub.get_cached_repo_tree(repository, revision=revision)}
    except errors.CachedRepoTreeNotFoundError:
        return {}


def _snapshot(repository: str, revision: str | None, offline: bool, files: Sequence[str], small: bool) -> Path:
    """Returns a commit's folder, with those of `files` that it has and, if `small`, its configs and vocabularies."""
    patterns = [*files, *SMALL_FILES] if small else list(files)
    folder = hub.snapshot_download(
        repository,
        revision=revision,
        local_files_only=offline,
        allow_patterns=patterns,
        ignore_patterns="*/*" if small else None,
    )
    snapshot = Path(folder)
    for file, size in _listed_sizes(repository, snapshot.name).items():
        if (snapshot / file).is_file() and (snapshot / file).stat().st_size != size:
            if offline:
                raise errors.LocalEntryNotFoundError(f"{snapshot / file} is cut short")
            hub.hf_hub_download(repository, file, revision=snapshot.name, force_download=True)
    return snapshot


def _shards(snapshot: Path, model_file: str) -> list[str]:
    index = snapshot / f"{model_file}.index.json"
    return sorted(set(json.loads(index.read_bytes())["weight_map"].values())) if index.is_file() else []


def _fetch(name: str, revision: str | None, offline: bool) -> Weights:
    repository, file = _split(name)
    if file:
        config = Path(file).with_name(OPEN_CLIP_CONFIG).as_posix()
        snapshot = _snapshot(repository, revision, offline, [file, config], small=False)
        if not (snapshot / file).is_file():
            raise NoModelError(f"it has no {file}")
        return Weights(name, snapshot.name, snapshot / file)
    for model_file in MODEL_FILES:
        snapshot = _snapshot(repository, revision, offline, [model_file], small=True)
        revision = snapshot.name
        files = [model_file]
        if not (snapshot / model_file).is_file() and (shards := _shards(snapshot, model_file)):
            files = shards
            _snapshot(repository, revision, offline, shards, small=False)
        if all((snapshot / needed).is_file() for needed in ["config.json", *files]):
            return Weights(name, revision, snapshot)
    raise NoModelError("it lacks config.json, or has neither model.safetensors nor pytorch_model.bin")


def _downloaded(name: str, revision: str | None) -> Weights | None:
    try:
        return _fetch(name, revision, offline=True)
    except (errors.LocalEntryNotFoundError, NoModelError):
        return None


def _begun_commit(repository: str, revision: str | None) -> str | None:
    try:
        return _snapshot(repository, revision, offline=True, files=[], small=False).name
    except errors.LocalEntryNotFoundError:
        return revision


@cache
def _hub_answers() -> bool:
    """Asks the hub once for the whole process, and briefly: the client's own retries take over 20 s a model."""
    try:
        return hub.get_session().head(constants.ENDPOINT, timeout=PROBE_TIMEOUT_S).status_code != 429
    except Exception:  # the client and its transport raise many kinds
        return False


def _came_from_xet(error: Exception) -> bool:
    """Xet's errors have no class of their own, so they are known by the function that raised them."""
    if is_out_of_memory(error) or getattr(error, "errno", None) == errno.ENOSPC:
        return False
    return any(frame.f_code.co_name == "xet_get" for frame, _ in traceback.walk_tb(error.__traceback__))


def downloading(download: Callable[[], Result]) -> Result:
    """Calls `download`, which uses the hub's client, so that it outlasts an outage and needs no Xet store.

    The client resumes a broken download five times, a second apart, and then deletes it, so those tries are spread
    out. Firewalls and mirrors often pass the hub and not its Xet store, and the hub serves the same files by HTTP.
    """
    tries: Counter[tuple[str, str]] = Counter()

    def wait_before_resuming(request: Any) -> None:
        if "Range" in request.headers:
            place = (str(request.url), request.headers["Range"])
            if wait_s := RESUME_WAITS_S[min(tries[place], len(RESUME_WAITS_S) - 1)]:
                time.sleep(wait_s)
            tries[place] += 1

    def patiently() -> Result:
        hooks = hub.get_session().event_hooks["request"]
        hooks.append(wait_before_resuming)
        try:
            return download()
        finally:
            hooks.remove(wait_before_resuming)

    try:
        return patiently()
    except Exception as error:  # Xet raises RuntimeError, OSError and others
        if constants.HF_HUB_DISABLE_XET or not _came_from_xet(error):
            raise
    warn("the hub's Xet store does not answer, so files come over plain HTTP. HF_HUB_DISABLE_XET=1 saves the wait.")
    constants.HF_HUB_DISABLE_XET = True  # for the whole process, since the store takes long to fail
    return patiently()


def from_hub(name: str, revision: str | None) -> Weights:
    """Returns the commit that is downloaded already, completed if need be, or else the newest."""
    repository, file = _split(name)
    weights = _downloaded(name, revision)
    if weights is None:
        return downloading(lambda: _fetch(name, _begun_commit(repository, revision), offline=False))
    if not file and not _listed_sizes(repository, weights.revision) and _hub_answers():
        # Another program downloaded it, perhaps without its tokenizer. Loading names any file that stays missing.
        with suppress(Exception):
            commit = weights.revision
            return downloading(lambda: _fetch(name, commit, offline=False))
    return weights


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def explain_failure(error: Exception, name: str) -> tuple[str, str]:
    """Returns the cause of a failed download, and its remedy. The client calls most causes "cannot find the file"."""
    repository = _split(name)[0]
    for cause in _causes(error):
        if isinstance(cause, errors.GatedRepoError):
            return "it is gated", f"Accept its terms at huggingface.co/{repository}, and run `hf auth login`"
        if isinstance(cause, errors.RevisionNotFoundError):
            return "the hub has no such revision", "Correct what follows the @"
        if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            return (
                "no such path, and no such model on the hub",
                "Correct the name, or run `hf auth login` if it is private",
            )
        if isinstance(cause, NoModelError):
            return str(cause), "Choose a model in the format of `transformers`"
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            if status == 429:
                return "the hub's rate limit is reached", "Wait five minutes, or run `hf auth login` for a higher limit"
            return f"no such path, and the hub answered with status {status}", "Check the name, or try again later"
    if _hub_answers():
        return f"the hub answers, and the download failed with {type(error).__name__}", "Try again later"
    return "no such path, and the hub cannot be reached", "Connect to huggingface.co"


def hub_state(name: str, revision: str | None) -> str | None:
    """Says whether weights are "downloaded", "on the hub" or neither, without downloading them."""
    repository, file = _split(name)
    with suppress(Exception):
        if _downloaded(name, revision):
            return "downloaded"
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file or "config.json", revision=revision), timeout=10)
        return "on the hub"
    return None
