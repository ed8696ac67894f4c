"""How DVC enters a stage."""

import atexit
import gc
from collections.abc import Callable, Iterable

from pipeline.config.params import Params
from pipeline.runtime.errors import without_traceback
from pipeline.storage.workspace import Workspace


def launch(run: Callable[[Params, Workspace], object], sections: Iterable[str]) -> None:
    """The stage sees only the sections it declares, so it cannot depend on a param that DVC does not watch."""
    atexit.register(gc.freeze)  # or Python spends a second or two on collecting the libraries as it exits
    with without_traceback():
        params, workspace = Params.load().only(sections), Workspace.current()
        workspace.sweep()
        run(params, workspace)
