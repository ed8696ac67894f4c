"""Write a case study as LaTeX: test samples with their context, labels and the systems' answers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.messages.errors import DeadpanError
from pipeline.reports.case_table import case_table, cases_latex, choose_cases
from pipeline.reports.declared.sources import StoredRun, read_source
from pipeline.reports.declared.table_file import WORKING_TREE
from pipeline.reports.document import Paragraph, to_markdown
from pipeline.reports.paper import caveats
from pipeline.reports.system_names import system_title
from pipeline.schema.report_data import ReportData
from pipeline.schema.sample import Sample, column_name
from pipeline.storage.files import csv_text
from pipeline.storage.manifest import read_manifest
from pipeline.storage.paper_folder import add_files
from pipeline.storage.workspace import Workspace

SENTIMENTS = {"sentiment": "SI", "explicit_sentiment": "SE"}  # as CUCI-Net's paper calls them


def _samples(run: StoredRun) -> dict[str, Sample]:
    samples, dataset = read_manifest(Workspace.current().features)
    if not isinstance(run.results, ReportData) or dataset.fingerprint != run.results.dataset.fingerprint:
        raise DeadpanError("reports/ is about other data than features/. Run `dvc repro`.")
    return {sample.id: replace(sample, context=[]) if dataset.pseudo_context else sample for sample in samples}


def _columns(asked: Sequence[str], samples: list[Sample], task: str) -> dict[str, str]:
    known = dict.fromkeys(name for sample in samples for name, value in sample.groups.items() if value)
    if unknown := [name for name in asked if column_name(name) not in known]:
        raise DeadpanError(f"the samples have no column {unknown[0]}. Choose from {', '.join(known)}.")
    if asked:
        return {column_name(name): name.replace("_", " ").capitalize() for name in asked}
    return SENTIMENTS if SENTIMENTS.keys() <= known.keys() and task not in SENTIMENTS else {}


def cases(
    ids: Sequence[str], systems: Sequence[str], columns: Sequence[str], count: int, failures: bool, out: Path
) -> None:
    if not re.fullmatch(r"[\w-]+\.tex", out.name, re.ASCII):
        raise DeadpanError(f"--out is {out}. Name a file of letters, digits, - and _ that ends in .tex.")
    if ids and failures:
        raise DeadpanError("--failures chooses the samples. Give it or ids, and not both.")
    run = read_source(WORKING_TREE)
    results = run.results
    samples = _samples(run)
    names = list(dict.fromkeys(systems)) or [next(iter(results.models))]
    if unknown := [name for name in names if name not in run.systems]:
        raise DeadpanError(f"the report has no system {unknown[0]}. Choose from {', '.join(run.systems)}.")
    if len(names) == 1 and names != [results.strongest_baseline]:
        names.append(results.strongest_baseline)
    titles = [system_title(results, name) for name in names]
    shown = [run.systems[name] for name in names]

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

    others = _columns(columns, list(samples.values()), results.dataset.task)
    table = case_table(
        [samples[id_] for id_ in ids], others, list(zip(titles, shown, strict=True)), results.dataset.task
    )
    legend = ["SI and SE are the implicit and the explicit sentiment."] if others == SENTIMENTS else []
    caption = " ".join([f"Cases from {results.dataset.name}.", rule, *legend, *caveats(results)])
    files = {
        out.name: cases_latex(table, caption, f"tab:{out.stem}"),
        f"{out.stem}.csv": csv_text([table.header, *table.rows]),
    }
    add_files(out.parent, {name: text.encode() for name, text in files.items()})
    print(to_markdown("Case study", [Paragraph(caption), table]))
    print(f"Wrote {out} and {out.stem}.csv.")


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

    cases(ids or [], system or [], column or [], count, failures, out)
