"""Aggregates."""

from dq_assets.sparksql.building import SAME
from dq_assets.sparksql.functions.entries import Family

AGGREGATES, WINDOWS = Family("aggregate"), Family("window")
AGGREGATES.sql("count(ANY) BIGINT", "count(a)", SAME)
AGGREGATES.sql("sum(INTEGER) BIGINT", "sum(a)", SAME)
AGGREGATES.sql("max(ANY) SAME", "max(a)", SAME)
WINDOWS.sql("row_number() INT", "row_number()", SAME)
