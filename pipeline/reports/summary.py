"""Which sections `summary.md` and `full.md` have, and in which order."""

from collections.abc import Sequence

from pipeline.extraction.subword_table import unknown_token_warnings
from pipeline.reports import score_tables
from pipeline.reports.document import Block, Figure, Heading, Notice, Paragraph, Table
from pipeline.reports.findings import audit_warnings, full_audit, overlap_warning, shortcut_blocks
from pipeline.reports.notices import run_notices
from pipeline.reports.verdict_text import in_plain_words, verdict_blocks
from pipeline.reports.wording import counted, not_scored
from pipeline.schema.report_data import ReportData

THE_REST = (
    "Tests, breakdowns, the audit's lists and provenance are in full.md and index.html, and tables and figures for a "
    "paper in paper/. Git does not hold these: dvc repro brings them. deadpan cost gives the time and the "
    "memory of this run."
)


def opening_notices(report: ReportData) -> list[Notice]:
    """Lists what must be read before any number."""
    texts = [*report.cautions, *unknown_token_warnings(report.audit.unknown_tokens)]
    return [*run_notices(report), *map(Notice, texts)]


def _range(counts: list[int]) -> str:
    return f"{min(counts):,} to {max(counts):,}" if len(set(counts)) > 1 else f"{counts[0]:,}"


def about_the_run(report: ReportData) -> Paragraph:
    text = (
        f"{report.audit.samples} samples. Modalities: {', '.join(report.dataset.modalities)}. "
        f"Protocol: {report.split.protocol}. {counted(len(report.seeds), 'seed')}."
    )
    if report.audit.unlabelled:
        text += f" {not_scored(report.audit.unlabelled, 'predictions.csv')}"
    if unused := max(report.split.unused, default=0):
        text += f" A fold leaves up to {counted(unused, 'sample')} out of training, as related to held-out ones."
    if report.split.joined:
        added = _range([added for added, _ in report.split.joined])
        barred = _range([barred for _, barred in report.split.joined])
        text += (
            f" {added} samples of {', '.join(report.dataset.also_train)} join each training part, and {barred} are "
            "left out because they overlap what is held out."
        )
        if (weight := report.params.get("data.also_train_weight", 1)) != 1:
            text += f" Each of them counts {weight:g} in the loss."
    return Paragraph(text)


def _published(report: ReportData) -> list[Block]:
    if not report.dataset.published:
        return [Heading("Published figures"), Paragraph("The two papers give none for this dataset and task.")]
    rows = [[score["system"], score["figure"], score["protocol"]] for score in report.dataset.published]
    return [
        Heading("Published figures"),
        Paragraph("These were published under another protocol, and cannot be compared with the scores above."),
        Table(["System", "Figure", "Protocol"], rows),
    ]


def _provenance(report: ReportData) -> list[Block]:
    rows = [
        [
            param,
            encoder.name,
            encoder.revision,
            ", ".join(map(str, encoder.layers or [])),
            ", ".join(encoder.computed_in),
        ]
        for param, encoder in report.encoders.items()
    ]
    libraries = ", ".join(f"{name} {version}" for name, version in report.libraries.items())
    return [
        Heading("Provenance"),
        Table(["Param", "Encoder", "Revision", "Layers", "Computed in"], rows),
        Paragraph(
            f"Fingerprints: annotations {report.dataset.fingerprint}, "
            f"media {report.dataset.media_fingerprint or 'not used'}, split {report.split.fingerprint}. "
            f"Trained in {', '.join(report.trained_in)}."
        ),
        Paragraph(f"Libraries: {libraries}."),
    ]


def _opening(report: ReportData) -> list[Block]:
    return [in_plain_words(report), *opening_notices(report), about_the_run(report)]


def _main_findings(report: ReportData) -> list[Block]:
    return [
        *verdict_blocks(report, overlap_warning(report.split)),
        *shortcut_blocks(report),
        *score_tables.main_scores(report),
        *score_tables.each_show(report),
    ]


def sections(report: ReportData, charts: Sequence[Figure] = ()) -> list[Block]:
    """Lists the sections of the full report after its opening. `charts` go with the results."""
    return [
        *_main_findings(report),
        *score_tables.precision_and_recall(report),
        *score_tables.each_fold(report),
        *charts,
        *score_tables.paired_tests(report),
        *score_tables.breakdowns(report),
        *score_tables.calibration(report),
        *full_audit(report),
        *_published(report),
        *_provenance(report),
    ]


def summary(report: ReportData) -> list[Block]:
    """Lists what git holds for a reviewer. It has no picture and names no machine, library or time."""
    findings = [block for block in _main_findings(report) if not isinstance(block, Figure)]
    return [*_opening(report), *findings, *audit_warnings(report), Paragraph(THE_REST)]


def full_report(report: ReportData) -> list[Block]:
    return [*_opening(report), *sections(report)]
