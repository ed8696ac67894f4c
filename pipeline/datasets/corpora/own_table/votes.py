"""Tables with a row for each rater: which rows are votes on one line."""

from collections import Counter, defaultdict
from dataclasses import replace

from pipeline.datasets.label_column import spelling
from pipeline.datasets.tables.table import Contents, Row

AGREEMENT = "agreement"  # the column that keeps the share of a line's raters who gave its label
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
