"""deadpan's stages and what they share."""

import os

__version__ = "0.5.0"

# Libraries read these when they are first imported, so they are set before any of them is.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1", DVC_NO_ANALYTICS="1")
os.environ.setdefault("YOLO_VERBOSE", "false")  # it would log to standard output
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")  # what its loading threads allocate is never used again
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# Each length of a clip leaves its CPU kernels there. The default of 1,024 doubles the memory, and gains no time.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is deterministic only with this
