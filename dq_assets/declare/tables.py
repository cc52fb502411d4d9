"""The declarations on one function, of one SQL statement or of one `ingest` call, as a table of the spec."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from dq_assets.declare import options
from dq_assets.declare.changes import verify_change_options
from dq_assets.declare.declarations import FROM_SNAPSHOT, INFERENCE, AcrossRows, Call, Listed, Written
from dq_assets.declare.delta_properties import screen_properties
from dq_assets.declare.histories import without_period
from dq_assets.declare.implied_rules import parsing_rule, with_implied_rules
from dq_assets.declare.names import Names, read_tag
from dq_assets.declare.paths import Paths
from dq_assets.declare.python.bodies import locate_text, read_body
from dq_assets.declare.python.files import Pipelines
from dq_assets.declare.python.rule_tests import read_test
from dq_assets.declare.sequences import read_sequence
from dq_assets.declare.sinks import SINKS, read_sink
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.rules.conditions import backslash_slip, likely_slip, parse_condition
from dq_assets.rules.schemas import Contract, column_rules, read_ddl
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.columns import INGESTED_AT, SOURCE_FILE, SOURCE_LINE, is_reserved
from dq_assets.spec.copies import SnapshotFunction
from dq_assets.spec.files import Files, SourceSpec
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.tables import Flow, Kind, QuarantinePolicy, Table
from dq_assets.spec.value_formats import Forms
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables

DATASETS = {"table": Kind.STREAMING, "materialized_view": Kind.MATERIALIZED, "temporary_view": Kind.TEMPORARY}


@dataclass
class TableReader:
    pipelines: Pipelines
    names: Names
    warnings: list[str] = field(default_factory=list)
    paths: Paths = field(default_factory=Paths)
    with_functions: Callable[[str], str] = str
    """Has SQL call the project's registered UDFs."""
    flows: dict[str, list[Flow]] = field(default_factory=dict)
    """The append flows that have been read, by their target, until that is read."""
    snapshot_clauses: dict[str, Written] = field(default_factory=dict)
    """By table, its `FROM_SNAPSHOT`."""

    def query(self, sql: str, subject: Subject) -> tuple[str, tuple[str, ...]]:
        """The query as it is to run, and the tables that it reads."""
        self._warn_of_backslash(sql, subject)
        sql = self.names.resolved(self.with_functions(sql), subject)
        tables = stored_tables(parse_query(sql, subject))
        return sql, tuple(dict.fromkeys(full_name(table, self.names.default_schema) for table in tables))

    def table(self, calls: Sequence[Call]) -> Table:
        return self.ingested(calls[0]) if calls[0].name == "ingest" else self.derived(calls)

    def ingested(self, call: Call) -> Table:
        location = self.pipelines.locate(call.site)
        model = options.SqlIngestOptions if call.written else options.IngestOptions
        source = call.arguments.get("path")
        if callable(source):
            if not call.arguments.get("snapshot"):
                raise ProjectError("A function can only give snapshots.", location, fix="Add snapshot=True.")
            source, call = SnapshotFunction(source), replace(call, arguments={**call.arguments, "snapshot": False})
        if isinstance(source, SourceSpec):
            call = replace(call, arguments={**call.arguments, "path": "."})
        given = options.read_options(model, call, location, self.warnings)
        if isinstance(source, SourceSpec) and given.files != Files("."):
            problem = f"{given.name} has options that are about files, and its source has none."
            raise ProjectError(problem, location, fix="Remove them.")
        path = self.paths.local(given.path, call.written["path"].location if "path" in call.written else location)
        return Table(
            name=self.names.own(given.name, location),
            kind=Kind.INGESTED,
            body=source if isinstance(source, SourceSpec) else replace(given.files, path=path),
            location=location,
            comment=given.comment,
            rules=(parsing_rule(location),),
            on_new_columns=given.on_new_columns,
            forms=Forms(given.decimal, given.day_first, given.formats),
            table_properties=self._properties(given.table_properties, location),
            sensitive=given.sensitive,
            safe=given.safe,
            private="private" in call.written,
        )

    def append_flow(self, calls: Sequence[Call]) -> None:
        """Call it before `derived` reads the flow's target."""
        [call, *others] = sorted(calls, key=lambda one: one.name != "append_flow")
        location = self.pipelines.locate(call.site)
        given = options.read_options(options.FlowOptions, call, location, self.warnings)
        name = given.name or getattr(call.function, "__name__", "")
        target = self.names.qualified(given.target, location)
        if others:
            raise ProjectError(
                f'The flow "{name}" also has @dq.{others[0].name}. A flow shares all but its query with {target}.',
                self.pipelines.locate(others[0].site),
                fix="Put that on the table's own function.",
            )
        body, reads = self._body(f'the flow "{name}" of {target}', given.inputs, call)
        assert body is not None
        self.flows.setdefault(target, []).append(Flow(name, name, body, reads, location, given.once, given.updates))

    def verify_targets(self, tables: Sequence[Table]) -> None:
        """Once all the tables are read, no flow may be left over."""
        kinds = {table.name: table.kind for table in tables}
        for target, [flow, *_] in self.flows.items():
            problem = f'The flow "{flow.name}" goes into {target}, which is not'
            if target not in kinds:
                streaming = [name for name, kind in kinds.items() if kind is Kind.STREAMING]
                fix = suggest(target, streaming, "streaming tables")
                raise ProjectError(f"{problem} declared.", flow.location, fix=fix)
            fix = "Declare a streaming table with a flow from each input, or combine them with UNION ALL."
            raise ProjectError(f"{problem} a streaming table with a query.", flow.location, fix=fix)

    def keys_of(self, calls: Sequence[Call]) -> tuple[str, tuple[str, ...]]:
        """The name and the keys of the table that `derived` would give."""
        call = self._only_dataset(calls)
        location = self.pipelines.locate(call.site)
        given = replace(self, warnings=[])._dataset_options(call, DATASETS[call.name], location)
        return self.names.own(given.name or getattr(call.function, "__name__", ""), location), given.keys

    def derived(self, calls: Sequence[Call]) -> Table:
        """`calls` are one function's decorators, from the top one down, or what a SQL statement has for them."""
        call = self._only_dataset(calls)
        kind, location = DATASETS[call.name], self.pipelines.locate(call.site)
        given = self._dataset_options(call, kind, location)
        name = self.names.own(given.name or getattr(call.function, "__name__", ""), location)
        appended = self.flows.pop(name, []) if kind is Kind.STREAMING else []
        sink = next(
            (read_sink(one, location, self.names, self.paths, self.warnings) for one in calls if one.name in SINKS),
            None,
        )
        if sink and not appended:
            raise ProjectError(f"No flow goes into the sink {name}.", location, fix="Give an append flow that target.")
        body, reads = self._body(name, given.inputs, call, may_be_empty=bool(appended))
        flows = [Flow(name, name, body, reads, location), *appended] if body and kind is Kind.STREAMING else appended
        if flows:
            _verify_flow_names(name, flows)
            body = None if flows[1:] else flows[0].body
            reads = tuple(dict.fromkeys(one for flow in flows for one in flow.reads))
        docstring = call.function.__doc__ if call.function else None
        contract = self._contract(name, given, call)
        known = {column.name.lower() for column in contract.columns} if contract else set()
        sequence_by, sequence_sql = read_sequence(given.sequence_by, known, self._subject("sequence_by", name, call))
        table = Table(
            name=name,
            kind=kind,
            body=body,
            location=location,
            reads=reads,
            flows=tuple(flows),
            comment=given.comment or (docstring or "").strip() or None,
            columns=contract.columns if contract else None,
            rules=(*(contract.rules if contract else ()), *self._expectations(name, kind, calls)),
            keys=tuple(dict.fromkeys(given.keys)),
            sequence_by=sequence_by,
            sequence_sql=sequence_sql,
            apply_as_deletes=given.apply_as_deletes,
            apply_as_truncates=given.apply_as_truncates,
            ignore_null_updates=given.ignore_null_updates,
            scd_type=given.scd_type,
            track_history=given.track_history,
            untracked=given.track_history_except,
            track_sequence=given.track_sequence,
            unstored=given.except_column_list,
            on_missing_columns=given.on_missing_columns,
            partition_cols=given.partition_cols,
            on_new_columns=given.on_new_columns or ("add" if not contract else "fail" if contract.strict else "warn"),
            table_properties=self._properties(given.table_properties, location),
            sensitive=given.sensitive,
            safe=given.safe,
            private=given.private or given.temporary,
            quarantine=self._policy(name, kind, calls),
            forms=Forms(given.decimal, given.day_first, given.formats, given.round_to_scale),
            engine=given.engine,
            sink=sink,
            tags=tuple(dict.fromkeys(self._tags(name, kind, calls))),
        )
        for option in ("apply_as_deletes", "apply_as_truncates"):
            if condition := getattr(table, option):
                self._read_condition(condition, self._subject(option, name, call))
        if inference := call.written.get(INFERENCE):
            table = replace(table, inference=replace(inference.value, action=given.on_schema_violation))
        if clause := call.written.get(FROM_SNAPSHOT):
            self.snapshot_clauses[name] = clause
        elif given.from_snapshots:
            self.snapshot_clauses[name] = Written(True, "from snapshots", location)
        verify_change_options(table)
        parents = tuple(one for one in table.parents if one not in (name, *reads))
        table = replace(table, reads=(*reads, *parents), only_parents=parents)
        return with_implied_rules(without_period(table, given.on_schema_violation))

    def _subject(self, option: str, table: str, call: Call) -> Subject:
        if written := call.written.get(option):
            return Subject(f"{written.label} of {table}", written.location)
        return Subject(f"{option}= of {table}", self.pipelines.locate(call.site))

    def _properties(self, given: Mapping[str, str], location: Location) -> dict[str, str]:
        return screen_properties(((key, value, location) for key, value in given.items()), self.warnings)

    def _body(
        self, name: str, given: Mapping[str, str], call: Call, may_be_empty: bool = False
    ) -> tuple[Query | Function | None, tuple[str, ...]]:
        location, body = self.pipelines.locate(call.site), cast(Query | Function | None, call.query)
        inputs = {parameter: self.names.qualified(table, location) for parameter, table in given.items()}
        if call.function:
            body = read_body(name, call, inputs, self.pipelines, may_be_empty)
        elif body is None and not may_be_empty:
            fix = f"Add AS SELECT ..., or fill it with AUTO CDC INTO {name}."
            fix = fix if location.is_sql else "Fill it with append_flow or create_auto_cdc_flow."
            raise ProjectError(f"{name} has no query.", location, fix=fix)
        if not isinstance(body, Query):
            return body, tuple(dict.fromkeys(inputs.values()))
        sql, reads = self.query(body.sql, Subject(f"The query of {name}", body.location, body.lines))
        return body if sql == body.sql else replace(body, sql=sql), tuple(dict.fromkeys([*reads, *body.looked_at]))

    def _only_dataset(self, calls: Sequence[Call]) -> Call:
        datasets = [call for call in calls if call.name in DATASETS]
        if len(datasets) == 1:
            return datasets[0]
        name = getattr(calls[0].function, "__name__", "This function")
        problem = f"is declared as {len(datasets)} tables. Keep one" if datasets else "has rules but no table. Add one"
        raise ProjectError(
            f'"{name}" {problem} of @dq.table, @dq.materialized_view and @dq.temporary_view.',
            self.pipelines.locate(calls[0].site),
        )

    def _dataset_options(self, call: Call, kind: Kind, location: Location) -> options.StreamingOptions:
        models: dict[Kind, type[options.ViewOptions]] = {
            Kind.STREAMING: options.StreamingOptions,
            Kind.MATERIALIZED: options.MaterializedOptions,
            Kind.TEMPORARY: options.ViewOptions,
        }
        return options.StreamingOptions.model_construct(
            **vars(options.read_options(models[kind], call, location, self.warnings))
        )

    def _contract(self, name: str, given: options.StreamingOptions, call: Call) -> Contract | None:
        if given.schema_ is None:
            return None
        location, action = self.pipelines.locate(call.site), given.on_schema_violation
        listed: Sequence[Listed] = given.schema_ if "schema" in call.written else ()
        if listed:
            subject = Subject(f"The column list of {name}", location)
            rules = (rule for one in listed for rule in column_rules(one.column, action, one.location))
            contract = Contract(tuple(one.column for one in listed), tuple(rules))
        elif isinstance(given.schema_, str):
            subject = Subject(f"The schema of {name}", locate_text(given.schema_, call.site, self.pipelines))
            contract = read_ddl(given.schema_, action, subject, location)
        else:
            from dq_assets.rules.pandera_schemas import read_pandera

            subject = Subject(f"The schema of {name}", location)
            contract = read_pandera(given.schema_, action, subject, location, self.pipelines.code(call.site))
        seen: set[str] = set()
        for at, column in enumerate(contract.columns):
            subject = replace(subject, location=listed[at].location) if listed else subject
            if column.name.lower() in seen:
                raise subject.error(f'has the column "{column.name}" twice, letter case aside.', fix="Keep one.")
            if is_reserved(column.name) and column.name not in (INGESTED_AT, SOURCE_FILE, SOURCE_LINE):
                raise subject.error(f'has the column "{column.name}", a name that dq-assets keeps.', fix="Rename it.")
            seen.add(column.name.lower())
        return contract

    def _expectations(self, table: str, kind: Kind, calls: Sequence[Call]) -> Iterator[Rule]:
        for call in calls:
            for name, condition in call.arguments.get("rules", ()):
                location = self.pipelines.locate(call.site)
                if not (isinstance(name, str) and name.strip() and isinstance(condition, str | AcrossRows)):
                    example = '{"positive": "amount > 0"}' if "all" in call.name else '"positive", "amount > 0"'
                    raise ProjectError(f"dq.{call.name} takes names and SQL text: dq.{call.name}({example})", location)
                if "all" in call.name and isinstance(condition, str):
                    location = locate_text(condition, call.site, self.pipelines)
                subject, action = Subject(f'rule "{name}" on {table}', location), Action(call.arguments["action"])
                if isinstance(condition, str):
                    condition = self.with_functions(condition)
                    self._read_condition(condition, subject)
                qualified = partial(self.names.qualified, location=location)
                test, about = read_test(name, condition, call.name == "constraint", kind, subject, qualified)
                yield Rule(name, action, test, about, location)

    def _read_condition(self, condition: str, subject: Subject) -> None:
        if slip := likely_slip(parse_condition(condition, subject)):
            self.warnings.append(str(subject.error(slip)))
        self._warn_of_backslash(condition, subject)

    def _tags(self, name: str, kind: Kind, calls: Sequence[Call]) -> Iterator[str]:
        for call in (call for call in calls if call.name == "governed"):
            location = self.pipelines.locate(call.site)
            if kind is Kind.TEMPORARY:
                raise ProjectError(
                    f"{name} is not stored.", location, fix="Put @dq.governed on the table that reads it."
                )
            yield from (read_tag(tag, location) for tag in call.arguments["tags"])

    def _policy(self, name: str, kind: Kind, calls: Sequence[Call]) -> QuarantinePolicy:
        declared = [call for call in calls if call.name == "quarantine"]
        if not declared:
            return QuarantinePolicy()
        location = self.pipelines.locate(declared[-1].site)
        if len(declared) > 1:
            raise ProjectError(f"{name} has @dq.quarantine twice.", location, fix="Put all the options in one.")
        if kind is Kind.TEMPORARY:
            raise ProjectError(f"{name} is not stored.", location, fix="Put @dq.quarantine on the table that reads it.")
        given = options.read_options(options.QuarantineOptions, declared[0], location, self.warnings)
        return QuarantinePolicy(**dict(given))

    def _warn_of_backslash(self, sql: str, subject: Subject) -> None:
        if problem := backslash_slip(sql):
            self.warnings.append(str(subject.error(problem)))


def _verify_flow_names(table: str, flows: Sequence[Flow]) -> None:
    seen: dict[str, Flow] = {}
    for flow in flows:
        if (first := seen.setdefault(flow.name.lower(), flow)) is not flow:
            problem = f'{table} already has a flow named "{flow.name}", at {first.location}.'
            raise ProjectError(problem, flow.location, fix="Rename one. In a loop, give each its own name=.")
