"""A copy of a part of the lake, in which a change can be made in order to see what it does."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from dq_assets.pipeline.integrity.expected import own_parts
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.runs import Run
from dq_assets.spec.engines import DUCKDB
from dq_assets.spec.tables import Table
from dq_assets.storage.folders import copy_here
from dq_assets.storage.lake import Lake
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.system_tables import BOOKKEEPING, METRICS, RULES, SCHEMAS


@contextmanager
def on_a_copy(run: Run, tables: Sequence[Table]) -> Iterator[Run]:
    """A run that can update these tables there, on this machine. Its sinks send nothing.

    The copy is in the scratch folder of the first, whose lock is held meanwhile. So it goes after a kill too.
    """
    project, lake, host = run.project, run.lake, tables[0].name
    names = _with_all_they_read(run, tables)
    needed, folder = [table for table in project.stored if table.name in names], lake.scratch(host) / "copy"
    logs = [log for log in SCHEMAS if log in (*BOOKKEEPING, METRICS, RULES, *names)]
    copy = Lake(folder, project.sensitive)
    with ExitStack() as kept:
        with ExitStack() as copying:
            for table in reversed(needed):
                lock = lake.lock(table.name, on_wait=partial(run.progress, table.name, "waiting for another run"))
                (kept if table.name == host else copying).enter_context(lock)
            for table in needed:
                recover_commit(lake, table)
            kept.callback(shutil.rmtree, lake.scratch(host), ignore_errors=True)
            with lake.writing():
                _copy(lake, copy, needed, logs)
                for name in names:
                    # That of a table which has left the code too, as rows may have streamed through it.
                    if (state := lake.state(name)).checkpoint.batch or state.failure or state.refused:
                        copy.save_state(name, state)
        local = {name: replace(table, engine=None, sink=None) for name, table in project.tables.items()}
        yield replace(run, project=replace(project, tables=local, engine=DUCKDB), lake=copy, is_dry=False)


def _copy(lake: Lake, copy: Lake, tables: Sequence[Table], logs: Sequence[str]) -> None:
    for table in tables:
        for part in own_parts(table):
            copy_here(lake.path(part), copy.path(part))
        for file in (Lake.verified, Lake.partitions):
            copy_here(file(lake, table.name), file(copy, table.name))
        copy_here(lake.columns.file(table.name), copy.columns.file(table.name))
    for log in logs:
        with lake.lock(log):
            copy_here(lake.path(log), copy.path(log))


def _with_all_they_read(run: Run, tables: Sequence[Table]) -> list[str]:
    """Directly or not, in their queries, their rules and their checks."""
    project, lineage, names = run.project, Lineage(run), [table.name for table in tables]
    for name in names:
        found = lineage.sources(name)
        if table := project.owner(name):
            checked = (one for check in project.checks_on(table) for one in check.reads)
            found += [table.name, *project.inputs([*table.reads, *checked])]
        names += [one for one in dict.fromkeys(found) if one not in names]
    return names
