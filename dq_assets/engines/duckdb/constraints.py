"""A batch's verdicts on its constraints. delta-rs gives them, for a row that it refused would sink the whole write."""

from collections.abc import Iterator

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.layout import Layout
from dq_assets.errors import WITHHELD, ProjectError
from dq_assets.rules.constraints import constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.columns import IDS, ROW_ID, SOURCE_FILE, SOURCE_ROW_ID
from dq_assets.spec.rules import Constraint
from dq_assets.spec.tables import Table
from dq_assets.spec.values import conform_table
from dq_assets.storage.delta.constraint_verdicts import Unreadable, as_table
from dq_assets.storage.delta.table import Snapshot


def judge_constraints(
    catalog: Catalog, table: Table, rows: pa.Table, layout: Layout, stored: Snapshot | None
) -> Iterator[tuple[int, pa.Array]]:
    """With its rule's number, a verdict for each text: the declared one, and the table's if that differs."""
    tests = {at: rule.test for at, rule in enumerate(table.rules) if isinstance(rule.test, Constraint)}
    if not (tests and rows):
        return
    own = rows.select(
        [name for name in dict.fromkeys([*layout.stored.names, *IDS, SOURCE_FILE]) if name in rows.column_names]
    )
    if SOURCE_ROW_ID in rows.column_names:
        # Each will have one.
        own = own.append_column(ROW_ID, rows[SOURCE_ROW_ID])
    schema, session, texts = stored.schema_with(own.schema) if stored else own.schema, catalog.session, {}
    for at, test in tests.items():
        declared = constraint_text(test.sql, schema, session.timezone, subject_of(table.rules[at], table.name))
        texts[at] = {declared, test.stored or declared}
    mentioned = " ".join(text for own_texts in texts.values() for text in own_texts).lower().replace('""', '"')
    used = pa.schema([field for field in schema if field.name.lower() in mentioned] or [schema.field(0)])
    with as_table(conform_table(own, used), session.scratch) as verdicts_of:
        for at, text in [(number, one) for number, own_texts in texts.items() for one in own_texts]:
            try:
                yield at, verdicts_of(text)
            except Unreadable as error:
                name, why = table.rules[at].name, WITHHELD if session.redacted else error
                raise ProjectError(
                    f'{table.name} has the Delta constraint "{name}" ({text}), which cannot be run on its new rows: '
                    f"{why}.",
                    table.location,
                    fix=f'Mend them, or: dq constraints drop {table.name} {name} --reason "..."',
                ) from None
