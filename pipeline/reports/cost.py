"""What a reported run has cost: each stage's time and memory, and each model's size with and without its encoders."""

import math
from collections.abc import Mapping
from pathlib import Path

from safetensors import safe_open

import models
from pipeline.encoders.weights import NO_WEIGHTS, UnavailableError
from pipeline.encoders.weights.resolving import fetch_again, pinned, whereabouts
from pipeline.provenance.costs import StageCost
from pipeline.reports.document import Block, Heading, Paragraph, Table
from pipeline.reports.results_table import NO_SCORE
from pipeline.reports.wording import joined, rounded_count
from pipeline.schema.checkpoint import EncoderInfo, RunInfo
from pipeline.schema.report_data import ReportData

# By how a tensor's name starts, the parts of a file that no encoder runs: the heads of pre-training, Whisper's and
# T5's decoders, and the text tower of CLIP and SigLIP as transformers and OpenCLIP name it.
NOT_RUN = (
    *("cls.", "predictions.", "lm_head."),
    *("decoder.", "proj_out."),
    *("text_model.", "text_projection", "transformer.resblocks.", "token_embedding.", "positional_embedding"),
)


def _tensor_sizes(path: Path) -> dict[str, int]:
    """Returns the number of values in each tensor of a file of weights, or of those in a model's folder."""
    files = [path] if path.is_file() else sorted(path.glob("*.safetensors")) or sorted(path.glob("pytorch_model*.bin"))
    sizes: dict[str, int] = {}
    for file in files:
        if file.suffix == ".safetensors":
            with safe_open(file, "np") as tensors:
                names = tensors.keys()
                sizes |= {name: math.prod(tensors.get_slice(name).get_shape()) for name in names}
        elif file.suffix == ".pt":
            from pipeline.encoders.people.yolo import open_checkpoint

            sizes |= {name: values.numel() for name, values in open_checkpoint(file).model.named_parameters()}
        else:
            import torch

            sizes |= {name: values.numel() for name, values in torch.load(file, "meta", weights_only=True).items()}
    return sizes


def encoder_size(encoder: EncoderInfo, root: Path) -> int | None:
    """Counts an encoder's parameters in its files. Returns None if they are not on this machine."""
    if encoder.revision == NO_WEIGHTS:
        return 0
    if whereabouts(pinned(encoder), root) not in ("a local path", "downloaded"):
        return None
    try:
        sizes = _tensor_sizes(fetch_again(encoder, root).path)
    except UnavailableError:
        return None
    not_run = (*NOT_RUN, "model.decoder.") if "model.encoder.conv1.weight" in sizes else NOT_RUN
    return sum(size for name, size in sizes.items() if not name.startswith(not_run))


def _frozen_encoders(run: RunInfo) -> set[str]:
    """Names the encoders that a new sample passes through on its way to a model, but for one that it trains whole."""
    config = models.config_class(run.model).model_validate(run.config)
    reads_turns = "utterance" in config.views
    unused = set()
    if not reads_turns:
        unused.add("text.turn_encoder")
    if set(config.views) <= {"utterance", "context"} or (config.needs_backbone and not run.train["lora_rank"]):
        unused.add("text.dialogue_encoder")
    return {encoder.name for param, encoder in run.features.encoders.items() if param not in unused}


def _count(parameters: int | None) -> str:
    return NO_SCORE if parameters is None else rounded_count(parameters)


def _stage_table(stages: list[str], costs: Mapping[str, StageCost]) -> Table:
    has_gpu = any(cost.gpu_peak_gb for cost in costs.values())
    machines = list(dict.fromkeys(cost.hardware for cost in costs.values()))
    header = ["Stage", "Seconds", "Peak memory, GB"]
    if has_gpu:
        header.append("On the GPU, GB")
    if len(machines) > 1:
        header.append("Hardware")
    rows = []
    for stage in stages:
        cells = {}
        if cost := costs.get(stage):
            cells = {
                "Seconds": f"{cost.seconds:,.0f}",
                "Peak memory, GB": f"{cost.peak_gb:.1f}",
                "Hardware": cost.hardware,
            }
            if cost.gpu_peak_gb:
                cells["On the GPU, GB"] = f"{cost.gpu_peak_gb:.1f}"
        rows.append([stage, *(cells.get(title, NO_SCORE) for title in header[1:])])
    if costs and costs.keys() == set(stages):
        total = [f"{sum(cost.seconds for cost in costs.values()):,.0f}"]
        total.append(f"{max(cost.peak_gb for cost in costs.values()):.1f}")
        rows.append(["All", *total, *[""] * (len(header) - 3)])
    return Table(header, rows, name="cost of the stages")


def cost_blocks(
    report: ReportData, runs: Mapping[str, RunInfo], stages: list[str], costs: Mapping[str, StageCost], root: Path
) -> list[Block]:
    """Describes the cost of a report, whose `stages` are DVC's names for them. `root` is the project's folder."""
    sizes = {encoder.name: encoder_size(encoder, root) for encoder in report.encoders.values()}
    rows = []
    for model, run in runs.items():
        trained = report.parameters.get(model)
        parts = [trained, *(sizes[name] for name in _frozen_encoders(run))]
        together = None if None in parts else sum(filter(None, parts))
        rows.append([report.models[model], _count(trained), _count(together)])
    machines = list(dict.fromkeys(cost.hardware for cost in costs.values()))
    about = [f"Hardware: {'; '.join(machines)}."] if machines else []
    about.append(f"Trained in {', '.join(report.trained_in)}. A model's time is that of all its folds and seeds.")
    if unknown := [stage for stage in stages if stage not in costs]:
        about.append(f"This machine has not computed {joined(unknown)} for this run, so their cost is not known.")
    blocks: list[Block] = [Heading("Time and memory"), Paragraph(" ".join(about)), _stage_table(stages, costs)]
    blocks += [Heading("Parameters"), Table(["Model", "Trained", "With its encoders"], rows, name="cost in parameters")]
    blocks.append(Table(["Encoder", "Parameters"], [[name, _count(size)] for name, size in sizes.items()]))
    if None in sizes.values():
        blocks.append(Paragraph("An encoder whose weights are not on this machine is not counted."))
    return blocks
