"""Reading the files that git holds of a revision or a DVC experiment."""

import subprocess
from pathlib import Path

from pipeline.provenance.receipts import REPORTED, parse_reported
from pipeline.schema.provenance import Provenance


def git(*arguments: str) -> str | None:
    """Returns what a git command prints, or None if it fails."""
    result = subprocess.run(["git", *arguments], capture_output=True, encoding="utf-8", check=False)
    return None if result.returncode else result.stdout


def commit_of(revision: str) -> str | None:
    """Returns the commit of a git revision or of a DVC experiment's name, if there is one."""
    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    commit = commit or git("for-each-ref", "--count=1", "--format=%(objectname)", f"refs/exps/*/*/{revision}")
    return commit.strip() if commit else None


def text_at(path: Path, commit: str | None) -> str:
    """Returns a file's text in a commit, or without one in the working tree. It is empty if there is no such file."""
    if commit:
        return git("show", f"{commit}:./{path.as_posix()}") or ""
    return path.read_text("utf-8") if path.exists() else ""


def reported_stages(reports: Path, commit: str | None) -> dict[str, Provenance]:
    """Returns the provenance of each stage behind the report in `reports`. Releases before 0.5 recorded none."""
    text = text_at(reports / REPORTED, commit)
    return parse_reported(text.encode(), reports / REPORTED) if text else {}
