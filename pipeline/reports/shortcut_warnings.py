"""The shortcut audit in words, for the report and for `deadpan check`."""

from collections.abc import Sequence

from pipeline.reports.wording import class_name, joined
from pipeline.schema.report_data import PropertyTest, Shortcut

SUBJECTS = {
    "format": "The file format",
    "speaker": "The speaker",
    "show": "The show",
    "length": "The length",
    "missing": "What is missing",
}
BAR_WIDTH = 20


def most_explained(kind: str, tests: Sequence[PropertyTest]) -> float:
    """Returns the percentage of the label's variance that the strongest linked property of a kind explains."""
    return max(test.explained for test in tests if isinstance(test, Shortcut) and test.kind == kind)


def strongest_links(tests: Sequence[PropertyTest]) -> list[Shortcut]:
    """Returns one linked property of each kind, starting with the kind that explains most of the label.

    The file format is ranked by all its fields together, but shown by its strongest field, which is easier to act on.
    """
    linked = [test for test in tests if isinstance(test, Shortcut)]
    by_kind: dict[str, Shortcut] = {}
    for link in sorted(linked, key=lambda link: (link.combined, -link.explained)):
        by_kind.setdefault(link.kind, link)
    return sorted(by_kind.values(), key=lambda link: -most_explained(link.kind, tests))


def measure(link: Shortcut, task: str) -> str:
    return "mean label" if link.label is None else f"share {class_name(task, link.label)}"


def amount(link: Shortcut, mean: float) -> str:
    return f"{mean:.2f}" if link.label is None else f"{mean:.0%}"


def sentence(link: Shortcut, tests: Sequence[PropertyTest], task: str) -> str:
    subject = SUBJECTS[link.kind]
    fields = [
        test.name for test in tests if isinstance(test, Shortcut) and test.kind == link.kind and not test.combined
    ]
    if fields and link.kind not in ("speaker", "show"):  # these two kinds are one property each
        subject += f" ({joined(fields)})"
    samples = f"the {link.high.n} samples whose {link.name} is {link.high.value}"
    high = amount(link, link.high.mean)
    low = amount(link, link.low.mean)
    if link.label is None:
        finding = f"its mean is {high} for {samples}, against {low} for"
    else:
        finding = f"{high} of {samples} are {class_name(task, link.label)}, against {low} of"
    return f"{subject} predicts the label: {finding} the {link.low.n} with {link.low.value}."


def _bars(link: Shortcut, task: str) -> list[str]:
    means = [group.mean for group in link.groups]
    least = min(0, *means)
    most = max(0, *means) if link.label is None else 1
    width = max(len(link.name), *(len(group.value) for group in link.groups))
    lines = [f"  {link.name:{width}}  samples  {measure(link, task)}"]
    for group in link.groups:
        bar = "#" * round(BAR_WIDTH * (group.mean - least) / (most - least))
        lines.append(f"  {group.value:{width}}  {group.n:7}  {amount(link, group.mean):>5} |{bar:{BAR_WIDTH}}|")
    if hidden := link.values - len(link.groups):
        lines.append(f"  and {hidden} rarer values")
    return lines


def as_text(tests: Sequence[PropertyTest], task: str) -> list[str]:
    """Formats each shortcut for a terminal, as a sentence over a table whose rows end in bars."""
    return ["\n".join([sentence(link, tests, task), *_bars(link, task)]) for link in strongest_links(tests)]
