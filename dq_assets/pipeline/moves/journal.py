"""Carrying out a renaming or a drop.

Writing the journal decides it. It has steps in many Delta tables, each of which can be repeated, and the journal counts
those that are done. So whoever finds a journal goes on from there.
"""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice

from pydantic import BaseModel, Field, ValidationError

from dq_assets.errors import StorageError
from dq_assets.pipeline.moves import system_tables
from dq_assets.pipeline.moves.names import NewNames, parts_of
from dq_assets.pipeline.moves.readers import follow_renaming
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.spec.places import Place
from dq_assets.spec.tables import SENT
from dq_assets.storage.delta.damage import damaged
from dq_assets.storage.files import withdraw, write_durably
from dq_assets.storage.folders import carry, remove
from dq_assets.storage.lake import MONITORS, Lake
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import AUDIT_LOG

Step = Callable[[], object]


class Move(BaseModel):
    tables: dict[str, str | None]
    """The new name of each, or None for one that is dropped."""
    states: dict[str, TableState] = {}
    """Of those that are renamed, by their old names."""
    replaced: list[str] = []
    """The new names under which a run has built a table already."""
    readers: list[str] = []
    """The other tables that may remember an old name."""
    spared: list[str] = []
    """A quarantine that a declared table has the name of too."""
    user: str
    reason: str | None
    details: dict[str, object]
    id: int = Field(default_factory=lambda: secrets.randbits(52) + 1)
    done: int = 0

    @property
    def names(self) -> list[str]:
        return [*self.tables, *filter(None, self.tables.values()), *self.readers]


@contextmanager
def locking_all(run: Run, others: Callable[[], Collection[str]]) -> Iterator[None]:
    """No table of the project is updated or monitored meanwhile, nor any of the `others`."""
    with ExitStack() as locks:

        def take(name: str) -> None:
            locks.enter_context(run.lake.lock(name, on_wait=partial(run.progress, name, "waiting for another run")))

        for name in (MONITORS, *(table.name for table in reversed(run.project.stored))):
            take(name)
        for name in sorted(others()):
            take(name)
        yield


def carry_out(run: Run, move: Move) -> None:
    """Hold the locks of all its tables, and finish their commits first."""
    _save(run.lake, move)
    _go_on(run, move, is_resumed=False)


def finish_move(run: Run) -> None:
    """One whose process died. For one that is under way, this waits."""
    with locking_all(run, lambda: move.names if (move := _read(run.lake)) else ()):
        if move := _read(run.lake):
            _go_on(run, move, is_resumed=True)


def refuse_half_moved(lake: Lake, name: str) -> None:
    """For a run that began before the move did, and has got the table's lock from a process that died."""
    if (move := _read(lake)) and name in move.names:
        raise StorageError(
            f"A dq rename or dq drop that concerns {name} is unfinished.", fix="To finish it, run again."
        )


def _go_on(run: Run, move: Move, is_resumed: bool) -> None:
    renamed = {old: new for old, new in move.tables.items() if new}
    steps = _renaming(run, move, NewNames(renamed), is_resumed) if renamed else _dropping(run, move, is_resumed)
    record: Step = partial(_record, run, move)
    with run.lake.writing():
        for step in islice(chain(steps, [record]), move.done, None):
            step()
            move.done += 1
            _save(run.lake, move)
        withdraw(run.lake.move_file)


def _renaming(run: Run, move: Move, names: NewNames, is_resumed: bool) -> Iterator[Step]:
    lake = run.lake
    for old, new in names.tables.items():
        pairs = [pair for pair in zip(_places(lake, old), _places(lake, new), strict=True) if pair[0] != pair[1]]
        yield partial(remove, [*(after for _, after in pairs), *lake.records_of(new)])
        for log in system_tables.DROPPED_IN if new in move.replaced else ():
            yield partial(system_tables.drop_in, lake, log, new, is_resumed)
        yield partial(carry, pairs)
        yield partial(lake.save_state, new, names.state(move.states[old]))
        yield partial(remove, [*(before for before, _ in pairs), *lake.records_of(old)])
    for log in system_tables.RENAMED_IN:
        yield partial(system_tables.rename_in, lake, log, names, is_resumed)
    yield partial(system_tables.rename_rules, run, names, is_resumed)
    for name in (*names.tables.values(), *move.readers):
        yield partial(follow_renaming, run, name, names)
    yield partial(_rename_in_monitors, lake, names)


def _dropping(run: Run, move: Move, is_resumed: bool) -> Iterator[Step]:
    lake, spared = run.lake, [*map(run.lake.path, move.spared)]
    for name in move.tables:
        yield partial(remove, [one for one in (*_places(lake, name), *lake.records_of(name)) if one not in spared])
        for log in system_tables.DROPPED_IN:
            yield partial(system_tables.drop_in, lake, log, name, is_resumed)
        yield partial(system_tables.retire_rules, run, name)


def _places(lake: Lake, name: str) -> list[Place]:
    """The folders and files that are the same under any name."""
    tables = map(lake.path, (*parts_of(name), f"{SENT}{name}"))
    return [*tables, lake.monitoring(name), lake.partitions(name), lake.columns.file(name)]


def _rename_in_monitors(lake: Lake, names: NewNames) -> None:
    for file in lake.monitoring("*").parent.glob("*/*.json"):
        with suppress(ValueError):
            if (renamed := names.json(text := file.read_text())) != text:
                write_durably(file, renamed.encode())


def _record(run: Run, move: Move) -> None:
    entries = []
    for old, new in move.tables.items():
        states = {"before": {"table": old}, "after": {"table": new}}
        entry = events.audit_row(
            run, new or old, None, "rename" if new else "drop", move.reason, move.details, **states
        )
        entries.append(entry | {"user": move.user})
    run.lake.log(AUDIT_LOG, entries, once=("move", move.id))


def _save(lake: Lake, move: Move) -> None:
    write_durably(lake.move_file, move.model_dump_json().encode())


def _read(lake: Lake) -> Move | None:
    try:
        return Move.model_validate_json(content) if (content := lake.move_under_way()) else None
    except ValidationError as error:
        raise damaged({lake.move_file: "says how to finish a dq rename or dq drop, and is damaged"}) from error
