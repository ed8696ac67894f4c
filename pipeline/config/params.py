"""Reading, overriding and validating `params.yaml`."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

import models
from pipeline.config.section import Section
from pipeline.messages.errors import DeadpanError, listing

DEFAULTS_FILE = Path(__file__).with_name("defaults.json")  # `make defaults` writes it from the shipped params.yaml

Values = dict[str, Any]  # of params, by name
Config = TypeVar("Config", bound=BaseModel)
Known = TypeVar("Known", bound=Section)


def read_yaml(path: Path) -> Values:
    try:
        content = YAML(typ="safe").load(path.read_bytes())
    except FileNotFoundError as error:
        raise DeadpanError(
            f"{path} does not exist. Run this in a deadpan project; `deadpan init DIR` makes one."
        ) from error
    except YAMLError as error:
        raise DeadpanError(f"{path} is not valid YAML. Correct it:\n{error}") from error
    if not isinstance(content, dict):
        raise DeadpanError(f"{path} must hold `name: value` lines. Correct it.")
    return content


def flatten(values: Mapping[str, Any], prefix: str = "") -> Values:
    flat: Values = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def parse_overrides(settings: Iterable[str]) -> Values:
    """Reads `name=value` strings, as `dvc exp run -S` takes them."""
    overrides = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        try:
            overrides[name] = YAML(typ="safe", pure=True).load(value)
        except YAMLError:
            equals = ""
        if not equals:
            raise DeadpanError(f"cannot read the setting {setting!r}. Write it as name=value, like model.layers=4.")
    return overrides


def validated(config: type[Config], values: Any, name: str, source: str = "params.yaml") -> Config:
    try:
        return config.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            where = ".".join(filter(None, [name, *map(str, problem["loc"][:1])]))
            if problem["type"] == "extra_forbidden":
                lines.append(f"{source}: {where} is unknown; the names are {', '.join(config.model_fields)}")
            elif problem["type"] == "missing":
                lines.append(f"{source}: {where} is missing; add it")
            elif problem["type"] == "value_error" and not problem["loc"]:  # values that do not go together
                lines.append(f"{source}: {where}: {problem['ctx']['error']}")
            else:
                lines.append(f"{source}: {where} is {problem['input']!r}: {problem['msg']}")
        raise DeadpanError("\n  ".join(lines)) from error


def with_defaults(given: Values) -> Values:
    """Adds the shipped value of each param that is not given."""
    defaults = json.loads(DEFAULTS_FILE.read_bytes())
    values = defaults | given
    for name, section in values.items():
        if isinstance(defaults.get(name), dict) and isinstance(section, dict | None):
            values[name] = defaults[name] | (section or {})
    return values


def _model_settings(section: str) -> list[str]:
    """Returns the fields of a model's `Config`, which can be set though they have no line in `params.yaml`."""
    fields = models.config_class(section).model_fields if section in models.names() else {}
    return [f"{section}.{name}" for name in fields]


@dataclass(frozen=True)
class Params:
    values: Values

    @staticmethod
    def load(path: Path = Path("params.yaml")) -> "Params":
        return Params(with_defaults(read_yaml(path)))

    def only(self, sections: Iterable[str]) -> "Params":
        return Params({name: self.values[name] for name in sections if name in self.values})

    def __getitem__(self, config: type[Known]) -> Known:
        return self.section(config.section, config)

    def section(self, name: str, config: type[Config]) -> Config:
        if name not in self.values:
            raise DeadpanError(f"params.yaml has no section `{name}` for this stage. Add it.")
        return validated(config, self.values[name] or {}, name)

    @property
    def models(self) -> list[str]:
        names = self.values.get("models")
        if not isinstance(names, list) or not names or len(set(map(str, names))) < len(names):
            raise DeadpanError(f"params.yaml: models is {names!r}. List each model once, like [cuci, pcmnet].")
        return [str(name) for name in names]

    def overridden(self, overrides: Mapping[str, Any]) -> "Params":
        known = flatten(self.values)
        values = copy.deepcopy(self.values)
        unknown = []
        for name, value in flatten(overrides).items():
            section, _, key = name.rpartition(".")
            if not section and name in known:
                values[name] = value
            elif name in known or name in _model_settings(section):
                values[section] = (values.get(section) or {}) | {key: value}
            else:
                near = [other for other in known if other.partition(".")[0] == name.partition(".")[0]]
                unknown.append(f"{name}; choose from {', '.join(near or self.values)}")
        if unknown:
            raise DeadpanError(listing("params.yaml has no such param:", unknown))
        return Params(values)


if __name__ == "__main__":
    DEFAULTS_FILE.write_text(json.dumps(read_yaml(Path("params.yaml"))) + "\n", encoding="utf-8")
