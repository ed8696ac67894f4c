"""`subwords.parquet`: each token with its word, and what keeps the models from reading all of a text."""

from pathlib import Path

import pyarrow as pa

from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.text import View, Views
from pipeline.schema import Json
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import TextFaults, UnknownTokenCount
from pipeline.storage.parquet import write_rows

# Text that a tokenizer cannot read.

ALARMING_SHARE = 0.05


def unknown_token_warnings(counts: list[UnknownTokenCount]) -> list[str]:
    return [
        f"{count.unknown / count.tokens:.0%} of the tokens are unknown to {count.tokenizer}, so the models "
        f"cannot tell those words apart. Set {count.param} to a model of the text's language, "
        "like FacebookAI/xlm-roberta-base."
        for count in counts
        if count.unknown > ALARMING_SHARE * count.tokens
    ]


COLUMNS = {
    "id": pa.string(),
    "tokenizer": pa.string(),
    "view": pa.string(),
    "position": pa.int32(),
    "token": pa.string(),
    "word_index": pa.int32(),
}
PARAMS = {"dialogue": "text.dialogue_encoder", "turns": "text.turn_encoder"}  # by view


def _has_unknown_script(view: View) -> bool:
    return bool(view.unknown > ALARMING_SHARE * (view.arrays["words"] != NO_WORD).sum())


class SubwordTable:
    def __init__(self, tokenizers: dict[str, str], dataset: Dataset) -> None:
        """Starts an empty table. `tokenizers` has the name of each view's tokenizer."""
        self.tokenizers = tokenizers
        self.dataset = dataset
        self.rows: list[Json] = []
        self.tokens = dict.fromkeys(PARAMS, 0)
        self.unknown = dict.fromkeys(PARAMS, 0)
        self.cut_lines: list[str] = []
        self.cut_contexts: list[str] = []
        self.unknown_script: list[str] = []

    def add(self, id_: str, views: Views) -> None:
        if any(view.line_is_cut for view in views.values()):
            self.cut_lines.append(id_)
        if any(view.context_is_cut for view in views.values()) and not self.dataset.pseudo_context:
            self.cut_contexts.append(id_)
        if any(map(_has_unknown_script, views.values())):
            self.unknown_script.append(id_)
        for name in PARAMS:
            view = views[name]
            words = [None if word == NO_WORD else word for word in view.arrays["words"].tolist()]
            shared = {"id": id_, "tokenizer": self.tokenizers[name], "view": name}
            for position, (token, word) in enumerate(zip(view.tokens, words, strict=True)):
                self.rows.append(shared | {"position": position, "token": token, "word_index": word})
            self.tokens[name] += len(words) - words.count(None)
            self.unknown[name] += view.unknown

    @property
    def unknown_tokens(self) -> list[UnknownTokenCount]:
        """For each tokenizer whose tokens the models read."""
        if "text" not in self.dataset.modalities:
            return []
        return [
            UnknownTokenCount(
                param=param, tokenizer=self.tokenizers[name], tokens=self.tokens[name], unknown=self.unknown[name]
            )
            for name, param in PARAMS.items()
        ]

    def write(self, path: Path) -> None:
        faults = TextFaults(
            unknown_tokens=self.unknown_tokens,
            cut_lines=self.cut_lines,
            cut_contexts=self.cut_contexts,
            unknown_script=self.unknown_script,
        )
        write_rows(path, self.rows, COLUMNS, faults.model_dump())
