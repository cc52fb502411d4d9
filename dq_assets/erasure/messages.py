"""What an erasure leaves of the rows that came from Kafka, or that a sink has sent on."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.erasure.scope import Scope
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.sinks.sending import target_of
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.kafka import Topics
from dq_assets.spec.tables import Table

_AT_ONCE, _LISTED = 500, 20


def notes_on_messages(run: Run, scope: Scope, rebuilt: Collection[str]) -> Iterator[str]:
    for table in run.project.stored if len(scope.origins) else ():
        if table.sink and (table.name in scope.counts or table.name in rebuilt):
            place = target_of(run, table).title
            yield f"The sink {table.name} may have sent their values to {place}. Erase them there too."
        if isinstance(table.body, Topics) and table.name in scope.roots:
            yield f"The brokers may still have their messages, in {table.body.title}. Erase them there too."
        if isinstance(table.body, Topics) and table.body.format == "raw" and (ids := _others_with(run, table, scope)):
            where = f"{ROW_ID} IN ({', '.join(map(str, ids[:_LISTED]))})"
            yield (
                f"Messages that stay in {table.name}, and have a value of the erased rows: {len(ids):,}. "
                f'If they are the same person\'s: dq forget {table.name} --where "{where}" ...'
            )


def _others_with(run: Run, table: Table, scope: Scope) -> list[int]:
    """A message that no query could parse has no column by which it would have been found."""
    values = sorted(re.escape(value) for value in scope.theirs_alone | scope.sought_alone if len(value) > 4)
    patterns = ["|".join(values[at : at + _AT_ONCE]) for at in range(0, len(values), _AT_ONCE)]
    stored, ids = run.lake.open(table.name), list[int]()
    for rows in stored.scan([ROW_ID, "key", "value"]) if stored and patterns else ():
        has_one = np.zeros(rows.num_rows, bool)
        for column, pattern in ((rows[name], one) for name in ("key", "value") for one in patterns):
            has_one |= np.asarray(pc.fill_null(pc.match_substring_regex(column, pattern, ignore_case=True), False))
        ids += rows[ROW_ID].filter(has_one & ~scope.has(table, pa.table(rows))).to_pylist()
    return sorted(ids)
