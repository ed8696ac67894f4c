"""A report as blocks of plain text, rendered to Markdown or HTML. Text is escaped here and nowhere else."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from pipeline.evaluation.metrics.scores import digits

_MARKDOWN = re.compile(r"[\\`*<>|&~$@\[\]]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?!\d)|(?<=:)/(?=/)|(?<=www)\.")


@dataclass(frozen=True)
class Heading:
    text: str

    @property
    def anchor(self) -> str:
        return "section-" + re.sub(r"\W+", "-", self.text.lower())


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded_as: str = ""  # a title to hide the table behind
    name: str = ""  # of its files in LaTeX and CSV, if it gets any
    groups: Mapping[int, str] = field(default_factory=dict)  # on a page, a heading above the row at each position


@dataclass(frozen=True)
class Figure:
    caption: str
    drawing: Any  # a Matplotlib figure
    name: str = ""  # of its files in PDF and PNG
    file: str = ""  # where Markdown finds it

    @property
    def is_wide(self) -> bool:
        """Whether it is too wide to be read if a phone shrinks it."""
        return bool(self.drawing.get_figwidth() > 6.5)

    @cached_property
    def svg(self) -> str:
        """The drawing as SVG, with the same text on every run."""
        out = io.StringIO()
        self.drawing.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        text = out.getvalue()
        return text[text.index("<svg") :]


Block = Heading | Paragraph | Notice | Table | Figure


class WithAside(str):
    """The text "main (aside)". A page's table sets the aside small and below, which keeps its columns narrow."""

    main: str
    aside: str

    def __new__(cls, main: str, aside: str) -> Self:
        text = super().__new__(cls, f"{main} ({aside})")
        text.main = main
        text.aside = aside
        return text


class WithMath(str):
    """A text of the user's, in which what stands between dollar signs is LaTeX math."""


def number(value: float, metric: str = "", sign: str = "") -> str:
    return f"{value:{sign}.{digits(metric) if digits(metric) > 2 else 1}f}"


def mean_and_sd(mean: float, sd: float | None, metric: str) -> str:
    return number(mean, metric) if sd is None else f"{number(mean, metric)} ± {number(sd, metric)}"


def interval(values: Sequence[float], metric: str, sign: str = "") -> str:
    value, low, high = (number(x, metric, sign) for x in values)
    return WithAside(value, f"{low} to {high}")


def p_value(p: float) -> str:
    return "under 0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    return "p under 0.001" if p < 0.001 else f"p = {p:.3f}"


def escape_markdown(text: object) -> str:
    # A backslash does not stop GitHub from reading @name as a mention; a zero-width space does.
    flat = " ".join(str(text).split())
    return _MARKDOWN.sub(lambda match: "@&#8203;" if match[0] == "@" else f"\\{match[0]}", flat)


def _markdown_table(table: Table) -> str:
    header, *rows = ("| " + " | ".join(map(escape_markdown, row)) + " |" for row in [table.header, *table.rows])
    text = "\n".join([header, "|" + "---|" * len(table.header), *rows])
    return f"<details><summary>{escape(table.folded_as)}</summary>\n\n{text}\n\n</details>" if table.folded_as else text


def to_markdown(title: str, blocks: Sequence[Block]) -> str:
    """Renders the blocks as Markdown, without the figures that have no file."""
    parts = [f"# {escape_markdown(title)}"]
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_markdown_table(block))
        elif isinstance(block, Figure):
            if block.file:
                parts.append(f"![{escape_markdown(block.caption)}]({quote(block.file)})")
        else:
            parts.append({Heading: "## ", Notice: "> ", Paragraph: ""}[type(block)] + escape_markdown(block.text))
    return "\n\n".join(parts) + "\n"


def to_html(template: str, title: str, blocks: Sequence[Block], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "svg": Markup}
    return environment.get_template(template).render(title=title, blocks=blocks, **context)
