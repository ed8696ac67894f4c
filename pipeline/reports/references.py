"""BibTeX entries for the models, encoders and data that a run used.

What was used is named like "model cuci", "encoder albert/albert-base-v2" or "data FORMAT FOLDER TASK". The first line
of each entry in `references.bib` is a regular expression for the names that it is cited for.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.evaluation.baselines.baseline_systems import FEATURE_BASELINES
from pipeline.schema.checkpoint import EncoderInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.report_data import DatasetSummary, EvaluationData, Results

ENTRIES = Path(__file__).with_name("references.bib")
BIBLIOGRAPHY = "deadpan.bib"  # the name under which the entries are written, which a user's own file will not have


def cited_names(
    models: Iterable[str], encoders: Mapping[str, EncoderInfo], dataset: Dataset | DatasetSummary, others: Iterable[str]
) -> list[str]:
    """Names what a run used. `others` are further datasets, such as those that a model was pre-trained on."""
    names = [f"model {model}" for model in models if model not in FEATURE_BASELINES]
    names += [f"encoder {encoder.name}" for encoder in encoders.values()]
    if not dataset.synthetic:
        names.append(f"data {dataset.format} {dataset.name} {dataset.task}")
    folders = [*dataset.also_train, dataset.valence, *others]
    return names + [f"data {folder}" for folder in folders if folder not in ("", "own", "none")]


def cited_in(results: Results) -> list[str]:
    trained_on = [results.trained_on] if isinstance(results, EvaluationData) else []
    names = cited_names(results.models, results.encoders, results.dataset, [*trained_on, *results.pretrained.values()])
    language_model = results.params.get("baselines.language_model")
    return [*names, f"encoder {language_model}"] if language_model else names


def bibliography(names: Iterable[str]) -> str:
    """Writes the entries for these names, under a comment for each name that has none."""
    names = list(dict.fromkeys(names))
    without_entry = set(names)
    entries = []
    for block in ENTRIES.read_text("utf-8").strip().split("\n\n"):
        pattern, _, entry = block.removeprefix("% ").partition("\n")
        if cited_for := [name for name in names if re.match(pattern, name, re.IGNORECASE)]:
            entries.append(f"{entry}\n")
            without_entry -= set(cited_for)
    # BibTeX starts an entry at any @, even in a comment.
    lacking = (" ".join(name.replace("@", " at ").split()) for name in names if name in without_entry)
    return "\n".join(filter(None, ["".join(f"% Add your own entry for: {name}\n" for name in lacking), *entries]))
