"""From an encoder's param to its weights, and the stand-ins for those that cannot be had."""

import errno
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from pipeline.config.params import Params
from pipeline.encoders.extraction.recipe import layers_param
from pipeline.encoders.weights import NO_WEIGHTS, OPEN_CLIP_CONFIG, UnavailableError, Weights
from pipeline.encoders.weights.families import needs_no_weights
from pipeline.messages.errors import is_out_of_memory, warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.feature_stores import EncoderInfo
from pipeline.storage.file_hashes import Memo, file_sha256
from pipeline.storage.files import digest
from pipeline.storage.workspace import Workspace

# The revision of weights on disk: a hash of the files that a model is loaded from.

PREFIX = "local-"
HIDDEN = (".*", "thumbs.db", "desktop.ini", "icon\r", "*~", "~$*", "#*#")
PAPERWORK = (
    *("readme*", "licen[cs]e*", "notice*", "note*", "change*", "citation*", "todo*", "requirements*"),
    *("*.md", "*.rst", "*.pdf", "*.htm*", "*.doc*", "*.ipynb", "*.png", "*.jp*g", "*.gif", "*.svg", "*.log", "*.bak"),
    *("optimizer.*", "scheduler.*", "rng_state*", "trainer_state.json", "training_args.bin", "*results.*", "events.*"),
)


def _revision(path: Path, root: Path, ignored: tuple[str, ...]) -> str:
    files = [path]
    if path.is_dir():
        found = (file for file in sorted(path.iterdir()) if file.is_file())
        files = [file for file in found if not any(fnmatch(file.name.lower(), pattern) for pattern in ignored)]
    elif ignored and path.with_name(OPEN_CLIP_CONFIG).is_file():
        files.append(path.with_name(OPEN_CLIP_CONFIG))
    cache = Workspace.at(root).cache_folder
    memo = Memo(cache / "hashes" / f"{digest(str(path), ignored)}.json" if cache.is_dir() else None, file_sha256)
    hashes = [memo(file) for file in files]
    with suppress(OSError):  # `predict` may run in a project that it cannot write to
        memo.save()
    return PREFIX + digest(hashes)[:16]


def local_revision(path: Path, root: Path) -> str:
    return _revision(path, root, HIDDEN + PAPERWORK)


def had_revision(path: Path, root: Path, revision: str) -> bool:
    """Says whether local weights have this revision, also as an earlier release hashed their files."""
    return any(_revision(path, root, ignored) == revision for ignored in (HIDDEN + PAPERWORK, HIDDEN, PAPERWORK, ()))


STAND_INS = {"vision.detector": "facebook/detr-resnet-50", "vision.encoder": "facebook/dinov2-small"}


def local_path(reference: str, root: Path) -> Path | None:
    """Returns the path that a reference names, if that is a file or a folder with a config.json."""
    path = root / Path(reference).expanduser()
    return path if (path.is_file() or (path / "config.json").is_file()) and not needs_no_weights(reference) else None


def resolve(reference: str, root: Path, param: str) -> Weights:
    """Finds the weights of a family without any, of a local path, or of a hub name with an optional `@revision`."""
    if needs_no_weights(reference):
        return Weights(reference, NO_WEIGHTS, root)
    if path := local_path(reference, root):
        return Weights(reference, local_revision(path, root), path)
    if (root / Path(reference).expanduser()).exists():
        raise UnavailableError(
            f"{param} is {reference}, which has no config.json. Name the folder of a saved model; "
            "features of your own are given under `data` (docs/encoders.md)"
        )
    from pipeline.encoders.weights.hub import FILE_SUFFIXES, explain_failure, from_hub

    name, _, revision = reference.partition("@")
    cause = "no such path"
    remedy = "Correct the path"
    if not (name.startswith(("/", ".", "~")) or (name.endswith(FILE_SUFFIXES) and name.count("/") < 2)):
        try:
            return from_hub(name, revision or None)
        except Exception as error:  # the hub's client and its transport raise many kinds
            if is_out_of_memory(error) or getattr(error, "errno", None) == errno.ENOSPC:
                raise
            cause, remedy = explain_failure(error, name)
    raise UnavailableError(
        f"{param} is {reference}, whose weights cannot be had ({cause}). {remedy}, or set {param} to a local copy"
    )


def whereabouts(reference: str, root: Path) -> str | None:
    """Says where `resolve` would find the weights, without downloading them."""
    from pipeline.encoders.weights.hub import hub_state

    if needs_no_weights(reference):
        return "a family that needs no weights"
    name, _, revision = reference.partition("@")
    return "a local path" if local_path(reference, root) else hub_state(name, revision or None)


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


def pinned(encoder: EncoderInfo) -> str:
    """Returns the value of a param that names these very weights."""
    if encoder.revision == NO_WEIGHTS or encoder.revision.startswith(PREFIX):
        return encoder.name
    return f"{encoder.name}@{encoder.revision}"


def fetch_again(encoder: EncoderInfo, root: Path) -> Weights:
    """Finds the very weights that stored features or checkpoints were made with."""
    revision = encoder.revision
    with suppress(UnavailableError):
        weights = resolve(pinned(encoder), root, "the encoder")
        if weights.revision == revision or (revision.startswith(PREFIX) and had_revision(weights.path, root, revision)):
            return weights
    raise UnavailableError(
        f"the model was trained on {encoder.name} at revision {revision}, which cannot be had "
        "here. Connect to huggingface.co, or restore those files, or train again with `dvc repro`."
    )


def pinned_params(features: FeatureInfo, runtime: Runtime, root: Path, text_only: bool) -> Params:
    """Returns the params of the extraction, with each encoder at its revision and its layers."""
    overrides: dict[str, object] = {"vision.stand_ins": "never"}
    for param, encoder in features.encoders.items():
        if text_only and not param.startswith("text."):
            continue
        fetch_again(encoder, root)
        overrides[param] = pinned(encoder)
        if encoder.layers:
            overrides[layers_param(param)] = encoder.layers
    return Params(features.params | {"runtime": runtime.model_dump()}).overridden(overrides)
