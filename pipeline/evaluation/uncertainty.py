"""One score, or one difference, with its three sources of doubt: the samples, the speakers and the seeds."""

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
    by_speaker: np.ndarray  # the same for the speakers; empty unless they are held out
    speakers: float  # how many equally talkative speakers would tell as much
    by_seed: tuple[dict[int, float], ...]  # the score of each seed, for each system that has several
    trials: float = np.inf  # for a percentage of very few things: how many independent ones they are worth

    def __sub__(self, other: "Estimate") -> "Estimate":
        by_seed = self.by_seed + other.by_seed
        if len(by_seed) == 2 and by_seed[0].keys() == by_seed[1].keys():  # two variants of a model share a seed's luck
            by_seed = ({seed: by_seed[0][seed] - by_seed[1][seed] for seed in by_seed[0]},)
        return Estimate(
            self.value - other.value,
            self.by_sample - other.by_sample,
            self.by_speaker - other.by_speaker,
            self.speakers,
            by_seed,
        )

    def _beyond_samples(self) -> list[Term]:
        """A resample of speakers holds the samples' variation too, so only what it adds is counted."""
        speakers = max(self.speakers, 2)
        added = _variance(self.by_speaker) * speakers / (speakers - 1) - _variance(self.by_sample)
        terms = [(added, speakers - 1)]
        terms += [(variance(own.values()) / len(own), len(own) - 1) for own in self.by_seed]
        return [term for term in terms if term[0] > 1e-12]

    def _total(self) -> tuple[float, float]:
        """What speakers and seeds add to the variance, and Satterthwaite's degrees of freedom of the sum."""
        terms = self._beyond_samples()
        added = sum(part for part, _ in terms)
        doubt = sum(part**2 / freedom for part, freedom in terms)
        return added, (_variance(self.by_sample) + added) ** 2 / doubt if terms else np.inf

    def interval(self) -> tuple[float, float]:
        """The percentile interval over samples, widened by what speakers and seeds add."""
        low, high = np.nanpercentile(self.by_sample, [50 * LEVEL, 100 - 50 * LEVEL])
        added, freedom = self._total()
        normal, student = stats.norm.isf(LEVEL / 2), stats.t.isf(LEVEL / 2, freedom)
        if self.value in (0, 100):  # every resample agrees, however few the trials; Wilson's interval does not
            reach = 100 * normal**2 / (self.trials + normal**2)
            low, high = min(low, self.value - reach), max(high, self.value + reach)
        if not added:
            return float(low), float(high)
        below, above = (student * np.sqrt(((end - self.value) / normal) ** 2 + added) for end in (low, high))
        return float(self.value - below), float(self.value + above)

    def p(self, over_samples: float, null: float = 0.0) -> float:
        """The p of a test that knows only samples, or of a t-test that counts speakers and seeds, if that is larger."""
        added, freedom = self._total()
        if not added:
            return over_samples
        t = abs(self.value - null) / np.sqrt(_variance(self.by_sample) + added)
        return max(over_samples, float(2 * stats.t.sf(t, freedom)))


def holm(ps: Sequence[float]) -> list[float]:
    """Each p, corrected for the number of them."""
    order = np.argsort(ps, kind="stable")
    stepped = np.maximum.accumulate(np.asarray(ps)[order] * np.arange(len(ps), 0, -1))
    return [round(float(p), 4) for p in stepped.clip(max=1)[np.argsort(order)]]
