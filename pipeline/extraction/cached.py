"""Running an extractor through the cache: only what is missing is computed, here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import pipeline
from pipeline.cache.entries import Cache
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights.resolving import fetch_again
from pipeline.extraction.extractor import Extractor, Item, Result, ResultInfo, load
from pipeline.messages.errors import ClipError, DeadpanError, listing, require_spare_memory, shortened
from pipeline.messages.progress import progress
from pipeline.provenance import differences, provenance_of
from pipeline.provenance.code import Code, confirm_loaded
from pipeline.runtime.cluster import numerics_for, on_cluster
from pipeline.runtime.executor import Executor, Piece, Prepared, Steps, executor_for
from pipeline.schema import Json
from pipeline.schema.provenance import Provenance
from pipeline.schema.upgrade import CODE_OF_RELEASE_0_1, SETTINGS_ADDED, upgrade_provenance
from pipeline.storage.file_hashes import file_sha256, signature
from pipeline.storage.files import digest
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

NUMERICS = {"device", "precision", "tuned"}  # the runtime params that the stored features depend on
PREFIX = 16  # the characters at the start of a provenance's cache key that say what was asked for
CLIPS_PER_JOB = 8
TEXTS_PER_JOB = 64

Outcome = Result | ClipError
_validate_info = TypeAdapter(ResultInfo).validate_python


class ChangedClipError(ClipError):
    """The file is no longer the one that ingest hashed."""


@lru_cache(maxsize=256)  # one file can hold many spans
def _sha256(clip: Path, _signature: str) -> str:
    return file_sha256(clip)


def _prepare(extractor: Extractor, recipe: Recipe, code: Code, item: Item, earlier: Prepared | None) -> Iterator[Piece]:
    """Yields an item's pieces, and makes sure that its clip was the one that ingest hashed for the whole time."""
    clip = item.clip if "clip" in item.inputs and not earlier else None
    before = signature(clip) if clip else ""
    failure = None
    try:
        yield from extractor.prepare(item, recipe, earlier.pieces if earlier else None)
    except ClipError as error:
        failure = error
    confirm_loaded(code)
    if clip and (_sha256(clip, before), signature(clip)) != (item.inputs["clip"], before):
        raise ChangedClipError(str(clip))
    if failure:
        raise failure


@dataclass(frozen=True)
class Sequel:
    """A second extraction of the same clips, which reads the first one's pieces so that no clip is decoded twice."""

    extraction: "Extraction"
    item_of: Callable[[Item, Result], Item]  # its item, from the first one's item and result


@dataclass(frozen=True)
class Extraction:
    """An extractor with its encoder and its settings."""

    extractor: Extractor
    recipe: Recipe
    workspace: Workspace
    loaded_as: Recipe | None = None  # another extraction's recipe for the same weights, which are then loaded once
    sequel: Sequel | None = None
    # `settled` chooses these, for all the items of a dataset alike.
    provenance: Provenance | None = None
    prefix: str = ""  # of the items' keys: the provenance's digest, as the release that stored them computed it

    @cached_property
    def cache(self) -> Cache:
        return Cache.of(self.workspace, self.extractor.name)

    @cached_property
    def provenances(self) -> Cache:
        return Cache.of(self.workspace, "methods")

    @cached_property
    def code(self) -> Code:
        return self.extractor.code(self.recipe)

    def key(self, item: Item) -> str:
        assert self.prefix, "an extraction is settled before its cache is used"
        return digest(self.prefix, item.inputs)

    def _request(self, settings: Json) -> tuple[str, str, Json, Json]:
        recipe = self.recipe
        return recipe.param, recipe.weights.revision, settings, recipe.runtime.model_dump(include=NUMERICS)

    def asked_for(self, settings: Json | None = None) -> str:
        """Returns a hash of what the params say, before `auto` is given a meaning."""
        return digest(*self._request(self.recipe.settings if settings is None else settings), self.extractor.name)[
            :PREFIX
        ]

    def today(self, numerics: Json) -> Provenance:
        """Returns the provenance of what today's code and libraries compute with these numerics."""
        recipe = self.recipe
        section = recipe.param.partition(".")[0]
        params = {f"{section}.{name}": value for name, value in recipe.settings.items()}
        params |= {"runtime.tuned": recipe.runtime.tuned, "int8": recipe.runtime.precision == "int8"}
        return provenance_of(self.code, {recipe.param: recipe.weights.revision}, params, numerics)

    def _changes_since(self, stored: Provenance) -> list[str]:
        return differences(stored, self.today({}), ("code", "libraries"))

    def _under(self, provenance: Provenance, prefix: str | None = None) -> "Extraction":
        """Returns this extraction with that provenance. On whatever machine it runs, it keeps to its precision."""

        def pinned(recipe: Recipe) -> Recipe:
            return replace(recipe, runtime=recipe.runtime.with_auto_as(provenance.numerics.get("precision")))

        sequel = self.sequel
        if sequel:
            sequel = replace(sequel, extraction=sequel.extraction._under(sequel.extraction.today(provenance.numerics)))
        return replace(
            self,
            recipe=pinned(self.recipe),
            loaded_as=self.loaded_as and pinned(self.loaded_as),
            sequel=sequel,
            provenance=provenance,
            prefix=prefix or provenance.digest,
        )

    def pinned_like(self, other: "Extraction") -> "Extraction":
        """Returns this extraction with today's code, and with the numerics that another one has settled on."""
        assert other.provenance
        return self._under(self.today(other.provenance.numerics))

    def _remembered(self) -> Iterator["Extraction"]:
        """Yields the ways in which these params have been served, here or where pulled features come from."""
        settings = self.recipe.settings
        earlier = {name: value for name, value in settings.items() if name not in SETTINGS_ADDED}
        for asked in dict.fromkeys([self.asked_for(), self.asked_for(earlier)]):
            for key in self.provenances.latest(asked):
                with suppress(DeadpanError):  # a damaged entry is written anew
                    _, stored = self.provenances.get(key)
                    provenance = Provenance.model_validate(upgrade_provenance(stored))
                    if asked == self.asked_for() or not provenance.params:  # which an earlier release did not keep
                        yield self._under(provenance, stored["key"])
        for code in CODE_OF_RELEASE_0_1:
            yield self._under(
                Provenance(code={"pipeline": code}, release="0.1.0"), digest(*self._request(earlier), code)
            )

    def has_all(self, items: Sequence[Item]) -> bool:
        return all(self.cache.path(self.key(item)).exists() for item in items)

    @property
    def is_outdated(self) -> bool:
        """Whether its results are of other code or libraries than today's, so that none can be added to them."""
        return bool(self.provenance and self._changes_since(self.provenance))

    def stored(self, items: Sequence[Item]) -> list["Extraction"]:
        """Returns the ways in which the cache has these items, but for code that the user has edited since."""

        def was_edited(provenance: Provenance | None) -> bool:
            assert provenance
            return provenance.release == pipeline.__version__ and provenance.code_version != self.code.version

        return [own for own in self._remembered() if not was_edited(own.provenance) and own.has_all(items)]

    def _as_stored(self, items: Sequence[Item], absent: list[Item]) -> "Extraction":
        """Settles on the provenance of the absent clips' features, since those cannot be computed again."""
        stored = self.stored(absent)
        if usable := [own for own in stored if not own.is_outdated] or [own for own in stored if own.has_all(items)]:
            return usable[0]
        cause = f"no features of them match today's text, code and {self.recipe.param}. Add the clips"
        if stored and (provenance := stored[0].provenance):
            changes = self._changes_since(provenance) + differences(provenance, self.today({}), ["release"])
            cause = (
                f"new features would not match theirs, since this has changed: {', '.join(changes)}. "
                "Install what they were made with, or add the clips"
            )
        heading = (
            f"these clips are not here, and {cause}; or undo the change, and `dvc checkout` brings the features back:"
        )
        raise DeadpanError(listing(heading, shortened([str(item.clip) for item in absent], 3)))

    def settled(self, items: Sequence[Item]) -> "Extraction":
        """Chooses one provenance for all the items: one that the cache has them by, or else that of today's machine."""
        if absent := [item for item in items if item.clip and not item.clip.exists()]:
            return self._as_stored(items, absent)
        complete = [own for own in self.stored(items) if not own.is_outdated]
        if len(complete) == 1:  # without asking PyTorch, whose import takes longer than the stage
            return complete[0]
        return self._under(self.today(numerics_for(self.recipe.runtime, self.cache.folder)))

    def remember(self) -> str:
        """Enters the provenance in the cache, so that a later run can find its results. Returns the entry's key."""
        assert self.provenance
        provenance = self.provenance
        if provenance.code_version == self.code.version:
            provenance = provenance.model_copy(update={"release": pipeline.__version__})
        key = self.asked_for() + self.prefix[:PREFIX]
        entry = {"key": self.prefix} | provenance.model_dump()
        if not self.provenances.holds(key) or self.provenances.get(key)[1] != entry:
            self.provenances.put(key, {}, entry)
        return key

    def result(self, item: Item) -> tuple[Arrays, ResultInfo]:
        """Reads an item's result. A clip that could not be decoded has no arrays, and its cause as `error`."""
        arrays, meta = self.cache.get(self.key(item))
        return arrays, _validate_info(meta)

    def _map(
        self, executor: Executor, items: Iterable[tuple[Item, Prepared | None]]
    ) -> Iterator[tuple[Item, Outcome, Prepared | None]]:
        from pipeline.runtime.batching import Engine

        extractor = self.extractor
        loaded: Any = load(self.loaded_as or self.recipe) if extractor.infer else None
        steps = Steps(
            prepare=partial(_prepare, extractor, self.recipe, self.code),
            infer=partial(extractor.infer, loaded) if extractor.infer else list,
            finish=extractor.finish,
            batching=partial(extractor.batching, loaded),
            engine=loaded.engine if loaded else Engine(self.recipe.runtime),
            local=extractor.workers_from is None,
            keeps_pieces=self.sequel is not None,
            fills_batches=not self.workspace.is_cache_temporary,
        )
        about: ResultInfo = loaded.meta if loaded else {}
        if "encoder" not in self.recipe.param:  # an aligner's results do not depend on the layers
            about.pop("layers", None)
        for finished in executor.map(steps, items):
            outcome = finished.outcome
            if isinstance(outcome, Result):
                outcome = Result(outcome.arrays, about | outcome.meta)
            yield finished.item, outcome, finished.prepared

    def _with_sequel(self, executor: Executor, items: Sequence[Item]) -> Iterator[tuple[Item, Outcome]]:
        """Yields this extraction's outcomes, and on the way fills the cache of its sequel."""
        outcomes = self._map(executor, ((item, None) for item in items))
        if not (sequel := self.sequel):
            yield from ((item, outcome) for item, outcome, _ in outcomes)
            return
        ready: list[tuple[Item, Outcome]] = []

        def sequel_items() -> Iterator[tuple[Item, Prepared]]:
            for item, outcome, prepared in outcomes:
                ready.append((item, outcome))
                if prepared and isinstance(outcome, Result):
                    yield sequel.item_of(item, outcome), prepared

        for item, outcome, _ in sequel.extraction._map(executor, sequel_items()):
            if isinstance(outcome, Result):
                sequel.extraction._keep(item, outcome)
            while ready:
                yield ready.pop(0)
        yield from ready

    def outcomes(self, items: Sequence[Item]) -> Iterator[tuple[Item, Outcome]]:
        """Computes these items, whatever the cache has, and yields each as it is ready.

        A clip that fails is tried again, since only a fault of the file itself may be remembered.
        """
        with_workers = len(items) >= (self.extractor.workers_from or len(items) + 1)
        failed = []
        with executor_for(self.recipe.runtime, with_workers) as executor:
            for item, outcome in self._with_sequel(executor, items):
                if isinstance(outcome, ClipError):
                    require_spare_memory()
                    failed.append(item)
                else:
                    yield item, outcome
            for item in failed:
                yield from self._with_sequel(executor, [item])

    def _keep(self, item: Item, outcome: Outcome) -> None:
        confirm_loaded(self.code)
        if isinstance(outcome, ClipError):
            outcome = Result({}, {"error": str(outcome)})
        self.cache.put(self.key(item), outcome.arrays, dict(outcome.meta))

    def compute(self, items: Sequence[Item]) -> Iterator[Item]:
        """Computes these items into the cache, and yields each once it is there."""
        changed = []
        for item, outcome in self.outcomes(items):
            if isinstance(outcome, ChangedClipError):
                changed.append(str(item.clip))
            else:
                self._keep(item, outcome)
                yield item
        if changed:
            raise DeadpanError(listing("these clips have changed since ingest. Run `dvc repro` again:", changed[:20]))

    def missing(self, items: Sequence[Item]) -> list[Item]:
        distinct = {self.key(item): item for item in items}
        return [item for key, item in distinct.items() if not self.cache.holds(key)]

    def completed(self, items: Sequence[Item], label: str) -> "Extraction":
        """Computes what the cache lacks, and returns the extraction that has a `result` for each item."""
        extraction = self.settled(items)
        if missing := extraction.missing(items):
            extraction._compute_missing(missing, label)
        return extraction

    def _compute_missing(self, missing: list[Item], label: str) -> None:
        if self.is_outdated or any(item.clip and not item.clip.exists() for item in missing):
            raise DeadpanError(f"{self.cache.folder} is damaged. Delete it, and run `dvc checkout` and `dvc repro`.")
        unit = "clip" if missing[0].clip else "text"
        if address := self.recipe.runtime.scheduler:
            size = CLIPS_PER_JOB if unit == "clip" else TEXTS_PER_JOB
            jobs = [missing[start : start + size] for start in range(0, len(missing), size)]
            done = on_cluster(address, self._on_worker, jobs, self.cache.folder, [self.code])
            finished: Iterator[Item] = (item for job in done for item in job)
        else:
            finished = self.compute(missing)
        for _ in progress(finished, label, len(missing), unit):
            pass

    def _with_local_weights(self) -> "Extraction":
        weights = fetch_again(self.recipe.weights.info, self.workspace.root)
        return replace(
            self,
            recipe=replace(self.recipe, weights=weights),
            loaded_as=self.loaded_as and replace(self.loaded_as, weights=weights),
            sequel=self.sequel and replace(self.sequel, extraction=self.sequel.extraction._with_local_weights()),
            # A worker of the cluster is one process already, and may not start others.
            extractor=replace(self.extractor, workers_from=None),
        )

    def _on_worker(self, items: list[Item]) -> list[Item]:
        """Runs on a Dask worker, which has its own weights and may be repeating a job that another left half done."""
        assert self.provenance
        if changes := self._changes_since(self.provenance):
            raise DeadpanError(f"a Dask worker differs from this run in {', '.join(changes)}. Install the same on all.")
        for _ in self._with_local_weights().compute(self.missing(items)):
            pass
        return items


def extract(extractor: Extractor, items: Sequence[Item], recipe: Recipe) -> list[Result]:
    """Computes these items without any cache, and returns their results in order. A clip that fails raises."""
    found = {}
    for item, outcome in Extraction(extractor, recipe, Workspace.current()).outcomes(items):
        if isinstance(outcome, ClipError):
            raise outcome
        found[id(item)] = outcome
    return [found[id(item)] for item in items]
