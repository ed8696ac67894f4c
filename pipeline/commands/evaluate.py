"""Score the trained models and their baselines on another dataset, less the samples they were trained on."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import Format, From, Models, Trust, project_or_pack, with_reading_options
from pipeline.config.params import Params, with_defaults
from pipeline.datasets.data_params import Data
from pipeline.datasets.other_corpora import inherited_reading, read_other, reading_of
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Corpus
from pipeline.evaluation.assessment import headline_metrics
from pipeline.evaluation.audit import missing_names_predict_the_label
from pipeline.evaluation.baselines.on_other_data import language_model_on, tables_on
from pipeline.evaluation.predictions import Predictions, Relations, to_csv
from pipeline.evaluation.report_params import Report
from pipeline.evaluation.run_report import assess_other_dataset
from pipeline.extraction.language_fit import language_warnings
from pipeline.inference.other_dataset import (
    attach_media,
    baseline_results,
    check_labels,
    model_results,
    training_folds,
    unseen_samples,
)
from pipeline.inference.packs.opening import Pack
from pipeline.inference.predictor import Predictor
from pipeline.messages.errors import DeadpanError, warn
from pipeline.reports.document import Notice, to_markdown
from pipeline.reports.evaluation_summary import evaluation_blocks
from pipeline.reports.paper import write_results
from pipeline.reports.report_files import diffable_json
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_data import EvaluationData
from pipeline.splits.related_groups import related_ids
from pipeline.storage.files import stamped, write_text
from pipeline.storage.store import Store
from pipeline.studies.side_reports import KEY, MadeWith, free_name, made_with

EVALUATIONS = Path("reports/evaluations")
ONLY_GUESSES = Notice(
    "A pack holds no training data, so the only baselines here are guesses. To beat them says less than to beat the "
    "probes and shortcuts that its author's project can fit."
)


@dataclass(frozen=True)
class OtherDataset:
    """The dataset that is evaluated on."""

    path: Path
    format: str
    reading: Reading
    predictions: Sequence[Path]  # tables of outside systems' answers for it
    ask_server: bool

    @property
    def folder(self) -> Path:
        return (self.path.parent if self.path.is_file() else self.path).resolve()

    @property
    def name(self) -> str:
        return self.path.stem if self.path.is_file() else self.folder.name

    @property
    def options(self) -> list[str]:
        """The command-line options that name it."""
        options = self.reading.as_options()
        if self.format != "auto":
            options.append(f"--format={self.format}")
        options += [f"--predictions={table}" for table in self.predictions]
        return [*options, "--ask-server"] if self.ask_server else options

    def read_for(self, trained_on: Dataset, main: Reading) -> Corpus:
        """Reads its samples. `main` has the settings that the training data was read with."""
        corpus = read_other(self.path, main, trained_on.task, format_=self.format, given=self.reading)
        for note in corpus.notes:
            warn(note)
        check_labels(corpus.samples, trained_on, self.path)
        return corpus


def _training_reading(predictor: Predictor, params: Params) -> Reading:
    """Returns the settings that the training data was read with. Features of old releases do not record them."""
    stored = reading_of(predictor.dataset)
    if predictor.pack or params[Data].name != predictor.dataset.name:
        return stored
    return params[Data].reading.overridden(stored.stated())


def _assess(other: OtherDataset, predictor: Predictor, params: Params) -> tuple[EvaluationData, dict[str, Predictions]]:
    """Scores every system on the dataset. Returns the evaluation, and each system's predictions."""
    workspace = predictor.workspace
    cache = None if predictor.pack else workspace.cache_folder
    folds = training_folds(predictor)
    corpus = other.read_for(predictor.dataset, _training_reading(predictor, params))
    attach_media(corpus.samples, predictor.dataset, other.folder, cache)
    samples, left_out = unseen_samples(corpus.samples, predictor, folds, other.path)
    encoders = {param: encoder.name for param, encoder in predictor.features.encoders.items()}
    for warning in language_warnings(samples, encoders, workspace.root):
        warn(warning)

    # Before the long extraction, so that a wrong table fails at once.
    all_ids = [sample.id for sample in corpus.samples]
    outside = tables_on(samples, all_ids, other.predictions, predictor.dataset, predictor.ensembles)
    if not predictor.pack:
        outside |= language_model_on(
            samples, other.folder, folds[0], predictor.dataset, params, workspace, other.ask_server
        )

    dataset = replace(predictor.dataset, name=str(other.folder), on_bad_clip="mask", released=False)
    labelled = [sample for sample in samples if dataset.task in sample.labels]
    dataset.names_withheld |= missing_names_predict_the_label(labelled, dataset.task)
    with predictor.features_of(samples, dataset, cache) as scratch:
        store = Store(scratch.features / "aligned")
        ids = [sample.id for sample in samples]
        by_model = {name: model_results(model, store, ids) for name, model in predictor.ensembles.items()}
        by_baseline = baseline_results(predictor, folds, store, samples)

    tested = [Fold([], [], samples)]
    mostly_named = sum(bool(sample.speaker) for sample in labelled) > len(labelled) / 2
    relations = Relations(speakers_held_out=mostly_named, groups=related_ids(labelled))
    models = {
        name: Predictions.of(results, tested, dataset, relations).of_model(predictor.ensembles[name].info)
        for name, results in by_model.items()
    }
    others = {
        name: replace(Predictions.of(results, tested, dataset, relations), trained=False)
        for name, results in by_baseline.items()
    }
    for name, run in outside.items():
        others[name] = replace(Predictions.of(run.results, tested, dataset, relations), outside=run.system)
    evaluation = assess_other_dataset(
        models=models,
        titles={name: model.info.title for name, model in predictor.ensembles.items()},
        baselines=others,
        samples=samples,
        dataset=replace(dataset, name=other.name, synthetic=dataset.synthetic or corpus.synthetic, given={}),
        trained_on=predictor.dataset.name,
        left_out=left_out,
        encoders=predictor.features.encoders,
        report=params[Report].model_copy(update={"by": []}),
    )
    return evaluation, models | others


def _folder_and_record(other: OtherDataset, predictor: Predictor, params: Params) -> tuple[Path, MadeWith]:
    """Returns where an evaluation goes, and its record. A pack's go apart, since no edit makes them stale."""
    if not predictor.pack:
        command = ["evaluate", str(other.path), *other.options]
        return EVALUATIONS, made_with(command, __name__, params, list(predictor.ensembles), predictor.dataset)
    command = ["evaluate", str(other.path), *other.options, f"--from={predictor.pack.name}"]
    folder = re.sub(r"[^\w-]+", "_", Path(predictor.pack.name).resolve().name)
    return EVALUATIONS / folder, MadeWith(command=command, provenance=Provenance())


def evaluate(
    path: Path,
    format_: str,
    reading: Reading,
    models: Sequence[str] | None,
    as_json: bool,
    predictions: Sequence[Path] = (),
    ask_server: bool = False,
    trained: Path | Pack = Path(),
) -> None:
    """Scores the models of `trained`, a project or a pack, and writes the evaluation's files."""
    other = OtherDataset(path, format_, reading, predictions, ask_server)
    if ask_server and isinstance(trained, Pack):
        raise DeadpanError("--ask-server takes its examples from a project's data. Leave it away, or --from.")
    predictor = Predictor(trained, models)
    predictor.require_encoders()
    params = Params(with_defaults({})) if predictor.pack else Params.load()
    is_trained_on = not predictor.pack and other.folder == (predictor.workspace.raw / predictor.dataset.name).resolve()
    other = replace(
        other, reading=inherited_reading(path, reading, _training_reading(predictor, params), is_trained_on)
    )
    evaluation, systems = _assess(other, predictor, params)

    target, record = _folder_and_record(other, predictor, params)
    hint = other.folder.name if path.is_file() else other.folder.parent.name
    name = free_name(target, other.name, hint, record)
    caveats = [ONLY_GUESSES] if predictor.pack else []
    in_full = [*caveats, *evaluation_blocks(evaluation, in_full=True)]
    write_text(target / f"{name}.md", to_markdown(evaluation.title, in_full))
    write_text(target / f"{name}.json", diffable_json(stamped(evaluation.as_json() | {KEY: record.model_dump()}), 4))
    write_text(target / f"{name}.csv", to_csv(systems))
    write_results(target.absolute(), f"{name}-results", evaluation.title, evaluation)
    if as_json:
        print(json.dumps(headline_metrics(evaluation)))
    else:
        print(to_markdown(evaluation.title, [*caveats, *evaluation_blocks(evaluation)]))
        print(f"Wrote {target.as_posix()}/{name}.md, .json, .csv, and {name}-results.tex, .csv.")


@with_reading_options
def command(
    folder: Annotated[Path, Argument(help="Another dataset's folder, or its annotation file.")],
    reading: Reading,
    as_json: Annotated[bool, Option("--json", help="Print one object, like reports/metrics.json.")] = False,
    model: Models = None,
    format_: Format = "auto",
    predictions: Annotated[
        list[Path] | None, Option(help="A table of another system's answers for these samples. Repeat it.")
    ] = None,
    ask_server: Annotated[bool, Option("--ask-server", help="Send these samples to baselines.server.")] = False,
    from_: From = None,
    trust: Trust = False,
) -> None:
    evaluate(folder, format_, reading, model, as_json, predictions or (), ask_server, project_or_pack(from_, trust))
