"""Which columns of a keyed table have no value in some rows, because the files of those rows lack them."""

import re
from dataclasses import replace

from dq_assets.engines.layout import Layout
from dq_assets.errors import ProjectError
from dq_assets.pipeline.runs import Run
from dq_assets.sources.history import LACKS, read_history
from dq_assets.spec.rules import Action, KeepsValues, Rule
from dq_assets.spec.tables import Query, Table


def guarding_values(run: Run, table: Table, layout: Layout) -> Table:
    """The table with one more rule, if it has keys and some file has lacked a column that it reads."""
    if not table.keys or table.on_missing_columns == "null":
        return table
    bronze, *chain = run.project.chain(table)
    loads = read_history(run.lake, bronze, run.lake.state(bronze.name).position.generation).in_order
    if not (loads := [load for load in loads if LACKS in load.facts and load.ids]) or not (
        stored := run.lake.open(bronze.name)
    ):
        return table
    bodies = [one.body for reader in chain for one in (reader, *run.project.views(reader.queried))]
    text = " ".join(body.sql.lower() for body in bodies if isinstance(body, Query))
    own = [name.lower() for name in layout.stored.names]
    # A column under a name of its own may be made from any that the queries mention.
    made = [name for name in own if name not in map(str.lower, stored.schema.names)]
    origins: dict[str, list[tuple[int, int]]] = {}
    for load in loads:
        used = [name for name in load.facts[LACKS] if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
        is_used = used or not all(isinstance(body, Query) for body in bodies)
        for name in [*(name for name in own if name in load.facts[LACKS]), *(made if is_used else ())]:
            spans = origins.setdefault(name, [])
            start = spans.pop()[0] if spans and spans[-1][1] + 1 == load.ids.start else load.ids.start
            spans.append((start, load.ids.stop - 1))
    if not origins:
        return table
    if taken := next((rule for rule in table.rules if rule.name == KeepsValues.NAME), None):
        raise ProjectError(
            f'rule "{taken.name}" on {table.name} has the name of one of dq-assets. Rename it.', taken.location
        )
    about = (
        f"its key's {' or '.join(list(origins)[:5])} is kept where its file lacks the column; repair that, or pass "
        'on_missing_columns="null" to wipe the value'
    )
    rule = Rule(KeepsValues.NAME, Action.QUARANTINE, KeepsValues(origins), about, table.location)
    return replace(table, rules=(*table.rules, rule))
