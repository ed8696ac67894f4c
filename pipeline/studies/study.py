"""`deadpan study`: train every arm through the fold cache, and compare each with its full model."""

from dataclasses import asdict, replace
from pathlib import Path

from pipeline.cache.entries import Cache
from pipeline.config.params import Params, flatten, parse_overrides
from pipeline.evaluation.metrics.scores import TITLES
from pipeline.evaluation.metrics.statistics import overall
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import DeadpanError
from pipeline.reports.analyses import plots_for_a_study
from pipeline.reports.document import Block, Figure, Notice, Paragraph, number, to_markdown
from pipeline.reports.model_plots import as_figure
from pipeline.reports.notices import notices
from pipeline.reports.paper import write_figure
from pipeline.reports.report_files import diffable_json
from pipeline.reports.wording import counted, interval_method, joined
from pipeline.runtime.devices import choose
from pipeline.schema.sample import column_name
from pipeline.splits.split_params import Split
from pipeline.stages.launching.sequence import scratch_features
from pipeline.storage.files import stamped, temporary_folder, write_text
from pipeline.storage.folds import for_validation, read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.studies.arms import Outcome, StudyRow, compared, train_arms
from pipeline.studies.declaration import FOLDER, FULL, expand, find, read_study
from pipeline.studies.perturbation import Perturbation, perturbed_features
from pipeline.studies.presentation import as_csv, as_latex, as_plot, as_table
from pipeline.studies.side_reports import KEY, free_name, make_record
from pipeline.training.fold_training import held_out_outputs
from pipeline.training.job import FoldJob
from pipeline.training.loader import Loader
from pipeline.training.network import Network
from pipeline.training.train_params import Train, cautions

# A study's `at_test`: the full models, trained once on clean data, and scored on damaged samples.


def _tested_on(store: Store, job: FoldJob) -> FoldResult:
    device, _ = choose(job.runtime)
    network = Network(job.info, job.workspace.root)
    network.load(Cache.of(job.workspace, "weights").get(job.key)[0])
    loader = Loader(store, network.config.views, device)
    outputs = held_out_outputs(network.to(device), loader, job.test_ids, network.settings.batch_size)
    answers: Arrays = {name: outputs[name] for name in ("output", "prediction") if name in outputs}
    return FoldResult(job.seed, job.fold, job.test_ids, answers)


def under_perturbations(
    full: list[Outcome], perturbations: dict[str, Perturbation], workspace: Workspace, on_validation: bool
) -> tuple[list[Outcome], list[str]]:
    """An outcome for each perturbation and model; and why any perturbation was skipped."""
    params = full[0].arm.params
    samples = list(full[0].samples.values())
    outcomes = []
    skipped = []
    with scratch_features(params, workspace) as clean:
        folds, dataset, split = read_folds(clean.features)
        if on_validation:
            folds = for_validation(folds)
        for name, perturbation in perturbations.items():
            if reason := perturbation.skip_reason(dataset):
                skipped.append(f"Skipped {name}: {reason}.")
                continue
            with temporary_folder(workspace.cache_folder / "scratch" / "perturbed") as folder:
                store = perturbed_features(perturbation, samples, dataset, params, clean, folder)
                for outcome in full:
                    results = [_tested_on(store, job) for job in outcome.jobs]
                    predictions = Predictions.of(results, folds, dataset, split)
                    arm = replace(outcome.arm, variant=name)
                    outcomes.append(replace(outcome, arm=arm, results=results, predictions=predictions))
    return outcomes, skipped


TRANSFER = "split.protocol=transfer"
ON_VALIDATION = (
    "These are scores on the validation parts, for choosing between variants. They flatter: the same samples picked "
    "the epoch, and the folds share some of them, which the intervals do not count."
)


def _model_figures(outcomes: list[Outcome], stem: str) -> list[Figure]:
    """The plots that each model wants drawn for every variant, like CUCI-Net's routing."""
    figures: list[Figure] = []
    for outcome in outcomes:
        if outcome.same_as_full:
            continue
        for plot in plots_for_a_study(
            outcome.info, outcome.arm.params[Train].by_fold, outcome.results, outcome.samples
        ):
            name = f"{stem}-{column_name(plot.name)}-{len(figures) + 1}"
            figure = as_figure(plot, f"{outcome.title}, {outcome.arm.variant}")
            figures.append(replace(figure, name=name, file=f"{name}.svg"))
    return figures


def _method(outcomes: list[Outcome], rows: list[StudyRow], seeds: int) -> str:
    method = interval_method(seeds, outcomes[0].predictions.sample_clusters())
    method += " p is from a paired test, with Holm's correction for the number of variants that were tested."
    if outcomes[0].info.features.dataset.task == "sarcasm" and outcomes[0].probe is None:
        method += " Each subset is one class here, and its score is that class's F1."
    if any(row.same_as_full for row in rows):
        method += " A variant that is the same as the full model changes nothing on this data, and was not trained."
    if any(row.pooled for row in rows):
        method += " Pooled: the folds differ, so all samples are compared at once."
    return method


def _reference(outcome: Outcome, resamples: int) -> list[Block]:
    if outcome.probe is None:
        return []
    scores = overall(outcome.probe, resamples)
    shown = [metric for metric in ("auc", "auc_matched", "f1_weighted", "mae") if metric in scores]
    listed = joined([f"{TITLES[metric]} {number(scores[metric].value, metric)}" for metric in shown])
    return [Paragraph(f"On the same folds, a linear probe on the line's mean vectors has {listed}.")]


def _has_title(page: Path, title: str) -> bool:
    return page.is_file() and page.read_bytes().startswith(to_markdown(title, []).encode())


def study(name: str | None, settings: list[str], on_validation: bool = False, transfer: bool = False) -> None:
    if on_validation and transfer:
        raise DeadpanError("--validation and --transfer are two ways to choose. Give one of them.")
    settings = [*settings, TRANSFER] if transfer else settings
    base, workspace = Params.load().overridden(parse_overrides(settings)), Workspace.current()
    if name is None:
        print("\n".join(f"{path.stem:18}{read_study(path).title}" for path in sorted(FOLDER.glob("*.yaml"))))
        return
    path = find(name)
    declared, stem = read_study(path), f"{path.stem}-validation" if on_validation else path.stem
    transfer = base[Split].protocol == "transfer"
    stem += "-transfer" if transfer else ""
    arms, skipped = expand(declared, base, path)
    if transfer and (other := next((arm for arm in arms if arm.params[Split].protocol != "transfer"), None)):
        raise DeadpanError(f"{path}, variant {other.variant!r} sets split.protocol. Leave --transfer away for it.")
    outcomes, trained = train_arms(
        arms, workspace, on_validation, keep_weights=bool(declared.at_test), with_probe=transfer
    )
    perturbed: list[Outcome] = []
    if declared.at_test:
        pass

        full = [outcome for outcome in outcomes if outcome.arm.variant == FULL]
        perturbed, reasons = under_perturbations(full, declared.at_test, workspace, on_validation)
        skipped += reasons
    rows = compared(outcomes + perturbed, base[Report].resamples, by_auc=transfer)

    seeds = base[Train].seeds
    dataset = outcomes[0].info.features.dataset
    encoders = outcomes[0].info.features.encoders
    title = f"{declared.title}: {dataset.task} on {dataset.name}"
    if on_validation:
        title += ", validation parts"
    if dataset.synthetic:
        title += " (synthetic)"
    about = (
        f"Modalities: {', '.join(dataset.modalities)}. Protocol: {outcomes[0].split.protocol}. "
        f"{counted(len(seeds), 'seed')}. Overrides: {', '.join(settings) or 'nothing'}. "
        f"Data: {dataset.fingerprint}. Encoders: {', '.join(encoder.name for encoder in encoders.values())}."
    )
    if declared.candidates:
        choices = "; ".join(", ".join(f"{k}={v}" for k, v in flatten(c).items()) for c in declared.candidates)
        about += f" Each fold of each model keeps the best on its validation part of: {choices}."
    warnings = [ON_VALIDATION] if on_validation else []
    for outcome in outcomes:
        warnings += [*outcome.split.notes, *cautions(outcome.arm.model, outcome.arm.params)]
    command = ["study", str(path), *(["--validation"] if on_validation else [])]
    record = make_record(command, __name__, base, sorted({arm.model for arm in arms}), dataset, settings)
    folder = workspace.reports / "studies"
    stem = free_name(folder, stem, dataset.name, record, lambda name: _has_title(folder / f"{name}.md", title))
    figures = [as_plot(title, rows, stem), *_model_figures(outcomes, stem)]
    blocks: list[Block] = [
        *notices(dataset, encoders),
        *map(Notice, dict.fromkeys(warnings)),
        Paragraph(about),
        as_table(rows, on_validation),
        Paragraph(_method(outcomes, rows, len(seeds))),
        *_reference(outcomes[0], base[Report].resamples),
        *map(Paragraph, skipped),
    ]
    for figure in figures:
        write_text(folder / figure.file, figure.svg)
        write_figure(folder, figure.name, figure)
    caveats = [*(notice.text for notice in notices(dataset, encoders)), *([ON_VALIDATION] if on_validation else [])]
    write_text(folder / f"{stem}.tex", as_latex(title, rows, caveats, stem))
    write_text(folder / f"{stem}.csv", as_csv(rows))
    write_text(folder / f"{stem}.md", to_markdown(title, [*blocks, *figures]))
    write_text(folder / f"{stem}.json", diffable_json(stamped({KEY: asdict(record)}), 2))
    print(to_markdown(title, blocks))
    print(f"Trained {trained} folds; the rest were cached. Wrote reports/studies/{stem}.md, .csv, .tex and figures.")
