"""One dataset as the page shows it: its lines, with whatever has been extracted, predicted and labelled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.source import Corpus, DatasetFolder
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import edited_tables, unfinished
from pipeline.reports.report_files import read_header
from pipeline.review.journal import Journals, Opinions, Stamp, file_stamp
from pipeline.review.label_scheme import label_scheme
from pipeline.review.origin import Origin, base_name
from pipeline.review.system_scores import SystemScores, read_scores
from pipeline.schema.report_data import FingerprintedDataset, ReportHeader
from pipeline.schema.sample import Sample, column_name, label_text
from pipeline.storage.manifest import read_description, read_manifest
from pipeline.storage.workspace import Workspace

BUILT_FILES = ("features/dataset.json", "features/words.parquet", "reports/details.json", "reports/predictions.csv")
CONTEXT_FIELDS = ("context", "context_speakers", "context_clip", "context_clip_span")
MOST_FILTER_VALUES = 200


class Collection:
    """`samples` are the lines as the dataset has them, with or without a label: labellers work on those. `lines` are
    what Browse lists: the manifest's samples, as the models saw them, or else the same."""

    def __init__(self, workspace: Workspace, origin: Origin, extra_classes: Sequence[str] = ()) -> None:
        self.workspace = workspace
        self.origin = origin
        self.folder = origin.clip_folder(workspace)
        self.notices: list[str] = []
        self._watched = self._files_to_watch()
        self._stamps = list(map(file_stamp, self._watched))
        self.ingested_as = self._ingested_as()
        self._results = self._find_results()
        self._is_edited = self._tables_are_edited()
        self.line_folder = self.folder
        if self.ingested_as and self._results and not self._is_edited:
            self.lines = {sample.id: sample for sample in self._stored_samples()}
            self.line_folder = workspace.raw / self.ingested_as
        else:
            self.lines = self.samples
        self.rows = {id_: row for row, id_ in enumerate(self.lines)}
        self.labels = {id_: sample.labels.get(origin.task) for id_, sample in self.lines.items()}
        self.journals = Journals(workspace.home / "labels" / origin.name / column_name(origin.task))
        labels = [label for label in self.labels.values() if label is not None] + self.journals.labels()
        self.scheme = label_scheme(origin.task, labels, extra_classes, several=origin.reading.multi_label is True)
        if not {cells.category(name) for name in extra_classes} <= set(self.scheme.values):
            self.notices.append(f"`--classes` is not used, since {origin.task} takes no others. Set another data.task.")
        self.systems, self.folds = self._scores()
        self._opinions: tuple[list[tuple[Path, Stamp]], Opinions] = ([], Opinions({}, []))

    def _files_to_watch(self) -> list[Path]:
        path = self.workspace.home / self.origin.path
        files = DatasetFolder(path).files if path.is_dir() else []
        tables = [file for file in files if not is_media(file.name)]
        evaluated = self.workspace.reports / "evaluations" / f"{self.origin.evaluation}.csv"
        return [path, *tables, evaluated, *(self.workspace.home / name for name in BUILT_FILES)]

    def is_current(self) -> bool:
        return self._stamps == list(map(file_stamp, self._watched))

    def _ingested_as(self) -> str | None:
        """The name under which `features/` has this dataset, or a merged table of it."""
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
        """Read on first use: a large table takes longer than all that Browse needs."""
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
        """The table of predictions for this dataset and task, and the report that describes it."""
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
        if self._is_edited or (self.ingested_as and unfinished(self.workspace.home)):
            self.notices.append("The data or the params have changed since these predictions. Run `dvc repro`.")
        if details.dataset.synthetic:
            self.notices.append("The data is synthetic, so the scores mean nothing.")
        systems, folds = read_scores(table, details.models, details.titles, self.labels, self.scheme)
        return systems, {} if self.origin.evaluation else folds

    def sample(self, id_: str) -> Sample:
        if id_ not in self.samples:
            raise DeadpanError(f"{self.origin.path} has no line {id_!r}. Reload the page, or run `dvc repro`.")
        return self.samples[id_]

    def opinions(self) -> Opinions:
        stamps = [(path, file_stamp(path)) for path in self.journals.files()]
        known = self._opinions
        if stamps != known[0]:
            known = self._opinions = (stamps, self.journals.opinions(self.samples))
        return known[1]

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
    def searchable(self) -> list[str]:
        texts = ([id_, line.speaker, *line.turns, *line.other_columns.values()] for id_, line in self.lines.items())
        return ["\n".join(parts).casefold() for parts in texts]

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

    def line_start_s(self, id_: str) -> float | None:
        """Where the line starts in a file that also holds its context, once the words have been aligned."""
        if self._words is None:
            return None
        words = self._words[self._words["id"] == id_]
        starts = words.loc[(words["part"] == "utterance") & (words["method"] == "ctc"), "start_s"]
        return float(starts.min()) if len(starts) else None
