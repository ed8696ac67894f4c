"""Gathering a project's inputs, and running the probe and each trained model on them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.config.params import Params
from pipeline.encoders.speech.prosody import ZERO_PITCH_HZ
from pipeline.evaluation.delivery.gains import WORDS, Arm, Lines, Probe, System, findings, losses, run_arm
from pipeline.evaluation.delivery.phonetics import PARTS, class_effects, measure_table, part_blocks
from pipeline.evaluation.delivery.vectors import as_block, giveaways, stream_block
from pipeline.evaluation.metrics.statistics import matched_pairs, rounded
from pipeline.evaluation.report_params import Report
from pipeline.extraction.align import Sources, Track, nonverbal_streams
from pipeline.extraction.line_prosody import SpokenLine, line_measures, spoken_lines
from pipeline.extraction.resynthesis import CHANGES, UNCHANGED, resynthesised_frames
from pipeline.extraction.settings import Align, Audio, Text
from pipeline.inference.trained_runs import require_trained_on_stored_features, trained_models
from pipeline.messages.errors import DeadpanError
from pipeline.messages.progress import progress
from pipeline.provenance.receipts import require_current_features
from pipeline.reports.notices import notices
from pipeline.reports.wording import class_title
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.delivery import Delivery, SystemFindings
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.files import temporary_folder
from pipeline.storage.folds import read_folds
from pipeline.storage.store import Store, writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.studies.delivery.networks import CONTEXT, TrainedModel

PROBE = "probe"
ALL = "all"
MODALITY_OF = {"voice": "audio", "face": "video"}


@dataclass(frozen=True)
class Analysis:
    delivery: Delivery
    lines: Lines
    measures: pd.DataFrame  # a row for each of the lines' samples
    arms: dict[str, dict[str, Arm]]  # by system, and then by input


def _why_unheard(spoken: Mapping[str, SpokenLine]) -> str | None:
    if not spoken:
        return "no sound is read from clips"
    if not all(line.clip.clip and line.clip.clip.exists() for line in spoken.values()):
        return "some clips are not in raw/. Add them"
    return None if find_spec("parselmouth") else "Praat is not installed. Run `pip install praat-parselmouth`"


def _aligned_sound(
    frames: Iterator[tuple[str, Arrays]], lines: Lines, params: Params, workspace: Workspace, folder: Path
) -> Store:
    """Writes the aligned audio streams with other `frames` for the lines. A context's own clip stays as it is."""
    aligned = Store(workspace.features / "aligned")
    texts = Store(workspace.features / "text")
    failed = {(bad["id"], bad["part"]) for bad in read_aligned_info(aligned).bad_clips}
    sources = Sources(workspace.features, lines.dataset, failed)
    pool = params[Align].audio_pool, params[Align].max_steps
    kept = ["speakers", *(name for name in aligned.shapes if ".audio" in name)]
    unwritten = {sample.id: sample for sample in lines.samples}
    with writing_store(folder) as store:
        for id_, heard in frames:
            sample = unwritten.pop(id_)
            *context, line = sources(sample, "audio")
            clips = [
                *context,
                replace(line, track=Track(heard["frames"], np.arange(len(heard["times"])), heard["times"])),
            ]
            turns = params[Text].context_turns
            streams = nonverbal_streams("audio", sample, texts.read(id_), clips, sources.width("audio"), turns, pool)
            store.add(id_, aligned.read(id_, ["speakers"]) | streams)
        for id_ in unwritten:
            store.add(id_, aligned.read(id_, kept))
    return Store(folder)


def _speakers_pitch_hz(measures: pd.DataFrame, lines: Lines) -> dict[str, float]:
    """Returns the median pitch of each line's speaker, in whole semitones so that a new line seldom moves it."""
    speakers = np.array([sample.speaker_key for sample in lines.samples])
    semitones = measures["pitch_level"].groupby(speakers).transform("median").fillna(0).round()
    return dict(zip(lines.position, (ZERO_PITCH_HZ * 2 ** (semitones / 12)).round().tolist(), strict=True))


def _arms(system: System, title: str, inputs: Sequence[str], resamples: int) -> dict[str, Arm]:
    """Runs a system on the words, with each of the `inputs`, and with the voice, the face and the context together.

    There the context is not swapped, so that the gain is that of the voice and the face where the context is known.
    """
    plan: dict[str, tuple[list[str], list[str]]] = {WORDS: ([], [])}
    plan |= {name: ([name], [name]) for name in inputs}
    if CONTEXT in plan and not isinstance(system, Probe):  # the dialogue's text features have all seen the context
        plan[CONTEXT] = [CONTEXT], []
    together = [name for name in (*MODALITY_OF, CONTEXT) if name in inputs]
    if len(together) > 1:
        plan[ALL] = together, [name for name in together if name != CONTEXT]
    shown = progress(plan.items(), title, len(plan), "comparison")
    return {name: run_arm(system, given, swapped, resamples) for name, (given, swapped) in shown}


def _findings(title: str, arms: Mapping[str, Arm]) -> SystemFindings:
    words = arms[WORDS]
    added = {name: arms[name] for name in (*MODALITY_OF, CONTEXT, ALL, *PARTS) if name in arms}
    resynthesised = {name: arms[name] for name in CHANGES if name in arms}
    changed = {name: arm for name, arm in resynthesised.items() if name != UNCHANGED}
    return SystemFindings(
        title=title,
        words=rounded(words.own["auc"], "auc"),
        findings=findings(added, words),
        resynthesised=findings(resynthesised, words),
        lost=losses(changed, arms[UNCHANGED]) if changed else {},
    )


def _probe_blocks(aligned: Store, lines: Lines, streams: Mapping[str, np.ndarray], parts: Arrays) -> Arrays:
    """Returns the probe's inputs by name. The words include their number, so that it is not credited to the voice."""
    length = as_block(np.log1p(lines.word_counts)[:, None])
    nothing = length[:, :0]
    modalities = [] if lines.dataset.pseudo_context else lines.dataset.modalities
    contexts = [stream_block(aligned, list(lines.position), f"context.{modality}") for modality in modalities]
    added = {
        "voice": np.hstack([streams.get("audio", nothing), *parts.values()]),
        "face": streams.get("video", nothing),
        CONTEXT: np.hstack([nothing, *contexts]),
    }
    words = {WORDS: np.hstack([streams.get("text", nothing), length])}
    return words | {name: block for name, block in added.items() if block.size} | parts


def _usable_models(workspace: Workspace, modalities: Sequence[str], wanted: bool) -> tuple[list[str], list[str]]:
    """Returns the trained models, or else a caveat that says why they are left out."""
    if "text" not in modalities:
        return [], ["data.modalities lacks text, so the words are only their number, and the models are left out."]
    if not wanted:
        return [], []
    try:
        names = trained_models(workspace, None)
        require_trained_on_stored_features(workspace, names)
    except DeadpanError:
        return [], ["No model is trained on these features, so only the probe answers. `dvc repro` trains them."]
    return names, []


def _question_titles(lines: Lines) -> list[str]:
    task, classes = lines.dataset.task, lines.dataset.classes
    return [class_title(task, label) for label in classes][-lines.truths.shape[1] :] if classes else [f"high {task}"]


def analyse(params: Params, workspace: Workspace, with_models: bool, with_resynthesis: bool) -> Analysis:
    aligned = Store(workspace.features / "aligned")
    require_current_features(workspace.home, aligned)
    lines = Lines.of(*read_folds(workspace.features))
    dataset = lines.dataset
    ids = list(lines.position)
    runtime = params[Runtime]
    report = params[Report]
    caveats = [notice.text for notice in notices(dataset, read_aligned_info(aligned).encoders)] + lines.split.notes

    spoken = spoken_lines(lines.samples, dataset, workspace, report.weak_alignment) if dataset.decodes("audio") else {}
    unheard = _why_unheard(spoken)
    if unheard and with_resynthesis:
        raise DeadpanError(f"the sound cannot be resynthesised: {unheard}.")
    if unheard and "audio" in dataset.modalities:
        caveats.append(f"Pitch, loudness and timing are not measured: {unheard}.")
    if not unheard and not any(line.span for line in spoken.values()):
        caveats.append("The transcripts fit the sound badly, so whole clips are measured, with any laugh in them.")
    measures = measure_table({} if unheard else line_measures(spoken, runtime, workspace), lines)

    streams = {modality: stream_block(aligned, ids, f"utterance.{modality}") for modality in dataset.modalities}
    blocks = _probe_blocks(aligned, lines, streams, part_blocks(measures, lines))
    if len(blocks) == 1:
        raise DeadpanError(
            f"the features of {dataset.name} have only the lines' words. Add clips or contexts, list audio or video in "
            "data.modalities, and run `dvc repro`."
        )
    stores = {name: (modality, aligned) for name, modality in MODALITY_OF.items() if name in blocks}
    models, left_out = _usable_models(workspace, dataset.modalities, with_models)
    with ExitStack() as folders:
        for change in CHANGES if with_resynthesis else ():
            frames = resynthesised_frames(
                change, spoken, _speakers_pitch_hz(measures, lines), params[Audio], runtime, workspace
            )
            folder = folders.enter_context(temporary_folder(workspace.cache_folder / "scratch" / change))
            stores[change] = "audio", _aligned_sound(frames, lines, params, workspace, folder / "aligned")
            blocks[change] = stream_block(stores[change][1], ids, "utterance.audio", lines.strata)
        titles = {PROBE: "Linear probe"}
        inputs = [name for name in blocks if name != WORDS]
        arms = {PROBE: _arms(Probe(lines, blocks, runtime.side_by_side), titles[PROBE], inputs, report.resamples)}
        for name in models:
            model = TrainedModel(name, lines, stores, runtime, workspace)
            titles[name] = model.title
            arms[name] = _arms(model, model.title, [one for one in inputs if one not in PARTS], report.resamples)

    tested = sorted({row for fold in lines.folds for row in lines.rows(fold.test)})
    delivery = Delivery(
        title=f"{dataset.task} on {dataset.name}",
        task=dataset.task,
        lines=len(tested),
        alone=int(np.sum(np.bincount(lines.strata)[lines.strata[tested]] == 1)),
        unnamed=sum(not lines.samples[row].speaker for row in tested),
        matched_pairs=matched_pairs(lines.unanswered)[0],
        features=aligned.fingerprint,
        caveats=caveats + left_out,
        systems={name: _findings(titles[name], own) for name, own in arms.items()},
        giveaways=[found for modality, block in streams.items() for found in giveaways(modality, block, lines.samples)],
        effects=class_effects(measures, lines, _question_titles(lines)),
    )
    return Analysis(delivery, lines, measures, arms)
