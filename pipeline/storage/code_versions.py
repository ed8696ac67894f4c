"""Versions of the project's own code, so that editing an extractor or a model outdates what it computed."""

import ast
from functools import cache
from pathlib import Path

from pipeline.storage.files import digest

ROOT = Path(__file__).resolve().parents[2]


def _source(module: str) -> Path | None:
    if module.partition(".")[0] not in ("pipeline", "models"):
        return None
    base = ROOT.joinpath(*module.split("."))
    return next((path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()), None)


def imported_files(*modules: str) -> list[Path]:
    """The project's files that these modules import, directly or not, wherever the import stands."""
    found: set[Path] = set()
    queue = list(modules)
    while queue:
        module = queue.pop()
        path = _source(module)
        if path is None or path in found:
            continue
        found.add(path)
        queue.append(module.rpartition(".")[0])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                queue += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = ".".join(path.relative_to(ROOT).parts[: -node.level]) if node.level else ""
                parent = ".".join(filter(None, [base, node.module]))
                queue += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return sorted(found)


def _behaviour(path: Path) -> str:
    """The source without its comments, docstrings and layout."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return ast.unparse(tree)


@cache
def code_version(*modules: str) -> str:
    """A hash of what the modules do."""
    files = [file for file in imported_files(*modules) if file != ROOT / "pipeline" / "__init__.py"]
    return digest([_behaviour(file) for file in files])
