"""Who may use the page: whoever has its token.

Loopback alone would be open to the machine's other accounts, and to any site that the user's browser visits.
"""

import os
import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from typer import get_app_dir

from pipeline.storage.files import digest

NO_TOKEN = "this address lacks the right token. Open the one that `deadpan review` printed."
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def project_token(home: Path) -> str:
    """Returns this account's token for a project. It outlasts a restart, so open pages and bookmarks go on working."""
    path = Path(get_app_dir("deadpan")) / "review-tokens" / digest(str(home))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if not file.tell():
            file.write(secrets.token_hex(16))
        file.seek(0)
        return file.read().strip()


class Guard:
    """Refuses a request without the token, except for the page's own code, which holds nothing of the project.

    A path may start with `prefix`, which some proxies pass on.
    """

    def __init__(self, app: ASGIApp, token: str, prefix: str) -> None:
        self._app = app
        self._token = token.encode()
        self._prefix = prefix

    def _is_allowed(self, scope: Scope) -> bool:
        path = scope["path"].removeprefix(scope["root_path"])
        given = QueryParams(scope["query_string"]).get("token", "").encode()
        return path in ("", "/") or path.startswith("/static/") or secrets.compare_digest(given, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            scope["root_path"] = self._prefix if f"{scope['path']}/".startswith(f"{self._prefix}/") else ""
            if not self._is_allowed(scope):
                app = JSONResponse({"error": NO_TOKEN}, 403)
        await app(scope, receive, send_with_headers)
