"""Word times from the aligner, and frame features from the speech encoder. The pictures need the times too."""

from pipeline.config.params import Params
from pipeline.extraction.extractor import usable_clips
from pipeline.extraction.language_fit import language_warnings
from pipeline.extraction.settings import Audio
from pipeline.extraction.speech import extract_speech, transcript_words, warn_of_even_words
from pipeline.extraction.spoken_forms import as_spoken
from pipeline.extraction.stage_log import StageLog
from pipeline.messages.errors import warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import StageInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import write_words
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("audio", "runtime")


def run(params: Params, workspace: Workspace) -> StageInfo:
    audio = params[Audio]
    samples, dataset = read_manifest(workspace.features)
    clips = usable_clips(as_spoken(samples), dataset, workspace.raw)
    if clips and workspace.is_project:
        for message in language_warnings(samples, audio.models, workspace.root):
            warn(message)
    log = StageLog({"audio": audio.model_dump()})
    timings = {}
    with writing_store(workspace.features / "audio") as store:
        for speech in extract_speech(clips, audio, params[Runtime], workspace, dataset.decodes("audio"), log):
            store.add(speech.key, speech.arrays)
            timings[speech.key] = speech.words
        store.meta = log.info.as_stored()
    log.share("audio", workspace, params[Runtime])
    warn_of_even_words(timings)
    write_words(workspace.features, transcript_words(samples, timings, dataset.released))
    return log.info


if __name__ == "__main__":
    launch(run, SECTIONS, "audio")
