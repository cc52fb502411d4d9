"""Finding what each flow streams from, and refusing a flow whose increments would be wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from dq_assets.errors import ProjectError
from dq_assets.rules.subjects import subject_of_body
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.columns import IDS, SOURCE_FILE
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Flow, Kind, Stream, Table
from dq_assets.sql.lineage.copied_columns import computed_as
from dq_assets.sql.lineage.streams import NeedsAllRows, StreamPath, revising_step, trace_streams, wrong_on_increments
from dq_assets.sql.parse.parser import IGNORES_CHANGES, STREAM_MARK, Subject, full_name, parse_query, stored_tables


def with_streams(project: Project) -> Project:
    """The project with a flow for each stream of each streaming table."""
    tables = dict(project.tables)
    for table in project.tables.values():
        if table.kind is Kind.STREAMING:
            declared = {flow.declaration: flow for flow in table.flows}.values()
            flows = tuple(flow for one in declared for flow in _flows_of(project, table.through(one)))
            tables[table.name] = replace(table, flows=flows, is_from_snapshots=_is_from_snapshots(project, flows))
        elif table.kind is Kind.MATERIALIZED and _marked(table):
            fix = "Remove it, or use @dq.table."
            raise subject_of_body(table).error("has STREAM, but reads its inputs whole.", fix=fix)
    project = replace(project, tables=tables)
    for sink in (table for table in tables.values() if table.sink):
        _refuse_versions(project, sink)
    return project


def streams_from_snapshots(project: Project, table: Table) -> bool:
    """For a table with one declared flow."""
    with suppress(ProjectError):
        sources = (project.tables[stream.source] for stream, _ in _streams(project, table))
        return any(source.has_snapshots for source in sources)
    return False


def ignored_changes(tables: Iterable[Table], name: str, default_schema: str) -> set[str]:
    """For each place where the tables read that one, in upper case, any option such as SKIPCHANGECOMMITS."""
    trees = (
        parse_query(query.sql, Subject(table.name, None))
        for table in tables
        if name in table.reads
        for query in table.queries
    )
    nodes = (node for tree in trees for node in stored_tables(tree) if full_name(node, default_schema) == name)
    return {node.meta.get(IGNORES_CHANGES, "").upper() for node in nodes}


def _is_from_snapshots(project: Project, flows: Sequence[Flow]) -> bool:
    return any(flow.stream and project.tables[flow.stream.source].has_snapshots for flow in flows)


def _flows_of(project: Project, table: Table) -> Iterator[Flow]:
    """The table has one declared flow. The branches of a UNION ALL are named after their sources."""
    [flow] = table.flows
    for one in (table, *project.views(flow.reads)):
        _refuse_ignoring_changes(project, one)
    found, times = _once_streams(project, table) if flow.once else _streams(project, table), Counter[str]()
    if not found:
        for view in project.views(flow.reads):
            _refuse_holding(
                view, table, f"which a flow that {'runs once' if flow.once else 'is recomputed'} reads whole"
            )
        whole = replace(flow, name=flow.declaration, stream=None, fingerprint=digest(repr(flow.body)))
        nodes = [node for one in (table, *project.views(flow.reads)) for node in _marked(one)]
        marked = tuple(full_name(node, project.default_schema) for node in nodes)
        yield whole if flow.once else replace(whole, is_recomputed=True, marked=marked)
    for stream, fingerprint in found:
        for view in project.views(stream.side_inputs):
            _refuse_holding(view, table, "which is read whole in every batch")
        times[stream.source] += 1
        branch = stream.source if times[stream.source] == 1 else f"{stream.source}#{times[stream.source]}"
        branch = branch if flow.declaration == table.name else f"{flow.declaration}:{branch}"
        yield replace(flow, name=branch if found[1:] else flow.declaration, stream=stream, fingerprint=fingerprint)


def _marked(table: Table) -> list[exp.Table]:
    """The tables that its query marks with STREAM."""
    trees = (parse_query(query.sql, subject_of_body(table)) for query in table.queries)
    return [node for tree in trees for node in stored_tables(tree) if node.meta.get(STREAM_MARK)]


def _streams(project: Project, table: Table) -> list[tuple[Stream, str]]:
    """None for a flow that is recomputed. Without a STREAM to show that it is meant, such a flow is refused."""
    try:
        found = list(_streams_of(project, table, table))
        for stream, _ in found:
            _verify_source(project, table, stream)
    except NeedsAllRows:
        if table.has_function or not any(map(_marked, (table, *project.views(table.reads)))):
            raise
        return []
    return found


def _once_streams(project: Project, table: Table) -> list[tuple[Stream, str]]:
    """A flow that runs once may be any query. Its rows are traced to their source if they could stream from it."""
    try:
        found = list(_streams_of(project, table, table)) if isinstance(table.body, Query) else []
    except ProjectError:
        return []
    sources = [None if stream.deduplicated_in else project.tables.get(stream.source) for stream, _ in found]
    return found if all(source and source.kind is not Kind.MATERIALIZED for source in sources) else []


def _streams_of(project: Project, reader: Table, table: Table) -> Iterator[tuple[Stream, str]]:
    """Those of a table or a view, through the views that it streams from. Each has a fingerprint of its SQL."""
    for outer, fingerprint in _own_streams(project, reader, table):
        view = project.tables.get(outer.source)
        if view is None or view.kind is not Kind.TEMPORARY:
            yield outer, fingerprint
            continue
        inners = list(_streams_of(project, reader, view))
        for inner, inner_fingerprint in inners:
            is_plain = inner.one_to_one and not (inner.side_inputs or inner.deduplicated_in or inners[1:])
            if outer.deduplicated_in and not is_plain:
                raise wrong_on_increments(subject_of_body(table), f"DISTINCT or QUALIFY over the view {view.name}")
            if not inner.one_to_one:
                _refuse_holding(view, reader, "which has a join or an explode")
            stream = Stream(
                source=inner.source,
                views=(*inner.views, view.name),
                one_to_one=outer.one_to_one and inner.one_to_one,
                side_inputs=(*outer.side_inputs, *inner.side_inputs),
                filters=outer.filters or inner.filters,
                replayable_views=(*inner.replayable_views, *([view.name] if inner.one_to_one else [])),
                branches={**inner.branches, **outer.branches},
                needs_partners=outer.needs_partners
                or inner.needs_partners
                or bool(outer.filters and inner.side_inputs),
                deduplicated_in=outer.deduplicated_in or inner.deduplicated_in,
            )
            yield stream, digest(fingerprint, inner_fingerprint)


def _own_streams(project: Project, reader: Table, table: Table) -> Iterator[tuple[Stream, str]]:
    if isinstance(table.body, Function):
        source, *others = table.body.inputs.values()
        yield Stream(source, (), False, tuple(others)), table.body.fingerprint
        return
    assert isinstance(table.body, Query)
    via = "" if table is reader else f", which {reader.name} streams from,"
    subject = Subject(f"The query of {table.title}{via}", table.body.location, table.body.lines)
    for at, path in enumerate(trace_streams(parse_query(table.body.sql, subject), subject)):
        _refuse_own_provenance(path, subject, table.body.is_draft)
        source, *others = (full_name(node, project.default_schema) for node in (path.source, *path.side_inputs))
        stream = Stream(source, (), path.one_to_one, tuple(others), path.filters, branches={table.name: at})
        stream = replace(
            stream, needs_partners=path.needs_partners, deduplicated_in=table.name if path.deduplicating else None
        )
        if table.body.may_vary:
            stream = replace(stream, one_to_one=False, filters=True, needs_partners=bool(others))
        yield stream, digest(path.outline)


def _refuse_own_provenance(path: StreamPath, subject: Subject, is_draft: bool) -> None:
    """The table would store its own value in place of the query's. A draft lists each column that it has made."""
    for name in (SOURCE_FILE, *IDS):
        if (value := computed_as(path, name)) and (not is_draft or name in path.steps[0][0].named_selects):
            kept = "the file's path" if name == SOURCE_FILE else "an id that dq-assets gives"
            problem = f"returns a {name} of its own, and in a streaming table that is always {kept}."
            raise subject.error(problem, value, fix=f'Give it another name, such as "{name[1:]}".')


def _verify_source(project: Project, table: Table, stream: Stream) -> None:
    source, location = project.tables.get(stream.source), table.flows[0].location
    if source is None or source.kind is Kind.MATERIALIZED:
        raise (NeedsAllRows if source else ProjectError)(
            f"{table.name} streams from {stream.source}, whose rows are replaced and not only added.",
            location,
            fix=f"Declare {table.name} with @dq.materialized_view, or mark another input with STREAM(...).",
        )
    if source.has_snapshots and stream.deduplicated_in:
        raise wrong_on_increments(subject_of_body(table), "DISTINCT or QUALIFY over snapshots")


def _refuse_ignoring_changes(project: Project, table: Table) -> None:
    """Where a table only gains rows, an option such as SKIPCHANGECOMMITS has nothing to skip."""
    for node in (node for node in _marked(table) if node.meta[IGNORES_CHANGES]):
        for source in filter(None, map(project.tables.get, project.inputs([full_name(node, project.default_schema)]))):
            if source.keys or source.restates or source.kind is Kind.MATERIALIZED:
                raise subject_of_body(table).error(
                    f"has the option {node.meta[IGNORES_CHANGES]}, but the updates and deletes of {source.name} "
                    "cannot be kept from its readers.",
                    node,
                    fix="Remove it, and the table follows them. To keep each row as it first came, stream from "
                    f"table_changes('{source.name}', 0) WHERE _change_type = 'insert'.",
                )


def _refuse_versions(project: Project, sink: Table) -> None:
    """A sink cannot take a row back, and no row here is ever final, since none is too late to change it."""
    for flow in (flow for flow in sink.flows if not (flow.once or flow.updates)):
        if cause := next(_revisions(project, sink, flow), None):
            raise ProjectError(
                f'The flow "{flow.declaration}" would send {sink.name} a further row whenever one changes, because '
                f"{cause}.",
                flow.location,
                fix="If the receiver expects that, declare it with update_flow, or with dq.append_flow(updates=True). "
                "Otherwise have the receiver read a table, which keeps only the latest rows.",
            )


def _revisions(project: Project, table: Table, flow: Flow) -> Iterator[str]:
    """Why new rows may replace those that the flow has given."""
    if flow.is_recomputed:
        for one in (table.through(flow), *project.views(flow.reads)):
            steps = (revising_step(parse_query(query.sql, subject_of_body(one))) for query in one.queries)
            yield from (f"{one.name} uses {step}" for step in steps if step)
        streamed = project.inputs(flow.marked)
        for name in project.inputs(flow.reads):
            if name not in streamed or name not in project.tables or project.tables[name].kind is Kind.MATERIALIZED:
                yield f"{table.name} is recomputed when {name} changes"
    sources = [flow.stream.source] if flow.stream else project.inputs(flow.marked)
    for source in filter(None, map(project.tables.get, sources)):
        for above in (one for one in source.flows if not one.once):
            yield from _revisions(project, source, above)


def _refuse_holding(view: Table, reader: Table, why: str) -> None:
    for rule in view.rules:
        if rule.action is Action.QUARANTINE:
            raise ProjectError(
                f'rule "{rule.name}" holds rows of {view.name}, {why}, so {reader.name} could not replay them.',
                rule.location,
                fix=f"Move the rule to {reader.name}, or make {view.name} a table.",
            )
