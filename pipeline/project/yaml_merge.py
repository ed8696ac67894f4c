"""Merging `params.yaml` and `dvc.yaml` by their keys, where a merge of lines would nearly always conflict.

The result is the release's text, with the user's values and comments written into it.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node

Key = tuple[str, ...]
_COMMENT = re.compile(r"(?:^|\s)(#.*)")


@dataclass
class Merge:
    """In params.yaml a list is one value, and every key must be there. In dvc.yaml, `by_item`, neither is so."""

    by_item: bool
    added: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def values(self, base: dict[str, Any], yours: dict[str, Any], new: dict[str, Any], at: str = "") -> dict[str, Any]:
        merged = {}
        for key, value in new.items():
            if key in yours:
                merged[key] = self._value(base[key], yours[key], value, at + key) if key in base else yours[key]
            elif not (self.by_item and key in base):
                merged[key] = value
                self.added.append(at + key)
        for key, value in yours.items():
            if key not in new and key not in base:
                merged[key] = value
            elif key not in new and value != base[key]:
                self.notes.append(f"{at}{key} no longer exists. You had set it to {_spelled(value)}.")
        return merged

    def _value(self, base: Any, yours: Any, new: Any, name: str) -> Any:
        if isinstance(base, dict) and isinstance(new, dict) and isinstance(yours, dict | None):
            return self.values(base, yours or {}, new, f"{name}.")
        if yours == base:
            if new != base and not self.by_item:
                self.notes.append(f"{name} had the default {_spelled(base)}, and has the new one, {_spelled(new)}.")
            return new
        if self.by_item and all(isinstance(each, list) for each in (base, yours, new)):
            kept = [item for item in new if item in yours or item not in base]
            return kept + [item for item in yours if item not in base and item not in new]
        if new not in (base, yours):
            self.notes.append(f"{name} keeps your {_spelled(yours)}. The release now has {_spelled(new)}.")
        return yours

    def text(self, base: str, yours: str, new: str) -> str:
        merged = self.values(load(base), load(yours), load(new))
        return _with_comments(_with_values(new, merged), yours, shipped=base + new)


def load(text: str) -> Any:
    return YAML(typ="safe").load(text)


def _dump(values: Any, flow: bool = False) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width, yaml.sort_base_mapping_type_on_output = flow, 10_000, False  # type: ignore[assignment]
    yaml.dump(values, out)
    return out.getvalue()


def _spelled(value: Any) -> str:
    return _dump([value], flow=True).strip()[1:-1]


def _key_lines(text: str) -> dict[Key, int]:
    """Returns the line number of each key that is in no list, in the text's order."""

    def walk(node: Node, at: Key) -> Iterator[tuple[Key, int]]:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            yield (*at, key.value), key.start_mark.line
            yield from walk(value, (*at, key.value))

    return dict(walk(YAML().compose(text), ()))


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" "))]


def _last_line(lines: list[str], first: int) -> int:
    """Returns the number of the last line of the value whose key is on line `first`."""
    last, margin = first, _margin(lines[first])
    for number, line in enumerate(lines[first + 1 :], first + 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not line.startswith((f"{margin} ", f"{margin}- ")):
                break
            last = number
    return last


def _with_values(text: str, wanted: dict[str, Any]) -> str:
    """Rewrites only those lines of a release's file whose values are not the wanted ones."""
    lines, key_lines = text.splitlines(keepends=True), _key_lines(text)
    result = list(lines)

    def rewrite(present: dict[str, Any], wanted: dict[str, Any], at: Key) -> None:
        for key, value in present.items():
            first = key_lines[(*at, key)]
            last, margin = _last_line(lines, first), _margin(lines[first])
            if isinstance(value, dict) and isinstance(wanted.get(key), dict) and last > first:
                rewrite(value, wanted[key], (*at, key))
            elif key not in wanted or wanted[key] != value:
                written = indent(_dump({key: wanted[key]}), margin) if key in wanted else ""
                if written and (comment := _COMMENT.search(lines[first])):
                    is_one_line = written.count("\n") == 1
                    written = f"{written[:-1]}  {comment[1]}\n" if is_one_line else f"{margin}{comment[1]}\n{written}"
                result[first : last + 1] = [written] + [""] * (last - first)
        if own := {key: value for key, value in wanted.items() if key not in present}:
            result[last] += ("" if at else "\n") + indent(_dump(own), margin)

    rewrite(load(text), wanted, ())
    return "".join(result)


def _with_comments(text: str, yours: str, shipped: str) -> str:
    """Puts each comment that the user wrote above the key that it stood beside or above, or else at the end."""
    lines, key_lines, your_keys = [*text.splitlines(keepends=True), ""], _key_lines(text), _key_lines(yours)
    above = [""] * len(lines)
    shipped_comments = {comment.strip() for line in shipped.splitlines() for comment in _COMMENT.findall(line)}
    for number, line in enumerate(yours.splitlines()):
        if (comment := _COMMENT.search(line)) and comment[1].strip() not in shipped_comments:
            key = next((key for key, first in your_keys.items() if first >= number), ())
            place = key_lines.get(key, -1)
            above[place] += f"{_margin(lines[place])}{comment[1]}\n"
    return "".join(comments + line for comments, line in zip(above, lines, strict=True))
