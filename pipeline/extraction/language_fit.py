"""Whether the encoders know the samples' language. What a model knows is read from the `language` of its card."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from pipeline.encoders.weights.families import needs_no_weights
from pipeline.encoders.weights.resolving import local_path
from pipeline.schema.languages import ENGLISH, language_code, language_name, sample_languages
from pipeline.schema.sample import Sample

ANY_LANGUAGE = "multilingual"
CARD = "README.md"
# By the start of a param's name: what a wrong language does, and what to name instead.
REMEDIES = {
    "text.": "so the models learn little from the words. Set it to a model like FacebookAI/xlm-roberta-base",
    "audio.aligner": "so the words' times are rough, and many transcripts will be flagged. Set it to a CTC model of "
    "that language",
    "audio.": "so its features fit the speech less well. Set it to a model like openai/whisper-base",
}


def _card(reference: str, root: Path) -> Path:
    import huggingface_hub as hub

    if folder := local_path(reference, root):
        return folder / CARD
    name, _, revision = reference.partition("@")
    try:
        return Path(hub.hf_hub_download(name, CARD, revision=revision or None, local_files_only=True))
    except hub.errors.LocalEntryNotFoundError:
        return Path(hub.hf_hub_download(name, CARD, revision=revision or None))


@cache
def stated_languages(reference: str, root: Path) -> frozenset[str]:
    """Returns the languages that a model's card names, or none if it has no card or the hub cannot be reached."""
    from huggingface_hub import metadata_load

    with suppress(Exception):  # the hub's client and the YAML parser raise many kinds
        stated = (metadata_load(_card(reference, root)) or {})["language"]
        names = stated if isinstance(stated, list) else [stated]
        names = ["no" if name is False else str(name) for name in names]  # YAML reads Norwegian's code as false
        return frozenset(language_code(name) or name for name in names)
    return frozenset()


def _misfits(language: str, encoders: Mapping[str, str], root: Path) -> dict[str, str]:
    """Returns by param what speaks against its encoder for a language. English is never looked up."""
    found = {}
    for param, reference in encoders.items() if language != ENGLISH else ():
        if not param.startswith(tuple(REMEDIES)) or needs_no_weights(reference):
            continue
        known = stated_languages(reference, root)
        if not known:
            found[param] = f"{param} is {reference}, which has no model card that names its languages"
        elif language not in known and known != {ANY_LANGUAGE}:
            scope = f"only {language_name(*known)}" if len(known) == 1 else f"no {language_name(language)}"
            found[param] = f"{param} is {reference}, which knows {scope}"
    return found


def language_warnings(samples: Sequence[Sample], encoders: Mapping[str, str], root: Path) -> list[str]:
    """Returns the warnings for a dataset. `encoders` are hub names or paths, by their params."""
    warnings = []
    for language, count in Counter(sample_languages(samples).values()).most_common():
        share = f"{count} of the {len(samples)} samples are in {language_name(language)}"
        for param, misfit in _misfits(language, encoders, root).items():
            remedy = next(text for start, text in REMEDIES.items() if param.startswith(start))
            if stated_languages(encoders[param], root):
                warnings.append(f"{share}. {misfit}, {remedy}.")
            else:
                warnings.append(f"{share}. {misfit}. Check that it knows {language_name(language)}.")
    return warnings


def line_warnings(samples: Sequence[Sample], encoders: Mapping[str, str], root: Path) -> dict[str, list[str]]:
    """Returns by id the warnings for new lines that trained models are asked about."""
    warnings = {}
    for id_, language in sample_languages(samples).items():
        if misfits := _misfits(language, encoders, root):
            causes = "; ".join(misfits.values())
            warnings[id_] = [f"The line is in {language_name(language)}, so do not rely on the answer: {causes}."]
    return warnings
