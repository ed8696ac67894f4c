"""Whether a project's stored results belong together, or a `dvc repro` stopped halfway.

Ingest writes a stamp for each stage: the provenance that it is asked to have. A stage that finishes leaves a receipt:
that provenance, with a hash of each earlier result that it read. Without DVC there are neither.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pipeline.messages.errors import DeadpanError
from pipeline.provenance import differences
from pipeline.schema.dataset import Fingerprinted, same_data
from pipeline.schema.provenance import Provenance
from pipeline.schema.upgrade import upgrade_provenance, upgrade_stamps
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.file_hashes import file_sha256, signature
from pipeline.storage.files import as_record, digest, read_json, unreadable, write_json, write_text
from pipeline.storage.manifest import read_description
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

EXTRACTION = ("text", "audio", "detect", "vision", "align")
REPORTED = "provenance.json"  # in reports/: the stamps that the report was made under
IDENTIFYING = ("*.json", "*.outputs.safetensors")  # the files of a folder that change whenever any of it does
ANNOTATIONS = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet", ".p"),
    *(".yaml", ".yml", ".txt", ".lab", ".eaf", ".textgrid"),
)
FILES_NAMED = 12  # a folder with more annotation files than this has one hash for them all


@lru_cache(maxsize=1024)
def _hash_of(file: Path, _signature: str) -> str:
    return file_sha256(file)


def content_hash(path: Path) -> str:
    """Hashes a file or a folder that a stage has written. Returns "" for one that is absent."""
    files = [path] if path.is_file() else sorted(file for pattern in IDENTIFYING for file in path.rglob(pattern))
    finished = (file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts))
    return digest([_hash_of(file, signature(file)) for file in finished]) if files else ""


def annotation_hashes(path: Path, name: str) -> dict[str, str]:
    """Hashes one file, or the annotation files in a folder, under names that start with `name`.

    Hidden files, and a spreadsheet's lock files, are left out.
    """
    if path.is_file():
        return {name: file_sha256(path)[:16]}
    files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in ANNOTATIONS and file.is_file())
    hashes = {
        f"{name}/{file.relative_to(path).as_posix()}": file_sha256(file)[:16]
        for file in files
        if not file.name.startswith((".", "~$"))
    }
    return hashes if len(hashes) <= FILES_NAMED else {name: digest(hashes)[:16]}


def read_provenance(path: Path) -> Provenance:
    return as_record(Provenance, upgrade_provenance(read_json(path)), path)


def read_stamps(home: Path) -> dict[str, Provenance]:
    """Returns the provenance that the last ingest asked of each stage, by DVC's names for the stages."""
    folder = home / "features" / "stamps"
    if (earlier := folder / "params.json").exists():
        return as_record(dict[str, Provenance], upgrade_stamps(read_json(earlier)), earlier)
    stamps = {path.stem: read_provenance(path) for path in sorted(folder.glob("*.json"))}
    order = {
        stage: place for place, stage in enumerate(("ingest", "split", *EXTRACTION, "train", "baselines", "report"))
    }
    return dict(sorted(stamps.items(), key=lambda pair: order.get(pair[0].partition("@")[0], len(order))))


def write_reported(workspace: Workspace) -> None:
    """Keeps the stamps beside the report, where git holds them. Each field has one line, to keep a diff short."""
    stages = []
    for stage, stamp in read_stamps(workspace.home).items():
        fields = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in stamp.model_dump().items())
        stages.append(f" {json.dumps(stage)}: {{\n" + ",\n".join(fields) + "\n }")
    write_text(workspace.reports / REPORTED, "{\n" + ",\n".join(stages) + "\n}\n")


def parse_reported(content: bytes, source: Path) -> dict[str, Provenance]:
    """Returns each stage's provenance, from the content of a `reports/provenance.json`."""
    try:
        return TypeAdapter(dict[str, Provenance]).validate_json(content)
    except ValidationError as error:
        raise unreadable(source) from error


def _receipt(home: Path, stage: str) -> Path:
    return home / "features" / "receipts" / f"{stage}.json"


def write_receipt(home: Path, stage: str, provenance: Provenance) -> None:
    write_json(_receipt(home, stage), provenance.model_dump())


def read_receipt(home: Path, stage: str) -> Provenance | None:
    return read_provenance(_receipt(home, stage)) if _receipt(home, stage).exists() else None


def _has_run(home: Path, stage: str, stamp: Provenance) -> bool:
    """Says whether a stage has run as its stamp asks. An input that is gone may not have been pulled, and is let be."""
    if not (receipt := read_receipt(home, stage)):
        return False
    built = {name: before for name, before in receipt.inputs.items() if name not in stamp.inputs}
    return not differences(receipt, stamp, ["params"]) and all(
        content_hash(home / name) in ("", before)
        for name, before in built.items()
        if name.startswith(("features", "runs"))
    )


def unfinished(home: Path, stages: Iterable[str] | None = None) -> list[str]:
    """Returns those of these stages, or of all, that have yet to run on what the last ingest read."""
    stamps = read_stamps(home)
    wanted = [stage for stage in (stamps if stages is None else stages) if stage in stamps and stage != "ingest"]
    return [stage for stage in wanted if not _has_run(home, stage, stamps[stage])]


def require_finished(home: Path, stages: Iterable[str] | None = None) -> None:
    if waiting := unfinished(home, stages):
        raise DeadpanError(
            f"the last run in {home.absolute()} did not finish: the data, params or code have changed, and the stage "
            f"{waiting[0]} has not run since. Run `dvc repro`."
        )


def require_current_features(home: Path, aligned: Store) -> None:
    """Raises unless the aligned features are those of the stored samples. Call it before pairing them with labels."""
    require_finished(home, ["split", *EXTRACTION])
    if not same_data(read_aligned_info(aligned).dataset, read_description(home / "features")):
        raise DeadpanError(
            f"{home / 'features' / 'aligned'} is from other data than samples.parquet beside it, so the last run did "
            "not finish. Run `dvc repro`."
        )


def edited_tables(workspace: Workspace, dataset: Fingerprinted) -> list[str]:
    """Names the dataset's annotation files that have changed since ingest read them. Absent ones count as unchanged."""
    folder = f"raw/{dataset.name}"
    stamp = read_stamps(workspace.home).get("ingest", Provenance())
    before = {name: found for name, found in stamp.inputs.items() if f"{name}/".startswith(f"{folder}/")}
    now = annotation_hashes(workspace.raw / dataset.name, folder)
    return differences(Provenance(inputs=before), Provenance(inputs=now), ["inputs"]) if before and now else []
