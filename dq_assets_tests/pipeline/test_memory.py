import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dq_assets.engines.duckdb import memory
from dq_assets.engines.duckdb.session import Session

LIMITED = "name: shop\nmemory_limit: 96MB\n"
ROWS = 1_200_000


def land_many(shop, rows=ROWS):
    ids = pa.array(np.arange(rows))
    shop.land_parquet(id=ids, text=pc.utf8_lpad(pc.divide(ids, 2).cast(pa.string()), 100, "x"))


def view(query):
    return f"@dq.materialized_view(name='gold.g')\ndef g(): return {query!r}\n"


@pytest.mark.slow
@pytest.mark.local_lake("on S3 it spills into TMPDIR")
@pytest.mark.duckdb_only("the limit is DuckDB's")
def test_a_join_and_a_deduplication_larger_than_the_limit_spill_into_the_lake(shop, monkeypatch):
    spills, stream = set(), Session.stream

    def watched(session, sql, subject):
        for batch in stream(session, sql, subject):
            spills.update(file.parents[2].name for file in session.scratch.glob("duckdb_temp*"))
            yield batch

    monkeypatch.setattr(Session, "stream", watched)
    shop.write("dq.yaml", LIMITED)
    shop.silver(keys="text", more=view("SELECT a.id FROM bronze.t a JOIN bronze.t b ON a.text = b.text"))
    land_many(shop)
    outcomes = shop.update()
    assert outcomes["gold.g"].counts.written == 2 * ROWS and "gold.g" in spills
    assert np.array_equal(np.sort(pa.table(shop.delta("silver.t").scan(["id"]))[0]), np.arange(1, ROWS, 2))
    assert not list((shop.lake / "_dq/staging").rglob("*")) and shop.differences() == []


@pytest.mark.slow
def test_uniqueness_keeps_the_first_arrival_of_a_batch_that_is_sorted_on_disk(shop):
    shop.silver("expect_or_drop('once', dq.unique('k'))", query="SELECT id, id % 10 AS k FROM bronze.t")
    for first in range(0, 160_000, 40_000):
        shop.land_parquet(id=np.arange(first, first + 40_000))
        shop.update("bronze.t")
    shop.update()
    assert shop.rows("silver.t", "id") == list(range(10))


@pytest.mark.slow
@pytest.mark.duckdb_only("the limit is DuckDB's")
def test_a_query_that_cannot_spill_names_the_limit(shop):
    shop.write("dq.yaml", LIMITED)
    shop.declare(view("SELECT size(collect_list(text)) AS n FROM bronze.t"))
    land_many(shop)
    error = shop.run()["gold.g"].error
    assert error.exit_status == 3 and "needs more than the memory_limit of 96 MB" in str(error)


FUNCTION = "@dq.materialized_view(name='gold.g', inputs={'rows': 'bronze.t'})\ndef g(rows): return %s\n"


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["the memory_limit", "this machine's memory"])
@pytest.mark.duckdb_only("it has a body in Python")
def test_a_function_whose_inputs_cannot_fit_is_not_called(shop, monkeypatch, bound):
    if bound == "the memory_limit":
        shop.write("dq.yaml", LIMITED)
    else:
        monkeypatch.setattr(memory, "machine_memory", lambda: 96_000_000)
    shop.declare(FUNCTION % "1 / 0")
    land_many(shop, 500_000)
    error = shop.run()["gold.g"].error
    assert str(error).startswith(f"pipelines/p.py:3: The function of gold.g does not fit in {bound} of 96 MB")
    assert error.exit_status == 3 and "Write it in SQL" in str(error)


@pytest.mark.duckdb_only("it has a body in Python")
def test_a_function_that_runs_out_of_memory_is_told_so(shop):
    shop.declare(FUNCTION % "bytearray(1 << 60)")
    shop.land("n / 1")
    error = shop.run()["gold.g"].error
    assert error.exit_status == 3 and "The function of gold.g ran out of memory. Nothing was written." in str(error)


@pytest.mark.parametrize(("value", "size"), [("2GB", 2 * 10**9), ("1.5 gib", 3 << 29), ("512MiB", 1 << 29)])
def test_the_limit_is_a_number_and_a_unit(shop, value, size):
    shop.ingest()
    shop.write("dq.yaml", f"name: shop\nmemory_limit: {value}\n")
    assert shop.start().project.memory_limit == size


@pytest.mark.parametrize(("value", "problem"), [("2048", "a number and a unit"), ("lots", "a unit"), ("1MB", "64MB")])
def test_another_is_refused(shop, value, problem):
    shop.ingest()
    shop.write("dq.yaml", f"name: shop\nmemory_limit: {value}\n")
    result = shop.dq("status")
    assert result.status == 2 and result.err.startswith('dq.yaml:2: "memory_limit"') and problem in result.err
