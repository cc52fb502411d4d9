"""A whole project, and the questions that its graph answers."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.alerts import Alert, Destination
from dq_assets.spec.engines import DUCKDB
from dq_assets.spec.files import Files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.hooks import EventHook
from dq_assets.spec.jobs import Job
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.places import Place, place_at
from dq_assets.spec.rules import Check, Rule
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.value_formats import Forms

SYSTEM_TABLES = (
    "system.alerts",
    "system.audit_log",
    "system.conventions",
    "system.drift_metrics",
    "system.event_log",
    "system.expectation_metrics",
    "system.files",
    "system.incidents",
    "system.ledger",
    "system.profile_metrics",
    "system.row_log",
    "system.rules",
    "system.table_results",
    "system.usage",
)


@dataclass(frozen=True)
class Maintenance:
    schedule: str | None = None
    keep: timedelta = timedelta(days=7)
    """How long a table's earlier versions stay."""


@dataclass(frozen=True)
class Project:
    name: str
    root: Path
    storage: Place
    timezone: str
    default_schema: str
    schedule: str | None
    sensor_interval: int
    tables: Mapping[str, Table]
    """Every table and view, each after those that it reads."""
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    sensitive: Mapping[str, Sensitive] = field(default_factory=dict)
    """By the name of a table, a view or a quarantine."""
    destinations: Mapping[str, Destination] = field(default_factory=dict)
    alerts: tuple[Alert, ...] = ()
    jobs: Mapping[str, Job] = field(default_factory=dict)
    hooks: tuple[EventHook, ...] = field(default=(), repr=False)
    dagster_url: str | None = None
    monitors: Mapping[str, Monitor] = field(default_factory=dict)
    """One for each table of another writer, and then one for each stored table."""
    monitor_schedule: str | None = None
    memory_limit: int | None = None
    """In bytes."""
    maintenance: Maintenance = field(default_factory=Maintenance)
    engine: str = field(default=DUCKDB, repr=False)
    clashes: Mapping[str, str] = field(default_factory=dict)
    """Why each table that cannot take all of its stored rules is not updated."""
    loaded_at: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    """From before its files were read."""
    own_modules: Callable[[], AbstractContextManager[None]] = field(default=nullcontext, compare=False, repr=False)
    """Entered around each call of the project's Python, so that it can import the project's other files."""
    masked: Callable[[str], str] = field(default=str, compare=False, repr=False)
    """Gives a text without the secrets that the project's code has been given."""
    module_files: Callable[[], list[Path]] = field(default=list, compare=False, repr=False)
    """Gives those of its files that it has imported so far."""

    @property
    def is_scheduled(self) -> bool:
        """Whether tables are updated at set times, which no sensor should then forestall."""
        tasks = (task for job in self.jobs.values() if job.schedule for task in job.tasks.values())
        return self.schedule is not None or any(task.kind == "update" for task in tasks)

    @property
    def queries(self) -> list[Check]:
        """Those of its checks, tasks and alerts."""
        tasks = (task.query for job in self.jobs.values() for task in job.tasks.values())
        return [*self.checks, *filter(None, [*tasks, *(alert.query for alert in self.alerts)])]

    @property
    def stored(self) -> list[Table]:
        return [table for table in self.tables.values() if table.kind is not Kind.TEMPORARY]

    @property
    def ruled(self) -> list[Table]:
        """The stored tables that take rules. An ingested one keeps every row as it was written."""
        return [table for table in self.stored if table.kind is not Kind.INGESTED and not table.sink]

    @property
    def readable(self) -> list[str]:
        """Every name that a query may read."""
        return [*self.tables, *(table.quarantine_name for table in self.stored), *SYSTEM_TABLES]

    def qualified(self, name: str) -> str:
        return name.lower() if "." in name else f"{self.default_schema}.{name.lower()}"

    def find(self, name: str) -> Table:
        """The stored table that a user named, or whose quarantine they named."""
        full = self.qualified(name)
        if table := self.owner(full):
            return table
        if full in self.tables:
            raise ProjectError(f"{full} is a temporary view, which is not stored.", fix="Name a table that reads it.")
        names = [table.name for table in self.stored]
        same = [known for known in names if known.endswith(f".{name.lower()}")]
        hint = f'Did you mean "{same[0]}"?' if same else suggest(name, names, "tables")
        raise ProjectError(f'There is no table "{name}".', fix=hint, code="unknown_table")

    @property
    def watched(self) -> list[Monitor]:
        return [monitor for monitor in self.monitors.values() if not monitor.is_excluded]

    def find_monitor(self, name: str) -> Monitor:
        full = self.qualified(name)
        if full not in self.monitors and not self.owner(full) and any(one.path for one in self.monitors.values()):
            raise ProjectError(f'There is no table "{name}".', fix=suggest(name, self.monitors, "tables"))
        return self.monitors.get(full) or self.monitors[self.find(name).name]

    def feeding(self, name: str) -> list[str]:
        """The monitored tables that one reads directly, among them another writer's that it ingests."""
        table = self.tables.get(name)
        if table and isinstance(table.body, Files):
            source = place_at(self.root, table.body.path)
            return [monitor.table for monitor in self.monitors.values() if monitor.path == source]
        return [parent for parent in self.inputs(table.reads if table else ()) if parent in self.tables]

    def fed_by(self, name: str) -> list[str]:
        """All that are downstream of a monitored table."""
        readers = [table.name for table in self.stored if name in self.feeding(table.name)]
        below = {*readers, *self.downstream(readers)}
        return [table.name for table in self.stored if table.name in below]

    def owner(self, name: str) -> Table | None:
        """The stored table whose update writes the named table or quarantine."""
        if table := self.tables.get(name):
            return None if table.kind is Kind.TEMPORARY else table
        return next((table for table in self.stored if table.quarantine_name == name), None)

    def views(self, reads: Iterable[str]) -> list[Table]:
        """The temporary views among `reads` and beneath them, innermost first."""
        found: dict[str, Table] = {}
        for name in reads:
            view = self.tables.get(name)
            if view and view.kind is Kind.TEMPORARY:
                found.update({inner.name: inner for inner in self.views(view.reads)})
                found[name] = view
        return list(found.values())

    def inputs(self, reads: Iterable[str]) -> list[str]:
        """The stored tables behind `reads`, seen through temporary views."""
        direct = list(reads)
        views = self.views(direct)
        names = dict.fromkeys([*direct, *(name for view in views for name in view.reads)])
        return [name for name in names if all(name != view.name for view in views)]

    def gated(self, reads: Iterable[str], with_parents: bool = True) -> list[Table]:
        """The tables whose gates hold a reader of `reads`. Reading a quarantine is not held by its table's gate."""
        found: set[str] = set()
        waiting = [reads]
        while waiting:
            parents = {name for name in self.inputs(waiting.pop()) if name in self.tables} - found
            found |= parents
            waiting.extend(self.tables[name].reads if with_parents else self.tables[name].queried for name in parents)
        return [known for known in self.tables.values() if known.name in found]

    def downstream(self, names: Iterable[str]) -> list[str]:
        """The other tables that the gates of these hold."""
        above, found = set(names), []
        for table in self.stored:
            if table.name not in above and above.intersection(self.inputs(table.reads)):
                above.add(table.name)
                found.append(table.name)
        return found

    def with_streaming_descendants(self, tables: Iterable[Table]) -> list[Table]:
        names = {table.name for table in tables}
        for table in self.stored:
            if any(stream.source in names for stream in table.streams):
                names.add(table.name)
        return [table for table in self.stored if table.name in names]

    def streaming_ancestors(self, table: Table) -> list[Table]:
        """The tables that its rows have passed through on their way from bronze, each after its own sources."""
        names, waiting = set[str](), [table]
        while waiting:
            new = {stream.source for stream in waiting.pop().streams} - names
            names |= new
            waiting += [self.tables[name] for name in new]
        return [one for one in self.tables.values() if one.name in names] if names else []

    def tables_for_files(self, table: Table) -> list[Table]:
        """Those that a read of files in its queries stands for."""
        places = {one.location for one in (table, *self.views(table.reads))} | {one.location for one in table.flows}
        above = self.gated(table.queried, with_parents=False)
        return [one for one in above if one.location in places and one.name.endswith(("_files", "_typed", "_read"))]

    def with_tables_for_files(self, tables: Iterable[Table]) -> list[Table]:
        names = {one.name for table in tables for one in (table, *self.tables_for_files(table))}
        return [table for table in self.stored if table.name in names]

    def roots(self, table: Table) -> list[Table]:
        """The ingested tables that its rows stream from. That of an ingested table is itself."""
        return [one for one in (*self.streaming_ancestors(table), table) if one.kind is Kind.INGESTED]

    def has_one_row_per_origin(self, table: Table) -> bool:
        """Whether a bronze row can yield one of its rows at most."""
        reached = [root.name for stream in table.streams for root in self.roots(self.tables[stream.source])]
        # Two flows may compute the same row, and so the same origin.
        is_computed = any(flow.is_recomputed for one in (table, *self.streaming_ancestors(table)) for flow in one.flows)
        return (
            len(reached) == len(set(reached))
            and not (is_computed and table.flows[1:])
            and all(
                flow.is_recomputed
                or (
                    flow.stream
                    and flow.stream.one_to_one
                    and self.has_one_row_per_origin(self.tables[flow.stream.source])
                )
                for flow in table.flows
            )
        )

    def cluster_of(self, table: Table) -> str | None:
        """The address at which its query and rules run, if not on this machine.

        Files are always read here, and so are the rows of a table that keeps its events or infers its types.
        """
        engine = table.engine or self.engine
        is_local = table.keeps_events or table.inference or table.kind in (Kind.INGESTED, Kind.TEMPORARY)
        return None if engine == DUCKDB or is_local else engine

    def sensitive_in(self, table: Table) -> Sensitive:
        return self.sensitive.get(table.name, Sensitive())

    def checks_on(self, table: Table) -> list[Check]:
        return [check for check in self.checks if check.table == table.name]

    def rules_of(self, table: Table) -> list[Rule]:
        """The rules counted in a table's update: those of the views that it reads, then its own."""
        return [*(rule for view in self.views(table.reads) for rule in view.rules), *table.rules]

    def declared_rules(self, table: Table) -> list[Rule]:
        """Those of `rules_of` that are in code, and so the same for as long as a process lives."""
        return [rule for rule in self.rules_of(table) if not rule.is_stored]

    def ingested_above(self, table: Table) -> list[Table]:
        """Those that a table's rows come from: the roots of its streams, or any that it reads whole."""
        whole = [name for flow in table.flows if not flow.stream for name in flow.reads]
        above = self.gated(whole if table.flows else table.queried, with_parents=False)
        found = {one.name: one for one in (*self.roots(table), *above)}
        return [one for one in found.values() if one.kind is Kind.INGESTED]

    def forms_of(self, table: Table) -> Forms:
        """Its own, over those of the ingested table that it reads its rows from, if there is just one."""
        above = self.ingested_above(table)
        read = self.inputs(table.queried)
        read += [name for one in map(self.tables.get, read) if one and one.inference for name in one.queried]
        is_direct = len(above) == 1 and above[0].name in read
        return table.forms.over(above[0].forms) if is_direct else table.forms

    def definition(self, table: Table) -> str:
        """Changes when anything in the project that decides the table's rows does."""
        views = [view.fingerprint for view in self.views(table.reads)]
        bodies = [self.tables[name].body for name in self.inputs(table.reads) if name in self.tables]
        nulls = [body.null_values for body in bodies if isinstance(body, Files) and body.null_values]
        forms = [vars(self.forms_of(one)) for one in table.by_flow]
        return digest(table.fingerprint, views, self.timezone, *forms, *nulls)
