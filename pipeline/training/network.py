"""A model with all that stands between it and the cached features, built from what its checkpoint says."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import torch
from torch import nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Stream
from pipeline.schema.checkpoint import ModelInfo
from pipeline.storage.tensors import Arrays
from pipeline.training.job import FINE_TUNING, model_config
from pipeline.training.loader import Loader
from pipeline.training.missing_inputs import BATCH_SIZE, MissingInputShifts, evenly_spread
from pipeline.training.modality_dropout import with_modalities_dropped
from pipeline.training.scaling import Scaler, TargetScale, moments
from pipeline.training.text_imputation import MOST_SAMPLES, TextImputation, line_rows
from pipeline.training.train_params import train_settings


class Network(nn.Module):
    def __init__(self, info: ModelInfo, root: Path) -> None:
        """`root` is where a relative path to an encoder starts from."""
        super().__init__()
        self.config = model_config(info)
        self.settings = train_settings(info)
        self.multi_label = info.features.dataset.multi_label
        dims = Dims(**info.dims.model_dump())
        backbone = [import_module(FINE_TUNING).load_backbone(info.features, root)] if self.config.needs_backbone else []
        self.model: Model = import_module(f"models.{info.model}.model").Net(self.config, dims, *backbone)
        self.top_layers = nn.ModuleDict()
        if self.settings.trains_top_layers:
            self.top_layers.update(import_module(FINE_TUNING).load_top_layers(info, root))
        self.scalers = nn.ModuleDict({modality: Scaler(width) for modality, width in dims.widths.items()})
        self.dropout = nn.Dropout(self.settings.input_dropout, inplace=True)
        self.missing = MissingInputShifts(len(dims.widths), dims.outputs) if self.settings.correct_missing else None
        self.target = TargetScale() if dims.outputs == 1 else None
        self.imputation = self._text_imputation(dims.widths)

    def _text_imputation(self, widths: dict[str, int]) -> TextImputation | None:
        """A model that trains its text encoder reads tokens, for which no vector can stand."""
        views = [view for view in self.config.views if view != "context"]
        can_impute = views and "text" in widths and len(widths) > 1 and not self.config.needs_backbone
        return TextImputation(views[0], widths) if self.settings.impute_text and can_impute else None

    def _pretrained(self) -> dict[str, torch.Tensor]:
        """The encoders' weights under LoRA. They never change, so no checkpoint holds them."""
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
        """Class probabilities, or a regression's value on the labels' scale."""
        if self.target is not None:
            return logits * self.target.spread.item() + self.target.midpoint.item()
        return logits.sigmoid() if self.multi_label else logits.softmax(-1)

    @torch.no_grad()
    def fit_scalers(self, batches: Iterable[Batch]) -> None:
        """Of a whole dialogue's rows only the line's count, so that those are centred."""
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
        """Once it is trained."""

        def logits_of(batch: Batch) -> torch.Tensor:
            logits: torch.Tensor = self(batch).logits
            has_softmax = self.target is None and not self.multi_label
            return logits - logits.mean(-1, keepdim=True) if has_softmax else logits  # a softmax ignores their mean

        self.eval()
        if self.imputation is not None:
            batches = loader.batches(evenly_spread(ids, MOST_SAMPLES), BATCH_SIZE)
            self.imputation.fit(self._standardised(batch) for _, batch in batches)
        if self.missing is not None:
            self.missing.fit(logits_of, loader, ids)

    def _encoded(self, view: str, modality: str, stream: Stream) -> torch.Tensor:
        if modality not in self.top_layers:
            return stream.values
        return self.top_layers[modality](stream, by_turn=view == "context")

    def _prepared(self, view: str, modality: str, stream: Stream) -> Stream:
        values = self.scalers[modality](self._encoded(view, modality, stream))
        return stream.holding(self.dropout(values).mul_(stream.mask[..., None]))

    def _standardised(self, batch: Batch) -> Batch:
        views = {
            view: {modality: self._prepared(view, modality, stream) for modality, stream in streams.items()}
            for view, streams in batch.views.items()
        }
        return replace(batch, views=views)

    def forward(self, batch: Batch) -> Output:
        batch = self._standardised(batch)
        if self.training and self.settings.modality_dropout:
            batch = with_modalities_dropped(batch, self.settings.modality_dropout, self.settings.keep_text)
        completed = batch if self.training or self.imputation is None else self.imputation(batch)
        output: Output = self.model(completed)
        return output if self.missing is None else replace(output, logits=self.missing(output.logits, batch))
