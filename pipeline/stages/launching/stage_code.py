"""The modules that an extraction stage loads by name, which its imports therefore do not show."""

from pipeline.cache.code_versions import modules_in

STAGE_OF_ROLE = {"text": "text", "speech": "audio", "people": "detect", "image": "vision"}
EXTRACTORS = {
    "text": ("text.token_states",),
    "speech": ("speech.ctc_pass", "speech.frame_features"),
    "people": ("video.boxes", "video.exact_boxes", "video.speaking"),
    "image": ("video.crops",),
}


def loaded_by_name(role: str) -> list[str]:
    """The role's encoder families, and the extractors that run them."""
    extractors = [f"pipeline.extraction.{name}" for name in EXTRACTORS[role]]
    return [*extractors, *modules_in(f"pipeline.encoders.{role}")]
