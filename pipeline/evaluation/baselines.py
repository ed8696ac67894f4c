"""What can be had without a neural model, on the same folds. The shortcuts alone may see speakers and shows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from pipeline.core.manifest import Dataset, Sample
from pipeline.core.store import Store
from pipeline.core.tensors import Arrays
from pipeline.evaluation.folds import Fold, target_values

SHORTCUTS = ("majority", "speaker_only", "show_only", "length_only")
SVM_PENALTIES = (1, 10, 30)  # chosen on the validation part

Features = Callable[[list[Sample]], np.ndarray]
Baseline = Callable[[Fold, Dataset], Arrays]


def _fit_and_test(steps: list[object], features: Features, fold: Fold, dataset: Dataset) -> Arrays:
    known = fold.train + fold.valid
    labels = target_values(known, dataset)
    if len(set(labels)) == 1:
        steps = [DummyClassifier() if dataset.classes else DummyRegressor()]
    model = make_pipeline(*steps).fit(features(known), labels)
    if not dataset.classes or not hasattr(model, "predict_proba"):
        return {"prediction": model.predict(features(fold.test))}
    probabilities = np.zeros((len(fold.test), len(dataset.classes)))
    probabilities[:, model.classes_] = model.predict_proba(features(fold.test))
    return {"output": probabilities}


def _majority(fold: Fold, dataset: Dataset) -> Arrays:
    dummy = DummyClassifier() if dataset.classes else DummyRegressor(strategy="median")
    return _fit_and_test([dummy], lambda samples: np.zeros((len(samples), 1)), fold, dataset)


def _linear(encoder: Callable[[], object], value: Callable[[Sample], object], fold: Fold, dataset: Dataset) -> Arrays:
    model = LogisticRegression(max_iter=1000) if dataset.classes else LinearRegression()
    return _fit_and_test([encoder(), model], lambda samples: np.array([[value(s)] for s in samples]), fold, dataset)


def _svm(vectors: list[dict[str, np.ndarray]], fold: Fold, dataset: Dataset) -> Arrays:
    """An RBF SVM on mean utterance vectors, as in MUStARD's own paper."""

    def features(samples: list[Sample]) -> np.ndarray:
        return np.array([np.concatenate([modality[sample.id] for modality in vectors]) for sample in samples])

    def run(penalty: int, on: Fold) -> Arrays:
        return _fit_and_test([StandardScaler(), (SVC if dataset.classes else SVR)(C=penalty)], features, on, dataset)

    def validation_error(penalty: int) -> float:
        found, truth = run(penalty, Fold(fold.train, [], fold.valid)), target_values(fold.valid, dataset)
        said = found["prediction"] if "prediction" in found else found["output"].argmax(1)
        return float(np.mean(said != truth if dataset.classes else np.abs(said - truth)))

    return run(min(SVM_PENALTIES, key=validation_error), fold)


def _pooled(store: Store, modality: str) -> dict[str, np.ndarray]:
    name = f"utterance.{modality}"
    rows = ((id_, store.read(id_, [name])[name]) for id_ in store)
    return {id_: values.sum(0, dtype=np.float32) / max(len(values), 1) for id_, values in rows}


def baselines(store: Store, modalities: list[str]) -> dict[str, Baseline]:
    one_hot = partial(OneHotEncoder, handle_unknown="ignore")
    pooled = {modality: _pooled(store, modality) for modality in modalities}
    found: dict[str, Baseline] = {
        "majority": _majority,
        "speaker_only": partial(_linear, one_hot, lambda sample: sample.speaker),
        "show_only": partial(_linear, one_hot, lambda sample: sample.show),
        "length_only": partial(_linear, StandardScaler, lambda sample: np.log(len(sample.utterance.split()))),
    }
    found |= {f"svm_{modality}": partial(_svm, [vectors]) for modality, vectors in pooled.items()}
    return found | ({"svm_all": partial(_svm, list(pooled.values()))} if len(pooled) > 1 else {})
