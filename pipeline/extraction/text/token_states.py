"""Running a text encoder over turns or dialogues."""

from collections.abc import Sequence

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.text import TextEncoder
from pipeline.extraction.items import Item, Outcomes, Result, ResultInfo
from pipeline.extraction.loading import Loaded, load
from pipeline.messages.errors import ClipError


def extract(items: Sequence[Item], recipe: Recipe) -> Outcomes:
    loaded: Loaded[TextEncoder] = load(recipe)
    encoder = loaded.encoder
    work = [(item, encoder.tokenize(item.inputs["context"], item.inputs["words"])) for item in items]
    work.sort(key=lambda pair: len(pair[1].ids))
    results = loaded.engine.map(
        ([tokens] for _, tokens in work),
        encoder,
        size=lambda tokens: encoder.batching(tokens)[1],
        kind=lambda tokens: encoder.batching(tokens)[0],
    )
    for (item, tokens), result in zip(work, results, strict=True):
        assert not isinstance(result, ClipError)
        arrays = {name: np.array(getattr(tokens, name), np.int32) for name in ("ids", "words", "segments")}
        arrays["states"] = loaded.stored(result[0], len(tokens.ids))
        meta = loaded.meta | ResultInfo(
            tokens=tokens.names,
            unknown=tokens.unknown,
            cut_from_line=tokens.cut_from_line,
            cut_from_context=tokens.cut_from_context,
        )
        yield item, Result(arrays, meta)
