"""One dataset as the page shows it: its lines, with whatever has been extracted, predicted and labelled."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.description import read_description as read_folder_description
from pipeline.datasets.source import Corpus, DatasetFolder
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import edited_tables, unfinished
from pipeline.reports.report_files import read_header
from pipeline.review.events import Opinions, in_force
from pipeline.review.journal import Journal
from pipeline.review.label_scheme import LabelScheme, label_scheme
from pipeline.review.line_finder import LineFinder
from pipeline.review.origin import Origin, base_name
from pipeline.review.project_files import file_stamp
from pipeline.review.system_scores import SystemScores, read_scores
from pipeline.schema.report_data import FingerprintedDataset, ReportHeader
from pipeline.schema.sample import Sample, column_name, label_text
from pipeline.storage.files import digest
from pipeline.storage.manifest import read_description, read_manifest
from pipeline.storage.workspace import Workspace

BUILT_FILES = ("features/dataset.json", "features/words.parquet", "reports/details.json", "reports/predictions.csv")
CONTEXT_FIELDS = ("context", "context_speakers", "context_clip", "context_clip_span")
MOST_FILTER_VALUES = 200


class TimedWord(NamedTuple):
    text: str
    start_s: float
    end_s: float


def searchable(text: str) -> str:
    """Returns the text as a search compares it, in one letter case and with one kind of apostrophe and quote."""
    return re.sub("[\u201c\u201d]", '"', re.sub("[\u2018\u2019\u02bc\u00b4`]", "'", text.casefold()))


class Collection:
    """One dataset, as its files were when this was made.

    Labellers work on `samples`: the lines as the dataset has them, with or without a label. Browse lists `lines`: the
    manifest's samples, as the models saw them, or before any run the same as `samples`.
    """

    def __init__(
        self,
        workspace: Workspace,
        origin: Origin,
        extra_classes: Sequence[str] = (),
        journal_at: Callable[[Path, Path], Journal] = Journal,
    ) -> None:
        self.workspace = workspace
        self.origin = origin
        self.folder = origin.clip_folder(workspace)
        self.notices: list[str] = []
        tables = self._table_files()
        self._watched = [*tables, workspace.home / origin.path, *self._built_files()]
        self._stamps = list(map(file_stamp, self._watched))
        self.table_version = digest(origin.model_dump_json(), self._stamps[: len(tables)])
        self.run_version = digest(self._stamps[len(tables) + 1 :])
        self.ingested_as = self._ingested_as()
        self._results = self._find_results()
        self.is_edited = self._tables_are_edited()
        self.line_folder = self.folder
        if self.ingested_as and self._results and not self.is_edited:
            self.lines = {sample.id: sample for sample in self._stored_samples()}
            self.line_folder = workspace.raw / self.ingested_as
        else:
            self.lines = self.samples
        self.rows = {id_: row for row, id_ in enumerate(self.lines)}
        self.labels = {id_: sample.labels.get(origin.task) for id_, sample in self.lines.items()}
        self.journal = journal_at(workspace.home, workspace.home / "labels" / origin.name / column_name(origin.task))
        self._extra_classes = extra_classes
        self.scheme = self._scheme_now()
        if not {cells.category(name) for name in extra_classes} <= set(self.scheme.values):
            self.notices.append(f"`--classes` is not used, since {origin.task} takes no others. Set another data.task.")
        self.systems, self.folds = self._scores()
        self._opinions: Opinions | None = None
        self._scheme_checked_with = self.journal.events()

    def _table_files(self) -> list[Path]:
        path = self.workspace.home / self.origin.path
        files = DatasetFolder(path).files if path.is_dir() else [path]
        return [file for file in files if not is_media(file.name)]

    def _built_files(self) -> list[Path]:
        evaluated = self.workspace.reports / "evaluations" / f"{self.origin.evaluation}.csv"
        return [evaluated, *(self.workspace.home / name for name in BUILT_FILES)]

    def _stored_class_keys(self) -> dict[str, str]:
        return next((event.class_keys for event in reversed(self.journal.events()) if event.role == "classes"), {})

    def _scheme_now(self) -> LabelScheme:
        labels = [*self.labels.values(), *(event.change.label for event in in_force(self.journal.events()))]
        several = self.origin.reading.multi_label is True
        if description := read_folder_description(self.workspace.home / self.origin.path):
            several |= description.reading_for(self.origin.task).multi_label is True
        given = [label for label in labels if label is not None]
        return label_scheme(self.origin.task, given, self._extra_classes, several, self._stored_class_keys())

    def remember_classes(self) -> None:
        """Stores the classes and their keys with the labels, so that they are the same after a restart."""
        keys = {each.value: each.key for each in self.scheme.classes if isinstance(each.value, str)}
        if keys and keys != self._stored_class_keys():
            about = {"key": secrets.token_hex(8), "labeller": "classes", "role": "classes", "id": "", "text": ""}
            self.journal.append([self.journal.new_event(**about, class_keys=keys)])

    def is_current(self) -> bool:
        """Whether its files are unchanged, and no labels have arrived that bring other classes."""
        if self._stamps != list(map(file_stamp, self._watched)):
            return False
        if (events := self.journal.events()) is not self._scheme_checked_with:
            if self._scheme_now() != self.scheme:
                return False
            self._scheme_checked_with = events
        return True

    def _ingested_as(self) -> str | None:
        """Returns the name under which `features/` has this dataset, or a merged table of it."""
        if self.origin.evaluation or not (self.workspace.features / "dataset.json").exists():
            return None
        name = read_description(self.workspace.features).name
        return name if self.origin.name in (name, base_name(name)) else None

    def _stored_samples(self) -> list[Sample]:
        samples, dataset = read_manifest(self.workspace.features)
        if dataset.pseudo_context:
            empty = Sample("", "")
            samples = [replace(sample, **{name: getattr(empty, name) for name in CONTEXT_FIELDS}) for sample in samples]
        return [sample for sample in samples if not sample.corpus]

    @cached_property
    def corpus(self) -> Corpus:
        """The dataset itself. It is read on first use, since that takes longer than all that Browse needs."""
        origin = self.origin
        path = self.workspace.home / origin.path
        if self.ingested_as and not path.exists():  # as after `dvc pull`
            return Corpus(self._stored_samples())
        if origin.path == "raw/mustard" and not path.exists():
            raise DeadpanError("raw/mustard does not exist. Run `dvc repro ingest` to download it.")
        return read_dataset(path, origin.format, origin.task, origin.valence, origin.reading, keep_unlabelled=True)[0]

    @cached_property
    def samples(self) -> dict[str, Sample]:
        return {sample.id: sample for sample in self.corpus.samples}

    def _find_results(self) -> tuple[Path, ReportHeader] | None:
        """Returns the table of predictions for this dataset and task, and the report that describes it."""
        reports = self.workspace.reports
        table = reports / "predictions.csv"
        description = reports / "details.json"
        if name := self.origin.evaluation:
            table = reports / "evaluations" / f"{name}.csv"
            description = reports / "evaluations" / f"{name}.json"
        if not (table.exists() and description.exists()):
            return None
        details = read_header(description)
        dataset = details.dataset
        is_ours = self.origin.evaluation or self.origin.name in (dataset.name, base_name(dataset.name))
        return (table, details) if is_ours and dataset.task == self.origin.task else None

    def _tables_are_edited(self) -> bool:
        dataset = self._results and self._results[1].dataset
        if self.origin.evaluation or not isinstance(dataset, FingerprintedDataset):
            return False
        return bool(edited_tables(self.workspace, dataset))

    def _scores(self) -> tuple[list[SystemScores], dict[str, str]]:
        if not self._results:
            return [], {}
        table, details = self._results
        if self.is_edited or (self.ingested_as and unfinished(self.workspace.home)):
            self.notices.append("The data or the params have changed since these predictions. Run `dvc repro`.")
        if details.dataset.synthetic:
            self.notices.append("The data is synthetic, so the scores mean nothing.")
        systems, folds = read_scores(table, details.models, details.titles, self.labels, self.scheme)
        return systems, {} if self.origin.evaluation else folds

    def sample(self, id_: str) -> Sample:
        if id_ not in self.samples:
            raise DeadpanError(f"{self.origin.path} has no line {id_!r}. Reload the page, or run `dvc repro`.")
        return self.samples[id_]

    @cached_property
    def finder(self) -> LineFinder:
        return LineFinder(self.samples)

    def opinions(self) -> Opinions:
        """Returns what the labellers' files say now. Without any, the dataset need not be read."""
        if not (events := self.journal.events()):
            return Opinions(events, {}, set(), [])
        finder = self.finder
        with self.journal.lock:
            if self._opinions is None or self._opinions.events is not self.journal.events():
                with suppress(OSError):  # a project that cannot be written to can still be read
                    self.journal.append(finder.with_marks(self.journal.events()))
                self._opinions = finder.opinions(self.journal.events())
            return self._opinions

    @cached_property
    def columns(self) -> pd.DataFrame:
        """What the lines can be filtered and sorted by, as text."""
        records = []
        for id_, sample in self.lines.items():
            fold = self.folds.get(id_, "" if sample.fold is None else str(sample.fold))
            others = {
                column_name(task): label_text(label)
                for task, label in sample.labels.items()
                if task != self.origin.task
            }
            basics = {"show": sample.show, "speaker": sample.speaker, "fold": fold, "split": sample.split or ""}
            records.append(basics | sample.other_columns | others | basics)
        return pd.DataFrame(records, dtype=object).fillna("")

    @cached_property
    def filters(self) -> dict[str, dict[str, int]]:
        """For each column that sorts the lines into groups, how many lines each value has."""
        found = {}
        for name, column in self.columns.items():
            counts = Counter(value for value in column if value)
            is_grouping = name in ("show", "speaker", "fold") or len(counts) <= min(MOST_FILTER_VALUES, len(column) / 2)
            if counts and is_grouping and column.nunique() > 1:
                found[str(name)] = dict(sorted(counts.items()))
        return found

    @cached_property
    def search_texts(self) -> list[str]:
        texts = ([id_, line.speaker, *line.turns, *line.other_columns.values()] for id_, line in self.lines.items())
        return [searchable("\n".join(parts)) for parts in texts]

    @cached_property
    def _words(self) -> pd.DataFrame | None:
        path = self.workspace.features / "words.parquet"
        if not self.ingested_as or not path.exists() or unfinished(self.workspace.home, ["audio"]):
            return None
        return pd.read_parquet(path)

    @cached_property
    def transcript_fits(self) -> dict[str, float]:
        """How well each line's transcript, or its context's if that is worse, fits the sound. Empty if unaligned."""
        if self._words is None:
            return {}
        fit = self._words["fit" if "fit" in self._words else "score"].astype(float)
        by_part = fit.groupby([self._words["id"], self._words["part"]]).mean()
        return dict(by_part.groupby(level="id").min().dropna())

    def timed_words(self, id_: str) -> list[TimedWord]:
        """Returns the words of a line with their times in its file, or nothing if they have not been aligned."""
        if self._words is None or id_ not in self.lines:
            return []
        words = self._words[self._words["id"] == id_].query("part == 'utterance' and method == 'ctc'")
        offset_s = (self.lines[id_].clip_span or [0])[0]
        return list(map(TimedWord, words["word"], words["start_s"] + offset_s, words["end_s"] + offset_s))
