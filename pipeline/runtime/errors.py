"""Errors that are the user's to fix, and how they reach the terminal."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class DeadpanError(Exception):
    """The message names the file or sample, the cause and the remedy."""


class ClipError(DeadpanError):
    """One clip cannot be used. The message is the cause; `data.on_bad_clip` decides what follows."""


class DivergedError(DeadpanError):
    """Training gave a loss that is not finite."""


def listing(heading: str, lines: list[str]) -> str:
    return "\n  ".join([heading, *lines])


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def without_traceback() -> Iterator[None]:
    """Turn a user's mistake or a refusal by the file system into one message and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except DeadpanError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted; finished work is kept", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(
                f"error: {where}the disk is full. Free some space (`deadpan cache --prune DAYS`, `dvc gc -w`) "
                "and run again; finished work is kept."
            )
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOENT, errno.EISDIR, errno.ENOTDIR):
            sys.exit(f"error: {where}{error.strerror}. Check the path and its permissions.")
        raise
