"""A model's checkpoints, answering together."""

from collections.abc import Sequence
from pathlib import Path

import torch

from models.common.base import Output
from pipeline.cache.code_versions import ROOT
from pipeline.inference.model_code import ModelCode, has_model, is_as_installed
from pipeline.inference.packs import CODE_FOLDER
from pipeline.inference.packs.opening import Pack
from pipeline.messages.errors import DeadpanError, explained
from pipeline.schema.checkpoint import CheckpointInfo
from pipeline.storage.files import digest
from pipeline.storage.results import read_checkpoint, read_run
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays, load_tensors
from pipeline.storage.workspace import Workspace
from pipeline.training.fit import evaluate
from pipeline.training.loader import Loader, collate
from pipeline.training.network import Network, agree, signature

SAMPLES_REPEATED = 4


class OtherCodeError(DeadpanError):
    """The code at hand does not compute what a checkpoint's did."""


def _repeats_stored_outputs(network: Network, path: Path, info: CheckpointInfo, root: Path) -> bool:
    """For a checkpoint without a signature, as far as the features that it was tested on are still there."""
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
    """One checkpoint alone, on the code that is imported."""
    network, info = _restored(path, root)
    if not _computes_as_in_training(network, path, info, root):
        raise _other_code(path, info.model)
    return network


class Ensemble:
    def __init__(
        self, folder: Path, root: Path, fold: int | None, device: torch.device, code: ModelCode | None = None
    ) -> None:
        """`root` is where a relative path to an encoder starts from. The `code` is by default the installed one."""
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
        """Checkpoints with the same settings run the same code, so only the first of them is tried."""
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
        """Each network's probabilities, or its value for a regression."""
        pairs = zip(self.networks, self.outputs(samples), strict=True)
        return torch.stack([network.answers(output.logits) for network, output in pairs]).cpu()

    def __call__(self, samples: Sequence[Arrays]) -> torch.Tensor:
        """The mean probabilities, or the mean value of a regression."""
        return self.answers(samples).mean(0)


def _with_first_code_that_fits(
    folder: Path, root: Path, fold: int | None, device: torch.device, code_roots: list[Path]
) -> Ensemble:
    """The installed code comes last: that of an earlier release may not fit today's pipeline."""
    failures = []
    for code_root in code_roots:
        subject = f"{code_root / 'models' / folder.name} cannot load {folder}"
        try:
            with explained(subject, "Install what its code imports, or restore the code that it was trained with."):
                return Ensemble(folder, root, fold, device, ModelCode(code_root))
        except DeadpanError as error:
            failures.append(error)
    raise failures[0]


def _code_roots(beside: Path, model: str) -> list[Path]:
    """`beside` holds the code that came with the checkpoints."""
    roots = [beside] if has_model(beside, model) and not is_as_installed(beside, model) else []
    return [*roots, ROOT] if has_model(ROOT, model) else roots


def project_ensemble(workspace: Workspace, model: str, fold: int | None, device: torch.device) -> Ensemble:
    folder = workspace.runs / model
    code_roots = _code_roots(workspace.home.resolve() if workspace.is_project else ROOT, model)
    if not code_roots:
        raise DeadpanError(f"{folder} needs {workspace.home / 'models' / model}, which is gone. Restore that folder.")
    return _with_first_code_that_fits(folder, workspace.root, fold, device, code_roots)


def packed_ensemble(pack: Pack, model: str, fold: int | None, device: torch.device) -> Ensemble:
    """Without consent, the installed code stands in for the pack's if it is the same, or that of another release."""
    folder = pack.folder / "runs" / model
    code_root = pack.folder / CODE_FOLDER
    code_roots = _code_roots(code_root, model)
    if not code_roots:
        raise DeadpanError(f"{pack.name} lacks the code of {model}. Ask its author to pack it again.")
    needs_consent = DeadpanError(
        f"{model} of {pack.name} needs its own code, which is not run without your consent. Read {code_root}, and if "
        "you trust it, add --trust-remote-code, or trust_remote_code=True in `Predictor.from_pretrained`."
    )
    if not pack.trusted and code_root in code_roots:
        if pack.is_of_this_release or ROOT not in code_roots:
            raise needs_consent
        code_roots = [ROOT]
    try:
        return _with_first_code_that_fits(folder, pack.folder, fold, device, code_roots)
    except OtherCodeError as error:
        raise DeadpanError(
            f"{model} of {pack.name} does not answer here as it did for its author. "
            f"Install deadpan {pack.info.release}, which wrote it."
        ) from error
