"""The starter model as an outside system, for `baselines.starter`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pipeline import starter
from pipeline.encoders.weights.resolving import pinned_params
from pipeline.evaluation.baselines.outside_runs import OutsideRun
from pipeline.extraction.align import text_streams
from pipeline.extraction.settings import Text
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.text import as_record, encoded_views
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import OutsideSystem, PackInfo
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.splits.seen import already_seen
from pipeline.storage.files import read_json
from pipeline.storage.results import FoldResult, read_checkpoint
from pipeline.storage.workspace import Workspace
from pipeline.training.loader import collate
from pipeline.training.network import Network

SYSTEM = OutsideSystem(
    title="Starter", notes=["Starter learned from model-written lines alone, and reads only the words of the line."]
)
MOST_SEEN = 0.01  # the share of the test samples; a stock phrase like "Thanks a lot for your help" can be in any corpus


def starter_run(runtime: Runtime, folds: Sequence[Fold], dataset: Dataset, workspace: Workspace) -> OutsideRun:
    """Returns its answers for each fold's test samples. Their features go into the project's cache."""
    pack = PackInfo.model_validate(read_json(starter.FOLDER / "deadpan.json"))
    (checkpoint,) = pack.checkpoints
    weights, info = read_checkpoint(starter.FOLDER / checkpoint)
    learned = info.features.dataset
    if (dataset.task, dataset.classes) != (learned.task, learned.classes) or dataset.multi_label:
        raise DeadpanError(
            f"baselines.starter says whether a line is sarcastic, and the task is {dataset.task}, with the classes "
            f"{dataset.classes}. Set it to false."
        )
    tested = [sample for fold in folds for sample in fold.test]
    if len(seen := already_seen(tested, marks=[pack.trained_on])) > MOST_SEEN * len(tested):
        raise DeadpanError(
            f"the starter model has learned from {len(seen):,} of the test samples, like {next(iter(seen))}. "
            "Set baselines.starter to false."
        )
    workspace = replace(Workspace.at(starter.FOLDER), cache_folder=workspace.cache_folder)
    network = Network(info, workspace.root).eval()
    network.load(weights)
    params = pinned_params(info.features, runtime, workspace.root, text_only=True)
    lines = [Sample(sample.id, sample.utterance) for sample in tested]
    outputs = {}
    for line, views in zip(lines, encoded_views(lines, params, workspace, StageLog({}), False), strict=True):
        arrays = text_streams(line, as_record(views), params[Text].context_turns, with_states=True)
        with torch.no_grad():
            logits = network(collate([arrays], network.config.views, ["text"], torch.device("cpu"))).logits
        outputs[line.id] = network.answers(logits)[0].numpy()
    results = []
    for number, fold in enumerate(folds):
        ids = [sample.id for sample in fold.test]
        results.append(FoldResult(0, number, ids, {"output": np.stack([outputs[id_] for id_ in ids])}))
    return OutsideRun(SYSTEM, results)
