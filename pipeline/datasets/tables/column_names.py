"""The headers that people give to each role."""

from functools import cache
from itertools import product
from typing import get_args

from pipeline.datasets import cells
from pipeline.datasets.read_options import Role
from pipeline.schema.sample import column_name

ROLES: tuple[str, ...] = get_args(Role)
TIME_ROLES = ("start", "end", "duration")
OTHER_TASKS = (*cells.BINARY_TASKS, *cells.SENTIMENT_TASKS, *cells.EMOTION_TASKS, "emotion")
SYNONYMS = {"text": "utterance", "clip": "video", "context_speakers": "context_speaker"}
# These count only if no column has the role's own name or its synonym, and if their content fits.
LIKELY = {
    "id": "sample_id uid utterance_id utt_id uttr_id",
    "text": "sentence transcript transcription line tweet headline comment response content raw_text tweet_text "
    "target_utterance target_sentence target_text utterance_text message",
    "label": "class classes target gold choice",
    "clip": "audio file file_name path file_path wav media video_path audio_path audio_filepath video_filepath "
    "audio_url video_url recording recording_id video_id audio_id file_id",
    "speaker": "speaker_id speaker_name character target_speaker participant",
    "show": "tv_show tv_series show_name",
    "split": "mode set subset partition part fold",
    "fold": "kfold k_fold cv_fold fold_id fold_index fold_number test_fold",
    "dialogue": "dialogue_id dialog_id dia_id conversation_id conv_id scene_id dialog conversation scene",
    "turn": "utterance_id utt_id uttr_id turn_id turn_index turn_idx utterance_index utterance_idx",
    "context": "context_utterance context_sentence context_turn context_text previous_utterance history "
    "dialogue_history parent_comment",
    "rater": "rater_id rater_name annotator annotator_id annotator_name worker worker_id coder coder_id judge judge_id "
    "labeler labeler_id labeller labeller_id evaluator evaluator_id listener listener_id",
    "sentiment": "polarity",
    "sarcasm": "sarcastic is_sarcastic",
    "humor": "humour humorous funny is_humour is_funny",
}
ENDINGS = {"text": ("_text",), "clip": ("_file", "_path", "name")}  # as in tweet_text or Audio_Filename

_TIME_WORDS = {
    "start": "start begin onset tmin xmin time_start",
    "end": "end stop offset tmax xmax time_end",
    "duration": "duration dur",
}
_SECONDS = ("", "_s", "_sec", "_secs", "_second", "_seconds", "_in_seconds", "_ss_msec", "_hh_mm_ss_ms")
_MILLISECONDS = ("_ms", "_msec", "_millis", "_milliseconds")
_FRAMES = ("_frame", "_frames")


def _with_units(role: str, units: tuple[str, ...]) -> list[str]:
    return ["".join(parts) for parts in product(_TIME_WORDS[role].split(), ("", "_time", "_timestamp"), units)]


def _also_joined(names: list[str]) -> frozenset[str]:
    return frozenset([*names, *(name.replace("_", "") for name in names)])


IN_MILLISECONDS = _also_joined([name for role in TIME_ROLES for name in _with_units(role, _MILLISECONDS)])


@cache
def likely_names(role: str) -> frozenset[str]:
    """Returns the usual names for a role or a task, each also in the plural and without its underscores."""
    if role in TIME_ROLES:
        return _also_joined(_with_units(role, (*_SECONDS, *_MILLISECONDS, *_FRAMES)))
    names = LIKELY.get(role, "").split()
    if role not in ROLES:
        names += [f"is_{role}", f"{role}_label"]
    return _also_joined([*names, *(f"{name}s" for name in (*names, role, SYNONYMS.get(role, role)))])


def headers_in(setting: str) -> list[str]:
    """Splits the setting for a role, which is one header or several with commas between them."""
    return [column_name(header) for header in setting.split(",")]


def names_for(role: str, mapped: dict[str, str]) -> set[str]:
    if role in mapped:
        return {column_name(mapped[role]), *headers_in(mapped[role])}
    return {role, SYNONYMS.get(role, role), *likely_names(role)}


def label_names(task: str, mapped: dict[str, str]) -> set[str]:
    if "label" in mapped:
        return names_for("label", mapped)
    names = names_for("label", {}).union(*(names_for(name, {}) for name in (column_name(task), *OTHER_TASKS) if name))
    return names | cells.EMOTIONS if "emotion" in task else names


def known_names(task: str, mapped: dict[str, str]) -> set[str]:
    return label_names(task, mapped).union(*(names_for(role, mapped) for role in ROLES))


def is_of_elan(name: str) -> bool:
    """Whether a header is one of ELAN's, like `Begin Time - ss.msec`."""
    return name.startswith("begin_time_") and name.endswith(("msec", "ms"))
