"""Which columns of a keyed table have no value in some rows, because the files or the flows of those rows lack them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from dq_assets.engines.layout import Layout
from dq_assets.errors import ProjectError
from dq_assets.pipeline.runs import Run
from dq_assets.sources.column_types import recalled_columns
from dq_assets.sources.history import LACKS, read_history
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import RESCUED, is_reserved
from dq_assets.spec.rules import Action, KeepsValues, OriginRange, Rule
from dq_assets.spec.tables import Table


def keeps_values_rule(run: Run, flows: Sequence[Table], layouts: Sequence[Layout], are_several: bool) -> Rule | None:
    """One more rule for a batch, if the table has keys and a row could wipe a value that it says nothing of."""
    table = flows[0]
    if not table.keys or table.on_missing_columns == "null":
        return None
    origins: dict[str, list[OriginRange]] = defaultdict(list)
    for one, layout in zip(flows, layouts, strict=True):
        label = one.flows[0].name if layout.order.unlabelled else None
        for bronze in run.project.roots(one):
            for name, first, last in _lacked_by_files(run, one, bronze, layout):
                origins[name].append(OriginRange(first, last, label and bronze.name, label))
        for name, position in zip(layout.schema.names, layout.positions, strict=True):
            if (
                are_several
                and position is None
                and name in layout.stored.names
                and not is_reserved(name)
                and name != RESCUED
            ):
                origins[name.lower()].append(OriginRange(flow=label))
    if not origins:
        return None
    if taken := next((rule for rule in table.rules if rule.name == KeepsValues.NAME), None):
        raise ProjectError(
            f'rule "{taken.name}" on {table.name} has the name of one of dq-assets.', taken.location, fix="Rename it."
        )
    about = (
        f"its key's {' or '.join(list(origins)[:5])} is kept where its {'file or flow' if are_several else 'file'} "
        'lacks the column; repair that, or pass on_missing_columns="null" to wipe the value'
    )
    return Rule(KeepsValues.NAME, Action.QUARANTINE, KeepsValues(dict(origins)), about, table.location)


def _lacked_by_files(run: Run, table: Table, bronze: Table, layout: Layout) -> Iterator[tuple[str, int, int]]:
    """A column, and the first and last id of a run of bronze rows that cannot give it a value."""
    project = run.project
    checkpoint = run.lake.state(bronze.name).checkpoint
    history = read_history(run.lake, bronze, checkpoint.generation, recalled=checkpoint.recalled)
    loads = [load for load in history.in_order if LACKS in load.facts and load.ids]
    if not (stored := run.lake.open(bronze.name) if loads else None):
        return
    readers = [
        one for one in (*project.streaming_ancestors(table), table) if one.flows and bronze in project.roots(one)
    ]
    bodies = [body for reader in readers for one in (reader, *project.views(reader.queried)) for body in one.bodies]
    text = " ".join(body.draft.sql.lower() for body in bodies if isinstance(body, Query))
    own = [name.lower() for name in layout.stored.names]
    # A column under a name of its own may be made from any that the queries mention.
    made = [name for name in own if name not in map(str.lower, stored.schema.names)]
    ranges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    recalled = recalled_columns(history, stored.schema)
    for load in loads:
        if not (lacked := [name for name in load.facts[LACKS] if name not in recalled]):
            continue
        used = [name for name in lacked if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
        is_used = used or not all(isinstance(body, Query) and not body.may_vary for body in bodies)
        for name in [*(name for name in own if name in lacked), *(made if is_used else ())]:
            joins = ranges[name] and ranges[name][-1][1] + 1 == load.ids.start
            ranges[name].append((ranges[name].pop()[0] if joins else load.ids.start, load.ids.stop - 1))
    yield from ((name, first, last) for name, found in ranges.items() for first, last in found)
