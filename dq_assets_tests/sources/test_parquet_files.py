from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.errors import Refused
from dq_assets_tests.sources.files import read


def test_sparks_old_timestamps_do_not_overflow(tmp_path):
    rows = pa.table({"t": [datetime(9999, 12, 31)]})
    pq.write_table(rows, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "a.parquet")[0] == [{"t": datetime(9999, 12, 31, tzinfo=UTC)}]


@pytest.mark.parametrize("column", [pa.array([b"\xff"]).view(pa.string()), pa.array([2**31 - 1], pa.date32())])
def test_a_value_that_would_damage_bronze_is_refused(tmp_path, column):
    pq.write_table(pa.table({"v": column}), tmp_path / "a.parquet")
    with pytest.raises(Refused, match='column "v"'):
        read(tmp_path / "a.parquet")
