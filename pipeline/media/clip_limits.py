"""Sizes past which a clip is refused before any long work starts."""

MAX_CLIP_S = 20 * 60  # forced alignment takes memory in proportion to seconds times letters
MAX_FRAME_SIDE_PX = 8192
