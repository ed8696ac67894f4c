"""Read `raw/<data.name>` into the manifest. It runs on every `dvc repro`, so it is quick and its output byte-stable."""

from pipeline.cache.shared_entries import restore_entries, settings_of_entries
from pipeline.config.params import Params, flatten
from pipeline.datasets.assembly import from_folder, from_previous_manifest
from pipeline.datasets.data_params import Data
from pipeline.datasets.previous_manifest import PreviousManifest
from pipeline.evaluation.report_params import check_columns
from pipeline.extraction.settings import Audio, Vision
from pipeline.messages.errors import without_traceback
from pipeline.runtime.opencv import require_opencv
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.sample import Sample
from pipeline.stages.launching.preflight import check_params
from pipeline.stages.launching.stamps import check_tracked, write_stamps
from pipeline.storage.manifest import read_manifest, write_manifest
from pipeline.storage.paper_folder import update_paper
from pipeline.storage.workspace import Workspace
from pipeline.training.train_params import warn_of_settings

SECTIONS = ("data",)


def _must_withhold_names(samples: list[Sample], task: str) -> bool:
    if len({bool(name) for sample in samples for name in (sample.speaker, *sample.context_speakers)}) < 2:
        return False
    from pipeline.evaluation.audit import missing_names_predict_the_label

    of_this_corpus = [sample for sample in samples if not sample.corpus]
    parts = [of_this_corpus, samples] if len(of_this_corpus) < len(samples) else [samples]
    return any(missing_names_predict_the_label(part, task) for part in parts)


def run(params: Params, workspace: Workspace) -> PreviousManifest:
    previous = PreviousManifest(params[Data], workspace)
    assemble = from_previous_manifest if previous.replaces_the_folder else from_folder
    samples, dataset, origin = assemble(previous)
    dataset.names_withheld = _must_withhold_names(samples, dataset.task)
    write_manifest(workspace.features, samples, dataset, origin)
    restore_entries(workspace, even_if_pruned=previous.in_use)
    return previous


def _check_extraction(params: Params, previous: PreviousManifest) -> None:
    """Refuses params that need absent clips, before DVC removes the features that could not be made again."""
    today = flatten({kind.section: params[kind].model_dump() for kind in (Audio, Vision, Runtime)})
    for name, before in settings_of_entries(previous.workspace.features).items():
        if previous.in_use and today.get(name, before) != before:
            raise previous.refusal(f"{name} is {today[name]}, where the stored features have {before}")


def main() -> None:
    params = Params.load()
    workspace = Workspace.current()
    check_tracked(params, workspace)
    check_params(params)
    warn_of_settings(params)
    workspace.sweep()
    previous = run(params.only(SECTIONS), workspace)
    _check_extraction(params, previous)
    samples, dataset = read_manifest(workspace.features)
    check_columns(params, samples, dataset)
    check_params(params.overridden({"data.modalities": dataset.modalities}))  # less what no clip has
    if dataset.decodes("video") and not previous.in_use:
        require_opencv()
    write_stamps(params, workspace)
    update_paper(workspace.reports)  # after a `dvc pull` or `dvc checkout`, the report need not run


if __name__ == "__main__":
    with without_traceback():
        main()
