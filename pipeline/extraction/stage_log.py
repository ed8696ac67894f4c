"""What an extraction stage has read from the cache: its encoders, its bad clips, and the entries that it shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.cache.entries import Cache
from pipeline.cache.shared_entries import write_entries
from pipeline.config.params import Values, flatten
from pipeline.extraction.cached import NUMERICS, Extraction
from pipeline.extraction.extractor import Item, ResultInfo
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import BadClip
from pipeline.schema.feature_stores import EncoderInfo, StageInfo
from pipeline.schema.sample import Recording
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace


@dataclass
class StageLog:
    params: dict[str, Values]  # by section
    encoders: dict[str, EncoderInfo] = field(default_factory=dict)  # by the param that names them
    bad_clips: list[BadClip] = field(default_factory=list)  # those that failed while they were decoded
    as_stored: dict[str, Values] = field(default_factory=dict)  # the params that the features have in their place
    used: dict[tuple[Cache, str], None] = field(default_factory=dict)  # the cache entries, in order

    @staticmethod
    def after(earlier: StageInfo, params: dict[str, Values]) -> "StageLog":
        """Starts the log of a stage that goes on from another."""
        return StageLog(params, dict(earlier.encoders), list(earlier.bad_clips))

    @property
    def info(self) -> StageInfo:
        params = {name: section | self.as_stored.get(name, {}) for name, section in self.params.items()}
        return StageInfo(params=params, encoders=self.encoders, bad_clips=self.bad_clips)

    def completed(self, extraction: Extraction, items: Sequence[Item], label: str) -> Extraction:
        """Computes what the cache lacks, and returns the extraction that has a result for each item."""
        extraction = extraction.completed(items, label)
        self.used[extraction.provenances, extraction.remember()] = None
        return extraction

    def result(self, extraction: Extraction, item: Item) -> tuple[Arrays, ResultInfo]:
        self.used[extraction.cache, extraction.key(item)] = None
        return extraction.result(item)

    def share(self, stage: str, workspace: Workspace, runtime: Runtime) -> None:
        """Writes what lets a colleague fill a cache from the stage's outputs. Call it once those are written."""
        if workspace.is_project:
            numerics = {"runtime": runtime.model_dump(include=NUMERICS)}
            write_entries(workspace, stage, self.used, flatten(self.params | numerics))

    def read(self, extraction: Extraction, item: Item) -> tuple[Arrays, ResultInfo]:
        """Returns an item's cached result, and notes which encoder made it."""
        arrays, meta = self.result(extraction, item)
        recipe = extraction.recipe
        encoder = self.encoders.get(recipe.param) or recipe.weights.info
        if "computed_in" in meta:
            computed_in = sorted({*encoder.computed_in, meta["computed_in"]})
            encoder = encoder.model_copy(update={"computed_in": computed_in, "layers": meta.get("layers")})
        self.encoders[recipe.param] = encoder
        return arrays, meta

    def failed(self, recording: Recording, meta: ResultInfo) -> bool:
        if "error" in meta:
            self.bad_clips.append(
                BadClip(id=recording.id, part=recording.part, clip=recording.clip or "", cause=meta["error"])
            )
        return "error" in meta
