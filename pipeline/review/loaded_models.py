"""The trained models, loaded on first use and then kept. Importing this module loads PyTorch."""

from dataclasses import replace
from pathlib import Path

from pipeline.inference.pages.explanation import Step, explain_held_out, explain_query, held_out_fold
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Query, query_of
from pipeline.inference.trained_runs import require_trained_on_stored_features, trained_models
from pipeline.messages.errors import DeadpanError
from pipeline.review.collection import Collection
from pipeline.review.project_files import file_stamp
from pipeline.review.trying import QueryFields
from pipeline.schema.sample import Sample
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

# What the command line's messages say, and what the page says in its place.
IN_THE_PAGES_WORDS = {
    "Give its words with --text": "Type its words under “The line”",
    ", or use --model": "",
    ", or name a pack with --from": "",
    "leave its option away": "leave it out",
    " (sample line)": "",
}


def _query_without_absent_clips(sample: Sample, folder: Path) -> Query:
    def is_there(clip: Path | str | None) -> bool:
        return bool(clip) and Path(str(clip)).is_file()

    query = query_of(sample, folder)
    if not all(is_there(cut.clip) for cut in query.context_cuts):
        query = replace(query, context_cuts=())
    return query if is_there(query.clip) else replace(query, clip=None, start=None, end=None, context_cuts=())


class LoadedModels:
    """Writes explain pages, for one thread at a time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._stamps: list[object] = []
        self._predictors: dict[int | None, Predictor] = {}

    def _predictor(self, fold: int | None) -> Predictor:
        """Returns the models of one fold, or of all. They are loaded anew after they were trained again."""
        described = [self._workspace.features / "dataset.json", *sorted(self._workspace.runs.glob("*/run.json"))]
        stamps: list[object] = [(path, file_stamp(path)) for path in described]
        if stamps != self._stamps:
            self._stamps = stamps
            self._predictors = {}
        if fold not in self._predictors:
            self._predictors[fold] = Predictor(self._workspace.home, fold=fold)
        return self._predictors[fold]

    def try_line(self, fields: QueryFields, clip_name: str, step: Step) -> str:
        try:
            title = clip_name if fields["clip"] else "Your line"
            return explain_query(self._predictor(None), Query(**fields), title, step=step, may_lack_clip=True)
        except DeadpanError as error:
            message = str(error).replace(str(fields["clip"]), clip_name) if fields["clip"] else str(error)
            for theirs, ours in IN_THE_PAGES_WORDS.items():
                message = message.replace(theirs, ours)
            raise DeadpanError(message) from error

    def explain(self, collection: Collection, id_: str, step: Step) -> str:
        """Explains a dataset's line, with the models of the fold that held it out where there is one."""
        workspace = self._workspace
        title = f"{id_} of {collection.origin.name}"
        if collection.ingested_as:
            require_trained_on_stored_features(workspace, trained_models(workspace, None))
            stored = next((sample for sample in read_manifest(workspace.features)[0] if sample.id == id_), None)
            if stored and not collection.is_edited and (fold := held_out_fold(workspace, id_)) is not None:
                return explain_held_out(self._predictor(fold), stored, fold, title, step)
        predictor = self._predictor(None)
        line = collection.lines[id_]
        query = _query_without_absent_clips(line, collection.line_folder)
        return explain_query(predictor, query, title, line.labels.get(predictor.dataset.task), step, may_lack_clip=True)
