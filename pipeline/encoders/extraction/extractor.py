"""Per-item extraction through the cache: only what is missing is computed, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path

from pipeline.encoders.extraction.items import Item, Outcomes, Result
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights import Weights
from pipeline.encoders.weights.families import family_of
from pipeline.encoders.weights.finding import fetch_again
from pipeline.runtime.cluster import on_cluster
from pipeline.runtime.errors import ClipError, DeadpanError, listing, require_spare_memory, shortened
from pipeline.runtime.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.cache import Cache
from pipeline.storage.code_versions import code_version, confirm_loaded
from pipeline.storage.file_hashes import file_sha256, signature
from pipeline.storage.files import Json, digest
from pipeline.storage.tensors import Arrays

CLIPS_PER_JOB, TEXTS_PER_JOB = 8, 64
NUMERICS = {"device", "precision", "tuned"}  # of the runtime params, those that change a result


def make_recipe(param: str, weights: Weights, settings: Json, runtime: Runtime) -> Recipe:
    return Recipe(param, family_of(weights, param), weights, settings, runtime)


@dataclass(frozen=True)
class Extractor:
    """`module` has `extract(items, recipe)`, and is imported only if there is work for it."""

    module: str
    recipe: Recipe
    cache: Cache
    root: Path
    rider: "Extractor | None" = None  # `extract` is given its recipe too, and serves both in one pass
    together: Callable[..., Outcomes] | None = None  # in place of `extract`, where that cannot serve the rider

    @property
    def modules(self) -> tuple[str, str]:
        return self.module, self.recipe.family

    @cached_property
    def _code(self) -> str:
        return code_version(*self.modules)

    @cached_property
    def method(self) -> str:
        recipe = self.recipe
        numerics = recipe.runtime.model_dump(include=NUMERICS)
        return digest(recipe.param, recipe.weights.revision, recipe.settings, numerics, self._code)

    def key(self, item: Item) -> str:
        return digest(self.method, item.inputs)

    def result(self, item: Item) -> tuple[Arrays, Json]:
        """For a clip that could not be decoded, no arrays, and its cause as `error`."""
        return self.cache.get(self.key(item))

    def _keep(self, item: Item, outcome: Result | ClipError) -> None:
        confirm_loaded(self.modules, self._code)
        if isinstance(outcome, ClipError):
            outcome = Result({}, {"error": str(outcome)})
        if self.rider and outcome.for_rider:
            self.rider._keep(*outcome.for_rider)
        self.cache.put(self.key(item), outcome.arrays, outcome.meta)

    def outcomes(self, items: Sequence[Item]) -> Outcomes:
        """A clip that fails is tried again, since only a fault of the file itself may be remembered."""
        recipes = [self.recipe, self.rider.recipe] if self.rider else [self.recipe]
        extract, failed = self.together or import_module(self.module).extract, []
        for item, outcome in extract(items, *recipes):
            if isinstance(outcome, ClipError):
                require_spare_memory()
                failed.append(item)
            else:
                yield item, outcome
        for item in failed:
            yield from extract([item], *recipes)

    def compute(self, items: Sequence[Item]) -> Iterator[Item]:
        """A result is kept only if its clip was the one that ingest hashed, for the whole time that it was read."""
        before, changed = {item.clip: signature(item.clip) for item in items if item.clip}, []
        sha256 = lru_cache(None)(file_sha256)  # one file can hold many spans
        for item, outcome in self.outcomes(items):
            if item.clip and (sha256(item.clip), signature(item.clip)) != (item.inputs["clip"], before[item.clip]):
                changed.append(str(item.clip))
            else:
                self._keep(item, outcome)
                yield item
        if changed:
            raise DeadpanError(listing("these clips have changed since ingest. Run `dvc repro` again:", changed[:20]))

    def missing(self, items: Sequence[Item]) -> list[Item]:
        distinct = {self.key(item): item for item in items}
        return [item for key, item in distinct.items() if not self.cache.holds(key)]

    def compute_missing(self, items: Sequence[Item], label: str) -> int:
        if not (missing := self.missing(items)):
            return 0
        if absent := [str(item.clip) for item in missing if item.clip and not item.clip.exists()]:
            heading = (
                f"these clips are not here, and no features of them match today's text, code and {self.recipe.param}. "
                "Add the clips; or undo the change, and `dvc checkout` brings the features back:"
            )
            raise DeadpanError(listing(heading, shortened(absent, 3)))
        unit, size = ("clip", CLIPS_PER_JOB) if missing[0].clip else ("text", TEXTS_PER_JOB)
        if address := self.recipe.runtime.scheduler:
            jobs = [missing[start : start + size] for start in range(0, len(missing), size)]
            done = on_cluster(address, partial(_job, self), jobs, self.cache.folder, self.modules)
            finished: Iterator[Item] = (item for job in done for item in job)
        else:
            finished = self.compute(missing)
        return sum(1 for _ in progress(finished, label, len(missing), unit))


def _with_own_weights(extractor: Extractor) -> Extractor:
    weights = fetch_again(extractor.recipe.weights.provenance(), extractor.root)
    rider = extractor.rider and _with_own_weights(extractor.rider)
    return replace(extractor, recipe=replace(extractor.recipe, weights=weights), rider=rider)


def _job(extractor: Extractor, items: list[Item]) -> list[Item]:
    """A worker has its own copy of the weights, and may be repeating a job that another left half done."""
    missing = [item for item in items if not extractor.cache.holds(extractor.key(item))]
    for _ in _with_own_weights(extractor).compute(missing):
        pass
    return items
