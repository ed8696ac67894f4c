"""Language models on this machine, and on a mock of a server on loopback."""

import base64
import io
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import wavfile
from transformers import AutoModelForCausalLM, AutoTokenizer

from pipeline.evaluation.baselines.baseline_params import Baselines
from pipeline.evaluation.baselines.imported import imported_runs
from pipeline.evaluation.baselines.language.asking import language_model_run
from pipeline.evaluation.baselines.language.prompting import read_choice
from pipeline.evaluation.baselines.on_other_data import language_model_on
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.workspace import Workspace
from tests import zoo
from tests.support import DEFAULTS, make_clip

SARCASM = Dataset("made", "table", "sarcasm", [0, 1], ["text"], "mask")
TRAIN = [Sample(f"t{n}", f"train {n}", labels={"sarcasm": int(n < 7)}) for n in range(10)]
CPU = DEFAULTS.overridden({"runtime.device": "cpu", "runtime.precision": "fp32"})[Runtime]
KEY = "sk-made-up-for-this-test"


def fold_of(*lines):
    return Fold(TRAIN, [], [Sample(f"s{n}", line) for n, line in enumerate(lines)])


def ask(folder, fold, dataset=SARCASM, **section):
    return language_model_run(
        DEFAULTS.overridden({"baselines": section})[Baselines], CPU, [fold], dataset, Workspace.at(folder)
    )


def completion(text, **message):
    return 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": {"content": text, **message}}]}


@pytest.fixture
def server(monkeypatch):
    """It replies with the last line itself, unless `script` lists other responses for that line."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(body | {"key": self.headers["Authorization"]})
            content = body["messages"][-1]["content"]
            text = content if isinstance(content, str) else content[-1]["text"]
            line = text.split("Last line: ")[-1].split("\n")[0]
            status, response = mock.script[line].pop(0) if mock.script.get(line) else completion(line)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests = []
        mock.script = {}
        mock.params = {"language_model": "chat", "server": f"http://127.0.0.1:{mock.server_port}/v1"}
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        yield mock
        mock.shutdown()


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("Yes.", 1),
        ("**No**, it is sincere.", 0),
        ("The last line is not sarcastic.", 0),
        ("<think>Yes? Yes.</think>\nNo", 0),
        ("No, wait. The tone mocks him.\nFinal answer: yes", 1),
        ('{"answer": true}', 1),
        ("0", 0),
        ("I have no idea.", None),
        ("No one could tell whether it is sarcastic.", None),
        ("Yes and no.", None),
        ("<think>Yes, it", None),
    ],
)
def test_a_reply_counts_only_where_it_gives_one_answer(reply, choice):
    assert read_choice(reply, ["no", "yes"]) == choice


def test_refusals_and_unreadable_answers_are_counted_and_scored_as_the_majority(server, tmp_path):
    server.script = {
        "declined": [completion(None, refusal="No.")],
        "filtered": [(400, {"error": {"code": "content_filter", "message": "filtered"}})],
    }
    fold = fold_of("No", "Yes", "declined", "filtered", "I'm sorry, I can't help with that.", "Bananas")
    run = ask(tmp_path, fold, **server.params)
    assert run.results[0].predictions.tolist() == [0, 1, 1, 1, 1, 1]
    assert (run.system.answers.refused, run.system.answers.unreadable, run.system.title) == (3, 1, "chat, zero-shot")
    run.write(tmp_path)
    again = imported_runs([tmp_path / "answers.csv"], [fold], SARCASM, [sample.id for sample in fold.test])
    assert again["answers"].results[0].predictions.tolist() == [0, 1, 1, 1, 1, 1]


def test_a_rate_limit_is_waited_out_and_a_stopped_run_resumes(server, tmp_path):
    server.script = {"No": [(429, {})] * 2, "No.": [(500, {"error": {"message": "down"}})] * 7}
    fold = fold_of("No", "Yes", "No.")
    with pytest.raises(DeadpanError, match=r"sample s2 .*down.*kept"):
        ask(tmp_path, fold, **server.params)
    for expected in (1, 0):
        server.requests.clear()
        assert ask(tmp_path, fold, **server.params).results[0].predictions.tolist() == [0, 1, 0]
        assert len(server.requests) == expected


def test_the_key_reaches_the_server_and_no_file_or_message(server, tmp_path):
    server.script = {"Yes": [(401, {"error": {"message": f"bad key {KEY}"}}), completion(f"Yes, {KEY}")]}
    with pytest.raises(DeadpanError, match="OPENAI_API_KEY") as error:
        ask(tmp_path, fold_of("Yes", "No"), **server.params)
    assert KEY not in str(error.value) and [request["key"] for request in server.requests] == [f"Bearer {KEY}"]
    ask(tmp_path, fold_of("Yes", "No"), **server.params).write(tmp_path / "run")
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_model_that_never_answers_gets_no_row(server, tmp_path):
    with pytest.raises(DeadpanError, match=r"answered none.*Bananas"):
        ask(tmp_path, fold_of("Bananas"), **server.params)
    server.script = {"Yes": [(200, {"models": []})]}
    with pytest.raises(DeadpanError, match="no chat completion"):
        ask(tmp_path, fold_of("Yes"), **server.params)


def test_examples_are_balanced_and_from_the_training_part(server, tmp_path):
    (tmp_path / "prompt.txt").write_text(
        '{% set words = {1: "mocking", 0: "plain"} %}\n{{ context | join("/") }}\nLast line: {{ line }}'
    )
    sample = Sample("s", "Mocking!", "AMY", ["one", "two", "{{ three }}"], ["RAJ"] * 3, labels={"sarcasm": 0})
    fold = Fold(TRAIN, [replace(sample, id="v", utterance="valid")], [sample])
    run = ask(tmp_path, fold, **server.params, examples=4, prompt="prompt.txt", context_turns=2)
    *shown, asked = (message["content"] for message in server.requests[0]["messages"])
    truth = {f"Last line: {s.utterance}": ["plain", "mocking"][s.labels["sarcasm"]] for s in TRAIN}
    assert [truth[line] for line in shown[::2]] == shown[1::2] and shown.count("plain") == shown.count("mocking") == 2
    assert asked == "two/{{ three }}\nLast line: Mocking!" and run.results[0].predictions.tolist() == [1]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("Is {line} sarcastic?", "never shows the line"), ("{{ speaker }}{{ line }}", "uses speaker"), ("\n{{", "line 2")],
)
def test_a_faulty_prompt_sends_nothing(server, tmp_path, prompt, message):
    (tmp_path / "prompt.txt").write_text(prompt)
    with pytest.raises(DeadpanError, match=message):
        ask(tmp_path, fold_of("Yes"), **server.params, prompt="prompt.txt")
    assert server.requests == []


def test_sound_and_frames_go_only_when_asked_for(server, tmp_path):
    make_clip(tmp_path / "raw" / "made" / "a.mp4", seconds=2)
    fold = Fold(TRAIN, [], [Sample("a", "Yes", clip="a.mp4", clip_sha256="a", clip_span=[1, 2]), Sample("b", "No")])
    ask(tmp_path, fold, **server.params)
    assert all(isinstance(request["messages"][0]["content"], str) for request in server.requests)
    run = ask(tmp_path, fold, **server.params, send=["video", "audio"])
    sound, *frames, _ = server.requests[2]["messages"][0]["content"]
    rate, wave = wavfile.read(io.BytesIO(base64.b64decode(sound["input_audio"]["data"])))
    images = [Image.open(io.BytesIO(base64.b64decode(frame["image_url"]["url"].split(",")[1]))) for frame in frames]
    assert len(wave) == rate and run.system.answers.without_media == 1
    assert [image.getpixel((32, 24))[0] for image in images] == pytest.approx([60, 75, 90, 105], abs=5)


def test_with_several_labels_each_class_is_a_question(server, tmp_path):
    several = Dataset("made", "table", "emotion", ["fear", "joy"], ["text"], "mask", multi_label=True)
    server.script = {"Hooray": [completion("No"), completion("Yes")]}
    fold = Fold([Sample("t", "x", labels={"emotion": []})], [], [Sample("s", "Hooray")])
    assert ask(tmp_path, fold, several, **server.params).results[0].predictions.tolist() == [[0, 1]]
    assert '"joy"' in server.requests[1]["messages"][0]["content"]


def test_other_data_go_to_the_server_only_on_request(server, tmp_path):
    params = DEFAULTS.overridden({"baselines": server.params})
    arguments = ([Sample("s", "Yes")], tmp_path, fold_of(), SARCASM, params, Workspace.at(tmp_path))
    assert language_model_on(*arguments, ask_server=False) == {} and server.requests == []
    assert language_model_on(*arguments, ask_server=True)["zero_shot"].results[0].predictions.tolist() == [1]


def test_an_address_with_a_password_is_refused_and_not_repeated():
    section = {"language_model": "chat", "server": "http://me:secret@localhost/v1"}
    with pytest.raises(DeadpanError, match="OPENAI_API_KEY") as error:
        DEFAULTS.overridden({"baselines": section})[Baselines]
    assert "secret" not in str(error.value)


def test_a_local_model_reads_a_plain_sentiment(tmp_path):
    dataset = Dataset("made", "table", "sentiment", ["negative", "positive"], ["text"], "mask")
    lines = {"I love it, this is wonderful!": 1, "I hate it, this is terrible.": 0, "What a great, happy day!": 1}
    fold = replace(fold_of(*lines), train=[Sample("t", "x", labels={"sentiment": "negative"})])
    run = ask(tmp_path, fold, dataset, language_model="google/flan-t5-small")
    assert run.results[0].arrays["output"].argmax(1).tolist() == list(lines.values())


@pytest.mark.parametrize("chat", [False, True])
def test_a_causal_models_probabilities_follow_from_its_own_loss(tmp_path, chat):
    path = zoo.save("gpt2", tmp_path)
    if chat:
        (path / "chat_template.jinja").write_text("{% for m in messages %}user {{ m.content }} bot {% endfor %}")
    dataset = Dataset("made", "table", "emotion", ["joy", "lazy fear"], ["text"], "mask")
    sample = Sample("a", "Oh, great.", "SHELDON", ["It broke."], ["PENNY"], labels={"emotion": "joy"})
    run = ask(tmp_path, Fold([sample], [], [sample]), dataset, language_model=str(path))
    prompt = run.files["prompt.txt"].strip()
    assert "It broke." in prompt and "SHELDON" not in prompt and "PENNY" not in prompt
    tokenizer = AutoTokenizer.from_pretrained(path)
    model = AutoModelForCausalLM.from_pretrained(path)
    asked = tokenizer(f"user {prompt} bot " if chat else f"{prompt}\nAnswer:", add_special_tokens=not chat).input_ids

    def log_likelihood(answer):
        tokens = tokenizer(answer, add_special_tokens=False).input_ids
        loss = model(torch.tensor([asked + tokens]), labels=torch.tensor([[-100] * len(asked) + tokens])).loss
        return -loss.item() * len(tokens)

    spellings = [[answer, answer.capitalize()] if chat else [f" {answer}"] for answer in dataset.classes]
    expected = [np.logaddexp.reduce([*map(log_likelihood, of_class)]) for of_class in spellings]
    assert np.diff(np.log(run.results[0].arrays["output"][0])) == pytest.approx(np.diff(expected), abs=1e-3)


def test_a_prompt_that_does_not_fit_is_counted(tmp_path):
    run = ask(tmp_path, fold_of("word " * 2000), language_model=str(zoo.save("gpt2", tmp_path)))
    assert run.system.answers.cut == 1 and "lost their start" in run.system.notes[0]
