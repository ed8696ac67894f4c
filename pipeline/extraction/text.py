"""The token states of a sample's text: of the whole dialogue as one sequence, and of its last turns one by one."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.config.params import Params
from pipeline.config.section import Layers
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.text import TextEncoder
from pipeline.encoders.text.subwords import NO_WORD, Tokens
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.cached import Extraction
from pipeline.extraction.extractor import Extractor, Item, Loaded, Result, ResultInfo, load, make_recipe
from pipeline.extraction.int8_check import check_int8
from pipeline.extraction.settings import Text
from pipeline.extraction.stage_log import StageLog
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.executor import Piece
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample, Word
from pipeline.storage.store import Store, compact
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

# The token states of turns and dialogues.


def tokenize(item: Item, recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    tokens = load(recipe).encoder.tokenize(item.inputs["context"], item.inputs["words"])
    yield Piece(tokens, note=tokens)


def encode_texts(loaded: Loaded[TextEncoder], batch: list[Tokens]) -> list[np.ndarray]:
    return [loaded.stored(states, len(tokens.ids)) for tokens, states in zip(batch, loaded.encoder(batch), strict=True)]


def by_length(loaded: Loaded[TextEncoder], tokens: Tokens) -> tuple[Hashable, int]:
    return loaded.encoder.batching(tokens)


def token_states(_item: Item, notes: list[Tokens], outputs: list[np.ndarray]) -> Result:
    (tokens,), (states,) = notes, outputs
    arrays = {name: np.array(getattr(tokens, name), np.int32) for name in ("ids", "words", "segments")}
    meta = ResultInfo(
        tokens=tokens.names,
        unknown=tokens.unknown,
        cut_from_line=tokens.cut_from_line,
        cut_from_context=tokens.cut_from_context,
    )
    return Result(arrays | {"states": states}, meta)


TOKEN_STATES = Extractor("text", tokenize, encode_texts, token_states, by_length, workers_from=None)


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
    """Returns the item that `dialogue_item` gives for the line without a context."""
    return Item({"context": [], "words": sample.utterance.split()})


def turn_items(sample: Sample, context_turns: int) -> list[Item]:
    return [Item({"context": None, "words": turn.split()}) for turn in sample.turns[-context_turns - 1 :]]


def whole_dialogue(arrays: Arrays, meta: ResultInfo) -> View:
    """Makes the view of the whole dialogue from the result of `dialogue_item`."""
    cut = bool(meta["cut_from_line"]), bool(meta["cut_from_context"])
    return View(dict(sorted(arrays.items())), meta["tokens"], meta["unknown"], *cut)


def line_alone(sample: Sample, arrays: Arrays) -> Arrays:
    """Numbers the words in the result of `line_item` as they are in the whole sample."""
    first_word = sum(len(turn.split()) for turn in sample.context)
    words = np.where(arrays["words"] == NO_WORD, NO_WORD, arrays["words"] + first_word)
    return dict(sorted(arrays.items())) | {"words": words}


def joined_turns(sample: Sample, turns: list[tuple[Arrays, ResultInfo]]) -> View:
    """Makes the view of the last turns from the results of `turn_items`."""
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
    """Makes the views from a user's own vector for each word, which then is a token."""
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


def _word_means(other: View, words: int) -> np.ndarray:
    """Returns the mean state of each word. A word that the encoder did not read gets zeros."""
    word_of_token = other.arrays["words"]
    is_word = (word_of_token != NO_WORD) & (word_of_token < words)
    sums = np.zeros((words, other.arrays["states"].shape[1]), np.float32)
    np.add.at(sums, word_of_token[is_word], other.arrays["states"][is_word])
    counts = np.bincount(word_of_token[is_word], minlength=words)
    return sums / counts.clip(1)[:, None]


def beside(view: View, other: View) -> View:
    """Puts another encoder's states beside a view's. Tokenizers differ, so the two are joined word by word.

    Each token gets its word's mean state in `other`. A special token gets the mean over its turn or segment.
    """
    word_of_token = view.arrays["words"]
    is_word = word_of_token != NO_WORD
    added = _word_means(other, max(word_of_token.max(initial=0), 0) + 1)[word_of_token] * is_word[:, None]
    parts = view.arrays["back"] if "back" in view.arrays else view.arrays["segments"]
    for part in np.unique(parts[is_word]):
        added[(parts == part) & ~is_word] = added[(parts == part) & is_word].mean(0)
    states = np.hstack([view.arrays["states"], compact(added)])
    return replace(view, arrays=view.arrays | {"states": states})


ALONE = "alone"  # a third view: the dialogue encoder's states of the line without its context

Views = dict[str, View]


def as_record(views: Views) -> Arrays:
    """Returns the arrays of a sample's views, each named like `dialogue.ids`."""
    return {f"{name}.{key}": array for name, view in views.items() for key, array in view.arrays.items()}


def encoded_views(
    samples: list[Sample], params: Params, workspace: Workspace, log: StageLog, has_contexts: bool
) -> Iterator[Views]:
    text = params[Text]

    def completed(param: str, reference: str, layers: Layers, items: list[Item], label: str) -> Extraction:
        settings = {"layers": layers, "max_tokens": text.max_tokens, "decoder_prompt": text.decoder_prompt}
        recipe = make_recipe(param, resolve(reference, workspace.root, param), settings, params[Runtime])
        by_size = sorted(items, key=lambda item: len(str(item.inputs)))  # so that batches of one length fill soon
        return log.completed(check_int8(Extraction(TOKEN_STATES, recipe, workspace), items, log), by_size, label)

    def turn_by_turn(extraction: Extraction, sample: Sample) -> View:
        items = turn_items(sample, text.context_turns)
        return joined_turns(sample, [log.read(extraction, item) for item in items])

    dialogues = [dialogue_item(sample) for sample in samples]
    dialogues += [line_item(sample) for sample in samples if has_contexts]
    turns = [item for sample in samples for item in turn_items(sample, text.context_turns)]
    whole = completed("text.dialogue_encoder", text.dialogue_encoder, text.dialogue_layers, dialogues, "dialogues")
    by_turn = completed("text.turn_encoder", text.turn_encoder, text.turn_layers, turns, "turns")
    further = [completed(param, name, layers, turns, name) for param, name, layers in text.beside]
    for sample in samples:
        views = {
            "dialogue": whole_dialogue(*log.read(whole, dialogue_item(sample))),
            "turns": turn_by_turn(by_turn, sample),
        }
        if has_contexts:
            arrays, _ = log.read(whole, line_item(sample))
            views[ALONE] = View(line_alone(sample, arrays), [])
        for extraction in further:
            other = turn_by_turn(extraction, sample)
            views = {name: beside(view, other) for name, view in views.items()}
        yield views


def precomputed_views(samples: list[Sample], text: Text, given: Store, has_contexts: bool) -> Iterator[Views]:
    if text.beside:
        raise DeadpanError(
            "data.text_features takes the place of every text encoder. Unset text.second_encoder and third_encoder."
        )
    for sample in samples:
        arrays = given.read(f"text/{sample.id}", ["text", "text.mask"])
        views = given_views(sample, arrays["text"], arrays["text.mask"], text)
        yield {name: view for name, view in views.items() if has_contexts or name != ALONE}


def sample_views(
    samples: list[Sample], dataset: Dataset, params: Params, workspace: Workspace, log: StageLog
) -> Iterator[Views]:
    """Yields each sample's views, from the encoders through the cache, or from a user's own features."""
    has_contexts = not dataset.pseudo_context
    if "text" in dataset.given:
        return precomputed_views(samples, params[Text], Store(workspace.features / "given"), has_contexts)
    return encoded_views(samples, params, workspace, log, has_contexts)
