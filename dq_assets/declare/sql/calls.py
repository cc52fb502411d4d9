"""A dataset as the calls that its decorators would have recorded."""

from collections.abc import Iterator, Mapping, Sequence

from dq_assets.declare.declarations import FROM_SNAPSHOT, INFERENCE, AcrossRows, Call, Site, Written
from dq_assets.declare.histories import PERIOD
from dq_assets.declare.sql.properties import GOVERNED, OF_QUARANTINE, OF_TABLES, OF_VIEWS
from dq_assets.declare.sql.statements import Clause, Dataset, Flow
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.spec.rules import Action
from dq_assets.sql.backticks import backticked

Keys = Mapping[str, Sequence[str]]
"""The primary key of each table that has one."""


def calls_of(dataset: Dataset, keys: Keys) -> list[Call]:
    _verify_options(dataset)
    policy = {name: one for name, one in dataset.options.items() if name in OF_QUARANTINE}
    own = {name: one for name, one in dataset.options.items() if name not in (*policy, GOVERNED)}
    own["name"] = Written(dataset.name, "The name", dataset.location)
    if dataset.columns:
        own["schema"] = Written(tuple(dataset.columns), "The column list", dataset.columns[0].location)
    values = {name: one.value for name, one in own.items()}
    if dataset.from_snapshot:
        own[FROM_SNAPSHOT] = dataset.from_snapshot
    if dataset.inference:
        own[INFERENCE] = dataset.inference
    kind = "ingest" if dataset.is_ingested else dataset.kind
    calls = [Call(kind, values, _site(dataset.location), query=dataset.query, written=own)]
    calls += [call for clause in dataset.clauses for call in _rules(clause, dataset, keys)]
    if policy:
        values = {name: one.value for name, one in policy.items()}
        calls.append(Call("quarantine", values, _site(dataset.location), written=policy))
    if tags := dataset.options.get(GOVERNED):
        calls.append(Call(GOVERNED, {"tags": tags.value}, _site(tags.location)))
    return [*calls, *dataset.decorators]


def flow_call(flow: Flow, query: Query) -> Call:
    arguments = {"target": flow.target, "name": flow.name, "once": flow.once, "updates": flow.updates}
    return Call("append_flow", arguments, _site(flow.location), query=query)


def _verify_options(dataset: Dataset) -> None:
    for name, written in dataset.options.items():
        if dataset.kind == "temporary_view" and name != "comment":
            problem = "is for a stored table, and {} is a view. Put it on the table that reads the view."
        elif dataset.kind == "materialized_view" and name in OF_TABLES - OF_VIEWS:
            problem = "is for a streaming table, and {} is a materialized view. Choose its rows in the query."
        else:
            continue
        raise ProjectError(f"{written.label} {problem.format(dataset.name)}", written.location)


def _rules(clause: Clause, dataset: Dataset, keys: Keys) -> Iterator[Call]:
    def rule(name: str, test: str | AcrossRows, default: Action, function: str = "expect") -> Call:
        return Call(function, {"action": clause.action or default, "rules": [(name, test)]}, _site(clause.location))

    if clause.form == "EXPECT":
        yield rule(clause.name, clause.condition, Action.WARN)
    elif clause.form == "CHECK" and dataset.is_fabric:
        yield rule(clause.name, clause.condition, Action.FAIL)
    elif clause.form == "CHECK":
        if clause.action not in (None, Action.QUARANTINE):
            raise ProjectError(
                f'"{clause.name}" is a CHECK, which binds every writer and holds the rows that fail it. '
                f"To {clause.action}, write EXPECT in place of CHECK.",
                clause.location,
            )
        yield rule(clause.name, clause.condition, Action.QUARANTINE, "constraint")
    elif clause.form == "FOREIGN KEY":
        yield rule(clause.name, _references(clause, keys), Action.QUARANTINE)
    elif clause.action or not _is_the_key(clause, dataset):
        yield rule(clause.name, AcrossRows("unique", clause.columns), Action.QUARANTINE)
        required = {one.column.name.lower() for one in dataset.columns if not one.column.nullable}
        if clause.form == "PRIMARY KEY" and (clause.action or not _lowered(clause.columns) <= required):
            condition = " AND ".join(f"{backticked(name)} IS NOT NULL" for name in clause.columns)
            yield rule(f"{clause.name}_not_null", condition, Action.QUARANTINE)


def _is_the_key(clause: Clause, dataset: Dataset) -> bool:
    """A keyed table has one row a key, and none with a null key, as it is. A history has one for each start."""
    is_history = "scd_type" in dataset.options and str(dataset.options["scd_type"].value) == "2"
    columns = _lowered(clause.columns) - (PERIOD if is_history else set())
    return "keys" in dataset.options and _lowered(dataset.options["keys"].value) == columns


def _references(clause: Clause, keys: Keys) -> AcrossRows:
    columns = clause.parent_columns or keys.get(clause.parent)
    if not columns or len(columns) != len(clause.columns):
        has = f"{len(columns)} there for its own {len(clause.columns)}" if columns else "no PRIMARY KEY to go by"
        raise ProjectError(
            f'"{clause.name}" refers to {clause.parent}, and has {has}.',
            clause.location,
            fix=f"Name one column for each of its own: REFERENCES {clause.parent} (column, ...).",
        )
    return AcrossRows("references", clause.columns, [f"{clause.parent}.{column}" for column in columns])


def _lowered(names: Sequence[str]) -> set[str]:
    return {name.lower() for name in names}


def _site(location: Location) -> Site:
    return Site(location.path, location.line)
