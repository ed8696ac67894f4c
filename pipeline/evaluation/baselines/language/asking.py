"""Asking a language model about each fold's test samples, and counting what it did not answer."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import numpy as np

from pipeline.evaluation.baselines.baseline_params import Baselines
from pipeline.evaluation.baselines.language.prompting import Prompt, Question, Reply, draw_examples
from pipeline.evaluation.predictions import OutsideRun
from pipeline.messages.errors import DeadpanError, warn
from pipeline.messages.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import AnswerCounts, OutsideSystem
from pipeline.schema.dataset import Dataset, Fold
from pipeline.storage.files import csv_text
from pipeline.storage.folds import target_values
from pipeline.storage.results import FoldResult
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

PATIENCE = 20  # questions, after which a model that has answered none is asked no more


def _replies(
    questions: list[Question], section: Baselines, runtime: Runtime, dataset: Dataset, workspace: Workspace
) -> Generator[Reply, None, None]:
    if section.server:
        from pipeline.evaluation.baselines.language.served_model import ServedModel

        yield from ServedModel(section, dataset, workspace).replies(questions)
    else:
        from pipeline.evaluation.baselines.language.local_model import LocalModel

        yield from LocalModel(str(section.language_model), runtime, workspace).replies(questions)


def _collect(replies: Iterator[Reply], questions: list[Question], name: str) -> list[Reply]:
    collected: list[Reply] = []
    for reply in progress(replies, "asking the language model", len(questions), "question", after_s=10):
        collected.append(reply)
        if len(collected) == min(PATIENCE, len(questions)) and all(seen.choice is None for seen in collected):
            raise DeadpanError(
                f"{name} answered none of the first {len(collected)} questions with one of "
                f"{', '.join(questions[0].answers)}. Its first reply was {collected[0].text[:200]!r}. Change "
                "baselines.prompt, or raise baselines.max_tokens if the model thinks before it answers."
            )
    return collected


def _arrays(replies: list[Reply], fold: Fold, dataset: Dataset) -> Arrays:
    """Where there is no answer, the commonest one of the training part stands in, so every test sample is scored."""
    labels = target_values(fold.train, dataset).reshape(len(fold.train), -1)
    commonest = np.array([np.bincount(column).argmax() for column in labels.T])
    choices = np.array([-1 if reply.choice is None else reply.choice for reply in replies]).reshape(len(fold.test), -1)
    choices = np.where(choices < 0, commonest, choices)
    arrays = {"prediction": choices if dataset.multi_label else choices[:, 0]}
    if probabilities := [reply.probabilities for reply in replies if reply.probabilities is not None]:
        output = np.stack(probabilities)
        arrays["output"] = output[:, 1].reshape(choices.shape) if dataset.multi_label else output
    return arrays


def _describe(section: Baselines, replies: list[Reply]) -> OutsideSystem:
    title = f"{section.language_model}, {section.examples or 'zero'}-shot"
    if section.send:
        title += f", with {' and '.join(section.send)}"
    counts = AnswerCounts(
        asked=len(replies),
        refused=sum(reply.refused for reply in replies),
        unreadable=sum(reply.choice is None and not reply.refused for reply in replies),
        cut=sum(reply.cut for reply in replies),
        without_media=sum(reply.without_media for reply in replies),
    )
    of_all = f"of {counts.asked:,} questions"
    notes = []
    if counts.refused or counts.unreadable:
        notes.append(
            f"{title}: {counts.refused:,} {of_all} were refused, and {counts.unreadable:,} got an unreadable answer. "
            "These are scored as the commonest class of the training part."
        )
    if counts.cut:
        notes.append(f"{title}: {counts.cut:,} {of_all} were longer than the model reads, and lost their start.")
    if counts.without_media:
        notes.append(f"{title}: {counts.without_media:,} {of_all} went without sound or frames that the clip lacks.")
    return OutsideSystem(title=title, notes=notes, answers=counts)


def _answer_rows(result: FoldResult, replies: list[Reply], dataset: Dataset) -> Iterator[list[object]]:
    """In the form that `baselines.predictions` reads."""
    classes = dataset.classes or []
    per_sample = len(replies) // len(result.ids)
    for number, (id_, prediction) in enumerate(zip(result.ids, result.predictions, strict=True)):
        about = replies[number * per_sample : (number + 1) * per_sample]
        chosen = np.flatnonzero(prediction) if dataset.multi_label else [prediction]
        status = "answered"
        if any(reply.choice is None for reply in about):
            status = "refused" if any(reply.refused for reply in about) else "unreadable"
        probabilities = result.arrays["output"][number].astype(float).round(4) if "output" in result.arrays else []
        label = "|".join(str(classes[position]) for position in chosen)
        yield [id_, result.fold, label, status, " | ".join(reply.text for reply in about), *probabilities]


def language_model_run(
    section: Baselines, runtime: Runtime, folds: Sequence[Fold], dataset: Dataset, workspace: Workspace
) -> OutsideRun:
    if not dataset.classes:
        raise DeadpanError(
            f"baselines.language_model chooses among classes, and {dataset.task} is a number. Set it to null."
        )
    if section.send and not any(sample.clip_sha256 for fold in folds for sample in fold.test):
        raise DeadpanError("baselines.send needs clips, and no test sample has one. Add them, or set it to [].")
    prompt = Prompt(section, dataset, workspace.root)
    by_fold = []
    for fold in folds:
        examples = draw_examples(fold.train, section.examples, dataset)
        by_fold.append([question for sample in fold.test for question in prompt.questions(sample, examples)])
    questions = [question for of_fold in by_fold for question in of_fold]
    with closing(_replies(questions, section, runtime, dataset, workspace)) as stream:
        replies = _collect(stream, questions, str(section.language_model))

    results = []
    rows: list[list[object]] = [["id", "fold", "prediction", "status", "reply"]]
    if not section.server:
        rows[0] += [f"p_{label}" for label in dataset.classes]
    remaining = iter(replies)
    for number, (fold, of_fold) in enumerate(zip(folds, by_fold, strict=True)):
        fold_replies = [next(remaining) for _ in of_fold]
        ids = [sample.id for sample in fold.test]
        results.append(FoldResult(0, number, ids, _arrays(fold_replies, fold, dataset)))
        rows += _answer_rows(results[-1], fold_replies, dataset)
    system = _describe(section, replies)
    for note in system.notes:
        warn(note)
    return OutsideRun(system, results, {"answers.csv": csv_text(rows), "prompt.txt": questions[0].as_text() + "\n"})
