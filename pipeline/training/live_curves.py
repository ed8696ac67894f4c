"""Each epoch's losses, written while a fold trains: through DVCLive, and for TensorBoard on request.

They go to `dvclive/EXPERIMENT/MODEL/seedS-foldF` in the main checkout, where `--temp` and `--queue` runs can be watched
too. Git ignores that folder, and no stage reads it.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from pipeline.messages.errors import MissingExtraError, warn
from pipeline.training.job import FoldJob

FOLDER = "dvclive"

EpochLog = Callable[[Mapping[str, float]], None]  # takes one entry of a fold's history


def _open_dvclive(folder: Path, root: Path) -> Any:
    """Returns a logger that only writes into the folder, and saves no experiment."""
    os.environ.setdefault("DVC_STUDIO_OFFLINE", "true")  # each fold would be posted as an experiment of its own
    from dvclive import Live

    with chdir(root):  # outside a DVC project, DVCLive would create one
        return Live(str(folder), report="html", save_dvc_exp=False, dvcyaml=None)


def _open_tensorboard(folder: Path) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise MissingExtraError("runtime.tensorboard needs TensorBoard. Run `pip install tensorboard`.") from error
    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    return SummaryWriter(str(folder))


class _Curves:
    def __init__(self, job: FoldJob, closing: ExitStack) -> None:
        root = job.workspace.root
        experiment = os.environ.get("DVC_EXP_NAME") or "workspace"
        folder = root / FOLDER / experiment / job.info.model / f"seed{job.seed}-fold{job.fold}"
        folder.mkdir(parents=True, exist_ok=True)
        (root / FOLDER / ".gitignore").write_text("*\n")
        self.live = _open_dvclive(folder, root)
        self.board = closing.enter_context(_open_tensorboard(folder)) if job.runtime.tensorboard else None

    def add(self, entry: Mapping[str, float]) -> None:
        """Writes one epoch. `Live.next_step` and `Live.end` are not called, since they would stage files in git."""
        self.live.step = entry["epoch"]
        for name, value in entry.items():
            if name != "epoch":
                self.live.log_metric(name, value)
                if self.board:
                    self.board.add_scalar(name, value, entry["epoch"])
        self.live.make_summary()
        self.live.make_report()
        if self.board:
            self.board.flush()


@contextmanager
def live_curves(job: FoldJob) -> Iterator[EpochLog]:
    """Yields the function that logs an epoch. It writes nothing for a study, or outside a DVC project."""
    is_wanted = job.workspace.is_project and (job.workspace.root / ".dvc").is_dir()
    curves = None
    with ExitStack() as closing:

        def log(entry: Mapping[str, float]) -> None:
            nonlocal curves, is_wanted
            if not is_wanted:
                return
            try:
                if curves is None or entry["epoch"] == 1:  # a fold can start again with smaller batches
                    closing.close()
                    curves = _Curves(job, closing)
                curves.add(entry)
            except MissingExtraError:
                raise
            except Exception as error:  # DVCLive also fails on a git repository without a commit
                is_wanted = False
                warn(f"fold {job.fold} trains on without live curves: {error}")

        yield log
