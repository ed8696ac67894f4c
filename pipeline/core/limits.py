"""Sizes past which input is refused before any long work starts."""

MAX_CLIP_S = 20 * 60  # forced alignment takes memory in proportion to seconds times letters
MAX_FRAME_SIDE_PX = 8192
MAX_TABLE_BYTES = 256 << 20  # for a workbook, once unpacked
MAX_PICKLE_BYTES = 16 << 30
MAX_UNPACKED_BYTES = 32 << 30
