"""A language model on an OpenAI-compatible server. It gives an answer, and no probabilities."""

import base64
import io
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import openai
from PIL import Image
from pydantic import BaseModel
from scipy.io import wavfile

from pipeline.cache.entries import Cache
from pipeline.evaluation.baselines.baseline_params import KEY_VARIABLE, Baselines
from pipeline.evaluation.baselines.language.prompting import Question, Reply, Turn, read_choice, sounds_refused
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.probing import probe
from pipeline.media.sound import read_sound
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.files import digest
from pipeline.storage.workspace import Workspace

# A line's sound and frames, as parts of a chat message.

FRAMES = 4  # evenly spread over the clip
FRAME_SIDE_PX = 512

Part = dict[str, Any]  # of a message, in the server's format


def _sound(path: Path, span: Sequence[float] | None) -> list[Part]:
    wave = read_sound(path, span).wave
    if not len(wave):
        return []
    file = io.BytesIO()
    wavfile.write(file, SAMPLE_RATE, (wave.clip(-1, 1) * 32767).astype(np.int16))
    data = base64.b64encode(file.getvalue()).decode()
    return [{"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}]


def _frames(path: Path, span: Sequence[float] | None) -> list[Part]:
    length_s = span[1] - span[0] if span else probe(path)
    parts: list[Part] = []
    for _, picture in list(sample_frames(path, FRAMES / length_s, span))[:FRAMES]:
        image = Image.fromarray(to_rgb(picture))
        image.thumbnail((FRAME_SIDE_PX, FRAME_SIDE_PX))
        file = io.BytesIO()
        image.save(file, "JPEG", quality=85)
        data = base64.b64encode(file.getvalue()).decode()
        parts.append({"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}})
    return parts


def attachments(sample: Sample, folder: Path, modalities: Sequence[str]) -> dict[str, list[Part]]:
    """For each modality; nothing where the sample's clip is absent, broken, or lacks that track."""
    found: dict[str, list[Part]] = {modality: [] for modality in modalities}
    if not (sample.clip and sample.clip_sha256):
        return found
    for modality in modalities:
        read = _sound if modality == "audio" else _frames
        try:
            found[modality] = read(folder / sample.clip, sample.clip_span)
        except ClipError:
            continue
    return found


RETRIES = 6  # the client waits longer each time, or as long as the server asks
TIMEOUT_S = 300
FILTERED = ("content_filter", "content_policy_violation")
KEPT = "The answers so far are kept."


class _Response(BaseModel):
    """As it is cached. It is read anew on each run, so that a better reading costs no request."""

    text: str
    refused: bool
    without_media: bool


class ServedModel:
    def __init__(self, section: Baselines, dataset: Dataset, workspace: Workspace) -> None:
        self._section = section
        self._dataset = dataset
        self._raw: Path = workspace.raw
        self._cache = Cache.of(workspace, "answers")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise DeadpanError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        options = {
            "model": section.language_model,
            "temperature": section.temperature,
            "max_tokens": section.max_tokens,
        }
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}

    def _without_key(self, text: str) -> str:
        """Some servers quote the key. A placeholder as short as "no" is not a key, and may be the answer."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _cache_key(self, question: Question) -> str:
        """No version of the code is in it, since the answers may have been paid for."""
        send = sorted(set(self._section.send))

        def media(turn: Turn) -> list[object]:
            return [send, turn.sample.clip_sha256, turn.sample.clip_span, FRAMES, FRAME_SIDE_PX] if send else []

        turns = [(turn.text, turn.answer, media(turn)) for turn in question.turns]
        return digest(str(self._section.server).rstrip("/"), self._options, turns)

    def _messages(self, question: Question) -> tuple[list[Any], bool]:
        """And whether the sample that is asked about lacks something that was to be sent."""
        messages: list[Any] = []
        media = {}
        for turn in question.turns:
            folder = self._dataset.folder_of(turn.sample, self._raw)
            media = attachments(turn.sample, folder, sorted(set(self._section.send)))
            parts = [part for of_modality in media.values() for part in of_modality]
            content = [*parts, {"type": "text", "text": turn.text}] if parts else turn.text
            messages.append({"role": "user", "content": content})
            if turn.answer is not None:
                messages.append({"role": "assistant", "content": turn.answer})
        return messages, not all(media.values())

    def _failure(self, error: Exception, question: Question) -> DeadpanError:
        remedy = "Check that it is running, and that baselines.server is its address, which usually ends in /v1."
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            remedy = f"Put a key that it accepts in the environment variable {KEY_VARIABLE}."
        elif isinstance(error, openai.RateLimitError):
            remedy = "Check your quota, or lower baselines.requests_at_once, and run again."
        elif isinstance(error, openai.NotFoundError):
            remedy = "Check baselines.language_model, and baselines.server, which usually ends in /v1."
        elif isinstance(error, openai.InternalServerError):
            remedy = "Look at its log, or run again later."
        elif isinstance(error, openai.APIStatusError):
            remedy = "Check that the model takes what baselines.send, examples, temperature and max_tokens ask for."
        cause = " ".join(self._without_key(str(error)).split())[:300]
        sample = question.turns[-1].sample.id
        return DeadpanError(f"{self._section.server} gave no answer for the sample {sample} ({cause}). {remedy} {KEPT}")

    def _request(self, client: openai.OpenAI, question: Question) -> _Response:
        messages, without_media = self._messages(question)
        try:
            completion = client.chat.completions.create(messages=messages, **self._options)
        except (openai.OpenAIError, ValueError) as error:
            if getattr(error, "code", None) in FILTERED:
                return _Response(text="", refused=True, without_media=without_media)
            raise self._failure(error, question) from None
        try:
            choice = completion.choices[0]
            text = self._without_key(choice.message.content or choice.message.refusal or "")
        except (AttributeError, IndexError, TypeError):
            raise self._failure(ValueError(f"it sent no chat completion, but {completion}"), question) from None
        refused = bool(choice.message.refusal) or choice.finish_reason == "content_filter"
        return _Response(text=text, refused=refused, without_media=without_media)

    def _reply(self, key: str, question: Question) -> Reply:
        response = _Response.model_validate(self._cache.get(key)[1])
        choice = None if response.refused else read_choice(response.text, question.answers)
        refused = response.refused or (choice is None and sounds_refused(response.text))
        return Reply(choice, response.text, refused=refused, without_media=response.without_media)

    def replies(self, questions: list[Question]) -> Iterator[Reply]:
        """The first new question goes alone, so that a wrong key or name costs one request."""
        keys = [self._cache_key(question) for question in questions]
        new = {key: question for key, question in zip(keys, questions, strict=True) if not self._cache.holds(key)}
        if new:
            what = " and ".join(["text", *self._section.send])
            print(f"Sending {len(new):,} questions, with {what}, to {self._section.server}.", file=sys.stderr)
        client = openai.OpenAI(
            base_url=self._section.server, api_key=self._key or "none", max_retries=RETRIES, timeout=TIMEOUT_S
        )

        def ask(key: str) -> None:
            self._cache.put(key, {}, self._request(client, new[key]).model_dump())

        pool = ThreadPoolExecutor(self._section.requests_at_once)
        try:
            for key in list(new)[:1]:
                ask(key)
            pending = {key: pool.submit(ask, key) for key in list(new)[1:]}
            for key, question in zip(keys, questions, strict=True):
                if key in pending:
                    pending[key].result()
                yield self._reply(key, question)
        finally:
            pool.shutdown(cancel_futures=True)
            client.close()
