"""The page of `deadpan delivery`: a figure and a sentence for each finding, and then the tables."""

from collections.abc import Mapping

from pipeline.evaluation.metrics.uncertainty import LEVEL
from pipeline.extraction.line_prosody import MEASURES
from pipeline.reports.document import Block, Figure, Heading, Notice, Paragraph, Table, interval, number, p_value
from pipeline.reports.figures import score_plot
from pipeline.reports.findings import giveaway_sentences
from pipeline.reports.results_table import FEWEST_PAIRS, Column, ResultsTable, Row
from pipeline.reports.wording import counted, joined
from pipeline.schema.delivery import ClassEffect, Delivery, Difference, Finding, SystemFindings
from pipeline.schema.report_scores import Score

TITLES = {
    "voice": "Voice",
    "face": "Face",
    "context": "Context",
    "all": "All together",
    "pitch": "Pitch",
    "loudness": "Loudness",
    "timing": "Timing",
    "unchanged": "Unchanged",
    "flat_pitch": "Pitch flattened",
    "flat_loudness": "Loudness flattened",
    "flat_timing": "Timing flattened",
    "no_words": "Words filtered out",
}
NOTABLE_POINTS = 2
MANY_ALONE = 0.1  # of the lines
THE_CONTROL = (
    "A voice or a face also tells who speaks and which source a file is from, and that alone can predict a label. So "
    "each input is swapped with that of another line of the same speaker and file format. A gain that survives the "
    "swap is identity. Only the gain beyond the swap is the line's own."
)


def _points(difference: Difference | None) -> str:
    return interval([difference.gain, difference.low, difference.high], "auc", "+") if difference else "n/a"


def _is_shown(difference: Difference) -> bool:
    return difference.low > 0 and difference.p_holm < LEVEL


def _sentence(name: str, finding: Finding) -> str:
    subject = "All input together" if name == "all" else f"The {name}"
    gain = f"{_points(finding)} points of AUC beyond the swap"
    if _is_shown(finding):
        text = f"{subject} helps: {gain}."
    elif finding.low > 0:
        text = f"{subject} may help: {gain}, which Holm's correction leaves in doubt."
    else:
        text = f"{subject} shows no gain of its own: {gain}."
    surviving = finding.over_words.gain - finding.gain
    if surviving >= NOTABLE_POINTS and name != "all":
        text += f" Over the words alone it adds {finding.over_words.gain:.1f}, and another line's adds {surviving:.1f}."
    return text


def _model_sentences(model: SystemFindings) -> list[str]:
    return [
        f"{model.title} gets {finding.over_words.gain:+.1f} points from the {name}, and {_points(finding)} beyond the "
        "swap."
        for name, finding in model.findings.items()
        if name in ("voice", "face")
    ]


def _resynthesis_sentence(probe: SystemFindings) -> str:
    lost = [f"{_points(loss)} with the {TITLES[name].lower()}" for name, loss in probe.lost.items() if _is_shown(loss)]
    start = f"After resynthesis without a change, the speech encoder gains {_points(probe.resynthesised['unchanged'])}."
    return f"{start} Of that it loses {joined(lost)}." if lost else f"{start} No change is shown to lower that."


def _effect_sentence(effects: list[ClassEffect]) -> str:
    found = [
        f"{MEASURES[effect.measure].title.lower()} {effect.difference.value:+.2f} {MEASURES[effect.measure].unit}"
        + (f" for {effect.label}" if len({other.label for other in effects}) > 1 else "")
        for effect in effects
        if effect.p_holm < LEVEL
    ]
    if not found:
        return "Within speakers, no phonetic measure is shown to differ between the classes."
    labels = {effect.label for effect in effects}
    whose = "the classes" if len(labels) > 1 else f"the lines that are {effects[0].label}"
    return f"Within speakers, {whose} differ from the others in {joined(found)}."


def caveats(delivery: Delivery) -> list[str]:
    texts = list(delivery.caveats)
    if delivery.unnamed:
        texts.append(
            f"{delivery.unnamed} of {delivery.lines} lines have no speaker's name, and are swapped within their show. "
            "For them, a gain beyond the swap can still be identity. Add a column `speaker`."
        )
    if delivery.alone > MANY_ALONE * delivery.lines:
        texts.append(
            f"{delivery.alone} of {delivery.lines} lines have no other of their speaker and file format. They cannot "
            "be swapped, so the gains beyond the swap are too small."
        )
    return texts


def sentences(delivery: Delivery) -> list[str]:
    """Returns a plain sentence for each finding."""
    probe, *models = delivery.systems.values()
    texts = [f"On the words alone, a linear probe has an AUC of {interval(probe.words, 'auc')}."]
    texts += [_sentence(name, finding) for name, finding in probe.findings.items()]
    texts += [_resynthesis_sentence(probe)] if probe.lost else []
    texts += [text for model in models for text in _model_sentences(model)]
    texts += [_effect_sentence(delivery.effects)] if delivery.effects else []
    return texts + giveaway_sentences([found for found in delivery.giveaways if found.modality != "text"])


def _plot(rows: Mapping[tuple[str, str], Mapping[str, Difference | None]], caption: str, name: str) -> Figure:
    """Plots differences, which are by system and input, and then by the heading of their panel."""
    headings = next(iter(rows.values()))
    columns = {heading: Column("auc", heading, "points of AUC") for heading in headings}

    def scores(own: Mapping[str, Difference | None]) -> dict[Column, Score]:
        return {columns[key]: Score(mean=one.gain, low=one.low, high=one.high) for key, one in own.items() if one}

    shown = [Row(system, TITLES[input_], scores(own), group=system) for (system, input_), own in rows.items()]
    drawing = score_plot(ResultsTable(shown, list(columns.values())), chance=0)
    limits = [limit for ax in drawing.axes for limit in ax.get_xlim()]
    for ax in drawing.axes:
        ax.set_xlim(min(limits), max(limits))
    return Figure(caption, drawing, name)


def _gain_plot(delivery: Delivery) -> Figure:
    rows = {
        (system.title, name): {
            "Over the words alone": finding.over_words,
            "Beyond the swap": finding if finding.auc_swapped is not None else None,
        }
        for system in delivery.systems.values()
        for name, finding in system.findings.items()
    }
    caption = "What each input adds, with 95% intervals. The left panel includes identity, and the right one does not."
    return _plot(rows, caption, "gains")


def _tested(difference: Difference | None) -> list[str]:
    return [_points(difference), p_value(difference.p_holm)] if difference else ["n/a", ""]


def _gain_tables(delivery: Delivery) -> list[Block]:
    rows = []
    matched = []
    for system in delivery.systems.values():
        rows.append([system.title, "Words alone", number(system.words.value), *[""] * 5])
        for name, finding in system.findings.items():
            is_swapped = finding.auc_swapped is not None
            start = [system.title, TITLES[name]]
            swapped = [number(finding.auc_swapped or 0), *_tested(finding)] if is_swapped else ["n/a", "n/a", ""]
            rows.append([*start, number(finding.auc), *_tested(finding.over_words), *swapped])
            beyond = finding.matched if is_swapped else None
            matched.append([*start, *_tested(finding.over_words_matched), *_tested(beyond)])
    header = ["System", "Input", "AUC", "Over the words", "p (Holm)", "AUC, swapped", "Beyond the swap", "p (Holm)"]
    method = (
        f"{counted(delivery.lines, 'line')} are scored. The probe is fitted anew for each input and each swap. The "
        "models are not: their inputs are masked or swapped as they are tested, and their context cannot be swapped. "
        "Under “All together”, only the voice and the face are swapped."
    )
    pairs = (
        f"The matched AUC compares only lines of one speaker, show, file format and third of the lengths in words. "
        f"There are {counted(delivery.matched_pairs, 'such pair')}"
        + (", which is too few to conclude much." if delivery.matched_pairs < FEWEST_PAIRS else ".")
    )
    blocks: list[Block] = [Heading("The gains"), Paragraph(method), Table(header, rows, name="gains"), Paragraph(pairs)]
    if delivery.matched_pairs:
        header = ["System", "Input", "Matched AUC over the words", "p (Holm)", "Beyond the swap", "p (Holm)"]
        blocks.append(Table(header, matched, name="matched gains"))
    return blocks


def _resynthesis(delivery: Delivery) -> list[Block]:
    rows = {
        (system.title, name): {"Beyond the swap": finding, "Lost by the change": system.lost.get(name)}
        for system in delivery.systems.values()
        for name, finding in system.resynthesised.items()
    }
    if not rows:
        return []
    about = (
        "Praat resynthesised each line with one part of the voice taken out, and the speech encoder heard it again. "
        "What a change loses is measured against the line resynthesised without a change."
    )
    cells = [
        [system, TITLES[name], *(c for one in own.values() for c in _tested(one))]
        for (system, name), own in rows.items()
    ]
    header = ["System", "Sound", "Beyond the swap", "p (Holm)", "Lost by the change", "p (Holm)"]
    plot = _plot(rows, "The voice's gain after resynthesis, with 95% intervals.", "resynthesis")
    return [Heading("Resynthesis"), Paragraph(about), plot, Table(header, cells, name="resynthesis")]


def _phonetics(effects: list[ClassEffect]) -> list[Block]:
    column = Column("correlation", renamed="SDs within a speaker")  # a metric that is shown with three digits
    rows = [
        Row("", MEASURES[effect.measure].title, {column: Score.of(effect.standardised, None)}, group=effect.label)
        for effect in effects
    ]
    cells = [
        [
            effect.label,
            MEASURES[effect.measure].title,
            MEASURES[effect.measure].unit,
            interval(effect.difference, column.metric, "+"),
            interval(effect.standardised, column.metric, "+"),
            p_value(effect.p_holm),
        ]
        for effect in effects
    ]
    caption = "Each class against the other lines of the same speaker and file format, with 95% intervals."
    about = (
        "lines.csv has each line's measures. The loudness level is that of the file, which also depends on how it was "
        "recorded, and which the models hear only under audio.absolute_levels."
    )
    return [
        Heading("Phonetic measures"),
        Paragraph(about),
        Figure(caption, score_plot(ResultsTable(rows, [column]), chance=0), "effects"),
        Table(["Class", "Measure", "Unit", "Difference", "In SDs", "p (Holm)"], cells, name="effects"),
    ]


def _giveaways(delivery: Delivery) -> list[Block]:
    rows = [[one.modality, one.of, f"{one.accuracy:.0f}%", f"{one.guess:.0f}%"] for one in delivery.giveaways]
    about = "How often a linear probe names a property of a line that it was not fitted on."
    table = Table(["Features", "Property", "Named rightly", "Naming the commonest"], rows, name="giveaways")
    return [Heading("What the features give away"), Paragraph(about), table]


def delivery_blocks(delivery: Delivery) -> list[Block]:
    return [
        *map(Notice, caveats(delivery)),
        _gain_plot(delivery),
        Paragraph(THE_CONTROL),
        *map(Paragraph, sentences(delivery)),
        *_gain_tables(delivery),
        *_resynthesis(delivery),
        *(_phonetics(delivery.effects) if delivery.effects else []),
        *(_giveaways(delivery) if delivery.giveaways else []),
    ]
