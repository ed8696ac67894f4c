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

from pipeline.cache.entries import Cache
from pipeline.evaluation.baselines.baseline_params import Baselines
from pipeline.evaluation.baselines.imported import imported_runs
from pipeline.evaluation.baselines.language import served_model
from pipeline.evaluation.baselines.language.asking import language_model_run
from pipeline.evaluation.baselines.language.replies import read_choice
from pipeline.evaluation.baselines.on_other_data import language_model_on
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.workspace import Workspace
from tests import zoo
from tests.support import DEFAULTS, make_clip, table_rows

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


def completion(text, finish_reason="stop", **message):
    return 200, {"choices": [{"index": 0, "finish_reason": finish_reason, "message": {"content": text, **message}}]}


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
            if mock.tokens is not None:
                parts = [] if isinstance(content, str) else content
                response["usage"] = {"prompt_tokens": 30 + sum(mock.tokens.get(part["type"], 0) for part in parts)}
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
        mock.tokens = {"input_audio": 10, "image_url": 85}  # that it counts for each part; None for no count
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
        ('Yes. The last line "No, …" is sarcastic.', 1),
        ("No. The last line “Yes!” is sincere.", 0),
        ("Yes, 'No, thanks' mocks the offer.", 1),
        ('The last line "No, really" is sarcastic.', 1),
        ("Yes the speaker is being sarcastic", 1),
        ("No it's a plain request", 0),
        ("The speaker is not being sarcastic.", 0),
        ('The answer is "yes".', 1),
        ('"No, it is sincere."', 0),
        ('{"sarcastic": false}', 0),
        ('{"reason": "No, he means the opposite.", "answer": "yes"}', 1),
        ("[THINK]No.[/THINK]Yes", 1),
        ('The last line "No." could be read either way.', None),
        ("No the speaker is being sarcastic", None),
        ("No doubt some would say so.", None),
        ("I have no idea.", None),
        ("No one could tell whether it is sarcastic.", None),
        ("Yes and no.", None),
        ("<think>Yes, it", None),
    ],
)
def test_a_reply_counts_only_where_it_gives_one_answer(reply, choice):
    assert read_choice(reply, ["no", "yes"]) == choice


def test_a_few_unanswered_lines_are_counted_and_get_the_commonest_answer(server, tmp_path):
    server.script = {
        "declined": [completion(None, refusal="No.")],
        "filtered": [(400, {"error": {"code": "content_filter", "message": "filtered"}})],
        "blocked": [(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})],
    }
    fold = fold_of("Yes", *["No"] * 94, "declined", "filtered", "blocked", "Sorry, I can't help with that.", "Bananas")
    run = ask(tmp_path, fold, **server.params)
    run.write(tmp_path)
    again = imported_runs([tmp_path / "answers.csv"], [fold], SARCASM, [sample.id for sample in fold.test])["answers"]
    for each in (run, again):
        assert each.results[0].predictions.tolist() == [1] + [0] * 99
        assert "5 of 100 lines unanswered (4 refused, 1 unreadable). These are scored" in each.system.notes[0]
    assert "s99,0,,unreadable,Bananas" in run.files["answers.csv"]


def test_a_system_with_many_unanswered_lines_gets_no_score_also_when_imported(server, project):
    rows = table_rows(40, text=lambda n: f"Hm {n}" if n < 3 else f"{['No', 'Yes'][n % 2]}, {n}")
    marked = [f"s{n},{n % 2},{'unreadable' if n < count else 'answered'}" for count in (2, 3) for n in range(40)]
    for name, lines in (("few", marked[:40]), ("many", marked[40:])):
        (project.folder / f"{name}.csv").write_text("\n".join(["id,prediction,status", *lines]))
    project.set({"baselines": server.params | {"predictions": ["few.csv", "many.csv"]}})
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2}).build()
    assert project.report("metrics.json").keys() & {"few", "many", "zero_shot"} == {"few"}
    assert [test["b"] for test in project.report("details.json")["outside_verdict"]] == ["few"]
    assert "zero_shot" not in project.report("predictions.csv")
    for file in ("summary.md", "paper/results.tex"):
        assert project.report(file).count("so it gets no score and no verdict") == 2
        assert "few left 2 of 40 lines unanswered" in project.report(file)


def test_a_reply_that_was_cut_off_counts_only_as_a_bare_answer(server, tmp_path):
    server.script = {"a": [completion("Yes", "length")], "b": [completion("Let me see. No, wait, the", "length")]}
    run = ask(tmp_path, fold_of("a", "b"), **server.params)
    assert "s0,0,1,answered" in run.files["answers.csv"] and "s1,0,,cut off" in run.files["answers.csv"]
    assert "baselines.max_tokens" in run.system.notes[1]


def test_a_cached_reply_that_may_have_been_cut_off_is_asked_again(server, tmp_path):
    fold = fold_of("Yes", "No, wait, the")
    ask(tmp_path, fold, **server.params)
    cache = Cache.of(Workspace.at(tmp_path), "answers")
    for path in cache.folder.rglob("*.safetensors"):
        cache.put(path.stem, {}, {"text": cache.get(path.stem)[1]["text"], "refused": False, "without_media": False})
    ask(tmp_path, fold, **server.params)
    assert len(server.requests) == 3 and "No, wait" in str(server.requests[2])


def test_a_reply_in_parts_is_read_without_its_thinking(server, tmp_path):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "No."}]}, {"type": "text", "text": "Yes"}]
    server.script = {"a": [completion(parts)]}
    assert ask(tmp_path, fold_of("a"), **server.params).results[0].predictions.tolist() == [1]


def test_a_server_that_refuses_max_tokens_gets_max_completion_tokens(server, tmp_path):
    server.script = {"Yes": [(400, {"error": {"message": "Use 'max_completion_tokens' instead."}})]}
    assert ask(tmp_path, fold_of("Yes", "No"), **server.params, max_tokens=9).results[0].predictions.tolist() == [1, 0]
    limits = [{name: value for name, value in sent.items() if name.startswith("max_")} for sent in server.requests]
    assert limits == [{"max_tokens": 9}, *[{"max_completion_tokens": 9}] * 2]


def test_retries_outlast_a_minutes_quota_but_not_an_empty_account(server, tmp_path, monkeypatch):
    assert sum(served_model.QUOTA_PAUSES_S) > 60
    monkeypatch.setattr(served_model, "QUOTA_PAUSES_S", [0 for _ in served_model.QUOTA_PAUSES_S])
    server.script = {"Yes": [(429, {})] * 25, "No": [(429, {"error": {"code": "insufficient_quota"}})] * 7}
    assert ask(tmp_path, fold_of("Yes"), **server.params).results[0].predictions.tolist() == [1]
    with pytest.raises(DeadpanError, match="Check your quota"):
        ask(tmp_path, fold_of("No"), **server.params)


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


def test_a_row_names_only_the_media_that_the_server_read(server, tmp_path):
    make_clip(tmp_path / "raw" / "made" / "a.mp4")
    fold = Fold(TRAIN, [], [Sample("b", "No"), Sample("a", "Yes", clip="a.mp4", clip_sha256="a")])
    both = server.params | {"send": ["audio", "video"]}
    server.tokens["input_audio"] = 0
    with pytest.raises(DeadpanError, match="drops the audio"):
        ask(tmp_path, fold, **both)
    server.tokens["input_audio"] = 10
    assert ask(tmp_path, fold, **both).system.title == "chat, zero-shot, with audio and video"
    server.requests.clear()
    assert ask(tmp_path, fold, **both).system.title.endswith("with audio and video") and not server.requests
    server.tokens = None
    system = ask(tmp_path, fold, **server.params, send=["audio"]).system
    assert system.title == "chat, zero-shot" and "shows that it read any audio" in system.notes[-1]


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


@pytest.mark.parametrize(("chat", "thought"), [(False, ""), (True, ""), (True, "<think>")])
def test_a_causal_models_probabilities_follow_from_its_own_loss(tmp_path, chat, thought):
    path = zoo.save("gpt2", tmp_path)
    if chat:
        template = "{% for m in messages %}user {{ m.content }} bot {% endfor %}" + thought
        (path / "chat_template.jinja").write_text(template)
    dataset = Dataset("made", "table", "emotion", ["joy", "lazy fear"], ["text"], "mask")
    sample = Sample("a", "Oh, great.", "SHELDON", ["It broke."], ["PENNY"], labels={"emotion": "joy"})
    run = ask(tmp_path, Fold([sample], [], [sample]), dataset, language_model=str(path))
    prompt = run.files["prompt.txt"].strip()
    assert "It broke." in prompt and "SHELDON" not in prompt and "PENNY" not in prompt
    tokenizer = AutoTokenizer.from_pretrained(path)
    model = AutoModelForCausalLM.from_pretrained(path)
    turn = f"user {prompt} bot " + ("<think>\n</think>\n\n" if thought else "")
    asked = tokenizer(turn if chat else f"{prompt}\nAnswer:", add_special_tokens=not chat).input_ids
    assert any("empty thought" in note for note in run.system.notes) == bool(thought)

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
