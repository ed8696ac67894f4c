"""The mistakes met in a dataset's files. Reading goes on after one, so that they are reported together."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.messages.errors import DeadpanError, listing, shortened

OTHER_LAYOUTS = '"Anything else" in docs/tables.md shows how a few lines of pandas make a table of any layout'


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class Problems:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[str] = []
        self._causes: set[str] = set()
        self._place_of_id: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.lines)

    def add(self, where: str, cause: str) -> None:
        self.lines.append(f"{where}: {cause}")

    def add_once(self, where: str, cause: str) -> None:
        """Reports a cause that many rows share only for the first of them."""
        if cause not in self._causes:
            self._causes.add(cause)
            self.add(where, cause)

    def claim_id(self, id_: str, where: str) -> None:
        if id_ in self._place_of_id:
            self.add(where, f"duplicate id {id_!r}, first at {self._place_of_id[id_]}; give each sample its own")
        elif id_:
            self._place_of_id[id_] = where

    def raise_any(self) -> None:
        if self.lines:
            count = f"{len(self.lines)} problems" if len(self.lines) > 1 else "1 problem"
            raise DeadpanError(listing(f"{count} in {self.path}:", shortened(self.lines)))
