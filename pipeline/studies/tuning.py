"""`deadpan tune`: an Optuna search that reads validation losses and nothing else."""

import math
import shlex
import sys
from pathlib import Path
from statistics import mean
from typing import Any, Self

from pydantic import model_validator

import models
from pipeline.core.errors import DeadpanError, DivergedError, warn
from pipeline.core.files import Json, digest
from pipeline.core.params import Params, parse_overrides, read_yaml, validated
from pipeline.core.settings import Section
from pipeline.core.workspace import Workspace
from pipeline.features import scratch_features
from pipeline.preflight import check_params
from pipeline.training.folds import plan, result_of, train_missing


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
    """The trainer's params and this model's; those of other models are passed over."""
    if not path.is_file():
        raise DeadpanError(f"{path} does not exist. Give a search space with --space; docs/studies.md shows one.")
    space = {}
    for name, values in read_yaml(path).items():
        section, span = name.partition(".")[0], validated(Range, values, name, str(path))
        if section in ("train", "model", model):
            for value in span.choices or (span.low, span.high):
                check_params(params.overridden({name: value}))
            space[name] = span
        elif section not in models.names():
            raise DeadpanError(f"{path}: {name} cannot be searched. Use params of train, model and the models.")
    return space


def tune(model: str | None, trials: int, space_path: Path, settings: list[str]) -> str:
    """The `dvc exp run` line of the best settings."""
    try:
        import optuna
    except ImportError as error:
        raise DeadpanError("tuning needs Optuna. Run `pip install optuna`.") from error
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    params, workspace = Params.load().overridden(parse_overrides(settings)), Workspace.current()
    model = model or params.models[0]
    params = params.overridden({"models": [model]})
    check_params(params)
    space = read_space(space_path, model, params)
    with scratch_features(params, workspace) as scratch:

        def objective(trial: Any) -> float:
            chosen: Json = {name: span.suggest(trial, name) for name, span in space.items()}
            trial.set_user_attr("settings", chosen)
            jobs = plan(model, params.overridden(chosen), scratch, keep_weights=False)
            try:
                train_missing(jobs, f"trial {trial.number + 1}")
            except DivergedError as error:
                warn(str(error))
                return math.inf
            loss = mean(result_of(job).course["valid_loss"] for job in jobs)
            print(f"validation loss {loss:.4f} with {chosen}", file=sys.stderr)
            return loss

        search = digest(
            [job.key for job in plan(model, params, scratch, False)], {k: v.model_dump() for k, v in space.items()}
        )
        (folder := workspace.cache_folder / "tuning").mkdir(exist_ok=True)
        storage = optuna.storages.JournalStorage(
            optuna.storages.journal.JournalFileBackend(str(folder / f"{search}.log"))
        )
        study = optuna.create_study(storage=storage, study_name=search, load_if_exists=True)
        while (done := len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))) < trials:
            study.sampler = optuna.samplers.TPESampler(seed=done)  # so a resumed search asks what it was asking
            study.optimize(objective, n_trials=1)
        best = study.best_trial
    print(f"The best of {done} trials has a validation loss of {best.value:.4f}. To test it:", file=sys.stderr)
    found = [
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in best.user_attrs["settings"].items()
    ]
    return shlex.join(["dvc", "exp", "run", *(x for s in [*settings, f"models=[{model}]", *found] for x in ("-S", s))])
