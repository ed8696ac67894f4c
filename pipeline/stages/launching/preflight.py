"""Checking every param before any long work starts."""

from pydantic import BaseModel

import models
from pipeline.config.params import Params, flatten
from pipeline.datasets.data_params import Data
from pipeline.evaluation.baselines.baseline_params import Baselines, check_table_names
from pipeline.evaluation.report_params import Report
from pipeline.extraction.settings import Align, Audio, Text, Vision
from pipeline.messages.errors import DeadpanError, listing
from pipeline.runtime.runtime_params import Runtime
from pipeline.splits.split_params import Split
from pipeline.training.train_params import Depth, Train, can_differ, with_by_fold

SECTIONS = (Data, Text, Audio, Vision, Align, Split, Depth, Train, Baselines, Report, Runtime)


def check_params(params: Params) -> None:
    known = models.names()
    sections: dict[str, type[BaseModel]] = {config.section: config for config in SECTIONS}
    sections |= {name: models.config_class(name) for name in known if name in params.models}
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
    check_table_names(params[Baselines], known)
    for number, settings in enumerate(params[Train].by_fold):
        try:
            if fixed := [name for name in flatten(settings) if not can_differ(name, known)]:
                raise DeadpanError(
                    f"{fixed[0]} cannot differ between folds. Use params of train, model and the models."
                )
            check_params(with_by_fold(params, [], None).overridden(settings))
        except DeadpanError as error:
            raise DeadpanError(f"train.by_fold, fold {number}: {error}") from error
