"""What a declared type asks beyond the type that Delta stores."""

import pytest


def test_lengths_and_underflow(shop):
    shop.silver(schema="id INT, code VARCHAR(3), f FLOAT, d DOUBLE")
    shop.land("id,code,f,d / 1,äöü,1e-30,0e5 / 2,abcdef,0,0 / 3,,1e-50,0 / 4,,-0.0,1e-400")
    shop.update()
    assert shop.held("id _failed_rules") == [(2, ["code_fits"]), (3, ["f_type"]), (4, ["d_type"])]
    shop.repair("id = 2", "code = 'abcd'")
    shop.replay()
    assert shop.rows("silver.t", "id") == [1]


def test_typed_and_nested_values(shop):
    columns = "id INT, f FLOAT, tags ARRAY<STRUCT<code: CHAR(2)>>"
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE silver.t ({columns}) AS SELECT * FROM STREAM bronze.t")
    shop.ingest()
    shop.land_parquet(id=[1, 2, 3], f=[0.0, 1e-50, 1.0], tags=[[{"code": "ab"}, None], None, [{"code": "abc"}]])
    shop.update()
    assert shop.held("id _failed_rules") == [(2, ["f_type"]), (3, ["tags_fits"])]


def test_unsigned_integers(shop):
    shop.declare("""
        import pandera.pandas as pa
        class Row(pa.DataFrameModel):
            small: pa.UInt8
            big: pa.UINT64 = pa.Field(nullable=True)
        @dq.table(name="silver.t", schema=Row)
        def t(): return "SELECT * FROM bronze.t"
    """)
    shop.land(f"small,big / 255,{2**64 - 1} / -5, / 300, / 1,{2**64} / 0,")
    shop.update()
    assert (shop.rows("silver.t", "small"), shop.held("small")) == ([0, 255], [-5, 1, 300])


@pytest.mark.parametrize(
    ("zone", "text"), [("America/New_York", "9999-12-31 23:59:59"), ("Asia/Tokyo", "0001-01-01 00:00")]
)
@pytest.mark.parametrize("value", ["v", "to_timestamp(v) AS v"])
def test_a_year_that_no_reader_could_open_is_held(shop, zone, text, value):
    shop.write("dq.yaml", f"name: shop\ntimezone: {zone}\n")
    shop.silver(schema="v TIMESTAMP", query=f"SELECT {value} FROM bronze.t")
    shop.land(f"v / {text} / 9999-12-30 00:00")
    shop.update()
    assert len(shop.rows("silver.t")) == 1 and "years 1 to 9999" in shop.held("_reason")[0]
    assert [shop.dq("sql", f"SELECT * FROM {name}").status for name in ("silver.t", "quarantine.silver_t")] == [0, 0]


def test_such_a_year_in_a_column_with_no_declared_type_stops_the_update(shop):
    shop.silver(query="SELECT date_add(CAST(v AS DATE), 1) AS v FROM bronze.t")
    shop.land("v / 9999-12-31")
    assert "years 1 to 9999" in str(shop.run()["silver.t"].error)
