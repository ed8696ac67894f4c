"""From a new clip to each model's answer, with the settings stored in the checkpoints."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pipeline.cache.receipts import EXTRACTION, require_finished
from pipeline.datasets.clip_checks import attach_clips
from pipeline.extraction.language_fit import line_warnings
from pipeline.extraction.video.people_choice import without_speaker
from pipeline.inference import WHISPER
from pipeline.inference.ensemble import packed_ensemble, project_ensemble
from pipeline.inference.new_features import (
    extracted_into_scratch,
    pinned_params,
    require_encoders,
    runtime_for,
    without_turn_encoder,
)
from pipeline.inference.packs.opening import Pack, is_pack, open_pack
from pipeline.inference.queries import Answer, Prediction, Query, answer_of, cuts_to_transcribe, sample_of
from pipeline.inference.trained_runs import changes_since_training, trained_models
from pipeline.media.bad_clips import describe
from pipeline.messages.errors import DeadpanError, listing
from pipeline.runtime.devices import choose
from pipeline.schema.checkpoint import FeatureInfo, TrainingMarks
from pipeline.schema.dataset import Dataset, same_data
from pipeline.schema.languages import LANGUAGE, language_option
from pipeline.schema.sample import Cut, Sample
from pipeline.splits.seen import Match, already_seen
from pipeline.storage.feature_tables import read_detections, read_text_faults
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_description
from pipeline.storage.results import read_run
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.training.warm_start import LEARNED_FROM, read_learned_from

# What the models could not read, hear or see of a new sample.

NO_SPEAKER = "Nobody who is visible was found to speak, so the models saw no picture of the line."
SILENT = "The clip is silent or has no sound, so the models heard nothing of the line."
CUT_LINE = "The line is too long for text.max_tokens, so its end was cut off."
CUT_CONTEXT = "The context is too long for text.max_tokens, so a part of it was cut off."
UNKNOWN_SCRIPT = "The tokenizer does not know some of these characters, so the models could not read them."
OF_THE_LINE = ("utterance", "both")


def _unread(features: Path) -> Iterator[tuple[str, str]]:
    faults = read_text_faults(features)
    yield from ((id_, CUT_LINE) for id_ in faults.cut_lines)
    yield from ((id_, CUT_CONTEXT) for id_ in faults.cut_contexts)
    yield from ((id_, UNKNOWN_SCRIPT) for id_ in faults.unknown_script)


def _unheard(features: Path) -> Iterator[tuple[str, str]]:
    sounds = Store(features / "audio")
    for key in sounds:
        id_, _, part = key.rpartition("/")
        if part in OF_THE_LINE and not len(sounds.read(key, ["times"])["times"]):
            yield id_, SILENT


def _unseen(features: Path) -> Iterator[tuple[str, str]]:
    for clip in without_speaker(read_detections(features).values()):
        if clip.part in OF_THE_LINE:
            yield clip.id, NO_SPEAKER


def input_warnings(samples: Sequence[Sample], features: Path, info: FeatureInfo, root: Path) -> dict[str, list[str]]:
    """By id, for samples that were extracted into `features`. Paths to encoders start from `root`."""
    encoders = {param: encoder.name for param, encoder in info.encoders.items()}
    found = defaultdict(list, line_warnings(samples, encoders, root))
    faults: list[tuple[str, str]] = []
    if "text" in info.dataset.modalities:
        faults += _unread(features)
    if "audio" in info.dataset.modalities:
        faults += _unheard(features)
    if info.params["vision"]["people"] == "speaker":
        faults += _unseen(features)
    for id_, message in faults:
        found[id_].append(message)
    return dict(found)


if TYPE_CHECKING:
    from pipeline.inference.transcribe import Transcript


class Predictor:
    """Loads the checkpoints once. Encoders are loaded on first use, and kept, except by a long call."""

    def __init__(
        self,
        project: Path | str | Pack = ".",
        models: Sequence[str] | None = None,
        fold: int | None = None,
        device: str = "auto",
        whisper: str = WHISPER,
        language: str | None = None,
    ) -> None:
        if not isinstance(project, Pack) and is_pack(Path(project)):
            project = open_pack(project, trusted=False)
        self.whisper = whisper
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
        self.runtime = runtime_for(first, device)
        self.device, _ = choose(self.runtime)
        if self.pack:
            self.ensembles = {name: packed_ensemble(self.pack, name, fold, self.device) for name in names}
        else:
            self.ensembles = {name: project_ensemble(self.workspace, name, fold, self.device) for name in names}

    @classmethod
    def from_pretrained(cls, name: Path | str, *, trust_remote_code: bool = False, **options: Any) -> Self:
        """From a folder that `deadpan pack` wrote, or its name on the hub. `options` are those of `Predictor`."""
        return cls(open_pack(name, trust_remote_code), **options)

    @cached_property
    def warnings(self) -> list[str]:
        """Those that hold for every answer."""
        found = self.pack.warnings() if self.pack else changes_since_training(self.workspace, self.dataset)
        if self.dataset.synthetic:
            found.append("The models were trained on synthetic data, so their answers mean nothing.")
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

    def _transcribe(self, cuts: list[Cut]) -> list["Transcript"]:
        if not cuts:
            return []
        from pipeline.inference.transcribe import Transcriber, clip_sound

        root = Path() if self.pack else self.workspace.root
        transcriber = Transcriber(self.whisper, root, self.device, self.language)
        transcripts = list(transcriber.transcripts(clip_sound(Path(str(cut.clip)), cut.span).wave for cut in cuts))
        for cut, transcript in zip(cuts, transcripts, strict=True):
            if not transcript.text:
                raise DeadpanError(f"no speech was heard in {cut.clip}. Give its words with --text.")
        return transcripts

    def _to_samples(self, queries: Mapping[str, Query]) -> list[Sample]:
        """By the samples' ids. All are transcribed together, which is faster."""
        self.require_encoders()
        cuts = {id_: cuts_to_transcribe(query) for id_, query in queries.items()}
        heard = iter(self._transcribe(list(chain(*cuts.values()))))
        samples = []
        for id_, query in queries.items():
            transcripts = list(islice(heard, len(cuts[id_])))
            sample = sample_of(query, id_, [transcript.text for transcript in transcripts])
            language = transcripts[-1].language if transcripts else self.language
            if language:
                sample.other_columns[LANGUAGE] = language
            samples.append(sample)
        return samples

    def to_sample(self, query: Query, id_: str) -> Sample:
        return self._to_samples({id_: query})[0]

    def _dataset_of_input(self, samples: list[Sample], text_only: bool) -> Dataset:
        """The samples' clips must all be usable."""
        modalities = ["text"] if text_only else self.dataset.modalities
        dataset = replace(
            self.dataset, name="the input", modalities=modalities, on_bad_clip="fail", released=False, given={}
        )
        if dataset.decodes("audio", "video") and (bad := attach_clips(Path(), samples, None)):
            raise DeadpanError(listing("the models need a usable clip. Give another file for:", describe(bad)))
        return dataset

    def _extract(
        self, samples: list[Sample], dataset: Dataset, features: FeatureInfo, cache: Path | None, text_only: bool
    ) -> AbstractContextManager[Workspace]:
        for sample in samples:
            if dataset.pseudo_context and not sample.context and not text_only:
                sample.repeat_as_context()
        params = pinned_params(features, self.runtime, self.workspace.root, text_only)
        return extracted_into_scratch(samples, dataset, params, self.workspace.raw, cache)

    def features_of(
        self, samples: list[Sample], dataset: Dataset, cache: Path | None
    ) -> AbstractContextManager[Workspace]:
        """A temporary workspace with all of the samples' features, as the training data got them."""
        return self._extract(samples, dataset, self.features, cache, text_only=False)

    def extracted(self, samples: list[Sample], text_only: bool = False) -> AbstractContextManager[Workspace]:
        """`features_of` samples whose clips must all be usable."""
        return self._extract(samples, self._dataset_of_input(samples, text_only), self.features, None, text_only)

    def to_answer(self, output: list[float]) -> Answer:
        return answer_of(output, self.dataset)

    def predict_many(self, queries: Sequence[Query]) -> list[Prediction]:
        samples = self._to_samples({str(number): query for number, query in enumerate(queries, 1)})
        if not samples:
            return []
        contexts = [sample.context for sample in samples]  # before a line is repeated as its context
        predictions = []
        is_all_read = any(model.reads_turns for model in self.ensembles.values())
        features = self.features if is_all_read else without_turn_encoder(self.features)
        dataset = self._dataset_of_input(samples, text_only=False)
        with self._extract(samples, dataset, features, None, text_only=False) as scratch:
            store = Store(scratch.features / "aligned")
            faults = input_warnings(samples, scratch.features, features, self.workspace.root)
            for query, sample, context in zip(queries, samples, contexts, strict=True):
                tensors = store.read(sample.id)
                answers = {name: self.to_answer(model([tensors])[0].tolist()) for name, model in self.ensembles.items()}
                prediction = Prediction(
                    id=query.id or Path(query.clip or sample.id).stem,
                    task=self.dataset.task,
                    text=sample.utterance,
                    context=context,
                    transcribed=query.text is None or (bool(context) and not query.context),
                    models=answers,
                    warnings=self.warnings + faults.get(sample.id, []),
                    start=query.start,
                    end=query.end,
                )
                predictions.append(prediction)
        return predictions

    def predict(self, clip: Path | str | None = None, text: str | None = None, **context: Any) -> Prediction:
        """`context` takes the other fields of a `Query`."""
        return self.predict_many([Query(clip, text, **context)])[0]
