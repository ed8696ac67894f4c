"""The size past which a downloaded archive is refused before it is unpacked."""

MAX_UNPACKED_BYTES = 32 << 30
