"""Decoding and repairing text."""

import re
from pathlib import Path

from pipeline.messages.errors import DeadpanError

# In a short file, other encodings cannot be told from these with any certainty.
GUESSES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "latin-1"]
REMEDY = "Save it as UTF-8, or name its encoding (gbk, shift_jis, cp1251, ...) with data.encoding or --encoding."
LFS_POINTER = "it is a Git LFS pointer, and not the file itself; run `git lfs pull` in its repository"
_LFS_START = b"version https://git-lfs.github.com/spec/"
_MAC_APOSTROPHE = re.compile(r"(?<=[A-Za-z])Õ(?=(?:s|t|m|d|re|ve|ll)\b)")  # Mac Roman read as Latin-1
_ACCENTED_RUN = re.compile(r"[\x80-\x9f\xa1-\xff]{4,}")


def is_lfs_pointer(path: Path) -> bool:
    """Whether it is the stub that git leaves in place of a large file that was not fetched."""
    if not path.is_file() or path.stat().st_size > 1024:
        return False
    return path.read_bytes().startswith(_LFS_START)


def encoding_of(content: bytes, named: str) -> str:
    if named != "auto":
        return named
    import chardet

    return chardet.detect(content, include_encodings=GUESSES, max_bytes=len(content) + 1)["encoding"] or "utf-8"


def read_text(path: Path, named: str, notes: list[str]) -> str:
    """Decodes a user's file. `named` is an encoding or `auto`; a doubtful guess is added to `notes`."""
    content = path.read_bytes()
    if content.startswith(_LFS_START):
        raise DeadpanError(f"{path}: {LFS_POINTER}.")
    encoding = encoding_of(content, named)
    try:
        text = content.decode(encoding).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeError as error:
        raise DeadpanError(f"{path} is not text in the encoding {encoding} ({error}). {REMEDY}") from error
    if named == "auto" and not text.isascii() and not encoding.lower().startswith("utf"):
        for line in text.split("\n"):
            if (run := _ACCENTED_RUN.search(clean(line))) and len(set(run[0])) > 2:
                raise DeadpanError(f"{path} is in an unknown encoding: as Western text it reads {run[0]!r}. {REMEDY}")
        notes.append(f"{path.name} is not UTF-8, and was read as Western text. If it is not, give --encoding.")
    return text


def clean(text: str) -> str:
    """Repairs mis-encoded characters, and makes every run of white space one space."""
    if not (text.isascii() and text.isprintable()):
        import ftfy

        text = ftfy.fix_text(text, unescape_html=False, uncurl_quotes=False, fix_character_width=False)
        text = _MAC_APOSTROPHE.sub("\u2019", text).replace("\u200b", "")
    return " ".join(text.split())
