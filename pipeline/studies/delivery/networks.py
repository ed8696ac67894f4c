"""A trained model's answers when some of a test line's inputs are left out, or come from another line."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from pipeline.cache.entries import Cache
from pipeline.evaluation.delivery.gains import Lines, donors
from pipeline.evaluation.predictions import Predictions
from pipeline.inference.ensemble import BATCH_SIZE, project_ensemble
from pipeline.provenance.code import code_of
from pipeline.runtime.devices import choose
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import digest
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.training.loader import has_contexts, read_without_context

MODEL_SWAPS = 10
CONTEXT = "context"

Streams = tuple[str, Store]  # a modality, and the aligned store that has its streams


def with_streams_of(own: Arrays, donor: Arrays, modality: str, context_too: bool) -> Arrays:
    """Gives a line another's sound or pictures. The donor's rows are stretched over the line's subwords."""
    views = ("utterance.", "context.") if context_too else ("utterance.",)
    name = f"tokens.{modality}"
    values = own[name].astype(np.float32)
    mask = own[f"{name}.mask"].copy()
    for segment in (0, 1) if context_too else (1,):
        theirs = donor[name][(donor[f"{name}.index"] == segment) & donor[f"{name}.mask"]]
        inside = own[f"{name}.index"] == segment
        places = np.flatnonzero(inside & mask if mask[inside].any() else inside)
        mask[places] = len(theirs) > 0
        values[places] = theirs[np.arange(len(places)) * len(theirs) // max(len(places), 1)] if len(theirs) else 0
    whole = {stream: rows for stream, rows in donor.items() if stream.startswith(views)}
    return own | whole | {name: values, f"{name}.mask": mask}


class TrainedModel:
    """A `System` that is not trained again. A fold's seeds answer together, and its answers are cached."""

    def __init__(
        self, name: str, lines: Lines, inputs: Mapping[str, Streams], runtime: Runtime, workspace: Workspace
    ) -> None:
        device, _ = choose(runtime)
        self.lines = lines
        self.inputs = inputs
        self.aligned = Store(workspace.features / "aligned")
        self.cache = Cache.of(workspace, "delivery")
        self.ensembles = [project_ensemble(workspace, name, fold, device) for fold in range(len(lines.folds))]
        self.title = self.ensembles[0].info.title
        weights = [file_sha256(path) for ensemble in self.ensembles for path in ensemble.paths]
        held_out = [[line.id for line in fold.test + fold.valid] for fold in lines.folds]
        code = code_of(f"{__name__}.TrainedModel").version
        self.key = digest(code, weights, self.aligned.fingerprint, held_out, lines.strata.tolist(), device.type)

    def _read(self, id_: str, donor_id: str, given: Sequence[str], swapped: Sequence[str]) -> Arrays:
        repeats_line = self.lines.dataset.pseudo_context
        drops_context = CONTEXT not in given and has_contexts(self.aligned) and not repeats_line

        def read(store: Store, of: str, modality: str = "") -> Arrays:
            names = [name for name in store.shapes if not name.startswith("alone") and modality in name]
            if not drops_context:
                return store.read(of, names)
            arrays = read_without_context(store, of, list({*names, "speakers"}))
            return {name: arrays[name] for name in names}

        arrays = read(self.aligned, id_)
        hidden = {"audio", "video"}
        for name in (name for name in given if name != CONTEXT):
            modality, store = self.inputs[name]
            hidden.remove(modality)
            arrays |= read(store, id_, modality)
            if name in swapped:
                arrays = with_streams_of(arrays, read(store, donor_id, modality), modality, repeats_line)
        masks = tuple(f".{modality}.mask" for modality in hidden)
        return {name: np.zeros_like(rows) if name.endswith(masks) else rows for name, rows in arrays.items()}

    def _answers(self, number: int, given: Sequence[str], swapped: Sequence[str], draw: int) -> np.ndarray:
        """Answers a fold's test lines. Donors are held out too, since a network remembers its training lines."""
        fold = self.lines.folds[number]
        held_out = fold.test + fold.valid
        chosen = donors(self.lines.strata[self.lines.rows(held_out)], draw)
        pairs = [(line.id, held_out[donor].id) for line, donor in zip(fold.test, chosen, strict=False)]
        batches = (pairs[start : start + BATCH_SIZE] for start in range(0, len(pairs), BATCH_SIZE))
        answers = (self.ensembles[number]([self._read(*pair, given, swapped) for pair in batch]) for batch in batches)
        return np.array(list(chain.from_iterable(batch.tolist() for batch in answers)))

    def _scores(self, number: int, given: Sequence[str], swapped: Sequence[str], draw: int) -> np.ndarray:
        if not self.lines.folds[number].test:
            return np.zeros(0)
        stores = [self.inputs[name][1].fingerprint for name in given if name != CONTEXT]
        key = digest(self.key, number, list(given), list(swapped), draw, stores)
        if not self.cache.holds(key):
            self.cache.put(key, {"answers": self._answers(number, given, swapped, draw)}, {})
        answers = self.cache.get(key)[0]["answers"]
        return self.lines.of_questions(answers) if self.lines.dataset.classes else 0.5 + np.arctan(answers) / np.pi

    def __call__(self, given: Sequence[str], swapped: Sequence[str]) -> Predictions:
        draws = range(MODEL_SWAPS if swapped else 1)
        folds = range(len(self.ensembles))
        return self.lines.predictions([[self._scores(fold, given, swapped, draw) for fold in folds] for draw in draws])
