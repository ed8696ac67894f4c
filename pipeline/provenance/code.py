"""The code that a computation reaches, so that an edit outdates just the results that it can change.

From the functions that compute a result, every name that they use is followed through the project's modules. Only the
definitions that are reached count, and not the rest of their files.
"""

import hashlib
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from pipeline.messages.errors import DeadpanError
from pipeline.provenance import definitions
from pipeline.provenance.definitions import ON_IMPORT, OWN_FILES, Definition, Scan
from pipeline.schema.provenance import code_sum
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import digest

ROOT = Path(__file__).resolve().parents[2]
PROJECT_PACKAGES = ("pipeline", "models")
STARTED = time.time()
_SCANNER = file_sha256(Path(definitions.__file__))
# These schedule the work, keep its results or talk to the user. They decide no value.
UNHASHED = (
    *("pipeline.runtime", "pipeline.cache", "pipeline.provenance", "pipeline.messages"),
    *("pipeline.storage.workspace", "pipeline.schema.provenance"),
)
UNHASHED_LIBRARIES = (
    *("filelock", "huggingface_hub", "joblib", "platformdirs", "psutil", "pyarrow", "pydantic", "ruamel"),
    *("safetensors", "tqdm", "typing_extensions"),
)
# What pip installs for an import, where that has another name or brings more.
DISTRIBUTIONS = {
    "PIL": ["pillow"],
    "cv2": ["opencv-python", "opencv-python-headless"],
    "open_clip": ["open_clip_torch"],
    "parselmouth": ["praat-parselmouth"],
    "sklearn": ["scikit-learn"],
    "transformers": ["transformers", "tokenizers"],
}


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    source: bytes  # as this process first saw it

    @cached_property
    def file(self) -> str:
        return self.path.relative_to(ROOT).as_posix()

    @cached_property
    def scan(self) -> Scan:
        """Its definitions. They are kept beside the bytecode, since parsing would slow each `dvc repro`."""
        memo = Path(cache_from_source(str(self.path))).with_suffix(".definitions")
        key = digest(_SCANNER, self.name, hashlib.sha256(self.source).hexdigest())
        with suppress(OSError, ValueError, KeyError):
            stored = json.loads(memo.read_bytes())[key]
            return Scan({name: Definition(**own) for name, own in stored["definitions"].items()}, stored["imported"])
        package = self.name if self.path.stem == "__init__" else self.name.rpartition(".")[0]
        try:
            found = definitions.scan(self.source, self.name, package)
        except SyntaxError as error:
            raise DeadpanError(f"{self.path}, line {error.lineno}: {error.msg}. Correct it.") from error
        with suppress(OSError):  # an installation may be read-only
            memo.parent.mkdir(exist_ok=True)
            memo.write_text(json.dumps({key: asdict(found)}), encoding="utf-8")
        return found

    @cached_property
    def data_files(self) -> dict[str, str]:
        """A hash of each file in its folder that is no code. Modules at the top of a package have none."""
        found = sorted(self.path.parent.rglob("[!.]*")) if self.file.count("/") > 1 else []
        data = [path for path in found if path.is_file() and path.suffix != ".py" and "__pycache__" not in path.parts]
        return {path.relative_to(ROOT).as_posix(): code_sum([file_sha256(path)]) for path in data}


def _edited(path: Path) -> DeadpanError:
    return DeadpanError(f"{path} was edited after this process started. Start it again; finished work is kept.")


@cache
def _among_libraries() -> bool:
    return any(ROOT.glob("*.dist-info"))


@cache
def own_module(name: str) -> Module | None:
    """Returns the module of this name under the project's root, or None for a library's."""
    if _among_libraries() and name.partition(".")[0] not in PROJECT_PACKAGES:
        return None
    *folders, last = name.split(".")
    for path in (ROOT.joinpath(*folders, last, "__init__.py"), ROOT.joinpath(*folders, f"{last}.py")):
        if path.is_file():
            if name in sys.modules and _is_hashed(name) and STARTED < path.stat().st_mtime <= time.time():
                raise _edited(path)
            return Module(name, path, path.read_bytes())
    return None


def modules_in(package: str) -> list[str]:
    files = sorted(ROOT.joinpath(*package.split(".")).glob("*.py"))
    return [f"{package}.{file.stem}" for file in files if file.stem.isidentifier() and file.stem != "__init__"]


def _is_within(name: str, packages: tuple[str, ...]) -> bool:
    return f"{name}.".startswith(tuple(f"{package}." for package in packages))


def _is_hashed(module: str) -> bool:
    return module != "pipeline" and not _is_within(module, UNHASHED)


@cache
def _modules_along(name: str) -> list[Module]:
    """Returns the project's modules that a dotted name leads through, the outermost first."""
    parts = name.split(".")
    return [module for end in range(len(parts)) if (module := own_module(".".join(parts[: end + 1])))]


def imported_modules(*names: str) -> list[Module]:
    """Returns these modules and the project's others that they import, directly or not, wherever the import stands."""
    seen: dict[str, Module] = {}
    queue = list(names)
    while queue:
        for module in _modules_along(queue.pop()):
            if module.name not in seen:
                seen[module.name] = module
                queue += [name for definition in module.scan.definitions.values() for name in definition.imports]
    return [module for _, module in sorted(seen.items())]


Place = tuple[Module, str]  # a definition, by its module and its name


def _places(name: str, followed: tuple[str, ...] = ()) -> Iterator[Place | str]:
    """Yields the project's definitions that a dotted name may stand for, or its full name in a library."""
    if not (modules := _modules_along(name)):
        yield name
        return
    module = modules[-1]
    if not _is_hashed(module.name):
        return
    first, *attributes = name.removeprefix(module.name).lstrip(".").split(".")
    scan = module.scan
    if first and first in scan.definitions:
        yield module, first
    elif first in scan.imported and name not in followed:
        for origin in scan.imported[first]:
            yield from _places(".".join([origin, *attributes]), (*followed, name))
    else:
        yield from ((module, own) for own in scan.definitions)


@cache
def _meaning(name: str) -> list[str]:
    """Says what a dotted name stands for, in a way that does not depend on the project's file names."""
    places = _places(name)
    return sorted(own if isinstance(own, str) else own[0].scan.definitions[own[1]].behaviour for own in places)


@cache
def _hash(module: str, name: str) -> str:
    definition = _modules_along(module)[-1].scan.definitions[name]
    bound = sorted((written, meaning) for written, full in definition.uses if (meaning := _meaning(full)))
    return digest(definition.behaviour, bound)


@cache
def _version(distribution: str) -> str | None:
    """Returns an installed library's version without the suffix of its build, like +cpu."""
    found = next(iter(metadata.distributions(name=distribution)), None)
    return found.version.partition("+")[0] if found else None


@dataclass(frozen=True)
class Code:
    """The code that some functions reach."""

    roots: tuple[str, ...]
    leaving_out: tuple[str, ...]
    files: dict[str, str]  # by file, a hash of the definitions that are reached in it
    packages: list[str]  # the libraries that they use, by the names that they are imported under

    @property
    def version(self) -> str:
        return code_sum(self.files.values())

    @property
    def libraries(self) -> dict[str, str]:
        wanted = sorted(name for package in self.packages for name in DISTRIBUTIONS.get(package, [package]))
        return {name: version for name in wanted if (version := _version(name))}


@cache
def code_of(*roots: str, leaving_out: tuple[str, ...] = ()) -> Code:
    """Follows these dotted names of functions or whole modules. It does not enter the modules `leaving_out`."""
    reached: dict[tuple[str, str], Module] = {}
    packages = set()
    files: dict[str, str] = {}
    queue: list[Place | str] = [place for root in roots for place in _places(root)]
    while queue:
        if isinstance(place := queue.pop(), str):
            packages.add(place.partition(".")[0])
            continue
        module, name = place
        if (module.name, name) in reached or not _is_hashed(module.name) or _is_within(module.name, leaving_out):
            continue
        reached[module.name, name] = module
        definition = module.scan.definitions[name]
        used = [full for _, full in definition.uses]
        if OWN_FILES in used:
            files |= module.data_files
        queue += [place for full in used for place in _places(full)]
        queue += [place for full in definition.hints for place in _places(full) if not isinstance(place, str)]
        queue += [(own, ON_IMPORT) for full in (module.name, *definition.imports) for own in _modules_along(full)]
    hashes = defaultdict(list)
    for (_, name), module in reached.items():
        if module.scan.definitions[name].behaviour:
            hashes[module.file].append(_hash(module.name, name))
    files |= {file: code_sum(own) for file, own in hashes.items()}
    packages -= {*PROJECT_PACKAGES, *sys.stdlib_module_names, *UNHASHED_LIBRARIES}
    return Code(roots, leaving_out, dict(sorted(files.items())), sorted(packages))


_confirmed: set[str] = set()


def confirm_loaded(code: Code) -> None:
    """Raises unless this process runs the very code that was hashed. Call it once that code has been imported."""
    if code.version in _confirmed:
        return
    here = code_of(*code.roots, leaving_out=code.leaving_out)
    for file in {**code.files, **here.files}:
        module = own_module(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
        if code.files.get(file) != here.files.get(file) or (module and module.path.read_bytes() != module.source):
            raise _edited(ROOT / file)
    _confirmed.add(code.version)
