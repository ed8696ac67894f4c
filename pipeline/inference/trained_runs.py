"""What a project's `runs/` holds, and whether it fits the project's features."""

from collections.abc import Iterable, Sequence

from pipeline.config.params import Params
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import require_current_features
from pipeline.schema.dataset import Dataset, same_data
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_description
from pipeline.storage.results import read_results, read_run
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace


def trained_models(workspace: Workspace, wanted: Sequence[str] | None) -> list[str]:
    """Returns the models to use, by default those that `params.yaml` lists, and none that it has dropped."""
    present = sorted(path.parent.name for path in workspace.runs.glob("*/run.json"))
    if not present:
        raise DeadpanError(
            f"{workspace.runs} holds no trained model. Run `dvc repro` in the project, or name a pack with --from. "
            "The one that comes with deadpan is called starter."
        )
    if missing := [name for name in wanted or () if name not in present]:
        raise DeadpanError(f"{missing[0]} is not in {workspace.runs}. Choose from {', '.join(present)}, or train it.")
    listed = Params.load(workspace.home / "params.yaml").models if workspace.is_project else []
    return list(wanted or [name for name in listed if name in present] or present)


def require_trained_on_stored_features(workspace: Workspace, models: Iterable[str]) -> None:
    """Raises unless the models were trained on the very features, labels and folds that `features/` has."""
    aligned = Store(workspace.features / "aligned")
    require_current_features(workspace.home, aligned)
    folds, dataset, _ = read_folds(workspace.features)
    tested = [[sample.id for sample in fold.test] for fold in folds]
    for model in models:
        trained_on = read_run(workspace.runs / model).features
        results = read_results(workspace.runs / model)
        if (
            trained_on.fingerprint != aligned.fingerprint
            or not same_data(trained_on.dataset, dataset)
            or [result.ids for result in results if result.seed == results[0].seed] != tested
        ):
            raise DeadpanError(f"{workspace.features} is not what the models were trained on. Run `dvc repro`.")


def changes_since_training(workspace: Workspace, trained_on: Dataset) -> list[str]:
    found = []
    is_ingested = (workspace.features / "dataset.json").exists()
    if is_ingested and not same_data(read_description(workspace.features), trained_on):
        found.append("The models were trained on other data than features/ has now. `dvc repro` trains them anew.")
    return found
