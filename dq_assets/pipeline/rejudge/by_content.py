"""The held rows of a materialized view, which have no origin and so are known by their values."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.split import Split
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.rejudge.base import Outcomes, Rejudge
from dq_assets.pipeline.runs import Replayed
from dq_assets.pipeline.strategies.base import Change
from dq_assets.spec import columns as c
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.held import failed_rule


class ByContent(Rejudge):
    def __init__(self, known: pa.Table, own: pa.Schema) -> None:
        super().__init__(known)
        self._own = own

    def count_excused(self, split: Split, stopped: pa.Table) -> Counter[str]:
        ids, known = _known_by_content(stopped, self._own)[c.ROW_ID].to_numpy(), self.known[c.ROW_ID].to_numpy()
        failing = ((rule, ids[failed_rule(stopped, rule)]) for rule in split.stopping)
        return Counter({rule: int(np.isin(own, known[failed_rule(self.known, rule)]).sum()) for rule, own in failing})

    def close(self, batch: Batch, split: Split, change: Change, stopped: pa.Table) -> Outcomes:
        now, earlier = _known_by_content(stopped, self._own), self.known.filter(pc.field(c.STATUS) != "discarded")
        gone = earlier.filter(pc.invert(pc.is_in(earlier[c.ROW_ID], now[c.ROW_ID].combine_chunks())))
        kept_out = self.known.filter(pc.field(c.STATUS) != "open")[c.ROW_ID].combine_chunks()
        now = _with_history(now.filter(pc.invert(pc.is_in(now[c.ROW_ID], kept_out))), earlier, batch.kind == "replay")
        changed = held.together(now, held.closed(gone, "superseded", batch.at))
        return Outcomes(Replayed(superseded=gone.num_rows, still_open=now.num_rows), changed)


def _known_by_content(rows: pa.Table, own: pa.Schema) -> pa.Table:
    """A view's rows have no source row. Their id comes from their values, and from which copy of them each is."""
    if not rows.num_rows:
        return rows
    content = rows.select([*own.names, c.RAW])
    values = f"CAST(json_array({', '.join(f'c{at}' for at in range(content.num_columns))}) AS VARCHAR)"
    with Session("UTC") as session:
        numbered = (
            f"SELECT {values} AS content, row_number() OVER () AS position FROM {session.register_table(content)}"
        )
        copy = "row_number() OVER (PARTITION BY content ORDER BY position)"
        sql = f"SELECT CAST('0x' || left(md5(content || {copy}), 13) AS BIGINT) FROM ({numbered}) ORDER BY position"
        return held.with_values(rows, {c.ROW_ID: session.read(sql, Subject("Naming held rows", None)).column(0)})


def _with_history(now: pa.Table, earlier: pa.Table, replay: bool) -> pa.Table:
    found = pc.index_in(now[c.ROW_ID], earlier[c.ROW_ID].combine_chunks())
    history = (c.QUARANTINED_AT, c.BATCH, c.REPLAYS, c.REOPENED_AT)
    kept = {name: pc.coalesce(earlier[name].take(found), now[name]) for name in history}
    return held.with_values(now, {**kept, c.REPLAYS: pc.add(kept[c.REPLAYS], int(replay))})
