"""Transcripts from Whisper, in the language that is spoken, for clips that come without one.

Whisper always reads 30 seconds, so most of its work on a short clip goes into the silence after it. With that silence
simply cut off, it repeats itself. So one frame of the silence stands for several, and attention weighs it as that many:
the proportional attention of "Token Merging: Your ViT But Faster".

B clips, T frames of 20 ms, D the model's width, V its vocabulary.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoProcessor, DynamicCache, EncoderDecoderCache, WhisperForConditionalGeneration

from pipeline.encoders.weights.pretrained import load_model, load_pretrained
from pipeline.encoders.weights.resolving import resolve
from pipeline.media.decoding import SAMPLE_RATE, Span
from pipeline.media.sound import Sound, at_standard_level, read_sound
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.messages.progress import progress
from pipeline.schema.languages import ENGLISH, language_code, language_name
from pipeline.subtitles.formats import Cue

FRAMES_PER_S = 50
MARGIN_FRAMES = 25  # of silence that are kept whole after the clip
MERGED_FRAMES = 12  # of silence that one frame stands for; at 32, one text in five ends after its first word
MOST_TOKENS_PER_S = 15  # more than anyone says: the model is repeating itself
WINDOW_S = 30  # that Whisper hears at once
EDGE_S = 2  # a line that ends this near the end of a window may go on after it
SORTED_CLIPS = 64  # are read at a time, and batched by their lengths
BATCH_CLIPS = 16
BATCH_S = 160  # of padded sound
SURE = 0.8  # a clip whose language is less likely than this takes that of the clips around it
ENGLISH_VOTE = 0.3  # before any clip is heard
LANGUAGE_PROBES = 5  # stretches of a long file that its language is told from
PROBE_S = 10
FEWEST_TOKENS_PER_S = 1.5  # a sparser text that does not end like a sentence may have been broken off


def _encode(model: Any, extractor: Any, wave: np.ndarray) -> tuple[Tensor, Tensor]:
    """Returns the encoder's states (T D), and the logarithm of how many frames each stands for (T)."""
    encoder = model.get_encoder()
    total = encoder.max_source_positions
    whole = min(total, math.ceil(len(wave) / SAMPLE_RATE * FRAMES_PER_S) + MARGIN_FRAMES)
    samples = whole * SAMPLE_RATE // FRAMES_PER_S
    mel = extractor(wave, sampling_rate=SAMPLE_RATE, max_length=samples, return_tensors="pt").input_features
    x = F.gelu(encoder.conv1(mel.to(model.device)))
    x = F.gelu(encoder.conv2(x))[0].T
    starts = torch.arange(whole, total, MERGED_FRAMES, device=x.device)
    counts = (total - starts).clamp(max=MERGED_FRAMES)
    silence = x[whole - 2].expand(len(starts), -1)  # the last frame has seen the edge of the convolution
    positions = encoder.embed_positions.weight
    x = torch.cat([x + positions[:whole], silence + positions[starts + counts // 2]])[None]
    weights = F.pad(counts.log(), (whole, 0))
    for layer in encoder.layers:
        x = layer(x, weights[None, None, None])
    return encoder.layer_norm(x)[0], weights


class ClipBatch:
    """Encoded clips, and the decoder's state in each."""

    def __init__(self, model: Any, extractor: Any, waves: Sequence[np.ndarray]) -> None:
        states, weights = zip(*(_encode(model, extractor, wave) for wave in waves), strict=True)
        self.model = model
        self.config = model.generation_config
        self.end = model.config.eos_token_id  # the special tokens follow it
        self.states = pad_sequence(list(states), batch_first=True)  # B T D
        self.weights = pad_sequence(list(weights), batch_first=True, padding_value=-math.inf)[:, None, None]
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self.position = 0
        most = model.config.max_target_positions // 2
        self.limits = [min(most, math.ceil((len(wave) / SAMPLE_RATE + 1) * MOST_TOKENS_PER_S)) for wave in waves]

    def feed(self, tokens: Sequence[int]) -> Tensor:
        """Gives each clip its next token, and returns the decoder's states (B D)."""
        decoder = self.model.get_decoder()
        x = decoder.embed_tokens(torch.tensor(tokens, device=self.states.device))
        x = (x + decoder.embed_positions.weight[self.position])[:, None]
        for layer in decoder.layers:
            x = layer(x, None, self.states, self.weights, self.cache)
        self.position += 1
        return decoder.layer_norm(x[:, 0])

    def logits(self, tokens: Sequence[int]) -> Tensor:
        """Feeds each clip its next token, and returns the logits of the one after it (B V)."""
        return self.model.proj_out(self.feed(tokens))

    def _keep(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.states.device)
        self.states = self.states[index]
        self.weights = self.weights[index]
        self.cache.batch_select_indices(index)

    def words(self, last_of_prompt: int) -> list[list[int] | None]:
        """Decodes each clip greedily, once the rest of the prompt has been fed. A text that does not end is None."""
        finished: list[list[int] | None] = [None] * len(self.limits)
        running: dict[int, list[int]] = {clip: [] for clip in range(len(self.limits))}
        logits = self.logits([last_of_prompt] * len(running))
        logits[:, self.config.begin_suppress_tokens or []] = -math.inf
        while True:
            logits[:, self.config.suppress_tokens or []] = -math.inf
            chosen = logits[:, : self.end + 1].argmax(1).tolist()
            rows = []
            for row, (clip, tokens) in enumerate(list(running.items())):
                if chosen[row] == self.end:
                    finished[clip] = running.pop(clip)
                elif len(tokens) >= self.limits[clip]:
                    del running[clip]
                else:
                    tokens.append(chosen[row])
                    rows.append(row)
            if not rows:
                return finished
            if len(rows) < len(chosen):
                self._keep(rows)
            logits = self.logits([chosen[row] for row in rows])


@dataclass(frozen=True)
class Transcript:
    text: str = ""  # empty where nothing is heard
    language: str = ""


@lru_cache(maxsize=1)
def _load(name: str, root: Path, device: torch.device) -> tuple[Any, Any]:
    weights = resolve(name, root, "--whisper")
    if weights.kind != "whisper":
        raise DeadpanError(f"--whisper is {name}, which is no Whisper model. Name one like openai/whisper-small.")
    return load_pretrained(AutoProcessor, weights), load_model(WhisperForConditionalGeneration, weights).to(device)


def clip_sound(clip: Path, span: Span | None) -> Sound:
    """Reads the sound at the standard level, so that a transcript does not depend on the file's gain."""
    try:
        sound = read_sound(clip, span)
    except ClipError as error:
        raise DeadpanError(f"{clip}: {error}. Use another file.") from error
    return replace(sound, wave=at_standard_level(sound.wave))


def _is_silent(wave: np.ndarray) -> bool:
    return not wave.any()


def _batches(waves: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """Yields batches of the positions of audible waves, the longest first: they tell most about the language."""
    order = sorted((n for n, wave in enumerate(waves) if not _is_silent(wave)), key=lambda n: -len(waves[n]))
    while order:
        longest_s = min(WINDOW_S, len(waves[order[0]]) / SAMPLE_RATE)
        size = min(BATCH_CLIPS, int(BATCH_S / longest_s))
        yield order[:size]
        order = order[size:]


@dataclass(frozen=True)
class Transcriber:
    name: str
    root: Path
    device: torch.device
    language: str | None = None  # a code; None lets Whisper detect it

    @property
    def _processor(self) -> Any:
        return _load(self.name, self.root, self.device)[0]

    @property
    def _model(self) -> Any:
        return _load(self.name, self.root, self.device)[1]

    @cached_property
    def _language_tokens(self) -> dict[str, str]:
        """The model's language tokens, by their languages' codes. A model for English alone has none."""
        config = self._model.generation_config
        tokens = config.lang_to_id if getattr(config, "is_multilingual", False) else ()
        by_code = {language_code(token[2:-2]) or token[2:-2]: token for token in tokens}
        if self.language and self.language not in (by_code or [ENGLISH]):
            raise DeadpanError(
                f"{self.name} does not know {language_name(self.language)}. Name a model that does with --whisper, "
                "like openai/whisper-base, or give the text."
            )
        return by_code

    def _decode(self, tokens: Any) -> str:
        tokenizer = self._processor.tokenizer
        return str(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)).strip()

    def _start(self, waves: Sequence[np.ndarray], votes: Counter[str]) -> tuple[ClipBatch, list[str]]:
        """Encodes the clips and tells the language of each. It adds their languages' probabilities to `votes`."""
        config = self._model.generation_config
        codes = list(self._language_tokens)
        batch = ClipBatch(self._model, self._processor.feature_extractor, waves)
        logits = batch.logits([config.decoder_start_token_id] * len(waves))
        if self.language or not codes:
            return batch, [self.language or ENGLISH] * len(waves)
        probabilities = logits[:, [config.lang_to_id[token] for token in self._language_tokens.values()]].softmax(1)
        votes.update(dict(zip(codes, probabilities.sum(0).tolist(), strict=True)))
        usual = max(codes, key=lambda code: votes[code] + (ENGLISH_VOTE if code == ENGLISH else 0))
        return batch, [codes[int(row.argmax())] if row.max() >= SURE else usual for row in probabilities]

    def _hear_in_full(self, wave: np.ndarray, language: str, timed: bool) -> list[Cue]:
        """Transcribes one wave by the library's own call, with all of its silence."""
        if _is_silent(wave):
            return []
        is_long = len(wave) > WINDOW_S * SAMPLE_RATE
        padding = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = self._processor(
            wave, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True, **padding
        )
        prompt = {"language": self._language_tokens[language], "task": "transcribe"} if self._language_tokens else {}
        output = self._model.generate(
            **inputs.to(self.device), return_timestamps=is_long or timed, return_segments=True, **prompt
        )
        segments = output["segments"][0]
        cues = (Cue(float(part["start"]), float(part["end"]), self._decode(part["tokens"])) for part in segments)
        return [cue for cue in cues if cue.text]

    def _checked_text(self, wave: np.ndarray, tokens: list[int] | None, language: str) -> str:
        """Returns the tokens' text, or hears the clip again in full if it is too long or its text ended badly."""
        if tokens and len(wave) <= WINDOW_S * SAMPLE_RATE:
            text = self._decode(tokens)
            if not text[-1:].isalnum() or len(tokens) >= FEWEST_TOKENS_PER_S * (1 + len(wave) / SAMPLE_RATE):
                return text
        return " ".join(cue.text for cue in self._hear_in_full(wave, language, timed=False))

    @torch.inference_mode()
    def _hear_batch(self, waves: Sequence[np.ndarray], votes: Counter[str]) -> list[Transcript]:
        config = self._model.generation_config
        batch, languages = self._start(waves, votes)
        if self._language_tokens:
            batch.feed([config.lang_to_id[self._language_tokens[language]] for language in languages])
            batch.feed([config.task_to_id["transcribe"]] * len(waves))
        decoded = batch.words(self._processor.tokenizer.convert_tokens_to_ids("<|notimestamps|>"))
        return [
            Transcript(self._checked_text(wave, tokens, language), language)
            for wave, tokens, language in zip(waves, decoded, languages, strict=True)
        ]

    def transcripts(self, waves: Iterable[np.ndarray]) -> Iterator[Transcript]:
        """Yields a transcript for each wave, in their order."""
        votes: Counter[str] = Counter()
        remaining = iter(waves)
        while chunk := list(islice(remaining, SORTED_CLIPS)):
            heard: dict[int, Transcript] = {}
            for positions in _batches(chunk):
                heard.update(zip(positions, self._hear_batch([chunk[n] for n in positions], votes), strict=True))
            yield from (heard.get(position, Transcript()) for position in range(len(chunk)))

    def transcript(self, clip: Path, span: Span | None = None) -> Transcript:
        return next(self.transcripts([clip_sound(clip, span).wave]))

    @torch.inference_mode()
    def language_of(self, clip: Path, length_s: float) -> str:
        """Tells a long file's language from stretches all through it, since its start is often music."""
        if self.language:
            return self.language
        starts = np.linspace(0, length_s - PROBE_S, LANGUAGE_PROBES).tolist()
        waves = [clip_sound(clip, (start_s, start_s + PROBE_S)).wave for start_s in starts]
        votes: Counter[str] = Counter()
        if audible := [wave for wave in waves if not _is_silent(wave)]:
            self._start(audible, votes)
        return votes.most_common(1)[0][0] if votes else ENGLISH

    def _window(self, clip: Path, start_s: float, language: str) -> list[Cue]:
        end_s = start_s + WINDOW_S
        sound = clip_sound(clip, (start_s, end_s))
        offset_s = start_s + sound.start_s
        return [
            Cue(round(offset_s + cue.start_s, 2), round(min(offset_s + cue.end_s, end_s), 2), cue.text)
            for cue in self._hear_in_full(sound.wave, language, timed=True)
            if offset_s + cue.start_s < end_s
        ]

    def lines(self, clip: Path, length_s: float, language: str) -> list[Cue]:
        """Transcribes a long file into timed lines. One that a window cuts off is heard again from its start."""
        lines = []
        start_s = 0.0
        goals = range(WINDOW_S, int(length_s) + WINDOW_S + 1, WINDOW_S)
        for goal_s in progress(goals, "transcribing", len(goals), "window"):
            while start_s < min(goal_s, length_s):
                cues = self._window(clip, start_s, language)
                end_s = start_s + WINDOW_S
                is_cut_off = cues and end_s < length_s and cues[-1].end_s > end_s - EDGE_S
                start_s = cues.pop().start_s if is_cut_off and cues[-1].start_s > start_s + EDGE_S else end_s
                lines += cues
        return lines
