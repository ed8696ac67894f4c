"""What a model is given. Labels travel apart, in `Targets`, which only the losses see.

B batch, L padded length, D feature width, J context turns.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

LENGTH_STEP = 8  # L is a multiple of it: with fewer distinct shapes, fewer CPU kernels are generated


@dataclass(frozen=True)
class Stream:
    """One modality in one view.

    view        a row is                              `index` is
    tokens      a subword of the whole dialogue       its segment: 0 context, 1 utterance
    utterance   a token, audio step or person crop    its time step
    context     the same, of the last J turns         how many turns back it is, from 1
    """

    values: Tensor  # B L D
    mask: Tensor  # B L, true where the row holds something
    index: Tensor  # B L

    def holding(self, values: Tensor) -> "Stream":
        return replace(self, values=values)

    def where(self, index: int) -> Tensor:
        return self.mask & (self.index == index)

    @property
    def present(self) -> Tensor:
        return self.mask.any(1)


Streams = dict[str, Stream]  # by modality, in the order text, audio, video


@dataclass(frozen=True)
class Batch:
    views: dict[str, Streams]
    token_ids: Tensor  # B L, of the tokens view
    speakers: Tensor  # B 1+J, the utterance first; numbered within the dialogue, -1 where unknown
    has_context: Tensor  # B, whether any turn comes before the utterance
    humour: Tensor | None = None  # B L D, of the tokens view; only HKT's released files have these features
    standardised: bool = False  # whether the trainer has scaled the values; a model only gets them so


@dataclass(frozen=True)
class Targets:
    label: Tensor  # B class numbers; B values for regression; or B C floats of 0 or 1, for several labels a sample
    sarcasm: Tensor  # B; NaN where unknown
    valence: Tensor  # B; NaN where unknown
    class_weights: Tensor | None = None
    sample_weights: Tensor | None = None  # B, with a mean of 1 over the part

    @property
    def groups(self) -> Tensor:
        """B numbers, equal for samples with the same label. A regression's values are grouped by their sign."""
        if self.label.ndim == 2:
            return (self.label[:, None] == self.label).all(-1).to(torch.uint8).argmax(1)  # the first one like it
        return self.label.sign() if self.label.is_floating_point() else self.label
