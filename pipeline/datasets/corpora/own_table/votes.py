"""Tables with a row for each rater: which rows are votes on one line."""

from collections import Counter, defaultdict
from dataclasses import replace

from pipeline.datasets.label_column import spelling
from pipeline.datasets.tables.table import Contents, Row

AGREEMENT = "agreement"  # the column that keeps the share of a line's raters who gave its label
EACH_ROW = "row"  # in place of a column of raters, says that every row is another rater's
_OF_THE_LINE = ("text", "context", "speaker", "show", "split", "dialogue", "turn", "clip", "start", "end", "duration")


def _by_line(rows: list[Row], roles: dict[str, str], names: list[str]) -> list[list[Row]]:
    """Groups the rows that agree in these columns. In a dialogue, a rater's second "Yeah." is another line."""
    groups = defaultdict(list)
    seen = Counter[object]()
    for row in rows:
        key = tuple(spelling(row.cells.get(name)) for name in names)
        by_rater = key, spelling(row.cells.get(roles["rater"]))
        seen[by_rater] += "dialogue" in roles and "turn" not in roles
        groups[key, seen[by_rater]].append(row)
    return list(groups.values())


def _as_one_row(group: list[Row], roles: dict[str, str]) -> Row:
    """Keeps each rater's last vote. A column without a role, in which the raters differ, is left empty."""
    first = group[0]
    votes = {spelling(row.cells.get(roles["rater"])) or row.where: row for row in group}
    differing = {name for row in group for name, cell in row.cells.items() if cell != first.cells.get(name)}
    cells = first.cells | dict.fromkeys(differing - set(roles.values()))
    return replace(first, cells=cells, votes=tuple(votes.values()))


def with_a_row_per_line(contents: Contents, roles: dict[str, str], is_certain: bool) -> Contents | None:
    """Joins the rows in which different raters rated one line. Returns None if the table has no such rows.

    Rows that an id or their place in a dialogue tells apart may be different lines with the same words. Unless it
    `is_certain`, they are votes only if most of the table's lines recur.
    """
    rows = contents.rows
    ids = {spelling(row.cells.get(roles["id"])) for row in rows} if "id" in roles else None
    names = [roles[role] for role in _OF_THE_LINE if role in roles]
    has_line_ids = ids is not None and (len(ids) < len(rows) or "text" not in roles)
    if has_line_ids:
        names.append(roles["id"])
    elif "text" not in roles and "clip" not in roles:
        return None
    groups = _by_line(rows, roles, names)
    rated = sum(len(group) for group in groups if len({spelling(row.cells.get(roles["rater"])) for row in group}) > 1)
    are_told_apart = not has_line_ids and (ids is not None or ("dialogue" in roles and "turn" not in roles))
    if len(groups) == len(rows) or not (is_certain or (2 * rated > len(rows) if are_told_apart else rated)):
        return None
    return replace(contents, rows=[_as_one_row(group, roles) for group in groups])


def likely_rater(contents: Contents, roles: dict[str, str], task: str) -> str | None:
    """Names the column that could be the rater, or `EACH_ROW`, if most lines recur and some with other labels."""
    places = ("clip", "start") if "clip" in roles else ("context", "speaker", "dialogue", "turn")
    if "text" not in roles or task not in roles:
        return None
    groups = defaultdict(list)
    for row in contents.rows:
        groups[tuple(str(row.cells.get(roles[role])) for role in ("text", *places) if role in roles)].append(row)
    repeated = [group for group in groups.values() if len(group) > 1]

    def values(group: list[Row], name: str) -> int:
        return len({str(row.cells.get(name)) for row in group})

    if 2 * sum(map(len, repeated)) <= len(contents.rows) or all(values(group, roles[task]) == 1 for group in repeated):
        return None
    for name, header in contents.headers.items():
        is_free = name not in roles.values() or name == roles.get("speaker")
        if (
            is_free
            and values(contents.rows, name) < len(contents.rows)
            and all(values(g, name) == len(g) for g in repeated)
        ):
            return header
    return EACH_ROW
