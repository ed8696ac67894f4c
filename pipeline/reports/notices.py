"""What must be read before any number. `deadpan compare` uses it where no plotting library is installed."""

from collections.abc import Mapping

from pipeline.reports.document import Notice
from pipeline.schema.checkpoint import EncoderInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.report_data import DatasetSummary, Results


def notices(dataset: Dataset | DatasetSummary, encoders: Mapping[str, EncoderInfo]) -> list[Notice]:
    texts = []
    if dataset.synthetic:
        texts.append("This dataset is synthetic. Its scores say nothing about real speech.")
    for modality, folder in dataset.given.items():
        texts.append(f"The {modality} features are the files in {folder}; deadpan did not compute them.")
    if dataset.names_withheld:
        texts.append("Missing speaker names give the label away in this dataset, so the models got no names.")
    for encoder in encoders.values():
        if encoder.stands_in_for:
            texts.append(f"Stand-in: {encoder.name} replaced {encoder.stands_in_for}, whose weights could not be had.")
    return [Notice(text) for text in texts]


def pretraining_notices(titles: Mapping[str, str], pretrained: Mapping[str, str]) -> list[Notice]:
    """Says which models were pre-trained. `titles` and `pretrained` are both by the model's name."""
    return [
        Notice(f"{titles[model]} was pre-trained on {corpus}, which the baselines have not seen.")
        for model, corpus in pretrained.items()
    ]


def run_notices(results: Results) -> list[Notice]:
    """Says what is unusual about the data, the encoders and the training of a report or an evaluation."""
    pretrained = {model: corpus for model in results.models if (corpus := results.pretrained_on(model))}
    found = [*notices(results.dataset, results.encoders), *pretraining_notices(results.models, pretrained)]
    if results.shuffled_labels:
        found.append(Notice("The models were trained on shuffled labels, as a control."))
    return found


def caveats(results: Results) -> list[str]:
    """Lists what an author must know before a table of these results goes into a paper."""
    return [*(notice.text for notice in run_notices(results)), *results.outside_notes]
