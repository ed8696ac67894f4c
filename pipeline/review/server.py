"""The web application, and running it on loopback."""

import asyncio
import os
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_type_hints

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review.access import Guard, project_token
from pipeline.review.endpoints import ENDPOINTS
from pipeline.review.events import Seconds
from pipeline.review.labelling import OvertakenError, RefusedError
from pipeline.review.line_views import cuts_of
from pipeline.review.review_state import ReviewState
from pipeline.review.trying import TooLargeError, receive_upload
from pipeline.schema import Json

HOST = "127.0.0.1"
STATIC = Path(__file__).parent / "static"
MAX_REQUEST_BYTES = 200_000
CLIPS_AT_ONCE = 3
STATUSES = {OvertakenError: 409, RefusedError: 422, TooLargeError: 413}  # the page does not send such a change again
FIELD_NAMES = {"text": "the line", "context": "what was said before", "clip_name": "the clip's name"}
# The explain page has its scripts and clips inside. In its sandbox it can reach neither this server nor any other.
EXPLANATION_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; media-src data:; frame-ancestors 'self'"
)


class ClipRequest(BaseModel):
    data: str = ""
    id: str
    part: int = Field(0, ge=0)
    start: Seconds | None = None
    end: Seconds | None = None
    convert: bool = False  # the browser could not play the file itself


def _api_route(state: ReviewState, endpoint: Callable[[ReviewState, Any], Json]) -> Route:
    """Serves an endpoint as `POST /api/NAME`. The body must be what its second parameter is annotated as."""
    request_class = list(get_type_hints(endpoint).values())[1]

    async def handle(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise TooLargeError(f"the text is over the limit of {MAX_REQUEST_BYTES // 1000} kB. Shorten it.")
        answer = await run_in_threadpool(endpoint, state, request_class.model_validate_json(body))
        return JSONResponse(to_jsonable_python(answer))

    return Route(f"/api/{endpoint.__name__}", handle, methods=["POST"])


def _clip(state: ReviewState, request: ClipRequest) -> Response:
    collection = state.collection(request.data)
    cuts = cuts_of(collection.samples[request.id]) if request.id in collection.samples else []
    if request.part >= len(cuts) or not (name := cuts[request.part].clip):
        return JSONResponse({"error": "the dataset has no such clip."}, 404)
    span = cuts[request.part].span
    if request.start is not None and request.end is not None:
        span = [request.start, request.end]
    try:
        path, media_type = state.converter.playable(collection.folder / name, span, request.convert)
    except ClipError as error:
        raise DeadpanError(f"{name} cannot be played: {error}.") from error
    return FileResponse(path, media_type=media_type)


def _in_words(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), "request")
    name = FIELD_NAMES.get(field, f"the {field}")
    if problem["type"] == "string_too_long":
        return f"{name} is over the limit of {problem['ctx']['max_length']:,} characters. Shorten it."
    return f"{name} cannot be {problem['input']!r:.80}. Correct it, or open the page without it in the address."


def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return JSONResponse({"error": _in_words(error)}, 422)
    if isinstance(error, DeadpanError):
        return JSONResponse({"error": str(error)}, STATUSES.get(type(error), 400))
    if isinstance(error, OSError):
        message = f"{error.filename or 'a file'}: {error.strerror}. Check the disk and its permissions."
        return JSONResponse({"error": message}, 500)
    return JSONResponse({"error": "the server failed. The terminal of `deadpan review` says why."}, 500)


def application(state: ReviewState, token: str, prefix: str = "") -> Starlette:
    converting = asyncio.Semaphore(CLIPS_AT_ONCE)

    async def clip(request: Request) -> Response:
        wanted = ClipRequest.model_validate(dict(request.query_params))
        async with converting:
            if await request.is_disconnected():  # the user has moved on to another line
                return Response(status_code=204)
            return await run_in_threadpool(_clip, state, wanted)

    async def upload(request: Request) -> Response:
        return JSONResponse({"upload": await receive_upload(request, state.scratch)})

    def explanation(request: Request) -> Response:
        page = state.jobs.find(request.path_params["key"]).page
        return HTMLResponse(page, headers={"Content-Security-Policy": EXPLANATION_POLICY})

    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/clip", clip),
        Route("/upload", upload, methods=["POST"]),
        Route("/explanation/{key}", explanation),
        Mount("/static", StaticFiles(directory=STATIC)),
        *(_api_route(state, endpoint) for endpoint in ENDPOINTS),
    ]
    handlers = dict.fromkeys([DeadpanError, ValidationError, OSError, Exception], _error)
    return Starlette(routes=routes, middleware=[Middleware(Guard, token, prefix)], exception_handlers=handlers)


def _read_ahead(state: ReviewState) -> None:
    """Reads the project's dataset while the browser starts. The page shows any error when it asks for it again."""
    with suppress(DeadpanError, OSError):
        state.collection("")


def _ways_in(port: int, token: str) -> list[str]:
    """Says how the page is reached from another machine, with the address of a proxy that this terminal runs under."""
    lines = [f"From another machine, first run: ssh -L {port}:{HOST}:{port} THIS_MACHINE"]
    if hub_path := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):
        lines.append(f"In JupyterHub, put this after the hub's host name: {hub_path}proxy/{port}/?token={token}")
    if editor_url := os.environ.get("VSCODE_PROXY_URI"):
        lines.append(f"In VS Code, open {editor_url.replace('{{port}}', str(port)).rstrip('/')}/?token={token}")
    return lines


def serve(port: int, open_browser: bool, extra_classes: Sequence[str] = (), prefix: str = "") -> None:
    """Runs the page for the project in the current folder, until it is interrupted."""
    prefix = f"/{prefix.strip('/')}".rstrip("/")
    with tempfile.TemporaryDirectory(prefix="deadpan-review-") as scratch:
        state = ReviewState(Path(), Path(scratch), extra_classes)
        state.origins.keys()  # outside a project, or with wrong params, this says so at once
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise DeadpanError(f"port {port} cannot be used ({error.strerror}). Choose another with --port.") from error
        port = listener.getsockname()[1]
        token = project_token(state.workspace.home)
        url = f"http://{HOST}:{port}{prefix}/?token={token}"
        print(f"Open {url} (Ctrl+C stops the server).", *_ways_in(port, token), sep="\n", flush=True)
        threading.Thread(target=_read_ahead, args=[state], daemon=True).start()
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            application(state, token, prefix),
            log_level="warning",
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=2,
        )
        for stop in (signal.SIGTERM, signal.SIGHUP):  # like Ctrl+C, so that the uploads are removed
            signal.signal(stop, signal.default_int_handler)
        with listener, suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
