"""Filling a declared table with the scores of its sources, and with paired tests against its reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

from pipeline.evaluation.metrics.statistics import paired, with_tests
from pipeline.evaluation.predictions import Predictions
from pipeline.messages.errors import DeadpanError, warn
from pipeline.reports.declared.code_versions import SystemCode, code_difference
from pipeline.reports.declared.sources import Source
from pipeline.reports.declared.table_file import DeclaredRow, DeclaredTable
from pipeline.reports.declared.written import RowCode
from pipeline.reports.document import WithMath
from pipeline.reports.results_table import Column, ResultsTable, Row
from pipeline.schema.report_scores import PairedTest, Score

ReadSource = Callable[[str], Source]


@dataclass(frozen=True)
class _Found:
    """A declared row's results under one heading."""

    source: Source
    source_name: str
    row: Row

    @property
    def code(self) -> SystemCode:
        return self.source.code[self.row.system, self.row.variant]

    @property
    def predictions(self) -> Predictions:
        return self.source.predictions_of(self.row)


Results = dict[int, _Found]  # under one heading, by the position of each row that has any


def _all_rows(table: DeclaredTable, read: ReadSource) -> list[DeclaredRow]:
    groups: dict[str, dict[tuple[str, str], None]] = {}
    for source in table.columns.values():
        for row in read(source).table.rows:
            groups.setdefault("" if row.variant else row.group, {})[row.system, row.variant] = None
    return [
        DeclaredRow.model_construct(system=system, variant=variant or None, group=group)
        for group, keys in groups.items()
        for system, variant in keys
    ]


def _refuse_row(row: DeclaredRow, sources: list[Source], where: str) -> DeadpanError:
    if any(row.system in source.unscored for source in sources):
        return DeadpanError(f"{where}: {row.system} left too many lines unanswered to have scores. Remove its row.")
    known = [other for source in sources for other in source.table.rows]
    if variants := dict.fromkeys(other.variant for other in known if other.system == row.system):
        remedy = f"Choose from {', '.join(variants)}" if any(variants) else "Name its study's JSON file in `from`"
        return DeadpanError(f"{where}: no source has the variant {row.variant!r} of {row.system}. {remedy}.")
    systems = ", ".join(dict.fromkeys(other.system for other in known))
    return DeadpanError(f"{where}: no source has the system {row.system}. Choose from {systems}.")


def _by_heading(table: DeclaredTable, rows: list[DeclaredRow], read: ReadSource, where: str) -> dict[str, Results]:
    by_heading: dict[str, Results] = {heading: {} for heading in table.columns}
    for position, row in enumerate(rows):
        names = {heading: name for heading in table.columns if (name := table.source_of(row, heading))}
        sources = {heading: read(name) for heading, name in names.items()}
        lacking = []
        for heading, source in sources.items():
            if found := source.find(row.system, row.variant):
                by_heading[heading][position] = _Found(source, names[heading], found)
            else:
                lacking.append(heading)
        if len(lacking) == len(sources):
            raise _refuse_row(row, list(sources.values()), where)
        if lacking and table.rows:
            warn(f"{where}: {row.system} has no results for {', '.join(lacking)}, and gets a dash there.")
    if empty := [heading for heading, results in by_heading.items() if not results]:
        raise DeadpanError(f"{where}: no row has results for the column {empty[0]}. Remove it, or add a row.")
    return by_heading


def _empty_row(declared: DeclaredRow, found: list[Row]) -> Row:
    """Describes a declared row, from the rows that were `found` for it under each heading."""
    first = found[0]
    name = f"{first.name}: {first.variant}" if declared.variant else first.name
    return Row(
        system=first.system,
        name=WithMath(declared.name) if declared.name else name,
        scores={},
        variant=first.variant,
        group=WithMath(declared.group),
        cite=declared.cite,
        is_outside=first.is_outside,
        pretrained_on=" or ".join(dict.fromkeys(row.pretrained_on for row in found if row.pretrained_on)),
        parameters=sorted({count for row in found for count in row.parameters}),
    )


def _reference_position(reference: str, rows: list[Row], where: str) -> int:
    """Finds the one row that has `reference` as its name, or else as its variant, or else as its system."""
    found: list[int] = []
    for attribute in ("name", "variant", "system"):
        found = found or [position for position, row in enumerate(rows) if getattr(row, attribute) == reference]
    if len(found) != 1:
        names = ", ".join(row.name for row in rows)
        raise DeadpanError(f"{where}: the reference {reference} fits {len(found)} rows. Name one of: {names}.")
    return found[0]


def _tests(results: Results, rows: list[Row], reference: int | None, where: str) -> list[PairedTest | None]:
    """Tests each of the `results` against the reference's, if there is a reference."""
    if reference is None:
        return [None] * len(results)
    if reference not in results:
        raise DeadpanError(f"{where}: the reference {rows[reference].name} has no results there. Choose another.")
    theirs = results[reference]
    tests = []
    for position, ours in results.items():
        test = None
        if position != reference and not (
            test := paired(ours.predictions, theirs.predictions, theirs.source.resamples)
        ):
            raise DeadpanError(
                f"{where}: {rows[position].name} and the reference were scored on other samples or labels, so they "
                "cannot be tested against each other. Remove the reference, or use runs on the same data."
            )
        tests.append(test)
    return tests


def _test_folds(system: Predictions) -> str:
    return repr([sorted(zip(fold.ids, fold.labels.tolist(), strict=True)) for fold in system.folds])


def _caveats(heading: str, results: Results) -> list[str]:
    texts = [text for found in results.values() for text in found.source.table.caveats]
    if len({_test_folds(found.predictions) for found in results.values()}) > 1:
        texts.append("The rows were not all scored on the same test folds.")
    return [f"{heading}: {text}" if heading else text for text in texts]


def _code_caveats(found: list[_Found], may_differ: bool, where: str) -> list[str]:
    """Refuses a system whose rows are from different code, unless they `may_differ`. Returns what is left to say."""
    texts = []
    for first, second in combinations(found, 2):
        if first.row.system != second.row.system or first.source is second.source or first.row.is_outside:
            continue
        both = f"{first.row.name} from {first.source_name} and from {second.source_name}"
        difference = code_difference(first.code, second.code)
        if not (first.code and second.code):
            releases = {first.source.release, second.source.release}
            if len(releases - {None}) == 2:
                difference = f"the release ({first.source.release} and {second.source.release})"
            elif first.row.parameters or second.row.parameters:
                texts.append(f"{both} may be from different code, since one does not record its own.")
        if difference and not may_differ:
            raise DeadpanError(
                f"{where}: {both} differ in {difference}, which would pass for an effect of what the table varies. "
                "Run the older one again, or give the table `other_code: true` if the code is what it compares."
            )
        if difference:
            texts.append(f"{both} differ in {difference}.")
    return texts


def fill(table: DeclaredTable, read: ReadSource, where: str) -> tuple[ResultsTable, list[RowCode]]:
    """Fills a declared table, and returns it with the code that its rows must stay true to. `where` names it."""
    declared_rows = table.rows or _all_rows(table, read)
    by_heading = _by_heading(table, declared_rows, read, where)
    rows = [
        _empty_row(row, [results[position].row for results in by_heading.values() if position in results])
        for position, row in enumerate(declared_rows)
    ]
    reference = _reference_position(table.reference, rows, where) if table.reference else None
    columns = []
    cells: list[dict[Column, Score]] = [{} for _ in rows]
    for heading, results in by_heading.items():
        in_column = f"{where}, column {heading}" if heading else where
        main = next(iter(results.values())).source.metric
        metrics = table.metrics or {main: ""}
        untested = [found.source.scores_of(found.row, list(metrics)) for found in results.values()]
        if not any(untested):
            raise DeadpanError(f"{in_column}: no row has any of the metrics. Add {main} to them.")
        scores = with_tests(untested, _tests(results, rows, reference, in_column), metrics)
        for metric, title in metrics.items():
            if having := {
                position: own[metric] for position, own in zip(results, scores, strict=True) if metric in own
            }:
                columns.append(Column(metric, WithMath(heading), WithMath(title)))
                for position, score in having.items():
                    cells[position][columns[-1]] = score
    if unused := [metric for metric in table.metrics if all(column.metric != metric for column in columns)]:
        raise DeadpanError(f"{where}: no row has the metric {unused[0]}. Remove it.")
    if table.parameters and not any(row.parameters for row in rows):
        warn(f"{where}: no row is a model whose report counts its parameters.")
    every_result = [found for results in by_heading.values() for found in results.values()]
    caveats = [text for heading, results in by_heading.items() for text in _caveats(heading, results)]
    caveats += _code_caveats(every_result, table.other_code, where)
    filled = ResultsTable(
        rows=[replace(row, scores=cells[n], is_reference=n == reference) for n, row in enumerate(rows)],
        columns=columns,
        reference="" if reference is None else rows[reference].name,
        matched_pairs={
            heading: min(found.source.table.matched_pairs[""] for found in results.values())
            for heading, results in by_heading.items()
        },
        caveats=list(dict.fromkeys(caveats)),
    )
    code = {
        (found.row.system, found.source_name): RowCode(
            system=found.row.system, source=found.source_name, code=found.code
        )
        for found in every_result
        if not table.other_code
    }
    return filled, list(code.values())
