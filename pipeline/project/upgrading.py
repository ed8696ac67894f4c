"""Bringing a project's files to the installed release, without losing anything that its owner wrote.

Each file is merged three ways: the release that it came from, the user's version, and the installed release.
"""

import ast
import difflib
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.params import read_yaml
from pipeline.messages.errors import DeadpanError
from pipeline.project.template import (
    RECORD,
    Release,
    as_bytes,
    as_record,
    as_text,
    former_releases,
    installed_release,
    pins,
    project_files,
)
from pipeline.project.yaml_merge import Merge, load
from pipeline.storage.files import write_bytes

UNMERGED = "unmerged"  # the folder of what the user has to merge by hand
BY_KEY = ("params.yaml", "dvc.yaml")
LISTS_OF_PATTERNS = (".gitignore", ".dvcignore", ".gitattributes")  # where both sides' lines can stay
ALWAYS_RESTORED = ("pipeline/", "models/common/", "models/__init__.py", "docs/", *BY_KEY)
SUCCESSORS_TRIED = 3


@dataclass
class Plan:
    changes: dict[str, bytes | None] = field(default_factory=dict)  # a file's new content, or None to delete it
    done: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # files, by what happens to them
    rescues: set[str] = field(default_factory=set)  # the changes that take an edit out of a file which is to go
    notes: list[str] = field(default_factory=list)
    left_to_do: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)  # files that git holds, and DVC will


def git(folder: Path, *arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("git"):
        raise DeadpanError("git is not installed, and DVC needs it. Install git, and run this again.")
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)


def _merged_lines(base: str, yours: str, new: str, name: str) -> str | None:
    """Returns the file with both sides' changes, or None if they conflict."""
    with tempfile.TemporaryDirectory() as scratch:
        for side, text in {"yours": yours, "base": base, "new": new}.items():
            Path(scratch, side).write_bytes(as_bytes(text))
        union = ["--union"] if name.endswith(LISTS_OF_PATTERNS) else []
        merge = git(Path(scratch), "merge-file", "--stdout", *union, "yours", "base", "new")
    return None if merge.returncode else as_text(merge.stdout)


def _lines(text: str) -> set[str]:
    return set(map(str.strip, text.splitlines()))


def _successors(name: str, base: str, release: Release) -> list[str]:
    """Returns the release's files that have most of the lines of a former one, the likeliest first."""
    telling = {line for line in _lines(base) if len(line) > 20 and not line.startswith(("from ", "import "))}
    shared = {other: len(telling & _lines(text)) for other, text in release.items() if other[-3:] == name[-3:]}
    likely = [other for other, count in shared.items() if count and count >= len(telling) / 10]
    return sorted(likely, key=lambda other: -shared[other])[:SUCCESSORS_TRIED]


class _Planner:
    def __init__(self, folder: Path) -> None:
        self.folder, self.plan = folder, Plan()
        self.release, self.former, self.sources = installed_release(), former_releases(folder), project_files()
        self.names = sorted({name for release in (self.release, *self.former) for name in release})
        self.yours = {name: as_text((folder / name).read_bytes()) for name in self.names if (folder / name).is_file()}
        self.displaced: dict[str, str] = {}  # the former text of each edited file that is replaced or removed
        self.origin = max(reversed(self.former), key=lambda release: len(release.items() & self.yours.items()))

    def make(self) -> Plan:
        for name in self.names:
            if not self._is_plain(name):
                if name in self.release and self.yours.get(name) != self.release[name]:
                    self.plan.left_to_do.append(
                        f"{name} is a link or a folder, or lies behind one, and is not upgraded."
                    )
            elif name not in self.yours:
                self._add(name)
            elif name not in self.release:
                self._remove(name)
            elif self.yours[name] != self.release[name]:
                self._update(name)
        for name, base in self.displaced.items():
            self._rescue_edit(name, base)
        self._update_pins()
        self._move_imports()
        self.plan.untracked = self._outputs_in_git()
        if self.former != [self.release]:
            self._add_corpora()
            self.plan.changes[RECORD] = as_record(self.release)
        return self.plan

    def _is_plain(self, name: str) -> bool:
        path = self.folder / name
        return path.resolve() == path and not path.is_dir() and not any(parent.is_file() for parent in path.parents)

    def _base(self, name: str) -> str | None:
        """Returns the former version of a file that is nearest to the user's, who may have upgraded parts by hand."""
        versions = [release[name] for release in (self.origin, *self.former) if name in release]
        return min(versions, key=lambda text: len(_lines(text) ^ _lines(self.yours[name])), default=None)

    def _is_untouched(self, name: str) -> bool:
        return any(release.get(name) == self.yours[name] for release in self.former)

    def _text_after(self, name: str) -> str | None:
        """Returns a file as it will be once the plan is carried out."""
        path = self.folder / name
        content = (
            self.plan.changes[name] if name in self.plan.changes else path.read_bytes() if path.is_file() else None
        )
        return None if content is None else as_text(content)

    def _change(self, outcome: str, name: str, content: bytes | None) -> None:
        self.plan.changes[name] = content
        self.plan.done[outcome].append(name)

    def _keep_aside(self, name: str, content: bytes) -> str:
        """Saves a file under `UNMERGED`, beside any that an earlier upgrade left, and returns its path."""
        path = f"{UNMERGED}/{name}"
        while (self.folder / path).exists():
            path += ".again"
        self.plan.changes[path] = content
        self.plan.rescues.add(path)
        return path

    def _add(self, name: str) -> None:
        if name not in self.release:
            return
        if name in self.origin and not name.startswith(ALWAYS_RESTORED):
            self.plan.done["left deleted"].append(name)
        else:
            self._change("added", name, self.sources[name].read_bytes())

    def _add_corpora(self) -> None:
        """Adds the release's folders of `raw/` that the project lacks, but for the demo, which it has always had."""
        for name, source in self.sources.items():
            if name.startswith("raw/") and not name.startswith("raw/demo/"):
                corpus = self.folder.joinpath(*name.split("/")[:2])
                if not corpus.exists() and self._is_plain(name):
                    self._change("added", name, source.read_bytes())

    def _update(self, name: str) -> None:
        base, yours, new = self._base(name), self.yours[name], self.release[name]
        if base is None:
            theirs = self._keep_aside(f"{name}.release", self.sources[name].read_bytes())
            self.plan.left_to_do.append(f"{name} is your own, and the release has a file of that name: {theirs}.")
        elif name in BY_KEY and base != new:
            self._merge_keys(name, base)
        elif self._is_untouched(name):
            self._change("replaced", name, self.sources[name].read_bytes())
        elif base == new or name == "README.md":
            self.plan.done["kept with your edits"].append(name)
        elif (merged := _merged_lines(base, yours, new, name)) is not None:
            self._change("merged", name, as_bytes(merged))
        else:
            self._change("replaced", name, self.sources[name].read_bytes())
            self.displaced[name] = base

    def _merge_keys(self, name: str, base: str) -> None:
        read_yaml(self.folder / name)  # for its message, if the file is not valid
        merge = Merge(by_item=name == "dvc.yaml")
        content = (self.folder / name).read_bytes()
        if b"\0" in content:
            raise DeadpanError(f"{name} is saved as UTF-16, which DVC cannot read. Save it as UTF-8.")
        merged = merge.text(base, as_text(content), self.release[name])
        if as_bytes(merged) != content:
            self._change("replaced" if merged == self.release[name] else "merged", name, as_bytes(merged))
        if merge.added and not merge.by_item:
            self.plan.notes.append(f"{name}: added {', '.join(merge.added)}.")
        self.plan.notes += [f"{name}: {note}" for note in merge.notes]

    def _rescue_edit(self, name: str, base: str) -> None:
        """Merges the user's edit into the file that the edited lines have moved to, or else keeps it aside."""
        successors = _successors(name, base, self.release)
        for successor in successors:
            new = self._text_after(successor) if successor != name and self._is_plain(successor) else None
            merged = new and _merged_lines(base, self.yours[name], new, name)
            if merged and merged != new:
                self.plan.changes[successor] = as_bytes(merged)
                self.plan.rescues.add(successor)
                self.plan.notes.append(f"Your edit to {name} is now in {successor}, where those lines have moved.")
                return
        if name in self.release:
            fate = "has changed in the same place"
        else:
            fate = f"is now part of {successors[0]}" if successors else "no longer exists"
        before, after = base.splitlines(keepends=True), self.yours[name].splitlines(keepends=True)
        edit = self._keep_aside(f"{name}.diff", as_bytes("".join(difflib.unified_diff(before, after, name, name))))
        whole = self._keep_aside(f"{name}.yours", (self.folder / name).read_bytes())
        self.plan.left_to_do.append(
            f"{name}, which you had edited, {fate}. Your edit is {edit}, beside {Path(whole).name}."
        )

    def _remove(self, name: str) -> None:
        base = self._base(name) or ""
        if (
            name not in self.origin
            and not self._is_untouched(name)
            and not _lines(base) & _lines(self.yours[name]) - {""}
        ):
            return  # the user's own, under a name that another release once had
        self._change("removed", name, None)
        if not self._is_untouched(name):
            self.displaced[name] = base

    def _update_pins(self) -> None:
        """Pins what is installed now, and keeps the lines for other packages."""

        def package(line: str) -> str:
            return line.partition("==")[0].strip().lower().replace("_", "-")

        for name, text in pins().items():
            if (yours := self._text_after(name)) is not None and self._is_plain(name):
                pinned = set(map(package, text.splitlines()))
                lines = [
                    line for line in yours.splitlines() if not line.startswith(("# For deadpan", "# All that was"))
                ]
                merged = text + "".join(f"{line}\n" for line in lines if package(line) not in pinned)
                if merged != yours:
                    self._change("pinned anew", name, as_bytes(merged))

    def _has(self, module: str, name: str) -> bool:
        path = module.replace(".", "/")
        source = self._text_after(f"{path}.py") or self._text_after(f"{path}/__init__.py")
        if source is not None and (name == "*" or re.search(rf"\b{name}\b", source)):
            return True
        return any(self._text_after(f"{path}/{name}{end}") is not None for end in (".py", "/__init__.py"))

    def _new_home(self, file: str, module: str, name: str) -> str:
        """Returns the module from which `file` must now import `name`. If that is not clear, the user is told."""
        if module.partition(".")[0] not in ("pipeline", "models") or self._has(module, name):
            return module
        defines = re.compile(rf"^(?:(?:def|class) {re.escape(name)}\b|{re.escape(name)}(?::.*)? =)", re.MULTILINE)
        homes = [path for path, text in self.release.items() if path.endswith(".py") and defines.search(text)]
        if len(homes) == 1:
            return homes[0].removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        advice = f"Look in {' and '.join(homes[:3])}." if homes else "docs/architecture.md says where things are."
        lost = f"{module}, which is gone" if name == "*" else f"{name} from {module}, which no longer has it"
        self.plan.left_to_do.append(f"{file} imports {lost}. {advice}")
        return module

    def _with_imports_moved(self, file: str, source: str) -> str:
        lines = source.split("\n")
        for node in _imports(source):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._new_home(file, alias.name, "*")
                continue
            by_module = defaultdict(list)
            for alias in node.names:
                by_module[self._new_home(file, str(node.module), alias.name)].append(alias)
            if list(by_module) != [node.module]:
                first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
                before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
                statements = [ast.unparse(ast.ImportFrom(module, names, 0)) for module, names in by_module.items()]
                separator = "; " if before.strip() else f"\n{before}"
                lines[first : last + 1] = [before + separator.join(statements) + after]
        return "\n".join(lines)

    def _move_imports(self) -> None:
        """Points the imports of the user's own and edited code to where deadpan's names have moved."""
        patterns = ("*.py", "pipeline/**/*.py", "models/**/*.py")
        found = {path.relative_to(self.folder).as_posix() for each in patterns for path in self.folder.glob(each)}
        for name in sorted(found | {name for name in self.plan.changes if name.endswith(".py")}):
            source = self._text_after(name)
            if source and source != self.release.get(name) and self._is_plain(name):
                moved = self._with_imports_moved(name, source)
                if moved != source:
                    self._change("imports corrected", name, as_bytes(moved))

    def _outputs_in_git(self) -> list[str]:
        """Returns the files that git tracks and that are now DVC's. DVC refuses to run while git has them."""
        outputs = []
        for stage in load(self.release["dvc.yaml"])["stages"].values():
            for entry in stage.get("outs", []):
                if isinstance(entry, dict):
                    outputs += [path for path, options in entry.items() if options.get("cache", True)]
                else:
                    outputs.append(entry)
        return git(self.folder, "ls-files", "-z", "--", *outputs).stdout.decode().split("\0")[:-1]


def _imports(source: str) -> list[ast.Import | ast.ImportFrom]:
    """Returns the absolute imports of a module, the last first, or none if it does not parse."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return []
    imports = [
        node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
    ]
    return sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True)


def plan_upgrade(folder: Path) -> Plan:
    """Works out what an upgrade would do, and changes nothing."""
    return _Planner(folder.resolve()).make()


def write_undo(folder: Path, plan: Plan, patch: Path) -> None:
    """Writes the plan as a patch, which `git apply --reverse` takes back whether or not the files were committed."""
    prefix = git(folder, "rev-parse", "--show-prefix").stdout.decode().strip()
    with tempfile.TemporaryDirectory() as scratch:
        for side in "ab":
            Path(scratch, side).mkdir()
        for name, content in plan.changes.items():
            before = (folder / name).read_bytes() if (folder / name).exists() else None
            for side, version in (("a", before), ("b", content)):
                if version is not None:
                    Path(scratch, side, prefix, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(scratch, side, prefix, name).write_bytes(version)
        plain = ["--no-prefix", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--unified=3"]
        diff = git(Path(scratch), "-c", "core.autocrlf=false", "diff", "--no-index", "--binary", *plain, "a", "b")
    if diff.returncode > 1:
        raise DeadpanError(f"git could not record the upgrade, so nothing was changed: {diff.stderr.decode().strip()}")
    write_bytes(patch, diff.stdout)


def carry_out(folder: Path, plan: Plan) -> None:
    """Saves the user's edits first, and the record last, so that an upgrade that is stopped can be run again."""
    for name in sorted(plan.changes, key=lambda name: (name not in plan.rescues, name == RECORD)):
        if (content := plan.changes[name]) is not None:
            write_bytes(folder / name, content)
            continue
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            if all(path.name == "__pycache__" for path in (folder / parent).iterdir()):
                shutil.rmtree(folder / parent)
    if plan.untracked:
        git(folder, "update-index", "--force-remove", "--", *plan.untracked)
