"""The options that several commands have."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
Format = Annotated[str, Option("--format", help="The dataset's layout, as in data.format.")]
Columns = Annotated[
    list[str] | None, Option(metavar="ROLE=HEADER", help="The column with a role, by name or position. Repeat it.")
]
Encoding = Annotated[str, Option(help="The text files' encoding, if it is not UTF-8, UTF-16 or Western.")]
Start = Annotated[str | None, Option(metavar="TIME", help="Where the line starts in the clip: 62.5 or 1:02.5.")]
End = Annotated[str | None, Option(metavar="TIME", help="Where it ends.")]
Subtitles = Annotated[Path | None, Option(help="Default: a file with the video's name, or else its own track.")]
Track = Annotated[str | None, Option(help="The subtitle track, by its number from 1 or its language.")]
Transcribe = Annotated[bool, Option("--transcribe", help="Let Whisper find the lines, and use no subtitles.")]
ContextTurns = Annotated[int, Option(min=0, max=50, help="How many earlier lines are a line's context.")]
Language = Annotated[str | None, Option(help="The one that is spoken, like de or German. Default: it is detected.")]
From = Annotated[
    str | None, Option("--from", metavar="PACK", help="Use a packed folder, its name on the hub, or starter.")
]
Trust = Annotated[bool, Option("--trust-remote-code", help="Let the model code that comes with that pack run.")]


def _setting(metavar: str, help_: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help_)]


# One for each setting of a dataset's description.
READING_OPTIONS: dict[str, Any] = {
    "file": Annotated[list[str] | None, Option(help="A table, sheet or text file of the dataset. Repeat it.")],
    "encoding": Encoding,
    "header": _setting("true|false", "Whether a table's first row names its columns."),
    "column": Columns,
    "turns": _setting("PATH", "The keys that lead to a dialogue's turns in JSON, like '*.Dialog'."),
    "turn_separator": _setting("TEXT", "What stands between the turns of a dialogue in one cell."),
    "clip_name": Annotated[str | None, Option(metavar="TEMPLATE", help="The clips' names, like 'ep{Episode}_{Line}'.")],
    "name_pattern": _setting("PATTERN", "Takes columns from the clips' names, like '{speaker}_{label}_*'."),
    "transcripts": _setting("PATH", "A folder with a text file for each clip, a file with a line for each, or none."),
    "frame_rate": _setting("NUMBER", "The frames a second that the table's times count."),
    "split_name": Annotated[
        list[str] | None, Option(metavar="NAME=SPLIT", help="Which split a name stands for. Repeat it.")
    ],
    "label_code": Annotated[
        list[str] | None, Option(metavar="CELL=LABEL", help="What a label's cell means. Repeat it.")
    ],
    "on_missing_label": _setting("fail|drop", "What becomes of a row without a label or a text."),
    "multi_label": _setting("true|false", "Whether a cell can hold several labels."),
    "test_labels": _setting("hidden|real", "Whether the test part's labels are withheld."),
    "valence_scale": _setting("LOW..HIGH", "The most negative and the most positive valence, like 1..5."),
    "keep_text": Annotated[bool | None, Option(help="Keep the text as written, with directions and credits.")],
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command all of `READING_OPTIONS` in place of its parameter `reading`, which they are passed in."""
    signature = inspect.signature(command)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]
    for name, annotation in READING_OPTIONS.items():
        default = "auto" if name == "encoding" else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    @wraps(command)
    def run(**options: Any) -> None:
        from pipeline.datasets.read_options import REPEATED, from_options

        settings = {REPEATED.get(name, name): options.pop(name) for name in READING_OPTIONS}
        command(reading=from_options(settings.pop("columns"), settings.pop("encoding"), **settings), **options)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
