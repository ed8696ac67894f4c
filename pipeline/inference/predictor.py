"""From a new clip to each model's answer, with the settings stored in the checkpoints."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline import starter
from pipeline.config.params import validated
from pipeline.datasets.clip_checks import attach_clips, undecodable
from pipeline.datasets.other_corpora import reading_of
from pipeline.datasets.read_options import Reading
from pipeline.encoders.weights.resolving import pinned_params
from pipeline.inference import WHISPER
from pipeline.inference.ensemble import packed_ensemble, project_ensemble
from pipeline.inference.exported import line_vectors
from pipeline.inference.input_warnings import input_warnings
from pipeline.inference.new_features import (
    extracted_into_scratch,
    require_encoders,
    require_same_extraction,
    runtime_for,
    without_turn_encoder,
)
from pipeline.inference.packs.opening import Pack, is_pack, open_pack
from pipeline.inference.queries import Answer, Prediction, Query, answer_of, as_queries, cuts_to_transcribe, sample_of
from pipeline.inference.table_queries import TableRow, answers_table, rows_of_frame, warn_of_rows
from pipeline.inference.trained_runs import changes_since_training, trained_models
from pipeline.media.bad_clips import describe
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.provenance.receipts import EXTRACTION, require_finished
from pipeline.runtime.devices import choose
from pipeline.schema.checkpoint import FeatureInfo, TrainingMarks
from pipeline.schema.dataset import BadClip, Dataset, same_data
from pipeline.schema.languages import LANGUAGE, language_option
from pipeline.schema.sample import Cut, Sample
from pipeline.splits.seen import Match, already_seen
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_description
from pipeline.storage.results import read_run
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.training.warm_start import LEARNED_FROM, read_learned_from

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.inference.transcribe import Transcript

Failures = dict[str, DeadpanError]  # by the id of the sample that could not be answered


@contextmanager
def _recording(failures: Failures | None, id_: str) -> Iterator[None]:
    """Puts a `DeadpanError` among the failures, or lets it pass if none are kept."""
    try:
        yield
    except DeadpanError as error:
        if failures is None:
            raise
        failures[id_] = error


def _without(samples: list[Sample], bad_clips: list[BadClip], failures: Failures) -> list[Sample]:
    """Returns the samples that have none of these clips, and puts the others among the failures."""
    for bad in bad_clips:
        cause = f"{bad['clip']}: {bad['cause']}. Give another file." if bad["clip"] else "the models need a clip."
        failures.setdefault(bad["id"], DeadpanError(cause))
    return [sample for sample in samples if sample.id not in failures]


def _identity(cut: Cut) -> tuple[object, ...]:
    """Returns what stays the same for a cut until its file changes."""
    status = Path(str(cut.clip)).stat()
    return cut.clip, *(cut.span or ()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Predictor:
    """Labels new clips and lines with the trained models of a project or a pack.

    It loads the checkpoints once. Encoders are loaded on first use and kept, except by a call with many samples.
    """

    def __init__(
        self,
        project: Path | str | Pack = ".",
        models: Sequence[str] | None = None,
        fold: int | None = None,
        device: str = "auto",
        whisper: str = WHISPER,
        language: str | None = None,
    ) -> None:
        if not isinstance(project, Pack):
            folder = Path(project).expanduser()
            project = open_pack(folder, trusted=False) if is_pack(folder) else folder
        models = [models] if isinstance(models, str) else models
        self.whisper = whisper
        self._heard: dict[tuple[object, ...], Transcript] = {}
        self.language = language_option(language)
        self.pack = project if isinstance(project, Pack) else None
        if isinstance(project, Pack):
            self.workspace = Workspace.at(project.folder)
            names = project.chosen_models(models)
        else:
            self.workspace = Workspace.at(Path(project))
            names = trained_models(self.workspace, models)
            require_finished(self.workspace.home, ["split", *EXTRACTION, *(f"train@{name}" for name in names)])
        first, *others = (read_run(self.workspace.runs / name) for name in names)
        if any(other.features != first.features for other in others):
            raise DeadpanError(
                f"{', '.join(names)} were trained on different features. Run `dvc repro`, or use --model."
            )
        self.features = first.features
        self.dataset = first.features.dataset
        self.keep_text = bool(reading_of(self.dataset).keep_text)  # directions stay if they did in the training data
        self.runtime = runtime_for(first, device)
        self.device, _ = choose(self.runtime)
        if self.pack:
            self.ensembles = {name: packed_ensemble(self.pack, name, fold, self.device) for name in names}
        else:
            self.ensembles = {name: project_ensemble(self.workspace, name, fold, self.device) for name in names}

    @classmethod
    def from_pretrained(cls, name: Path | str, *, trust_remote_code: bool = False, **options: Any) -> Self:
        """Loads "starter", a folder that `deadpan pack` wrote, or one on the hub. `options` are `Predictor`'s."""
        return cls(open_pack(name, trust_remote_code), **options)

    @cached_property
    def warnings(self) -> list[str]:
        """The warnings that hold for every answer."""
        found = [] if self.pack else changes_since_training(self.workspace, self.dataset)
        if self.dataset.synthetic:
            found.append("The models were trained on synthetic data, so their answers mean nothing.")
        if self.pack and self.pack.folder == starter.FOLDER:
            found.append(starter.NOTICE)
        for encoder in self.features.encoders.values():
            if encoder.stands_in_for:
                found.append(f"{encoder.name} stands in for {encoder.stands_in_for}.")
        return found

    def pre_training_marks(self) -> list[TrainingMarks]:
        """Returns the marks of the samples that a project's models met through `train.init_from`."""
        found = []
        for name, ensemble in self.ensembles.items():
            if ensemble.info.started_from:
                own, *earlier = read_learned_from(self.workspace.runs / name).runs
                found += earlier or [own]  # release 0.4 stored them as one
        return [marks for number, marks in enumerate(found) if marks not in found[:number]]

    def seen(self, samples: Sequence[Sample]) -> dict[str, Match]:
        """Finds the samples that any of the checkpoints has learned from, or picked its epoch on, by their ids.

        Clips count if the samples have their hashes. Once `features/` holds other data, only the samples of the
        first fold are known.
        """
        if self.pack:
            return already_seen(samples, marks=[self.pack.info.trained_on, *self.pack.info.pre_trained_on])
        features = self.workspace.features
        if not (features / "splits.parquet").exists() or not same_data(read_description(features), self.dataset):
            runs = [self.workspace.runs / name for name in self.ensembles]
            stored = [read_learned_from(run) for run in runs if (run / LEARNED_FROM).exists()]
            return already_seen(samples, marks=[marks for learned in stored for marks in learned.runs])
        folds, _, _ = read_folds(features)
        numbers = {info.fold for ensemble in self.ensembles.values() for info in ensemble.checkpoints}
        used = [fold for number, fold in enumerate(folds) if number in numbers]
        learned = {sample.id: sample for fold in used for sample in [*fold.train, *fold.valid]}
        return already_seen(samples, learned.values(), self.pre_training_marks())

    def require_encoders(self) -> None:
        require_encoders(self.dataset)

    @property
    def _reads_clips(self) -> bool:
        return self.dataset.decodes("audio", "video")

    @cached_property
    def _table_cache(self) -> Path:
        """The project's cache of features, or else a folder that lasts as long as this predictor."""
        folder = self.workspace.cache_folder
        if not self.pack and os.access(folder if folder.exists() else folder.parent, os.W_OK):
            return folder
        folder = Path(tempfile.mkdtemp(prefix="deadpan-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _transcribe(self, cuts: list[Cut]) -> list["Transcript | DeadpanError"]:
        """Transcribes the cuts together, which is faster. One that this predictor has heard is not heard again."""
        if not cuts:
            return []
        from pipeline.inference.transcribe import Transcriber, clip_sound

        keys = [_identity(cut) for cut in cuts]
        unheard = {key: cut for key, cut in zip(keys, cuts, strict=True) if key not in self._heard}
        failed = {}
        readable = []

        def waves() -> Iterator[np.ndarray]:
            for key, cut in unheard.items():
                try:
                    wave = clip_sound(Path(str(cut.clip)), cut.span).wave
                except DeadpanError as error:
                    failed[key] = error
                else:
                    readable.append(key)
                    yield wave

        root = Path() if self.pack else self.workspace.root
        transcriber = Transcriber(self.whisper, root, self.device, self.language)
        for position, transcript in enumerate(transcriber.transcripts(waves())):
            self._heard[readable[position]] = transcript
        for key, cut in zip(keys, cuts, strict=True):
            if key in self._heard and not self._heard[key].text:
                failed[key] = DeadpanError(f"no speech was heard in {cut.clip}. Give its words as the text (--text).")
        return [failed.get(key) or self._heard[key] for key in keys]

    def _sample_of(self, query: Query, id_: str, heard: Iterable["Transcript | DeadpanError"]) -> Sample:
        transcripts = []
        for transcript in heard:
            if isinstance(transcript, DeadpanError):
                raise transcript
            transcripts.append(transcript)
        sample = sample_of(query, id_, [transcript.text for transcript in transcripts], self.keep_text)
        if language := transcripts[-1].language if transcripts else self.language:
            sample.other_columns[LANGUAGE] = language
        return sample

    def _to_samples(self, queries: Mapping[str, Query], failures: Failures | None = None) -> list[Sample]:
        """Makes a sample of each query, under its key. A query's error is raised, unless there are `failures`."""
        self.require_encoders()
        cuts = {}
        for id_, query in queries.items():
            with _recording(failures, id_):
                cuts[id_] = cuts_to_transcribe(query)
        heard = iter(self._transcribe(list(chain(*cuts.values()))))
        samples = []
        for id_, own_cuts in cuts.items():
            own = list(islice(heard, len(own_cuts)))
            with _recording(failures, id_):
                samples.append(self._sample_of(queries[id_], id_, own))
        return samples

    def to_sample(self, query: Query, id_: str) -> Sample:
        return self._to_samples({id_: query})[0]

    def _input_dataset(self, text_only: bool = False) -> Dataset:
        modalities = ["text"] if text_only else self.dataset.modalities
        return replace(
            self.dataset, name="the input", modalities=modalities, on_bad_clip="fail", released=False, given={}
        )

    def _require_clips(self, samples: list[Sample]) -> None:
        if self._reads_clips and (bad := attach_clips(Path(), samples, None)):
            raise DeadpanError(listing("the models need a usable clip. Give another file for:", describe(bad)))

    def _extract(
        self, samples: list[Sample], dataset: Dataset, features: FeatureInfo, cache: Path | None, text_only: bool
    ) -> AbstractContextManager[Workspace]:
        for sample in samples:
            if dataset.pseudo_context and not sample.context and not text_only:
                sample.repeat_as_context()
        require_same_extraction(self.features, self.runtime, self.workspace)
        params = pinned_params(features, self.runtime, self.workspace.root, text_only)
        return extracted_into_scratch(samples, dataset, params, self.workspace.raw, cache)

    def features_of(
        self, samples: list[Sample], dataset: Dataset, cache: Path | None
    ) -> AbstractContextManager[Workspace]:
        """Extracts a dataset's samples into a temporary workspace, as the training data was extracted."""
        return self._extract(samples, dataset, self.features, cache, text_only=False)

    def extracted(self, samples: list[Sample], text_only: bool = False) -> AbstractContextManager[Workspace]:
        """Extracts new samples into a temporary workspace. Unless it is `text_only`, each needs a usable clip."""
        if not text_only:
            self._require_clips(samples)
        return self._extract(samples, self._input_dataset(text_only), self.features, None, text_only)

    def to_answer(self, output: list[float]) -> Answer:
        return answer_of(output, self.dataset)

    def _predictions(
        self, queries: Mapping[str, Query], samples: list[Sample], cache: Path | None
    ) -> dict[str, Prediction]:
        """Extracts and answers samples whose clips are attached. The keys are the samples' ids."""
        if not samples:
            return {}
        is_all_read = any(model.reads_turns for model in self.ensembles.values())
        features = self.features if is_all_read else without_turn_encoder(self.features)
        copies = [replace(sample) for sample in samples]  # in which a line may be repeated as its context
        with self._extract(copies, self._input_dataset(), features, cache, text_only=False) as scratch:
            store = Store(scratch.features / "aligned")
            faults = input_warnings(samples, scratch.features, features, self.workspace.root)
            ids = [sample.id for sample in samples]
            outputs = {name: model.stored_answers(store, ids).mean(0) for name, model in self.ensembles.items()}
        predictions = {}
        for row, sample in enumerate(samples):
            query = queries[sample.id]
            predictions[sample.id] = Prediction(
                id=query.id or Path(query.clip or sample.id).stem,
                task=self.dataset.task,
                text=sample.utterance,
                context=sample.context,
                transcribed=query.text is None or (bool(sample.context) and not query.context),
                models={name: self.to_answer(output[row].tolist()) for name, output in outputs.items()},
                warnings=self.warnings + faults.get(sample.id, []),
                start=query.start,
                end=query.end,
            )
        return predictions

    def _numbered(self, queries: Iterable[Any]) -> dict[str, Query]:
        return {str(number): query for number, query in enumerate(as_queries(queries, self._reads_clips), 1)}

    def predict_many(self, queries: Iterable[Query | Path | str | Mapping[str, Any]]) -> list[Prediction]:
        """Labels each `Query`, path of a clip, or dictionary of a query's fields. Any bad one raises `DeadpanError`."""
        numbered = self._numbered(queries)
        samples = self._to_samples(numbered)
        self._require_clips(samples)
        return list(self._predictions(numbered, samples, None).values())

    def predict(self, clip: Path | str | None = None, text: str | None = None, **context: Any) -> Prediction:
        """Labels one line. `context` takes the other fields of a `Query`."""
        return self.predict_many([{"clip": clip, "text": text, **context}])[0]

    def predict_rows(self, rows: Sequence[TableRow]) -> list[Prediction | DeadpanError]:
        """Labels each row, or gives the cause why not. Their features are cached."""
        failures = {str(number): row.fault for number, row in enumerate(rows) if row.fault}
        queries = {str(number): row.query for number, row in enumerate(rows) if not row.fault}
        if not self._reads_clips:
            queries = {id_: query.without_clips() for id_, query in queries.items()}
        samples = self._to_samples(queries, failures)
        if self._reads_clips:
            samples = _without(samples, attach_clips(Path(), samples, self._table_cache / "clips"), failures)
        try:
            predictions = self._predictions(queries, samples, self._table_cache)
        except DeadpanError:
            if not (broken := list(undecodable(Path(), samples))):  # a clip can fail only once it is decoded
                raise
            predictions = self._predictions(queries, _without(samples, broken, failures), self._table_cache)
        return [failures.get(str(number)) or predictions[str(number)] for number in range(len(rows))]

    def predict_table(
        self, frame: "pd.DataFrame", columns: Mapping[str, str] | None = None, folder: Path | str = "."
    ) -> "pd.DataFrame":
        """Labels each row of a DataFrame, and returns one with the same index, a column for each model, and `error`.

        For sarcasm or humour, a model's column is the probability of yes. A row that fails has its cause in `error`,
        and the others are answered. The frame's columns are found as in any table; `columns` can name them by their
        roles, like `{"text": "Sentence"}`. Paths of clips start from `folder`.
        """
        import pandas as pd

        frame = pd.DataFrame(frame)
        reading = validated(Reading, {"columns": dict(columns or {}), "keep_text": self.keep_text}, "", "predict_table")
        rows = rows_of_frame(frame, reading, Path(folder).expanduser(), self._reads_clips) if len(frame) else []
        outcomes = self.predict_rows(rows)
        warn_of_rows(outcomes, frame.index)
        return answers_table(outcomes, frame.index, list(self.ensembles), self.dataset)

    def vectors(self, queries: Iterable[Query | Path | str | Mapping[str, Any]]) -> np.ndarray:
        """Returns a row for each of what `predict_many` takes, with the columns of `deadpan.pooled().X`."""
        samples = self._to_samples(self._numbered(queries))
        if not samples:
            return np.zeros((0, 0), np.float32)
        with self.extracted(samples) as scratch:
            for id_, faults in input_warnings(samples, scratch.features, self.features, self.workspace.root).items():
                warn(f"query {id_}: {' '.join(faults)}")
            aligned = Store(scratch.features / "aligned")
            return line_vectors(aligned, [sample.id for sample in samples], self.dataset.modalities)
