"""Opening a Delta table. On S3 that takes a dozen requests, so a handle serves again for as long as its log stands."""

import os
import re
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
from deltalake import DeltaTable

from dq_assets.spec.places import Place
from dq_assets.storage.s3.client import delta_options
from dq_assets.storage.s3.paths import S3Path

_MOST_KEPT = 128
_THREADS_VARIABLE = "TOKIO_WORKER_THREADS"


class Head(NamedTuple):
    """The end of a log. A table that was deleted and built again has other ETags."""

    version: int
    commit: str
    checkpoint: str
    """The log that an older handle reads may be cleared once there is another."""


@dataclass(eq=False)
class Shared:
    """A handle that no one may write through, as that would move it on for all its readers."""

    table: DeltaTable
    head: Head
    options: dict[str, str]
    app_transactions: dict[str, int | None] = field(default_factory=dict)
    loans: weakref.WeakSet["Loan"] = field(default_factory=weakref.WeakSet)


@dataclass(eq=False)
class Loan:
    """The handle stays at its version for as long as this is referred to."""

    folder: S3Path
    shared: Shared


_kept: dict[S3Path, Shared] = {}
_keeping, _starting = threading.Lock(), threading.Lock()


@cache
def _start_threads() -> None:
    """Makes delta-rs start at least two threads. It reads their number from the environment, at its first use.

    A write keeps one thread waiting for rows, and the scan that yields them needs another. With only one, as on a
    machine or in a container with one core, each step of the scan would wait until the write gave way.
    """
    if _THREADS_VARIABLE not in os.environ:
        os.environ[_THREADS_VARIABLE] = str(max(2, pa.cpu_count()))
        try:
            DeltaTable.is_deltatable("memory:///")
        finally:
            del os.environ[_THREADS_VARIABLE]


def addressed(folder: Place) -> dict[str, Any]:
    """The arguments by which delta-rs finds a table."""
    with _starting:
        _start_threads()
    if isinstance(folder, S3Path):
        return {"table_uri": folder.as_uri(), "storage_options": delta_options()}
    return {"table_uri": folder}


def open_table(folder: Place, version: int | None = None) -> DeltaTable:
    return DeltaTable(**addressed(folder), version=version)


def head_of(folder: S3Path, near: int | None = None) -> Head | None:
    """None where there is no table. `near` is a version that it has had, from which the log is listed."""
    if near is None:
        near = known.head.version if (known := _kept.get(folder)) else 0
    entries = {one.name: one.stat().etag for one in (folder / "_delta_log").objects(after=f"{near:020}" * (near > 0))}
    if last := max((name for name in entries if re.fullmatch(r"\d{20}\.json", name)), default=None):
        return Head(int(last[:20]), entries[last], entries.get("_last_checkpoint", ""))
    return head_of(folder, 0) if near else None


def borrow(folder: S3Path) -> Loan | None:
    """The table as it is now."""
    if (head := head_of(folder)) is None:
        return None
    options = delta_options()
    with _keeping:
        if (known := _kept.get(folder)) and (known.head, known.options) == (head, options):
            return _lend(folder, known)
    shared = Shared(open_table(folder, head.version), head, options)
    with _keeping:
        return _lend(folder, shared)


def take_over(loan: Loan) -> DeltaTable:
    """A handle at the same version, to write through."""
    shared, options = loan.shared, delta_options()
    with _keeping:
        if len(shared.loans) == 1 and shared.options == options:
            if _kept.get(loan.folder) is shared:
                del _kept[loan.folder]
            return shared.table
    return open_table(loan.folder, shared.head.version)


def hand_back(loan: Loan, table: DeltaTable, app_transactions: Mapping[str, int]) -> Loan | None:
    """After one commit, with these app_transactions. None if the handle is not fit for others."""
    before, head = loan.shared, head_of(loan.folder, table.version())
    if not (head and head.version == table.version() == before.head.version + 1):
        return None
    if head.checkpoint != before.head.checkpoint:
        return None
    with _keeping:
        return _lend(loan.folder, Shared(table, head, before.options, {**before.app_transactions, **app_transactions}))


def _lend(folder: S3Path, shared: Shared) -> Loan:
    shared.loans.add(loan := Loan(folder, shared))
    _kept.pop(folder, None)
    _kept[folder] = shared
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return loan
