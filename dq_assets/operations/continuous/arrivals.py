"""What waits at an ingested table's source. Looking takes no lock, and opens the lake only after a change to it."""

import re
import time
from contextlib import suppress
from pathlib import Path

from dq_assets.operations.continuous.pace import Pace
from dq_assets.pipeline.runs import Run
from dq_assets.sources.base import Context, Source
from dq_assets.sources.files.fresh_files import QUIET_SECONDS, doubting_fresh_files
from dq_assets.sources.paths import source_of
from dq_assets.spec.files import Files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Table
from dq_assets.status.waiting import standing_refusals
from dq_assets.storage.s3.paths import SCHEME
from dq_assets.storage.state import TableState

_SECONDS, _READING_SECONDS = 0.5, 5.0
"""The second is for a source that can tell what waits only by reading it."""
_WRITING_SECONDS = 30
"""After this, an update takes the finished lines of a file that is still being written."""
_LATEST_LOADS = 20


class Arrivals:
    """The source is asked twice a second, or less often if that is dear, and at once if a file lands on a disk."""

    def __init__(self, table: Table, sources: int) -> None:
        """`sources` is how many are watched in all."""
        reads = type(source_of(table)).waiting is Source.waiting
        self._table, self._pace = table, Pace(_READING_SECONDS if reads else _SECONDS, sources)
        self._context: Context | None = None
        self._key = ""
        self._writing: dict[str, float] = {}
        """Since when each place has been seen being written."""
        self._folders: dict[Path, int] = {}
        """When each of those in which files may land was last changed."""
        self._eager_from = self._eager_until = 0.0

    def forget(self) -> None:
        """Call it when the table has changed."""
        self._context = None
        self._pace.hurry()

    def key(self, run: Run, state: TableState) -> str:
        """Empty if nothing waits. It stays the same until the source or the table changes."""
        start = time.monotonic()
        if (folders := {folder: _changed_at(folder) for folder in self._folders}) != self._folders:
            self._folders, self._eager_from, self._eager_until = folders, start, start + QUIET_SECONDS
        if self._pace.is_due or self._eager_from <= start < self._eager_until:
            try:
                self._key = self._look(run, state)
            except Exception:
                # The update meets the same error, and reports it. A timeout must not take all the other tables' time.
                self._key, self._context = "unreadable", None
                self._pace.rest(max(1, 10 * (time.monotonic() - start)))
            finally:
                run.lake.stop_reading()
        return self._key

    def _look(self, run: Run, state: TableState) -> str:
        table, source = self._table, source_of(self._table)
        if self._context is None:
            self._context = Context.of(run.project, run.lake, table, run.lake.open(table.name), state)
            self._folders = {one: self._folders.get(one) or _changed_at(one) for one in _folders_of(self._context)}
        with doubting_fresh_files(table.body), self._pace.looking():
            now, waiting = time.monotonic(), source.waiting(self._context, standing_refusals(state))
            places = source.places(run.project) if waiting.changing else ()
            writing = [place.name for place in places if place.name in waiting.changing and place.is_being_written()]
        self._eager_from = now + 4 * (time.monotonic() - now)
        self._writing = {name: self._writing.get(name, now) for name in writing}
        unfinished = {waiting.changing[name] for name, since in self._writing.items() if now - since < _WRITING_SECONDS}
        ready = [key for key in waiting.keys if key not in unfinished]
        # Closing a file does not change its key, and lets its last line be read.
        return digest(ready, writing) if ready else ""


def _folders_of(context: Context) -> set[Path]:
    """The one that the source names, and those of its latest files."""
    source, root = context.table.body, context.project.root
    if not isinstance(source, Files) or source.path.startswith(SCHEME):
        return set()
    named = root / Path(re.sub(r"[^/]*[*?\[].*", "", source.path)).expanduser()
    return {named, *((root / load.path).parent for load in context.history.in_order[-_LATEST_LOADS:])}


def _changed_at(folder: Path) -> int:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return 0
