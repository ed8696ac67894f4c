"""One reader per dataset layout. Each module has `recognises(source)` and `read(source)`."""

from pathlib import Path

from pipeline.datasets import cmu, hkt, mustard, mustard_pp, own_table, urfunny
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.valence import settle_valence
from pipeline.runtime.errors import DeadpanError

# In the order in which they are tried.
READERS = {"mustard": mustard, "mustard_pp": mustard_pp, "urfunny": urfunny, "cmu": cmu, "hkt": hkt, "table": own_table}


def read_dataset(
    path: Path, format_: str = "auto", task: str = "sarcasm", valence: str = "nearby"
) -> tuple[Corpus, str]:
    """Read a folder, or one annotation file in it. Every problem found is reported in one error."""
    source = Source(path, task)
    if format_ == "auto":
        format_ = next((name for name, reader in READERS.items() if reader.recognises(source)), "")
    if not format_:
        raise DeadpanError(
            f"{path} holds no annotations that deadpan knows: sarcasm_data.json, a CSV, JSON or Excel table, or "
            "released feature pickles. Add them; docs/datasets.md lists the layouts."
        )
    if format_ not in READERS:
        raise DeadpanError(f"the format {format_!r} is unknown. Choose from auto, {', '.join(READERS)}.")
    corpus = READERS[format_].read(source)
    source.raise_problems()
    if not corpus.samples:
        raise DeadpanError(f"{path} holds no samples. Add rows to its table.")
    settle_valence(source, corpus, valence)
    for sample in corpus.samples:
        sample.other_columns = {k: v for k, v in sample.other_columns.items() if k not in source.columns_read}
    corpus.notes += source.notes
    corpus.synthetic = source.synthetic
    return corpus, format_
