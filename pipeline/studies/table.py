"""A study's rows as a table, a plot and CSV."""

from pipeline.core.files import Json
from pipeline.evaluation.metrics import TITLES
from pipeline.evaluation.predictions import csv_text
from pipeline.reports.document import Table, interval, number, p_value
from pipeline.reports.drawing import panels, to_svg
from pipeline.studies.declaration import FULL


def as_table(rows: list[Json]) -> Table:
    by_subset = any(row["sarcastic"] is not None for row in rows)
    header = ["Model", "Variant", TITLES[rows[0]["metric"]], *["Sarcastic subset"] * by_subset]
    body = []
    for row in rows:
        metric = row["metric"]
        subset = "" if row["sarcastic"] is None else number(row["sarcastic"], metric)
        test = [interval(row["difference"], metric, "+"), p_value(row["p"])] if row["difference"] else ["", ""]
        test[0] = f"{test[0]} {row['remark']}".strip()
        body.append([row["model"], row["variant"], interval(row["score"], metric), *[subset] * by_subset, *test])
    return Table([*header, "Against the full model", "p"], body)


def as_plot(title: str, rows: list[Json]) -> str:
    figure, (ax,) = panels(1, 7, 1.1 + 0.28 * len(rows))
    titles = list(dict.fromkeys(row["model"] for row in rows))
    for y, row in enumerate(rows):
        (value, low, high), colour = row["score"], f"C{titles.index(row['model'])}"
        ax.plot([low, high], [y, y], colour, value, y, f"o{colour}")
        if row["variant"] == FULL:
            ax.axvline(value, color=colour, linestyle=":", linewidth=1)
    ax.set_yticks(range(len(rows)), [f"{row['model']}: {row['variant']}" for row in rows])
    ax.set(xlabel=f"{TITLES[rows[0]['metric']]}, with 95% intervals", ylim=(len(rows) - 0.5, -0.5))
    figure.suptitle(title)
    return to_svg(figure)


def as_csv(rows: list[Json]) -> str:
    header = [
        "model",
        "variant",
        "metric",
        "score",
        "low",
        "high",
        "difference",
        "difference_low",
        "difference_high",
        "p",
    ]
    body = [
        [r["model"], r["variant"], r["metric"], *r["score"], *(r["difference"] or [None] * 3), r["p"]] for r in rows
    ]
    return csv_text([header, *body])
