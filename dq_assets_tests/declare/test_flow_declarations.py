"""Flows in SQL, and the mistakes that can be made in declaring one."""

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError

TABLE = (
    "CREATE STREAMING TABLE silver.t (id STRING, n INT, CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW);\n"
)
FLOW = "CREATE FLOW {0} AS INSERT INTO {1} silver.t BY NAME SELECT * FROM STREAM read_files('{0}');\n"


def test_flows_that_read_files_come_and_go_with_no_refresh(shop):
    shop.land("id,n / a,1 / b,-2", "east")
    shop.land("n,id / 4,x", "west")
    shop.land("id,n / old,7", "archive")
    east, west, archive = FLOW.format("east", ""), FLOW.format("west", ""), FLOW.format("archive", "ONCE")
    for flows, expected in [(east, ["a"]), (west + east + archive, ["a", "old", "x"]), (west, ["a", "old", "x"])]:
        shop.write("pipelines/p.sql", TABLE + flows)
        shop.update()
        assert (shop.rows("silver.t", "id"), shop.differences()) == (expected, [])
        shop.land(f"id,n / late,{len(flows)}", "archive" if "ONCE" in flows else "elsewhere")


def test_two_change_feeds_fill_one_table_in_the_order_of_their_sequence(shop):
    feed = """CREATE STREAMING TABLE bronze.{0} AS SELECT * FROM STREAM read_files('{0}');
    CREATE FLOW {0} AS AUTO CDC INTO silver.t FROM STREAM(bronze.{0}) KEYS (id)
    APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS * EXCEPT (op);
    """
    shop.write("pipelines/p.sql", "CREATE STREAMING TABLE silver.t;" + feed.format("east") + feed.format("west"))
    shop.land("op,id,seq / U,a,10 / U,b,1 / U,c,1", "east")
    shop.land("op,id,seq / U,a,9 / D,b,2 / U,c,2", "west")
    shop.update()
    shop.land("op,id,seq / U,b,1 / U,d,1", "east")
    shop.update()
    assert (shop.rows("silver.t", "id seq"), shop.differences()) == ([("a", 10), ("c", 2), ("d", 1)], [])


def test_a_second_change_feed_joins_one_that_has_the_tables_name(shop):
    feed = """CREATE FLOW {} AS AUTO CDC INTO silver.t
    FROM STREAM read_files('{}', schemaHints => 'id INT, seq INT') KEYS (id) SEQUENCE BY seq;"""
    shop.land("id,seq / 1,1", "east")
    shop.land("id,seq / 1,2 / 2,1", "west")
    for flows in (feed.format("east", "east"), feed.format("t", "east") + feed.format("west", "west")):
        shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE silver.t; {flows}")
        shop.update()
    assert (shop.rows("silver.t", "id seq"), shop.differences()) == ([(1, 2), (2, 1)], [])


def test_a_flow_in_sql_goes_into_a_table_in_python(shop):
    shop.silver()
    shop.write("pipelines/more.sql", FLOW.format("west", ""))
    shop.land("id / a")
    shop.land("id / x", "west")
    shop.update()
    assert shop.rows("silver.t", "id _dq_flow") == [("a", "silver.t"), ("x", "west")]


FROM_BRONZE = 'def {}(): return "SELECT * FROM bronze.t"\n'
T = '@dq.table(name="silver.t")\n' + FROM_BRONZE.format("t")
INTO_T = '@dq.append_flow(target="silver.t")\n'
MISTAKES = {
    "no such table": (T + '@dq.append_flow(target="silver.tt")\n' + FROM_BRONZE.format("f"), "silver.t"),
    "into bronze": ('@dq.append_flow(target="bronze.t")\n' + FROM_BRONZE.format("f"), "streaming table"),
    "into a view": (
        T.replace("dq.table", "dq.materialized_view") + INTO_T + FROM_BRONZE.format("f"),
        "streaming table",
    ),
    "one name twice": (T + (INTO_T + FROM_BRONZE.format("f")) * 2, '"f"'),
    "a rule on a flow": (T + INTO_T + '@dq.expect("a", "n > 0")\n' + FROM_BRONZE.format("f"), "table"),
    "from itself": (T + INTO_T + 'def f(): return "SELECT * FROM silver.t"\n', "silver.t"),
    "an aggregate": (T + INTO_T + 'def f(): return "SELECT count(*) AS n FROM bronze.t"\n', "materialized_view"),
    "no flow at all": ('@dq.table(name="silver.t")\ndef t(): pass\n', "returns"),
    "a plain union": (
        T.replace("FROM bronze.t", "FROM bronze.t UNION SELECT * FROM bronze.t"),
        "UNION",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_with_its_line(shop, mistake):
    code, words = MISTAKES[mistake]
    shop.declare(code)
    with pytest.raises(ProjectError) as caught:
        load_project(shop.root)
    print(caught.value)
    assert str(caught.value).startswith("pipelines/p.py:") and words in str(caught.value)
