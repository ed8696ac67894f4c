"""Finding pretrained weights, on the Hugging Face hub or on disk, and the stand-ins for those that cannot be had."""

import errno
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from pipeline.runtime.errors import DeadpanError, warn
from pipeline.storage.files import Json, digest, file_sha256

FILE_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors")
SMALL_FILES = ["*.json", "*.txt", "*.model"]
MODEL_FILES = ("model.safetensors", "pytorch_model.bin")
STAND_INS = {"vision.detector": "facebook/detr-resnet-50", "vision.encoder": "facebook/dinov2-small"}


class UnavailableError(DeadpanError):
    pass


@dataclass(frozen=True)
class Weights:
    name: str
    revision: str  # a commit on the hub, or "local-" and a hash of the files
    path: Path
    stands_in_for: str | None = None

    def provenance(self) -> Json:
        return {"name": self.name, "revision": self.revision, "stands_in_for": self.stands_in_for}

    @property
    def model_type(self) -> str:
        """Of a `transformers` folder; empty for a single file."""
        config = self.path / "config.json"
        return json.loads(config.read_bytes()).get("model_type", "") if config.is_file() else ""


@cache
def _file_hash(path: Path, size: int, modified_ns: int) -> str:
    return file_sha256(path)


def _local(name: str, path: Path) -> Weights:
    if path.is_dir() and not (path / "config.json").is_file():
        raise UnavailableError(f"{path} has no config.json, so it is not a saved model")
    files = [path] if path.is_file() else sorted(file for file in path.iterdir() if file.is_file())
    hashes = [_file_hash(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return Weights(name, f"local-{digest(hashes)[:16]}", path)


def _from_hub(name: str, revision: str | None, offline: bool) -> Weights:
    from huggingface_hub import hf_hub_download, snapshot_download

    if name.endswith(FILE_SUFFIXES):
        owner, repository, file = name.split("/", 2)
        path = Path(hf_hub_download(f"{owner}/{repository}", file, revision=revision, local_files_only=offline))
        return Weights(name, path.parents[file.count("/")].name, path)
    for file in MODEL_FILES:
        patterns = [*SMALL_FILES, file]
        path = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=offline))
        if (path / file).exists() and (path / "config.json").exists():
            return Weights(name, path.name, path)
    raise FileNotFoundError(f"it has none of {', '.join(MODEL_FILES)}")


def resolve(reference: str, root: Path, param: str) -> Weights:
    """A local path, or a hub name with an optional `@revision`. A copy downloaded earlier is used without asking."""
    if (path := root / Path(reference).expanduser()).exists():
        return _local(reference, path)
    name, _, revision = reference.partition("@")
    cause = "no such path"
    looks_local = name.startswith(("/", ".", "~")) or (name.endswith(FILE_SUFFIXES) and name.count("/") < 2)
    for offline in () if looks_local else (True, False):
        try:
            return _from_hub(name, revision or None, offline)
        except Exception as error:  # the hub's client and its transport raise many kinds
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            cause = f"no such path, and the hub gave {type(error).__name__}"
    raise UnavailableError(
        f"{param} is {reference}, whose weights cannot be had ({cause}). "
        f"Connect to huggingface.co, or set {param} to a local copy"
    )


def whereabouts(reference: str, root: Path) -> str | None:
    """Where `resolve` would find the weights, without downloading them."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if (root / Path(reference).expanduser()).exists():
        return "a local path"
    name, _, revision = reference.partition("@")
    with suppress(Exception):
        _from_hub(name, revision or None, offline=True)
        return "downloaded"
    with suppress(Exception):
        *repository, file = name.split("/", 2) if name.endswith(FILE_SUFFIXES) else (name, "config.json")
        get_hf_file_metadata(hf_hub_url("/".join(repository), file, revision=revision or None), timeout=10)
        return "on the hub"
    return None


def resolve_or_stand_in(reference: str, root: Path, param: str, allowed: bool) -> Weights:
    try:
        return resolve(reference, root, param)
    except UnavailableError as error:
        if not allowed:
            raise UnavailableError(
                f"{error}, or set it to {STAND_INS[param]}, or allow that stand-in with vision.stand_ins=always."
            ) from error
    warn(f"the weights of {reference} cannot be had. {STAND_INS[param]} STANDS IN, and every report will say so.")
    return replace(resolve(STAND_INS[param], root, param), stands_in_for=reference)


def pinned(provenance: Json) -> str:
    local = provenance["revision"].startswith("local-")
    return provenance["name"] if local else f"{provenance['name']}@{provenance['revision']}"


def fetch_again(provenance: Json, root: Path) -> Weights:
    """The very weights that stored features or checkpoints were made with."""
    try:
        weights = resolve(pinned(provenance), root, "the encoder")
    except UnavailableError:
        weights = None
    if weights is None or weights.revision != provenance["revision"]:
        raise UnavailableError(
            f"the model was trained on {provenance['name']} at revision {provenance['revision']}, which cannot be had "
            "here. Connect to huggingface.co, or restore those files, or train again with `dvc repro`."
        )
    return weights
