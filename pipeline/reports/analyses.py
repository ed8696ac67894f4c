"""A model's analyses of its held-out samples, and the t-SNE of its representations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from models.common.plots import Finding, HeldOut, Plot
from pipeline.config.params import flatten
from pipeline.reports.document import Block, Figure
from pipeline.reports.drawing import name_panels, panels
from pipeline.reports.model_plots import MOST_POINTS, as_blocks, held_out_findings
from pipeline.reports.wording import class_title
from pipeline.schema.checkpoint import ModelInfo, RunInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.folds import target_values
from pipeline.storage.label_scale import midpoint
from pipeline.storage.results import FoldResult, shared_names

MOST_FOLDS = 5
TSNE_STEPS = 500  # for a few hundred points, more lower the divergence by under 1%
NOT_ANALYSES = {"output", "logits", "prediction", "embedding"}

Samples = Mapping[str, Sample]


def _class_masks(ids: Sequence[str], samples: Samples, dataset: Dataset) -> dict[str, np.ndarray]:
    """Says which of these samples have each class, by its title. A regression is cut in two at its midpoint."""
    labelled = [sample for sample in samples.values() if dataset.task in sample.labels]
    values = target_values(labelled, dataset)
    if not dataset.classes:
        middle = midpoint(values)
        masks = {f"{middle:g} or less": values <= middle, f"above {middle:g}": values > middle}
    else:
        rows = values if dataset.multi_label else np.eye(len(dataset.classes))[values]
        masks = {class_title(dataset.task, label): rows[:, number] == 1 for number, label in enumerate(dataset.classes)}
    labelled_ids = np.array([sample.id for sample in labelled])
    return {title: np.isin(ids, labelled_ids[mask]) for title, mask in masks.items()}


def _settings(info: ModelInfo, by_fold: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    tuned = [flatten(dict(fold)) for fold in by_fold or [{}]]
    return [{name: fold.get(f"{info.model}.{name}", value) for name, value in info.config.items()} for fold in tuned]


def _findings(
    info: ModelInfo, by_fold: Sequence[Mapping[str, Any]], results: Sequence[FoldResult], samples: Samples
) -> list[Finding]:
    names = sorted(set(shared_names([result.arrays for result in results])) - NOT_ANALYSES)
    ids = [id_ for result in results for id_ in result.ids]
    held_out = HeldOut(
        values={name: np.concatenate([result.arrays[name] for result in results]) for name in names},
        labels=_class_masks(ids, samples, info.features.dataset),
        sarcasm=np.array([samples[id_].sarcasm for id_ in ids], float),
        valence=np.array([samples[id_].valence for id_ in ids], float),
        modalities=list(info.dims.widths),
        settings=_settings(info, by_fold),
    )
    return held_out_findings(f"models.{info.model}", held_out)


def plots_for_a_study(
    info: ModelInfo, by_fold: Sequence[Mapping[str, Any]], results: Sequence[FoldResult], samples: Samples
) -> list[Plot]:
    """Returns the plots that the model wants drawn for each variant of a study."""
    return [plot for plot in _findings(info, by_fold, results, samples) if isinstance(plot, Plot) and plot.in_studies]


def _has_spread(vectors: np.ndarray) -> bool:
    """Whether the points differ enough for scikit-learn's t-SNE, which crashes the process on identical ones."""
    return len(np.unique(vectors[:MOST_POINTS], axis=0)) > 3


def embedding_map(title: str, results: Sequence[FoldResult], samples: Samples, dataset: Dataset) -> list[Figure]:
    """Plots the first seed's t-SNE. A sample with several labels is drawn as a ring for each, in different sizes."""
    first_seed = [result for result in results if result.seed == results[0].seed]
    shown = [result for result in first_seed if _has_spread(result.arrays["embedding"])][:MOST_FOLDS]
    if not shown:
        return []
    figure, axes = panels(len(shown), 2, 2.2, columns=MOST_FOLDS) if len(shown) > 1 else panels(1, 4.5, 3)
    handles = {}
    for ax, result in zip(axes, shown, strict=True):
        vectors = result.arrays["embedding"][:MOST_POINTS]
        perplexity = min(30, (len(vectors) - 1) / 3)
        points = TSNE(perplexity=perplexity, max_iter=TSNE_STEPS, random_state=0).fit_transform(vectors)
        masks = _class_masks(result.ids[:MOST_POINTS], samples, dataset)
        for number, (label, inside) in enumerate(masks.items()):
            style: dict[str, Any] = {"marker": ".", "markersize": 5}
            if dataset.multi_label:
                style = {"marker": "o", "markersize": 2 + 6 * number / len(masks), "fillstyle": "none", "alpha": 0.7}
            (handles[label],) = ax.plot(*points[inside].T, linestyle="", color=f"C{number % 10}", **style)
        ax.set(xticks=[], yticks=[])
    name_panels(axes, [f"fold {result.fold}" for result in shown])
    figure.legend(handles.values(), handles.keys(), loc="outside right center")
    caption = f"{title}: t-SNE of held-out representations. Each fold's model has its own space."
    return [Figure(caption, figure, f"{title} t-SNE")]


def analyses(info: RunInfo, results: Sequence[FoldResult], samples: Samples) -> list[Block]:
    return [
        *as_blocks(_findings(info, info.by_fold, results, samples), info.title),
        *embedding_map(info.title, results, samples, info.features.dataset),
    ]
