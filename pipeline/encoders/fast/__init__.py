"""Tuned paths, which reach into the libraries' models, and half precision. Each is checked once on a machine."""

import platform
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from pipeline.cache.checks import has_passed, note_passed
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast.onednn import collecting
from pipeline.messages.errors import is_out_of_memory, warn
from pipeline.provenance import provenance_of
from pipeline.provenance.costs import hardware
from pipeline.runtime.batching import Engine
from pipeline.runtime.devices import is_gpu_full

Encoder = TypeVar("Encoder")
Loader = Callable[[Recipe, Engine], Encoder]
Probe = Callable[[Any], list[np.ndarray]]  # an encoder -> its results for a fixed input

# Of the relative error. In fp32 it allows for two libraries' ways to resize a picture.
TOLERANCES = {torch.float32: 0.02, torch.bfloat16: 0.1, torch.float16: 0.1}


def probe_picture(height: int, width: int) -> np.ndarray:
    """Returns smooth RGB waves, unlike in each channel and along each axis."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / (9 + 7 * channel) + channel) * np.cos(y / (23 - 6 * channel)) for channel in range(3)]
    return (127 + 110 * np.stack(waves, -1)).astype(np.uint8)


def normalised_pixels(
    images: Sequence[np.ndarray], mean: Sequence[float], std: Sequence[float], engine: Engine
) -> torch.Tensor:
    """Turns RGB bytes into a normalised, channels-last batch in fp32 on the device."""
    x = engine.tensor(np.stack(images)).float().div_(255).sub_(torch.tensor(mean, device=engine.device))
    return x.div_(torch.tensor(std, device=engine.device)).permute(0, 3, 1, 2)


def _check_key(recipe: Recipe, engine: Engine, path: str) -> str:
    """Names the check of a `path`, tuned or plain, of these weights with this code on this machine."""
    numerics = {"path": path, "where": engine.description, "machine": [platform.node(), hardware()]}
    return provenance_of([recipe.family], {recipe.param: recipe.weights.revision}, recipe.settings, numerics).digest


def _largest_error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    errors = [np.linalg.norm(ours - due) / np.linalg.norm(due) for ours, due in zip(found, expected, strict=True)]
    return float(np.max(errors))


def _cause(failure: Exception) -> str:
    """Describes what a library raised. A lack of memory is raised again, as no fault of the path that was tried."""
    if is_out_of_memory(failure) or is_gpu_full(failure):
        raise failure
    origin = failure.__cause__ or failure
    return f"{type(origin).__name__}: {str(origin)[:150]}"


def _in_a_precision_that_works(recipe: Recipe, engine: Engine, load: Callable[[], Encoder]) -> Encoder:
    """Loads an encoder in fp32 if it fails in half precision, as XLNet and FNet do."""
    precision = engine.precision
    try:
        return load()
    except Exception as failure:
        if engine.dtype == torch.float32:
            raise
        cause = _cause(failure)
    engine.keep_fp32()
    engine.untuned = False
    encoder = load()
    warn(f"{recipe.weights.name} does not work in {precision} here ({cause}). It runs in fp32.")
    return encoder


@torch.no_grad()
def _plain_and_checked(recipe: Recipe, engine: Engine, plain: Loader[Encoder], probe: Probe) -> Encoder:
    """Loads the plain encoder, in fp32 if half precision is far off.

    On a CPU with AMX, torch's bf16 convolution returns noise for some shapes, such as 8 channels by 128 steps.
    """
    encoder = plain(recipe, engine)
    if engine.dtype == torch.float32 or has_passed(check := _check_key(recipe, engine, "plain")):
        return encoder
    error = _largest_error(probe(encoder), probe(plain(recipe, engine.exact())))
    if error <= TOLERANCES[engine.dtype]:
        note_passed(check)
        return encoder
    warn(f"in {engine.precision}, the results of {recipe.weights.name} are off by {error:.0%} here. It runs in fp32.")
    del encoder
    engine.keep_fp32()
    return plain(recipe, engine)


def rounded_or_exact(recipe: Recipe, engine: Engine, plain: Loader[Encoder], probe: Probe) -> Encoder:
    """Loads the library's own call, in the precision of the params if it gives nearly what fp32 does."""
    return _in_a_precision_that_works(recipe, engine, lambda: _plain_and_checked(recipe, engine, plain, probe))


def tuned_or_plain(
    recipe: Recipe,
    engine: Engine,
    plain: Loader[Encoder],
    tune: Callable[[Any, Engine], Encoder],
    probe: Probe,
    start: Engine | None = None,
    calibrate: Callable[[Any], object] | None = None,
) -> Encoder:
    """Loads the tuned path if it gives what the plain call does, and else the plain call.

    `tune` rewrites a plain encoder, which was loaded for `start`, or else in fp32. `probe` runs either.

    `calibrate` shows fixed inputs to the layers that `tune` made ready for int8. Its rounding is not judged here,
    but on the user's own inputs.
    """

    def load() -> Encoder:
        if recipe.runtime.tuned:
            encoder = plain(recipe, start or engine.exact())
            try:
                with torch.no_grad(), collecting() as int8_layers:
                    check = _check_key(recipe, engine, "tuned")
                    is_known = has_passed(check) and recipe.runtime.precision != "int8"  # whose layers learn from it
                    expected = None if is_known else probe(encoder)
                    encoder = tune(encoder, engine)
                    error = _largest_error(probe(encoder), expected) if expected else 0
                    if error <= TOLERANCES[engine.dtype]:
                        note_passed(check)
                        if int8_layers:
                            (calibrate or probe)(encoder)
                            for layer in int8_layers:
                                layer.quantise()
                            probe(encoder)  # whatever fails, fails here
                            engine.quantised = True
                        return encoder
                cause = f"its results are off by {error:.0%}"
            except Exception as failure:
                cause = _cause(failure)
            del encoder
            warn(f"the tuned path does not fit {recipe.weights.name} here ({cause}). The library's slower one is used.")
        engine.untuned = True
        return _plain_and_checked(recipe, engine, plain, probe)

    return _in_a_precision_that_works(recipe, engine, load)
