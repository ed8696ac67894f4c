"""The explain page of one line: what the models answered, what they saw, and what went on inside them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from models.common.plots import OneSample
from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.align import nonverbal_streams
from pipeline.inference.ensemble import Ensemble
from pipeline.inference.input_warnings import input_warnings
from pipeline.inference.pages.playback import playback
from pipeline.inference.pages.verdict import Verdict, headline, label_name, removal_table
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Query
from pipeline.reports.document import Block, Heading, to_html
from pipeline.reports.model_plots import as_blocks, sample_findings
from pipeline.schema.sample import Label, Sample
from pipeline.storage.characters import clean
from pipeline.storage.results import shared_names
from pipeline.storage.store import Store, writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.subtitles.directions import split_directions

WEAK_WORD = 0.4  # a word whose alignment scores less is underlined
NO_CLIP = "The models were trained with {0}, and this line has no clip. They answer with that input masked."
Step = Callable[[str], None]  # is told what comes next, and may raise to stop the work


def _no_step(_: str) -> None:
    pass


def without_modality(tensors: Arrays, modality: str) -> Arrays:
    return {name: np.zeros_like(x) if name.endswith(f".{modality}.mask") else x for name, x in tensors.items()}


def without_context(tensors: Arrays, alone: Arrays) -> Arrays:
    """Takes the context away. The dialogue's states have all seen it, so those of the line `alone` replace them."""
    words = alone["token_words"]
    first_word = tensors["utterance_words"].max(initial=0) - alone["utterance_words"].max(initial=0)
    matches = (tensors["token_words"] == words[:, None] + first_word) & (words[:, None] != NO_WORD)
    rows, found = matches.argmax(1), matches.any(1)
    cut = {name: x[:0] for name, x in tensors.items() if name.startswith("context.")}
    for stream in (name for name in ("tokens.audio", "tokens.video") if name in tensors):
        cut[stream] = tensors[stream][rows] * found[:, None]
        cut[f"{stream}.mask"] = tensors[f"{stream}.mask"][rows] & found
        cut[f"{stream}.index"] = alone["tokens.text.index"]
    return tensors | cut | {name: x for name, x in alone.items() if name.startswith(("tokens.text", "token_"))}


def _mean_over_checkpoints(by_checkpoint: list[dict[str, torch.Tensor]]) -> dict[str, np.ndarray]:
    """Averages the values of one sample. Those without a batch dimension, or of differing shapes, are left out."""
    names = [name for name in shared_names(by_checkpoint) if all(v[name].shape[:1] == (1,) for v in by_checkpoint)]
    stacked = {name: torch.cat([values[name] for values in by_checkpoint]) for name in names}
    return {name: values.float().mean(0).cpu().numpy() for name, values in stacked.items()}


def inside(ensemble: Ensemble, sample: Sample, tensors: Arrays) -> OneSample:
    """Returns what the model's `one_sample` analysis is given."""
    outputs = ensemble.outputs([tensors])
    word_of_row = tensors.get("utterance_words", np.zeros(0))
    words = [(word.text, np.flatnonzero(word_of_row == word.index)) for word in sample.words()]
    return OneSample(
        values=_mean_over_checkpoints([output.analysis for output in outputs]),
        internals=_mean_over_checkpoints([output.internals for output in outputs]),
        modalities=list(ensemble.info.dims.widths),
        lengths={name: len(rows) for name, rows in tensors.items()},
        words=[(text, rows) for text, rows in words if len(rows) and "utterance.text" in tensors],
    )


def _with_one_removed(predictor: Predictor, sample: Sample, tensors: Arrays) -> dict[str, Arrays]:
    """Returns the sample without each modality in turn, and without its context, by what is missing."""
    dataset = predictor.dataset
    inputs: dict[str, Arrays] = {}
    if len(dataset.modalities) > 1:
        inputs |= {modality: without_modality(tensors, modality) for modality in dataset.modalities}
    if sample.context and "text" not in dataset.given:
        with predictor.extracted([Sample(sample.id, sample.utterance)], text_only=True) as alone:
            inputs["context"] = without_context(tensors, Store(alone.features / "aligned").read(sample.id))
    return inputs


def _inside(model: Ensemble, sample: Sample, tensors: Arrays) -> list[Block]:
    values = inside(model, sample, tensors)
    with model.code.imported():
        blocks = as_blocks(sample_findings(f"models.{model.info.model}", values))
    return [Heading(f"Inside {model.info.title}"), *blocks] if blocks else []


@dataclass(frozen=True)
class _Subject:
    """What the page says of its line."""

    title: str
    label: Label | list[str] | None
    about: list[str]  # sentences on the label and the models
    warnings: list[str]


def _page(predictor: Predictor, sample: Sample, features: Path, subject: _Subject, step: Step) -> str:
    step("Asking the models, with each input taken away in turn")
    dataset = predictor.dataset
    tensors = Store(features / "aligned").read(sample.id)
    removed = _with_one_removed(predictor, sample, tensors)
    verdicts = [
        Verdict(model.info.title, dataset, model([tensors, *removed.values()]).numpy(), list(removed), subject.label)
        for model in predictor.ensembles.values()
    ]
    *context_clips, line_clip = playback(predictor, sample, features, step)
    step("Drawing the page")
    faults = input_warnings([sample], features, predictor.features, predictor.workspace.root).get(sample.id, [])
    label = [] if subject.label is None else [f"Label: {dataset.task} = {label_name(subject.label, dataset)}."]
    words = [word for clip in [*context_clips, line_clip] for turn in clip.turns for word in turn.words]
    is_own_context = dataset.pseudo_context and sample.context == [sample.utterance]
    return to_html(
        "explain.html",
        subject.title,
        [block for model in predictor.ensembles.values() for block in _inside(model, sample, tensors)],
        headline=headline(verdicts),
        verdicts=verdicts,
        warnings=[*subject.warnings, *faults, *predictor.warnings],
        about=" ".join([*label, *subject.about]),
        removals=removal_table(verdicts) if removed else None,
        line=line_clip,
        context=[] if is_own_context else context_clips,
        weak_words=[
            word for word in words if word.method == "even" or (word.score is not None and word.score < WEAK_WORD)
        ],
    )


def _learned(predictor: Predictor, sample: Sample) -> list[str]:
    """Warns if the models were trained on this line, or on a copy of it."""
    if not (match := predictor.seen([sample]).get(sample.id)):
        return []
    return [
        f"The models learned from this line: it shares {match.shares} with {match.twin} of their training data. "
        "A right answer says little about new lines."
    ]


def held_out_fold(workspace: Workspace, id_: str) -> int | None:
    """Returns the first fold that tested a sample of `features/`, if any did."""
    roles = pd.read_parquet(workspace.features / "splits.parquet", filters=[("id", "==", id_), ("role", "==", "test")])
    return int(roles["fold"].min()) if len(roles) and id_ in Store(workspace.features / "aligned") else None


def explain_held_out(predictor: Predictor, sample: Sample, fold: int, title: str, step: Step = _no_step) -> str:
    """Returns the page of a sample of `features/`. `predictor` has the models of the `fold` that held it out."""
    label = sample.labels.get(predictor.dataset.task)
    about = [f"The models of fold {fold}, which held it out."]
    if label is None:
        about.insert(0, "Its label is withheld.")
    subject = _Subject(title, label, about, _learned(predictor, sample))
    return _page(predictor, sample, predictor.workspace.features, subject, step)


@contextmanager
def _extracted_without_clip(predictor: Predictor, sample: Sample) -> Iterator[Workspace]:
    """Yields the text's features, with the other modalities masked as they are for a dataset's missing clip."""
    if predictor.dataset.pseudo_context and not sample.context:
        sample.repeat_as_context()
    widths = next(iter(predictor.ensembles.values())).info.dims.widths
    turns = predictor.features.params["text"]["context_turns"]
    with predictor.extracted([sample], text_only=True) as scratch:
        text = Store(scratch.features / "text").read(sample.id)
        aligned = Store(scratch.features / "aligned")
        arrays = aligned.read(sample.id)
        for modality in widths.keys() - {"text"}:
            arrays |= nonverbal_streams(modality, sample, text, [], widths[modality], turns, (1, 1))
        with writing_store(aligned.folder) as store:
            store.add(sample.id, arrays)
            store.meta = aligned.meta
        yield scratch


def _removed_words(query: Query, sample: Sample) -> list[str]:
    """Names the directions, like [laughs], that were taken out of what was typed."""
    typed = [clean(text) for text in [*query.context, query.text or ""]]
    removed = [direction for text in typed if text not in sample.turns for direction in split_directions(text)[1]]
    return [f"Taken out as not spoken, so the models did not read it: {' '.join(removed)}"] if removed else []


def explain_query(
    predictor: Predictor,
    query: Query,
    title: str,
    label: Label | list[str] | None = None,
    step: Step = _no_step,
    may_lack_clip: bool = False,
) -> str:
    """Returns the page of a new line. If it `may_lack_clip`, models that need one answer with that input masked."""
    step("Transcribing the clip" if query.text is None else "Reading the line")
    sample = predictor.to_sample(query, "line")
    is_refitted = predictor.pack and predictor.pack.info.refitted
    about = ["The models that were refitted on all the data." if is_refitted else "The mean of all folds' models."]
    if query.text is None:
        about.append("The transcript is Whisper's.")
    warnings = _removed_words(query, sample)
    step("Extracting the features")
    nonverbal = [modality for modality in predictor.dataset.modalities if modality != "text"]
    extraction: AbstractContextManager[Workspace]
    if may_lack_clip and nonverbal and not sample.clip:
        warnings.append(NO_CLIP.format(" and ".join(nonverbal)))
        extraction = _extracted_without_clip(predictor, sample)
    else:
        extraction = predictor.extracted([sample])
    with extraction as scratch:  # which also hashes the clips, by which a training sample is known again
        warnings += _learned(predictor, replace(sample, id=query.id or sample.id))
        return _page(predictor, sample, scratch.features, _Subject(title, label, about, warnings), step)
