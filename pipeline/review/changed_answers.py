"""The lines on which a model's answer differs from its answer in a git revision or a DVC experiment."""

from pathlib import Path

import numpy as np

from pipeline.messages.errors import DeadpanError, explained
from pipeline.reports.report_files import parse_report
from pipeline.review.label_scheme import Value
from pipeline.review.origin import base_name
from pipeline.review.project_files import git
from pipeline.schema.report_data import Answers
from pipeline.storage.label_scale import midpoint

ANSWERS = "reports/answers.json"


def _answers_at(project: Path, revision: str) -> str:
    commit = revision.isprintable() and (
        git(project, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        or git(project, "for-each-ref", "--count=1", "--format=%(objectname)", f"refs/exps/*/*/{revision}")
    )
    if not commit:
        raise DeadpanError(
            f"{revision!r} is no git revision or DVC experiment of this project. Correct it, or run `git fetch`."
        )
    if content := git(project, "show", f"{commit.decode().strip()}:./{ANSWERS}"):
        return content.decode()
    raise DeadpanError(f"{revision} has no {ANSWERS}. Choose a revision in which reports/ was committed.")


def _majorities(text: str, source: str) -> tuple[tuple[str, str], dict[str, dict[str, Value]]]:
    """Returns the dataset with its task, and each model's answer by id: that of most seeds, or a regression's side."""
    with explained(f"{ANSWERS} of {source} cannot be read", "Run `dvc repro` there."):
        stored = parse_report(Answers, text, f"{ANSWERS} of {source}", "Run `dvc repro`")
        classes = stored.dataset.classes
        ids = [id_ for fold in stored.folds for id_ in fold.ids]
        by_model: dict[str, dict[str, Value]] = {}
        for model, by_seed in stored.answers.items():
            answers = np.array(list(by_seed.values()))
            if not classes:
                middle = midpoint(np.array([label for fold in stored.folds for label in fold.labels]))
                majority = [f"{'above' if value > middle else 'below'} {middle:g}" for value in answers.mean(0)]
            elif answers.ndim == 3:
                majority = [np.array(classes)[present].tolist() for present in answers.mean(0) >= 0.5]
            else:
                majority = [classes[number] for number in np.eye(len(classes))[answers].sum(0).argmax(1)]
            by_model[model] = dict(zip(ids, majority, strict=True))
        return (base_name(stored.dataset.name), stored.dataset.task), by_model


def changed_since(project: Path, revision: str) -> dict[str, dict[str, Value]]:
    """Returns the revision's answers that differ from the working tree's, by id and then by model."""
    old_subject, old = _majorities(_answers_at(project, revision), revision)
    new_subject, new = _majorities((project / ANSWERS).read_text("utf-8"), "the working tree")
    if old_subject != new_subject:
        raise DeadpanError(f"the reports of {revision} are for {old_subject[1]} on {old_subject[0]}. Choose another.")
    if not old.keys() & new.keys():
        raise DeadpanError(f"{revision} has none of these models; it has {', '.join(old)}. Choose another revision.")
    changed: dict[str, dict[str, Value]] = {}
    for model in (model for model in new if model in old):
        for id_, answer in new[model].items():
            if old[model].get(id_, answer) != answer:
                changed.setdefault(id_, {})[model] = old[model][id_]
    return changed
