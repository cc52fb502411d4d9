"""The commit takes withdrawn rows from any strategy, and not only from that of a table with keys."""

from dq_assets.engines.base import Withdrawn
from dq_assets.engines.split import RowEvent
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.runner import with_table
from dq_assets.pipeline.strategies.merge import Merge


def test_a_change_withdraws_rows_from_a_table_without_keys(shop):
    shop.silver(schema="n INT")
    shop.land("n / 1 / 2 / 3")
    shop.update()

    def withdraw(start):
        gone = start.built.read(["_row_id", "_origin_row_id"], "n = 2")
        by_id = Withdrawn(gone["_row_id"], ["_row_id"], gone.select(["_row_id"]))
        change = Merge(schema=start.built.schema, added=(), withdrawn=[RowEvent("deleted", gone)], gone=by_id)
        return Batch(start, "update").commit(change)

    outcome = with_table(*shop.on(), "update", withdraw)
    assert (outcome.error, outcome.counts.deleted, shop.rows("silver.t", "n")) == (None, 1, [1, 3])
    assert (shop.rows("system.row_log", "event origin_row_ids"), shop.differences()) == ([("deleted", [2])], [])
