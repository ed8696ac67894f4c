"""The Try tab's input: a clip that was dropped on the page, which lasts until the server stops, and the typed line."""

import os
import re
import secrets
from pathlib import Path, PurePath
from typing import TypedDict

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from pipeline.datasets import cells
from pipeline.media.bad_clips import MAX_CLIP_S
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review.events import MAX_TEXT
from pipeline.review.playable import check_span, length_s
from pipeline.storage.characters import clean

MAX_UPLOAD_BYTES = 200_000_000
UPLOADS_KEPT = 5
MAX_TURNS = 50
PLAYLISTS = (".m3u", ".m3u8", ".ffconcat", ".mpd")  # they name other files of this machine


class TooLargeError(DeadpanError):
    """A request's body is over its limit."""


class TriedLine(BaseModel):
    """The Try tab's form, as it was typed."""

    upload: str = ""
    clip_name: str = Field("", max_length=300)
    text: str = Field("", max_length=MAX_TEXT)
    speaker: str = Field("", max_length=200)
    context: str = Field("", max_length=4 * MAX_TEXT)  # a turn a line
    start: str = ""
    end: str = ""


class QueryFields(TypedDict):
    """What a `Query` is made of. Importing that class is left to the job, which has time for it."""

    clip: Path | None
    text: str | None
    speaker: str
    context: list[str]
    start: float | None
    end: float | None


def _too_large() -> TooLargeError:
    return TooLargeError(f"the file is over the limit of {MAX_UPLOAD_BYTES / 1e6:g} MB. Cut the line out of it first.")


async def receive_upload(request: Request, scratch: Path) -> str:
    """Stores a clip and returns its new name. Its content decides whether it is one, and not its ending."""
    name = request.query_params.get("name", "")
    suffix = PurePath(name).suffix.lower()
    if not re.fullmatch(r"\.[a-z0-9]{1,5}", suffix) or suffix in PLAYLISTS:
        suffix = ".clip"
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise _too_large()
    folder = scratch / "uploads"
    folder.mkdir(exist_ok=True)
    path = folder / f"{secrets.token_hex(8)}{suffix}"
    try:
        with path.open("wb") as file:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                    raise _too_large()
                file.write(chunk)
        await run_in_threadpool(length_s, path)
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, ClipError):
            raise DeadpanError(f"{name} is no video or sound that can be played: {error}. Drop another.") from error
        raise
    for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-UPLOADS_KEPT]:
        old.unlink(missing_ok=True)
    return path.name


def _uploaded_file(scratch: Path, name: str) -> Path:
    path = scratch / "uploads" / name
    if not re.fullmatch(r"[0-9a-f]{16}\.\w{1,5}", name) or not path.is_file():
        raise DeadpanError("the server no longer has that clip. Drop it again.")
    return path


def _seconds(typed: str, field: str) -> float | None:
    try:
        return cells.seconds(typed) if typed.strip() else None
    except ValueError as error:
        raise DeadpanError(f"“{typed}” under {field} is no time. Write seconds like 62.5, or 1:02.5.") from error


def _span(form: TriedLine, clip: Path) -> tuple[float, float] | tuple[None, None]:
    """Returns the start and end. One that is left empty is the clip's own."""
    start_s = _seconds(form.start, "Start")
    end_s = _seconds(form.end, "End")
    if start_s is None and end_s is None:
        if length_s(clip) > MAX_CLIP_S:
            raise DeadpanError(f"{form.clip_name} lasts over {MAX_CLIP_S // 60} minutes. Fill in Start and End.")
        return None, None
    span = start_s or 0.0, length_s(clip) if end_s is None else end_s
    try:
        check_span(clip, span)
    except ClipError as error:
        raise DeadpanError(f"{form.clip_name}: {error}. Correct Start and End.") from error
    return span


def checked_line(form: TriedLine, scratch: Path) -> QueryFields:
    """Checks the form, with messages that name its fields."""
    clip = _uploaded_file(scratch, form.upload) if form.upload else None
    text = clean(form.text)
    turns = list(filter(clean, form.context.splitlines()))
    if not clip and not text:
        raise DeadpanError("there is nothing to answer. Drop a clip, or type a line.")
    if len(turns) > MAX_TURNS:
        raise DeadpanError(f"the context has {len(turns)} turns, over the limit of {MAX_TURNS}. Keep the last ones.")
    start, end = _span(form, clip) if clip else (None, None)
    return {"clip": clip, "text": text or None, "speaker": form.speaker, "context": turns, "start": start, "end": end}
