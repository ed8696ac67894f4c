"""The verdict on each model, in sentences."""

from collections.abc import Sequence

from pipeline.evaluation.metrics.scores import TITLES, gain
from pipeline.evaluation.metrics.uncertainty import LEVEL
from pipeline.reports.document import Block, Heading, Notice, Paragraph, interval, mean_and_sd, number, p_clause
from pipeline.reports.shortcut_warnings import strongest_links
from pipeline.reports.system_names import title_and_name
from pipeline.reports.wording import counted, joined
from pipeline.schema.report_data import Results, SampleClusters
from pipeline.schema.report_scores import Comparison, Verdict

ABOUT_OUTSIDE_SYSTEMS = (
    "Outside systems were not fitted on these folds, and may have seen the test lines. They do not count among the "
    "baselines."
)


def _finding(verdict: Verdict, clusters: SampleClusters) -> str:
    if verdict.beats:
        return "beats the baselines"
    if not verdict.ahead:
        return "does not beat the baselines"
    if (verdict.p_shuffled or 0) > verdict.p:
        return "does not beat the baselines, since its own answers, shuffled, do as well within chance"
    if not verdict.p_samples < LEVEL <= verdict.p:
        return "does not beat the baselines, since its lead is within chance"
    varying = "seeds"
    if clusters.test_speakers:
        varying = "speakers or seeds"
    elif clusters.test_groups:
        varying = "groups of related samples or seeds"
    return f"does not beat the baselines, since its lead may not hold for other {varying}"


def _score(results: Results, system: str) -> str:
    scores = results.systems[system]
    return mean_and_sd(scores.overall[results.metric].value, scores.over_seeds[results.metric].sd, results.metric)


def _against_baselines(results: Results, model: str) -> str:
    verdict = results.verdict[model]
    rival = results.strongest_baseline
    return (
        f"{results.models[model]} {_finding(verdict, results.split)}. {TITLES[results.metric]} is "
        f"{_score(results, model)}, against {_score(results, rival)} for the strongest, "
        f"{title_and_name(results, rival)}: {interval(verdict.difference, results.metric, '+')}, "
        f"{p_clause(verdict.p_holm)}."
    )


def _among_matched(results: Results, model: str) -> str:
    verdict = results.matched_verdict.get(model)
    if not (verdict and results.matched_on and results.matched_pairs):
        return ""
    equal = joined(results.matched_on)
    if verdict.above_chance:
        meaning = f"more than a guess would, so it knows more than the {equal}"
    else:
        meaning = "not shown to be better than a guess's 50%"
        if any(link.kind != "length" for link in results.audit.linked):
            meaning += ", so its score may come from a shortcut"
    value = mean_and_sd(verdict.auc_matched.value, results.systems[model].over_seeds["auc_matched"].sd, "auc_matched")
    _, low, high = map(number, verdict.auc_matched)
    return (
        f" Of {counted(results.matched_pairs, 'pair')} of samples with the same {equal}, it "
        f"orders {value}% rightly ({low} to {high}, {p_clause(verdict.p_holm)}): {meaning}."
    )


def _standing(test: Comparison, metric: str) -> int:
    """Returns 1 where the model is significantly better, -1 where it is significantly worse, and otherwise 0."""
    if test.p_holm >= LEVEL:
        return 0
    return 1 if gain(metric, test.difference.value) > 0 else -1


def _against_outside(results: Results, test: Comparison) -> str:
    verb = {1: "is ahead of", 0: "cannot be told apart from", -1: "is behind"}[_standing(test, results.metric)]
    return (
        f"{results.models[test.a]} {verb} {results.outside[test.b]}: {_score(results, test.a)} against "
        f"{_score(results, test.b)}, {interval(test.difference, results.metric, '+')}, {p_clause(test.p_holm)}."
    )


def _outside_blocks(results: Results) -> list[Block]:
    if not results.outside:
        return [Notice(note) for note in results.outside_notes]
    blocks: list[Block] = [Paragraph(f"{ABOUT_OUTSIDE_SYSTEMS} Against them, in {TITLES[results.metric]}:")]
    for model in results.models:
        blocks.append(Notice(" ".join(_against_outside(results, t) for t in results.outside_verdict if t.a == model)))
    return [*blocks, *map(Notice, results.outside_notes)]


def _who_beats_the_baselines(results: Results) -> str:
    winners = [title for model, title in results.models.items() if results.verdict[model].beats]
    others = [title for model, title in results.models.items() if not results.verdict[model].beats]
    if not winners:
        return "No model beats the baselines." if len(others) > 1 else f"{others[0]} does not beat the baselines."
    text = f"{joined(winners)} {'beat' if len(winners) > 1 else 'beats'} the baselines"
    if others:
        text += f", and {joined(others)} {'do' if len(others) > 1 else 'does'} not"
    return f"{text}."


def _standing_against_outside(results: Results) -> str:
    def significantly(standing: int, model: str) -> list[str]:
        tests = (test for test in results.outside_verdict if test.a == model)
        return [results.outside[test.b] for test in tests if _standing(test, results.metric) == standing]

    titles_by_standing: dict[str, list[str]] = {}
    for model, title in results.models.items():
        sides = {"ahead of": significantly(1, model), "behind": significantly(-1, model)}
        if parts := [f"{side} {joined(names)}" for side, names in sides.items() if names]:
            titles_by_standing.setdefault(", but ".join(parts), []).append(title)
    clauses = [
        f"{joined(titles)} {'are' if len(titles) > 1 else 'is'} {standing}"
        for standing, titles in titles_by_standing.items()
    ]
    if not clauses:
        return "No model can be told apart from an outside system."
    return f"Against outside systems, which may have seen the test lines: {'; '.join(clauses)}."


def in_plain_words(results: Results) -> Paragraph:
    """Writes the report's first sentences, which have no score in them."""
    sentences = [_who_beats_the_baselines(results)]
    if links := strongest_links(results.audit.shortcuts):
        names = [f"absence of a {link.name}" if link.kind == "missing" else link.name for link in links]
        sentences.append(f"The label can be guessed in part from the {joined(names)}.")
    if results.outside:
        sentences.append(_standing_against_outside(results))
    if results.unscored:
        sentences.append(f"Too many lines went unanswered to score {joined(list(results.unscored.values()))}.")
    return Paragraph(" ".join(sentences))


def verdict_blocks(results: Results, cautions: Sequence[Notice] = ()) -> list[Block]:
    """Writes the verdict's section. `cautions` qualify the verdict against the baselines, and follow it."""
    blocks: list[Block] = [Heading("Verdict")]
    blocks += [Notice(_against_baselines(results, model) + _among_matched(results, model)) for model in results.models]
    blocks += cautions
    if results.matched_pairs == 0:
        blocks.append(
            Paragraph(
                "No two test samples of different classes share a fold, show, speaker and file format, so there "
                "is no matched AUC."
            )
        )
    return [*blocks, *_outside_blocks(results)]
