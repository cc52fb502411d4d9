"""Telling that rows will not fit a function in Python, before the system ends the process without a word."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from dq_assets.errors import StorageError
from dq_assets.spec.project import Project
from dq_assets.spec.sizes import spoken_size
from dq_assets.spec.tables import Table

_COPIES = 2
"""The rows as they are read, and again in order or as a frame. What the function makes of them comes on top."""
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Room:
    """The memory for all the inputs of one call."""

    def __init__(self, label: str, table: Table, project: Project) -> None:
        self._label, self._table, self._project = label, table, project
        self._limit = min(filter(None, [project.memory_limit, machine_memory()]))
        self._bytes = self._rows = 0

    def taking(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
        """Stops reading as soon as they are too many."""
        taken = []
        for batch in batches:
            self._bytes, self._rows = self._bytes + _COPIES * batch.nbytes, self._rows + batch.num_rows
            if self._bytes > self._limit:
                bound = "the memory_limit" if self._limit == self._project.memory_limit else "this machine's memory"
                problem = (
                    f"does not fit in {bound} of {spoken_size(self._limit)}: the first {self._rows:,} rows of its "
                    f"inputs already need {spoken_size(self._bytes)}, which is twice their size, and there may be more"
                )
                raise too_large(self._label, self._table, self._project, problem)
            taken.append(batch)
        return pa.Table.from_batches(taken, schema)


def too_large(label: str, table: Table, project: Project, problem: str) -> StorageError:
    more = "raise memory_limit in dq.yaml" if project.memory_limit else "run it with more memory"
    return StorageError(
        f"{label} {problem}. Nothing was written. Python gets all its rows at once, and cannot spill to disk.",
        table.location,
        fix=f"Write it in SQL, which can; give it fewer rows or columns through a temporary view; or {more}.",
    )


def machine_memory() -> int:
    """In a container, the container's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)
