"""Each family gives what its library's own call gives, by its tuned path and by its plain one."""

import numpy as np
import pytest
import torch
import transformers as hf

from pipeline.api import Predictor, Query
from pipeline.benchmarks import plain
from pipeline.encoders.fast import folded_dinov2, folded_wav2vec2, padded_text, probe_picture
from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item, load
from pipeline.extraction.speech import encode
from pipeline.extraction.text import TOKEN_STATES
from pipeline.media.sound import Sound
from pipeline.messages.errors import DeadpanError
from pipeline.storage.store import Store
from tests import zoo
from tests.support import table_rows, tone
from tests.tiny_encoders import EXACT, ROUNDED, UNTUNED, recipe

PATHS = pytest.mark.parametrize("runtime", [UNTUNED, EXACT, ROUNDED], ids=["plain", "tuned", "bf16"])
CROPS = [probe_picture(90, 50), probe_picture(40, 70)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    return lambda name: folder / name if (folder / name).exists() else zoo.save(name, folder)


@pytest.fixture(autouse=True)
def no_gradients(request):
    with torch.set_grad_enabled("project" in request.fixturenames):
        yield


def assert_like(ours, expected, runtime, exact=1e-3):
    """Features are stored in half precision."""
    assert ours.shape == expected.shape
    assert np.linalg.norm(ours - expected) < (0.03 if runtime is ROUNDED else exact) * np.linalg.norm(expected)


@PATHS
@pytest.mark.parametrize("name", zoo.TEXT)
def test_text(saved, capsys, name, runtime):
    texts = [("It broke again.", "Oh, great."), ("Oh, great.",), (zoo.LINES[1], "didn't it?"), ("The dog",)]
    items = [Item({"context": own[0].split() if own[1:] else None, "words": own[-1].split()}) for own in texts]
    found = list(extract(TOKEN_STATES, items, recipe("text.dialogue_encoder", saved(name), runtime, layers=[1, 3])))
    reference = plain.text(saved(name), [1, 3])
    for own, result in zip(texts, found, strict=True):
        assert_like(result.arrays["states"], reference(*own), runtime)
        assert set(result.arrays["words"]) - {-1} == set(range(len(" ".join(own).split())))
    assert len(found) == 4 and "tuned path" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["roberta", "gpt2", "t5"])
def test_a_layer_below_the_top_is_not_normalised_as_the_top_is(saved, name):
    items = [Item({"context": None, "words": ["Oh,", "great."]})]
    (result,) = extract(TOKEN_STATES, items, recipe("text.turn_encoder", saved(name), layers=[2]))
    assert_like(result.arrays["states"], plain.text(saved(name), [2])("Oh, great."), EXACT)


@PATHS
@pytest.mark.parametrize("name", zoo.SPEECH)
def test_speech(saved, capsys, name, runtime):
    loaded, wave = load(recipe("audio.encoder", saved(name), runtime, layers=[1, 3])), tone(2.0)
    arrays = encode(loaded, Sound(wave, 0.5, 2.5), None).arrays
    assert_like(arrays["frames"], plain.speech(saved(name), [1, 3])(wave)[: len(arrays["frames"])], runtime)
    np.testing.assert_allclose(arrays["times"][[0, 1, -1]], [0.51, 0.53, 2.48], atol=0.011)
    assert len(encode(loaded, Sound(tone(12.0), 0.0, 12.0), None).arrays["frames"]) in (599, 600)
    assert encode(loaded, Sound(0 * wave, 0.0, 2.0), None).arrays["frames"].shape == (0, 16)
    assert "tuned path" not in capsys.readouterr().err


@PATHS
@pytest.mark.parametrize("name", zoo.IMAGE)
def test_images(saved, capsys, name, runtime):
    ours, reference = load(recipe("vision.encoder", saved(name), runtime)).encoder(CROPS), plain.image(saved(name))
    resized_otherwise = name == "dinov2" and runtime.tuned
    assert_like(ours, np.stack([reference(crop) for crop in CROPS]), runtime, 0.02 if resized_otherwise else 1e-3)
    assert "tuned path" not in capsys.readouterr().err


def test_a_pooler_that_was_never_trained_is_not_used(saved):
    folder = saved("vit-classifier")
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(CROPS, return_tensors="pt")
    expected = hf.ViTForImageClassification.from_pretrained(folder).vit(**inputs).last_hidden_state[:, 0]
    assert_like(load(recipe("vision.encoder", folder)).encoder(CROPS), expected.numpy(), EXACT)


def test_another_detector(saved):
    (ours,) = load(recipe("vision.detector", saved("yolos"), detector_size=64)).encoder(CROPS[1:], 0.1)
    assert len(ours) > 0
    np.testing.assert_allclose(ours, plain.detr(saved("yolos"), 64, 0.1)(CROPS[1]), atol=1e-3)


def _gone(*_):
    raise AttributeError("renamed in this version")


def _spoil(model, *_):
    for parameter in model.parameters():
        parameter.add_(1)


CALLS = {
    "text": lambda encoder: encoder([encoder.tokenize(None, ["Oh,", "great."])])[0],
    "audio": lambda encoder: encoder(tone(1.0)),
    "vision": lambda encoder: encoder(CROPS),
}


@pytest.mark.parametrize("runtime", [EXACT, ROUNDED], ids=["fp32", "bf16"])
@pytest.mark.parametrize(
    ("param", "name"),
    [
        *(("text.turn_encoder", name) for name in zoo.TEXT),
        *(("audio.encoder", name) for name in zoo.SPEECH),
        *(("vision.encoder", name) for name in zoo.IMAGE),
    ],
)
def test_an_encoder_gives_the_same_bytes_once_its_check_is_remembered(saved, param, name, runtime):
    asked, call = recipe(param, saved(name), runtime, layers=[1, 2]), CALLS[param.partition(".")[0]]
    checked, remembered = (load.__wrapped__(asked).encoder for _ in range(2))
    np.testing.assert_array_equal(call(remembered), call(checked))


@pytest.mark.parametrize("spells_first", [True, False])
def test_a_model_that_also_times_the_words_gives_the_chosen_layers_at_every_load(tiny, spells_first):
    folder, wave = tiny["audio.encoder"], tone(1.0)
    expected = load(recipe("audio.encoder", folder, UNTUNED, layers=[2])).encoder(wave)
    for _ in ("checked", "remembered"):
        encoder = load.__wrapped__(recipe("audio.encoder", folder, layers=[2])).encoder
        calls = [encoder, lambda wave, encoder=encoder: encoder.spell(wave)[0]]
        for call in 2 * (calls[::-1] if spells_first else calls):
            np.testing.assert_allclose(call(wave), expected, atol=1e-5)


def test_a_detector_gives_the_same_boxes_once_its_check_is_remembered(tiny):
    asked = recipe("vision.detector", tiny["vision.detector"], detector_size=64)
    (checked,), (remembered,) = (load.__wrapped__(asked).encoder(CROPS[1:], 0.1) for _ in range(2))
    assert len(checked) > 0
    np.testing.assert_array_equal(remembered, checked)


@pytest.mark.parametrize(
    ("param", "owner", "name", "change", "cause"),
    [
        ("text.turn_encoder", padded_text, "pack_linears", _gone, "renamed"),
        ("text.turn_encoder", padded_text, "pack_linears", _spoil, "results are off"),
        ("audio.encoder", folded_wav2vec2, "pack_linears", _gone, "renamed"),
        ("audio.encoder", folded_wav2vec2, "pack_linears", _spoil, "results are off"),
        ("vision.encoder", folded_dinov2, "scaled", _gone, "renamed"),
        ("vision.encoder", folded_dinov2, "pack_linears", _spoil, "results are off"),
    ],
)
def test_a_tuned_path_that_fails_or_errs_gives_way(tiny, monkeypatch, capsys, param, owner, name, change, cause):
    monkeypatch.setattr(owner, name, change)
    tried, untuned = (load.__wrapped__(recipe(param, tiny[param], runtime)) for runtime in (EXACT, UNTUNED))
    call = CALLS[param.partition(".")[0]]
    np.testing.assert_array_equal(call(tried.encoder), call(untuned.encoder))
    assert cause in capsys.readouterr().err and tried.meta["computed_in"] == "fp32 on cpu, untuned"


@pytest.mark.parametrize(
    ("param", "name"), [("audio.encoder", "hubert"), ("audio.encoder", "whisper"), ("vision.encoder", "resnet")]
)
def test_half_precision_that_errs_gives_way_to_fp32(saved, monkeypatch, capsys, param, name):
    def noisy(forward):
        return lambda self, x: torch.randn_like(forward(self, x)) if x.dtype == torch.bfloat16 else forward(self, x)

    for layer in (torch.nn.Conv1d, torch.nn.Conv2d):
        monkeypatch.setattr(layer, "forward", noisy(layer.forward))
    tried, exact = (load.__wrapped__(recipe(param, saved(name), runtime)) for runtime in (ROUNDED, UNTUNED))
    call = CALLS[param.partition(".")[0]]
    np.testing.assert_array_equal(call(tried.encoder), call(exact.encoder))
    assert "It runs in fp32" in capsys.readouterr().err and tried.meta["computed_in"].startswith("fp32")


@pytest.mark.parametrize("layers", [[0, 1], [2]])
def test_unpadded_whisper_is_the_librarys_call_where_the_sound_fills_its_window(saved, layers):
    padded, unpadded = (
        load.__wrapped__(recipe("audio.encoder", saved("whisper"), layers=layers, **settings)).encoder
        for settings in ({}, {"unpadded": True})
    )
    np.testing.assert_allclose(unpadded(tone(29.5)), padded(tone(29.5)), atol=1e-5)
    assert (len(unpadded(tone(2))), len(padded(tone(2)))) == (150, 1500)


def test_whisper_is_padded_as_in_training_when_it_predicts(project, saved):
    project.with_table(table_rows(12), clips=True)
    project.set({"audio.encoder": str(saved("whisper")), "audio.layers": "auto", "runtime.precision": "fp32"}).extract()
    padded = project.store().read("s3")["utterance.audio"]
    project.set({"audio.pad_whisper": False, "models": ["pcmnet"], "split.folds": 2}).build()
    unpadded = project.store().read("s3")["utterance.audio"]
    assert padded.shape == unpadded.shape and not np.array_equal(padded, unpadded)
    predictor = Predictor()
    sample = predictor.to_sample(Query(project.raw / "own" / "s3.mp4", "line d 3"), "new")
    with predictor.extracted([sample]) as scratch:
        np.testing.assert_array_equal(Store(scratch.features / "aligned").read("new")["utterance.audio"], unpadded)


@pytest.mark.parametrize(
    ("param", "name", "message"),
    [
        ("text.turn_encoder", "vit", "another role"),
        ("audio.encoder", "roberta", "another role"),
        ("vision.encoder", "hubert", "another role"),
        ("vision.detector", "resnet", "resnet cannot be loaded"),
        ("audio.aligner", "whisper", "cannot time the words.*Set audio.aligner"),
        ("audio.aligner", "hubert", "cannot time the words.*Set audio.aligner"),
    ],
)
def test_a_model_in_the_wrong_place(project, saved, param, name, message):
    with pytest.raises(DeadpanError, match=message):
        project.with_table(table_rows(1), clips=True).set({param: str(saved(name))}).extract()


@pytest.mark.parametrize(("text", "speech", "image"), [("roberta", "whisper", "siglip"), ("gpt2", "wavlm", "resnet")])
def test_other_encoders_train_are_fine_tuned_and_predict(project, saved, text, speech, image):
    names = {"text.turn_encoder": text, "text.dialogue_encoder": text, "audio.encoder": speech, "vision.encoder": image}
    layers = dict.fromkeys(["text.turn_layers", "text.dialogue_layers", "audio.layers"], "auto")
    project.with_table(table_rows(12), clips=True).set({param: str(saved(name)) for param, name in names.items()})
    training = {"models": ["cuci", "pcmnet", "mag"], "cuci.finetune_text": True, "split.folds": 2}
    project.set(layers | training | {"runtime.precision": "fp32"}).build()
    stored = [line.split(",") for line in project.report("predictions.csv").splitlines() if ",s3," in line][:3]
    for model, _, fold, *_, probability in stored:
        found = Predictor(models=[model], fold=int(fold)).predict(project.raw / "own" / "s3.mp4", "line d 3")
        assert found.models[model].probabilities["1"] == pytest.approx(float(probability), abs=1e-3)
    assert {row[0] for row in stored} == {"cuci", "pcmnet", "mag"}
