"""Bring this project to the installed release, and keep your own files, edits and params."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pipeline.messages.errors import DeadpanError, listing
from pipeline.project import INSTALLED, code_version, version_difference
from pipeline.project.template import ROOT
from pipeline.project.upgrading import UNMERGED, Plan, carry_out, git, plan_upgrade, write_undo

NAMES_SHOWN = 12  # a longer list of files is only counted, unless the user had a hand in them


def _undo_patch(folder: Path) -> Path:
    answer = git(folder, "rev-parse", "--git-path", "deadpan-upgrade.patch")
    if answer.returncode:
        raise DeadpanError("this project is in no git repository, so nothing could undo an upgrade. Run `git init`.")
    return Path(answer.stdout.decode().strip())


def _show(plan: Plan, all_names: bool) -> None:
    for outcome, names in sorted(plan.done.items()):
        is_listed = (
            all_names or len(names) <= NAMES_SHOWN or outcome in ("merged", "kept with your edits", "imports corrected")
        )
        count = f"{len(names)} file{'s' if len(names) > 1 else ''}"
        print(listing(f"{outcome.capitalize()}: {count}", names if is_listed else []))
    if plan.untracked:
        print(listing("Passed from git to DVC:", plan.untracked))
    if plan.notes:
        print(listing("Notes:", plan.notes))
    if plan.left_to_do:
        print(listing("Left for you to do:", plan.left_to_do))


def command(
    dry_run: Annotated[bool, Option("--dry-run", help="List every file that would change, and change none.")] = False,
) -> None:
    folder = Path()
    before = code_version(folder)
    if before is None:
        raise DeadpanError("this folder has no dvc.yaml and pipeline/. Run this in a project that `deadpan init` made.")
    if (folder / "tests" / "format_1").is_dir() and (folder / "pyproject.toml").is_file():
        raise DeadpanError("this is a clone of deadpan itself. Upgrade it with `git pull`, and then `make install`.")
    if folder.samefile(ROOT):
        raise DeadpanError(
            "this is the project's own copy of the code. Install the new release, and use its `deadpan`."
        )
    if before > INSTALLED:
        raise DeadpanError(str(version_difference(folder)))
    patch = _undo_patch(folder)
    plan = plan_upgrade(folder)
    if not plan.changes and not plan.untracked:
        print(f"This project has the files of deadpan {INSTALLED} already.")
        if plan.left_to_do:
            print(listing("Left for you to do:", plan.left_to_do))
        raise Exit(1 if plan.left_to_do else 0)
    if not dry_run:
        write_undo(folder, plan, patch)
        carry_out(folder, plan)
    print(f"{'This would upgrade' if dry_run else 'Upgraded'} the project from {before} to {INSTALLED}.")
    _show(plan, all_names=dry_run)
    if dry_run:
        return
    undo = shlex.join(["git", "apply", "--reverse", "--whitespace=nowarn", str(patch)])
    if plan.untracked:
        undo += " && git reset -q -- reports"
    print(f"To undo it: {undo}")
    if any(name.startswith(f"{UNMERGED}/") for name in plan.changes):
        print(f"Take what you need from {UNMERGED}/, and delete that folder. Until then, those edits have no effect.")
    print("Next: git add -A && dvc repro, and commit.")
    raise Exit(1 if plan.left_to_do else 0)
