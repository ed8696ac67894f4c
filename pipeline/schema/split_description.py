"""How a dataset was split: the metadata of `splits.parquet`."""

from pydantic import BaseModel, ConfigDict

FEWEST_OF_A_CLASS = 5  # for a held-out show to be judged by its AUC; with fewer, that is the rank of a line or two


class SplitDescription(BaseModel):
    model_config = ConfigDict(frozen=True)

    protocol: str  # in words, for a report
    folds: int
    params: dict[str, str | int | float]  # the `split` section
    of: str  # the dataset's fingerprint
    speakers_held_out: bool
    notes: list[str]
    supplied: bool  # the user or the corpus gave the test parts
    shared: list[str]  # the ids of test samples that are related to a training sample of their fold
    unused: list[int]  # for each fold, how many samples are in none of its parts because of a related one
    joined: list[tuple[int, int]]  # for each fold, the samples of other corpora that joined it, and those left out
    shows: list[str]  # that each fold holds out, under `by_show`
    groups: list[list[str]]  # the ids of related samples, which are resampled together
