"""Checking that the options for changing data fit each other, and the tables that they stream from."""

from collections.abc import Iterator, Mapping

from dq_assets.declare.declarations import Written
from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.columns import is_reserved
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def verify_change_options(table: Table) -> None:
    """What needs no other table."""
    given = {
        "sequence_by=": table.sequence_by,
        "apply_as_deletes=": table.apply_as_deletes,
        "apply_as_truncates=": table.apply_as_truncates,
        "ignore_null_updates=": table.ignore_null_updates,
        "scd_type=2": table.scd_type == 2,
    }
    for option, value in given.items():
        if value and not table.keys:
            raise _error(table, f"has {option} but no keys=.", "Add the key columns.")
    if table.track_history is not None and table.untracked:
        raise _error(table, "has both track_history= and track_history_except=.", "Keep one.")
    if table.track_history is not None:
        _verify_tracked(table, "track_history=", table.track_history)
    if table.untracked:
        _verify_tracked(table, "track_history_except=", table.untracked)
    if table.apply_as_truncates and table.scd_type == 2:
        fix = "Remove one of the two. To end a key's version, send a delete for it."
        raise _error(table, "has apply_as_truncates= and scd_type=2, but a history keeps its rows.", fix)


def verify_changes(project: Project, snapshot_clauses: Mapping[str, Written]) -> Iterator[str]:
    """Yields warnings. `snapshot_clauses` has, by table, what in its SQL is right only if it reads snapshots."""
    for table in project.tables.values():
        if table.is_from_snapshots:
            _verify_snapshot_flow(project, table)
        elif clause := snapshot_clauses.get(table.name):
            _verify_without_snapshots(table, clause)
        if table.scd_type == 2 and not (table.sequence_by or table.is_from_snapshots):
            fix = "Give it sequence_by=, or stream from a table that is ingested with snapshot=True."
            raise _error(table, "has scd_type=2, but no sequence to say when each version begins.", fix)
        _verify_unstored(table)
        _verify_order(project, table)
        if table.scd_type == 2 and (keyed := _keyed_above(project, table)):
            yield (
                f"{table.location}: {table.name} is a history, but its rows come from {keyed}, which has keys. It can "
                "have only that table's present rows, and loses each that is replaced. Stream from the changes instead."
            )


def _verify_tracked(table: Table, option: str, names: tuple[str, ...]) -> None:
    if table.scd_type != 2:
        raise _error(table, f"has {option}, but keeps no history.", "Add scd_type=2, or remove that.")
    declared, unstored = [column.name for column in table.columns or ()], {name.lower() for name in table.unstored}
    known = {*map(str.lower, (*declared, *table.sequence_columns)), *unstored}
    for name in names:
        if name.lower() in unstored and table.track_history:
            raise _error(table, f'tracks "{name}", which it does not store.', "Take it off one of the two lists.")
        if declared and table.on_new_columns != "add" and name.lower() not in known and not is_reserved(name):
            raise _error(
                table, f'has "{name}" in {option}, which its schema lacks.', suggest(name, declared, "columns")
            )


def _verify_snapshot_flow(project: Project, table: Table) -> None:
    flow, source = next(
        (flow, flow.stream.source)
        for flow in table.flows
        if flow.stream and project.tables[flow.stream.source].has_snapshots
    )
    if flow.once:
        problem = f'The flow "{flow.declaration}" runs once, but {source} has snapshots, which replace each other.'
        raise ProjectError(problem, flow.location, fix=f"Have a table with keys stream from {source}, and read that.")
    if table.flows[1:]:
        raise ProjectError(
            f"{table.name} has several flows, but a snapshot in {source} is the whole of a table's data.",
            flow.location,
            fix=f"Give {source} a table with keys to itself, and have this flow stream from that table.",
        )
    if not table.keys:
        raise _error(
            table,
            f"streams from the snapshots in {source}, but has no keys to compare them by.",
            "Give it keys=, or declare it with @dq.materialized_view, which reads the latest snapshot.",
        )


def _verify_without_snapshots(table: Table, clause: Written) -> None:
    if clause.value:
        raise ProjectError(
            f"{table.name} is filled {clause.label} and has several flows, but a snapshot is the whole of its data.",
            clause.location,
            fix="Keep one flow, and combine its inputs in a view.",
        )
    if not table.sequence_by:
        problem = f"The flow into {table.name} has no SEQUENCE BY."
        raise ProjectError(problem, clause.location, fix="Add SEQUENCE BY column.")


def _verify_unstored(table: Table) -> None:
    needed = (*table.keys, *table.partition_cols)
    for name in table.unstored:
        if name.lower() in map(str.lower, needed):
            problem = f'except_column_list= of {table.name} has "{name}", which places its rows.'
            raise ProjectError(problem, table.location, fix="The table has to store it, so take it off the list.")


def _verify_order(project: Project, table: Table) -> None:
    if table.keys and not (table.sequence_by or table.is_from_snapshots):
        for one in (*project.streaming_ancestors(table), table):
            if any(flow.is_recomputed for flow in one.flows):
                problem = f"has keys= but no sequence_by=, and the rows that {one.name} recomputes have no order."
                raise _error(
                    table, problem, "Add a sequence, or remove the keys: a row that changes is replaced anyway."
                )


def _keyed_above(project: Project, table: Table) -> str | None:
    """The nearest table on the way of its rows that keeps only the latest row of each key."""
    for source in (project.tables[flow.stream.source] for flow in table.flows if flow.stream and not flow.once):
        if found := source.name if source.keys and source.scd_type == 1 else _keyed_above(project, source):
            return found
    return None


def _error(table: Table, problem: str, fix: str) -> ProjectError:
    return ProjectError(f"{table.name} {problem}", table.location, fix=fix)
