"""`deadpan study`: train every arm through the fold cache, and compare each with its reference."""

from dataclasses import replace
from pathlib import Path

import pipeline
from pipeline.cache.entries import Cache
from pipeline.config.params import Params, flatten, parse_overrides
from pipeline.evaluation.assessment import AUCS
from pipeline.evaluation.metrics.scores import TITLES, headline
from pipeline.evaluation.metrics.statistics import over_seeds
from pipeline.evaluation.predictions import Predictions, to_csv
from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.code import code_of
from pipeline.provenance.receipts import EXTRACTION
from pipeline.reports.analyses import plots_for_a_study
from pipeline.reports.document import Block, Figure, Notice, Paragraph, Table, number, to_markdown
from pipeline.reports.figures import score_plot
from pipeline.reports.model_plots import as_figure
from pipeline.reports.notices import notices
from pipeline.reports.paper import figure_files, table_files, write_files
from pipeline.reports.references import cited_names
from pipeline.reports.report_files import diffable_json
from pipeline.reports.results_table import as_latex, as_table, study_table
from pipeline.reports.wording import counted, interval_method, joined
from pipeline.runtime.devices import choose
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_data import StudyData
from pipeline.schema.sample import column_name
from pipeline.splits.split_params import Split
from pipeline.stages.launching.sequence import scratch_features
from pipeline.stages.launching.stamps import stage_roots
from pipeline.storage.files import stamped, temporary_folder, write_text
from pipeline.storage.folds import for_validation, read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.studies.arms import Outcome, compared, train_arms
from pipeline.studies.declaration import FOLDER, FULL, Study, expand, find, read_study
from pipeline.studies.perturbation import Perturbation, perturbed_features
from pipeline.studies.side_reports import KEY, free_name, made_with
from pipeline.training.fold_training import held_out_outputs
from pipeline.training.job import FoldJob, fine_tunes, training_code
from pipeline.training.loader import Loader
from pipeline.training.network import Network
from pipeline.training.train_params import Train, cautions

TRANSFER = "split.protocol=transfer"
ON_VALIDATION = (
    "These are scores on the validation parts, for choosing between variants. They flatter: the same samples picked "
    "the epoch, and the folds share some of them, which the intervals do not count."
)


def _tested_on(store: Store, job: FoldJob) -> FoldResult:
    device, _ = choose(job.runtime)
    network = Network(job.info, job.workspace.root)
    network.load(Cache.of(job.workspace, "weights").get(job.key)[0])
    loader = Loader(store, network.config.views, device)
    outputs = held_out_outputs(network.to(device), loader, job.test_ids, network.settings.batch_size)
    answers: Arrays = {name: outputs[name] for name in ("output", "prediction") if name in outputs}
    return FoldResult(job.seed, job.fold, job.test_ids, answers)


def under_perturbations(
    trained: list[Outcome], perturbations: dict[str, Perturbation], workspace: Workspace, on_validation: bool
) -> tuple[list[Outcome], list[str]]:
    """Scores the full models on damaged test samples. Returns the outcomes, and a sentence for each one skipped."""
    full = [outcome for outcome in trained if outcome.arm.variant == FULL and not outcome.arm.is_baseline]
    skipped = [
        f"Skipped at_test ({outcome.arm.model}): only networks are tested on damaged samples."
        for outcome in trained
        if perturbations and outcome.arm.variant == FULL and outcome.arm.is_baseline
    ]
    if not (full and perturbations):
        return [], skipped
    params = full[0].arm.params
    samples = list(full[0].samples.values())
    outcomes = []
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
                    predictions = Predictions.of(results, folds, dataset, split).of_model(outcome.jobs[0].info)
                    arm = replace(outcome.arm, variant=name)
                    outcomes.append(replace(outcome, arm=arm, results=results, predictions=predictions))
    return outcomes, skipped


def _model_figures(outcomes: list[Outcome], stem: str) -> list[Figure]:
    """Draws the plots that each model wants for every variant, like CUCI-Net's routing."""
    figures: list[Figure] = []
    for outcome in outcomes:
        if outcome.same_as_full or outcome.arm.is_baseline:
            continue
        by_fold = outcome.arm.params[Train].by_fold
        for plot in plots_for_a_study(outcome.jobs[0].info, by_fold, outcome.results, outcome.samples):
            figure = as_figure(plot, f"{outcome.title}, {outcome.arm.variant}")
            figures.append(replace(figure, name=f"{stem}-{column_name(plot.name)}-{len(figures) + 1}"))
    return figures


def _metric(declared: Study, outcomes: list[Outcome], transfer: bool, path: Path) -> str:
    """Returns the metric that the table leads with."""
    known = dict.fromkeys(metric for outcome in outcomes for metric in over_seeds(outcome.predictions))
    if declared.metric and declared.metric not in known:
        raise DeadpanError(f"{path}: no row has the metric {declared.metric}. Choose from {', '.join(known)}.")
    default = "auc" if transfer and "auc" in known else headline(outcomes[0].predictions.class_count)
    return declared.metric or default


def _caveats(outcomes: list[Outcome], on_validation: bool) -> list[str]:
    texts = [ON_VALIDATION] if on_validation else []
    for outcome in outcomes:
        texts += [notice.text for notice in notices(outcome.features.dataset, outcome.features.encoders)]
        texts += outcome.split.notes
        if corpus := outcome.predictions.pretrained_on:
            texts.append(f"{outcome.title} ({outcome.arm.variant}) was pre-trained on {corpus}.")
        if not outcome.arm.is_baseline:
            texts += cautions(outcome.arm.model, outcome.arm.params)
    return list(dict.fromkeys(texts))


def _stage_code(outcomes: list[Outcome]) -> dict[str, Provenance]:
    """Returns the code that the pipeline's stages would run for these rows, so that a paper can compare the two."""
    code = {stage: code_of(*stage_roots(stage)) for stage in EXTRACTION}
    for arm in (outcome.arm for outcome in outcomes):
        if arm.is_baseline:
            code["baselines"] = code_of(*stage_roots("baselines"))
        else:
            training = training_code(arm.model, fine_tunes(arm.model, arm.params), *stage_roots("train"))
            code.setdefault(f"train@{arm.model}", training)
    return {stage: Provenance(code=used.files, release=pipeline.__version__) for stage, used in code.items()}


def _study_data(
    declared: Study, outcomes: list[Outcome], metric: str, resamples: int, on_validation: bool
) -> StudyData:
    dataset = outcomes[0].features.dataset
    title = f"{declared.title}: {dataset.task} on {dataset.name}"
    if on_validation:
        title += ", validation parts"
    if dataset.synthetic:
        title += " (synthetic)"
    reference = declared.reference or FULL
    rows, samples = compared(outcomes, reference, metric, resamples)
    in_words = {row.system: row.title for row in rows} | {row.variant: f"“{row.variant}”" for row in rows}
    cites = []
    for outcome in outcomes:
        used = outcome.features
        cites += cited_names([outcome.arm.model], used.encoders, used.dataset, [outcome.predictions.pretrained_on])
    return StudyData(
        title=title,
        metric=metric,
        reference=f"the {FULL}" if reference == FULL else in_words[reference],
        resamples=resamples,
        caveats=_caveats(outcomes, on_validation),
        cites=list(dict.fromkeys(cites)),
        code=_stage_code(outcomes),
        rows=rows,
        samples=samples,
    )


def _about(declared: Study, first: Outcome, settings: list[str]) -> Paragraph:
    dataset = first.features.dataset
    encoders = ", ".join(encoder.name for encoder in first.features.encoders.values())
    text = (
        f"Modalities: {', '.join(dataset.modalities)}. Protocol: {first.split.protocol}. "
        f"{counted(len(first.arm.params[Train].seeds), 'seed')}. Overrides: {', '.join(settings) or 'nothing'}. "
        f"Data: {dataset.fingerprint}. Encoders: {encoders}."
    )
    if declared.candidates:
        choices = [[f"{name}={value}" for name, value in flatten(choice).items()] for choice in declared.candidates]
        listed = "; ".join(map(", ".join, choices))
        text += f" Each fold of each model keeps the best on its validation part of: {listed}."
    return Paragraph(text)


def _scores_shown(data: StudyData, on_validation: bool) -> Table:
    others = ["f1_macro", "auc_matched", "sarcastic", "non_sarcastic"]
    if data.metric in AUCS:
        others = [*AUCS, "f1_weighted"]
    if on_validation:
        others = ["valid_loss", *AUCS]
    table = study_table(data, [data.metric, *others])
    return as_table(table, [column for column in table.columns if column.metric in (data.metric, "auc_matched")])


def _method(data: StudyData, outcomes: list[Outcome], shown: Table) -> Paragraph:
    seeds = max((len(outcome.predictions.seeds) for outcome in outcomes), default=1)
    method = interval_method(seeds, data.samples[0])
    method += " Each p is from a paired test, with Holm's correction for the number of rows that were tested."
    if outcomes[0].features.dataset.task == "sarcasm" and TITLES["sarcastic"] in shown.header:
        method += " Each subset is one class, and its score is that class's F1."
    if any(outcome.same_as_full for outcome in outcomes):
        method += " A variant that is the same as the full model changes nothing on this data, and was not trained."
    if any(row.remark == "pooled" for row in data.rows):
        method += " Pooled: the folds differ, so all samples are compared at once."
    return Paragraph(method)


def _probe_sentence(probe: Outcome) -> Paragraph:
    scores = over_seeds(probe.predictions)
    shown = [metric for metric in (*AUCS, "f1_weighted", "mae") if metric in scores]
    listed = joined([f"{TITLES[metric]} {number(scores[metric].mean, metric)}" for metric in shown])
    return Paragraph(f"On the same folds, a linear probe on the line's mean vectors has {listed}.")


def _files(stem: str, data: StudyData, outcomes: list[Outcome], figures: list[Figure]) -> dict[str, bytes]:
    """Returns a study's files that git ignores: its table in other formats, its predictions and its figures."""
    table = study_table(data, [data.metric, "f1_macro", *AUCS])
    files = table_files(stem, table, as_latex(table, f"{data.title}.", f"tab:study-{stem}"))
    systems = {f"{outcome.arm.model}: {outcome.arm.variant}": outcome.predictions for outcome in outcomes}
    files[f"{stem}.predictions.csv"] = to_csv(systems).encode()
    for figure in figures:
        files |= {f"{figure.name}.svg": figure.svg.encode()} | figure_files(figure.name, figure)
    return files


def _plot(data: StudyData, stem: str) -> Figure:
    drawing = score_plot(study_table(data, [data.metric]))
    drawing.suptitle(data.title, wrap=True)
    drawing.set_figheight(drawing.get_figheight() + 0.3)
    return Figure("The scores with their 95% intervals", drawing, stem)


def study(name: str | None, settings: list[str], on_validation: bool = False, transfer: bool = False) -> None:
    """Runs the study `name` and writes its files into `reports/studies/`. Without a name, lists the studies."""
    if name is None:
        print("\n".join(f"{path.stem:18}{read_study(path).title}" for path in sorted(FOLDER.glob("*.yaml"))))
        return
    if on_validation and transfer:
        raise DeadpanError("--validation and --transfer are two ways to choose. Give one of them.")
    settings = [*settings, TRANSFER] if transfer else settings
    base = Params.load().overridden(parse_overrides(settings))
    workspace = Workspace.current()
    path = find(name)
    declared = read_study(path)
    arms, skipped = expand(declared, base, path)
    transfer = base[Split].protocol == "transfer"
    if transfer and (other := next((arm for arm in arms if arm.params[Split].protocol != "transfer"), None)):
        raise DeadpanError(f"{path}, variant {other.variant!r} sets split.protocol. Leave --transfer away for it.")

    probes = [replace(arms[0], model="probe_all")] if transfer else []
    outcomes, trained = train_arms([*arms, *probes], workspace, on_validation, keep_weights=bool(declared.at_test))
    probe_sentences = [_probe_sentence(outcomes.pop()) for _ in probes]
    perturbed, reasons = under_perturbations(outcomes, declared.at_test, workspace, on_validation)
    in_table = [*outcomes, *perturbed]
    metric = _metric(declared, in_table, transfer, path)
    data = _study_data(declared, in_table, metric, base[Report].resamples, on_validation)

    dataset = outcomes[0].features.dataset
    command = ["study", str(path), *(["--validation"] if on_validation else [])]
    networks = sorted({arm.model for arm in arms if not arm.is_baseline})
    record = made_with(command, __name__, base, networks, dataset, settings)
    folder = workspace.reports / "studies"
    stem = path.stem
    if on_validation:
        stem += "-validation"
    if transfer:
        stem += "-transfer"
    stem = free_name(folder, stem, dataset.name, record)

    shown = _scores_shown(data, on_validation)
    blocks: list[Block] = [*map(Notice, data.caveats), _about(declared, outcomes[0], settings), shown]
    blocks += [_method(data, in_table, shown), *probe_sentences, *map(Paragraph, [*skipped, *reasons])]
    figures = [_plot(data, stem), *_model_figures(outcomes, stem)]
    listed = " ".join(f"{figure.caption.rstrip('.')} ({figure.name}.svg)." for figure in figures)
    write_files(folder, _files(stem, data, in_table, figures))
    write_text(folder / f"{stem}.md", to_markdown(data.title, [*blocks, Paragraph(f"Figures, not in git: {listed}")]))
    write_text(folder / f"{stem}.json", diffable_json(stamped({KEY: record.model_dump(), "study": data.as_json()}), 4))
    print(to_markdown(data.title, blocks))
    print(f"Trained {trained} folds; the rest were cached. Wrote reports/studies/{stem}.md, .csv, .tex and figures.")
