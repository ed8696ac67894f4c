"""Which properties of a sample predict its label, though they say nothing of what is meant. N samples, C classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.schema.report_data import HarmlessProperty, PropertyGroup, PropertyKind, Shortcut, ShortcutAudit
from pipeline.schema.sample import Label, Sample
from pipeline.storage.manifest import FORMAT_FIELDS

FALSE_POSITIVES = 0.01  # at most this share of datasets without any link get a warning
LEAST_EXPLAINED = 0.02  # of the label's variance; on a large dataset, weaker links are certain and harmless
PERMUTATIONS = 5000
VALUES_KEPT = 12
UNITS = {"sample_rate": " Hz", "frame_rate": " fps", "channels": " ch"}


@dataclass(frozen=True)
class Property:
    kind: PropertyKind
    name: str
    values: list[str | None]  # of each sample; None leaves it out
    combined: bool = False  # all fields of a file format at once


def _format_properties(formats: Sequence[Mapping[str, object] | None], whose: str) -> list[Property]:
    def shown(format_: Mapping[str, object], field: str) -> str:
        return "none" if format_[field] is None else f"{format_[field]}{UNITS.get(field, '')}"

    fields = {field: [shown(clip, field) if clip else None for clip in formats] for field in FORMAT_FIELDS}
    varied = {field: values for field, values in fields.items() if len(set(values) - {None}) > 1}
    found = [Property("format", whose + field.replace("_", " "), values) for field, values in varied.items()]
    if len(varied) > 1:
        whole = [", ".join(shown(clip, field) for field in varied) if clip else None for clip in formats]
        found.append(Property("format", f"{whose}format as a whole", whole, combined=True))
    presence: list[str | None] = ["a clip" if clip else "no usable clip" for clip in formats]
    return [*found, Property("format", f"{whose or 'clip '}presence", presence)]


def _quarters(sizes: Sequence[float | None], unit: str) -> list[str | None]:
    known = np.array([size for size in sizes if size is not None])
    if not len(known):
        return [None] * len(sizes)
    edges = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    if edges[0] == known.max():  # most samples have the largest size
        edges = known[known < known.max()].max(initial=0, keepdims=True)
    bins = np.searchsorted(edges, known)
    spans = {number: (known[bins == number].min(), known[bins == number].max()) for number in np.unique(bins)}
    names = {n: f"{low:g} {unit}" if low == high else f"{low:g} to {high:g} {unit}" for n, (low, high) in spans.items()}
    return [None if size is None else names[np.searchsorted(edges, size)] for size in sizes]


def _names(names: list[str]) -> list[str | None]:
    """Gives names that differ only in letter case the spelling of the first."""
    spelling: dict[str, str] = {}
    return [spelling.setdefault(name.casefold(), name or "unknown") for name in names]


def _presence(name: str, found: Iterable[bool | None]) -> Property:
    words = {True: "present", False: "missing", None: None}
    return Property("missing", name, [words[is_there] for is_there in found])


def _has_context(sample: Sample) -> bool:
    return sample.context not in ([], [sample.utterance])


def _name_properties(samples: Sequence[Sample]) -> list[Property]:
    named = (all(sample.context_speakers or [""]) if _has_context(sample) else None for sample in samples)
    return [
        _presence("speaker name", (bool(sample.speaker) for sample in samples)),
        _presence("context speaker name", named),
    ]


def properties(samples: Sequence[Sample]) -> list[Property]:
    return [
        *_format_properties([sample.clip_format for sample in samples], ""),
        *_format_properties([sample.context_clip_format for sample in samples], "context clip "),
        Property("speaker", "speaker", _names([sample.speaker for sample in samples])),
        Property("show", "show", _names([sample.show for sample in samples])),
        Property("length", "number of words", _quarters([len(s.utterance.split()) for s in samples], "words")),
        Property("length", "duration", _quarters([sample.clip_s for sample in samples], "s")),
        *_name_properties(samples),
        _presence("context", map(_has_context, samples)),
        _presence("valence", (sample.valence is not None for sample in samples)),
    ]


@dataclass(frozen=True)
class Targets:
    values: np.ndarray  # N class numbers or values, or N C zeros and ones for several labels a sample
    classes: list[Label]  # empty for a regression

    @staticmethod
    def of(labels: list[Any]) -> "Targets":
        if any(isinstance(label, list) for label in labels):
            classes = sorted({name for label in labels for name in label})
            return Targets(np.array([[name in label for name in classes] for label in labels], int), classes)
        values = np.array(labels)
        if values.dtype.kind == "f":
            return Targets(values, [])
        names, numbers = np.unique(values, return_inverse=True)
        return Targets(numbers, names.tolist())


def _sums(groups: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns each group's count of each class (groups x C), or its sum of a regression's labels (groups x 1)."""
    if labels.ndim == 2:
        return np.stack([np.bincount(groups, column) for column in labels.T], 1)
    if not classes:
        return np.bincount(groups, labels)[:, None]
    return np.bincount(groups * classes + labels, minlength=(groups.max() + 1) * classes).reshape(-1, classes)


def _test(groups: np.ndarray, labels: np.ndarray, classes: int) -> tuple[float, float]:
    """Returns the percentage of the labels' variance that the groups explain (adjusted R²), and a permutation p."""
    sizes = np.bincount(groups)
    count = len(labels)

    def fit(of: np.ndarray) -> float:
        return float((np.square(_sums(groups, of, classes)).sum(1) / sizes).sum())

    perfect = count if classes and labels.ndim == 1 else np.square(labels).sum()
    blind = np.square(_sums(0 * groups, labels, classes)).sum() / count
    observed = fit(labels)
    explained = 1 - (perfect - observed) / (count - len(sizes)) / ((perfect - blind) / (count - 1))
    p = 1.0
    if explained >= LEAST_EXPLAINED:
        rng = np.random.default_rng(0)
        as_good = sum(fit(rng.permutation(labels)) >= observed * (1 - 1e-12) for _ in range(PERMUTATIONS))
        p = (1 + as_good) / (1 + PERMUTATIONS)
    return round(100 * max(explained, 0.0), 1), p


@dataclass(frozen=True)
class Measured:
    """A property on the samples that have it."""

    source: Property
    names: np.ndarray  # of its values
    groups: np.ndarray  # N, positions in `names`
    labels: np.ndarray
    explained: float
    p: float


def _measure(source: Property, targets: Targets) -> Measured | None:
    """Tests a property. Returns None where it or the label does not vary, or no two samples share a value."""
    known = np.array([value is not None for value in source.values], bool)
    names, groups = np.unique([value for value in source.values if value is not None], return_inverse=True)
    labels = targets.values[known]
    if not 1 < len(names) < len(labels) or (labels == labels[0]).all():
        return None
    explained, p = _test(groups, labels, len(targets.classes))
    return Measured(source, names, groups, labels, explained, p)


def _as_shortcut(measured: Measured, classes: list[Label], p_holm: float) -> Shortcut:
    """Describes a link by the class that the groups differ most in, in the extreme groups and the largest ones."""
    sizes = np.bincount(measured.groups)
    sums = _sums(measured.groups, measured.labels, len(classes))
    means = sums / sizes[:, None]
    mean = sums.sum(0) / len(measured.labels)
    surprise = (means - mean) * np.sqrt(sizes)[:, None]
    is_binary = len(classes) == 2 and measured.labels.ndim == 1
    column = 1 if is_binary else int(np.square(surprise).sum(0).argmax())
    high = int(surprise[:, column].argmax())
    low = int(surprise[:, column].argmin())
    kept = list(dict.fromkeys([high, low, *np.argsort(-sizes, kind="stable").tolist()]))[:VALUES_KEPT]
    groups = {
        number: PropertyGroup(
            value=str(measured.names[number]), n=int(sizes[number]), mean=round(float(means[number, column]), 4)
        )
        for number in kept
    }
    return Shortcut(
        kind=measured.source.kind,
        name=measured.source.name,
        values=len(measured.names),
        explained=measured.explained,
        linked=True,
        combined=measured.source.combined,
        p_holm=p_holm,
        label=classes[column] if classes else None,
        mean=round(float(mean[column]), 4),
        high=groups[high],
        low=groups[low],
        groups=sorted(groups.values(), key=lambda group: -group.mean),
    )


def _as_harmless(measured: Measured) -> HarmlessProperty:
    source = measured.source
    return HarmlessProperty(
        kind=source.kind, name=source.name, values=len(measured.names), explained=measured.explained, linked=False
    )


def find_shortcuts(
    samples: Sequence[Sample], task: str, of: Callable[[Sequence[Sample]], list[Property]] = properties
) -> list[Shortcut | HarmlessProperty]:
    """Tests each property that varies among the labelled samples for a link to the label."""
    samples = [sample for sample in samples if task in sample.labels]
    targets = Targets.of([sample.labels[task] for sample in samples])
    tested = [measured for source in of(samples) if (measured := _measure(source, targets))]
    return [
        _as_shortcut(measured, targets.classes, p_holm) if p_holm < FALSE_POSITIVES else _as_harmless(measured)
        for measured, p_holm in zip(tested, holm([measured.p for measured in tested]), strict=True)
    ]


def shortcut_audit(samples: Sequence[Sample], task: str) -> ShortcutAudit:
    labelled = sum(task in sample.labels for sample in samples)
    return ShortcutAudit(samples=labelled, unlabelled=len(samples) - labelled, shortcuts=find_shortcuts(samples, task))


def missing_names_predict_the_label(samples: Sequence[Sample], task: str) -> bool:
    """Whether absent names give the label away, so that PC-MNet could read it from its same-speaker edges."""
    return any(test.linked for test in find_shortcuts(samples, task, _name_properties))
