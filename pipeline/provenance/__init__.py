"""What decides a result: making its record, and saying how two records differ."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pipeline.provenance.code import Code, code_of
from pipeline.schema import Json
from pipeline.schema.provenance import Provenance

FIELDS = ("inputs", "params", "code", "libraries", "numerics", "release")
FILES_NAMED = 3


def provenance_of(
    code: Code | Iterable[str],
    inputs: Mapping[str, str] | None = None,
    params: Json | None = None,
    numerics: Json | None = None,
) -> Provenance:
    """Makes the record of a result that is computed today by `code`, or by the functions and modules that it names."""
    used = code if isinstance(code, Code) else code_of(*code)
    return Provenance(
        inputs=dict(inputs or {}),
        params=json.loads(json.dumps(params or {})),  # as they are once they have been stored and read
        code=used.files,
        libraries=used.libraries,
        numerics=numerics or {},
    )


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _was_and_is(old: Any, new: Any) -> str:
    before, now = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in (old, new))
    return f"({before}, now {now})"


def _code_change(old: Provenance, new: Provenance) -> str:
    files = _changed(old.code, new.code)
    if old.release != new.release:
        return "the code"
    more = f" and {len(files) - FILES_NAMED} more files" if len(files) > FILES_NAMED else ""
    return f"the code in {', '.join(files[:FILES_NAMED])}{more}"


def differences(old: Provenance, new: Provenance, fields: Collection[str] = FIELDS) -> list[str]:
    """Names what differs in these fields, in phrases like "the param model.layers (2, now 4)".

    A library or a part of the numerics that only one of the records has is no difference.
    """

    def values(before: Mapping[str, Any], now: Mapping[str, Any], label: str, names: Iterable[str]) -> list[str]:
        return [f"{label} {name} {_was_and_is(before.get(name), now.get(name))}" for name in names]

    libraries = [
        name for name in _changed(old.libraries, new.libraries) if name in old.libraries and name in new.libraries
    ]
    numerics = [name for name in _changed(old.numerics, new.numerics) if name in old.numerics and name in new.numerics]
    found = {
        "inputs": _changed(old.inputs, new.inputs),
        "params": values(old.params, new.params, "the param", _changed(old.params, new.params)),
        "code": [_code_change(old, new)] if old.code_version != new.code_version else [],
        "libraries": values(old.libraries, new.libraries, "the library", libraries),
        "numerics": values(old.numerics, new.numerics, "the", numerics),
        "release": [f"the release {_was_and_is(old.release, new.release)}"] if old.release != new.release else [],
    }
    return [phrase for field in fields for phrase in found[field]]


def changes_in_project(stored: Provenance, today: Provenance) -> list[str]:
    """Names the differences in code, params and inputs, which are the same in every clone of a project.

    An input that is absent today may not have been pulled, and counts as unchanged.
    """
    folders = {name.rpartition("/")[0] for name in today.inputs if "/" in name}
    here = {
        name: found
        for name, found in stored.inputs.items()
        if name in today.inputs or name.rpartition("/")[0] in folders
    }
    return differences(stored.model_copy(update={"inputs": here}), today, ("code", "params", "inputs"))
