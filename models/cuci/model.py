"""CUCI-Net, from "Beyond Isolated Utterances: Cue-Guided Interaction for Context-Dependent Conversational
Multimodal Understanding". `forward` follows its Algorithm 1.

B batch, L subwords of `[CLS] context [SEP] utterance [SEP]`, D width, R routers.

Departures (docs/models.md has them all): ALBERT's states come from the cache unless it is fine-tuned; the prior `s`
can be supervised; without text, the first modality present is the anchor.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.backbone import Backbone
from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Streams, Targets
from models.common.layers import Attention, filled_rows, masked_max, start_small
from models.common.packing import Packed, layouts
from models.cuci import Config
from models.cuci.cue import Cue
from models.cuci.interaction import AdaptiveAggregation, EqualAggregation, Guided, InteractionLayer
from models.cuci.structure import Branch, Encoded, gate_loss, prior_loss, relation


class Inputs:
    """The streams without their empty rows, packed, and the way back to a row for each sample."""

    def __init__(self, tokens: Streams, from_the_line: bool) -> None:
        """Positions that count `from_the_line` do not tell the context's length."""
        kept = {m: filled_rows(stream.mask) for m, stream in tokens.items()}
        self._masks = {m: stream.mask.gather(1, kept[m]) for m, stream in tokens.items()}
        self._indices = {m: stream.index.gather(1, kept[m]) for m, stream in tokens.items()}
        self.packed = {}
        self.positions = {}
        for m, layout in layouts(self._masks).items():
            values, index = tokens[m].values, tokens[m].index
            starts = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
            rows = F.embedding(layout.pack(starts + kept[m]), values.flatten(0, 1))
            self.packed[m] = Packed(rows, layout.pack(self._indices[m]), layout)
            self.positions[m] = layout.pack(kept[m] - from_the_line * index.argmax(1, keepdim=True))

    def present(self, modality: str) -> Tensor:
        return self._masks[modality].any(1)

    def padded(self, modality: str, streams: dict[str, Packed]) -> Stream:
        packed = streams[modality]
        return Stream(packed.layout.unpack(packed.values), self._masks[modality], self._indices[modality])

    def all_padded(self, streams: dict[str, Packed]) -> Streams:
        return {modality: self.padded(modality, streams) for modality in streams}


class Net(Model):
    restarts_schedule = True

    def __init__(self, config: Config, dims: Dims, backbone: Backbone | None = None) -> None:
        super().__init__()
        modalities = list(dims.widths)
        nonverbal = [modality for modality in modalities if modality != "text"]
        self.config = config
        self.backbone = backbone
        self.anchor = modalities[0]
        is_routed = config.dual_experts and bool(nonverbal)

        self.branches = nn.ModuleList([Branch(config, dims.widths)])
        if not config.shared_branches and config.guidance:
            self.branches.append(Branch(config, dims.widths))
        elif not config.shared_branches and is_routed:  # only the relation reads it, and needs only the anchor
            self.branches.append(Branch(config, {self.anchor: dims.widths[self.anchor]}))
        self.prior = nn.Linear(3 * config.width, 1) if is_routed else None
        self.cue = Cue(config, modalities) if config.guidance else None
        self.layers = nn.ModuleList(InteractionLayer(config, modalities) for _ in range(dims.layers))
        is_adaptive = config.adaptive_aggregation and len(modalities) > 1
        self.aggregate = AdaptiveAggregation(config, len(modalities)) if is_adaptive else EqualAggregation(config)
        self.classifier = nn.Sequential(
            nn.LayerNorm(self.aggregate.width),
            nn.Dropout(config.dropout),
            nn.Linear(self.aggregate.width, dims.outputs),
        )
        self.warmup_epochs = config.warmup_epochs if nonverbal else 0
        warmed_up = nonverbal if self.warmup_epochs else []
        self.warmup_heads = nn.ModuleDict({modality: nn.Linear(config.width, dims.outputs) for modality in warmed_up})
        if config.line_first:
            self._start_from_the_line()

    def _start_from_the_line(self) -> None:
        """Shrinks weights so that the classifier first reads the mean of the line's features, and little else."""
        for branch in self._branches():
            start_small(*(weight for weight in branch.projections.parameters() if weight.ndim > 1))
        for module in self.layers.modules():
            if isinstance(module, Attention):
                start_small(*module.out.parameters())
            elif isinstance(module, Guided):
                start_small(*module.read[-1].parameters())
        if self.aggregate.apart:
            start_small(self.classifier[-1].get_parameter("weight")[:, : self.config.width])

    def _branches(self) -> list[Branch]:
        """Returns the primary branch, and then the structure-preserving one unless they are shared."""
        return [branch for branch in self.branches if isinstance(branch, Branch)]

    def _tokens(self, batch: Batch) -> Streams:
        tokens = batch.views["tokens"]
        return tokens if self.backbone is None else tokens | {"text": tokens["text"].holding(self.backbone(batch))}

    def forward(self, batch: Batch) -> Output:
        inputs = Inputs(self._tokens(batch), self.config.line_first)
        projected = [branch.project(inputs.packed) for branch in self._branches()]
        r = relation(inputs.padded(self.anchor, projected[-1]))
        encoded = [branch(own, inputs.positions, r) for branch, own in zip(self.branches, projected, strict=True)]
        primary = encoded[0]
        structure = encoded[-1]

        guidance = self.cue(inputs.all_padded(structure.streams)) if self.cue is not None else None
        streams = primary.streams
        for layer in self.layers:
            streams = layer(streams, guidance)
        z, alpha = self.aggregate(inputs.all_padded(streams))

        analysis = {"modality_weights": alpha}
        internals = {}
        if self.prior is not None:
            routers = [
                (logits, inputs.present(m)[:, None]) for branch in encoded for m, logits in branch.routing.items()
            ]
            internals["prior"] = self.prior(r).squeeze(-1)
            internals["routing"] = torch.cat([logits for logits, _ in routers], 1)
            internals["routed"] = torch.cat([present.expand_as(logits) for logits, present in routers], 1)
            for modality, logits in primary.routing.items():
                is_absent = ~inputs.present(modality)[:, None]
                analysis[f"routing_{modality}"] = logits.sigmoid().masked_fill(is_absent, torch.nan)
        if self.warmup_heads:
            internals["alone"] = self._each_modality_alone(inputs, encoded)
        return Output(self.classifier(z), z, analysis, internals)

    def _each_modality_alone(self, inputs: Inputs, encoded: list[Encoded]) -> Tensor:
        """Returns the warm-up's logits from each nonverbal encoder alone: encoders x B x outputs."""
        logits = [
            self.warmup_heads[modality](masked_max(stream.values, stream.mask))
            for branch in encoded
            for modality, stream in inputs.all_padded(branch.streams).items()
            if modality in self.warmup_heads
        ]
        return torch.stack(logits)

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        internals = output.internals
        if epoch < self.warmup_epochs:
            return torch.stack([task_loss(logits, targets) for logits in internals["alone"]]).mean()
        loss = task_loss(output.logits, targets)
        if self.prior is None:
            return loss
        bias_weight = 1 - (epoch - self.warmup_epochs) / max(epochs - self.warmup_epochs - 1, 1)
        gate = gate_loss(internals["routing"], internals["routed"], internals["prior"], bias_weight)
        loss = loss + self.config.gate_weight * gate  # Eq. 16
        return loss + self.config.prior_weight * prior_loss(internals["prior"], targets.sarcasm)

    def own_learning_rates(self) -> list[tuple[nn.Module, float]]:
        nonverbal = [
            module
            for branch in self._branches()
            for m in branch.encoders
            for module in (branch.projections[m], branch.encoders[m])
        ]
        text = [] if self.backbone is None else [(self.backbone, self.config.text_lr)]
        return [*((module, self.config.nonverbal_lr) for module in nonverbal), *text]
