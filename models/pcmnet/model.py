"""PC-MNet, from "PC-MNet: Dual-Level Congruity Modeling for Multimodal Sarcasm Detection via Polarity-Modulated
Attention", reconstructed from the paper's prose. The step numbers are those of docs/models.md.

B batch, Q query rows (text), K key rows (audio steps or person crops), N turns, D width, P polarity width.

Departures: without text, the first modality present is the query; a modality that is alone is also its own key;
for regression, the contrastive loss groups samples by the sign of the label; by default it compares vectors less
their batch's mean.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Streams, Targets
from models.common.layers import masked_mean, mean_of_known, mlp
from models.common.packing import Packed, layouts
from models.pcmnet import Config
from models.pcmnet.atomic import DotProductAttention, Polarity, PolarityAttention, contradiction
from models.pcmnet.composition import BipartiteGraphs, TripartiteGraph
from models.pcmnet.context import ContextGraph
from models.pcmnet.fusion import Fusion, contrastive_loss


class Encoder(nn.Sequential):
    """Step 1, an MLP."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__(*mlp(inputs, width, width, dropout))

    def forward(self, stream: Packed) -> Packed:
        first, activation, dropout, second = self
        assert isinstance(dropout, nn.Dropout)
        return stream.holding(second(stream.layout.dropped(dropout, activation(first(stream.values)))))


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        width = config.width
        modalities = list(dims.widths)
        self.config = config
        self.warmup_epochs = config.warmup_epochs
        self.query = modalities[0]
        self.keys = modalities[1:] or modalities
        pairs = len(self.keys)
        self.encoders = nn.ModuleDict({m: Encoder(size, width, config.dropout) for m, size in dims.widths.items()})
        self.polarity = Polarity(width, config.polarity_width)
        self.probe = nn.Linear(config.polarity_width, 1)
        attention = PolarityAttention if config.polarity_attention else DotProductAttention
        self.atomic = nn.ModuleDict({k: attention(width) for k in self.keys if config.atomic})
        graphs = TripartiteGraph if config.tripartite else BipartiteGraphs
        self.graphs = graphs(config, self.query, self.keys, dims.layers)
        self.context = ContextGraph(config, modalities, pairs) if config.context_graph else None
        sizes = {"atomic": pairs * width, "context": width, "graph": 2 * pairs * width}
        fused = {"atomic": config.atomic, "context": config.context_graph, "graph": config.direct_fusion}
        self.evidence = [name for name in sizes if fused[name]]
        self.fusion = Fusion([sizes[name] for name in self.evidence], width)
        self.classifier = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(width, dims.outputs))
        self.contrast = mlp(pairs * width, width, width)
        if config.zero_biases:  # random ones make all polarity vectors alike
            for name, parameter in [*self.encoders.named_parameters(), *self.polarity.named_parameters()]:
                if name.endswith(".bias"):
                    nn.init.zeros_(parameter)

    def encode(self, streams: Streams) -> dict[str, Packed]:
        return {
            m: self.encoders[m](Packed(layout.pack(streams[m].values), layout.pack(streams[m].index), layout))
            for m, layout in layouts({m: streams[m].mask for m in self.encoders}).items()
        }

    def forward(self, batch: Batch) -> Output:
        utterance = batch.views["utterance"]
        h = self.encode(utterance)  # step 1
        p = {m: self.polarity(stream.values) for m, stream in h.items()}  # step 2
        conflict = {k: contradiction(p[self.query], p[k]) for k in self.atomic}

        evidence = {"atomic": [attend(h[self.query], h[k], conflict[k]) for k, attend in self.atomic.items()]}  # step 3

        sides = self.graphs(h, p)  # step 4
        s_comp = torch.stack([F.cosine_similarity(query.float(), key.float()) for query, key in sides], 1)
        evidence["graph"] = [side for pair in sides for side in pair]

        if self.context is not None:  # step 5
            turns = batch.views["context"]
            context = {m: turns[m].holding(own.layout.unpack(own.values)) for m, own in self.encode(turns).items()}
            evidence["context"] = [self.context(h, context, batch.speakers, s_comp, self.polarity)]

        fused, weights = self.fusion([torch.cat(evidence[name], -1) for name in self.evidence])  # step 6
        z = self.contrast(torch.cat([query - key for query, key in sides], -1)).float()  # step 7

        pooled = torch.stack([stream.layout.mean(p[m]) for m, stream in h.items()], 1)
        pooled = masked_mean(pooled, torch.stack([utterance[m].present for m in h], 1))
        analysis = {f"fusion_{name}": weights[:, i] for i, name in enumerate(self.evidence)}
        analysis |= {"valence": self.probe(pooled).float().tanh().squeeze(-1), "congruity": s_comp}
        internals = {"z": z}
        if not self.training:  # for `explain`
            padded = {m: stream.layout.unpack(p[m]) for m, stream in h.items()}
            internals |= {f"contradiction_{k}": contradiction(padded[self.query], padded[k]) for k in self.keys}
        return Output(self.classifier(fused), fused, analysis, internals)

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        """Step 8: the task's loss, with the valence loss during the warm-up and the contrastive loss after it."""
        config = self.config
        task = task_loss(output.logits, targets)
        if epoch < self.warmup_epochs:
            errors = (output.analysis["valence"] - targets.valence.nan_to_num()) ** 2
            return task + config.valence_weight * mean_of_known(errors, ~targets.valence.isnan())
        contrast = self._contrast(self._directions(output), targets)
        if config.centre_contrast:  # vectors that far apart have a gradient of 1 / temperature, which drowns the task's
            contrast = contrast * config.temperature
        return config.task_weight * task + config.contrastive_weight * contrast

    def _directions(self, output: Output) -> Tensor:
        """Returns the contrast's unit vectors. Uncentred, they all point one way, and get almost no gradient."""
        z = output.internals["z"]
        if self.config.centre_contrast:
            z = z - z.mean(0)
        return F.normalize(z, dim=-1)

    def _contrast(self, z: Tensor, targets: Targets) -> Tensor:
        return contrastive_loss(z, targets.groups, self.config.temperature)

    def watched(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        """Measures how far the contrastive loss is below that of identical vectors, and how alike they are."""
        z = self._directions(output)
        collapsed = self._contrast(torch.zeros_like(z), targets)
        return {
            "contrastive_gain": collapsed - self._contrast(z, targets),
            "contrast_collapse": z.mean(0).square().sum(),
        }
