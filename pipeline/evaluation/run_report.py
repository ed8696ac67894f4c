"""The record of a run: its scores, the audit of its data, and what it was made with."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import pipeline
from pipeline.config.params import flatten
from pipeline.evaluation.assessment import assess
from pipeline.evaluation.audit.data_problems import audit
from pipeline.evaluation.report_params import Report
from pipeline.evaluation.run_results import RunResults
from pipeline.extraction.language_fit import language_warnings
from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.report_data import ReportData, ReportedDataset, SplitSummary
from pipeline.storage.feature_descriptions import read_feature_info
from pipeline.storage.files import digest
from pipeline.storage.store import Store

DATA_PARAMS = (
    "name",
    "format",
    "task",
    "modalities",
    "on_bad_clip",
    "valence",
    "folds_from",
    "also_train",
    "leave_out",
)
LIBRARIES = ("torch", "torchaudio", "transformers", "ultralytics", "open_clip_torch", "av", "numpy", "scikit-learn")


def _params_used(run: RunResults, features: FeatureInfo, report: Report) -> dict[str, Any]:
    """As the stages recorded them, which `params.yaml` may no longer say."""
    first = next(iter(run.models.values())).info
    data = {name: getattr(run.dataset, name) for name in DATA_PARAMS}
    data |= {f"{modality}_features": folder for modality, folder in run.dataset.given.items()}
    return flatten(
        {
            "data": data,
            **features.params,
            "split": run.split.params,
            "models": list(run.models),
            "model": {"layers": first.dims.layers},
            "train": first.train | {"seeds": first.seeds, "by_fold": first.by_fold},
            "runtime": first.runtime,
            **{name: model.info.config for name, model in run.models.items()},
            "baselines.language_model": run.language_model,
            "report": report.model_dump(),
        }
    )


def _split_summary(run: RunResults) -> SplitSummary:
    ids = [[[sample.id for sample in part] for part in (fold.train, fold.valid, fold.test)] for fold in run.folds]
    clusters = next(iter(run.models.values())).predictions.sample_clusters()
    return SplitSummary(
        protocol=run.split.protocol,
        fingerprint=digest(ids)[:16],
        supplied=run.split.supplied,
        shared=run.split.shared,
        unused=run.split.unused,
        joined=run.split.joined,
        shows=run.split.shows,
        **dict(clusters),
    )


def _cautions(run: RunResults, features: FeatureInfo) -> list[str]:
    of_models = [text for model in run.models.values() for text in model.info.cautions]
    encoders = {param: encoder.name for param, encoder in features.encoders.items()}
    of_languages = language_warnings(list(run.samples.values()), encoders, run.workspace.root)
    return list(dict.fromkeys([*run.split.notes, *of_models, *of_languages]))


def _parameter_counts(run: RunResults) -> dict[str, int]:
    """Without the models that were trained before parameters were counted."""
    counts = {name: max(result.log.parameters or 0 for result in model.results) for name, model in run.models.items()}
    return {name: count for name, count in counts.items() if count}


def report_data(run: RunResults, report: Report) -> ReportData:
    titles = {name: model.title for name, model in run.models.items()}
    assessment = assess(run.model_predictions, titles, run.baselines, run.samples, report)
    features = read_feature_info(Store(run.workspace.features / "aligned"))
    dataset = asdict(run.dataset)
    del dataset["bad_clips"]  # the audit lists them
    return ReportData(
        **dict(assessment),
        dataset=ReportedDataset.model_validate(dataset),
        split=_split_summary(run),
        cautions=_cautions(run, features),
        audit=audit(run.workspace.features, run.folds, report, assessment),
        encoders=features.encoders,
        trained_in=sorted({result.log.computed_in for model in run.models.values() for result in model.results}),
        parameters=_parameter_counts(run),
        libraries={"deadpan": pipeline.__version__} | {name: version(name) for name in LIBRARIES},
        params=_params_used(run, features, report),
    )
