"""What an extraction stage records about itself, beside its features."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.cache.entries import Cache
from pipeline.cache.shared_entries import write_entries
from pipeline.config.params import Values, flatten
from pipeline.extraction.extractor import Extractor
from pipeline.extraction.items import Item, ResultInfo
from pipeline.extraction.method import NUMERICS
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import BadClip
from pipeline.schema.feature_stores import EncoderInfo, StageInfo
from pipeline.schema.sample import Recording
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace


@dataclass
class Provenance:
    params: dict[str, Values]  # by section
    encoders: dict[str, EncoderInfo] = field(default_factory=dict)  # by the param that names them
    bad_clips: list[BadClip] = field(default_factory=list)  # those that failed while they were decoded
    used: dict[tuple[Cache, str], None] = field(default_factory=dict)  # the cache entries, in order

    @staticmethod
    def after(earlier: StageInfo, params: dict[str, Values]) -> "Provenance":
        """Of a stage that goes on from another."""
        return Provenance(params, dict(earlier.encoders), list(earlier.bad_clips))

    @property
    def info(self) -> StageInfo:
        return StageInfo(params=self.params, encoders=self.encoders, bad_clips=self.bad_clips)

    def completed(self, extractor: Extractor, items: Sequence[Item], label: str) -> Extractor:
        """The extractor, with a result for each item."""
        extractor = extractor.completed(items, label)
        self.used[extractor.methods, extractor.remember_method()] = None
        return extractor

    def result(self, extractor: Extractor, item: Item) -> tuple[Arrays, ResultInfo]:
        self.used[extractor.cache, extractor.key(item)] = None
        return extractor.result(item)

    def share(self, stage: str, workspace: Workspace, runtime: Runtime) -> None:
        """Once the stage's other outputs are written, so that whoever pulls them need not extract again."""
        if workspace.is_project:
            numerics = {"runtime": runtime.model_dump(include=NUMERICS)}
            write_entries(workspace, stage, self.used, {} if stage == "text" else flatten(self.params | numerics))

    def read(self, extractor: Extractor, item: Item) -> tuple[Arrays, ResultInfo]:
        """An item's cached result, noting what made it."""
        arrays, meta = self.result(extractor, item)
        recipe = extractor.recipe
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
