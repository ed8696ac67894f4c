"""The transformer of MulT, which later comparators build on, and their way into it."""

from torch import Tensor, nn

from models import AttentionConfig
from models.common.batch import Streams
from models.common.layers import Attention, mlp, with_positions


class Block(nn.Module):
    def __init__(self, width: int, config: AttentionConfig) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), Attention(width, config.heads)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(width, 4 * width, width, config.dropout))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.norm(x), self.norm(source), mask))
        return x + self.dropout(self.feed_forward(x))


class Transformer(nn.Module):
    """Every layer reads the same low-level `source`; without one, this is self-attention."""

    def __init__(self, width: int, depth: int, config: AttentionConfig) -> None:
        super().__init__()
        self.blocks, self.norm = nn.ModuleList(Block(width, config) for _ in range(depth)), nn.LayerNorm(width)

    def forward(self, x: Tensor, source: Tensor | None, mask: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, x if source is None else source, mask)
        return self.norm(x)


class Embedding(nn.Module):
    """Each modality at one width, with positions, and marked as context or utterance."""

    def __init__(self, inputs: dict[str, int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleDict({m: nn.Linear(size, width) for m, size in inputs.items()})
        self.roles = nn.Embedding(2, width)

    def forward(self, streams: Streams) -> Streams:
        marked = {
            m: project(streams[m].values) + self.roles(streams[m].index) for m, project in self.projections.items()
        }
        return {m: streams[m].holding(with_positions(x)) for m, x in marked.items()}
