"""A model's checkpoints, answering together."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from pydantic import ValidationError

import pipeline
from models.common.base import Output
from pipeline.inference.model_code import ModelCode, has_model, is_as_installed
from pipeline.inference.packs import CODE_FOLDER
from pipeline.inference.packs.opening import Pack
from pipeline.messages.errors import DeadpanError, explained
from pipeline.messages.progress import progress
from pipeline.provenance.code import ROOT
from pipeline.schema.checkpoint import CheckpointInfo
from pipeline.storage.files import digest
from pipeline.storage.results import read_checkpoint, read_run
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays, load_tensors
from pipeline.storage.workspace import Workspace
from pipeline.training.fit import evaluate
from pipeline.training.loader import Loader, collate
from pipeline.training.network import Network, agree, signature

SAMPLES_REPEATED = 4  # of those that a checkpoint without a signature was tested on
BATCH_SIZE = 16


class OtherCodeError(DeadpanError):
    """The code at hand does not compute what a checkpoint's did."""


def _repeats_stored_outputs(network: Network, path: Path, info: CheckpointInfo, root: Path) -> bool:
    """Whether a checkpoint gives its stored test outputs again. It passes if those, or their features, are gone."""
    aligned = root / "features" / "aligned"
    outputs = path.with_suffix(".outputs.safetensors")
    if not (outputs.exists() and (aligned / "index.json").exists()):
        return True
    store = Store(aligned)
    if store.fingerprint != info.features.fingerprint:
        return True
    stored, about = load_tensors(outputs)
    ids = about["ids"][:SAMPLES_REPEATED]
    loader = Loader(store, network.config.views, torch.device("cpu"))
    logits = evaluate(network, loader, ids, len(ids))["logits"]
    return agree(network.answers(logits), stored["output"][: len(ids)])


def _computes_as_in_training(network: Network, path: Path, info: CheckpointInfo, root: Path) -> bool:
    if info.signature:
        return agree(signature(network, info), info.signature)
    return _repeats_stored_outputs(network, path, info, root)


def _other_code(path: Path, model: str) -> OtherCodeError:
    return OtherCodeError(
        f"{path} was trained with other code than models/{model} and its helpers have now, so its "
        "answers would be wrong. Run `dvc repro`, or undo the edit."
    )


def _restored(path: Path, root: Path) -> tuple[Network, CheckpointInfo]:
    weights, info = read_checkpoint(path)
    network = Network(info, root).eval()
    try:
        network.load(weights)
    except RuntimeError as error:
        raise _other_code(path, info.model) from error
    return network, info


def load_checkpoint(path: Path, root: Path) -> Network:
    """Loads one checkpoint on the imported code, and refuses it if that no longer computes as in training."""
    network, info = _restored(path, root)
    if not _computes_as_in_training(network, path, info, root):
        raise _other_code(path, info.model)
    return network


class Ensemble:
    def __init__(
        self, folder: Path, root: Path, fold: int | None, device: torch.device, code: ModelCode | None = None
    ) -> None:
        """Loads a model's checkpoints, by default on the installed code. Encoders' paths start from `root`."""
        self.info = read_run(folder)
        self.device = device
        self.code = code or ModelCode()
        names = [name for name in self.info.folds if fold is None or name.endswith(f"-fold{fold}")]
        if not names:
            raise DeadpanError(f"{folder} has no fold {fold}. It has {', '.join(self.info.folds)}.")
        self.paths = [folder / f"{name}.safetensors" for name in names]
        self.checkpoints: list[CheckpointInfo] = []
        self.networks: list[Network] = []
        with self.code.imported():
            self._load(root)
        self.info = self.info.model_copy(update={"started_from": self.checkpoints[0].started_from})

    def _load(self, root: Path) -> None:
        """Builds the networks. Those with the same settings run the same code, so only the first is checked."""
        tried = set()
        for path in self.paths:
            network, info = _restored(path, root)
            settings = digest(info.config, info.train, info.dims.layers)
            if settings not in tried and not _computes_as_in_training(network, path, info, root):
                raise _other_code(path, info.model)
            tried.add(settings)
            self.checkpoints.append(info)
            self.networks.append(network.to(self.device))

    @property
    def reads_turns(self) -> bool:
        """Whether it reads what `text.turn_encoder` gives, and not only the dialogue as one text."""
        return any(network.config.views != ("tokens",) for network in self.networks)

    @torch.no_grad()
    def outputs(self, samples: Sequence[Arrays]) -> list[Output]:
        modalities = list(self.info.dims.widths)
        batch = collate(samples, self.networks[0].config.views, modalities, self.device)
        with self.code.imported():
            return [network(batch) for network in self.networks]

    def answers(self, samples: Sequence[Arrays]) -> torch.Tensor:
        """Returns networks x samples x outputs: probabilities, or the value of a regression."""
        pairs = zip(self.networks, self.outputs(samples), strict=True)
        return torch.stack([network.answers(output.logits) for network, output in pairs]).cpu()

    def stored_answers(self, store: Store, ids: Sequence[str]) -> torch.Tensor:
        """Returns the `answers` for any number of a store's samples, which are read a batch at a time."""
        batches = [ids[start : start + BATCH_SIZE] for start in range(0, len(ids), BATCH_SIZE)]
        shown = progress(batches, self.info.model, len(batches), "batch", after_s=10)
        return torch.cat([self.answers([store.read(id_) for id_ in batch]) for batch in shown], 1)

    def __call__(self, samples: Sequence[Arrays]) -> torch.Tensor:
        """Returns the mean probabilities, or the mean value of a regression."""
        return self.answers(samples).mean(0)


def _with_code(folder: Path, root: Path, fold: int | None, device: torch.device, code_root: Path) -> Ensemble:
    subject = f"{code_root / 'models' / folder.name} cannot load {folder}"
    with explained(subject, "Install what its code imports, or restore the code that it was trained with."):
        return Ensemble(folder, root, fold, device, ModelCode(code_root))


def _with_installed_code(
    folder: Path, root: Path, fold: int | None, device: torch.device, code_root: Path, is_of_this_release: bool
) -> Ensemble | None:
    """Loads a model on the installed code, or returns None if it needs the code under `code_root`.

    The code of another release differs even if nobody has edited it, so there the stored signatures decide.
    """
    model = folder.name
    if not has_model(ROOT, model):
        return None
    if not has_model(code_root, model) or is_as_installed(code_root, model):
        return _with_code(folder, root, fold, device, ROOT)
    if not is_of_this_release:
        with suppress(OtherCodeError, ValidationError):
            return Ensemble(folder, root, fold, device)
    return None


def _is_of_this_release(project: Path) -> bool:
    """Whether a project's copy of `pipeline/` has the imported one's version. One without a copy counts as such."""
    copy = project / "pipeline" / "__init__.py"
    return not copy.is_file() or f'"{pipeline.__version__}"'.encode() in copy.read_bytes()


def project_ensemble(workspace: Workspace, model: str, fold: int | None, device: torch.device) -> Ensemble:
    """Loads a project's model, on the project's code if its owner has written or edited that."""
    folder = workspace.runs / model
    code_root = workspace.home.resolve() if workspace.is_project else ROOT
    if found := _with_installed_code(folder, workspace.root, fold, device, code_root, _is_of_this_release(code_root)):
        return found
    if not has_model(code_root, model):
        raise DeadpanError(f"{folder} needs {workspace.home / 'models' / model}, which is gone. Restore that folder.")
    return _with_code(folder, workspace.root, fold, device, code_root)


def packed_ensemble(pack: Pack, model: str, fold: int | None, device: torch.device) -> Ensemble:
    """Loads a pack's model. The pack's own code runs only if it is needed, and its user has consented."""
    folder = pack.folder / "runs" / model
    code_root = pack.folder / CODE_FOLDER
    try:
        if found := _with_installed_code(folder, pack.folder, fold, device, code_root, pack.is_of_this_release):
            return found
        if not has_model(code_root, model):
            raise DeadpanError(f"{pack.name} lacks the code of {model}. Ask its author to pack it again.")
        if not pack.trusted:
            raise DeadpanError(
                f"{model} of {pack.name} needs its own code, which is not run without your consent. Read {code_root}, "
                "and if you trust it, add --trust-remote-code, or trust_remote_code=True in "
                "`Predictor.from_pretrained`."
            )
        return _with_code(folder, pack.folder, fold, device, code_root)
    except OtherCodeError as error:
        raise DeadpanError(
            f"{model} of {pack.name} does not answer on this machine as it did for its author. "
            f"Install deadpan {pack.info.release}, which wrote it."
        ) from error
