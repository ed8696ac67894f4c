"""Whether what is stored belongs together, or a `dvc repro` stopped halfway.

Ingest writes what each stage is asked to do. A stage that finishes leaves a receipt of what it read and was asked.
Without DVC there are neither, and only the features' own fingerprints can be compared.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import pipeline
from pipeline.cache.code_versions import code_version, own_module
from pipeline.config.params import Values
from pipeline.messages.errors import DeadpanError
from pipeline.storage.file_hashes import file_sha256, signature
from pipeline.storage.files import as_record, digest, read_json, write_json

ASKED = "stamps/params.json"  # in features/: by stage, the params that DVC watches
EXTRACTION = ("text", "audio", "detect", "vision", "align")
IDENTIFYING = ("*.json", "*.outputs.safetensors")  # the files of a folder that change whenever any of it does


@dataclass(frozen=True)
class Receipt:
    inputs: dict[str, str | None]  # a hash for each path
    params: Values
    modules: list[str]
    code: str  # of the modules
    release: str


@lru_cache(maxsize=1024)
def _hash_of(file: Path, _signature: str) -> str:
    return file_sha256(file)


def _content(path: Path) -> str | None:
    files = [path] if path.is_file() else sorted(file for pattern in IDENTIFYING for file in path.rglob(pattern))
    finished = (file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts))
    return digest([_hash_of(file, signature(file)) for file in finished]) if files else None


def _path(home: Path, stage: str) -> Path:
    return home / "features" / "receipts" / f"{stage}.json"


def receipt_for(home: Path, stage: str, inputs: Iterable[str], params: Values) -> Receipt:
    """As things stand before the stage runs. Only extraction runs again for a new clip, so only its code is kept."""
    stamp = home / "features" / "stamps" / f"{stage}.code"
    modules = sorted(filter(own_module, json.loads(stamp.read_bytes()))) if stage in EXTRACTION else []
    hashes = {name: _content(home / name) for name in inputs}
    return Receipt(hashes, params, modules, code_version(*modules), pipeline.__version__)


def write_receipt(home: Path, stage: str, receipt: Receipt) -> None:
    write_json(_path(home, stage), asdict(receipt))


def _read_receipt(home: Path, stage: str) -> Receipt | None:
    path = _path(home, stage)
    return as_record(Receipt, read_json(path), path) if path.exists() else None


def _has_run(home: Path, stage: str, params: Values) -> bool:
    """An input that is gone counts as unchanged: it may not have been pulled."""
    receipt = _read_receipt(home, stage)
    if receipt is None or receipt.params != params:
        return False
    return all(_content(home / name) in (None, before) for name, before in receipt.inputs.items())


def unfinished(home: Path, stages: Iterable[str] | None = None) -> list[str]:
    """Those of the stages, or of all, that have yet to run on what the last ingest read."""
    if not (home / "features" / ASKED).exists():
        return []
    asked = read_json(home / "features" / ASKED)["stages"]
    wanted = asked if stages is None else [stage for stage in stages if stage in asked]
    return [stage for stage in wanted if not _has_run(home, stage, asked[stage])]


def require_finished(home: Path, stages: Iterable[str] | None = None) -> None:
    if waiting := unfinished(home, stages):
        raise DeadpanError(
            f"the last run in {home.absolute()} did not finish: the data, params or code have changed, and the stage "
            f"{waiting[0]} has not run since. Run `dvc repro`."
        )


def edited_extraction(home: Path) -> list[str]:
    """The stages whose code does something else than when they ran, and not because of an upgrade."""
    receipts = {stage: _read_receipt(home, stage) for stage in EXTRACTION}
    return [
        stage
        for stage, receipt in receipts.items()
        if receipt and receipt.release == pipeline.__version__ and receipt.code != code_version(*receipt.modules)
    ]
