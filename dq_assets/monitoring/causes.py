"""The likely cause of a table's trouble, from its lineage."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dq_assets.errors import DqError
from dq_assets.monitoring.findings import Examination, Health, RootCause
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.runs import Run
from dq_assets.storage.lake import Busy


@dataclass
class Lineage:
    run: Run
    examined: Callable[[str], Examination | None]
    _troubles: dict[str, tuple[str, str] | None] = field(default_factory=dict)

    def root_cause(self, name: str) -> RootCause | None:
        """The furthest table upstream that is unhealthy, failed or gated; else the table itself, if it is."""
        project, paths = self.run.project, {name: [name]}
        for below in reversed(list(project.monitors)):
            for above in project.feeding(below) if below in paths else ():
                paths[above] = max(paths.get(above, []), [above, *paths[below]], key=len)
        for path in sorted(paths.values(), key=len, reverse=True):
            if trouble := self._trouble(path[0]):
                return RootCause(table_name=path[0], state=trouble[0], path=path, reason=trouble[1])
        return None

    def _trouble(self, name: str) -> tuple[str, str] | None:
        if name not in self._troubles:
            found = self.examined(name)
            is_unhealthy = found is not None and found.status is Health.UNHEALTHY
            self._troubles[name] = self._stopped(name) or (("unhealthy", "") if is_unhealthy else None)
        return self._troubles[name]

    def _stopped(self, name: str) -> tuple[str, str] | None:
        """A table that is being updated is not waited for."""
        if (table := self.run.project.tables.get(name)) is None:
            return None
        try:
            with self.run.lake.lock(name, wait=False):
                causes = read_gate(self.run, table).causes
        except Busy:
            return None
        except DqError as error:
            return "failed", str(error)
        if not causes:
            return None
        return "failed" if causes[0].kind == "failure" else "gated", causes[0].message.splitlines()[0]


def explained(cause: RootCause | None, table: str) -> str | None:
    if cause is None or (cause.table_name, cause.state) == (table, "unhealthy"):
        return None
    states = {
        "unhealthy": "which is unhealthy too",
        "failed": "whose last update failed",
        "gated": "whose gate is closed",
    }
    return f"The likely cause is {cause.table_name}, {states[cause.state]}."
