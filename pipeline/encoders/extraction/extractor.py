"""Per-item extraction through the cache: only what is missing is computed, here or on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from pipeline.encoders.weights.finding import Weights, fetch_again
from pipeline.runtime.cluster import on_cluster
from pipeline.runtime.errors import ClipError
from pipeline.runtime.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.cache import Cache
from pipeline.storage.code_versions import code_version
from pipeline.storage.files import Json, digest
from pipeline.storage.tensors import Arrays

CLIPS_PER_JOB, TEXTS_PER_JOB = 8, 64


@dataclass(frozen=True)
class Item:
    inputs: Json  # all that decides the result, with a clip as its hash
    clip: Path | None = None


@dataclass(frozen=True)
class Extractor:
    """`module` has `extract(items, weights, settings, runtime)`, and is imported only if there is work for it."""

    module: str
    weights: Weights
    settings: Json
    runtime: Runtime
    cache: Cache
    root: Path

    @cached_property
    def _recipe(self) -> str:
        numerics = [self.runtime.device, self.runtime.precision, code_version(self.module)]
        return digest(self.weights.revision, self.settings, numerics)

    def key(self, item: Item) -> str:
        return digest(self._recipe, item.inputs)

    def result(self, item: Item) -> tuple[Arrays, Json]:
        """For a clip that could not be decoded, no arrays, and its cause as `error`."""
        return self.cache.get(self.key(item))

    def _compute(self, items: Sequence[Item], weights: Weights) -> Iterator[Item]:
        for item, outcome in import_module(self.module).extract(items, weights, self.settings, self.runtime):
            arrays, meta = ({}, {"error": str(outcome)}) if isinstance(outcome, ClipError) else outcome
            self.cache.put(self.key(item), arrays, meta)
            yield item

    def compute_missing(self, items: Sequence[Item], label: str) -> int:
        distinct = {self.key(item): item for item in items}
        missing = [item for key, item in distinct.items() if not self.cache.holds(key)]
        if not missing:
            return 0
        unit, size = ("clip", CLIPS_PER_JOB) if missing[0].clip else ("text", TEXTS_PER_JOB)
        if self.runtime.scheduler:
            jobs = [missing[start : start + size] for start in range(0, len(missing), size)]
            done = on_cluster(self.runtime.scheduler, partial(_job, self), jobs, self.cache.folder, (self.module,))
            finished = (item for job in done for item in job)
        else:
            finished = (item for item in self._compute(missing, self.weights))
        return sum(1 for _ in progress(finished, label, len(missing), unit))


def _job(extractor: Extractor, items: list[Item]) -> list[Item]:
    """A worker has its own copy of the weights, and may be repeating a job that another left half done."""
    missing = [item for item in items if not extractor.cache.holds(extractor.key(item))]
    for _ in extractor._compute(missing, fetch_again(extractor.weights.provenance(), extractor.root)):
        pass
    return items


Outcomes = Iterator[tuple[Item, tuple[Arrays, Json] | ClipError]]
