"""The options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipeline.messages.errors import DeadpanError

if TYPE_CHECKING:
    from pipeline.inference.packs.opening import Pack

Settings = Annotated[list[str] | None, Option("--set", "-S", metavar="NAME=VALUE", help="Override a param.")]
Text = Annotated[str | None, Option(help="What is said. Without it, Whisper transcribes the clip.")]
Context = Annotated[list[str] | None, Option(help="An earlier turn. Repeat it, the oldest first.")]
ContextSpeakers = Annotated[list[str] | None, Option(help="Who says each context turn.")]
ContextClip = Annotated[Path | None, Option(help="One clip with all the context turns.")]
Speaker = Annotated[str, Option(help="Who says the utterance.")]
Models = Annotated[list[str] | None, Option("--model", help="Use only this trained model.")]
Whisper = Annotated[str, Option(help="The Whisper model that transcribes.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Columns = Annotated[list[str] | None, Option(metavar="ROLE=HEADER", help="As data.columns. Repeat it for several.")]
Encoding = Annotated[str, Option(help="Of the tables or subtitles, if not UTF-8, UTF-16 or Western.")]
Format = Annotated[str, Option("--format", help="As data.format.")]
Files = Annotated[list[str] | None, Option(help="As data.files. Repeat it for several.")]
OnMissingLabel = Annotated[str, Option(help="As data.on_missing_label.")]
LabelCodes = Annotated[list[str] | None, Option(metavar="CELL=LABEL", help="As data.label_codes. Repeat it.")]
MultiLabel = Annotated[str, Option(metavar="auto|true|false", help="As data.multi_label.")]
TestLabels = Annotated[str, Option(metavar="auto|hidden|real", help="As data.test_labels.")]
ClipName = Annotated[str | None, Option(metavar="TEMPLATE", help="As data.clip_name, like 'ep{Episode}_{Line}'.")]
Start = Annotated[str | None, Option(metavar="TIME", help="Where the line starts in the clip: 62.5 or 1:02.5.")]
End = Annotated[str | None, Option(metavar="TIME", help="Where it ends.")]
Subtitles = Annotated[Path | None, Option(help="Default: a file with the video's name, or else its own track.")]
Track = Annotated[str | None, Option(help="The subtitle track, by its number from 1 or its language.")]
Transcribe = Annotated[bool, Option("--transcribe", help="Let Whisper find the lines, and use no subtitles.")]
ContextTurns = Annotated[int, Option(min=0, max=50, help="How many earlier lines are a line's context.")]
Language = Annotated[str | None, Option(help="The one that is spoken, like de or German. Default: it is detected.")]
From = Annotated[
    str | None, Option("--from", metavar="PACK", help="Use the models of a packed folder, or of its name on the hub.")
]
Trust = Annotated[bool, Option("--trust-remote-code", help="Let the model code that comes with that pack run.")]


def project_or_pack(name: str | None, trusted: bool) -> "Path | Pack":
    from pipeline.inference.packs.opening import open_pack

    if name is not None:
        return open_pack(name, trusted)
    if trusted:
        raise DeadpanError("--trust-remote-code is for a pack. Name one with --from, or leave it away.")
    return Path()


def seconds_option(time: str | None, option: str) -> float | None:
    from pipeline.datasets.cells import seconds

    try:
        return None if time is None else seconds(time)
    except ValueError as error:
        raise DeadpanError(f"{option} is {time!r}: {error}.") from error
