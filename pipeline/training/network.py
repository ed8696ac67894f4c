"""A model with all that stands between it and the cached features, built from a checkpoint's description."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Stream
from pipeline.schema.checkpoint import ModelInfo
from pipeline.storage.label_scale import midpoint
from pipeline.storage.tensors import Arrays
from pipeline.training.job import model_config
from pipeline.training.loader import Loader, collate
from pipeline.training.missing_inputs import (
    BATCH_SIZE,
    MOST_IMPUTATION_SAMPLES,
    MissingInputShifts,
    TextImputation,
    evenly_spread,
    line_rows,
    with_modalities_dropped,
)
from pipeline.training.train_params import train_settings

LEAST_DEVIATION = 1e-4  # a feature that varies less is only centred
TOLERANCE = 1e-3  # of a signature's logit; another CPU rounds differently
# A signature's samples: the rows of the line, those of each context turn, and whether only the first modality is there.
SAMPLES = ((7, 3, False), (30, 9, False), (5, 0, False), (11, 2, True))


def moments(rows: torch.Tensor) -> torch.Tensor:
    """Returns the count, the sum and the sum of squares of each feature. Those of several batches add up."""
    rows = rows.cpu().double()
    return torch.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])


class Scaler(nn.Module):
    """Standardises a modality's features by the training part's mean and deviation."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, totals: torch.Tensor) -> None:
        """Sets the mean and the deviation from the `moments` of all rows."""
        count, total, squares = totals
        mean = total / count.clamp(min=1)
        deviation = (squares / count.clamp(min=1) - mean**2).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(torch.where(deviation > LEAST_DEVIATION, deviation, 1))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean).div_(self.deviation)


class TargetScale(nn.Module):
    """Scales a regression's labels for the model: less the training part's midpoint, in units of its spread."""

    midpoint: torch.Tensor
    spread: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("midpoint", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def fit(self, labels: np.ndarray) -> None:
        self.midpoint.fill_(midpoint(labels))
        self.spread.fill_(float(labels.std()) or 1)

    def forward(self, labels: torch.Tensor) -> torch.Tensor:
        return (labels - self.midpoint) / self.spread


class Network(nn.Module):
    def __init__(self, info: ModelInfo, root: Path) -> None:
        """Builds the untrained network. A relative path to an encoder starts from `root`."""
        super().__init__()
        self.config = model_config(info)
        self.settings = train_settings(info)
        self.multi_label = info.features.dataset.multi_label
        dims = Dims(**info.dims.model_dump())
        backbone = []
        if self.config.needs_backbone:
            from pipeline.training.fine_tuning import load_backbone  # it imports transformers, which takes seconds

            backbone.append(load_backbone(info.features, root))
        self.model: Model = import_module(f"models.{info.model}.model").Net(self.config, dims, *backbone)
        self.top_layers = nn.ModuleDict()
        if self.settings.trains_top_layers:
            from pipeline.training.fine_tuning import load_top_layers

            self.top_layers.update(load_top_layers(info, root))
        self.scalers = nn.ModuleDict({modality: Scaler(width) for modality, width in dims.widths.items()})
        self.dropout = nn.Dropout(self.settings.input_dropout, inplace=True)
        self.missing = MissingInputShifts(len(dims.widths), dims.outputs) if self.settings.correct_missing else None
        self.target = TargetScale() if dims.outputs == 1 else None
        self.imputation = self._text_imputation(dims.widths)

    def _text_imputation(self, widths: dict[str, int]) -> TextImputation | None:
        """Returns None where text cannot be imputed, as for a model that reads tokens and not their vectors."""
        views = [view for view in self.config.views if view != "context"]
        can_impute = views and "text" in widths and len(widths) > 1 and not self.config.needs_backbone
        return TextImputation(views[0], widths) if self.settings.impute_text and can_impute else None

    def _pretrained(self) -> dict[str, torch.Tensor]:
        """Returns the encoders' frozen weights under LoRA. They never change, so no checkpoint holds them."""
        parameters = self.top_layers.named_parameters("top_layers")
        return {name: weight for name, weight in parameters if not weight.requires_grad}

    def weights(self) -> Arrays:
        pretrained = self._pretrained()
        return {name: value.cpu().numpy() for name, value in self.state_dict().items() if name not in pretrained}

    def load(self, weights: Arrays) -> None:
        self.load_state_dict(self._pretrained() | {name: torch.from_numpy(array) for name, array in weights.items()})

    def start_from(self, weights: Arrays) -> None:
        """Takes the trained weights that have the same name and shape. The scales stay those of this data."""
        shapes = {name: weight.shape for name, weight in self.state_dict().items()}
        fitting = {
            name: torch.from_numpy(array)
            for name, array in weights.items()
            if name.startswith(("model.", "top_layers.")) and shapes.get(name) == array.shape
        }
        self.load_state_dict(fitting, strict=False)

    def answers(self, logits: torch.Tensor) -> torch.Tensor:
        """Turns logits into class probabilities, or into a regression's value on the labels' scale."""
        if self.target is not None:
            return logits * self.target.spread.item() + self.target.midpoint.item()
        return logits.sigmoid() if self.multi_label else logits.softmax(-1)

    @torch.no_grad()
    def fit_scalers(self, batches: Iterable[Batch]) -> None:
        """Fits the scalers. Of a whole dialogue's rows only the line's count, so that those are centred."""
        self.eval()
        totals: dict[str, torch.Tensor] = {}
        for batch in batches:
            for view, streams in batch.views.items():
                for modality, stream in streams.items():
                    rows = self._encoded(view, modality, stream)[line_rows(view, stream)]
                    totals[modality] = moments(rows) + totals.get(modality, 0)
        for modality, scaler in self.scalers.items():
            assert isinstance(scaler, Scaler)
            scaler.fit(totals[modality])

    def fit_for_missing_inputs(self, loader: Loader, ids: Sequence[str]) -> None:
        """Fits the corrections for missing inputs. Call it after training."""

        def logits_of(batch: Batch) -> torch.Tensor:
            logits: torch.Tensor = self(batch).logits
            has_softmax = self.target is None and not self.multi_label
            return logits - logits.mean(-1, keepdim=True) if has_softmax else logits  # a softmax ignores their mean

        self.eval()
        if self.imputation is not None:
            batches = loader.batches(evenly_spread(ids, MOST_IMPUTATION_SAMPLES), BATCH_SIZE)
            self.imputation.fit(self._standardised(batch) for _, batch in batches)
        if self.missing is not None:
            self.missing.fit(logits_of, loader, ids)

    def _encoded(self, view: str, modality: str, stream: Stream) -> torch.Tensor:
        if modality not in self.top_layers:
            return stream.values
        return self.top_layers[modality](stream, by_turn=view == "context")

    def _prepared(self, view: str, modality: str, stream: Stream, is_scaled: bool) -> Stream:
        values = stream.values
        if not is_scaled:
            values = self.scalers[modality](self._encoded(view, modality, stream)).mul_(stream.mask[..., None])
        return stream.holding(self.dropout(values))

    def _standardised(self, batch: Batch) -> Batch:
        views = {
            view: {m: self._prepared(view, m, stream, batch.standardised) for m, stream in streams.items()}
            for view, streams in batch.views.items()
        }
        return replace(batch, views=views, standardised=True)

    def forward(self, batch: Batch) -> Output:
        batch = self._standardised(batch)
        if self.training and self.settings.modality_dropout:
            batch = with_modalities_dropped(batch, self.settings.modality_dropout, self.settings.keep_text)
        completed = batch if self.training or self.imputation is None else self.imputation(batch)
        output: Output = self.model(completed)
        return output if self.missing is None else replace(output, logits=self.missing(output.logits, batch))


def _sample(network: Network, turns: int, line_rows: int, turn_rows: int, only_first: bool) -> Arrays:
    """Makes up a sample by a formula, since a random generator's numbers may change with its library."""
    back = np.repeat(np.arange(turns, 0, -1), turn_rows)
    indices = {
        "tokens": np.repeat([0, 1], [len(back) + 1, line_rows]),
        "utterance": np.arange(line_rows),
        "context": back,
    }
    arrays = {"token_ids": 5 + np.arange(len(indices["tokens"])) % 11, "speakers": np.arange(turns + 1) % 2}
    for number, (modality, scaler) in enumerate(network.scalers.items()):
        mean, deviation = scaler.get_buffer("mean").numpy(), scaler.get_buffer("deviation").numpy()
        for view, index in indices.items():
            phases = np.outer(np.sqrt(np.arange(len(index)) + line_rows + number), np.arange(len(mean)) + len(view))
            arrays[f"{view}.{modality}"] = (mean + deviation * np.sin(phases)).astype(np.float32)
            arrays[f"{view}.{modality}.mask"] = np.full(len(index), not (only_first and number))
            arrays[f"{view}.{modality}.index"] = index
    return arrays


@torch.no_grad()
def signature(network: Network, info: ModelInfo) -> list[list[float]]:
    """Returns the logits of a network on the CPU for a made-up batch, to tell later whether code computes the same."""
    turns = info.features.params["text"]["context_turns"]
    samples = [_sample(network, turns, *shape) for shape in SAMPLES]
    batch = collate(samples, network.config.views, list(network.scalers), torch.device("cpu"))
    with torch.random.fork_rng(devices=[]):  # a model may draw noise
        torch.default_generator.manual_seed(0)
        return network.eval()(batch).logits.tolist()


def agree(found: object, stored: object) -> bool:
    ours, theirs = np.asarray(found), np.asarray(stored)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=True)
