"""`deadpan tune`: a search of its own for each fold, which reads that fold's validation loss and nothing else.

One search for all folds would leak: a fold's test samples are the other folds' training and validation samples.
"""

import json
import math
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any, Self

from pydantic import model_validator

import models
from pipeline.config.params import Params, flatten, parse_overrides, read_yaml, validated
from pipeline.config.section import Section
from pipeline.messages.errors import DeadpanError, DivergedError, warn
from pipeline.schema import Json
from pipeline.stages.launching.preflight import check_params
from pipeline.stages.launching.sequence import scratch_features
from pipeline.storage.folds import read_folds, split_name
from pipeline.storage.workspace import Workspace
from pipeline.training.cross_validation import plan, result_of, train_missing
from pipeline.training.job import FoldJob
from pipeline.training.train_params import can_differ, cautions, with_by_fold


class Range(Section):
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: list[bool | int | float | str] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        bounded = self.low is not None and self.high is not None and self.low < self.high
        if not self.choices and not (bounded and (not self.log or (self.low or 0) > 0)):
            raise ValueError("give `choices`, or `low` under `high` (above 0 with `log`)")
        return self

    def suggest(self, trial: Any, name: str) -> Any:
        if self.choices:
            return trial.suggest_categorical(name, self.choices)
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log)
        return float(f"{trial.suggest_float(name, self.low, self.high, log=self.log):.2g}")


def read_space(path: Path, model: str, params: Params) -> dict[str, Range]:
    """Reads the ranges of the trainer's params and of this model's, and passes over those of other models."""
    if not path.is_file():
        raise DeadpanError(f"{path} does not exist. Give a search space with --space; docs/studies.md shows one.")
    space = {}
    for name, values in read_yaml(path).items():
        section, span = name.partition(".")[0], validated(Range, values, name, str(path))
        if can_differ(name, [model]):
            for value in span.choices or (span.low, span.high):
                check_params(params.overridden({name: value}))
            space[name] = span
        elif section not in models.names():
            raise DeadpanError(
                f"{path}: {name} cannot be searched. Use the trainer's params, model.layers and the models'."
            )
    return space


def _validation_loss(jobs: list[FoldJob], label: str) -> float:
    try:
        train_missing(jobs, label)
    except DivergedError as error:
        warn(str(error))
        return math.inf
    return mean(result_of(job).log.valid_loss for job in jobs)


def _losses(jobs: list[FoldJob], folds: int, label: str) -> list[float]:
    with suppress(DivergedError):  # side by side; only if one diverges is each fold trained alone
        train_missing(jobs, label)
    return [_validation_loss([job for job in jobs if job.fold == fold], label) for fold in range(folds)]


def _spelled(value: Any) -> str:
    """Writes a value so that both YAML and `dvc exp run -S` read it."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_spelled(each)}" for name, each in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def _command(given: Params, settings: list[str], model: str, best: list[Json], split: str) -> str:
    chosen: Json = best[0] | ({"train.by_fold": []} if given.values["train"]["by_fold"] else {})
    if len(best) > 1:
        chosen = {"train.by_fold": best, "train.tuned_on": split}
    known = flatten(read_yaml(Path("params.yaml")))  # DVC wants a + before a name that params.yaml lacks
    found = [f"{'' if name in known else '+'}{name}={_spelled(value)}" for name, value in chosen.items()]
    return shlex.join(["dvc", "exp", "run", *(x for s in [*settings, f"models=[{model}]", *found] for x in ("-S", s))])


def tune(model: str | None, trials: int, space_path: Path, settings: list[str]) -> str:
    """Returns the `dvc exp run` line of the best settings. The search is seeded, so a rerun resumes from the cache."""
    try:
        import optuna
    except ImportError as error:
        raise DeadpanError("tuning needs Optuna. Run `pip install optuna`.") from error
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    given = Params.load().overridden(parse_overrides(settings))
    workspace = Workspace.current()
    model = model or given.models[0]
    check_params(given.overridden({"models": [model]}))
    params = with_by_fold(given.overridden({"models": [model]}), [], None)
    space = read_space(space_path, model, params)
    with scratch_features(params, workspace) as scratch:
        folds = read_folds(scratch.features)[0]
        split = split_name(folds)
        searches = [optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)) for _ in folds]
        tried: list[list[Json]] = []  # by trial and fold
        for number in range(1, trials + 1):
            asked = [search.ask() for search in searches]
            tried.append([{name: span.suggest(trial, name) for name, span in space.items()} for trial in asked])
            jobs = plan(model, with_by_fold(params, tried[-1], split), scratch, keep_weights=False)
            losses = _losses(jobs, len(folds), f"trial {number}")
            for search, trial, loss in zip(searches, asked, losses, strict=True):
                search.tell(trial, loss)
            print(f"trial {number}, validation loss by fold: {' '.join(f'{x:.4f}' for x in losses)}", file=sys.stderr)
    best = [tried[search.best_trial.number][fold] for fold, search in enumerate(searches)]
    for fold, search in enumerate(searches):
        if math.isinf(search.best_value):
            raise DeadpanError(f"every trial diverged in fold {fold}. Lower the learning rates in {space_path}.")
        print(f"fold {fold}: validation loss {search.best_value:.4f} with {best[fold]}", file=sys.stderr)
    for message in dict.fromkeys(text for fold in best for text in cautions(model, params.overridden(fold))):
        warn(message)
    print(f"These are the best of {trials} trials. To test them:", file=sys.stderr)
    return _command(given, settings, model, best, split)
