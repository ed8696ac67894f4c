"""Whether two results of one system were computed by the same code."""

from collections.abc import Collection, Mapping

from pipeline.provenance import differences
from pipeline.schema.provenance import Provenance

STAGES_OF_MODALITY = {"text": ("text", "align"), "audio": ("audio", "align"), "video": ("detect", "vision", "align")}
FINE_TUNING_FILE = "pipeline/training/fine_tuning.py"

SystemCode = dict[str, Provenance]  # by the part of the work; two results are compared in the parts that both have


def own_files(model: str, used: Provenance) -> SystemCode:
    """Returns the part of some code that lies in a model's own folder."""
    files = {file: version for file, version in used.code.items() if file.startswith(f"models/{model}/")}
    return {"model": Provenance(code=files, release=used.release)} if files else {}


def code_of_system(system: str, stages: Mapping[str, Provenance], modalities: Collection[str]) -> SystemCode:
    """Picks the code behind a model or a baseline from the provenance of a run's `stages`, by DVC's names for them."""
    used = [stage for modality in modalities for stage in STAGES_OF_MODALITY[modality]]
    training = stages.get(f"train@{system}")
    if training is None:
        return {stage: stages[stage] for stage in ["baselines", *used] if stage in stages}
    # A run that trains an encoder reaches more of the same code, so it is comparable only with its like.
    trainer = "fine-tuning" if FINE_TUNING_FILE in training.code else "training"
    return (
        own_files(system, training) | {trainer: training} | {stage: stages[stage] for stage in used if stage in stages}
    )


def code_difference(old: SystemCode, new: SystemCode) -> str | None:
    """Names the first difference, like "the code in models/cuci/model.py"."""
    found = (phrase for part in old if part in new for phrase in differences(old[part], new[part], ["code"]))
    return next(found, None)
