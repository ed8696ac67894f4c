"""A report's tables as LaTeX and CSV, and its figures as PDF and PNG."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.evaluation.metrics.scores import SECONDARY, in_order
from pipeline.reports.document import Block, Figure, Table
from pipeline.reports.latex import ScoreRow, plain_table, scores_table
from pipeline.reports.notices import notices
from pipeline.reports.system_names import system_title, systems_by_kind
from pipeline.schema.report_data import ReportData, Results
from pipeline.storage.files import csv_text, write_bytes, write_text

DPI = 200
UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "png": {}}


def figure_files(stem: str, figure: Figure) -> dict[str, bytes]:
    """By name. They have no title, since the paper's caption says what they show."""
    drawing = figure.drawing
    titles = [text for text in drawing.texts if text.get_text() == drawing.get_suptitle()]
    files = {}
    for title in titles:
        title.set(visible=False, in_layout=False)
    for suffix, metadata in UNDATED.items():
        out = io.BytesIO()
        drawing.savefig(out, format=suffix, dpi=DPI, metadata=metadata)
        files[f"{stem}.{suffix}"] = out.getvalue()
    for title in titles:
        title.set(visible=True, in_layout=True)
    return files


def write_figure(folder: Path, stem: str, figure: Figure) -> None:
    for name, content in figure_files(stem, figure).items():
        write_bytes(folder / name, content)


def caveats(results: Results) -> list[str]:
    """What a caption must say about a run."""
    texts = [notice.text for notice in notices(results.dataset, results.encoders)]
    if results.shuffled_labels:
        texts.append("The models were trained on shuffled labels.")
    return texts


def _p_holm(results: Results, system: str) -> float | None:
    return results.verdict[system].p_holm if system in results.verdict else None


def _results_csv(results: Results) -> str:
    rows: list[list[object]] = [["system", "metric", "mean", "sd", "low", "high", "p_holm"]]
    for name, system in results.systems.items():
        for metric in in_order(system.overall):
            mean, low, high = system.overall[metric]
            p = _p_holm(results, name) if metric == results.metric else None
            rows.append([name, metric, mean, system.over_seeds[metric].sd, low, high, p])
    return csv_text(rows)


def write_results(folder: Path, stem: str, title: str, results: Results) -> None:
    """The table of all systems."""
    rows = [
        ScoreRow([system_title(results, name)], results.systems[name].over_seeds, _p_holm(results, name), kind)
        for kind, names in systems_by_kind(results).items()
        for name in names
    ]
    others = [metric for metric in in_order(rows[0].scores) if metric not in (results.metric, *SECONDARY)]
    sentences = [f"Results for {title}.", *caveats(results), *results.outside_notes]
    if results.outside:
        sentences.append(
            f"Not trained here, and may have seen the test samples: {'; '.join(results.outside.values())}."
        )
    against = system_title(results, results.strongest_baseline)
    metrics = [results.metric, *others]
    pairs = results.matched_pairs or 0
    table = scores_table(" ".join(sentences), ["System"], metrics, rows, against, pairs, f"tab:{stem}")
    write_text(folder / f"{stem}.tex", table)
    write_text(folder / f"{stem}.csv", _results_csv(results))


def write_paper(folder: Path, report: ReportData, blocks: Sequence[Block]) -> None:
    write_results(folder, "results", report.title, report)
    taken = set[str]()
    for block in blocks:
        if isinstance(block, Table | Figure) and block.name:
            stem = re.sub(r"[\W_]+", "-", block.name.lower()).strip("-")[:60]
            while stem + type(block).__name__ in taken:
                stem += "-again"
            taken.add(stem + type(block).__name__)
            if isinstance(block, Figure):
                write_figure(folder, stem, block)
            else:
                caption = block.folded_as or block.name.capitalize()
                write_text(folder / f"{stem}.tex", plain_table(f"{caption}, for {report.title}.", block, f"tab:{stem}"))
                write_text(folder / f"{stem}.csv", csv_text([block.header, *block.rows]))
