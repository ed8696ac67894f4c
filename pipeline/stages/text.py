"""BERT over each turn, and ALBERT over the whole dialogue."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from pipeline.alignment.subwords import NO_WORD
from pipeline.config.params import Params
from pipeline.encoders.extraction.extractor import Extractor, Item
from pipeline.encoders.extraction.provenance import Provenance
from pipeline.encoders.text.text_params import Text
from pipeline.encoders.weights.finding import resolve
from pipeline.runtime.launch import launch
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import Json
from pipeline.storage.manifest import Sample, read_manifest
from pipeline.storage.parquet import write_rows
from pipeline.storage.store import writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

SECTIONS = ("text", "runtime")
EXTRACTOR = "pipeline.encoders.text.bert"
COLUMNS = {
    "id": pa.string(),
    "tokenizer": pa.string(),
    "view": pa.string(),
    "position": pa.int32(),
    "token": pa.string(),
    "word_index": pa.int32(),
}


def _dialogue(sample: Sample) -> Item:
    return Item({"context": " ".join(sample.context).split(), "words": sample.utterance.split()})


def _turns(sample: Sample, context_turns: int) -> list[Item]:
    return [Item({"context": None, "words": turn.split()}) for turn in sample.turns[-context_turns - 1 :]]


def _rows(id_: str, extractor: Extractor, view: str, tokens: list[str], words: np.ndarray) -> list[Json]:
    shared = {"id": id_, "tokenizer": extractor.weights.name, "view": view}
    return [
        shared | {"position": position, "token": token, "word_index": None if word == NO_WORD else word}
        for position, (token, word) in enumerate(zip(tokens, words.tolist(), strict=True))
    ]


def run(params: Params, workspace: Workspace) -> None:
    text, (samples, _) = params[Text], read_manifest(workspace.features)

    def extractor(param: str, reference: str, layers: list[int]) -> Extractor:
        weights, settings = resolve(reference, workspace.root, param), {"layers": layers, "max_tokens": text.max_tokens}
        return Extractor(EXTRACTOR, weights, settings, params[Runtime], workspace.cache("text"), workspace.root)

    by_turn = extractor("text.turn_encoder", text.turn_encoder, text.turn_layers)
    whole = extractor("text.dialogue_encoder", text.dialogue_encoder, text.dialogue_layers)
    whole.compute_missing([_dialogue(sample) for sample in samples], "dialogues")
    by_turn.compute_missing([turn for sample in samples for turn in _turns(sample, text.context_turns)], "turns")

    provenance, rows = Provenance({"text": text.model_dump()}), []
    with writing_store(workspace.features / "text") as store:
        for sample in samples:
            dialogue, meta = provenance.read("text.dialogue_encoder", whole, _dialogue(sample))
            rows += _rows(sample.id, whole, "dialogue", meta["tokens"], dialogue["words"])
            turns: list[Arrays] = []
            tokens: list[str] = []
            first_word = len(sample.words())
            for back, item in enumerate(reversed(_turns(sample, text.context_turns))):
                turn, meta = provenance.read("text.turn_encoder", by_turn, item)
                first_word -= len(item.inputs["words"])
                words = np.where(turn["words"] == NO_WORD, NO_WORD, turn["words"] + first_word)
                turns.insert(0, {"states": turn["states"], "words": words, "back": np.full_like(words, back)})
                tokens[:0] = meta["tokens"]
            joined = {f"turns.{name}": np.concatenate([turn[name] for turn in turns]) for name in turns[0]}
            rows += _rows(sample.id, by_turn, "turns", tokens, joined["turns.words"])
            store.add(sample.id, {f"dialogue.{name}": array for name, array in sorted(dialogue.items())} | joined)
        store.meta = asdict(provenance)
    write_rows(workspace.features / "subwords.parquet", rows, COLUMNS)


if __name__ == "__main__":
    launch(run, SECTIONS)
