"""The audit of the data in a report: what gives the label away, and what is broken."""

from statistics import fmean

from pipeline.evaluation.baselines.baseline_systems import CONTEXT, LAUGH
from pipeline.evaluation.metrics.scores import TITLES
from pipeline.reports.document import Block, Figure, Heading, Notice, Paragraph, Table, interval
from pipeline.reports.drawing import panels, shortened_label
from pipeline.reports.shortcut_warnings import amount, measure, most_explained, sentence, strongest_links
from pipeline.reports.wording import class_name, counted, joined
from pipeline.schema.delivery import Giveaway
from pipeline.schema.report_data import BrokenClip, OutsideSound, PropertyGroup, ReportData, Shortcut, SplitSummary
from pipeline.schema.report_scores import Interval

SHORTCUTS_PLOT = "plots/shortcuts.svg"
WORD_METHODS = {
    "ctc": "force-aligned",
    "unspoken": "unspoken: punctuation and stage directions",
    "even": "spread evenly, where alignment was impossible",
    "released": "with released features",
    "none": "without a clip",
}


def overlap_warning(split: SplitSummary) -> list[Notice]:
    if not split.shared:
        return []
    reason = "The data are too few, or too closely knit, for a split that keeps them apart"
    if split.supplied:
        reason = "The split came with the data, and is used as it is"
    return [
        Notice(
            f"The split shares {counted(len(split.shared), 'test sample')} with training, like {split.shared[0]}: each "
            "has a line, a clip, a context or a dialogue in common with a sample that its model learned from. "
            f"{reason}, so the scores may be too high."
        )
    ]


def _plot(links: list[Shortcut], task: str) -> Figure:
    pairs = [links[start : start + 2] for start in range(0, len(links), 2)]
    slots = [max(len(link.groups) for link in pair) for pair in pairs]  # so that all bars are equally thick
    figure, axes = panels(len(links), 4.6, 0.6 + 0.22 * fmean(slots), columns=2, height_ratios=slots)
    for number, (ax, link) in enumerate(zip(axes, links, strict=True)):
        rows = range(len(link.groups))
        bars = ax.barh(rows, [group.mean for group in link.groups], color="#7fb0dc")
        ax.bar_label(bars, [amount(link, group.mean) for group in link.groups], padding=2)
        ax.axvline(link.mean, color="grey", linestyle=":")
        ax.set_yticks(rows, [f"{shortened_label(group.value)} ({group.n})" for group in link.groups])
        ax.set(xlabel=f"{measure(link, task)}, by {link.name}")
        ax.set_ylim(slots[number // 2] - 0.5, -0.5)
        if link.label is None:
            ax.margins(x=0.2)
        else:
            ax.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
            ax.set_xlim(0, 1.15)
    caption = "The label in the largest groups, with their sizes. The dotted line is the mean over all groups."
    return Figure(caption, figure, "shortcuts", SHORTCUTS_PLOT)


def shortcut_blocks(report: ReportData) -> list[Block]:
    """Writes the section on shortcuts, which a dataset without any does not get."""
    task = report.dataset.task
    if not (links := strongest_links(report.audit.shortcuts)):
        return []

    def cell(link: Shortcut, group: PropertyGroup) -> str:
        return f"{group.value}: {amount(link, group.mean)} of {group.n}"

    rows = [
        [link.name, f"{link.explained:.0f}%", measure(link, task), cell(link, link.high), cell(link, link.low)]
        for link in sorted(report.audit.linked, key=lambda link: -link.explained)
    ]
    return [
        Heading("Shortcuts"),
        *(Notice(sentence(link, report.audit.shortcuts, task)) for link in links),
        Table(["Property", "Variance of the label explained", "Measure", "High", "Low"], rows, name="shortcuts"),
        _plot(links, task),
    ]


def _above_chance(scores: dict[str, Interval]) -> bool:
    return "auc" in scores and scores["auc"].low > 50


def _laughter_scores(sound: OutsideSound) -> str:
    scores = joined([f"{TITLES[metric]} {interval(values, metric)}" for metric, values in sound.scores.items()])
    return (
        f"{LAUGH}, a linear probe that is told only how long and how loud the sound before and after the line is, "
        f"where a laugh would be, gets {scores} ({counted(sound.clips, 'aligned clip')})."
    )


def laughter_warning(report: ReportData) -> list[Notice]:
    sound = report.audit.outside_sound
    if not sound or not _above_chance(sound.scores):
        return []
    advice = "The models heard it, since audio.trim_to_speech is false."
    if report.params["audio.trim_to_speech"]:
        advice = "The models did not hear it."
    return [Notice(f"The sound outside the spoken line predicts the label. {_laughter_scores(sound)} {advice}")]


def laughter_blocks(report: ReportData) -> list[Block]:
    if not (sound := report.audit.outside_sound):
        return []
    blocks: list[Block] = [*laughter_warning(report)] or [Paragraph(_laughter_scores(sound))]
    if rows := [[class_name(report.dataset.task, label), *seconds] for label, seconds in sound.loud_s.items()]:
        blocks.append(Table(["Mean seconds of loud sound", "Before the line", "After it"], rows))
    return blocks


def context_warning(report: ReportData) -> list[Notice]:
    if CONTEXT not in report.systems or not _above_chance(report.systems[CONTEXT].overall):
        return []
    auc = interval(report.systems[CONTEXT].overall["auc"], "auc")
    return [
        Notice(f"The context alone predicts the label: {CONTEXT}, which never reads the line, has an AUC of {auc}.")
    ]


def giveaway_sentences(giveaways: list[Giveaway]) -> list[str]:
    """Says for each modality how often its features tell who speaks, in which show and in which file format."""
    sentences = []
    for modality in dict.fromkeys(found.modality for found in giveaways):
        own = [found for found in giveaways if found.modality == modality]
        told = joined([f"the {one.of} for {one.accuracy:.0f}% of lines (a guess: {one.guess:.0f}%)" for one in own])
        sentences.append(f"The {modality} features name {told}.")
    return sentences


def _giveaway_line(report: ReportData) -> list[Paragraph]:
    if not (found := [one for one in report.audit.giveaways if one.modality != "text"]):
        return []
    return [Paragraph(" ".join([*giveaway_sentences(found), "deadpan delivery shows what they add beyond that."]))]


def strongest_finding(report: ReportData) -> Notice | Paragraph:
    """Names the property that explains most of the label, or else the first of the audit's other warnings."""
    if links := strongest_links(report.audit.shortcuts):
        finding = sentence(links[0], report.audit.shortcuts, report.dataset.task)
        explained = most_explained(links[0].kind, report.audit.shortcuts)
        subject = "It" if explained == links[0].explained else "As a whole, the format"
        return Notice(f"{finding} {subject} explains {explained:.0f}% of the label's variance.")
    for warning in [*overlap_warning(report.split), *laughter_warning(report), *context_warning(report)]:
        return warning
    return Paragraph("No property of the samples, like the speaker or the length, was found to predict the label.")


def _fate(report: ReportData) -> str:
    return "dropped" if report.dataset.on_bad_clip == "drop" else "masked"


def _file(broken: BrokenClip) -> str:
    return broken.clip or f"{broken.id}/{broken.part}"


def _fault_counts(report: ReportData) -> dict[str, int]:
    audit = report.audit
    of_lines = {_file(broken) for broken in audit.bad_clips if broken.part != "context"}
    of_contexts = {_file(broken) for broken in audit.bad_clips} - of_lines  # one file can be both
    cases = {
        f"Clips missing or broken, and {_fate(report)}": of_lines,
        f"Context clips missing or broken, and {_fate(report)}": of_contexts,
        "Clips without sound": audit.silent_clips,
        f"Doubtful transcripts (fit under {audit.weak_alignment_below})": audit.weak_alignments,
        "Clips in which nobody visible speaks": audit.no_visible_speaker,
        "Lines cut at text.max_tokens": audit.cut_lines,
        "Contexts cut at text.max_tokens": audit.cut_contexts,
        "Lines repeated across folds": audit.repeated_lines,
    }
    return {fault: len(found) for fault, found in cases.items() if found is not None}


def _counts(report: ReportData) -> Table:
    audit = report.audit
    rows: list[list[object]] = [
        ["Samples with a valence", f"{audit.with_valence} of {audit.samples + audit.unlabelled}"]
    ]
    if report.dataset.modalities != ["text"]:
        rows += [[f"Words {WORD_METHODS[method]}", count] for method, count in audit.word_methods.items()]
    rows += [[fault, count] for fault, count in _fault_counts(report).items()]
    rows.append(["Frames with nobody in them", f"{audit.frames_with_nobody} of {audit.frames}"])
    rows += [
        [f"Tokens unknown to {count.param}", f"{count.unknown} of {count.tokens}"] for count in audit.unknown_tokens
    ]
    rows.append(["Properties linked to the label", f"{len(audit.linked)} of {len(audit.shortcuts)} tested"])
    return Table(["Check", "Found"], rows)


def _lists(report: ReportData) -> list[Table]:
    audit = report.audit
    broken = [[clip.id, clip.part, clip.clip, clip.cause] for clip in audit.bad_clips]
    doubtful = [[clip.id, clip.part, clip.score] for clip in audit.weak_alignments]
    unseen = [[clip.id, clip.part] for clip in audit.no_visible_speaker or ()]
    tables = [
        Table(["Sample", "Part", "Clip", "Cause"], broken, f"Clips {_fate(report)}"),
        Table(["Clip"], [[key] for key in audit.silent_clips], "Clips without sound"),
        Table(["Sample", "Part", "Fit"], doubtful, "Doubtful transcripts"),
        Table(["Sample", "Part"], unseen, "Nobody visible speaks"),
        Table(["Samples with one line"], [[", ".join(ids)] for ids in audit.repeated_lines], "Repeated lines"),
        Table(["Sample"], [[id_] for id_ in report.split.shared], "Test samples shared with training"),
        Table(["Sample"], [[id_] for id_ in audit.cut_lines], "Lines that are cut"),
    ]
    return [table for table in tables if table.rows]


def full_audit(report: ReportData) -> list[Block]:
    return [
        Heading("Data audit"),
        _counts(report),
        *map(Paragraph, report.dataset.notes),
        *laughter_blocks(report),
        *context_warning(report),
        *_giveaway_line(report),
        *_lists(report),
    ]


def audit_warnings(report: ReportData) -> list[Block]:
    blocks: list[Block] = [*laughter_warning(report), *context_warning(report), *_giveaway_line(report)]
    if faults := [f"{fault}: {count:,}." for fault, count in _fault_counts(report).items() if count]:
        blocks.append(Paragraph(" ".join(faults)))
    blocks += map(Paragraph, report.dataset.notes)
    return [Heading("Data audit"), *blocks] if blocks else []
