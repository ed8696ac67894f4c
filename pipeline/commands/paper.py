"""Write the tables that a file declares as LaTeX and CSV, each with a figure, and their references."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.reports.declared.sources import Source, read_source
from pipeline.reports.declared.table_file import read_tables
from pipeline.reports.declared.tables import fill
from pipeline.reports.declared.written import WrittenTables, remember, version_of
from pipeline.reports.document import Figure, WithMath, to_markdown
from pipeline.reports.figures import score_plot
from pipeline.reports.paper import figure_files, table_files
from pipeline.reports.references import BIBLIOGRAPHY, bibliography
from pipeline.reports.results_table import as_latex, as_table
from pipeline.storage.paper_folder import add_files, update_paper

DECLARATION = Path("paper.yaml")
REPORTS = Path("reports")


def command(
    file: Annotated[Path, Argument(help="The file that declares the tables.")] = DECLARATION,
    out: Annotated[Path, Option(help="The folder to write into.")] = Path("reports/tables"),
) -> None:
    if update_paper(REPORTS) and file == DECLARATION and not file.exists():
        print(f"reports/paper is up to date. For tables of your own, write {file}; docs/paper.md has an example.")
        return
    sources: dict[str, Source] = {}

    def read(name: str) -> Source:
        if name not in sources:
            sources[name] = read_source(name)
        return sources[name]

    declarations = read_tables(file)
    tables = {}
    code = {}
    for name, declared in declarations.items():
        tables[name], code[name] = fill(declared, read, f"{file}: {name}")
    cited = [name for source in sources.values() for name in source.cites]
    files = {BIBLIOGRAPHY: bibliography(cited).encode()}
    for name, table in tables.items():
        declared = declarations[name]
        label = declared.label or f"tab:{name}"
        latex = as_latex(table, WithMath(declared.caption), label, declared.spread, declared.parameters, declared.wide)
        print(to_markdown(name, [as_table(table, with_stars=True)]))
        files |= table_files(name, table, latex) | figure_files(name, Figure("", score_plot(table)))
    add_files(out, files)
    versions = {source: version_of(source) for source in [str(file), *sources]}
    remember(REPORTS, WrittenTables(declaration=str(file), out=str(out), sources=versions, code=code))
    print(f"Wrote {', '.join(tables)} into {out}, as .tex, .csv, .pdf and .png, and the references as {BIBLIOGRAPHY}.")
