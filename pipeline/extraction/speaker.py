"""How surely each track speaks, from 0 to 1: whether its mouth opens as the voice swells.

The face model YuNet finds the face and five landmarks in a small picture of the head. The face is then held still, and
the optical flow of the lower lip is taken against that of the nose.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from scipy import signal, special, stats
from scipy.ndimage import gaussian_filter1d

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights import UnavailableError
from pipeline.encoders.weights.resolving import resolve
from pipeline.extraction.crops import head_square
from pipeline.extraction.extractor import Extractor, Item, Result
from pipeline.media.decoding import SAMPLE_RATE, Span
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import Sound, at_standard_level, read_sound
from pipeline.messages.errors import MissingExtraError
from pipeline.runtime.executor import Piece

# OpenCV runs YuNet on every system. Its makers' package `yuface` has the weights built in.
WEIGHTS = "opencv/face_detection_yunet/face_detection_yunet_2023mar.onnx"
LEAST_SCORE = 0.5

FaceRows = Callable[[np.ndarray], np.ndarray]  # BGR -> for each face: x, y, width, height, and five landmarks' x and y


def _in_opencv(weights: Path) -> FaceRows:
    detector = cv2.FaceDetectorYN.create(str(weights), "", (320, 320), LEAST_SCORE)

    def detect(image: np.ndarray) -> np.ndarray:
        height, width, _ = image.shape
        detector.setInputSize((width, height))
        _, rows = detector.detect(image)
        return np.zeros((0, 14)) if rows is None else rows[:, :14]

    return detect


def _in_yuface(image: np.ndarray) -> np.ndarray:
    import yuface

    _, boxes, landmarks = yuface.detect(image, LEAST_SCORE)
    return np.hstack([boxes, landmarks])


@cache
def _face_model() -> FaceRows:
    if find_spec("yuface"):
        return _in_yuface
    try:
        return _in_opencv(resolve(WEIGHTS, Path(), "the face model").path)
    except UnavailableError as error:
        raise MissingExtraError(
            f"Finding faces needs the face model {WEIGHTS}, which cannot be had. Connect to huggingface.co, or on "
            "Python 3.11 run `pip install yuface`; or set vision.people=all and vision.find_speaker=false, and use "
            "neither tight crops nor the encoder `motion`."
        ) from error


def find_faces(head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the faces in an RGB picture: rows of x, y, width and height, and faces x 5 x 2 landmarks."""
    rows = _face_model()(np.ascontiguousarray(head[..., ::-1])).astype(float)
    return rows[:, :4], rows[:, 4:].reshape(-1, 5, 2)


MOST_FPS = 30
HEAD_PX = 128
SMALLEST_HEAD_PX = 32
HEAD_SCALE = 1.2
FACE_TOP = 0.2  # where a person's own face is expected in the picture of their head
PATCH_PX = 48  # the side of the still picture
FACE_PX = 56  # a face's height in it
MOUTH_AT = (24, 28)  # x and y
LOWER_LIP = np.s_[32:40, 20:28]
NOSE = np.s_[16:24, 20:28]
LONGEST_STEP_S = 0.13  # beyond this or the next, it is another shot or another face
FARTHEST_STEP = 0.25  # in face heights
FEWEST_FRAMES = 8  # of a run
MOST_FRAMES = 300


@dataclass(frozen=True)
class Face:
    time_s: float
    grey: np.ndarray  # the head
    corner: np.ndarray  # of `grey`, in the frame's pixels like all that follows
    pixel: float  # the size of one of its pixels
    landmarks: np.ndarray  # 5 x 2: the eyes, the nose and the corners of the mouth
    height: float

    def follows(self, last: "Face") -> bool:
        moved = np.linalg.norm((self.landmarks - last.landmarks).mean(0))
        return bool(self.time_s - last.time_s <= LONGEST_STEP_S and moved <= FARTHEST_STEP * self.height)


def face_in(image: np.ndarray, box: Sequence[float], time_s: float) -> Face | None:
    """Finds the face of the person in a box, and not that of a neighbour who leans into it."""
    left, top, side = head_square(image, box, HEAD_SCALE)
    if side < SMALLEST_HEAD_PX:
        return None
    smoothly = cv2.INTER_AREA if side > HEAD_PX else cv2.INTER_LINEAR
    head = cv2.resize(image[top : top + side, left : left + side], (HEAD_PX, HEAD_PX), interpolation=smoothly)
    boxes, landmarks = find_faces(head)
    corner = np.array([left, top])
    pixel = side / HEAD_PX
    middles = left + pixel * (boxes[:, 0] + boxes[:, 2] / 2)
    tops = top + pixel * boxes[:, 1]
    distances = np.abs(middles - (box[0] + box[2]) / 2) + np.abs(tops - box[1] - FACE_TOP * side)
    inside = np.flatnonzero((middles > box[0]) & (middles < box[2]))
    if not len(inside):
        return None
    nearest = inside[distances[inside].argmin()]
    grey = cv2.cvtColor(head, cv2.COLOR_RGB2GRAY)
    return Face(time_s, grey, corner, pixel, corner + pixel * landmarks[nearest], pixel * boxes[nearest, 3])


def _still(face: Face, landmarks: np.ndarray, height: float) -> np.ndarray:
    eyes = landmarks[:2].mean(0)
    mouth = landmarks[3:].mean(0)
    x, y = (mouth - eyes) / max(float(np.linalg.norm(mouth - eyes)), 1e-6)
    turn = np.array([[y, x], [-x, y]]) * height / FACE_PX / face.pixel
    matrix = np.c_[turn, (mouth - face.corner) / face.pixel - turn @ MOUTH_AT]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(face.grey, matrix, (PATCH_PX, PATCH_PX), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def steadied(run: list[Face]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the landmarks and the heights of a run of faces, without the face model's jitter."""
    landmarks = gaussian_filter1d(np.array([face.landmarks for face in run]), 1.5, axis=0, mode="nearest")
    return landmarks, gaussian_filter1d(np.array([face.height for face in run]), 6, mode="nearest")


def mouth_openings(run: list[Face]) -> np.ndarray:
    """Returns rows of two frames' times and how far the mouth opened between them, in face heights."""
    stills = np.array([_still(*each) for each in zip(run, *steadied(run), strict=True)])
    stills = (128 + 45 * (stills - stills.mean()) / max(stills.std(), 1)).clip(0, 255).astype(np.uint8)
    steps = []
    for n in range(len(run) - 1):
        flow = np.zeros((PATCH_PX, PATCH_PX, 2), np.float32)
        down = cv2.calcOpticalFlowFarneback(stills[n], stills[n + 1], flow, 0.5, 1, 7, 3, 5, 1.1, 0)[..., 1]
        steps.append((run[n].time_s, run[n + 1].time_s, float(down[LOWER_LIP].mean() - down[NOSE].mean()) / FACE_PX))
    return np.array(steps)


def face_runs(
    clip: Path, cut: Span | None, boxes: Sequence[Sequence[float]], reach_s: float
) -> Iterator[tuple[int, list[Face]]]:
    """Yields each run of consecutive frames that show one face, with its track. A box is track, time, x0, y0, x1, y1.

    A track is followed for `reach_s` beyond its first and last box.
    """
    table = np.array(boxes, float).reshape(-1, 6)
    tracks = {int(track): table[table[:, 0] == track, 1:] for track in np.unique(table[:, 0])}
    runs: dict[int, list[Face]] = {}
    for time_s, frame in sample_frames(clip, MOST_FPS, cut) if tracks else ():
        present = [track for track, rows in tracks.items() if rows[0, 0] - reach_s <= time_s <= rows[-1, 0] + reach_s]
        image = to_rgb(frame) if present else np.zeros(0)
        ended = [(track, runs.pop(track)) for track in list(runs) if track not in present]
        for track in present:
            box = [float(np.interp(time_s, tracks[track][:, 0], edge)) for edge in tracks[track][:, 1:].T]
            if face := face_in(image, box, time_s):
                if (run := runs.get(track)) and (len(run) >= MOST_FRAMES or not face.follows(run[-1])):
                    ended.append((track, runs.pop(track)))
                runs.setdefault(track, []).append(face)
        yield from ((track, run) for track, run in ended if len(run) >= FEWEST_FRAMES)
    yield from ((track, run) for track, run in runs.items() if len(run) >= FEWEST_FRAMES)


# These constants were chosen on half of the clips of `mustard_video` (docs/results.md).
WINDOW = 640  # samples
HOP = 160
BAND_HZ = (700, 3500)  # an open mouth lets these frequencies out
RANGE_DB = 25
LAGS_S = np.arange(-0.1, 0.33, 0.02)  # of the sound behind the picture; clips from TV are often out of step
USUAL_LAG_S = 0.07
LAG_SPREAD_S = 0.12
INDEPENDENT = 0.6  # the share of frames that count as evidence of their own
ENOUGH_EVIDENCE = 0.5  # nats, for a score of a half
LEAST_SPEED = 0.08  # face heights a second; a stiller mouth scores less


def _voice(sound: Sound) -> tuple[np.ndarray, np.ndarray]:
    """Returns times, and the voice's level at each in dB."""
    wave = np.pad(at_standard_level(sound.wave), (0, max(0, WINDOW - len(sound.wave))))
    hertz, times, spectra = signal.spectrogram(wave, SAMPLE_RATE, "hann", WINDOW, WINDOW - HOP)
    power = spectra[(hertz >= BAND_HZ[0]) & (hertz < BAND_HZ[1])].sum(0, dtype=float)
    return sound.start_s + times, 10 * np.log10(power + np.percentile(power, 95) * 10 ** (-RANGE_DB / 10) + 1e-15)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(-1, keepdims=True)) / (values.std(-1, keepdims=True) + 1e-6)


def synchrony(movements: np.ndarray, times: np.ndarray, level: np.ndarray) -> float:
    """Scores how well a mouth follows the voice. The evidence is averaged over lags, so a lucky one counts little."""
    before, after, opening = movements.T
    if not np.ptp(level):
        return 0.0
    swell = np.interp(after + LAGS_S[:, None], times, level) - np.interp(before + LAGS_S[:, None], times, level)
    ranks = stats.norm.ppf((stats.rankdata(opening) - 0.5) / len(opening))  # a jerk of the head is one frame of many
    correlations = _standard(swell) @ _standard(ranks) / len(opening)
    prior = special.log_softmax(-0.5 * np.square((LAGS_S - USUAL_LAG_S) / LAG_SPREAD_S))
    evidence = special.logsumexp(prior + correlations * np.abs(correlations) * INDEPENDENT * len(opening) / 2)
    speed = np.abs(opening).sum() / (after - before).sum()
    return float(special.expit(evidence - ENOUGH_EVIDENCE) * min(1, speed / LEAST_SPEED))


def speaking(clip: Path, cut: Span | None, boxes: Sequence[Sequence[float]], fps: float) -> np.ndarray:
    """Returns the score of each box's track, or 0 if it shows no face. A box is track, time, x0, y0, x1, y1."""
    openings = defaultdict(list)
    for track, run in face_runs(clip, cut, boxes, 0.5 / fps):
        openings[track].append(mouth_openings(run))
    voice = _voice(read_sound(clip, cut))
    scores = {track: synchrony(np.concatenate(steps), *voice) for track, steps in openings.items()}
    return np.array([scores.get(int(box[0]), 0) for box in boxes], np.float32)


def score_tracks(item: Item, recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    assert item.clip
    yield Piece(None, note=speaking(item.clip, item.cut, item.inputs["boxes"], recipe.settings["fps"]))


def track_scores(_item: Item, scores: list[np.ndarray], _outputs: list[None]) -> Result:
    return Result({"speaking": scores[0]})


SPEAKING = Extractor("speaking", score_tracks, None, track_scores, workers_from=2)
