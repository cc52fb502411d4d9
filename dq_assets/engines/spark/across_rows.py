"""What is decided on a cluster with the whole batch in view: deletes, constraints, references and uniqueness."""

from collections.abc import Mapping

import pyarrow as pa

from dq_assets.engines.base import Earlier
from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.missing_columns import BATCH_COLUMNS, lacking, wiping_sql
from dq_assets.engines.duckdb.references import Reference
from dq_assets.engines.layout import Layout
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.constraints import constraint_verdicts
from dq_assets.engines.spark.keys import KEY, ORDER, STORED, ClusterVersions
from dq_assets.engines.spark.session import Frame, comparable, listed, nulls
from dq_assets.engines.spark.uniqueness import judge_unique
from dq_assets.engines.spark.verdicts import Verdicts
from dq_assets.engines.verdicts import verdict_column
from dq_assets.rules.deletions import deletes_rule, deletes_subject, judges_deletes
from dq_assets.spec.columns import DELETES, IDS, LABELS, ORIGIN_ROW_ID, POSITION, SOURCE_FILE
from dq_assets.spec.rules import Action, KeepsValues, References, Unique
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.sql.spark.quoting import ident


def judge_on_cluster(catalog: ClusterCatalog, table: Table, rows: Frame, layout: Layout, earlier: Earlier) -> Frame:
    """Fills in the pending verdicts, and adds `DELETES`."""
    batch = Verdicts(catalog.cluster, table, with_row_verdicts(catalog, table, rows, layout, earlier))
    if not rows.count:
        return batch.base
    versions = ClusterVersions(catalog, table, layout, batch.base.name, batch.base.schema, earlier)
    within = {}
    # References come first, for an orphan takes no unique value. But a row that repeats one is no parent either.
    for at, rule in enumerate(table.rules):
        if isinstance(rule.test, References):
            reference = Reference.of(catalog, table, rule, layout)
            if rule.test.table == table.name:
                within[at] = reference
            else:
                batch = batch.failed_by(at, _orphans(catalog, batch, at, reference, [reference.parent]))
    for at, rule in enumerate(table.rules):
        if isinstance(rule.test, KeepsValues):
            batch = _judge_missing_columns(batch, at, rule.test, versions)
    batch = _judge_within(batch, within, versions)
    if unique := {at: rule.test for at, rule in enumerate(table.rules) if isinstance(rule.test, Unique)}:
        batch = _judge_within(judge_unique(batch, unique, versions), within, versions)
    return batch.complete()


def with_row_verdicts(catalog: ClusterCatalog, table: Table, rows: Frame, layout: Layout, earlier: Earlier) -> Frame:
    """With `DELETES` and the constraints' verdicts. A delete passes each rule that does not judge deletes."""
    deletes = "false"
    if table.apply_as_deletes:
        seen = pa.schema([*layout.schema, rows.schema.field(SOURCE_FILE)])
        deletes = catalog.condition(deletes_rule(table), table.name, seen, deletes_subject(table))
    own = pa.schema([one for one in rows.schema if one.name in (*layout.stored.names, *IDS, SOURCE_FILE)])
    visible = earlier.rows.schema_with(own) if earlier.rows else own
    verdicts = {}
    for at, rule in enumerate(table.rules):
        verdict = " AND ".join([verdict_column(at), *constraint_verdicts(catalog, table, rule, visible)])
        verdicts[verdict_column(at)] = verdict if judges_deletes(rule, table) else f"({DELETES} OR {verdict})"
    absent = pa.schema(list(union(rows.schema, visible))[len(rows.schema) :])
    inner = ", ".join(filter(None, [listed(rows.schema), nulls(absent), f"{deletes} AS {DELETES}"]))
    columns = ", ".join(f"{verdicts.get(name, ident(name))} AS {ident(name)}" for name in rows.schema.names)
    name = catalog.cluster.view(f"SELECT {columns}, {DELETES} FROM (SELECT {inner} FROM {rows.name})")
    return Frame(name, rows.schema.append(pa.field(DELETES, pa.bool_())), rows.count)


def _orphans(
    catalog: ClusterCatalog, batch: Verdicts, at: int, reference: Reference, parents: list[Rows | None], more: str = ""
) -> str:
    """The rows that have all their values, and no parent among these tables or the query `more`."""
    count = len(reference.columns)
    values = ", ".join(f"{comparable(column.name, column.type)} AS c{n}" for n, column in enumerate(reference.columns))
    given = " AND ".join(f"{ident(column.name)} IS NOT NULL" for column in reference.columns)
    left = f"(SELECT {values}, {POSITION} FROM {batch.base.name} WHERE {given} AND {batch.judged_by(at)})"
    sources = [(one.schema, catalog.view_of(one)) for one in parents if one] + [(batch.base.schema, more)] * bool(more)
    for schema, source in sources:
        if keys := reference.keys_in(schema):
            own, theirs = reference.sides(keys, catalog.dialect)
            named = ", ".join(f"{comparable(key.name, key.type)} AS c{n}" for n, key in enumerate(keys))
            on = " AND ".join(f"s.k{n} = t.k{n}" for n in range(count))
            parent = f"(SELECT {theirs} FROM (SELECT {named} FROM {source}))"
            kept = ", ".join([*(f"s.c{n}" for n in range(count)), f"s.{POSITION}"])
            left = f"(SELECT {kept} FROM (SELECT *, {own} FROM {left}) s LEFT ANTI JOIN {parent} t ON {on})"
    return f"SELECT {POSITION} FROM {left}"


def _judge_missing_columns(batch: Verdicts, at: int, test: KeepsValues, versions: ClusterVersions) -> Verdicts:
    keys, schema = [versions.layout.spelling(name) for name in batch.table.keys], batch.base.schema
    span = batch.cluster.numbers(f"SELECT min({ORIGIN_ROW_ID}) AS a, max({ORIGIN_ROW_ID}) AS b FROM {batch.base.name}")
    rows, passing, values = batch.rows, batch.passing, [f"c{n}" for n in range(len(keys))]
    for name, lacks in lacking(test, versions.layout.stored.names, versions.catalog.dialect, *span):
        own = (f"b.{POSITION}", KEY, ORDER, STORED, ORIGIN_ROW_ID, passing, DELETES, f"{ident(name)} IS NOT NULL")
        columns = [f"{sql} AS {one}" for sql, one in zip(own, (*BATCH_COLUMNS, "has"), strict=True)]
        columns += [f"{comparable(key, schema.field(key).type)} AS c{n}" for n, key in enumerate(keys)]
        columns += [label for label in LABELS if label in schema.names]
        placed = (
            f"SELECT {', '.join(columns)} FROM {rows} b JOIN {versions.places.name} p ON b.{POSITION} = p.{POSITION}"
        )
        joined = f"(SELECT *, false AS had FROM ({placed}))"
        if stored := versions.earlier.rows:
            theirs = f"SELECT DISTINCT {', '.join(values)} FROM {versions.stored_as(stored, [*keys, name])}"
            theirs, same = f"{theirs} WHERE c{len(keys)} IS NOT NULL", " AND ".join(f"s.{v} = t.{v}" for v in values)
            joined = f"(SELECT s.*, t.c0 IS NOT NULL AS had FROM ({placed}) s LEFT JOIN ({theirs}) t ON {same})"
        batch = batch.failed_by(at, f"SELECT position AS {POSITION} FROM ({wiping_sql(joined, lacks)})")
    return batch


def _judge_within(batch: Verdicts, references: Mapping[int, Reference], versions: ClusterVersions) -> Verdicts:
    """Of a table that refers to itself. It takes a round for each generation of rows whose parent has just failed."""
    stored = versions.earlier.staying if references else None
    stops, before = any(batch.table.rules[at].action is not Action.WARN for at in references), None
    while references and batch.failures != before:
        before = batch.failures
        for at, reference in references.items():
            lasting = _lasting(batch, reference, versions)
            batch = batch.failed_by(at, _orphans(versions.catalog, batch, at, reference, [stored], lasting))
        before = before if stops else batch.failures
    return batch


def _lasting(batch: Verdicts, reference: Reference, versions: ClusterVersions) -> str:
    """The rows whose values in the parent columns the table is set to have after the batch."""
    if not (keys := {name.lower() for name in batch.table.keys}):
        return f"(SELECT * FROM {batch.rows} WHERE {batch.passing})"
    # Any version of a row has its key. Only the newest one has its other values.
    overtakes = batch.passing + f" AND {DELETES}" * keys.issuperset(map(str.lower, reference.parent_columns))
    newest = f"coalesce(max(CASE WHEN {overtakes} THEN {ORDER} END) OVER (PARTITION BY {KEY}), 0)"
    joined = f"{batch.rows} b JOIN {versions.places.name} p ON b.{POSITION} = p.{POSITION}"
    placed = f"SELECT b.*, {ORDER}, {STORED}, {newest} AS _dq_newest FROM {joined}"
    is_newest = f"{ORDER} >= greatest({STORED}, _dq_newest)"
    return f"(SELECT * FROM ({placed}) WHERE {batch.passing} AND NOT {DELETES} AND {is_newest})"
