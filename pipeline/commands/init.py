"""Make a ready project with the demo. Nothing is overwritten."""

from pathlib import Path

from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.project import version_difference
from pipeline.project.template import RECORD, as_record, installed_release, pins, project_files
from pipeline.project.upgrading import git
from pipeline.storage.files import write_bytes


def command(folder: Path) -> None:
    git(Path(), "--version")  # refuses before anything is written, if git is missing
    if difference := version_difference(folder):
        raise DeadpanError(f"{folder} is a project already: {difference}")
    files = {name: path.read_bytes() for name, path in project_files().items()}
    files |= {name: text.encode() for name, text in pins().items()}
    files[RECORD] = as_record(installed_release())
    for parent in {folder / parent for name in files for parent in Path(name).parents}:
        if parent.exists() and not parent.is_dir():
            raise DeadpanError(f"{parent} is a file, where the project needs a folder. Move it, or choose another DIR.")
    new = [name for name in files if not (folder / name).exists() and not (folder / name).is_symlink()]
    for name in new:
        write_bytes(folder / name, files[name])
    if kept := [name for name in files if name not in new]:
        warn(listing(f"{len(kept)} files were there already, and are unchanged:", kept[:10]))
    if not (folder / ".git").exists():
        steps = [["init"], ["add", "--force", "--", *new], ["commit", "-m", "Start a deadpan project"]]
        if any(git(folder, *step).returncode for step in steps):
            warn("the first commit failed; `dvc exp run` needs one. Set git's user.name and user.email, and commit.")
    print(f"{folder} is ready. Go there, and run `dvc repro`.")
