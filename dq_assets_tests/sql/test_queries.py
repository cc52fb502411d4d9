"""What the recorded answers cannot show: the names of columns, and forms that Spark itself refuses."""

import pytest

from dq_assets_tests.sql.engines import SUBJECT, catalog_in, query_result


@pytest.fixture(scope="module")
def catalog():
    with catalog_in("UTC") as catalog:
        yield catalog


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT ID, p.price, (stock), CAST(rating AS INT) FROM products p", ["id", "price", "stock", "rating"]),
        ("SELECT COUNT(*), CAST(max(id) AS INT) FROM products", ["count(*)", "CAST(max(id) AS INT)"]),
        ("SELECT st.x, 1 AS Order, (SELECT 1) one FROM t", ["x", "Order", "one"]),
        ("SELECT rank() OVER w FROM products WINDOW w AS (ORDER BY id)", ["rank() OVER w"]),
        ("SELECT posexplode(labels) FROM orders", ["pos", "col"]),
        ("VALUES (1, 2)", ["col1", "col2"]),
        ("SELECT * FROM (SELECT 1 a, 2 b) JOIN (SELECT 3 c, 2 b) USING (b)", ["b", "a", "c"]),
        ("SELECT * FROM (SELECT 1 k, 2 v) PIVOT (min(v) lo, max(v) AS hi FOR k IN (1))", ["1_lo", "1_hi"]),
    ],
)
def test_the_names_of_columns(catalog, sql, names):
    assert catalog.query(sql, SUBJECT).schema.names == names


@pytest.mark.parametrize(
    ("test", "verdicts"),
    [
        ("col1 > ALL (SELECT 1 UNION SELECT 2)", [False, False, True]),
        ("col1 > ANY (SELECT 1 UNION SELECT NULL)", [None, True, True]),
        ("col1 = ANY (SELECT 2.0)", [False, True, False]),
        ("col1 <> ALL (SELECT 2)", [True, False, True]),
    ],
)
def test_any_and_all_take_a_subquery(catalog, test, verdicts):
    assert query_result(catalog, f"SELECT {test} FROM VALUES 1, 2, 3 ORDER BY col1").rows[0].to_pylist() == verdicts


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT * FROM products WITH ('a' = 'b')", "dq-assets cannot read"),
        ("FROM products |>", "with nothing on one side"),
        ("FROM products |> AGGREGATE count(*) GROUP BY 1", "Name the column"),
        ("SELECT * EXCEPT (price stock) FROM products", "List the names"),
        ("SELECT * FROM orders TABLESAMPLE (BUCKET OUT OF 4)", "does not support"),
        ("WITH RECURSIVE a AS (SELECT * FROM b), b AS (SELECT * FROM a) SELECT * FROM a", "before it is defined"),
        ("WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r", "over 100 levels"),
    ],
)
def test_a_query_that_cannot_run_says_why(catalog, sql, words):
    assert words in query_result(catalog, sql).error
