"""Write the trained models as a folder that stands alone, with a model card."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import Models
from pipeline.inference.packs import CODE_FOLDER
from pipeline.inference.packs.packing import write_pack
from pipeline.messages.errors import listing, warn
from pipeline.reports.wording import counted, joined


def command(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    model: Models = None,
    refit: Annotated[
        bool,
        Option("--refit", help="Train each model once more, on all the data, and pack that in place of its folds."),
    ] = False,
) -> None:
    info = write_pack(folder, Path(), model, refit)
    if data_files := [name for name in info.files if name.startswith(CODE_FOLDER) and not name.endswith(".py")]:
        warn(
            listing(
                "these files of a model's folder are packed with its code. Check that you may share them:", data_files
            )
        )
    megabytes = sum((folder.expanduser() / name).stat().st_size for name in [*info.files, *info.checkpoints]) / 1e6
    held = f"refitted on {info.samples:,} samples" if refit else counted(len(info.checkpoints), "checkpoint")
    print(f"Wrote {folder}: {joined(info.models)}, {held}, {megabytes:,.1f} MB.")
    print(f"Read its README.md before you share it. Use it with --from {shlex.quote(str(folder))}.")
