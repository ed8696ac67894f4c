"""A dataset, or clips of it, that this machine lacks: the stored manifest takes their place."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pipeline.datasets.data_params import Data
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import BadClip, Dataset
from pipeline.schema.sample import Cut, Sample
from pipeline.storage.files import digest, read_json, write_text
from pipeline.storage.manifest import Origin, read_manifest, read_origin
from pipeline.storage.workspace import Workspace

OF_THE_CLIP = ("clip", "clip_sha256", "clip_format", "clip_s")
OF_THE_CONTEXT = ("context_clip", "context_clip_sha256", "context_clip_format")


def origin_of(data: Data, dataset: Dataset, benchmark: str) -> Origin:
    settings = data.model_dump(exclude={"task", "modalities", "also_train_weight"})
    origin = Origin(settings=settings, benchmark=benchmark, asked=list(data.modalities), found=dataset.modalities)
    if data.also_train:
        origin["task"] = data.task
    return origin


def _without_unset(setting: object) -> object:
    """Drops a setting's empty entries, since the roles that `data.columns` lists differ between releases."""
    return {name: value for name, value in setting.items() if value} if isinstance(setting, dict) else setting


def _clips(sample: Sample) -> set[str]:
    """Returns the paths of a sample's usable clips."""
    cuts = [(sample.clip, sample.clip_format), (sample.context_clip, sample.context_clip_format)]
    return {clip for clip, known in [*cuts, *((cut.clip, cut.sha256) for cut in sample.turn_clips)] if clip and known}


@dataclass
class PreviousManifest:
    """What the last run, or `dvc pull`, left of this dataset."""

    data: Data
    workspace: Workspace
    in_use: bool = False  # whether it has taken the place of anything

    @property
    def folder(self) -> Path:
        return self.workspace.raw / self.data.name

    @cached_property
    def exists(self) -> bool:
        features = self.workspace.stored_features
        try:
            name = read_json(features / "dataset.json")["name"]
        except DeadpanError:
            return False
        return name == self.data.name and (features / "samples.parquet").exists()

    @property
    def replaces_the_folder(self) -> bool:
        """An empty folder is a disk that is not mounted, but for MUStARD's, which is downloaded."""
        empty = self.folder.is_dir() and self.data.name != "mustard" and not any(self.folder.iterdir())
        return (empty or not self.folder.exists()) and self.exists

    def refusal(self, change: str) -> DeadpanError:
        remedy = "create that folder to have it downloaded" if self.data.name == "mustard" else "put the data there"
        return DeadpanError(
            f"{change}, and that needs files that raw/{self.data.name} lacks. Undo the change, or {remedy}. "
            "The stored features are untouched."
        )

    def read(self) -> tuple[list[Sample], Dataset, Origin]:
        """Reads the stored samples and their origin, with the task and the modalities of today's params."""
        data = self.data
        samples, dataset = read_manifest(self.workspace.stored_features)
        today = origin_of(data, dataset, "")
        origin = read_origin(self.workspace.stored_features) or today | {"asked": dataset.modalities}
        for name, value in today["settings"].items():
            before = origin["settings"].get(name, value)
            if _without_unset(value) != _without_unset(before):
                raise self.refusal(f"data.{name} is {value}, where the stored features have {before}")
        modalities: list[str] = [m for m in data.modalities if m in origin["found"]]
        if not modalities or not set(data.modalities) <= set(origin["asked"]):
            raise self.refusal(f"data.modalities asks for more than the stored {', '.join(origin['found'])}")
        warn(f"raw/{data.name} is not here, so its stored manifest and features are used")
        self.in_use = True
        given = {m: setting for m, setting in data.given.items() if m in modalities}
        dataset.also_train_weight = data.also_train_weight
        return samples, replace(dataset, task=data.task, modalities=modalities, given=given), origin

    def _deleted(self, present: set[str]) -> set[str]:
        """Returns the clips that this checkout had and lost. If all are gone they were moved, and none is deleted."""
        path = self.workspace.cache_folder / "clips" / f"{digest(self.data.name)}.seen.json"
        seen = set(json.loads(path.read_bytes())) if path.exists() else set()
        now = seen | present if seen & present else present
        if now != seen:
            write_text(path, json.dumps(sorted(now)))
        return now - present

    def _is_here(self, clip: str | None) -> bool:
        return os.path.isfile(self.folder / (clip or ""))  # noqa: PTH113 (a name may be too long)

    def _restore(self, sample: Sample, old: Sample, deleted: set[str]) -> Iterator[str]:
        """Yields the parts that have become usable."""

        def is_away(new: Cut, was: Cut) -> bool:
            """Says whether a stored clip is merely absent. A reader can only guess an absent file's name."""
            if not was.clip or was.clip in deleted or self._is_here(was.clip) or self._is_here(new.clip):
                return False
            return new.span == was.span and (not new.clip or Path(new.clip).stem == Path(was.clip).stem)

        if is_away(Cut(sample.clip, sample.clip_span), Cut(old.clip, old.clip_span)):
            vars(sample).update({name: getattr(old, name) for name in OF_THE_CLIP})
            if old.clip_format:
                yield "both" if sample.shared_clip else "utterance"
        context = Cut(sample.context_clip, sample.context_clip_span)
        if sample.context and is_away(context, Cut(old.context_clip, old.context_clip_span)):
            vars(sample).update({name: getattr(old, name) for name in OF_THE_CONTEXT})
            if old.context_clip_format:
                yield "context"
        for back, was in enumerate(old.turn_clips[::-1][: len(sample.turn_clips)], 1):
            if is_away(sample.turn_clips[-back], was):
                sample.turn_clips[-back] = was
                if was.sha256:
                    yield f"turn {len(sample.context) - back}"

    def restore_missing_clips(self, samples: list[Sample], bad: list[BadClip]) -> list[BadClip]:
        """Gives absent clips the hashes and formats that they had. Returns those that stay bad."""
        present = {clip for sample in samples for clip in _clips(sample)}
        deleted = self._deleted(present)
        if not bad or not self.exists:
            return bad
        try:
            stored, dataset = read_manifest(self.workspace.stored_features)
        except DeadpanError:
            return bad
        old = {sample.id: sample for sample in stored}
        if not any(_clips(sample) - deleted - present for sample in stored):
            return bad
        restored = {
            (sample.id, part)
            for sample in samples
            if sample.id in old
            for part in self._restore(sample, old[sample.id], deleted)
        }
        if not restored:
            return bad
        self.in_use = True
        warn(f"{len(restored)} clips of raw/{self.data.name} are not here, so their stored features are used")
        known = {(clip["id"], clip["part"]): clip for clip in dataset.bad_clips if not self._is_here(clip["clip"])}
        return [
            clip if self._is_here(clip["clip"]) else known.get(key, clip)
            for clip in bad
            if (key := (clip["id"], clip["part"])) not in restored
        ]
