"""Whatever the settings, the stages sign their features as a prediction would extract them."""

import shutil
from importlib import import_module

import pytest

from pipeline.inference.new_features import require_same_extraction
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import EXTRACTION
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages import ingest
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_feature_info
from tests.support import ROOT, table_rows


def features_as_dvc_builds_them(project):
    shutil.copy(ROOT / "dvc.yaml", project.folder)
    ingest.main()
    for name in EXTRACTION:
        stage = import_module(f"pipeline.stages.{name}")
        launch(stage.run, stage.SECTIONS, name)
    return read_feature_info(project.store())


@pytest.mark.parametrize(
    "settings",
    [
        {"data.modalities": ["text"], "text.max_tokens": 8},
        {"data.modalities": ["audio"], "audio.second_encoder": "prosody", "audio.trim_to_speech": False},
        {"data.modalities": ["video"], "vision.find_speaker": True, "vision.second_encoder": "motion"},
        {"runtime.precision": "int8", "vision.less_track_mean": True},
    ],
    ids=["text", "audio", "video", "int8"],
)
def test_other_code_passes_only_if_it_gives_the_signed_features(project, settings):
    rows = table_rows(2, context=lambda n: f"before {n}")
    features = features_as_dvc_builds_them(project.with_table(rows, clips=True).set(settings))
    signed = features.extraction
    signed.provenance = signed.provenance.model_copy(update={"code": {"pipeline/other.py": "01"}})
    judged = features, project.params[Runtime].without_int8, project.workspace
    require_same_extraction(*judged)
    modality = features.dataset.modalities[-1]
    name = f"spoken/utterance.{modality}"
    signed.signature.sketches[name] = [1 + 2 * value for value in signed.signature.sketches[name]]
    with pytest.raises(DeadpanError, match=f"other {modality} features"):
        require_same_extraction(*judged)
