"""Download a corpus from its publishers into raw/NAME, and say its licence and citation."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.datasets.corpora import mustard
from pipeline.datasets.corpora.download import (
    REMOTES,
    DownloadError,
    Remote,
    downloading_into,
    fetch_clips,
    fetch_file,
    fetch_mustard,
    not_downloaded,
)
from pipeline.datasets.source import DatasetFolder
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import csv_text, sweep, write_bytes, write_text
from pipeline.storage.workspace import Workspace

_MELD = "declare-lab/MELD/ca3e1266db4cc4a4e802156e2f721c4cd114a696/data/MELD"
MELD_TABLES = [
    Remote(f"{_MELD}/train_sent_emo.csv", "d2fa2d6529cf03cac2989efec05c9b27d8fd2f4c8fc5974c7ae88aa537fa02db"),
    Remote(f"{_MELD}/dev_sent_emo.csv", "2e89c6f8aa182d6f62f8c6331aece905ac7273ca4999660bfb5213e1d0370c1c"),
    Remote(f"{_MELD}/test_sent_emo.csv", "8d37103938f7067600839fe29d5a114a6cd1bcdafb75bec101e06464c5006888"),
]
# By the name of the table that each becomes. The checksum is that table's.
_OUTPUTS = "qiuchili/llm_sarcasm_detection/7af7e253b2b8c2ecaab9596f43695a82b5c486ce/output/main"
OUTSIDE_PREDICTIONS = {
    "claude-3.5-sonnet.csv": Remote(
        f"{_OUTPUTS}/claude/io/output_io_mustard.csv",
        "8d2882290485ecf219d51c2eaebc50138c58e8db31a17d0d6c483aa6d0782225",
    ),
    "llama-3-8b.csv": Remote(
        f"{_OUTPUTS}/llama/output_io_mustard.csv", "1ba1898a646c89a814ad45f5bd98b2b61144654a0c4238875cebe0a8f607e5f5"
    ),
}
VIDEO_IDS = """
    1_60 1_70 1_175 1_182 1_276 1_410 1_427 1_430 1_467 1_533 1_672 1_971 1_1001 1_1003 1_1144 1_1180 1_1185 1_1262
    1_1296 1_1466 1_1470 1_1484 1_1549 1_1560 1_1627 1_1638 1_1666 1_1678 1_1722 1_1803 1_1987 1_2075 1_2198 1_2216
    1_2354 1_2420 1_2423 1_2464 1_2575 1_2616 1_2669 1_2778 1_2792 1_2830 1_2853 1_3125 1_3256 1_3287 1_3293 1_3348
    1_3660 1_3837 1_3842 1_4281 1_4290 1_4477 1_4850 1_5058 1_5679 1_6039 1_6165 1_6221 1_6428 1_6648 1_6683 1_7443
    1_7449 1_7661 1_7894 1_8217 1_10810 1_10829 1_10849 1_10859 1_10890 1_11021 1_11055 1_11224 1_11232 1_11306
    1_11439 1_11699 1_11736 1_11773 1_11924 2_498 2_574 2_73 2_297 2_508 2_241 2_50 2_206 2_15 2_586 2_66 2_345
    2_518 2_450 2_567 2_104 2_288 2_428 2_268 2_112 2_359 2_141 2_197 2_440 2_20 2_602 2_88 2_557 2_163 2_87 2_267
    2_284 2_191 2_208 2_119 2_406 2_77 2_559 2_313 2_125 2_295 2_13 2_482 2_193 2_203 2_426 2_357 2_316 2_8 2_343
    2_334 2_367 2_225 2_514 2_43 2_575 2_339 2_69 2_177 2_446 2_318 2_78 2_337 2_419 2_422 2_91 2_560 2_53 2_56
    2_504 2_54 2_253 2_555 2_441 2_218 2_415 2_537 2_397 2_243 2_245 2_176 2_58 2_534 2_550 2_251 2_205 2_517 2_317
    2_254 2_302 2_548 2_128 2_146 2_97 2_7 2_319 2_118 2_231 2_388 2_351 2_612 2_378 2_9 2_45 2_398 2_462 2_471
    2_361 2_190 2_209 2_596 2_491 2_170 2_178 2_373 2_623 2_131 2_236 2_242 2_169 2_235 2_34 2_608 2_524
"""


def _fetch_tables(
    remotes: dict[str, Remote], folder: Path, scratch: Path, convert: Callable[[bytes], bytes] = bytes
) -> None:
    """Downloads each table that `folder` lacks, under its key in `remotes`."""
    failures = []
    with downloading_into(folder, scratch):
        sweep(folder, by_age=False)
        for name, remote in remotes.items():
            if not _is_there(folder, name, remote):
                try:
                    write_bytes(folder / name, fetch_file(remote, scratch, convert))
                except DownloadError as error:
                    failures.append(f"{folder / name}, from {error}")
    if failures and convert is not bytes:  # a file that the user put in place would not be converted
        raise DeadpanError(listing(f"{folder.name} could not be downloaded. Run this again later:", failures))
    if failures:
        raise not_downloaded(folder.name, failures)


def _is_there(folder: Path, name: str, remote: Remote) -> bool:
    """Says whether `folder` has a file of that name, and warns if it is not the published one."""
    path = DatasetFolder(folder).find(name)
    if path and file_sha256(path) != remote.sha256:
        warn(f"{path} differs from the published file, and is kept. To get the published one, move yours away.")
    return path is not None


def _mustard(folder: Path, scratch: Path, with_clips: bool) -> None:
    fetch_mustard(folder, with_clips, "own", scratch)
    for role in ("annotations", "folds", "valence"):
        _is_there(folder, REMOTES[role].name, REMOTES[role])


def _published_annotations(raw: Path, scratch: Path) -> dict[str, object]:
    """Returns MUStARD's samples by id, in their published order. It gets `raw/mustard` without its clips."""
    fetch_mustard(raw / "mustard", False, "own", scratch)
    path = DatasetFolder(raw / "mustard").find(mustard.ANNOTATIONS)
    if path and file_sha256(path) == REMOTES["annotations"].sha256:
        return json.loads(path.read_bytes())
    try:
        with downloading_into(raw, scratch):
            return json.loads(fetch_file(REMOTES["annotations"], scratch))
    except DownloadError as error:
        raise DeadpanError(f"{path} is not the published file, which cannot be had from {error}. Try later.") from error


def _copy_video_clips(ids: list[str], folder: Path, scratch: Path) -> None:
    """Takes the clips from `raw/mustard` where it has them, and the others from MUStARD's archive."""
    wanted = {f"{id_}.mp4" for id_ in ids}
    clips = folder / "utterances_final"

    def lacking() -> list[str]:
        return sorted(name for name in wanted if not (clips / name).exists())

    for path in DatasetFolder(folder.with_name("mustard")).files:
        if path.name in wanted and not (clips / path.name).exists():
            write_bytes(clips / path.name, path.read_bytes())
    try:
        if lacking():
            fetch_clips(
                folder, scratch, lambda member: f"{clips.name}/{member.name}" if member.name in wanted else None
            )
    except DownloadError as error:
        raise not_downloaded(folder.name, [f"{folder / REMOTES['clips'].name}, from {error}"]) from error
    if absent := lacking():
        raise DeadpanError(
            f"{REMOTES['clips'].name} lacks {len(absent)} of the clips, such as {absent[0]}. "
            "Check HF_ENDPOINT, or replace your copy of the archive."
        )


def _mustard_video(folder: Path, scratch: Path, with_clips: bool) -> None:
    samples = _published_annotations(folder.parent, scratch)
    ids = VIDEO_IDS.split()
    chosen = json.dumps({id_: samples[id_] for id_ in ids}, indent=1)
    with downloading_into(folder, scratch):
        sweep(folder, by_age=False)
        if with_clips:
            _copy_video_clips(ids, folder, scratch)
        if not (folder / mustard.ANNOTATIONS).exists():  # last, so that half a download is no dataset
            write_text(folder / mustard.ANNOTATIONS, chosen)


def _mustard_pp(folder: Path, scratch: Path, with_clips: bool) -> None:
    _fetch_tables({REMOTES["valence"].name: REMOTES["valence"]}, folder, scratch)


def _meld(folder: Path, scratch: Path, with_clips: bool) -> None:
    _fetch_tables({remote.name: remote for remote in MELD_TABLES}, folder, scratch)


def _with_ids(ids: list[str], published: bytes) -> bytes:
    """Turns a model's published outputs, which are in MUStARD's order, into a table of ids and predictions."""
    rows = csv.DictReader(io.StringIO(published.decode(errors="replace"), newline=""))
    return csv_text([("id", "prediction"), *zip(ids, (row.get("pred") for row in rows), strict=False)]).encode()


def _outside_predictions(folder: Path, scratch: Path, with_clips: bool) -> None:
    ids = list(_published_annotations(folder.parent, scratch))
    _fetch_tables(OUTSIDE_PREDICTIONS, folder, scratch, partial(_with_ids, ids))


@dataclass(frozen=True)
class Corpus:
    title: str
    fetch: Callable[[Path, Path, bool], None]  # given its folder, a scratch folder, and whether to get clips
    licence: str
    citations: tuple[str, ...]
    settings: str  # for `dvc exp run`
    clips: str = ""  # how to get them by hand


CASTRO = 'Castro et al., "Towards Multimodal Sarcasm Detection (An _Obviously_ Perfect Paper)", ACL 2019'
RAY = 'Ray et al., "A Multimodal Corpus for Emotion Recognition in Sarcasm", LREC 2022'
MUSTARD_LICENCE = "MIT for the annotations. The clips are copyrighted TV footage: do not pass them on."
NO_LICENCE = "Its repository names none. Ask its publishers before you pass it on."
TEXT_ONLY = "-S 'data.modalities=[text]'"
CORPORA = {
    "mustard": Corpus(
        "MUStARD: 690 lines with the official folds, and 1.4 GB of clips",
        _mustard,
        MUSTARD_LICENCE,
        (CASTRO, f"{RAY}, for the valence"),
        "-S data.name=mustard",
    ),
    "mustard_video": Corpus(
        "209 of MUStARD's lines with their clips, out of the same 1.4 GB",
        _mustard_video,
        MUSTARD_LICENCE,
        (CASTRO, f"{RAY}, for the valence"),
        "-S data.name=mustard_video -S data.folds_from=mustard -S data.valence=mustard",
    ),
    "mustard_pp": Corpus(
        "MUStARD++: the text and labels of 1,202 lines",
        _mustard_pp,
        NO_LICENCE,
        (RAY,),
        f"-S data.name=mustard_pp {TEXT_ONLY}",
        "Download final_utterance_videos and final_context_videos from the Google Drive folder that "
        "https://github.com/cfiltnlp/MUStARD_Plus_Plus links to, and put both into raw/mustard_pp.",
    ),
    "meld": Corpus(
        "MELD: the text, emotion and sentiment of 13,708 lines of Friends",
        _meld,
        "GPL-3.0",
        ('Poria et al., "MELD: A Multimodal Multi-Party Dataset for Emotion Recognition in Conversations", ACL 2019',),
        f"-S data.name=meld -S data.task=emotion {TEXT_ONLY}",
        "Download MELD.Raw.tar.gz (11 GB) from https://huggingface.co/datasets/declare-lab/MELD, and unpack "
        "train_splits, dev_splits_complete and output_repeated_splits_test into raw/meld.",
    ),
    "outside_predictions": Corpus(
        "Two language models' zero-shot answers for MUStARD's lines",
        _outside_predictions,
        NO_LICENCE,
        ('Yao et al., "Is Sarcasm Detection A Step-by-Step Reasoning Process in Large Language Models?", AAAI 2025',),
        f"-S data.name=mustard {TEXT_ONLY} -S 'baselines.predictions=["
        + ",".join(f"raw/outside_predictions/{name}" for name in OUTSIDE_PREDICTIONS)
        + "]'",
    ),
}


def command(
    name: Annotated[str | None, Argument(help="The corpus. Omit it to list them.")] = None,
    no_clips: Annotated[bool, Option("--no-clips", help="Get only the text and the labels.")] = False,
) -> None:
    if name is None:
        print("\n".join(f"{key:21}{corpus.title}" for key, corpus in CORPORA.items()))
        return
    if name not in CORPORA:
        raise DeadpanError(f"deadpan cannot download {name!r}. Choose from {', '.join(CORPORA)}.")
    workspace = Workspace.current()
    if not workspace.is_project:
        raise DeadpanError("this folder has no params.yaml. Run this in a project; `deadpan init DIR` makes one.")
    corpus = CORPORA[name]
    corpus.fetch(workspace.raw / name, workspace.cache_folder / "downloads" / "mustard", not no_clips)
    print(f"raw/{name} is ready.")
    print(f"Licence: {corpus.licence}")
    for citation in corpus.citations:
        print(f"Cite: {citation}.")
    if corpus.clips and not no_clips:
        print(f"Clips: {corpus.clips}")
    needs_text_only = no_clips and TEXT_ONLY not in corpus.settings
    print(f"Next: dvc exp run {corpus.settings}" + (f" {TEXT_ONLY}" if needs_text_only else ""))
