"""Which file of a role's folder runs given weights.

A family is a module with `ACCEPTS` and `load`. `ACCEPTS` is read from the source, since importing every family
would load every library.
"""

import ast

from pipeline.encoders.weights import NO_WEIGHTS, Weights
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.code import modules_in, own_module

ANY_OTHER = "*"
ROLES = {
    "text.turn_encoder": "text",
    "text.dialogue_encoder": "text",
    "text.second_encoder": "text",
    "text.third_encoder": "text",
    "audio.aligner": "speech",
    "audio.encoder": "speech",
    "audio.second_encoder": "speech",
    "vision.detector": "people",
    "vision.encoder": "image",
    "vision.second_encoder": "image",
}


def _accepts(name: str) -> list[str] | None:
    """Returns the kinds of weights that a module accepts, or None if it is not a family."""
    module = own_module(name)
    for node in ast.parse(module.source).body if module and "ACCEPTS" in module.scan.definitions else ():
        match node:
            case ast.Assign([ast.Name("ACCEPTS")], value) | ast.AnnAssign(ast.Name("ACCEPTS"), _, value):
                if not isinstance(value, ast.Tuple | ast.List) or not all(type(e) is ast.Constant for e in value.elts):
                    raise DeadpanError(f'ACCEPTS of {name} is not written out. Write it like ("bert", "albert").')
                return list(ast.literal_eval(value))
    return None


def families(role: str) -> dict[str, list[str]]:
    """Returns the kinds of weights that each of a role's families accepts."""
    names = modules_in(f"pipeline.encoders.{role}")
    return {name: kinds for name in names if (kinds := _accepts(name)) is not None}


def needs_no_weights(reference: str) -> bool:
    """Says whether this names a family without weights, which is asked for by the name of its file."""
    names = (f"pipeline.encoders.{role}.{reference}" for role in set(ROLES.values()))
    return reference.isidentifier() and any(_accepts(name) == [] for name in names)


def family_of(weights: Weights, param: str) -> str:
    role = ROLES[param]
    known = families(role)
    if weights.revision == NO_WEIGHTS:
        claims = [name for name in known if name.endswith(f".{weights.name}")]
    else:
        kind = weights.kind
        claims = [name for name, kinds in known.items() if kind in kinds]
        if not claims and weights.path.is_dir():
            claims = [name for name, kinds in known.items() if ANY_OTHER in kinds]
    if not claims:
        raise DeadpanError(
            f"{param} is {weights.name}, which no family in pipeline/encoders/{role} accepts. "
            "Name a model on the hub or the folder of a saved one, or add a family (docs/encoders.md)."
        )
    if len(claims) > 1:
        raise DeadpanError(f"{' and '.join(claims)} both accept {weights.name}. Change the ACCEPTS of one.")
    return claims[0]
