"""Write a case study as LaTeX: test samples with their context, labels and the systems' answers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.messages.errors import DeadpanError, warn
from pipeline.reports.case_table import case_table, cases_latex, choose_cases
from pipeline.reports.declared.sources import read_project
from pipeline.reports.document import Paragraph, to_markdown
from pipeline.reports.latex import comments
from pipeline.reports.notices import caveats
from pipeline.reports.system_names import system_title
from pipeline.schema.report_data import ReportData
from pipeline.schema.sample import Sample, column_name
from pipeline.storage.files import csv_text
from pipeline.storage.manifest import read_manifest
from pipeline.storage.paper_folder import add_files
from pipeline.storage.workspace import Workspace

SENTIMENTS = {"sentiment": "SI", "explicit_sentiment": "SE"}  # as CUCI-Net's paper calls them


def _samples(report: ReportData) -> dict[str, Sample]:
    samples, dataset = read_manifest(Workspace.current().features)
    if dataset.fingerprint != report.dataset.fingerprint:
        raise DeadpanError("reports/ is about other data than features/. Run `dvc repro`.")
    return {sample.id: replace(sample, context=[]) if dataset.pseudo_context else sample for sample in samples}


def _columns(asked: Sequence[str], samples: list[Sample], task: str) -> dict[str, str]:
    known = dict.fromkeys(name for sample in samples for name, value in sample.groups.items() if value)
    if unknown := [name for name in asked if column_name(name) not in known]:
        raise DeadpanError(f"the samples have no column {unknown[0]}. Choose from {', '.join(known)}.")
    if asked:
        return {column_name(name): name.replace("_", " ").capitalize() for name in asked}
    return SENTIMENTS if SENTIMENTS.keys() <= known.keys() and task not in SENTIMENTS else {}


def command(
    ids: Annotated[list[str] | None, Argument(help="Test samples. Default: the first system's clearest wins.")] = None,
    system: Annotated[
        list[str] | None, Option(help="Can be repeated. Default: the first model and the strongest baseline.")
    ] = None,
    column: Annotated[list[str] | None, Option(help="Another label or column to show. Can be repeated.")] = None,
    count: Annotated[int, Option(min=1, help="How many samples to choose.")] = 3,
    failures: Annotated[bool, Option("--failures", help="Choose the first system's clearest losses.")] = False,
    out: Annotated[Path, Option(help="The file to write.")] = Path("reports/tables/cases.tex"),
) -> None:
    if not re.fullmatch(r"[\w-]+\.tex", out.name, re.ASCII):
        raise DeadpanError(f"--out is {out}. Name a file of letters, digits, - and _ that ends in .tex.")
    if ids and failures:
        raise DeadpanError("--failures chooses the samples. Give it or ids, and not both.")
    results, systems = read_project(Path())
    samples = _samples(results)
    names = list(dict.fromkeys(system or [])) or [next(iter(results.models))]
    if unknown := [name for name in names if name not in systems]:
        raise DeadpanError(f"the report has no system {unknown[0]}. Choose from {', '.join(systems)}.")
    if len(names) == 1 and names != [results.strongest_baseline]:
        names.append(results.strongest_baseline)
    titles = [system_title(results, name) for name in names]
    shown = [systems[name] for name in names]

    rule = "The samples were selected, and are not a random draw."
    if not ids:
        if len(shown) == 1:
            raise DeadpanError(
                f"{names[0]} needs a rival to choose samples against. Add another --system, or give ids."
            )
        chosen = choose_cases(shown[0], shown[1], titles[:2], count, failures)
        if not chosen.ids:
            raise DeadpanError(f"no test sample parts {titles[0]} and {titles[1]} that way in every seed. Give ids.")
        ids = chosen.ids
        rule = chosen.rule
    tested = set(shown[0].pooled().ids)
    if untested := [id_ for id_ in ids if id_ not in tested]:
        raise DeadpanError(f"no labelled test sample has the id {', '.join(untested)}. See reports/predictions.csv.")

    others = _columns(column or [], list(samples.values()), results.dataset.task)
    table = case_table(
        [samples[id_] for id_ in ids], others, list(zip(titles, shown, strict=True)), results.dataset.task
    )
    legend = ["SI and SE are the implicit and the explicit sentiment."] if others == SENTIMENTS else []
    caption = " ".join([f"Cases from {results.dataset.name}.", rule, *legend])
    for caveat in caveats(results):
        warn(f"{out.name}: {caveat}")
    files = {
        out.name: comments(caveats(results)) + cases_latex(table, caption, f"tab:{out.stem}"),
        f"{out.stem}.csv": csv_text([table.header, *table.rows]),
    }
    add_files(out.parent, {name: text.encode() for name, text in files.items()})
    print(to_markdown("Case study", [Paragraph(caption), table]))
    print(f"Wrote {out} and {out.stem}.csv.")
