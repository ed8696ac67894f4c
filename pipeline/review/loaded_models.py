"""The trained models, loaded on first use and then kept. Importing this module loads PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.api import Prediction, Predictor, Query
from pipeline.extraction.align import nonverbal_streams
from pipeline.inference.pages.explanation import explanation
from pipeline.inference.queries import query_of
from pipeline.inference.trained_runs import require_trained_on_stored_features, trained_models
from pipeline.review.collection import Collection
from pipeline.review.journal import file_stamp
from pipeline.schema.sample import Sample
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

NO_CLIP = "The models were trained with {0}, and this line has no clip. They answer with that input masked."


class LoadedModels:
    """For one thread at a time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._stamps: list[object] = []
        self._predictors: dict[int | None, Predictor] = {}

    def _predictor(self, fold: int | None) -> Predictor:
        """Loaded anew after the models were trained again."""
        described = [self._workspace.features / "dataset.json", *sorted(self._workspace.runs.glob("*/run.json"))]
        stamps: list[object] = [(path, file_stamp(path)) for path in described]
        if stamps != self._stamps:
            self._stamps = stamps
            self._predictors = {}
        if fold not in self._predictors:
            self._predictors[fold] = Predictor(self._workspace.home, fold=fold)
        return self._predictors[fold]

    def _answered(self, query: Query, title: str, about: str) -> tuple[Prediction, str]:
        predictor = self._predictor(None)
        sample = predictor.to_sample(query, "line")
        context = list(sample.context)
        warnings = list(predictor.warnings)
        if query.text is None:
            about += " The transcript is Whisper's."
        nonverbal = [modality for modality in predictor.dataset.modalities if modality != "text"]
        if sample.clip or not nonverbal:
            extraction = predictor.extracted([sample])
        else:
            warnings.append(NO_CLIP.format(" and ".join(nonverbal)))
            about += f" {warnings[-1]}"
            extraction = _extracted_without_clip(predictor, sample)
        with extraction as scratch:
            tensors = Store(scratch.features / "aligned").read(sample.id)
            answers = {
                model.info.title: predictor.to_answer(model([tensors])[0].tolist())
                for model in predictor.ensembles.values()
            }
            page = explanation(predictor, sample, scratch.features, title, about)
        task = predictor.dataset.task
        return Prediction(title, task, sample.utterance, context, query.text is None, answers, warnings), page

    def try_line(self, query: Query, title: str) -> tuple[Prediction, str]:
        """Each model's answer, by its title, and the explain page."""
        return self._answered(query, title, "The mean of all folds' models.")

    def explain(self, collection: Collection, id_: str) -> str:
        """With the fold that held the line out, where there is one."""
        workspace = self._workspace
        models = trained_models(workspace, None)
        line = collection.lines[id_]
        title = f"{id_} of {collection.origin.name}"
        label = collection.labels[id_]
        about = "" if label is None else f"Label: {collection.origin.task} = {label}. "
        if collection.ingested_as:
            require_trained_on_stored_features(workspace, models)
            roles = pd.read_parquet(workspace.features / "splits.parquet", filters=[("id", "==", id_)])
            folds = roles.loc[roles["role"] == "test", "fold"].tolist()
            if folds and id_ in Store(workspace.features / "aligned"):
                stored = next(sample for sample in read_manifest(workspace.features)[0] if sample.id == id_)
                about += f"The models of fold {folds[0]}, which held it out."
                return explanation(self._predictor(folds[0]), stored, workspace.features, title, about)
            if len(roles):
                about += "No fold held this line out: the models learned from it. "
        return self._answered(_query(line, collection.line_folder), title, about + "The mean of all folds' models.")[1]


@contextmanager
def _extracted_without_clip(predictor: Predictor, sample: Sample) -> Iterator[Workspace]:
    """The text's features, with the other modalities masked as they are for a dataset's missing clip."""
    if predictor.dataset.pseudo_context and not sample.context:
        sample.repeat_as_context()
    widths = next(iter(predictor.ensembles.values())).info.dims.widths
    turns = predictor.features.params["text"]["context_turns"]
    with predictor.extracted([sample], text_only=True) as scratch:
        text = Store(scratch.features / "text").read(sample.id)
        aligned = Store(scratch.features / "aligned")
        arrays = aligned.read(sample.id)
        for modality in widths.keys() - {"text"}:
            arrays |= nonverbal_streams(modality, sample, text, [], widths[modality], turns, (1, 1))
        with writing_store(aligned.folder) as store:
            store.add(sample.id, arrays)
            store.meta = aligned.meta
        yield scratch


def _query(sample: Sample, folder: Path) -> Query:
    """Clips that are not there are left out."""

    def is_there(clip: Path | str | None) -> bool:
        return bool(clip) and Path(str(clip)).is_file()

    query = query_of(sample, folder)
    if not all(is_there(cut.clip) for cut in query.context_cuts):
        query = replace(query, context_cuts=())
    return query if is_there(query.clip) else replace(query, clip=None, start=None, end=None, context_cuts=())
