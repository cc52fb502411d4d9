"""The constraints on which delta-rs has to be asked, as it might refuse a row that DuckDB lets by."""

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.layout import Layout
from dq_assets.errors import WITHHELD, ProjectError
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.evaluating import Unreadable, verdicts_on
from dq_assets.rules.constraints import changes_case, constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.columns import IDS, ROW_ID, SOURCE_FILE, SOURCE_ROW_ID
from dq_assets.spec.rules import Constraint, Rule
from dq_assets.spec.tables import Table
from dq_assets.spec.values import conform_table


def texts_to_ask(catalog: Catalog, table: Table, layout: Layout) -> dict[int, set[str]]:
    """By the number of their rule."""
    asked = {}
    for at, rule in enumerate(table.rules):
        if isinstance(rule.test, Constraint):
            own = constraint_text(rule.test.sql, layout.stored, catalog.session.timezone, subject_of(rule, table.name))
            asked[at] = {text for text in (rule.test.stored, own if changes_case(own) else None) if text}
    return {at: texts for at, texts in asked.items() if texts}


def ask_delta_rs(
    catalog: Catalog, table: Table, rule: Rule, text: str, rows: pa.Table, layout: Layout, stored: Snapshot | None
) -> pa.Array:
    own = rows.select([name for name in (*layout.stored.names, *IDS, SOURCE_FILE) if name in rows.column_names])
    if SOURCE_ROW_ID in rows.column_names:
        # Each will have one.
        own = own.append_column(ROW_ID, rows[SOURCE_ROW_ID])
    try:
        return verdicts_on(
            conform_table(own, stored.schema_with(own.schema)) if stored else own, text, catalog.session.scratch
        )
    except Unreadable as error:
        why = WITHHELD if catalog.session.discreet else error
        raise ProjectError(
            f'{table.name} has the Delta constraint "{rule.name}" ({text}), which cannot be run on its new rows: '
            f'{why}. Undo the change to its columns, or: dq constraints drop {table.name} {rule.name} --reason "..."',
            table.location,
        ) from None
