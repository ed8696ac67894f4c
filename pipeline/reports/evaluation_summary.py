"""What `deadpan evaluate` prints and writes about another dataset."""

from pipeline.reports import score_tables
from pipeline.reports.document import Block, Notice, Paragraph, Table
from pipeline.reports.notices import run_notices
from pipeline.reports.shortcut_warnings import sentence, strongest_links
from pipeline.reports.verdict_text import verdict_blocks
from pipeline.reports.wording import counted, not_scored
from pipeline.schema.report_data import EvaluationData


def evaluation_blocks(evaluation: EvaluationData, in_full: bool = False) -> list[Block]:
    """Lists an evaluation's sections. `in_full` adds precision, recall, calibration and the samples left out."""
    dataset = evaluation.dataset
    tests = evaluation.audit.shortcuts
    about = (
        f"{counted(evaluation.audit.samples, 'sample')} scored, and {len(evaluation.left_out):,} left out because the "
        f"models were trained on them. Modalities: {', '.join(dataset.modalities)}. Each seed's folds answer together, "
        f"and so do the baselines, which were fitted on the same parts of {evaluation.trained_on}."
    )
    if evaluation.audit.unlabelled:
        about += f" {not_scored(evaluation.audit.unlabelled, 'the CSV file')}"
    blocks: list[Block] = [*run_notices(evaluation), Paragraph(about), *verdict_blocks(evaluation)]
    blocks += [Notice(sentence(link, tests, dataset.task)) for link in strongest_links(tests)]
    blocks += score_tables.main_scores(evaluation)
    if in_full:
        blocks += [*score_tables.precision_and_recall(evaluation), *score_tables.calibration(evaluation)]
    blocks += score_tables.ranking_tests(evaluation)
    if in_full and evaluation.left_out:
        blocks.append(Table(["Sample", "Training sample", "They share"], evaluation.left_out, "Left out"))
    return blocks
