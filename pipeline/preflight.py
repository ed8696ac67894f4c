"""Checking every param before any long work starts."""

import models
from pipeline.core.by_fold import can_differ, names_by_fold, variants, with_by_fold
from pipeline.core.errors import DeadpanError, listing, warn
from pipeline.core.manifest import Dataset, Sample, column_name
from pipeline.core.params import Params, flatten
from pipeline.core.settings import SECTIONS, Data, Report, Train


def check_params(params: Params) -> None:
    known = models.names()
    sections = {**SECTIONS, **{name: models.config_class(name) for name in known if name in params.models}}
    problems = [
        f"params.yaml: models lists {name!r}; choose from {', '.join(known)}"
        for name in params.models
        if name not in known
    ]
    for name, config in sections.items():
        try:
            params.section(name, config)
        except DeadpanError as error:
            problems.append(str(error))
    if not problems:
        modalities: list[str] = list(params[Data].modalities)
        for name in params.models:
            if reason := params.section(name, models.config_class(name)).cannot_run(modalities):
                problems.append(f"params.yaml: {name} cannot run on data.modalities={modalities}: {reason}")
    if problems:
        raise DeadpanError(listing("correct these params:", problems))
    for number, settings in enumerate(params[Train].by_fold):
        try:
            if fixed := [name for name in flatten(settings) if not can_differ(name, known)]:
                raise DeadpanError(
                    f"{fixed[0]} cannot differ between folds. Use params of train, model and the models."
                )
            check_params(with_by_fold(params, [], None).overridden(settings))
        except DeadpanError as error:
            raise DeadpanError(f"train.by_fold, fold {number}: {error}") from error


def cautions(model: str, params: Params) -> list[str]:
    """Settings that are allowed, and may not do what their user expects."""
    by_fold = params[Train].by_fold
    each_fold = variants(params) or [params]
    found = [own.section(model, models.config_class(model)).caution(own[Train].epochs) for own in each_fold]
    if by_fold:
        found.append(
            f"train.by_fold gives each fold its own {', '.join(names_by_fold(by_fold))}, whatever else is set."
        )
    return list(dict.fromkeys(filter(None, found)))


def warn_of_settings(params: Params) -> None:
    for message in dict.fromkeys(message for model in params.models for message in cautions(model, params)):
        warn(message)


def check_columns(params: Params, samples: list[Sample], dataset: Dataset) -> None:
    known = list(dict.fromkeys(name for sample in samples for name in sample.groups))
    if unknown := [name for name in params[Report].by if column_name(name) not in known]:
        raise DeadpanError(
            f"report.by names {unknown[0]}, and no sample of raw/{dataset.name} has a value in such a column. "
            f"Choose from {', '.join(known)}."
        )
