"""Read `raw/<data.name>` into the manifest. It runs on every `dvc repro`, so it is quick and its output byte-stable."""

from dataclasses import asdict

from pipeline.core.bad_clips import apply_policy, describe
from pipeline.core.errors import DeadpanError, listing, warn, without_traceback
from pipeline.core.files import digest
from pipeline.core.manifest import COLUMNS, Dataset, Label, Sample, write_manifest
from pipeline.core.params import Params
from pipeline.core.settings import Data
from pipeline.core.store import writing_store
from pipeline.core.workspace import Workspace
from pipeline.datasets import read_dataset
from pipeline.datasets.cells import BINARY_TASKS
from pipeline.datasets.clips import attach_hashes
from pipeline.datasets.download import fetch_mustard
from pipeline.datasets.published import published_figures
from pipeline.preflight import check_params

SECTIONS = ("data",)


def _classes(samples: list[Sample], data: Data) -> list[Label] | None:
    tasks = dict.fromkeys(task for sample in samples for task in sample.labels)
    if data.task not in tasks or data.task in COLUMNS:
        raise DeadpanError(
            f"data.task is {data.task}, and raw/{data.name} has labels for: {', '.join(tasks)}. "
            "Choose one, or add the file with these labels (docs/datasets.md)."
        )
    if unlabelled := [sample.id for sample in samples if data.task not in sample.labels]:
        raise DeadpanError(f"raw/{data.name} has no {data.task} label for {', '.join(unlabelled[:20])}. Add them.")
    labels = {sample.labels[data.task] for sample in samples}
    if data.task in BINARY_TASKS:
        return [0, 1]
    if len(labels) < 2:
        raise DeadpanError(f"every sample of raw/{data.name} has the same {data.task} label. Add other samples.")
    return None if any(isinstance(label, float) for label in labels) else sorted(labels)


def run(params: Params, workspace: Workspace) -> None:
    data = params[Data]
    folder, needs_clips = workspace.raw / data.name, data.modalities != ["text"]
    if data.name == "mustard" and data.format in ("auto", "mustard"):
        fetch_mustard(folder, needs_clips, workspace.cache_folder / "downloads" / "mustard")
    corpus, format_ = read_dataset(folder, data.format, data.task)
    samples = corpus.samples
    dataset = Dataset(
        name=data.name,
        format=format_,
        task=data.task,
        classes=_classes(samples, data),
        modalities=list(data.modalities),
        on_bad_clip=data.on_bad_clip,
        protocol=corpus.protocol,
        synthetic=corpus.synthetic,
        released=bool(corpus.released),
        pseudo_context=not any(sample.context for sample in samples),
        notes=corpus.notes,
        published=[] if corpus.synthetic else published_figures(corpus.benchmark, data.task),
        fingerprint=digest([{k: v for k, v in asdict(s).items() if "clip" not in k} for s in samples])[:16],
    )
    for note in corpus.notes:
        warn(note)
    if dataset.decodes("audio", "video"):
        dataset.bad_clips = attach_hashes(folder, samples, workspace.cache_folder / "clips")
        samples = apply_policy(samples, dataset, dataset.bad_clips)
        dataset.media_fingerprint = digest([(s.clip_sha256, s.context_clip_sha256) for s in samples])[:16]
        if bad := dataset.bad_clips:
            warn(listing(f"{len(bad)} unusable clips (data.on_bad_clip: {data.on_bad_clip}):", describe(bad, 3)))
    if dataset.pseudo_context:
        for sample in samples:
            sample.repeat_as_context()
    with writing_store(workspace.features / "released") as store:
        for id_, features in corpus.released.items() if needs_clips else ():
            store.add(id_, features)
    if dataset.released and needs_clips:
        dataset.media_fingerprint = store.fingerprint[:16]
    write_manifest(workspace.features, samples, dataset)


if __name__ == "__main__":
    with without_traceback():
        everything = Params.load()
        check_params(everything)
        run(everything.only(SECTIONS), Workspace.current())
