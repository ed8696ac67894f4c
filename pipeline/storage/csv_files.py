"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_START) else cell for cell in row]
        for row in rows
    )
    return out.getvalue()
