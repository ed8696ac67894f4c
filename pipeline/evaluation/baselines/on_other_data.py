"""The outside systems of `deadpan evaluate`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.config.params import Params
from pipeline.evaluation.baselines.baseline_params import Baselines
from pipeline.evaluation.baselines.imported import imported_runs
from pipeline.evaluation.baselines.language.asking import language_model_run
from pipeline.evaluation.baselines.outside_runs import OutsideRun
from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.workspace import Workspace


def tables_on(
    samples: list[Sample], ids: Collection[str], tables: Sequence[Path], dataset: Dataset, models: Iterable[str]
) -> dict[str, OutsideRun]:
    """Imports the tables' answers for `samples`. `ids` also holds the samples that are left out of the scores."""
    if absent := [path for path in tables if not path.is_file()]:
        raise DeadpanError(f"--predictions names {absent[0]}, which is not a file. Check the path.")
    return imported_runs(tables, [Fold([], [], samples)], dataset, ids, models)


def language_model_on(
    samples: list[Sample],
    folder: Path,
    trained_on: Fold,
    dataset: Dataset,
    params: Params,
    workspace: Workspace,
    ask_server: bool,
) -> dict[str, OutsideRun]:
    """Asks the language model about `samples`, whose clips are in `folder`, with examples from the fold `trained_on`.

    A server was named for the project's own data, so other data go there only on request.
    """
    section = params[Baselines]
    if ask_server and not section.server:
        raise DeadpanError("--ask-server needs baselines.server and baselines.language_model. Set them in params.yaml.")
    if section.server and not ask_server:
        warn(f"{section.language_model} is left out. Add --ask-server to send these samples to {section.server}.")
        return {}
    if not section.language_model:
        return {}
    test = [replace(sample, corpus=str(folder.absolute())) for sample in samples]
    run = language_model_run(section, params[Runtime], [replace(trained_on, test=test)], dataset, workspace)
    return {section.language_model_row: run}
