"""A sample's two views of its text: the whole dialogue as one sequence, and its last turns one by one."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.items import Item, ResultInfo
from pipeline.extraction.text.text_params import Text
from pipeline.schema.sample import Sample, Word
from pipeline.storage.tensors import Arrays


@dataclass(frozen=True)
class View:
    arrays: Arrays  # `words` holds each token's word within the sample
    tokens: list[str]
    unknown: int = 0
    line_is_cut: bool = False
    context_is_cut: bool = False


def dialogue_item(sample: Sample) -> Item:
    return Item({"context": " ".join(sample.context).split(), "words": sample.utterance.split()})


def line_item(sample: Sample) -> Item:
    """As `dialogue_item` gives it for the line without a context."""
    return Item({"context": [], "words": sample.utterance.split()})


def turn_items(sample: Sample, context_turns: int) -> list[Item]:
    return [Item({"context": None, "words": turn.split()}) for turn in sample.turns[-context_turns - 1 :]]


def whole_dialogue(arrays: Arrays, meta: ResultInfo) -> View:
    """From the result of `dialogue_item`."""
    cut = bool(meta["cut_from_line"]), bool(meta["cut_from_context"])
    return View(dict(sorted(arrays.items())), meta["tokens"], meta["unknown"], *cut)


def line_alone(sample: Sample, arrays: Arrays) -> Arrays:
    """From the result of `line_item`, with the words numbered as in the whole sample."""
    first_word = sum(len(turn.split()) for turn in sample.context)
    words = np.where(arrays["words"] == NO_WORD, NO_WORD, arrays["words"] + first_word)
    return dict(sorted(arrays.items())) | {"words": words}


def joined_turns(sample: Sample, turns: list[tuple[Arrays, ResultInfo]]) -> View:
    """From the results of `turn_items`."""
    pieces = []
    for number, (arrays, _) in enumerate(turns):
        back = len(turns) - 1 - number
        first_word = sum(len(turn.split()) for turn in sample.turns[: -1 - back])
        words = np.where(arrays["words"] == NO_WORD, NO_WORD, arrays["words"] + first_word)
        pieces.append({"states": arrays["states"], "words": words, "back": np.full_like(words, back)})
    joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    tokens = [token for _, meta in turns for token in meta["tokens"]]
    *earlier_is_cut, line_is_cut = (bool(meta["cut_from_line"]) for _, meta in turns)
    unknown = sum(meta["unknown"] for _, meta in turns)
    return View(joined, tokens, unknown, line_is_cut, any(earlier_is_cut))


def given_views(sample: Sample, vectors: np.ndarray, present: np.ndarray, text: Text) -> dict[str, View]:
    """From a user's own vector for each word, which then is a token."""
    words = [word for word in sample.words() if present[word.index]]
    context = [word for word in words if word.part == "context"]
    utterance = words[len(context) :][: text.max_tokens]
    dialogue = [*context, *utterance][-text.max_tokens :]
    recent = [word for word in words if len(sample.context) - word.turn <= text.context_turns]
    columns: dict[str, tuple[list[Word], dict[str, list[int]]]] = {
        "dialogue": (dialogue, {"ids": [0] * len(dialogue), "segments": [w.part == "utterance" for w in dialogue]}),
        "alone": (utterance, {"ids": [0] * len(utterance), "segments": [1] * len(utterance)}),
        "turns": (recent, {"back": [len(sample.context) - word.turn for word in recent]}),
    }
    views = {}
    for name, (members, numbers) in columns.items():
        arrays = {key: np.array(values, np.int32) for key, values in numbers.items()}
        arrays["words"] = np.array([word.index for word in members], np.int32)
        views[name] = View(arrays | {"states": vectors[arrays["words"]]}, [word.text for word in members])
    line_is_cut = len(context) + len(utterance) < len(words)
    context_is_cut = len(dialogue) < len(context) + len(utterance)
    return views | {"dialogue": replace(views["dialogue"], line_is_cut=line_is_cut, context_is_cut=context_is_cut)}
