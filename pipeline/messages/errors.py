"""Errors that are the user's to fix, and how they reach the terminal."""

import errno
import io
import logging
import mmap
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

SPARE_BYTES = 512 << 20


class DeadpanError(Exception):
    """The message names the file or sample, the cause and the remedy."""


class ClipError(DeadpanError):
    """One clip cannot be used. The message is the cause; `data.on_bad_clip` decides what follows."""


class MissingExtraError(DeadpanError):
    """An optional package is not installed."""


class DivergedError(DeadpanError):
    """Training gave a loss that is not finite."""


def listing(heading: str, lines: list[str]) -> str:
    return "\n  ".join([heading, *lines])


def shortened(lines: list[str], shown: int = 20) -> list[str]:
    """Returns the first few lines, and one that names a file with all of them."""
    if len(lines) <= shown:
        return lines
    with tempfile.NamedTemporaryFile("wb", prefix="deadpan-", suffix=".txt", delete=False) as file:
        file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
    return [*lines[:shown], f"and {len(lines) - shown} more; all are in {file.name}"]


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)


logger = logging.getLogger("deadpan")  # a program can filter it, or give it handlers of its own
logger.addHandler(_ToTerminal())
logger.propagate = False


def warn(message: str) -> None:
    logger.warning(message)


@contextmanager
def silenced() -> Iterator[None]:
    """Drops the warnings of work that is repeated, or whose inputs are not the user's."""
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def is_out_of_memory(error: BaseException) -> bool:
    """Says whether an error means a lack of memory. On a CPU and on MPS, only the text of PyTorch's error does."""
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or any(sign in str(error) for sign in ("allocate memory", "out of memory", "_STATUS_ALLOC_FAILED"))
    )


def require_spare_memory() -> None:
    """Raises if memory is short. Call it before calling a clip broken, since a starved decoder can report damage."""
    mmap.mmap(-1, SPARE_BYTES).close()


@contextmanager
def explained(subject: str, remedy: str) -> Iterator[None]:
    """Turns whatever a library raises while it reads a user's file into one message, with the cause in brackets."""
    try:
        yield
    except DeadpanError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise DeadpanError(f"{subject} ({cause}). {remedy}") from error


@contextmanager
def without_traceback() -> Iterator[None]:
    """Turns a user's mistake or a refusal by the file system into one message and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except DeadpanError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted; finished work is kept", file=sys.stderr)
        sys.exit(130)
    except (MemoryError, RuntimeError, OSError) as error:
        if is_out_of_memory(error):
            sys.exit(
                "error: out of memory. Free some, or lower runtime.workers, or for a full GPU set runtime.device=cpu, "
                "and run again; finished work is kept."
            )
        if not isinstance(error, OSError):
            raise
        where = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(
                f"error: {where}the disk is full. Free some space (`deadpan cache --prune DAYS`, `dvc gc -w`) "
                "and run again; finished work is kept."
            )
        if error.errno in (errno.EIO, errno.ESTALE):
            sys.exit(f"error: {where}{error.strerror}. Check the disk or the mount, and run again.")
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOENT, errno.EISDIR, errno.ENOTDIR):
            sys.exit(f"error: {where}{error.strerror}. Check the path and its permissions.")
        raise
