"""Per-item extraction through the cache: only what is missing is computed, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path

from pydantic import TypeAdapter

from pipeline.cache.code_versions import code_version, confirm_loaded
from pipeline.cache.entries import Cache
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights import Weights
from pipeline.encoders.weights.families import family_of
from pipeline.encoders.weights.resolving import fetch_again
from pipeline.extraction.items import Item, Outcomes, Result, ResultInfo
from pipeline.extraction.method import Method, methods_of_release_0_1, remember, remembered, todays_method
from pipeline.messages.errors import ClipError, DeadpanError, listing, require_spare_memory, shortened
from pipeline.messages.progress import progress
from pipeline.runtime.cluster import on_cluster
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.storage.file_hashes import file_sha256, signature
from pipeline.storage.files import digest
from pipeline.storage.tensors import Arrays

CLIPS_PER_JOB = 8
TEXTS_PER_JOB = 64

_validate_info = TypeAdapter(ResultInfo).validate_python


def make_recipe(param: str, weights: Weights, settings: Json, runtime: Runtime) -> Recipe:
    return Recipe(param, family_of(weights, param), weights, settings, runtime)


@dataclass(frozen=True)
class Extractor:
    """`module` has `extract(items, recipe)`, and is imported only if there is work for it."""

    module: str
    recipe: Recipe
    cache: Cache
    root: Path
    fused_extractor: "Extractor | None" = None  # `extract` is given its recipe too, and serves both in one pass
    fused_extract: Callable[..., Outcomes] | None = None  # in place of `extract`, where that cannot serve both
    method: Method | None = None  # one for all the items of a dataset, which `settled` chooses

    @property
    def modules(self) -> tuple[str, str]:
        return self.module, self.recipe.family

    @property
    def task(self) -> str:
        """What it computes, like "boxes". Keys hold this, so that they outlast a module's name."""
        return self.cache.folder.name

    @property
    def methods(self) -> Cache:
        return Cache(self.cache.folder.with_name("methods"))

    def code_version(self) -> str:
        return code_version(*self.modules)

    def key(self, item: Item) -> str:
        assert self.method, "an extractor is settled before its cache is used"
        return digest(self.method.key, item.inputs)

    def _on(self, device: str, precision: str, pinned: bool = True) -> "Extractor":
        """With today's code and libraries. If `pinned`, any machine computes in this precision."""
        runtime = self.recipe.runtime.with_auto_as(precision) if pinned else self.recipe.runtime
        return replace(
            self,
            recipe=replace(self.recipe, runtime=runtime),
            method=todays_method(self.recipe, self.task, self.modules, device, precision),
            fused_extractor=self.fused_extractor and self.fused_extractor._on(device, precision, pinned),
        )

    def _has_all(self, method: Method, items: Sequence[Item]) -> bool:
        extractor = replace(self, method=method)
        return all(self.cache.path(extractor.key(item)).exists() for item in items)

    def stored_methods(self, items: Sequence[Item]) -> list[Method]:
        """Those that the cache has these items by, but for code that the user has edited since."""
        known = [*remembered(self.recipe, self.task, self.methods), *methods_of_release_0_1(self.recipe)]
        return [method for method in known if not method.was_edited(self.modules) and self._has_all(method, items)]

    def _as_stored(self, items: Sequence[Item], absent: list[Item]) -> "Extractor":
        """Absent clips cannot be encoded again, so the others must follow them."""
        stored = self.stored_methods(absent)
        if usable := [method for method in stored if not method.differences_from_today(self.modules)]:
            return replace(self._on(usable[0].device, usable[0].precision), method=usable[0])
        if complete := [method for method in stored if self._has_all(method, items)]:
            return replace(self, method=complete[0])
        heading = (
            f"these clips are not here, and no features of them match today's text, code and {self.recipe.param}. "
            "Add the clips; or undo the change, and `dvc checkout` brings the features back:"
        )
        if stored:
            heading = (
                f"these clips are not here, and their features were computed with "
                f"{', '.join(stored[0].differences_from_today(self.modules))}, so those of new clips would not match "
                "them. Install that, or add the clips; or undo the change, and `dvc checkout` brings the features back:"
            )
        raise DeadpanError(listing(heading, shortened([str(item.clip) for item in absent], 3)))

    def settled(self, items: Sequence[Item]) -> "Extractor":
        """With one method for all the items: one that the cache has them by, or else that of today's machine."""
        if absent := [item for item in items if item.clip and not item.clip.exists()]:
            return self._as_stored(items, absent)
        complete = [method for method in self.stored_methods(items) if not method.differences_from_today(self.modules)]
        if len(complete) == 1:  # without asking PyTorch, whose import takes longer than the stage
            return replace(self._on(complete[0].device, complete[0].precision), method=complete[0])
        if address := self.recipe.runtime.scheduler:
            (numerics,) = on_cluster(address, _numerics, [self.recipe.runtime], self.cache.folder, self.code_version)
            return self._on(*numerics)
        return self._on(*_numerics(self.recipe.runtime), pinned=False)

    def remember_method(self) -> str:
        assert self.method
        return remember(self.method, self.recipe, self.task, self.modules, self.methods)

    def result(self, item: Item) -> tuple[Arrays, ResultInfo]:
        """For a clip that could not be decoded, no arrays, and its cause as `error`."""
        arrays, meta = self.cache.get(self.key(item))
        return arrays, _validate_info(meta)

    def _keep(self, item: Item, outcome: Result | ClipError) -> None:
        confirm_loaded(self.modules, code_version(*self.modules))
        if isinstance(outcome, ClipError):
            outcome = Result({}, {"error": str(outcome)})
        if self.fused_extractor and outcome.fused_result:
            self.fused_extractor._keep(*outcome.fused_result)
        self.cache.put(self.key(item), outcome.arrays, dict(outcome.meta))

    def outcomes(self, items: Sequence[Item]) -> Outcomes:
        """A clip that fails is tried again, since only a fault of the file itself may be remembered."""
        recipes = [self.recipe, self.fused_extractor.recipe] if self.fused_extractor else [self.recipe]
        extract = self.fused_extract or import_module(self.module).extract
        failed = []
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
        before = {item.clip: signature(item.clip) for item in items if item.clip}
        changed = []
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

    def completed(self, items: Sequence[Item], label: str) -> "Extractor":
        """Computes what the cache lacks, and returns the extractor that has a `result` for each item."""
        extractor = self.settled(items)
        if missing := extractor.missing(items):
            extractor._compute_missing(missing, label)
        return extractor

    def _compute_missing(self, missing: list[Item], label: str) -> None:
        assert self.method
        lacks_clips = any(item.clip and not item.clip.exists() for item in missing)
        if lacks_clips or self.method.differences_from_today(self.modules):
            raise DeadpanError(f"{self.cache.folder} is damaged. Delete it, and run `dvc checkout` and `dvc repro`.")
        unit = "clip" if missing[0].clip else "text"
        if address := self.recipe.runtime.scheduler:
            size = CLIPS_PER_JOB if unit == "clip" else TEXTS_PER_JOB
            jobs = [missing[start : start + size] for start in range(0, len(missing), size)]
            done = on_cluster(address, partial(_job, self), jobs, self.cache.folder, self.code_version)
            finished: Iterator[Item] = (item for job in done for item in job)
        else:
            finished = self.compute(missing)
        for _ in progress(finished, label, len(missing), unit):
            pass


def _numerics(runtime: Runtime) -> tuple[str, str]:
    """The kind of device, and the precision, that the params come to on this machine."""
    from pipeline.runtime.devices import choose

    device, precision = choose(runtime)
    return device.type, precision


def _with_local_weights(extractor: Extractor) -> Extractor:
    weights = fetch_again(extractor.recipe.weights.info, extractor.root)
    fused = extractor.fused_extractor and _with_local_weights(extractor.fused_extractor)
    return replace(extractor, recipe=replace(extractor.recipe, weights=weights), fused_extractor=fused)


def _job(extractor: Extractor, items: list[Item]) -> list[Item]:
    """A worker has its own copy of the weights, and may be repeating a job that another left half done."""
    assert extractor.method
    if others := extractor.method.differences_from_today(extractor.modules):
        raise DeadpanError(
            f"a Dask worker lacks {', '.join(others)}, which this run uses. Install that on every worker."
        )
    missing = [item for item in items if not extractor.cache.holds(extractor.key(item))]
    for _ in _with_local_weights(extractor).compute(missing):
        pass
    return items
