"""A model's checkpoints, answering together."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch

from models.common.base import Output
from pipeline.config.params import Params
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.files import read_json
from pipeline.storage.tensors import Arrays, load_tensors
from pipeline.storage.workspace import Workspace
from pipeline.training.fit import to_probabilities
from pipeline.training.loader import collate
from pipeline.training.network import Network


def load_checkpoint(path: Path, root: Path) -> Network:
    weights, description = load_tensors(path)
    network = Network(description, root)
    try:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise DeadpanError(f"{path} was trained with other code for its model. Run `dvc repro`.") from error
    return network.eval()


def trained_models(workspace: Workspace, wanted: Sequence[str] | None) -> list[str]:
    """By default those that `params.yaml` lists: a model dropped from the list may have left its folder behind."""
    present = sorted(path.parent.name for path in workspace.runs.glob("*/run.json"))
    if not present:
        raise DeadpanError(f"{workspace.runs} holds no trained model. Run `dvc repro` in the project first.")
    if missing := [name for name in wanted or () if name not in present]:
        raise DeadpanError(f"{missing[0]} is not in {workspace.runs}. Choose from {', '.join(present)}, or train it.")
    params = workspace.home / "params.yaml"
    listed = Params.load(params).models if params.exists() else []
    return list(wanted or [name for name in listed if name in present] or present)


class Ensemble:
    def __init__(self, folder: Path, root: Path, fold: int | None, device: torch.device) -> None:
        self.description, self.device = read_json(folder / "run.json"), device
        names = [name for name in self.description["folds"] if fold is None or name.endswith(f"-fold{fold}")]
        if not names:
            raise DeadpanError(f"{folder} has no fold {fold}. It has {', '.join(self.description['folds'])}.")
        self.paths = [folder / f"{name}.safetensors" for name in names]
        self.networks = [load_checkpoint(path, root).to(device) for path in self.paths]

    @cached_property
    def members(self) -> list[tuple[int, int, list[str]]]:
        """Each network's seed, fold and test samples."""
        return [(own["seed"], own["fold"], own["held_out"]) for _, own in map(load_tensors, self.paths)]

    @torch.no_grad()
    def outputs(self, samples: Sequence[Arrays]) -> list[Output]:
        modalities = list(self.description["dims"]["widths"])
        batch = collate(samples, self.networks[0].config.views, modalities, self.device)
        return [network(batch) for network in self.networks]

    def __call__(self, samples: Sequence[Arrays]) -> torch.Tensor:
        """The mean probabilities, or the mean value of a regression."""
        return torch.stack([to_probabilities(output.logits) for output in self.outputs(samples)]).mean(0).cpu()
