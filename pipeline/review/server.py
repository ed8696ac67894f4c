"""The web application, and running it on loopback."""

import asyncio
import re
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
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review.endpoints import ENDPOINTS
from pipeline.review.journal import Seconds
from pipeline.review.line_views import cuts_of
from pipeline.review.review_state import ReviewState
from pipeline.review.uploads import TooLargeError, receive_upload
from pipeline.schema import Json

# Answering only this machine's own page. Any site that the user visits can make their browser call loopback.

LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)  # a tunnel may use any port
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def refusal(scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not LOOPBACK.fullmatch(host):
        return "Open this page as http://localhost:PORT. From another machine, use an SSH tunnel."
    is_link = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"  # someone shared a view's URL
    other_origin = headers.get("origin", f"http://{host}") != f"http://{host}"
    other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if other_origin or (other_site and not is_link):
        return "Requests from other sites' pages are refused."
    return None


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        reason = refusal(scope) if scope["type"] == "http" else None
        app = PlainTextResponse(reason, 403) if reason else self._app
        await app(scope, receive, send_with_headers)


HOST = "127.0.0.1"
STATIC = Path(__file__).parent / "static"
MAX_REQUEST_BYTES = 200_000
CLIPS_AT_ONCE = 3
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
    """`POST /api/NAME`. The endpoint's second annotation is what the body must be."""
    request_class = list(get_type_hints(endpoint).values())[1]

    async def handle(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise TooLargeError(f"the request is over the limit of {MAX_REQUEST_BYTES} bytes. Shorten the text.")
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


def _error(_: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, ValidationError):
        message = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])
    if isinstance(error, OSError):
        message = f"{error.filename or 'a file'}: {error.strerror}. Check the disk and its permissions, and try again."
        return JSONResponse({"error": message}, 500)
    return JSONResponse({"error": message}, 413 if isinstance(error, TooLargeError) else 400)


def application(state: ReviewState) -> Starlette:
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
        if page := state.pages.get(request.path_params["token"]):
            return HTMLResponse(page, headers={"Content-Security-Policy": EXPLANATION_POLICY})
        return PlainTextResponse("This explanation is no longer kept. Ask for it again.", 404)

    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/clip", clip),
        Route("/upload", upload, methods=["POST"]),
        Route("/explanation/{token}", explanation),
        Mount("/static", StaticFiles(directory=STATIC)),
        *(_api_route(state, endpoint) for endpoint in ENDPOINTS),
    ]
    handlers = dict.fromkeys([DeadpanError, ValidationError, OSError], _error)
    return Starlette(routes=routes, middleware=[Middleware(Guard)], exception_handlers=handlers)


def _read_ahead(state: ReviewState) -> None:
    """While the browser starts. The page shows any error when it asks again."""
    with suppress(DeadpanError):
        state.collection("")


def serve(port: int, open_browser: bool, extra_classes: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory(prefix="deadpan-review-") as scratch:
        state = ReviewState(Path(), Path(scratch), extra_classes)
        state.origins.keys()  # outside a project, or with wrong params, this says so at once
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise DeadpanError(f"port {port} cannot be used ({error.strerror}). Choose another with --port.") from error
        port = listener.getsockname()[1]
        url = f"http://{HOST}:{port}/"
        print(f"Open {url} (Ctrl+C stops the server).", flush=True)
        print(f"From another machine, first run: ssh -L {port}:{HOST}:{port} THIS_MACHINE", flush=True)
        threading.Thread(target=_read_ahead, args=[state], daemon=True).start()
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            application(state), log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=2
        )
        for stop in (signal.SIGTERM, signal.SIGHUP):  # like Ctrl+C, so that the uploads are removed
            signal.signal(stop, signal.default_int_handler)
        with listener, suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
