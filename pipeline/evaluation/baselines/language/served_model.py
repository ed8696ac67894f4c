"""A language model on an OpenAI-compatible server. It gives an answer, and no probabilities."""

import base64
import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openai
from PIL import Image
from pydantic import BaseModel, Field, ValidationError
from scipy.io import wavfile

from pipeline.cache.entries import Cache
from pipeline.evaluation.baselines.baseline_params import KEY_VARIABLE, Baselines
from pipeline.evaluation.baselines.language.prompting import Question, Turn
from pipeline.evaluation.baselines.language.replies import Reply, only_answer, read_reply
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.probing import probe
from pipeline.media.sound import at_standard_level, read_sound
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.files import digest
from pipeline.storage.workspace import Workspace

FRAMES = 4  # evenly spread over the clip
FRAME_SIDE_PX = 512
RETRIES = 6  # the client waits longer each time, or as long as the server asks
QUOTA_PAUSES_S = (15, 30, 60)  # between rounds of retries under a rate limit; together they outlast a minute's quota
TIMEOUT_S = 300
FEWEST_MEDIA_TOKENS = 4  # a server that drops an attachment may still count a separator in its place
FILTERED = ("content_filter", "content_policy_violation")
KEPT = "The answers so far are kept."

Part = dict[str, Any]  # of a message, in the server's format


def _sound(path: Path, span: Sequence[float] | None) -> list[Part]:
    wave = read_sound(path, span).wave
    if not len(wave):
        return []
    file = io.BytesIO()
    wavfile.write(file, SAMPLE_RATE, (at_standard_level(wave).clip(-1, 1) * 32767).astype(np.int16))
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
    """Returns the message parts of each modality. It has none where the clip is absent, broken, or lacks the track."""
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


class _ContentPart(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        """The reply without the parts that hold the model's thinking."""
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type in ("text", "output_text"))
        return self.content or self.refusal or ""


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None


class _Completion(BaseModel):
    """The fields of a chat completion that are read. Servers leave out more of them than OpenAI's own types allow."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _Response(BaseModel):
    """A reply as it is cached. Its text is read anew on each run, so that a better reading costs no request."""

    text: str
    refused: bool
    without_media: bool
    cut_off: bool | None = None  # at `max_tokens`; None in an entry that does not say
    usage: _Usage = _Usage()


class ServedModel:
    def __init__(self, section: Baselines, dataset: Dataset, workspace: Workspace) -> None:
        self._section = section
        self._dataset = dataset
        self._raw: Path = workspace.raw
        self._cache = Cache.of(workspace, "answers")
        self._send: list[str] = sorted(set(section.send))
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise DeadpanError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        options = {
            "model": section.language_model,
            "temperature": section.temperature,
            "max_tokens": section.max_tokens,
        }
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self._renamed: dict[str, str] = {}  # the options that this server knows by another name
        self._stopped = threading.Event()
        self._client = openai.OpenAI(
            base_url=section.server, api_key=self._key or "none", max_retries=RETRIES, timeout=TIMEOUT_S
        )

    def _without_key(self, text: str) -> str:
        """Hides the key, which some servers quote. A placeholder as short as "no" is no key, and may be the answer."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _cache_key(self, question: Question) -> str:
        """Hashes what is sent. The code's version is left out, since the answers may have been paid for."""

        def media(turn: Turn) -> list[object]:
            clip = [turn.sample.clip_sha256, turn.sample.clip_span]
            return [self._send, *clip, FRAMES, FRAME_SIDE_PX] if self._send else []

        turns = [(turn.text, turn.answer, media(turn)) for turn in question.turns]
        return digest(str(self._section.server).rstrip("/"), self._options, turns)

    def _attachments(self, turn: Turn, modalities: Sequence[str]) -> dict[str, list[Part]]:
        return attachments(turn.sample, self._dataset.folder_of(turn.sample, self._raw), modalities)

    def _messages(self, question: Question, modalities: Sequence[str]) -> tuple[list[Any], bool]:
        """Returns the chat's messages, and whether the sample that is asked about lacks one of the modalities."""
        messages: list[Any] = []
        media = {}
        for turn in question.turns:
            media = self._attachments(turn, modalities)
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

    def _post(self, messages: list[Any]) -> str:
        """Returns the response's body. Waits out a rate limit, and renames `max_tokens` if the server asks for that."""
        pauses_s = list(QUOTA_PAUSES_S)
        while True:
            options = {self._renamed.get(name, name): value for name, value in self._options.items()}
            try:
                return self._client.chat.completions.with_raw_response.create(messages=messages, **options).text
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota" or not pauses_s or self._stopped.wait(pauses_s.pop(0)):
                    raise
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                is_about_the_name = error.param == "max_tokens" or "max_completion_tokens" in str(error)
                if "max_tokens" not in options or not is_about_the_name:
                    raise
                self._renamed["max_tokens"] = "max_completion_tokens"

    def _request(self, question: Question, modalities: Sequence[str]) -> _Response:
        messages, without_media = self._messages(question, modalities)
        try:
            body = self._post(messages)
        except (openai.OpenAIError, ValueError) as error:
            if getattr(error, "code", None) in FILTERED:
                return _Response(text="", refused=True, without_media=without_media, cut_off=False)
            raise self._failure(error, question) from None
        try:
            completion = _Completion.model_validate_json(body)
        except ValidationError:
            raise self._failure(ValueError(f"it sent no chat completion, but {body}"), question) from None
        choice = completion.choices[0]
        message = choice.message or _Message()
        reason = (choice.finish_reason or "").lower()
        return _Response(
            text=self._without_key(message.text),
            refused=bool(message.refusal) or reason.startswith(FILTERED),
            without_media=without_media,
            cut_off=reason in ("length", "max_tokens"),
            usage=completion.usage or _Usage(),
        )

    def _cached(self, question: Question) -> _Response:
        return _Response.model_validate(self._cache.get(self._cache_key(question))[1])

    def _is_cached(self, question: Question) -> bool:
        """Whether a usable reply is stored. One that may have been cut off counts only if it is just an answer."""
        if not self._cache.holds(self._cache_key(question)):
            return False
        response = self._cached(question)
        return response.cut_off is not None or only_answer(response.text, question.answers) is not None

    def _ask(self, question: Question) -> None:
        self._cache.put(self._cache_key(question), {}, self._request(question, self._send).model_dump())

    def _reads(self, modality: str, questions: list[Question]) -> bool:
        """Whether the server's token counts show that it reads the modality. Raises if they show that it does not."""
        for question in questions:
            if not self._attachments(question.turns[-1], [modality])[modality]:
                continue
            response = self._request(question, self._send)
            tokens = response.usage.prompt_tokens
            if response.refused and not tokens:
                continue
            is_read = modality == "audio" and bool((response.usage.prompt_tokens_details or {}).get("audio_tokens"))
            if tokens and not is_read:
                without = self._request(question, [other for other in self._send if other != modality])
                is_read = bool(without.usage.prompt_tokens)
                if is_read and tokens - (without.usage.prompt_tokens or 0) < FEWEST_MEDIA_TOKENS:
                    raise DeadpanError(
                        f"{self._section.server} drops the {modality} that it is sent: it counts {tokens} tokens for "
                        f"the sample {question.turns[-1].sample.id} with it, and {without.usage.prompt_tokens} without."
                        f" Use a model and a server that take {modality}, or remove it from baselines.send."
                    )
            self._cache.put(self._cache_key(question), {}, response.model_dump())
            return is_read
        return False

    def _modalities_read(self, questions: list[Question], new: list[Question]) -> tuple[str, ...]:
        """Returns the modalities that the server was shown to read. It is checked again with any `new` questions."""
        if not self._send:
            return ()
        key = digest(
            "modalities read", self._section.server, self._options, self._send, *map(self._cache_key, questions)
        )
        if new or not self._cache.holds(key):
            read = [modality for modality in self._send if self._reads(modality, [*new, *questions])]
            self._cache.put(key, {}, {"modalities": read})
        return tuple(self._cache.get(key)[1]["modalities"])

    def _unasked(self, questions: list[Question]) -> dict[str, Question]:
        return {self._cache_key(question): question for question in questions if not self._is_cached(question)}

    def replies(self, questions: list[Question]) -> Iterator[Reply]:
        """Yields the replies in order. The first new question goes alone, so a wrong key or name costs one request."""
        if new := self._unasked(questions):
            what = " and ".join(["text", *self._send])
            print(f"Sending {len(new):,} questions, with {what}, to {self._section.server}.", file=sys.stderr)
        pool = ThreadPoolExecutor(self._section.requests_at_once)
        try:
            modalities = self._modalities_read(questions, list(new.values()))
            new = self._unasked(list(new.values()))
            if new:
                self._ask(new.pop(next(iter(new))))
            pending = {key: pool.submit(self._ask, question) for key, question in new.items()}
            for question in questions:
                if request := pending.get(self._cache_key(question)):
                    request.result()
                response = self._cached(question)
                reply = read_reply(response.text, question.answers, response.refused, bool(response.cut_off))
                yield replace(reply, without_media=response.without_media, modalities=modalities)
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)
            self._client.close()
