"""Print, as Markdown, how the results differ from a revision's."""

from pathlib import Path
from typing import Annotated

from ruamel.yaml import YAMLError
from typer import Argument

from pipeline.evaluation.predictions import Predictions, from_csv
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import require_finished
from pipeline.reports.comparison import Revision, comparison_blocks
from pipeline.reports.document import Notice, to_markdown
from pipeline.reports.report_files import from_answers, parse_report
from pipeline.reports.revisions import commit_of, git, reported_stages, text_at
from pipeline.schema.report_data import Answers, RunSummary

REPORTS = Path("reports")
REMEDY = "Run `dvc repro` there"


def _commit(rev: str) -> str:
    if not (commit := commit_of(rev)):
        raise DeadpanError(f"{rev!r} is no git revision or DVC experiment of this project. Correct it, or `git fetch`.")
    return commit


def _stored_results(name: str, commit: str | None) -> tuple[RunSummary, dict[str, Predictions]]:
    if text := text_at(REPORTS / "answers.json", commit):
        source = f"reports/answers.json of {name}"
        answers = parse_report(Answers, text, source, REMEDY)
        return answers, from_answers(answers)
    # Before answers.json, git held these two.
    details = text_at(REPORTS / "details.json", commit)
    rows = text_at(REPORTS / "predictions.csv", commit)
    if not (details and rows):
        raise DeadpanError(f"{name} has no reports/answers.json. {REMEDY}, and commit reports/.")
    source = f"reports/details.json of {name}"
    summary = parse_report(RunSummary, details, source, REMEDY)
    return summary, from_csv(rows, summary.dataset.classes, summary.dataset.multi_label)


def _load(rev: str | None) -> Revision:
    """Reads the results of a git revision or a DVC experiment, or without one, of the working tree."""
    name = rev or "the working tree"
    commit = rev and _commit(rev)
    try:
        summary, systems = _stored_results(name, commit)
    except (ValueError, KeyError, TypeError, YAMLError) as error:
        cause = " ".join(repr(error).split())[:200]
        raise DeadpanError(f"reports/ of {name} is damaged ({cause}). {REMEDY}.") from error
    systems = {model: system.with_clusters(summary.split) for model, system in systems.items()}
    return Revision(name, summary, systems, reported_stages(REPORTS, commit))


def _moved_on(rev: str) -> list[Notice]:
    """Warns if `rev` is a branch whose own results have changed since the working tree's branch forked from it."""
    if not git("rev-parse", "--symbolic-full-name", "--verify", "--quiet", "--end-of-options", rev):
        return []
    commit = _commit(rev)
    fork = (git("merge-base", commit, "HEAD") or commit).strip()
    if text_at(REPORTS / "answers.json", fork) == text_at(REPORTS / "answers.json", commit):
        return []
    return [
        Notice(
            f"The results of {rev} have changed since this branch forked from it, and that is part of the differences "
            f"below. To see this branch's own effect, run deadpan compare {fork[:10]}."
        )
    ]


def compare(rev: str, other: str | None) -> str:
    if other is None:
        require_finished(Path())
    old = _load(rev)
    new = _load(other)
    blocks = [*(_moved_on(rev) if other is None else []), *comparison_blocks(old, new)]
    return to_markdown(f"Results of {new.name} against {old.name}", blocks)


def command(
    rev: Annotated[str, Argument(help="A git revision, or the name of a DVC experiment.")],
    other: Annotated[str | None, Argument(help="Default: the working tree.")] = None,
) -> None:
    print(compare(rev, other), end="")
