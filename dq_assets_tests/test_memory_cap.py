"""The real limits, through the command, in a process that may not take much memory."""

import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets_tests.declare.test_yaml_limits import lists
from dq_assets_tests.sql.large_queries import listed, nested

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds to the cap.")]
MIB = 1 << 20


def capped(shop, command):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2048 * MIB, 2048 * MIB))

    arguments = [sys.executable, "-m", "dq_assets", command, "--project", shop.root]
    done = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=cap, check=False)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_nested_aliases_are_refused(shop):
    shop.write("dq.yaml", lists(10))
    status, said = capped(shop, "validate")
    assert (status, "over the limit of 250,000 values" in said) == (2, True), said


def test_sql_past_a_limit_is_refused(shop):
    shop.silver(query=f"SELECT {listed('id', 2000, ' + ')} FROM bronze.t")
    shop.land("id / 1")
    status, said = capped(shop, "validate")
    assert (status, "over the limit of 400 levels" in said) == (2, True), said


def test_aliases_that_double_at_each_step_are_computed_once(shop):
    shop.silver(query=f"SELECT id AS a0, {listed('a<< + a<< AS a#', 40, ', ')} FROM bronze.t")
    shop.land("id / 1")
    assert capped(shop, "run")[0] == 0
    assert shop.rows("silver.t", "a40") == [2**40]


def test_a_run_takes_nested_sql_and_refuses_parquet_that_stands_for_gigabytes(shop):
    shop.silver(query=f"SELECT {nested('nullif(@, 2)', 'id', 18)} AS id FROM bronze.t")
    shop.land("id / 1")
    assert capped(shop, "run")[0] == 0
    assert shop.rows("silver.t")[0]["id"] == "1"
    shop.land_parquet(id=["x" * 65 * MIB])
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * MIB])
    pq.write_table(pa.table({"id": repeated}), shop.root / "landing/repeated.parquet", store_schema=False)
    status, said = capped(shop, "run")
    assert status == 1, said
    assert 'its column "id" has a value over the limit of 64 MiB' in said
    assert "decompressed size is over the limit" in said
