"""Decoding and repairing text."""

import codecs
import re

_MAC_APOSTROPHE = re.compile(r"(?<=[A-Za-z])Õ(?=(?:s|t|m|d|re|ve|ll)\b)")  # Mac Roman read as Latin-1


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("deadpan_cp1252", _as_cp1252)


def decode(content: bytes) -> str:
    """UTF-16 or UTF-8, with any bytes that are not UTF-8 taken as cp1252: real files mix the two."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    for start, encoding in enumerate(["utf-16-be", "utf-16-le"]):
        if content[start:40:2].count(0) > 10:
            return content.decode(encoding, "replace")
    return content.decode("utf-8", "deadpan_cp1252").lstrip("\ufeff").rstrip("\x1a")


def clean(text: str) -> str:
    """Repair mis-encoded characters, and make every run of white space one space."""
    if not (text.isascii() and text.isprintable()):
        import ftfy

        text = ftfy.fix_text(text, unescape_html=False, uncurl_quotes=False, fix_character_width=False)
        text = _MAC_APOSTROPHE.sub("\u2019", text).replace("\u200b", "")
    return " ".join(text.split())
