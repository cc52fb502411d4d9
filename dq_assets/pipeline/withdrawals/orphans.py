"""The rows to judge again once a recall or a correction has reached a table that their rules refer to."""

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.references import Reference
from dq_assets.engines.layout import Layout
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.traces import sources_of, stopped_by
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, References, Rule
from dq_assets.spec.tables import Flow, Table
from dq_assets.storage.id_sets import IdSet


def parent_rules(table: Table) -> dict[str, tuple[Rule, References]]:
    """By name, those that stop a row which has no parent in another table."""
    stopping = ((rule, rule.test) for rule in table.rules if rule.action is not Action.WARN)
    return {
        rule.name: (rule, test) for rule, test in stopping if isinstance(test, References) and test.table != table.name
    }


def orphans(start: Start, catalog: Catalog, flow: Flow) -> IdSet:
    """The source rows of the written ones that have lost their parent, and of the stopped ones that may have one."""
    stored, rules = start.built, parent_rules(start.table)
    assert stored is not None
    found, layout = [stopped_by(start, flow.name, rules)], Layout(stored.schema, range(len(stored.schema)))
    for rule, test in rules.values():
        if all(layout.spelling(name) in stored.schema.names for name in test.columns):
            reference = Reference.of(catalog.local, start.table, rule, layout)
            wanted = {*map(layout.spelling, test.columns), *c.IDS, *c.LABELS}
            rows: pa.Table = stored.read([name for name in stored.schema.names if name in wanted])
            found.append(sources_of(start, rows.filter(pc.invert(reference.passes(rows, reference.parent))), flow.name))
    return IdSet.union(found)
