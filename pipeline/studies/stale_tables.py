"""Whether the tables that `deadpan paper` and the report stage wrote still show today's results."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.reports.declared.code_versions import STAGES_OF_MODALITY, code_difference, code_of_system
from pipeline.reports.declared.written import read_written, version_of
from pipeline.schema.provenance import Provenance
from pipeline.storage.paper_folder import paper_is_behind


def outdated_tables(reports: Path, stages_today: Mapping[str, Provenance]) -> Iterator[str]:
    """Yields a sentence for each folder or table that is behind its sources, or has rows of other code than today's."""
    if paper_is_behind(reports):
        yield "reports/paper holds the tables of another run than the report's. Run deadpan paper."
    for written in read_written(reports):
        tables = [name for name in written.code if Path(written.out, f"{name}.tex").exists()]
        changed = [source for source, before in written.sources.items() if version_of(source) not in (None, before)]
        if tables and changed:
            command = shlex.join(["deadpan", "paper", written.declaration, "--out", written.out])
            what = "the report" if changed[0] == "." else changed[0]
            yield f"The tables in {written.out} were written before {what} changed. Run {command}."
            continue
        for name in tables:
            for row in written.code[name]:
                today = code_of_system(row.system, stages_today, STAGES_OF_MODALITY)
                if difference := code_difference(row.code, today):
                    yield (
                        f"{written.out}/{name}.tex has {row.system} from {row.source}, which was made before "
                        f"{difference} changed. Run that again, or give the table `other_code: true`."
                    )
