"""Handing a table's ingested rows to the table for its files, once its statement has come to need one.

A bare read of files is an ingested table `t`. With inferred types or a constraint it is `t_files`, and `t` reads that.
"""

from collections.abc import Sequence
from dataclasses import replace

from dq_assets.errors import ProjectError
from dq_assets.pipeline.moves.departed import as_table, take_stock, undeclared
from dq_assets.pipeline.moves.journal import Move, carry_out, finish_move, locking_all
from dq_assets.pipeline.moves.names import NewNames
from dq_assets.pipeline.records.events import user_of
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.staging import last_on_ledger, recover_commit


def as_in_lake(run: Run, files: Table) -> Table:
    """An ingested table, under the name that its rows have until they are handed over."""
    owner = run.project.tables.get(files.name.removesuffix("_files"))
    if not (files.kind is Kind.INGESTED and owner and files in run.project.tables_for_files(owner)):
        return files
    lake = run.lake
    is_due = (
        lake.state(owner.name).checkpoint.shape.kind == Kind.INGESTED and not lake.state(files.name).checkpoint.batch
    )
    return replace(files, name=owner.name) if is_due and not last_on_ledger(lake, files).checkpoint.batch else files


def refuse_before_handover(run: Run, among: Sequence[Table] | None = None) -> None:
    """For what must find every ingested row, and goes by the project's tables to do so."""
    for files in run.project.stored if among is None else among:
        if (old := as_in_lake(run, files)) is not files:
            problem = f"{old.name} has yet to hand its ingested rows over to {files.name}."
            raise ProjectError(problem, files.location, fix=f"First run: dq run {old.name}")


def hand_over_files(run: Run, table: Table) -> list[str]:
    """Before an update of either table, with no lock held. Gives a note, if it has done so."""
    files, lake = run.project.tables.get(f"{table.name}_files", table), run.lake
    if run.is_dry or as_in_lake(run, files) is files:
        return []
    with locking_all(run, lambda: undeclared(run)):
        finish_move(run)
        if (old := as_in_lake(run, files)) is files:
            return []
        state, names, readers = recover_commit(lake, old)[1], NewNames({old.name: files.name}), []
        for name in (*(one.name for one in run.project.stored), *undeclared(run)):
            if name not in (old.name, files.name):
                _, own = recover_commit(lake, run.project.owner(name) or as_table(lake, name))
                readers += [name] if own.checkpoint.unlabelled or names.state(own) != own else []
        move = Move(
            tables={old.name: files.name},
            states={old.name: state},
            readers=readers,
            user=user_of(run),
            reason=f"{old.name} now reads its files through {files.name}.",
            details=vars(take_stock(lake, old.name)),
        )
        carry_out(run, move)
    typed = ", with the inferred types that system.conventions has" if run.project.tables[old.name].inference else ""
    return [f"The ingested rows of {old.name} are now those of {files.name}, from which it is built{typed}."]
