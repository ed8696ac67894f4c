"""The package `models` of a project or a pack, in a process that has imported the installed one."""

import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from models.common import plots
from pipeline.provenance.code import ROOT, imported_modules

PACKAGE = "models"
SKIPPED = (".", "__pycache__")
_SWAPPING = threading.RLock()


def has_model(root: Path, model: str) -> bool:
    return (root / PACKAGE / model / "model.py").is_file()


def is_as_installed(root: Path, model: str, installation: Path = ROOT) -> bool:
    """Whether the model's files under `root`, and those that it may share with others, are the installed ones."""
    for file in (root / PACKAGE).rglob("*.py"):
        installed = installation / file.relative_to(root)
        if not installed.is_file():
            if file.is_relative_to(root / PACKAGE / model):
                return False
        elif installed.read_bytes().splitlines() != file.read_bytes().splitlines():
            return False
    return has_model(installation, model)


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    """Takes these packages' modules out of `sys.modules`, but for `plots`, whose classes the pages must know."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names if name != plots.__name__}


def _import_package(root: Path) -> None:
    spec = importlib.util.spec_from_file_location(PACKAGE, root / PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])


def _top_level_from(root: Path, names: set[str]) -> set[str]:
    """Returns those of the named, imported modules that lie directly in `root`."""
    found = set()
    for name in names:
        module = sys.modules[name]
        places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])] if "." not in name else []
        if any(place and Path(place).parent == root for place in places):
            found.add(name)
    return found


@dataclass
class ModelCode:
    """A copy of `models/`. It is imported only within `imported`, so two projects can have models of one name."""

    root: Path = ROOT  # holds `models/`, and any helpers that a model imports
    modules: dict[str, ModuleType] = field(default_factory=dict)

    @contextmanager
    def imported(self) -> Iterator[None]:
        with _SWAPPING:
            if self.root == ROOT:
                yield
                return
            packages = {PACKAGE, *(name.partition(".")[0] for name in self.modules)}
            displaced = _take_modules(packages)
            before = set(sys.modules)
            wrote_bytecode = not sys.dont_write_bytecode
            sys.dont_write_bytecode = True  # it would leave this machine's paths in a pack
            sys.modules.update(self.modules)
            sys.path.append(str(self.root))
            try:
                if not self.modules:
                    _import_package(self.root)
                yield
            finally:
                helpers = _top_level_from(self.root, set(sys.modules) - before)
                self.modules = _take_modules(packages | helpers)
                sys.modules.update(displaced)
                sys.path.remove(str(self.root))
                sys.dont_write_bytecode = not wrote_bytecode


def source_files(model: str, code: ModelCode) -> dict[Path, Path]:
    """Lists the files of a model's folder and the project's modules that it imports, by their paths from the root."""
    files = [path for path in (code.root / PACKAGE / model).rglob("*") if path.is_file()]
    entries = [f"{PACKAGE}.{model}.{file.stem}" for file in files if file.name in ("model.py", "analyses.py")]
    if code.root == ROOT:
        files += [module.path for module in imported_modules(*entries) if not module.name.startswith("pipeline")]
    else:  # the imports of another copy are known only by running them
        with code.imported():
            for entry in entries:
                importlib.import_module(entry)
        files += [Path(file) for module in code.modules.values() if (file := getattr(module, "__file__", None))]
    by_name = {path.relative_to(code.root): path for path in files}
    return {name: path for name, path in by_name.items() if not any(part.startswith(SKIPPED) for part in name.parts)}
