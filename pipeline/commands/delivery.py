"""Measure what the voice, the face and the context add to the words, apart from telling who speaks."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from pipeline.config.params import Params
from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import warn
from pipeline.provenance.receipts import read_stamps
from pipeline.reports.delivery_page import caveats, delivery_blocks, sentences
from pipeline.reports.document import Figure, Table, to_html
from pipeline.reports.latex import comments, plain_table
from pipeline.reports.paper import figure_files
from pipeline.schema.sample import column_name
from pipeline.storage.files import stamped
from pipeline.storage.paper_folder import add_files
from pipeline.storage.workspace import Workspace
from pipeline.studies.delivery.analysis import analyse
from pipeline.studies.delivery.exports import as_json, as_study, effects_csv, gains_csv, lines_csv


def command(
    resynthesis: Annotated[
        bool, Option("--resynthesis", help="Also flatten pitch, loudness and timing in the sound, and encode it again.")
    ] = False,
    probe_only: Annotated[bool, Option("--probe-only", help="Leave the trained models out.")] = False,
    out: Annotated[
        Path | None, Option(help="The folder to write into. [default: reports/delivery/DATASET_TASK]")
    ] = None,
    print_json: Annotated[bool, Option("--json", help="Print the findings as one JSON object.")] = False,
) -> None:
    params = Params.load()
    workspace = Workspace.current()
    workspace.sweep()
    analysis = analyse(params, workspace, not probe_only, resynthesis)
    delivery = analysis.delivery
    blocks = delivery_blocks(delivery)

    study = as_study(analysis, params[Report].resamples, read_stamps(workspace.home))
    texts = {
        "index.html": to_html("base.html", f"Delivery: {delivery.title}", blocks),
        "delivery.json": json.dumps(stamped(as_json(delivery)), indent=1),
        "gains.csv": gains_csv(delivery),
        "rows.json": json.dumps(stamped({"study": study.as_json()})),
    }
    if analysis.measures.count().any():
        texts |= {"lines.csv": lines_csv(analysis), "effects.csv": effects_csv(delivery)}
    files: dict[str, bytes] = {}
    for block in blocks:
        if isinstance(block, Figure):
            files |= figure_files(block.name, block)
        if isinstance(block, Table):
            stem = block.name.replace(" ", "-")
            latex = plain_table(f"Delivery: {block.name}, for {delivery.title}.", block, f"tab:delivery-{stem}")
            texts[f"{stem}.tex"] = comments(caveats(delivery)) + latex
    dataset = analysis.lines.dataset
    out = out or Path("reports/delivery") / column_name(f"{dataset.name} {dataset.task}")
    add_files(out, files | {name: text.encode() for name, text in texts.items()}, "delivery")

    for caveat in caveats(delivery):
        warn(caveat)
    if print_json:
        print(json.dumps(as_json(delivery), indent=1))
    else:
        print("\n".join([*sentences(delivery), f"Open {out / 'index.html'}."]))
