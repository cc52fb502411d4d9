"""Deciding whether a table that has left the code can be renamed or dropped, and what goes with it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.moves.departed import Departed, as_table, take_stock, undeclared
from dq_assets.pipeline.moves.journal import Move, carry_out, finish_move, locking_all
from dq_assets.pipeline.moves.names import NewNames, parts_of
from dq_assets.pipeline.records.events import user_of
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import verify_reason
from dq_assets.sources.files.listing import list_path
from dq_assets.sources.history import read_history
from dq_assets.spec.copies import CHANGE_FEED
from dq_assets.spec.files import Files, SourceSpec
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.staging import last_on_ledger, recover_commit


def rename(run: Run, old_name: str, new_name: str, reason: str | None) -> tuple[Departed, dict[str, str]]:
    """Gives what the table had, and the new name of each table that is renamed."""
    verify_reason(reason, run)
    lake, old = run.lake, run.project.qualified(old_name)
    with _holding(run, old, "Give it its new name in the code first.") as owners:
        new = run.project.find(new_name)
        tables = {old: new.name} | _companions(run, old, new, owners)
        others = [name for name in (*(one.name for one in run.project.stored), *owners) if name not in tables]
        states = {name: recover_commit(lake, as_table(lake, name))[1] for name in tables}
        for name in others:
            recover_commit(lake, run.project.owner(name) or as_table(lake, name))
        for before, after in tables.items():
            _verify_free(run, before, run.project.tables[after], others)
        names, stock = NewNames(tables), take_stock(lake, old)
        readers = [name for name in others if name not in tables.values() and _may_remember(run, name, names)]
        if not run.is_dry:
            replaced = [name for name in tables.values() if lake.state(name).checkpoint.batch]
            move = Move(
                tables={**tables},
                states=states,
                replaced=replaced,
                readers=readers,
                user=user_of(run),
                reason=reason,
                details=vars(stock),
            )
            carry_out(run, move)
    return stock, tables


def drop(run: Run, name: str, reason: str | None) -> tuple[Departed, list[str]]:
    """Gives what the table had, and the declared tables that keep rows from it."""
    verify_reason(reason, run)
    lake, name = run.lake, run.project.qualified(name)
    with _holding(run, name, "Take it out of the code first."):
        stock = take_stock(lake, name)
        readers = [table.name for table in run.project.stored if _has_read(run, table.name, name)]
        spared = [part for part in parts_of(name) if run.project.owner(part)]
        if not run.is_dry:
            carry_out(
                run, Move(tables={name: None}, spared=spared, user=user_of(run), reason=reason, details=vars(stock))
            )
    return stock, readers


@contextmanager
def _holding(run: Run, name: str, if_declared: str) -> Iterator[dict[str, str]]:
    """The locks, once it is known to be a table that this project has left. Gives the `undeclared` tables."""
    if declared := run.project.owner(name):
        raise ProjectError(
            f"{declared.name} is still declared.", declared.location, fix=if_declared, code="still_declared"
        )
    _verify_departed(run, name, undeclared(run))
    with locking_all(run, lambda: undeclared(run)):
        finish_move(run)
        _verify_departed(run, name, owners := undeclared(run))
        yield owners


def _verify_departed(run: Run, name: str, owners: Mapping[str, str]) -> None:
    own = [one for one, owner in owners.items() if owner == run.project.name]
    if name not in owners:
        fix = suggest(name, own, "tables that have left the code")
        raise ProjectError(f'The lake has no table "{name}" that dq-assets built.', fix=fix, code="unknown_table")
    if name not in own:
        problem = f'{name} was last updated by the project "{owners[name]}", which shares this lake.'
        raise ProjectError(problem, fix="Run the command in that project.", code="other_project")
    if reader := next((one for one in owners if one not in own and _has_read(run, one, name)), None):
        problem = f'{reader}, of the project "{owners[reader]}", streams from {name}.'
        raise ProjectError(
            problem, fix=f"Drop {reader} there first, or refresh it from another source.", code="other_project"
        )


def _companions(run: Run, old: str, new: Table, owners: Mapping[str, str]) -> dict[str, str]:
    """The tables for its snapshots, its changes and the files that it reads in SQL are renamed with it."""
    implied = [f"{new.name}{ending}" for ending in ("_source", "_snapshots", "_messages", CHANGE_FEED)]
    feeds = [one for one in run.project.stored if one.name == implied[-1]]
    above = [one.name for one in (*run.project.gated(new.reads), *feeds) if one.location.is_sql or one.name in implied]
    pairs = {old + name.removeprefix(new.name): name for name in above if name.startswith(f"{new.name}_")}
    return {before: after for before, after in pairs.items() if owners.get(before) == run.project.name}


def _verify_free(run: Run, old: str, new: Table, others: list[str]) -> None:
    kind = as_table(run.lake, old).kind
    if kind is not new.kind:
        problem = f"{old} was built as the kind {kind.value!r}, and {new.name} is of the kind {new.kind.value!r}."
        raise ProjectError(problem, new.location, fix="Keep its kind until it is renamed.", code="bad_argument")
    if not _is_replaceable(run, old, new, others):
        raise ProjectError(
            f"{new.name} has been built already, and has rows, decisions or readers that {old} cannot take over.",
            new.location,
            fix=f'To keep it: dq drop {old} --reason "...". To keep {old}, put that name back in the code, drop '
            f"{new.name}, and then rename it again in the code and here.",
            code="table_exists",
        )
    if reader := next((name for name in others if _has_read(run, name, new.name)), None):
        raise ProjectError(
            f"{reader} has read an earlier table named {new.name}, whose rows could not be told from those of {old}.",
            new.location,
            fix="Choose another name.",
            code="table_exists",
        )
    if sharer := next(
        (one for one in run.project.stored if one is not new and one.quarantine_name in parts_of(old)), None
    ):
        problem = f"{sharer.name} has the same quarantine as {old}."
        raise ProjectError(problem, sharer.location, fix="Give it another name.", code="table_exists")


def _is_replaceable(run: Run, old: str, new: Table, others: list[str]) -> bool:
    """A run may have built it before the rename. That can be undone if all its rows would come again."""
    lake, checkpoint = run.lake, run.lake.state(new.name).checkpoint
    if not checkpoint.batch:
        has_rows = any(_has_rows(run, part) for part in parts_of(new.name) if part not in parts_of(old))
        return not (has_rows or last_on_ledger(lake, new).checkpoint.batch)
    if take_stock(lake, new.name).decisions != 0 or any(_has_read(run, name, new.name) for name in others):
        return False
    if not isinstance(new.body, SourceSpec):
        return not any(one.has_run and (one.once or one.is_removed) for one in checkpoint.flows.values())
    if not isinstance(new.body, Files):
        return False
    history, files = (
        read_history(lake, new, checkpoint.generation),
        list_path(run.project.root, new.body.path, lake.root),
    )
    landed = {file.name for file in files if history.looks_known(file, new.body)}
    times = Counter(load.path for load in history.in_order)
    return all(path in landed and count == 1 for path, count in times.items())


def _has_rows(run: Run, part: str) -> bool:
    with suppress(Damaged):
        stored = run.lake.open(part)
        return bool(stored.row_count if stored else any(run.lake.path(part).rglob("*.parquet")))
    return True


def _has_read(run: Run, reader: str, name: str) -> bool:
    flows = run.lake.state(reader).checkpoint.flows
    return any(one.has_run and name in (label, one.source) for label, one in flows.items())


def _may_remember(run: Run, reader: str, names: NewNames) -> bool:
    """The labels of its rows may name any table above it."""
    state = run.lake.state(reader)
    return bool(state.checkpoint.unlabelled) or names.state(state) != state
