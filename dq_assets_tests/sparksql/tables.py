"""The tables that the cases read."""

import pyarrow as pa

from dq_assets_tests.sparksql import awkward

TABLES = {"t": awkward.ROWS.append_column("n", pa.array(range(awkward.HEIGHT), pa.int32()))}
