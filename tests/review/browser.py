"""A review server behind a slow link that can fail, and Chromium to drive its page with real keys and clicks."""

import asyncio
import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from pipeline.review.review_state import ReviewState
from pipeline.review.server import application
from tests.review.conftest import TOKEN, Page

PATIENCE_MS = 60_000
LOG_PLAYBACK = """window.played = [];
const log = ({ target }) => played.push([new URL(target.src).searchParams.get("part"), target.duration]);
addEventListener("ended", log, true);"""


class Server:
    """Runs in this process. Every request is delayed, and passes a proxy that takes `PATH` off its address."""

    PATH = "/user/ann/proxy/8765"

    def __init__(self, project, scratch):
        self.project = project
        self.scratch = scratch
        self.delay_s = 0.4
        self.hangs = False  # requests wait until this is cleared
        self.dies_after = None  # the name of a call that is carried out, and whose answer is lost
        self.is_down = False
        self.restart()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}{self.PATH}/?token={TOKEN}"
        options = {"log_config": None, "ws": "none", "lifespan": "off", "interface": "asgi3"}
        self._server = uvicorn.Server(uvicorn.Config(self._serve, timeout_graceful_shutdown=1, **options))
        self._thread = threading.Thread(target=self._server.run, args=[[self._listener]])
        self._thread.start()

    def restart(self, classes=()):
        self.state = ReviewState(self.project.folder, self.scratch, classes)
        self._app = application(self.state, TOKEN)
        self.is_down = False

    def files(self):
        """Returns a new reader of the project's files."""
        return Page(self.project, self.scratch, ())

    async def _serve(self, scope, receive, send):
        async def lose(_):
            pass

        await asyncio.sleep(self.delay_s)
        while self.hangs:
            await asyncio.sleep(0.05)
        inner = scope | {"path": scope["path"].removeprefix(self.PATH)}
        if not self.is_down and inner["path"] == f"/api/{self.dies_after}":
            await self._app(inner, receive, lose)
            self.dies_after = None
            self.is_down = True
        if self.is_down or inner["path"] == scope["path"]:
            await send({"type": "http.response.start", "status": 502, "headers": []})
            await send({"type": "http.response.body", "body": b"Bad Gateway"})
        else:
            await self._app(inner, receive, send)

    def stop(self):
        self.hangs = False
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()


@pytest.fixture
def serve(tmp_path_factory):
    servers = []

    def start(project):
        servers.append(Server(project, tmp_path_factory.mktemp("scratch")))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
    expect.set_options(timeout=None)


@pytest.fixture
def page(chromium):
    """A tab in which no script may fail, and from which nothing may be asked of another machine."""
    context = chromium.new_context(viewport={"width": 1366, "height": 660})
    context.set_default_timeout(PATIENCE_MS)
    context.add_init_script(LOG_PLAYBACK)
    context.add_init_script(
        "addEventListener('unhandledrejection', ({ reason }) => reason.status || reportError(reason))"
    )
    trouble = []
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on("dialog", trouble.append)
    context.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or trouble.append(sent))
    yield context.new_page()
    context.close()
    assert trouble == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def give_name(page, name):
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def open_as(page, name, url):
    page.add_init_script(f"if (self === top) sessionStorage.labeller ??= {name!r}")
    page.goto(url)
    return page


def at_line(page, number):
    """Waits until the Label tab shows this line."""
    expect(page.locator(".place")).to_have_text(f"Line {number}")
    expect(page.locator(".line")).to_be_visible()


def all_saved(page):
    expect(page.locator("#saving")).not_to_have_text("Saving…")


def played(page, count):
    page.wait_for_function("count => played.length >= count", arg=count)
    return page.evaluate("played.splice(0)")
