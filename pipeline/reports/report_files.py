"""A report's JSON files: reading them, laying them out for a diff, and `answers.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from pipeline.evaluation.metrics.scores import SECONDARY
from pipeline.evaluation.predictions import FoldPredictions, Predictions
from pipeline.messages.errors import DeadpanError
from pipeline.schema import Json
from pipeline.schema.checkpoint import EncoderInfo
from pipeline.schema.report_data import (
    Answers,
    EvaluationData,
    FingerprintedDataset,
    FoldLabels,
    ReportData,
    ReportHeader,
)
from pipeline.schema.report_scores import OverallScores, ReportRecord
from pipeline.storage.files import read_json, unstamped


def diffable_json(value: Any, depth: int) -> str:
    """Lays JSON out for a diff: each plain list, and all that lies `depth` levels down, takes one line."""
    import rapidjson  # the pull request's workflow reads reports without it

    def folded(value: Any, depth: int) -> Any:
        if depth and isinstance(value, dict):
            return {str(key): folded(member, depth - 1) for key, member in value.items()}
        if depth and isinstance(value, list) and any(isinstance(member, dict) for member in value):
            return [folded(member, depth - 1) for member in value]
        return rapidjson.RawJSON(json.dumps(value, ensure_ascii=False, allow_nan=False))

    return str(rapidjson.dumps(folded(value, depth), indent=1, ensure_ascii=False)) + "\n"


# Reading a stored report into its record.

Record = TypeVar("Record", bound=ReportRecord)


def validated(
    record: type[Record], content: Json, source: object, remedy: str = "Run `dvc repro --force report`"
) -> Record:
    try:
        return record.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise DeadpanError(f"{source} is damaged at {key}: {first['msg']}. {remedy} to write it again.") from error


def read_report(path: Path) -> ReportData:
    return validated(ReportData, read_json(path), path)


def read_header(path: Path) -> ReportHeader:
    return validated(ReportHeader, read_json(path), path)


def read_evaluation(path: Path) -> EvaluationData:
    return validated(EvaluationData, read_json(path), path, "Run `deadpan evaluate`")


def parse_report(record: type[Record], text: str, source: str, remedy: str) -> Record:
    """From a git revision. Release 0.1 left the seeds of a larger dataset without quotes, which is YAML, not JSON."""
    try:
        content = json.loads(text)
    except ValueError:
        content = YAML(typ="safe", pure=True).load(text)
    return validated(record, unstamped(dict(content), source), source, remedy)


# `reports/answers.json`: the part of a report that git holds for `deadpan compare`. A seed's answers are one line.


def _by_seed(system: Predictions, by_fold: list[np.ndarray]) -> dict[int, list[Any]]:
    return dict(zip(system.seeds, np.concatenate(by_fold, 1).tolist(), strict=True))


def _probabilities(system: Predictions) -> dict[int, list[Any]]:
    by_fold = [fold.probabilities for fold in system.folds if fold.probabilities is not None]
    return _by_seed(system, by_fold if system.multi_label else [part[:, :, 1] for part in by_fold])


def _main_scores(scores: OverallScores) -> OverallScores:
    return OverallScores(overall={metric: value for metric, value in scores.overall.items() if metric not in SECONDARY})


def _identity(encoder: EncoderInfo) -> EncoderInfo:
    """Without the device and the precision, so that the file changes only with the results."""
    return EncoderInfo(name=encoder.name, revision=encoder.revision, stands_in_for=encoder.stands_in_for)


def to_answers(report: ReportData, models: Mapping[str, Predictions]) -> Answers:
    folds = next(iter(models.values())).folds
    return Answers(
        dataset=FingerprintedDataset.model_validate(report.dataset.as_json()),
        split=report.split,
        models=report.models,
        params=report.params,
        encoders={param: _identity(encoder) for param, encoder in report.encoders.items()},
        systems={name: _main_scores(report.systems[name]) for name in models},
        folds=[FoldLabels(ids=fold.ids, labels=fold.labels.tolist()) for fold in folds],
        answers={name: _by_seed(model, [fold.predictions for fold in model.folds]) for name, model in models.items()},
        probabilities={name: _probabilities(model) for name, model in models.items() if model.ranks},
    )


def _by_fold(stored: Answers, model: str, by_seed: Mapping[int, list[Any]]) -> list[np.ndarray]:
    ends = np.cumsum([len(fold.ids) for fold in stored.folds])
    if {len(values) for values in by_seed.values()} != {ends[-1]} or by_seed.keys() != stored.answers[model].keys():
        raise ValueError(f"{model} has not one answer for each seed and sample")
    return np.split(np.array(list(by_seed.values())), ends[:-1], axis=1)


def _system(stored: Answers, model: str) -> Predictions:
    predictions = _by_fold(stored, model, stored.answers[model])
    probabilities: list[Any] = [None] * len(stored.folds)
    if model in stored.probabilities:
        probabilities = _by_fold(stored, model, stored.probabilities[model])
        if not stored.dataset.multi_label:
            probabilities = [np.stack([1 - second, second], 2) for second in probabilities]
    folds = [
        FoldPredictions(fold.ids, np.array(fold.labels), predictions[number], probabilities[number])
        for number, fold in enumerate(stored.folds)
    ]
    return Predictions(folds, list(stored.answers[model]), stored.dataset.classes)


def from_answers(stored: Answers) -> dict[str, Predictions]:
    return {model: _system(stored, model) for model in stored.answers}
