"""The top-level definitions of one module: what each does, and which names it uses.

What a definition does is its syntax tree without comments, docstrings, type hints, imports and messages to the user.
"""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from pipeline.storage.files import digest

ON_IMPORT = ""  # the name given to a module's other statements, which count whenever it is imported
OWN_FILES = "__file__"  # a definition that uses this name may read the data files beside its module
LOOKUPS = ("globals", "eval", "exec")  # a definition that uses one of these may use anything in its module
TELL_THE_USER = ("warn", "print", "explained", "DeadpanError", "ClipError", "UnavailableError")
_TEXT = (ast.JoinedStr, ast.FormattedValue, ast.BinOp, ast.IfExp, ast.Name, ast.Attribute, ast.Constant)


def _is_message(call: ast.Call) -> bool:
    name = getattr(call.func, "id", "") or getattr(call.func, "attr", "")
    return name in TELL_THE_USER


def _is_text(value: ast.expr) -> bool:
    """Says whether an expression only joins text, and so has no effect of its own."""
    if isinstance(value, ast.JoinedStr):
        return True
    return all(isinstance(node, _TEXT) for node in ast.walk(value) if isinstance(node, ast.expr))


class _Stripper(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        return None

    visit_ImportFrom = visit_Import

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return ast.Call(node.func, [], []) if _is_message(node) else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(ast.Call(node.exc.func, [], []), node.cause) if isinstance(node.exc, ast.Call) else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return self.generic_visit(ast.Assert(node.test, None))

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Strips a function's return type, and any text in a variable that only a message reads."""
        node.returns = None
        self.generic_visit(node)
        inner = list(ast.walk(node))
        used = {child.id for child in inner if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Load)}
        used |= {name for child in inner if isinstance(child, ast.Global | ast.Nonlocal) for name in child.names}
        for child in inner:
            match child:
                case ast.Assign([ast.Name(name)], value) if name not in used and _is_text(value):
                    child.value = ast.Constant("")
        return node


def _plain(node: object) -> object:
    """Returns a syntax tree as lists and dicts, without empty fields, in which versions of Python differ."""
    if isinstance(node, list):
        return [_plain(member) for member in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, fields]


@dataclass
class Definition:
    behaviour: str = ""  # a hash
    uses: list[tuple[str, str]] = field(default_factory=list)  # a name as it is written, and its full dotted name
    hints: list[str] = field(default_factory=list)  # the full names in its type hints, whose methods it may call
    imports: list[str] = field(default_factory=list)  # the full names that it imports itself


@dataclass
class Scan:
    definitions: dict[str, Definition]
    imported: dict[str, list[str]]  # for each name that the module imports at its top, the full dotted names


Bindings = dict[str, list[str]]


def _bindings(statements: list[ast.stmt], package: str) -> Bindings:
    """Returns the names that these statements import, at any depth. `*` stands for imports that bind no known name."""
    found: Bindings = {}
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found.setdefault(alias.asname or top, []).append(alias.name if alias.asname else top)
                    found.setdefault(f"import {alias.name}", [alias.name])
            case ast.ImportFrom():
                base = package.rsplit(".", node.level - 1)[0] if node.level else ""
                for alias in node.names:
                    parts = [base, node.module, alias.name.strip("*")]
                    found.setdefault(alias.asname or alias.name, []).append(".".join(filter(None, parts)))
            case ast.Call(ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name))]):
                found.setdefault("*", []).append(name)
    return found


def _chains(node: ast.AST) -> Iterator[list[str]]:
    """Yields each name that is read, with the attributes taken from it: `np.linalg.norm` gives three parts."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        if isinstance(node.ctx, ast.Load):
            yield [node.id, *attributes]
        return
    for child in ast.iter_child_nodes(node):
        yield from _chains(child)


def _hinted(statement: ast.stmt) -> Iterator[list[str]]:
    """Yields the names in a statement's type hints, also where those are in quotes."""
    for node in ast.walk(statement):
        if hint := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from _chains(hint)
            quoted = (part.value for part in ast.walk(hint) if isinstance(part, ast.Constant))
            yield from ([text] for text in quoted if isinstance(text, str))


def _stored_names(statement: ast.stmt) -> list[str]:
    nodes = list(ast.walk(statement))
    variables = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    return variables + [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def _defined_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign([ast.Tuple(targets)]) if all(isinstance(target, ast.Name) for target in targets):
            return [ast.unparse(target) for target in targets]
        case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING")):
            return []
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return []
    return [ON_IMPORT, *_stored_names(statement)]


def scan(source: bytes, module: str, package: str) -> Scan:
    """Raises `SyntaxError` for a source that is no Python."""
    body = ast.parse(source).body
    named = [(statement, _defined_by(statement)) for statement in body]
    imported = _bindings([statement for statement, names in named if names[:1] in ([], [ON_IMPORT])], package)
    own = {name for _, names in named for name in names}
    definitions = {ON_IMPORT: Definition(uses=[("*", name) for name in imported.get("*", [])])}
    definitions[ON_IMPORT].imports = [full for names in imported.values() for full in names]

    def full_names(chain: list[str], local: Bindings) -> list[str]:
        name, *attributes = chain
        starts = [*local.get(name, []), *imported.get(name, []), *([f"{module}.{name}"] if name in own else [])]
        if name in LOOKUPS or name == OWN_FILES:
            return [module if name in LOOKUPS else OWN_FILES]
        return [".".join([start, *attributes]) for start in starts]

    for statement, names in named:
        local = _bindings([statement], package)
        hints = [full for chain in _hinted(statement) for full in full_names(chain, local)]
        decorators = [chain[0] for node in getattr(statement, "decorator_list", []) for chain in _chains(node)]
        if not names or (stripped := _Stripper().visit(statement)) is None:
            continue
        uses = [(".".join(chain), full) for chain in _chains(stripped) for full in full_names(chain, local)]
        uses += [("*", full) for full in local.get("*", [])]
        if own.intersection(decorators):  # which may enter the definition in a table
            names = [*names, ON_IMPORT]
        for name in names:
            definition = definitions.setdefault(name, Definition())
            definition.behaviour = digest(definition.behaviour, json.dumps(_plain(stripped), sort_keys=True))
            definition.uses = sorted({*definition.uses, *uses})
            definition.hints = sorted({*definition.hints, *hints})
            definition.imports += [full for fulls in local.values() for full in fulls]
    return Scan(definitions, imported)
