"""The columns that a query gives, without an engine."""

from collections.abc import Collection, Mapping

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import suggest
from dq_assets.sql.compiler import Translation, translate_query
from dq_assets.sql.dataframes.errors import SUBJECT
from dq_assets.sql.inputs import Relation
from dq_assets.sql.parse.parser import Subject, full_name, parse_query


def schema_of(
    sql: str,
    schemas: Mapping[str, pa.Schema],
    subject: Subject = SUBJECT,
    *,
    default_schema: str = "",
    hidden: Collection[str] = (),
) -> pa.Schema:
    """`schemas` go by schema.table in lower case. A `hidden` column is no part of `*` unless the query names it."""
    relations = {name: Relation(schema, str) for name, schema in schemas.items()}
    return compiled(sql, relations, subject, default_schema, hidden).schema


def compiled(
    sql: str, relations: Mapping[str, Relation], subject: Subject, default_schema: str, hidden: Collection[str]
) -> Translation:
    def relation(table: exp.Table, streams: bool) -> Relation:
        if (name := full_name(table, default_schema)) not in relations:
            raise subject.error(f"reads {name}, which is not known.", table, fix=suggest(name, relations, "tables"))
        return relations[name]

    return translate_query(parse_query(sql, subject), subject, relation, hidden=hidden)
