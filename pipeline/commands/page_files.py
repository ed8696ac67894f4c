"""Where `explain` and `predict` write their pages."""

import re
from pathlib import Path

from pipeline.messages.errors import DeadpanError

HEAD_BYTES = 4096


def page_path(given: Path | None, command: str, name: str) -> Path:
    """Returns where to write a page, and refuses a path that holds anything but a page of the same command."""
    path = given or Path(f"{command}-" + re.sub(r"[^\w-]", "_", name)[:100] + ".html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise DeadpanError(f"--output is {path}. Give a name that ends in .html.")
    if path.exists():
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace")
        if f'<meta name="generator" content="deadpan {command}">' not in head:
            raise DeadpanError(f"{path} exists, and `deadpan {command}` did not write it. Give another name with -o.")
    return path
