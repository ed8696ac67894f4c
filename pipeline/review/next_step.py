"""What to run for a dataset that no system has answered yet."""

import shlex
from contextlib import suppress
from copy import deepcopy

from pipeline.datasets.clip_checks import attach_clips
from pipeline.inference.trained_runs import trained_models
from pipeline.messages.errors import DeadpanError
from pipeline.review.collection import Collection
from pipeline.splits.seen import already_seen
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import read_run

CLIPS_TRIED = 20


def _can_be_evaluated(collection: Collection) -> bool:
    """Whether the dataset passes the checks by which `deadpan evaluate` refuses one, as far as they are quick."""
    workspace = collection.workspace
    with suppress(DeadpanError):
        trained_on = read_run(workspace.runs / trained_models(workspace, None)[0]).features.dataset
        from pipeline.inference.new_features import require_encoders  # these load PyTorch
        from pipeline.inference.other_dataset import check_labels

        samples = deepcopy(collection.corpus.samples)
        require_encoders(trained_on)
        check_labels(samples, trained_on, collection.folder)
        with_clips = [sample for sample in samples if sample.clip][:CLIPS_TRIED]
        attach_clips(collection.folder, with_clips, None, decoded=False)
        lacking = {"audio", "video"}.difference(*(sample.tracks for sample in with_clips))
        seen = already_seen(samples, read_manifest(workspace.features)[0])
        is_new = any(sample.id not in seen and trained_on.task in sample.labels for sample in samples)
        return is_new and trained_on.task == collection.origin.task and not trained_on.decodes(*lacking)
    return False


def how_to_predict(collection: Collection) -> str:
    origin = collection.origin
    if all(label is None for label in collection.labels.values()):
        return "These lines have no labels yet. Give them some under Label, merge under Agree, and run `dvc repro`."
    if collection.ingested_as:
        return "Nothing has been trained and scored on these lines yet. Run `dvc repro`."
    train = f"`dvc exp run -S {shlex.quote(f'data.name={origin.name}')}` to train on them"
    if not _can_be_evaluated(collection):
        return f"No system has answered these lines yet. Run {train}."
    evaluate = f"`deadpan evaluate {shlex.quote(origin.path)}` to score the trained models on them"
    return f"No system has answered these lines yet. Run {train}, or {evaluate}."
