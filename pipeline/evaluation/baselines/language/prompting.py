"""What a language model is asked. It is told no speaker's name, and no label but those of training examples."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from pipeline.evaluation.baselines.baseline_params import Baselines, named_file
from pipeline.messages.errors import DeadpanError, explained, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Label, Sample
from pipeline.storage.characters import read_text
from pipeline.storage.files import digest
from pipeline.storage.folds import target_values

DEFAULT_PROMPT = Path(__file__).with_name("prompt.txt")
MAX_PROMPT_BYTES = 1 << 20
QUALITIES = {"sarcasm": "sarcastic", "humor": "humorous"}
VARIABLES = ("line", "context", "question", "task", "answers", "candidate")


@dataclass(frozen=True)
class Turn:
    """One sample, put into the prompt."""

    sample: Sample
    text: str
    answer: str | None = None  # of an example


@dataclass(frozen=True)
class Question:
    turns: list[Turn]  # the examples, then the sample that is asked about
    answers: list[str]  # the word for each class; with several labels a sample, for no and for yes

    def as_text(self) -> str:
        """Joins the turns into one text, for a model that is not a chat model."""
        *examples, asked = self.turns
        return "\n\n".join([*(f"{turn.text}\nAnswer: {turn.answer}" for turn in examples), asked.text])


def draw_examples(train: list[Sample], count: int, dataset: Dataset) -> list[Sample]:
    """Draws the same training samples on every run, evenly over the classes, in an order that tells nothing."""
    if count > len(train):
        raise DeadpanError(f"baselines.examples is {count}, and a fold trains on only {len(train)} samples. Lower it.")
    by_label = defaultdict(list)
    for sample in sorted(train, key=lambda sample: digest("draw", sample.id)):
        by_label[str(sample.labels[dataset.task])].append(sample)
    in_turns = [sample for sample in chain(*zip_longest(*by_label.values())) if sample]
    return sorted(in_turns[:count], key=lambda sample: digest("order", sample.id))


class Prompt:
    """A Jinja template, which is filled in for each sample."""

    def __init__(self, section: Baselines, dataset: Dataset, root: Path) -> None:
        self._dataset = dataset
        self._context_turns = 0 if dataset.pseudo_context else section.context_turns
        self._path = named_file(section.prompt, root, "baselines.prompt") if section.prompt else DEFAULT_PROMPT
        self._template = self._compile()

    def _compile(self) -> jinja2.Template:
        if self._path.stat().st_size > MAX_PROMPT_BYTES:
            raise DeadpanError(f"{self._path} holds over 1 MB, which is too much for a prompt. Shorten it.")
        notes: list[str] = []
        source = read_text(self._path, "auto", notes)
        for note in notes:
            warn(note)
        environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
        try:
            parsed = environment.parse(source)
            used = jinja2.meta.find_undeclared_variables(parsed)
        except jinja2.TemplateSyntaxError as error:
            raise DeadpanError(f"{self._path}, line {error.lineno}: {error.message} Correct it.") from error
        if unknown := sorted(used - {*VARIABLES, "words"}):
            raise DeadpanError(f"{self._path} uses {', '.join(unknown)}. Choose from {', '.join(VARIABLES)}.")
        if "line" not in used:
            raise DeadpanError(f"{self._path} never shows the line. Write {{{{ line }}}} where it belongs.")
        if self._dataset.multi_label and not used & {"question", "candidate"}:
            raise DeadpanError(f"{self._path} does not say which label it asks about. Add {{{{ candidate }}}}.")
        return environment.from_string(parsed)

    def _default_question(self, candidate: Label | None) -> tuple[str, list[str]]:
        task = self._dataset.task.replace("_", " ")
        if candidate is not None:
            return f'Does the {task} "{candidate}" apply to the last line? Answer no or yes.', ["no", "yes"]
        if task in QUALITIES:
            return f"Is the last line {QUALITIES[task]}? Answer no or yes.", ["no", "yes"]
        answers = [str(label).lower() for label in self._dataset.classes or ()]
        return f"What is the {task} of the last line? Answer one of: {', '.join(answers)}.", answers

    def _in_class_order(self, words: object) -> list[str]:
        classes = ["0", "1"] if self._dataset.multi_label else [str(label) for label in self._dataset.classes or ()]
        by_class = {str(label): str(word) for label, word in words.items()} if isinstance(words, dict) else {}
        distinct = {word.strip().casefold() for word in by_class.values()} - {""}
        if set(by_class) != set(classes) or len(distinct) < len(classes):
            example = ", ".join(f'"{label}": "..."' for label in classes)
            raise DeadpanError(f"{self._path}: give each class its own word, as in {{% set words = {{{example}}} %}}.")
        return [by_class[label] for label in classes]

    def _fill(self, sample: Sample, candidate: Label | None) -> tuple[str, list[str]]:
        """Returns the prompt for one sample, and the answers that it allows."""
        question, answers = self._default_question(candidate)
        values = {
            "line": sample.utterance,
            "context": sample.context[max(0, len(sample.context) - self._context_turns) :],
            "question": question,
            "task": self._dataset.task,
            "answers": answers,
            "candidate": "" if candidate is None else candidate,
        }
        with explained(f"{self._path} cannot be filled in for the sample {sample.id}", "Correct it."):
            filled = self._template.make_module(values)
        if (words := getattr(filled, "words", None)) is not None:
            answers = self._in_class_order(words)
        return str(filled).strip(), answers

    def questions(self, sample: Sample, examples: list[Sample]) -> list[Question]:
        """Returns the question about a sample, or one for each class where a sample can have several labels."""
        candidates: list[Label | None] = [*(self._dataset.classes or [])] if self._dataset.multi_label else [None]
        targets = target_values(examples, self._dataset).reshape(len(examples), len(candidates))
        questions = []
        for number, candidate in enumerate(candidates):
            text, answers = self._fill(sample, candidate)
            shown = [
                Turn(example, self._fill(example, candidate)[0], answers[target])
                for example, target in zip(examples, targets[:, number], strict=True)
            ]
            questions.append(Question([*shown, Turn(sample, text)], answers))
        return questions
