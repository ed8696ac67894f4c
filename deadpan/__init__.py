"""deadpan's public names: trained models on new clips, and a project's features. See docs/predict.md."""

import importlib.util
from pathlib import Path


def _require_own_packages() -> None:
    """Raises `ImportError` if a user's file hides one of the two packages that hold the code."""
    for package, own_file in (("pipeline", "schema/checkpoint.py"), ("models", "common/batch.py")):
        spec = importlib.util.find_spec(package)
        folders = list(spec.submodule_search_locations or ()) if spec else []
        if spec and not any(Path(folder, own_file).is_file() for folder in folders):
            found = folders[0] if folders else spec.origin
            raise ImportError(
                f"{found} is in the way: Python imports it in place of deadpan's own package `{package}`. "
                f"Rename it, say to my_{Path(str(found)).name}, or work in another folder, and restart Python."
            )


_require_own_packages()

from pipeline import __version__ as __version__  # noqa: E402
from pipeline.api import *  # noqa: E402, F403
from pipeline.api import __all__ as __all__  # noqa: E402
