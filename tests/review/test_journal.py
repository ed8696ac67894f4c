"""The labellers' files: what git does to them, copies of them, and damage."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.support import table_rows

LABELS = "labels/own/sarcasm"


def git(project, commands):
    """Runs git commands that are separated by semicolons, and returns what the last one printed."""
    for command in commands.split(";"):
        whole = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *command.split()]
        result = subprocess.run(whole, cwd=project.folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"git {command}: {result.stdout}{result.stderr}"
    return result.stdout


def old_file(project, name, labels, keys="ann"):
    """Writes answers as release 0.4 did."""
    path = project.folder / LABELS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    about = {"format_version": 1, "time": "2026-03-02T09:14:07Z", "role": "answer"}
    rows = table_rows(len(labels))
    events = [
        about | {"key": f"{keys}{row['id']}", "id": row["id"], "text": row["text"], "change": {"label": int(label)}}
        for row, label in zip(rows, labels, strict=True)
    ]
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


@pytest.fixture
def repository(bare):
    git(bare.with_table(table_rows(12, label="")), "init -q -b main; add -A; commit -qm data")
    return bare


def clone(project, folder):
    git(project, f"clone -q . {folder}")
    return SimpleNamespace(folder=folder)


@pytest.mark.parametrize(
    "commands",
    [
        "reset -q --hard HEAD~1; clean -qxdf",
        "stash -q --all",
        "add -A; stash -q",
        "checkout -q HEAD~1",
        "add -A; commit -qm more; rm -qr labels; commit -qm gone",
    ],
)
def test_an_answer_outlives_the_working_tree_and_an_undone_one_stays_undone(
    repository, page_of, tmp_path_factory, commands
):
    old_file(repository, "ann.jsonl", "11")
    page = page_of(repository)
    page.save("ann", "s2", label=0)
    git(repository, "add -A; commit -qm labels")
    page.undo("ann")
    page.save("ann", "s3", label=1)
    git(repository, commands)
    assert page_of(repository).labels("ann") == {"s0": 1, "s1": 1, "s3": 1}
    page.save("ann", "s4", label=0)
    git(repository, "add -A; commit -qm again")
    colleague = clone(repository, tmp_path_factory.mktemp("clone"))
    assert page_of(colleague).labels("ann") == {"s0": 1, "s1": 1, "s3": 1, "s4": 0}


def test_labelling_never_stands_in_the_way_of_git(repository, page_of):
    page = page_of(repository)
    page.save("ann", "s0", label=1)
    git(repository, "branch before; add -A; commit -qm labels")
    for commands in ("checkout -q before", "checkout -q main", "stash -q -u", "stash pop -q"):
        page.save("ann", f"s{len(page.labels('ann'))}", label=1)
        git(repository, commands)
        assert len(page.labels("ann")) == len(page.changes("ann"))
    assert len(page.labels("ann")) == 5
    assert "restored" not in git(repository, "status --short") and git(repository, "diff") == ""


def test_a_committed_file_that_was_deleted_comes_back_as_it_was(repository, page_of):
    page_of(repository).save("ann", "s0", label=1)
    git(repository, "add -A; commit -qm labels")
    shutil.rmtree(repository.folder / "labels")
    assert page_of(repository).labels("ann") == {"s0": 1} and git(repository, "status --short") == ""


def test_branches_merge_without_a_conflict_even_those_of_one_person(repository, page_of, tmp_path_factory):
    old_file(repository, "ann.jsonl", "1")
    desk = page_of(repository)
    desk.save("ann", "s1", label=1)
    git(repository, "add -A; commit -qm first")
    laptop = clone(repository, tmp_path_factory.mktemp("laptop"))
    for project, page, ids in ((repository, desk, ("s2", "s3")), (laptop, page_of(laptop), ("s4", "s5"))):
        page.save("ann", ids[0], label=0)
        page.save("bo", ids[1], label=0)
        page.call("merge", train=False)
        git(project, "add labels; commit -qm more")
    git(repository, f"fetch -q {laptop.folder}; merge -q --no-edit FETCH_HEAD")
    assert (sorted(desk.labels("ann")), sorted(desk.labels("bo"))) == (["s0", "s1", "s2", "s4"], ["s3", "s5"])
    assert git(repository, "status --short labels") == ""


def test_the_merged_table_is_still_known_after_the_working_tree_was_cleaned(repository, page_of):
    page = page_of(repository)
    page.save("ann", "s0", label=1)
    page.call("merge", train=True)
    git(repository, "clean -qxdf labels")
    assert page_of(repository).labels("ann") == {"s0": 1}


@pytest.mark.parametrize("name", ["ann (1).jsonl", "Copy of ann.jsonl", "ann 2.jsonl", "backup.jsonl"])
def test_a_copied_file_is_no_other_labeller(repository, page_of, name):
    original = old_file(repository, "ann.jsonl", "0110")
    old_file(repository, "bo.jsonl", "0100")  # by a program, which numbers its keys alike for everyone
    before = page_of(repository).call("agreement")["rows"]
    old_file(repository, name, "01101")
    assert page_of(repository).call("agreement")["rows"] == before and before[0]["between"] == "ann and bo"
    original.unlink()
    page = page_of(repository)
    page.save("bo", "s6", label=1)
    (newest,) = original.parent.glob("bo.2*")
    shutil.copy(newest, newest.with_name("cy.jsonl"))
    assert list(page.call("disputes")["labellers"]) == ["ann", "bo"] and len(page.labels("ann")) == 5


def test_a_write_that_was_cut_off_costs_no_other_answer(bare, page_of):
    page = page_of(bare.with_table(table_rows(4, label="")))
    page.save("ann", "s0", label=1)
    (file,) = (bare.folder / LABELS).iterdir()
    file.write_bytes(file.read_bytes() + b'{"format_version":1,"key":"cut')
    page.save("ann", "s1", label=0)
    assert page_of(bare).labels("ann") == {"s0": 1, "s1": 0}
    assert f"{file.name}: line 2 cannot be read" in page.notices()


def test_a_later_answer_wins_over_one_from_a_machine_whose_clock_is_ahead(bare, page_of):
    file = old_file(bare.with_table(table_rows(2)), "ann.jsonl", "1")
    file.write_text(file.read_text().replace("2026", "2126"))
    page = page_of(bare)
    page.save("ann", "s0", label=0)
    assert page.labels("ann") == {"s0": 0}
