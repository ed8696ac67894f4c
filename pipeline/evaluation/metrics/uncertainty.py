"""One score, or one difference, with its three sources of uncertainty: the samples, their clusters and the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import variance

import numpy as np
from scipy import stats

LEVEL = 0.05  # two-sided

Term = tuple[float, float]  # a variance, and its degrees of freedom


def _variance(draws: np.ndarray) -> float:
    known = draws[~np.isnan(draws)]
    return float(known.var()) if len(known) else 0.0


@dataclass(frozen=True)
class Estimate:
    value: float
    by_sample: np.ndarray  # the score in each resample of the samples; NaN where it has none
    by_cluster: np.ndarray  # the same for held-out speakers or groups of related samples; empty without any
    clusters: float  # how many of equal size would tell as much
    by_seed: tuple[dict[int, float], ...]  # the score of each seed, for each system that has several
    trials: float = np.inf  # for a percentage of very few things: how many independent ones they are worth

    def __sub__(self, other: "Estimate") -> "Estimate":
        by_seed = self.by_seed + other.by_seed
        if len(by_seed) == 2 and by_seed[0].keys() == by_seed[1].keys():  # the same seeds are paired
            by_seed = ({seed: by_seed[0][seed] - by_seed[1][seed] for seed in by_seed[0]},)
        return Estimate(
            self.value - other.value,
            self.by_sample - other.by_sample,
            self.by_cluster - other.by_cluster,
            self.clusters,
            by_seed,
        )

    def _added_variance(self) -> tuple[float, float]:
        """Returns what clusters and seeds add to the samples' variance, and Satterthwaite's degrees of freedom.

        A resample of clusters includes the samples' variation, so that has the clusters' few degrees of freedom too.
        """
        of_samples = _variance(self.by_sample)
        terms: list[Term] = [(of_samples, np.inf)]
        if len(self.by_cluster):
            count = max(self.clusters, 2)
            terms = [(max(_variance(self.by_cluster) * count / (count - 1), of_samples), count - 1)]
        terms += [(variance(scores.values()) / len(scores), len(scores) - 1) for scores in self.by_seed]
        total = sum(part for part, _ in terms)
        denominator = sum(part**2 / degrees for part, degrees in terms if part > 1e-12)
        degrees_of_freedom = total**2 / denominator if denominator else np.inf
        return total - of_samples, degrees_of_freedom

    def interval(self) -> tuple[float, float]:
        """Returns the percentile interval over samples, widened by what clusters and seeds add.

        It is moved so that the median resample is the value, since resampling biases some scores, like macro F1.
        """
        low, median, high = np.nanpercentile(self.by_sample, [50 * LEVEL, 50, 100 - 50 * LEVEL])
        below = median - low
        above = high - median
        added, degrees_of_freedom = self._added_variance()
        normal = stats.norm.isf(LEVEL / 2)
        student = stats.t.isf(LEVEL / 2, degrees_of_freedom)
        if self.value in (0, 100):  # every resample agrees, however few the trials; Wilson's interval does not
            reach = 100 * normal**2 / (self.trials + normal**2)
            below = max(below, reach)
            above = max(above, reach)
        below = student * np.sqrt((below / normal) ** 2 + added)
        above = student * np.sqrt((above / normal) ** 2 + added)
        return float(self.value - below), float(self.value + above)

    def p_of_resamples(self, null: float) -> float:
        """Returns the two-sided level at which the interval over samples just reaches `null`."""
        draws = self.by_sample[~np.isnan(self.by_sample)]
        centred = draws - np.median(draws) + self.value
        return min(1.0, 2 * float(min(np.mean(centred <= null), np.mean(centred >= null))))

    def p(self, over_samples: float, null: float = 0.0) -> float:
        """Returns the larger of the p `over_samples`, and that of a t-test that also counts clusters and seeds."""
        added, degrees_of_freedom = self._added_variance()
        if np.isinf(degrees_of_freedom):
            return over_samples
        t = abs(self.value - null) / np.sqrt(_variance(self.by_sample) + added)
        return max(over_samples, float(2 * stats.t.sf(t, degrees_of_freedom)))


def holm(ps: Sequence[float]) -> list[float]:
    """Corrects each p for the number of them, by Holm's method."""
    order = np.argsort(ps, kind="stable")
    stepped = np.maximum.accumulate(np.asarray(ps)[order] * np.arange(len(ps), 0, -1))
    return [round(float(p), 4) for p in stepped.clip(max=1)[np.argsort(order)]]
