"""Open a local page to watch the errors, label lines, and try a clip."""

from typing import Annotated

from typer import Option

from pipeline.review.server import serve


def command(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on this machine's loopback. 0 takes any free one.")
    ] = 8765,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    classes: Annotated[
        str | None, Option(metavar="A,B,C", help="Classes to label with, besides those that the dataset has.")
    ] = None,
    prefix: Annotated[str, Option(metavar="/PATH", help="The page's path, if a proxy passes it on.")] = "",
) -> None:
    names = [name for name in (classes or "").split(",") if name.strip()]
    serve(port, open_browser=not no_browser, extra_classes=names, prefix=prefix)
