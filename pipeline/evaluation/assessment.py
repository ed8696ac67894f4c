"""Every number of a report, as the plain data that `reports/details.json` holds."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from pipeline.core.files import Json
from pipeline.core.manifest import Sample
from pipeline.evaluation.baselines import SHORTCUTS
from pipeline.evaluation.metrics import calibration, gain, headline
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.statistics import estimate, on_subset, paired

GROUPINGS: dict[str, Callable[[Sample], str | None]] = {
    "subset": lambda s: {1: "sarcastic", 0: "non-sarcastic"}.get(int(s.labels.get("sarcasm", -1))),
    "show": lambda s: s.show,
    "speaker": lambda s: s.speaker,
}


def _groups(system: Predictions, samples: Mapping[str, Sample]) -> Json:
    pooled, found = system.pooled(), {}
    for name, group_of in GROUPINGS.items():
        groups = np.array([group_of(samples[id_]) or "" for id_ in pooled.ids])
        largest_first = sorted(Counter(groups.tolist()).items(), key=lambda pair: (-pair[1], pair[0]))
        found[name] = {g: {"n": n} | on_subset(system, pooled, groups == g) for g, n in largest_first if g}
    return found


def _describe(system: Predictions, samples: Mapping[str, Sample], resamples: int) -> Json:
    found, pooled = estimate(system, resamples) | {"by": _groups(system, samples)}, system.pooled()
    if pooled.probabilities is not None:
        found["calibration"] = calibration(
            np.tile(pooled.labels, len(system.seeds)), np.vstack(list(pooled.probabilities))
        )
    return found


def assess(
    models: Mapping[str, Predictions],
    baselines: Mapping[str, Predictions],
    samples: Mapping[str, Sample],
    resamples: int,
) -> Json:
    systems = {**models, **baselines}
    metric = headline(next(iter(models.values())).class_count)
    described = {name: _describe(system, samples, resamples) for name, system in models.items()}
    described |= {name: estimate(system, resamples) for name, system in baselines.items()}
    strongest = max(baselines, key=lambda name: gain(metric, described[name]["overall"][metric][0]))
    pairs = [(model, rival) for model in models for rival in dict.fromkeys([strongest, *SHORTCUTS])]
    tests = []
    for a, b in [*pairs, *combinations(models, 2)]:
        result = paired(systems[a], systems[b], resamples)
        assert result, "models and baselines share their folds"
        tests.append({"a": a, "b": b, "difference": result["difference"][metric], "p": result["p"][metric]})
    return {"metric": metric, "systems": described, "strongest_baseline": strongest, "tests": tests}
