"""Write the tables that a file declares as LaTeX and CSV, each with a figure."""

from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.messages.errors import warn
from pipeline.reports.declared.sources import read_source
from pipeline.reports.declared.table_file import read_tables
from pipeline.reports.declared.tables import as_csv, as_latex, as_text_table, fill, results_figure
from pipeline.reports.document import to_markdown
from pipeline.reports.paper import figure_files
from pipeline.storage.paper_folder import add_files


def paper(path: Path, out: Path) -> None:
    """Nothing is written unless every table can be filled."""
    read = cache(read_source)
    tables = {name: fill(table, read, f"{path}: {name}") for name, table in read_tables(path).items()}
    files = {}
    for name, table in tables.items():
        files[f"{name}.tex"] = as_latex(table, name).encode()
        files[f"{name}.csv"] = as_csv(table).encode()
        files |= figure_files(name, results_figure(table))
        print(to_markdown(name, [as_text_table(table)]))
        for caveat in table.caveats:
            warn(f"{name}: {caveat}")
    add_files(out, files)
    print(f"Wrote {', '.join(tables)} into {out}, as .tex, .csv, .pdf and .png.")


def command(
    file: Annotated[Path, Argument(help="The file that declares the tables.")] = Path("paper.yaml"),
    out: Annotated[Path, Option(help="The folder to write into.")] = Path("reports/tables"),
) -> None:

    paper(file, out)
