"""Renaming and dropping the tables that have left the code."""

from dataclasses import dataclass

from dq_assets.maintenance import moves
from dq_assets.operations.results import Result
from dq_assets.pipeline.moves.departed import Departed
from dq_assets.pipeline.runs import Run


@dataclass(frozen=True)
class RenameResult(Departed, Result):
    """The result of `dq rename`, with what the table has taken to its new name."""

    renamed_to: str
    notes: list[str]
    dry_run: bool

    @property
    def summary(self) -> str:
        verb = "would be" if self.dry_run else "is"
        return f"{self.table} {verb} renamed to {self.renamed_to}, with {self.contents}."


@dataclass(frozen=True)
class DropResult(Departed, Result):
    """The result of `dq drop`, with what has gone with the table."""

    notes: list[str]
    dry_run: bool

    @property
    def summary(self) -> str:
        return f"{self.table} {'would be' if self.dry_run else 'is'} dropped, with {self.contents}."


def rename(run: Run, old: str, new: str, reason: str | None) -> RenameResult:
    stock, tables = moves.rename(run, old, new, reason)
    renamed_to = tables.pop(stock.table)
    notes = [f"{before}, which is named after it, goes with it as {after}." for before, after in tables.items()]
    return RenameResult(**vars(stock), renamed_to=renamed_to, notes=notes, dry_run=run.is_dry)


def drop(run: Run, name: str, reason: str | None) -> DropResult:
    stock, readers = moves.drop(run, name, reason)
    notes = [f"{reader} keeps the rows that came from it until a full refresh." for reader in readers]
    return DropResult(**vars(stock), notes=notes, dry_run=run.is_dry)
