"""How a head and its mouth move, without how they look.

This family reads every frame and not a crop, so it has no `load`: `pipeline.extraction.faces` runs it.
"""

import numpy as np

ACCEPTS = ()

MOVEMENTS = ("sideways", "down", "nearer", "tilt", "turn", "nod", "mouth wider", "mouth open")
USUAL_SPEED = 0.1  # face heights or radians a second; speeds far above it count by their logarithm


def poses(landmarks: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Returns where a face is in each frame, in all of `MOVEMENTS` but the last: frames x 5 x 2, frames -> frames x 7.

    Lengths are in face heights, and the tilt is in radians.
    """
    left_eye, right_eye, nose, left_corner, right_corner = (landmarks @ [1, 1j]).T / heights.mean()
    middle = (left_eye + right_eye + left_corner + right_corner) / 4
    tilt = np.angle(right_eye - left_eye + right_corner - left_corner)
    nose_offset = (nose - middle) * np.exp(-1j * tilt)
    mouth_width = np.abs(right_corner - left_corner)
    return np.c_[middle.real, middle.imag, np.log(heights), tilt, nose_offset.real, nose_offset.imag, mouth_width]


def motion_vector(velocities: np.ndarray) -> np.ndarray:
    """Returns the mean velocity of each of `MOVEMENTS` over some frames, and then its mean speed."""
    return np.arcsinh(np.r_[velocities.mean(0), np.abs(velocities).mean(0)] / USUAL_SPEED)
