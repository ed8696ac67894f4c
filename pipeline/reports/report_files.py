"""A report's JSON files: reading them, laying them out for a diff, and the compact form of predictions."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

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
from pipeline.schema.sample import Label
from pipeline.schema.upgrade import parse_stored_report
from pipeline.storage.files import read_json, unstamped

Record = TypeVar("Record", bound=ReportRecord)
BySeed = dict[int, list[Any]]  # a value for each test sample, fold by fold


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


def parse_json(text: str, source: str) -> Json:
    """Parses a stored report, and checks its format version."""
    return unstamped(parse_stored_report(text), source)


def parse_report(record: type[Record], text: str, source: str, remedy: str) -> Record:
    return validated(record, parse_json(text, source), source, remedy)


def _by_seed(system: Predictions, by_fold: list[np.ndarray]) -> BySeed:
    return dict(zip(system.seeds, np.concatenate(by_fold, 1).tolist(), strict=True))


def stored_answers(system: Predictions) -> BySeed:
    return _by_seed(system, [fold.predictions for fold in system.folds])


def stored_probabilities(system: Predictions) -> BySeed:
    """Returns each seed's probabilities, if there are any. Of two exclusive classes, only the second's are kept."""
    by_fold = [fold.probabilities for fold in system.folds if fold.probabilities is not None]
    if system.class_count == 2 and not system.multi_label:
        by_fold = [part[:, :, 1] for part in by_fold]
    return _by_seed(system, by_fold) if by_fold else {}


def stored_folds(system: Predictions) -> list[FoldLabels]:
    return [FoldLabels(ids=fold.ids, labels=fold.labels.tolist()) for fold in system.folds]


def restored(
    folds: list[FoldLabels], classes: list[Label] | None, answers: BySeed, probabilities: BySeed
) -> Predictions:
    """Rebuilds a system's predictions from their stored form. Raises a `ValueError` if the parts do not fit."""
    ends = np.cumsum([len(fold.ids) for fold in folds])

    def by_fold(by_seed: BySeed) -> list[np.ndarray]:
        if {len(values) for values in by_seed.values()} != {ends[-1]} or by_seed.keys() != answers.keys():
            raise ValueError("a model has not one answer for each seed and sample")
        return np.split(np.array(list(by_seed.values())), ends[:-1], axis=1)

    of_classes: list[np.ndarray | None] = [None] * len(folds)
    if probabilities:
        of_classes = [np.stack([1 - part, part], 2) if part.ndim == 2 else part for part in by_fold(probabilities)]
    parts = zip(folds, by_fold(answers), of_classes, strict=True)
    restored_folds = [
        FoldPredictions(fold.ids, np.array(fold.labels), chosen, shares) for fold, chosen, shares in parts
    ]
    return Predictions(restored_folds, list(answers), classes)


def _main_scores(scores: OverallScores) -> OverallScores:
    return OverallScores(overall={metric: value for metric, value in scores.overall.items() if metric not in SECONDARY})


def _identity(encoder: EncoderInfo) -> EncoderInfo:
    """Drops an encoder's device and precision, so that `answers.json` changes only with the results."""
    return EncoderInfo(name=encoder.name, revision=encoder.revision, stands_in_for=encoder.stands_in_for)


def to_answers(report: ReportData, models: Mapping[str, Predictions]) -> Answers:
    """Returns `reports/answers.json`, the part of a report that git holds for `deadpan compare`."""
    return Answers(
        dataset=FingerprintedDataset.model_validate(report.dataset.as_json()),
        split=report.split,
        models=report.models,
        pretrained=report.pretrained,
        params=report.params,
        encoders={param: _identity(encoder) for param, encoder in report.encoders.items()},
        systems={name: _main_scores(report.systems[name]) for name in models},
        folds=stored_folds(next(iter(models.values()))),
        answers={name: stored_answers(model) for name, model in models.items()},
        probabilities={name: stored_probabilities(model) for name, model in models.items() if model.ranks},
    )


def from_answers(stored: Answers) -> dict[str, Predictions]:
    return {
        model: restored(stored.folds, stored.dataset.classes, answers, stored.probabilities.get(model, {}))
        for model, answers in stored.answers.items()
    }
