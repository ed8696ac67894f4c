"""What a reader calls each system, and which kind of system it is."""

from pipeline.evaluation.baselines.baseline_systems import SHORTCUTS, baseline_title
from pipeline.reports.document import WithAside
from pipeline.schema.report_scores import Assessment

MODELS = "Models"
OUTSIDE = "Outside systems"
BASELINES = "Baselines"
SHORTCUT_SYSTEMS = "Shortcuts"


def system_title(results: Assessment, name: str) -> str:
    return results.models.get(name) or results.outside.get(name) or baseline_title(name)


def title_and_name(results: Assessment, name: str) -> str:
    """Returns a system's title, with its name in the CSV and JSON files where the title does not tell that."""
    title = system_title(results, name)
    return title if name in results.models or title == name else WithAside(title, name)


def kind_of(results: Assessment, name: str) -> str:
    if name in results.models:
        return MODELS
    if name in results.outside:
        return OUTSIDE
    return SHORTCUT_SYSTEMS if name in SHORTCUTS else BASELINES


def systems_by_kind(results: Assessment) -> dict[str, list[str]]:
    """Groups the systems' names by their kind, without the kinds that have none."""
    groups: dict[str, list[str]] = {MODELS: [], OUTSIDE: [], BASELINES: [], SHORTCUT_SYSTEMS: []}
    for name in results.systems:
        groups[kind_of(results, name)].append(name)
    return {kind: names for kind, names in groups.items() if names}
