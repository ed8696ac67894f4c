"""Asking a language model about each fold's test samples, and counting what it did not answer."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from pipeline.evaluation.baselines.baseline_params import Baselines
from pipeline.evaluation.baselines.language.prompting import Prompt, Question, draw_examples
from pipeline.evaluation.baselines.language.replies import Reply
from pipeline.evaluation.baselines.outside_runs import OutsideRun, unanswered_notes, with_stand_ins
from pipeline.messages.errors import DeadpanError, warn
from pipeline.messages.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import AnswerCounts, OutsideSystem
from pipeline.schema.dataset import Dataset, Fold
from pipeline.storage.files import csv_text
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


def _status(replies: list[Reply]) -> str:
    """Says whether a line was answered, from the replies to all the questions about it."""
    if any(reply.refused for reply in replies):
        return "refused"
    if any(reply.cut_off for reply in replies):
        return "cut off"
    return "unreadable" if any(reply.choice is None for reply in replies) else "answered"


def _arrays(lines: list[list[Reply]], dataset: Dataset) -> Arrays:
    answered = np.array([_status(replies) == "answered" for replies in lines])
    choices = np.array([[reply.choice or 0 for reply in replies] for replies in lines])
    if answered.any():
        choices = with_stand_ins({"prediction": choices[answered]}, answered)["prediction"]
    arrays = {"prediction": choices if dataset.multi_label else choices[:, 0]}
    if lines[0][0].probabilities is not None:
        output = np.array([[reply.probabilities for reply in replies] for replies in lines])
        arrays["output"] = output[:, :, 1] if dataset.multi_label else output[:, 0]
    return arrays


def _describe(section: Baselines, lines: list[list[Reply]]) -> OutsideSystem:
    first = lines[0][0]
    title = f"{section.language_model}, {section.examples or 'zero'}-shot"
    if first.modalities:
        title += f", with {' and '.join(first.modalities)}"
    statuses = Counter(map(_status, lines))
    counts = AnswerCounts(
        asked=len(lines),
        refused=statuses["refused"],
        unreadable=statuses["unreadable"] + statuses["cut off"],
        cut=sum(any(reply.prompt_cut for reply in replies) for replies in lines),
        without_media=sum(replies[0].without_media for replies in lines),
    )
    of_all = f"of {counts.asked:,} lines"
    notes = []
    if statuses["cut off"]:
        notes.append(f"{statuses['cut off']:,} replies were cut off at baselines.max_tokens. Raise it to read them.")
    if counts.cut:
        notes.append(f"{counts.cut:,} {of_all} had a prompt longer than the model reads, and lost their start.")
    if counts.without_media:
        notes.append(f"{counts.without_media:,} {of_all} went without sound or frames that the clip lacks.")
    if unconfirmed := sorted({*section.send} - {*first.modalities}):
        notes.append(f"no count of tokens from the server shows that it read any {' or '.join(unconfirmed)}.")
    if first.thought_skipped:
        notes.append("it thinks before it answers, and was scored after an empty thought.")
    notes = [*unanswered_notes(title, counts), *(f"{title}: {note}" for note in notes)]
    return OutsideSystem(title=title, notes=notes, answers=counts)


def _answers_csv(results: list[FoldResult], lines: list[list[Reply]], dataset: Dataset) -> str:
    """Lists every reply, in the form that `baselines.predictions` reads. An unanswered line has no prediction."""
    classes = dataset.classes or []
    has_probabilities = "output" in results[0].arrays
    header = ["id", "fold", "prediction", "status", "reply"]
    rows: list[list[Any]] = [header + [f"p_{label}" for label in classes if has_probabilities]]
    remaining = iter(lines)
    for result in results:
        for number, (id_, prediction) in enumerate(zip(result.ids, result.predictions, strict=True)):
            replies = next(remaining)
            status = _status(replies)
            chosen = np.flatnonzero(prediction) if dataset.multi_label else [prediction]
            label = "|".join(str(classes[position]) for position in chosen) if status == "answered" else ""
            probabilities = result.arrays["output"][number].astype(float).round(4) if has_probabilities else []
            rows.append([id_, result.fold, label, status, " | ".join(reply.text for reply in replies), *probabilities])
    return csv_text(rows)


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
    questions = []
    for fold in folds:
        examples = draw_examples(fold.train, section.examples, dataset)
        questions += [question for sample in fold.test for question in prompt.questions(sample, examples)]
    with closing(_replies(questions, section, runtime, dataset, workspace)) as stream:
        replies = _collect(stream, questions, str(section.language_model))

    per_line = len(dataset.classes) if dataset.multi_label else 1
    lines = [replies[start : start + per_line] for start in range(0, len(replies), per_line)]
    arrays = _arrays(lines, dataset)
    results = []
    start = 0
    for number, fold in enumerate(folds):
        of_fold = {name: values[start : start + len(fold.test)] for name, values in arrays.items()}
        results.append(FoldResult(0, number, [sample.id for sample in fold.test], of_fold))
        start += len(fold.test)
    system = _describe(section, lines)
    for note in system.notes:
        warn(note)
    files = {"answers.csv": _answers_csv(results, lines, dataset), "prompt.txt": questions[0].as_text() + "\n"}
    return OutsideRun(system, results, files)
