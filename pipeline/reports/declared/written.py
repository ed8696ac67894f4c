"""The record of what `deadpan paper` has written and from what, which `deadpan stale` checks."""

from pathlib import Path

from pydantic import BaseModel

from pipeline.reports.declared.code_versions import SystemCode
from pipeline.reports.revisions import commit_of, text_at
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import as_record, digest, read_json, write_json

RECORD = Path("tables", ".sources.json")  # in reports/


class RowCode(BaseModel):
    system: str
    source: str
    code: SystemCode


class WrittenTables(BaseModel):
    declaration: str  # the file's path
    out: str  # the folder that they were written into
    sources: dict[str, str | None]  # the `version_of` the declaration and of each source
    code: dict[str, list[RowCode]]  # by table; a table that allows other code lists no rows


def version_of(source: str) -> str | None:
    """Hashes the results in a source, or the content of a declaration. Returns None if there is no such thing."""
    path = Path(source).expanduser()
    commit = None
    if not path.exists():
        revision, _, file = source.partition(":")
        if not (commit := commit_of(revision)):
            return None
        path = Path(file or "reports")
    if path.is_dir() or path == Path("reports"):
        reports = path / "reports" if (path / "reports").is_dir() else path
        return digest([text_at(reports / name, commit) for name in ("answers.json", "metrics.json")])
    if commit:
        return digest(text_at(path.with_suffix(".json"), commit))
    return file_sha256(path.with_suffix(".json") if path.suffix in (".md", ".csv", ".tex") else path)


def read_written(reports: Path) -> list[WrittenTables]:
    path = reports / RECORD
    return as_record(list[WrittenTables], read_json(path).get("written"), path) if path.exists() else []


def remember(reports: Path, written: WrittenTables) -> None:
    """Adds to the record, in place of what the same declaration wrote into the same folder before."""
    others = [old for old in read_written(reports) if (old.declaration, old.out) != (written.declaration, written.out)]
    write_json(reports / RECORD, {"written": [each.model_dump() for each in [*others, written]]})
