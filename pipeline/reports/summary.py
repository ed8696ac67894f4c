"""The tables and sentences that a reviewer reads, from the numbers in `details.json`."""

from pipeline.core.files import Json
from pipeline.evaluation.baselines import SHORTCUTS
from pipeline.evaluation.metrics import TITLES, gain
from pipeline.reports.document import Block, Heading, Notice, Paragraph, Table, interval, number, p_value

SIGNIFICANCE = 0.05
GROUPS_SHOWN = 25
WORD_METHODS = {
    "ctc": "force-aligned",
    "unspoken": "punctuation",
    "even": "spread evenly, where alignment was impossible",
    "released": "with released features",
    "none": "without a clip",
}


def notices(dataset: Json, encoders: Json) -> list[Block]:
    """What must be read before any number."""
    found: list[Block] = []
    if dataset["synthetic"]:
        found.append(
            Notice("This dataset is synthetic. The scores show that the pipeline runs, and mean nothing else.")
        )
    for encoder in encoders.values():
        if wanted := encoder["stands_in_for"]:
            found.append(Notice(f"Stand-in: {encoder['name']} replaced {wanted}, whose weights could not be had."))
    return found


def _name(details: Json, system: str) -> str:
    return details["models"].get(system, system)


def _results(details: Json) -> list[Block]:
    systems, metric = details["systems"], details["metric"]
    metrics = list(next(iter(systems.values()))["overall"])

    def table(shown: list[str], folded_as: str = "") -> Table:
        rows = [[_name(details, s), *(interval(systems[s]["overall"][m], m) for m in shown)] for s in systems]
        return Table(["System", *(TITLES[m] for m in shown)], rows, folded_as)

    by_fold = [
        [_name(details, s), fold["seed"], fold["fold"], *(interval(fold[m], m) for m in metrics)]
        for s in details["models"]
        for fold in systems[s]["folds"]
    ]
    blocks: list[Block] = [Heading("Results"), Paragraph("Means over folds and seeds, with 95% bootstrap intervals.")]
    blocks += [table(metrics[:3]), *([table(metrics[3:], "Precision and recall")] if metrics[3:] else [])]
    blocks.append(Table(["Model", "Seed", "Fold", *(TITLES[m] for m in metrics)], by_fold, "Each fold and seed"))
    for model, title in details["models"].items():
        tests = [test for test in details["tests"] if test["a"] == model and test["b"] in SHORTCUTS]
        unbeaten = [t["b"] for t in tests if gain(metric, t["difference"][0]) <= 0 or t["p"] >= SIGNIFICANCE]
        if unbeaten:
            shortcuts = f"shortcut{'s' * (len(unbeaten) > 1)} {', '.join(unbeaten)}"
            blocks.append(Notice(f"{title} does not beat the {shortcuts}: it is behind, or ahead within chance."))
    return blocks


def _tests(details: Json) -> list[Block]:
    metric = details["metric"]
    rows = [
        [_name(details, t["a"]), _name(details, t["b"]), interval(t["difference"], metric, "+"), p_value(t["p"])]
        for t in details["tests"]
    ]
    return [
        Heading("Paired tests"),
        Paragraph(
            f"The strongest baseline is {details['strongest_baseline']}. "
            "p is from a two-sided permutation test over samples, uncorrected for the number of tests."
        ),
        Table(["Model", "Against", f"Difference in {TITLES[metric]}", "p"], rows),
    ]


def _breakdowns(details: Json) -> list[Block]:
    own = {title: details["systems"][model] for model, title in details["models"].items()}
    first = next(iter(own.values()))
    plain = "accuracy" if "accuracy" in first["overall"] else "mae"
    blocks: list[Block] = [Heading("Breakdowns"), Paragraph("Over the pooled test folds, as the mean over seeds.")]
    if subsets := first["by"]["subset"]:
        shown = [m for m in first["overall"] if "macro" not in m]
        rows = [
            [title, subset, subsets[subset]["n"], *(number(system["by"]["subset"][subset][m], m) for m in shown)]
            for title, system in own.items()
            for subset in sorted(subsets, reverse=True)
        ]
        blocks.append(Table(["Model", "Subset", "Samples", *(TITLES[m] for m in shown)], rows))
    for grouping in ("show", "speaker"):
        groups = first["by"][grouping]
        rows = [
            [
                group,
                groups[group]["n"],
                *(number(system["by"][grouping][group][plain], plain) for system in own.values()),
            ]
            for group in list(groups)[:GROUPS_SHOWN]
        ]
        header = [grouping.title(), "Samples", *(f"{title}, {TITLES[plain]}" for title in own)]
        title = f"By {grouping}" + (
            f", the {GROUPS_SHOWN} largest of {len(groups)}" if len(groups) > GROUPS_SHOWN else ""
        )
        blocks += [Table(header, rows, title)] if rows else []
    if "calibration" in first:
        rows = [[t, number(s["calibration"]["ece"]), f"{s['calibration']['brier']:.3f}"] for t, s in own.items()]
        blocks += [
            Heading("Calibration"),
            Table(["Model", "Expected calibration error, in points", "Brier score"], rows),
        ]
    return blocks


def _audit(details: Json) -> list[Block]:
    audit, dataset = details["audit"], details["dataset"]
    fate = "dropped" if dataset["on_bad_clip"] == "drop" else "masked"
    rows: list[list[object]] = [["Samples with a valence", f"{audit['with_valence']} of {audit['samples']}"]]
    if dataset["modalities"] != ["text"]:
        rows += [[f"Words {WORD_METHODS[method]}", count] for method, count in audit["word_methods"].items()]
    rows += [
        [f"Clips missing or broken, and {fate}", len(audit["bad_clips"])],
        ["Clips without sound", len(audit["silent_clips"])],
        [
            f"Badly aligned transcripts (mean score under {audit['weak_alignment_below']})",
            len(audit["weak_alignments"]),
        ],
        ["Frames with nobody in them", f"{audit['frames_with_nobody']} of {audit['frames']}"],
        ["Lines repeated across folds", len(audit["repeated_lines"])],
    ]
    lists = [
        Table(["Sample", "Part", "Clip", "Cause"], [[*bad.values()] for bad in audit["bad_clips"]], f"Clips {fate}"),
        Table(["Clip"], [[key] for key in audit["silent_clips"]], "Clips without sound"),
        Table(["Sample", "Part", "Score"], [[*weak.values()] for weak in audit["weak_alignments"]], "Badly aligned"),
        Table(["Samples with one line"], [[", ".join(ids)] for ids in audit["repeated_lines"]], "Repeated lines"),
    ]
    notes = [Paragraph(note) for note in dataset["notes"]]
    return [Heading("Data audit"), Table(["Check", "Found"], rows), *notes, *(table for table in lists if table.rows)]


def _published(details: Json) -> list[Block]:
    if not (figures := details["dataset"]["published"]):
        return [Heading("Published figures"), Paragraph("The two papers give none for this dataset and task.")]
    return [
        Heading("Published figures"),
        Paragraph("These were published under another protocol, and cannot be compared with the scores above."),
        Table(["System", "Figure", "Protocol"], [[f["system"], f["figure"], f["protocol"]] for f in figures]),
    ]


def _provenance(details: Json) -> list[Block]:
    rows = [[p, e["name"], e["revision"], ", ".join(e["computed_in"])] for p, e in details["encoders"].items()]
    dataset = details["dataset"]
    return [
        Heading("Provenance"),
        Table(["Param", "Encoder", "Revision", "Computed in"], rows),
        Paragraph(
            f"Fingerprints: annotations {dataset['fingerprint']}, media {dataset['media_fingerprint'] or 'not used'}, "
            f"split {details['split']['fingerprint']}. Trained in {', '.join(details['trained_in'])}."
        ),
        Paragraph(
            "Libraries: " + ", ".join(f"{name} {version}" for name, version in details["libraries"].items()) + "."
        ),
    ]


def summary(details: Json) -> tuple[str, list[Block]]:
    dataset, params = details["dataset"], details["params"]
    blocks = notices(dataset, details["encoders"])
    if params["train.shuffle_labels"]:
        blocks.append(Notice("The models were trained on shuffled labels, as a control."))
    blocks.append(
        Paragraph(
            f"{details['audit']['samples']} samples. Modalities: {', '.join(dataset['modalities'])}. "
            f"Protocol: {details['split']['protocol']}. Seeds: {', '.join(map(str, params['train.seeds']))}."
        )
    )
    for section in (_results, _tests, _breakdowns, _audit, _published, _provenance):
        blocks += section(details)
    return f"{dataset['task']} on {dataset['name']}", blocks
