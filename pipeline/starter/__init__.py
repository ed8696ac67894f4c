"""The pack that comes with deadpan. README.md is its card, and `make starter` writes the other files here."""

from pathlib import Path

NAME = "starter"
FOLDER = Path(__file__).parent
NOTICE = (
    "This is the starter model, which learned from 6,000 model-written lines. It reads only the words of the line, "
    "and not the voice, the face or the context. On sitcom dialogue it is wrong about one time in three."
)
