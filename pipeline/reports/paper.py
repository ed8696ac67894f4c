"""A report's tables as LaTeX and CSV, and its figures as PDF and PNG."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.evaluation.metrics.scores import SECONDARY, in_order
from pipeline.messages.errors import warn
from pipeline.reports.document import Block, Figure, Table
from pipeline.reports.latex import comments, plain_table
from pipeline.reports.notices import caveats
from pipeline.reports.references import BIBLIOGRAPHY, bibliography, cited_in
from pipeline.reports.results_table import ResultsTable, all_systems, as_csv, as_latex
from pipeline.schema.report_data import ReportData, Results
from pipeline.storage.files import csv_text, write_bytes, write_text

DPI = 200
UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "png": {}}


def figure_files(stem: str, figure: Figure) -> dict[str, bytes]:
    """Returns a figure as PDF and PNG, by file name. They have no title, since a paper gives them a caption."""
    drawing = figure.drawing
    titles = [text for text in drawing.texts if text.get_text() == drawing.get_suptitle()]
    files = {}
    for title in titles:
        title.set(visible=False, in_layout=False)
    layout = drawing.get_layout_engine()
    for suffix, metadata in UNDATED.items():
        out = io.BytesIO()
        drawing.savefig(out, format=suffix, dpi=DPI, metadata=metadata)
        files[f"{stem}.{suffix}"] = out.getvalue()
        drawing.set_layout_engine(None)  # the first format's layout serves for all
    drawing.set_layout_engine(layout)
    for title in titles:
        title.set(visible=True, in_layout=True)
    return files


def table_files(stem: str, table: ResultsTable, latex: str) -> dict[str, bytes]:
    """Returns a table of scores as `latex` and as CSV, by file name, and prints its caveats as warnings."""
    for caveat in table.caveats:
        warn(f"{stem}.tex: {caveat}")
    return {f"{stem}.tex": latex.encode(), f"{stem}.csv": as_csv(table).encode()}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_bytes(folder / name, content)


def write_results(folder: Path, stem: str, title: str, results: Results) -> None:
    """Writes the table of all systems as LaTeX and CSV."""
    of_a_model = results.systems[next(iter(results.models))].overall
    others = [metric for metric in in_order(of_a_model) if metric not in (results.metric, *SECONDARY)]
    table = all_systems(results, [results.metric, *others])
    write_files(folder, table_files(stem, table, as_latex(table, f"Results for {title}.", f"tab:{stem}")))


def write_paper(folder: Path, report: ReportData, blocks: Sequence[Block]) -> None:
    write_results(folder, "results", report.title, report)
    write_text(folder / BIBLIOGRAPHY, bibliography(cited_in(report)))
    taken = set[str]()
    for block in blocks:
        if isinstance(block, Table | Figure) and block.name:
            stem = re.sub(r"[\W_]+", "-", block.name.lower()).strip("-")[:60]
            while stem + type(block).__name__ in taken:
                stem += "-again"
            taken.add(stem + type(block).__name__)
            if isinstance(block, Figure):
                write_files(folder, figure_files(stem, block))
            else:
                caption = block.folded_as or block.name.capitalize()
                latex = plain_table(f"{caption}, for {report.title}.", block, f"tab:{stem}")
                write_text(folder / f"{stem}.tex", comments(caveats(report)) + latex)
                write_text(folder / f"{stem}.csv", csv_text([block.header, *block.rows]))
