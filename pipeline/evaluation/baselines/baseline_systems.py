"""Baselines that need no neural model. Like the models, each is fitted on a fold's training part.

Only the shortcuts see speakers, shows and file formats.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.metaestimators import available_if

from pipeline.evaluation.baselines.laughter import laugh_vectors
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.folds import corpus_weights, target_values
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays

LAUGH = "laugh_only"
CONTEXT = "probe_context"
SHORTCUTS = (
    "chance",
    "majority",
    "speaker_only",
    "show_only",
    "length_only",
    "format_only",
    "shortcuts_all",
    LAUGH,
    CONTEXT,
)
CHANCE_DRAWS = 4
SVM_PENALTIES = (1, 10, 30)  # each C is chosen on the validation part
MOST_FOR_EXACT_SVM = 2000  # training samples
KERNEL_LANDMARKS = 1000  # training samples that a larger fold's kernel is estimated from
PROBE_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1)

_METHODS = {"probe": "Linear probe", "svm": "SVM"}
_INPUTS = {"text": "text", "audio": "audio", "video": "video", "all": "all modalities"}
_TITLES = {
    "chance": "Random guess",
    "majority": "Constant guess",
    "speaker_only": "Speaker alone",
    "show_only": "Show alone",
    "length_only": "Length alone",
    "format_only": "File format alone",
    "shortcuts_all": "Four shortcuts together",
    LAUGH: "Sound outside the line",
    CONTEXT: "Context alone",
}


FEATURE_BASELINES = {
    f"{method}_{inputs}": f"{_METHODS[method]} on {_INPUTS[inputs]}" for method in _METHODS for inputs in _INPUTS
}

Vectors = dict[str, np.ndarray]  # by the sample's id
Baseline = Callable[[Fold, Dataset], list[Arrays]]  # the test samples' outputs, for each draw
Encoder = Callable[[], Any]  # makes a transformer from samples to a matrix


class EachClass(BaseEstimator):
    """One classifier for each class. Unlike scikit-learn's own, it predicts rightly where a class never varies."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, features: Any, flags: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.models_ = [
            (clone(self.estimator) if len(set(column)) > 1 else DummyClassifier()).fit(
                features, column, sample_weight=sample_weight
            )
            for column in flags.T
        ]
        return self

    def predict(self, features: Any) -> np.ndarray:
        return np.stack([model.predict(features) for model in self.models_], 1)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, features: Any) -> np.ndarray:
        return np.stack([model.predict_proba(features) @ model.classes_ for model in self.models_], 1)


def _fitted(estimator: Any, features: Any, fold: Fold, dataset: Dataset) -> Any:
    """Fits an estimator on the `features` of a fold's training part, for classes, several labels or a number."""
    labels = target_values(fold.train, dataset)
    if dataset.multi_label:
        estimator = EachClass(estimator)
    elif len(set(labels)) == 1:
        estimator = DummyClassifier() if dataset.classes else DummyRegressor()
    return estimator.fit(features, labels, sample_weight=corpus_weights(fold.train, dataset))


def _fit_and_test(encoder: Any, estimators: list[Any], fold: Fold, dataset: Dataset) -> Arrays:
    """Returns the test outputs of the estimator that is best on the validation part. `encoder` makes their input."""
    features = encoder.fit_transform(fold.train)
    fitted = [_fitted(estimator, features, fold, dataset) for estimator in estimators]
    best = fitted[0]
    if len(fitted) > 1:
        valid = encoder.transform(fold.valid)
        best = min(fitted, key=lambda model: _validation_loss(_outputs(model, valid, dataset), fold, dataset))
    return _outputs(best, encoder.transform(fold.test), dataset)


def _outputs(model: Any, features: Any, dataset: Dataset) -> Arrays:
    if not dataset.classes or not hasattr(model, "predict_proba"):
        return {"prediction": model.predict(features)}
    known = model.predict_proba(features)
    if dataset.multi_label:
        return {"output": known, "prediction": (known >= 0.5).astype(int)}
    probabilities = np.zeros((len(known), len(dataset.classes)))
    probabilities[:, model.classes_] = known
    return {"output": probabilities}


def _validation_loss(outputs: Arrays, fold: Fold, dataset: Dataset) -> float:
    labels = target_values(fold.valid, dataset)
    if not dataset.classes:
        return float(np.mean(np.abs(outputs["prediction"] - labels)))
    if "output" not in outputs:
        return float(np.mean(outputs["prediction"] != labels))
    if dataset.multi_label:
        return log_loss(labels.ravel(), outputs["output"].ravel(), labels=[0, 1])
    return log_loss(labels, outputs["output"], labels=range(len(dataset.classes)))


def _linear_model(dataset: Dataset, penalty: float = 1) -> Any:
    return LogisticRegression(C=penalty, max_iter=1000) if dataset.classes else Ridge(1 / penalty)


def _each(value: Callable[[Sample], Any]) -> FunctionTransformer:
    return FunctionTransformer(lambda samples: [value(sample) for sample in samples])


def _one_hot(categories: Callable[[Sample], dict[str, str]]) -> Any:
    return make_pipeline(_each(categories), DictVectorizer())


def _format_categories(sample: Sample) -> dict[str, str]:
    """Returns each field of a sample's formats alone, which carries over to unseen formats, and all together."""
    categories: dict[str, str] = {}
    for clip, clip_format in (("clip", sample.clip_format), ("context", sample.context_clip_format)):
        categories |= {f"{clip} {name}": str(value) for name, value in dict(clip_format or {}).items()}
    return categories | {"all": sample.formats}


def _log_lengths(sample: Sample) -> np.ndarray:
    seconds = np.nan if sample.clip_s is None else sample.clip_s + 0.1
    return np.log([len(sample.utterance.split()), seconds])


def _lengths() -> Any:
    return make_pipeline(_each(_log_lengths), SimpleImputer(keep_empty_features=True), StandardScaler())


def _chance(fold: Fold, dataset: Dataset) -> list[Arrays]:
    """Guesses from the training labels. Each sample's draws are evenly spread, so that their mean varies little."""
    labels = np.array(sorted(target_values(fold.train, dataset).tolist()))
    first_draws = np.random.default_rng(len(fold.test)).random(len(fold.test))
    quantiles = (first_draws + np.arange(CHANCE_DRAWS)[:, None] / CHANCE_DRAWS) % 1
    priors = _majority(fold, dataset)[0] if dataset.classes else {}
    return [priors | {"prediction": labels[(draw * len(labels)).astype(int)]} for draw in quantiles]


def _majority(fold: Fold, dataset: Dataset) -> list[Arrays]:
    dummy = DummyClassifier() if dataset.classes else DummyRegressor(strategy="median")
    return [_fit_and_test(_each(lambda _: [0]), [dummy], fold, dataset)]


def _shortcut(encoders: Sequence[Encoder], fold: Fold, dataset: Dataset) -> list[Arrays]:
    return [_fit_and_test(make_union(*(make() for make in encoders)), [_linear_model(dataset)], fold, dataset)]


def _standardised(inputs: list[Vectors]) -> Any:
    joined = _each(lambda sample: np.concatenate([vectors[sample.id] for vectors in inputs]))
    return make_pipeline(joined, StandardScaler())


def probe(inputs: list[Vectors], fold: Fold, dataset: Dataset) -> list[Arrays]:
    estimators = [_linear_model(dataset, penalty) for penalty in PROBE_PENALTIES]
    return [_fit_and_test(_standardised(inputs), estimators, fold, dataset)]


def _svm(inputs: list[Vectors], fold: Fold, dataset: Dataset) -> list[Arrays]:
    """Fits an RBF SVM, as in MUStARD's own paper. It gives no probabilities, even where a fold trains on one class.

    An exact SVM takes quadratic time, so a large fold gets a least-squares SVM on Nyström's estimate of the kernel.
    """
    encoder = _standardised(inputs)
    if len(fold.train) > MOST_FOR_EXACT_SVM:
        encoder = make_pipeline(encoder, Nystroem(n_components=KERNEL_LANDMARKS, random_state=0))
        kind = RidgeClassifier if dataset.classes else Ridge
        estimators = [kind(alpha=1 / penalty) for penalty in SVM_PENALTIES]
    elif dataset.classes:
        estimators = [SVC(C=penalty) for penalty in SVM_PENALTIES]
    else:
        estimators = [
            TransformedTargetRegressor(SVR(C=penalty), transformer=StandardScaler()) for penalty in SVM_PENALTIES
        ]
    outputs = _fit_and_test(encoder, estimators, fold, dataset)
    if "prediction" in outputs:
        return [{"prediction": outputs["prediction"]}]
    return [{"prediction": outputs["output"].argmax(1)}]


def _pooled(store: Store, name: str) -> Vectors:
    rows = ((id_, store.read(id_, [name])[name]) for id_ in store)
    return {id_: values.sum(0, dtype=np.float64) / max(len(values), 1) for id_, values in rows}


def shortcut_baselines() -> dict[str, Baseline]:
    encoders: dict[str, Encoder] = {
        "speaker_only": partial(_one_hot, lambda sample: {"speaker": sample.speaker.casefold()}),
        "show_only": partial(_one_hot, lambda sample: {"show": sample.show.casefold()}),
        "length_only": _lengths,
        "format_only": partial(_one_hot, _format_categories),
    }
    found: dict[str, Baseline] = {"chance": _chance, "majority": _majority}
    found |= {name: partial(_shortcut, [encoder]) for name, encoder in encoders.items()}
    return found | {"shortcuts_all": partial(_shortcut, list(encoders.values()))}


def probe_inputs(features: Path, modalities: list[str]) -> dict[str, Vectors]:
    """Returns the samples' mean vectors in each aligned stream, and under `LAUGH` the sound outside the line."""
    store = Store(features / "aligned")
    streams = [f"{view}.{modality}" for view in ("utterance", "context") for modality in modalities]
    return {name: _pooled(store, name) for name in streams} | {LAUGH: laugh_vectors(features, list(store))}


def feature_baselines(by_modality: Mapping[str, Vectors]) -> dict[str, Baseline]:
    """Returns the probes and the SVMs on the line's mean vector, in each modality and in all together."""
    inputs = {modality: [vectors] for modality, vectors in by_modality.items()}
    if len(inputs) > 1:
        inputs["all"] = list(by_modality.values())
    found: dict[str, Baseline] = {}
    for kind, baseline in (("probe", probe), ("svm", _svm)):
        found |= {f"{kind}_{name}": partial(baseline, vectors) for name, vectors in inputs.items()}
    return found


def baselines_from(inputs: Mapping[str, Vectors], dataset: Dataset, trained_on: list[str]) -> dict[str, Baseline]:
    """Returns every baseline on these `probe_inputs`. The laugh and the context need a sample `trained_on` with any."""

    def is_there(vectors: Vectors) -> bool:
        return any(vectors[id_].any() for id_ in trained_on)

    found = shortcut_baselines()
    if is_there(inputs[LAUGH]):
        found[LAUGH] = partial(probe, [inputs[LAUGH]])
    contexts = [inputs[f"context.{modality}"] for modality in dataset.modalities]
    contexts = [vectors for vectors in contexts if is_there(vectors)]
    if contexts and not dataset.pseudo_context:
        found[CONTEXT] = partial(probe, contexts)
    return found | feature_baselines({modality: inputs[f"utterance.{modality}"] for modality in dataset.modalities})


def baselines(store: Store, modalities: list[str]) -> dict[str, Baseline]:
    """Returns every baseline that can be fitted on an aligned store."""
    dataset = replace(read_aligned_info(store).dataset, modalities=modalities)
    inputs = probe_inputs(store.folder.parent, modalities)
    return baselines_from(inputs, dataset, list(store))


def results_on_folds(baseline: Baseline, folds: Sequence[Fold], dataset: Dataset) -> list[FoldResult]:
    return [
        FoldResult(draw, number, [sample.id for sample in fold.test], outputs)
        for number, fold in enumerate(folds)
        for draw, outputs in enumerate(baseline(fold, dataset))
    ]


def baseline_title(name: str) -> str:
    return (FEATURE_BASELINES | _TITLES).get(name, name)
