"""`deadpan evaluate`"""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from pipeline.config.params import Params
from pipeline.datasets import read_dataset
from pipeline.datasets.reading import Reading
from pipeline.evaluation.assessment import assess, headline_metrics
from pipeline.evaluation.predictions import Predictions, to_csv
from pipeline.evaluation.report_params import Report
from pipeline.evaluation.shortcuts import find_shortcuts
from pipeline.inference import transfer
from pipeline.inference.overlap import already_seen
from pipeline.inference.predictor import Predictor
from pipeline.reports import score_tables
from pipeline.reports.document import Block, Notice, Paragraph, Table, diffable_json, to_markdown
from pipeline.reports.findings import verdict_blocks
from pipeline.reports.notices import notices
from pipeline.reports.paper import write_results
from pipeline.reports.shortcut_warnings import sentence, strongest_links
from pipeline.reports.wording import counted
from pipeline.runtime.errors import DeadpanError, listing, shortened, warn
from pipeline.storage.files import Json, stamped, write_text
from pipeline.storage.folds import Fold
from pipeline.storage.manifest import Sample
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store

NAMED_IN_THE_WARNING = 10


def _unseen(samples: list[Sample], folds: list[Fold], path: Path) -> tuple[list[Sample], list[list[str]]]:
    """The samples to score; and for each other one, its id, the training sample's and what they share."""
    seen = already_seen(samples, (sample for fold in folds for sample in (*fold.train, *fold.valid)))
    if len(seen) == len(samples):
        raise DeadpanError(
            f"the models were trained on all {len(samples)} samples of {path}. Name another dataset; "
            "reports/summary.md has the scores on this one."
        )
    if seen:
        lines = [f"{id_} shares {what} with {old}" for id_, (old, what) in seen.items()]
        heading = f"the models were trained on {counted(len(seen), 'sample')} of {path}, left out here:"
        warn(listing(heading, shortened(lines, NAMED_IN_THE_WARNING)))
    return [sample for sample in samples if sample.id not in seen], [[id_, *why] for id_, why in seen.items()]


def _blocks(details: Json) -> list[Block]:
    dataset, links, left_out = details["dataset"], details["audit"]["shortcuts"], details["left_out"]
    about = (
        f"{counted(details['audit']['samples'], 'sample')} scored, and {len(left_out):,} left out because the models "
        f"were trained on them. Modalities: {', '.join(dataset['modalities'])}. Each seed's folds answer together, and "
        f"so do the baselines, which were fitted on the same parts of {details['trained_on']}."
    )
    *results, _each_fold = score_tables.results(details)
    return [
        *notices(dataset, details["encoders"]),
        Paragraph(about),
        *verdict_blocks(details),
        *(Notice(sentence(link, links, dataset["task"])) for link in strongest_links(links)),
        *results,
    ]


def evaluate(path: Path, format_: str, reading: Reading, models: Sequence[str] | None, as_json: bool) -> None:
    predictor = Predictor(models=models)
    predictor.require_encoders()
    workspace, folds = predictor.workspace, transfer.training_folds(predictor)
    report = Params.load()[Report].model_copy(update={"by": []})
    corpus, _ = read_dataset(path, format_, predictor.dataset.task, "none", reading)
    for note in corpus.notes:
        warn(note)
    folder = (path.parent if path.is_file() else path).resolve()
    transfer.check_labels(corpus.samples, predictor, path)
    transfer.attach_media(corpus.samples, predictor, folder)
    samples, left_out = _unseen(corpus.samples, folds, path)

    dataset = replace(predictor.dataset, name=str(folder), on_bad_clip="mask", released=False)
    with predictor.features_of(samples, dataset, workspace.cache_folder) as scratch:
        store, ids = Store(scratch.features / "aligned"), [sample.id for sample in samples]
        by_model = {name: transfer.model_results(model, store, ids) for name, model in predictor.ensembles.items()}
        by_baseline = transfer.baseline_results(predictor, folds, store, samples)

    def scored(results: list[FoldResult]) -> Predictions:
        return Predictions.of(results, [Fold([], [], samples)], dataset, {"speakers_held_out": False})

    trained = {name: scored(results) for name, results in by_model.items()}
    baselines = {name: replace(scored(results), trained=False) for name, results in by_baseline.items()}
    name = path.stem if path.is_file() else folder.name
    details = {
        "dataset": {key: asdict(dataset)[key] for key in ("task", "classes", "modalities")}
        | {"name": name, "synthetic": dataset.synthetic or corpus.synthetic},
        "trained_on": predictor.dataset.name,
        "left_out": left_out,
        "models": {own: model.description["title"] for own, model in predictor.ensembles.items()},
        **assess(trained, baselines, {sample.id: sample for sample in samples}, report),
        "audit": {"samples": len(samples), "shortcuts": find_shortcuts(samples, dataset.task)},
        "split": {"test_speakers": []},
        "encoders": predictor.features["encoders"],
        "params": {"train.seeds": next(iter(trained.values())).seeds},
    }
    title, blocks = f"{dataset.task} on {name}, trained on {predictor.dataset.name}", _blocks(details)
    named = [Table(["Sample", "Training sample", "They share"], left_out, "Left out")] if left_out else []
    target = workspace.reports / "evaluations"
    write_text(target / f"{name}.md", to_markdown(title, [*blocks, *named]))
    write_text(target / f"{name}.json", diffable_json(stamped(details)) + "\n")
    write_text(target / f"{name}.csv", to_csv(trained | baselines))
    write_results(target, f"{name}-results", title, details)
    if as_json:
        print(json.dumps(headline_metrics(details)))
    else:
        print(to_markdown(title, [block for block in blocks if not getattr(block, "folded_as", "")]))
        print(f"Wrote reports/evaluations/{name}.md, .json, .csv, and {name}-results.tex, .csv.")
