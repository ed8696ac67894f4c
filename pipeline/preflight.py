"""Checking every param before any long work starts."""

import models
from pipeline.core.errors import DeadpanError, listing
from pipeline.core.params import Params
from pipeline.core.settings import SECTIONS, Data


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
