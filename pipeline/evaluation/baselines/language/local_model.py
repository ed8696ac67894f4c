"""A language model on this machine. A class's probability is its answer's share of the answers' likelihood."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from pipeline.cache.entries import Cache
from pipeline.encoders.weights.pretrained import load_config, load_model, load_tokenizer
from pipeline.encoders.weights.resolving import resolve
from pipeline.evaluation.baselines.language.prompting import Question
from pipeline.evaluation.baselines.language.replies import THOUGHT_TAGS, Reply
from pipeline.messages.errors import DeadpanError, explained
from pipeline.provenance import provenance_of
from pipeline.runtime.devices import DTYPES, choose
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import digest
from pipeline.storage.workspace import Workspace

PARAM = "baselines.language_model"


class LocalModel:
    def __init__(self, name: str, runtime: Runtime, workspace: Workspace) -> None:
        self._weights = resolve(name, workspace.root, PARAM)
        self._cache = Cache.of(workspace, "answers")
        self._device, self._precision = choose(runtime)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._weights)

    @cached_property
    def _model(self) -> Any:
        kind = AutoModelForSeq2SeqLM if load_config(self._weights).is_encoder_decoder else AutoModelForCausalLM
        return load_model(kind, self._weights, dtype=DTYPES[self._precision]).to(self._device).eval()

    def _tokens(self, text: str, special: bool = False) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=special, verbose=False).input_ids)

    def _chat(self, messages: list[dict[str, str]]) -> str:
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(self._tokenizer.apply_chat_template(messages, **options))

    @cached_property
    def _empty_thought(self) -> str:
        """The text that takes a chat model past its thought, to where it answers. Empty if it answers at once.

        Either the chat template opens the thought, or the model does so with its first token.
        """
        if self._model.config.is_encoder_decoder or not self._tokenizer.chat_template:
            return ""
        chat = self._chat([{"role": "user", "content": "Is water wet?"}])
        with torch.inference_mode():
            logits = self._model(torch.tensor([self._tokens(chat)], device=self._device)).logits
        first_token = self._tokenizer.decode([int(logits[0, -1].argmax())]).strip()
        for opening, closing in THOUGHT_TAGS.items():
            if chat.rstrip().lower().endswith(opening.lower()):
                return f"\n{closing}\n\n"
            if first_token == opening:
                return f"{opening}\n\n{closing}\n\n"
        return ""

    def _encode(self, question: Question) -> tuple[list[int], list[list[str]]]:
        """Returns the prompt's tokens, and the spellings of each answer that this kind of model would write."""
        if self._model.config.is_encoder_decoder:
            return self._tokens(question.as_text(), special=True), [[answer] for answer in question.answers]
        if not self._tokenizer.chat_template:
            prompt = self._tokens(f"{question.as_text()}\nAnswer:", special=True)
            return prompt, [[f" {answer}"] for answer in question.answers]
        messages = []
        for turn in question.turns:
            messages.append({"role": "user", "content": turn.text})
            if turn.answer is not None:
                messages.append({"role": "assistant", "content": turn.answer})
        prompt = self._tokens(self._chat(messages) + self._empty_thought)
        return prompt, [sorted({answer, answer.capitalize()}) for answer in question.answers]

    @torch.inference_mode()
    def _log_likelihoods(self, prompt: list[int], answers: list[list[int]]) -> list[float]:
        """Returns each answer's log-likelihood. Answers that differ only in their last token share one pass."""
        model = self._model
        encoded = None
        if model.config.is_encoder_decoder:
            encoded = model.get_encoder()(input_ids=torch.tensor([prompt], device=self._device))
        by_prefix = {}
        totals = []
        for answer in answers:
            prefix = tuple(answer[:-1])
            if prefix not in by_prefix:
                if encoded is None:
                    logits = model(torch.tensor([[*prompt, *prefix]], device=self._device)).logits
                else:
                    logits = model(encoder_outputs=encoded, labels=torch.tensor([answer], device=self._device)).logits
                by_prefix[prefix] = logits[0, -len(answer) :].float().log_softmax(-1).cpu()
            totals.append(float(by_prefix[prefix][range(len(answer)), answer].sum()))
        return totals

    def _probabilities(self, question: Question) -> tuple[np.ndarray, bool]:
        """Returns each class's probability, and whether the prompt lost its start to fit the model."""
        prompt, spellings = self._encode(question)
        answers = [self._tokens(spelling) for of_class in spellings for spelling in of_class]
        limit = self._tokenizer.model_max_length
        limit = min(limit, getattr(self._model.config, "max_position_embeddings", None) or limit)
        room = limit - max(map(len, answers))
        likelihoods = torch.tensor(self._log_likelihoods(prompt[-room:], answers))
        by_class = torch.stack([part.logsumexp(0) for part in likelihoods.split([*map(len, spellings)])])
        if not by_class.isfinite().all():
            raise DeadpanError(f"{self._weights.name} overflows in {self._precision}. Set runtime.precision=fp32.")
        return by_class.softmax(0).numpy(), len(prompt) > room

    def _reply(self, question: Question) -> Reply:
        versions = [self._weights.revision, self._precision, provenance_of([__name__]).digest]
        key = digest(versions, [(turn.text, turn.answer) for turn in question.turns], question.answers)
        if not self._cache.holds(key):
            with explained(f"{self._weights.name} cannot answer a question", f"Choose another {PARAM}."):
                probabilities, cut = self._probabilities(question)
            self._cache.put(key, {"output": probabilities}, {"cut": cut, "thought_skipped": bool(self._empty_thought)})
        arrays, meta = self._cache.get(key)
        choice = int(arrays["output"].argmax())
        text = question.answers[choice]
        return Reply(choice, text, arrays["output"], prompt_cut=meta["cut"], thought_skipped=meta["thought_skipped"])

    def replies(self, questions: list[Question]) -> Iterator[Reply]:
        return map(self._reply, questions)
