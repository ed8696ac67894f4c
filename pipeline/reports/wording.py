"""Small pieces of the sentences in reports."""

from collections.abc import Sequence

from pipeline.schema.report_data import SampleClusters

CLASS_NAMES = {
    "sarcasm": {"0": "non-sarcastic", "1": "sarcastic"},
    "humor": {"0": "not humorous", "1": "humorous"},
}


def class_title(task: str, label: object) -> str:
    """Names a class for an axis or a table's cell."""
    return CLASS_NAMES.get(task, {}).get(str(label), str(label))


def class_name(task: str, label: object) -> str:
    """Names a class for a sentence: the samples are "sarcastic", or "labelled anger"."""
    return CLASS_NAMES.get(task, {}).get(str(label), f"labelled {label}")


def joined(words: Sequence[str]) -> str:
    """Joins words as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def rounded_count(count: int) -> str:
    """Writes a number of parameters like 1.2M."""
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if round(count / size, 3) >= 1:
            return f"{count / size:.1f}{suffix}"
    return str(count)


def not_scored(count: int, file: str) -> str:
    return f"Without a label, and so predicted in {file} but not scored: {counted(count, 'more sample')}."


def interval_method(seeds: int, clusters: SampleClusters) -> str:
    """Says what a run's intervals and SDs cover."""
    sources = ["the choice of test samples"]
    if clusters.test_speakers:
        sources.append(f"the choice of the {len(clusters.test_speakers)} held-out speakers")
    elif clusters.test_groups:
        sources = ["the choice of test samples (related ones are resampled together)"]
    if seeds > 1:
        sources.append(f"the variation between the {seeds} seeds")
        return f"After ± is the SD over seeds. The 95% intervals cover {joined(sources)}."
    return f"The 95% intervals cover {joined(sources)}. One seed cannot show the variation between seeds."
