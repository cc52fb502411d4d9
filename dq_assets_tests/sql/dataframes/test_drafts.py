"""Functions that look at columns, and so run once before there are any and once after."""

import pytest

PRELUDE = 'import dlt, dq_assets as dq\nfrom pyspark.sql import functions as F; dq.ingest("bronze.t", "landing")\n'


@pytest.mark.slow
def test_sql_that_is_made_from_the_columns_waits_for_them(shop):
    body = "frame = dlt.read_stream('bronze.t'); return frame.filter(' AND '.join(f'{c} > 0' for c in frame.columns))"
    shop.declare(f"@dlt.table(name='silver.t')\ndef t(): {body}", PRELUDE)
    shop.land("a,b / 1,1 / 2,0")
    shop.update()
    assert shop.rows("silver.t", "a") == ["1"]


@pytest.mark.slow
def test_a_function_that_is_run_again_does_not_read_its_own_temporary_view(shop):
    shop.declare(
        """
        @dlt.table
        def base(): return spark.range(1)

        @dlt.table
        def v():
            frame = spark.table("base")
            frame.select([(F.col(name) + 1).alias(name) for name in frame.columns]).createOrReplaceTempView("base")
            return spark.table("base")
        """,
        PRELUDE,
    )
    shop.update()
    assert shop.rows("main.v", "id") == [1]
