"""The part of a pack's card that says how to install what it needs, and how to ask it."""

import ast
import json
import sys
from importlib import metadata
from pathlib import Path

from pipeline.inference.model_code import is_as_installed
from pipeline.inference.packs import CODE_FOLDER
from pipeline.schema.checkpoint import FeatureInfo, PackInfo

# The models of a release. A clone has no other copy of the code to tell them from its owner's by.
RELEASED_MODELS = (
    *("cuci", "pcmnet", "tfn", "lmf", "mult", "misa", "mag", "hkt", "ps2ri", "dmd", "dlf", "mfmb", "fmtl", "mcl"),
    *("mosarcation", "icon", "torr", "finetuned", "linear"),
)
ALWAYS_INSTALLED = {"models", "pipeline", "torch", "numpy", "pydantic"}
EXTRA_OF_FAMILY = {"pipeline.encoders.speech.egemaps": "egemaps", "pipeline.encoders.speech.prosody": "prosody"}
TEMPLATE = """## How to use it

{where} `PACK` is this folder, or its name on the hub.

```sh
pip install {requirements}
deadpan predict {clip}--text "Oh, great." --context "It broke again." --from PACK{flag}
deadpan evaluate my-dataset --from PACK{flag}
```

```python
import deadpan

predictor = deadpan.Predictor.from_pretrained("PACK"{argument})
print(predictor.predict({clip_argument}text="Oh, great.").models["{model}"].label)
```

{about_code}
"""
OWN_CODE = (
    f"These models run their author's own code, which is in `{CODE_FOLDER}/`. It can do anything that you can, so "
    "read it before you give the consent that the lines above give."
)
RELEASED_CODE = (
    f"`{CODE_FOLDER}/` has the code that the models were trained with. It does not run unless you allow it. If deadpan "
    "asks for it, read those files, and add `--trust-remote-code` or `trust_remote_code=True`."
)


def _distribution() -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name="deadpan")), None)


def _needs_consent(code: Path, models: list[str]) -> bool:
    """Whether any model is its author's own, or differs from the released one that is installed."""
    if not set(models) <= set(RELEASED_MODELS):
        return True
    distribution = _distribution()
    released = Path(str(distribution.locate_file(""))) if distribution else None
    if not released or not (released / "models").is_dir():
        return False
    return not all(is_as_installed(code, model, released) for model in models)


def _repository() -> str | None:
    """Returns the address and commit that pip installed deadpan from, if others can reach it by HTTPS."""
    distribution = _distribution()
    origin = json.loads((distribution and distribution.read_text("direct_url.json")) or "{}")
    if "vcs_info" not in origin or not origin["url"].startswith("https://") or "@" in origin["url"]:
        return None
    return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"


def _imported_libraries(code: Path) -> list[str]:
    """Returns pip's names for the other libraries that the packed code imports."""
    imported = set()
    for file in code.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported.add(node.module.partition(".")[0])
    others = imported - ALWAYS_INSTALLED - sys.stdlib_module_names - {path.stem for path in code.iterdir()}
    providers = metadata.packages_distributions() if others else {}
    return sorted({providers[name][0] for name in others if name in providers})


def usage(pack: Path, info: PackInfo, features: FeatureInfo) -> str:
    """Returns that section as Markdown, for a pack whose code has been written."""
    code = pack / CODE_FOLDER
    needed = [extra for family, extra in EXTRA_OF_FAMILY.items() if family in info.extraction.families]
    extras = f"[{','.join(needed)}]" if needed else ""
    if repository := _repository():
        where = f"Install deadpan {info.release}, which wrote this pack."
        requirement = f'"deadpan{extras} @ {repository}"'
    else:
        where = f"Install deadpan {info.release} or later from a copy of its repository, in the folder `deadpan`."
        requirement = f'"./deadpan{extras}"'
    needs_clip = features.dataset.decodes("audio", "video")
    needs_consent = _needs_consent(code, info.models)
    return TEMPLATE.format(
        where=where,
        requirements=" ".join([requirement, *_imported_libraries(code)]),
        clip="clip.mp4 " if needs_clip else "",
        clip_argument='"clip.mp4", ' if needs_clip else "",
        flag=" --trust-remote-code" if needs_consent else "",
        argument=", trust_remote_code=True" if needs_consent else "",
        model=info.models[0],
        about_code=OWN_CODE if needs_consent else RELEASED_CODE,
    )
