"""OpenCV's wheel needs system libraries that servers and containers often lack. `make` runs this before it installs."""

import ctypes
import sys
from importlib import import_module

from pipeline.messages.errors import DeadpanError, without_traceback

LIBRARIES = ("libGL.so.1", "libglib-2.0.so.0")


def require_opencv() -> None:
    """Raises if OpenCV lacks a system library. It is slow to load, so it is tried only if one is missing."""
    try:
        for name in LIBRARIES if sys.platform == "linux" else ():
            ctypes.CDLL(name)
    except OSError as error:
        try:
            import_module("cv2")
        except ImportError:
            raise DeadpanError(
                f"OpenCV, which video needs, cannot load ({error}). On Debian or Ubuntu, run "
                "`apt-get install libgl1 libglib2.0-0`; on Fedora, `dnf install mesa-libGL glib2`. "
                "Without root, replace opencv-python by opencv-python-headless after `make install`."
            ) from error


if __name__ == "__main__":
    with without_traceback():
        require_opencv()
