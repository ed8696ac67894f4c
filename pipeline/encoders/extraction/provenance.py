"""What an extraction stage records about itself, beside its features."""

from dataclasses import dataclass, field

from pipeline.encoders.extraction.extractor import Extractor
from pipeline.encoders.extraction.items import Item
from pipeline.storage.files import Json
from pipeline.storage.manifest import Recording
from pipeline.storage.tensors import Arrays


@dataclass
class Provenance:
    params: Json  # by section
    encoders: Json = field(default_factory=dict)  # by the param that names them
    bad_clips: list[Json] = field(default_factory=list)  # those that failed while they were decoded

    def read(self, extractor: Extractor, item: Item) -> tuple[Arrays, Json]:
        """An item's cached result, noting what made it."""
        arrays, meta = extractor.result(item)
        recipe = extractor.recipe
        entry = self.encoders.setdefault(recipe.param, recipe.weights.provenance() | {"computed_in": []})
        if "layers" in meta:
            entry["layers"] = meta["layers"]
        if "computed_in" in meta:
            entry["computed_in"] = sorted({*entry["computed_in"], meta["computed_in"]})
        return arrays, meta

    def failed(self, recording: Recording, meta: Json) -> bool:
        if "error" in meta:
            clip = {"id": recording.id, "part": recording.part, "clip": recording.clip}
            self.bad_clips.append(clip | {"cause": meta["error"]})
        return "error" in meta
