"""What must hold of a table's columns before a write puts any value into the Delta log."""

import difflib
from collections.abc import Collection

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.columns import Intake
from dq_assets.pipeline.start import Start
from dq_assets.spec.columns import PROVENANCE, RESCUED
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.storage.state import Checkpoint


def refuse_slips(project: Project, table: Table, columns: Collection[str]) -> None:
    """A name in `sensitive=` that no column has protects nothing."""
    exposed = {name.lower(): name for name in columns if not project.sensitive_in(table).is_known(name)}
    for name in _absent(table, columns):
        if close := difflib.get_close_matches(name.lower(), exposed, n=1, cutoff=0.75):
            raise ProjectError(
                f'sensitive= of {table.name} has "{name}", which is no column.',
                table.location,
                fix=f'Did you mean "{exposed[close[0]]}"? Correct it, or list both.',
            )


def refuse_unproven_partitions(project: Project, table: Table) -> None:
    for name in table.partition_cols:
        if name in project.sensitive_in(table):
            raise ProjectError(
                f'partition_cols= of {table.name} has "{name}", which is not proven to carry nothing sensitive. Its '
                f'values would be in the names of folders and in the Delta log. If they may be, add safe="{name}".',
                table.location,
            )


def refuse_unmasked(project: Project, table: Table, checkpoint: Checkpoint) -> None:
    """The rows of a removed flow stay, so a column that was masked because of its inputs must stay masked."""
    sensitive, read = project.sensitive_in(table), set(project.inputs(table.queried))
    for label, flow in checkpoint.flows.items() if checkpoint.unlabelled else ():
        is_cut_off = not read.issuperset(filter(None, [flow.source, *flow.side_inputs]))
        safe = {name.lower() for name in table.safe}
        if is_cut_off and (exposed := [one for one in flow.masked if one not in sensitive and one.lower() not in safe]):
            raise ProjectError(
                f'{table.name} has had masked values in "{exposed[0]}" from the flow "{label}", and no longer reads '
                "the table that made them sensitive.",
                table.location,
                fix=f"Name the column in sensitive= of {table.name} or, if it is harmless, in safe=.",
            )


def record_first_columns(start: Start, intake: Intake) -> list[str]:
    """Gives a note for the new columns, which are masked since any may be a sensitive one under another name.

    Likewise, a file that brings a sensitive column may have renamed any of the columns that it lacks.
    """
    run, table = start.run, start.table
    if not (sensitive := run.project.sensitive_in(table)):
        return []
    seen = set(run.lake.columns.of(table.name) or ()) if start.built else set()
    first = run.lake.columns.first(table.name) if seen - {*PROVENANCE, RESCUED} else None
    for arrival in intake.deliveries:
        if names := [name.lower() for name in arrival.reader.schema.names]:
            renames = not sensitive.names.intersection(names) <= seen
            first = names if first is None else [name for name in first if name in names or not renames]
            seen.update(names)
    if first is not None and not run.is_dry:
        run.lake.columns.record_first(table.name, first)
    added = intake.new_columns if table.on_new_columns == "add" else []
    return [
        f'The new column "{name}" is masked, as it may be sensitive. Name it in safe= or sensitive= to settle that.'
        for name in added
        if name in sensitive and not sensitive.is_known(name)
    ]


def absence_notes(table: Table, columns: Collection[str]) -> list[str]:
    """Such a column may yet arrive, so this is no error."""
    return [f'sensitive= has "{name}", but there is no such column so far.' for name in _absent(table, columns)]


def _absent(table: Table, columns: Collection[str]) -> list[str]:
    known = {name.lower() for name in columns}
    return [name for name in table.sensitive if name.lower() not in known]
