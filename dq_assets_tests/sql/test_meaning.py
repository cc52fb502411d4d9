"""Expressions that DuckDB would answer differently, with Spark's answers."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError, DqError, Location, ProjectError
from dq_assets.rules.conditions import compile_condition, lost_backslash, parse_condition
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets_tests.projects import REPOSITORY

ROW = pa.table({"Text": ["1.5"], "id": ["9007199254740993"], "n": [25], "arr": [[7, 8]], "nan": [float("nan")]})
SUBJECT = Subject("The query", None)


def evaluate(expression, rest=""):
    return first_column(f"SELECT {expression} FROM t {rest}", ROW)[0]


def first_column(query, rows, declared="y"):
    """As in a table whose schema types that column, and which reads a bronze table."""
    bronze = Table("main.t", Kind.INGESTED, Files("landing"), Location("p.py", 1))
    project = Project("p", REPOSITORY, REPOSITORY, "UTC", "main", None, 30, {"main.t": bronze})
    with Session("UTC") as session:
        catalog = Catalog(session, project, {"main.t": Rows.in_memory(rows)})
        output = catalog.query(query, SUBJECT, declared={declared: pa.string()})
        return session.read(output.sql, SUBJECT).column(0).to_pylist()


@pytest.mark.parametrize(
    ("expression", "spark"),
    [
        ("'it''s'", "it's"),
        *((f"try_cast('{text}' AS INT)", None) for text in ("1.5", "1e3", "0x1F")),
        ("CAST(1.5D AS INT)", 1),
        ("CAST(1.255 AS DECIMAL)", Decimal(1)),
        (r"'a_b' LIKE 'a\_b'", True),
        (r"'axb' LIKE 'a\_b'", False),
        ("arr[0]", 7),
        ("isnan(CAST(NULL AS DOUBLE))", False),
        ("weekday(DATE '2024-03-10')", 6),
        ("dayofweek(DATE '2024-03-10')", 1),
        ("try_cast('2024/03/10' AS DATE)", None),
        ("regexp_replace('abab', '(a)', '<$1>')", "<a>b<a>b"),
        ("trim('\u00a0a ')", "\u00a0a"),
        ("text > 1", True),
        ("text * 2", 3.0),
        ("sum(text)", 1.5),
        ("id = 9007199254740992", False),
        ("length(n)", 2),
        ("date_add('2024-01-03', 1)", date(2024, 1, 4)),
        ("to_timestamp('2024-01-01T10:00', \"yyyy-MM-dd'T'HH:mm\")", datetime(2024, 1, 1, 10, tzinfo=UTC)),
        ("try_divide(1, 0)", None),
        ("try_to_timestamp(text, 'dd/MM/yyyy')", None),
        ("try_to_timestamp(text)", None),
        ("try_to_timestamp('25/03/2025', 'dd/MM/yyyy')", datetime(2025, 3, 25, tzinfo=UTC)),
        ("7 DIV 2", 3),
        ("pmod(-7, 3)", 2),
        ("round(sum(CAST(id AS DECIMAL(20,2))), 1)", Decimal("9007199254740993.0")),
        ("round(CAST(id AS DECIMAL(20,2)) * 1.5, 1)", Decimal("13510798882111489.5")),
        (
            "(SELECT round(x, 1) FROM (SELECT sum(CAST(id AS DECIMAL(20,2)) * 1.5) AS x FROM t))",
            Decimal("13510798882111489.5"),
        ),
        ("string(coalesce(n, '0'))", "25"),
        ("coalesce(string(9), 0) <= coalesce(string(10), 0)", True),
        ("(SELECT max(coalesce(x, 0)) FROM VALUES ('9'), ('10') AS v(x))", 10),
        (
            "(SELECT coalesce(x, 0) AS y FROM VALUES ('9'), ('10') AS v(x) GROUP BY coalesce(x, 0) ORDER BY y LIMIT 1)",
            9,
        ),
        ("CASE WHEN n < 0 THEN n ELSE 'none' END", "none"),
        ("CAST(text * n + 1 AS INT)", 38),
        ("(SELECT CAST(x AS INT) FROM (SELECT text + 2 AS x FROM t))", 3),
        ("(WITH a AS (SELECT text * n AS x FROM t) SELECT sum(x) FROM a)", 37.5),
        ("round(sum(text * n), 2)", 37.5),
        ("text / sum(text) OVER ()", 1),
        ("sum(DISTINCT text)", 1.5),
        ("3 / nullif(text, 2)", 2),
        ("nullif(text, 1.50)", None),
        ("'25' IN (SELECT n FROM t)", True),
        ("extract(year FROM '2024-01-03')", 2024),
        ("date_trunc('MM', '2024-01-03')", datetime(2024, 1, 1, tzinfo=UTC)),
        ("date_format('2024-01-03 07:00:00.12', 'HH:mm:ss.SSS')", "07:00:00.120"),
        ("to_timestamp('2024-01-03 00.120', 'yyyy-MM-dd ss.SSS')", datetime(2024, 1, 3, 0, 0, 0, 120000, UTC)),
        ("replace('a,b', ',')", "ab"),
        ("array_distinct(array(3, NULL, 1, 3))", [3, None, 1]),
        ("add_months('2024-01-31', 1)", date(2024, 2, 29)),
        ("last_day('2024-02-03')", date(2024, 2, 29)),
        ("if(n > 0, id, 0) AS y", "9007199254740993"),
        ("CAST(TIMESTAMP '1970-01-01 00:01:00' AS LONG)", 60),
        ("CAST(10.10 AS DECIMAL(4,2)) DIV 3", 3),
        ("round(1.005D, 2)", 1.01),
        ("floor(CAST(id AS BIGINT))", 9007199254740993),
        ("ceil(text)", 2),
        ("(SELECT percentile(x, 0.5) FROM VALUES (1), (2) AS v(x))", 1.5),
        ("coalesce(id, 0) AS y", "9007199254740993"),
        ("CAST(coalesce(id, 0) AS BIGINT)", 9007199254740993),
        ("coalesce(text, 0) > 1", True),
        ("CASE WHEN n > 0 THEN text ELSE 0 END", 1.5),
        ("CASE text WHEN 2 THEN true ELSE false END", False),
        ("coalesce(CAST(NULL AS DATE), '2024-01-03')", date(2024, 1, 3)),
        *(
            (f"{name}('2024-03-10T01:00:00+02:00')", datetime(2024, 3, 9, 23, tzinfo=UTC))
            for name in ("to_timestamp", "try_to_timestamp", "timestamp")
        ),
        ("date_format('2024-03-10T01:00:00+02:00', 'dd HH')", "09 23"),
        ("to_utc_timestamp('2024-01-01 00:00:00', 'Asia/Tokyo')", datetime(2023, 12, 31, 15, tzinfo=UTC)),
        ("from_utc_timestamp('2024-01-01 00:00:00', 'Asia/Tokyo')", datetime(2024, 1, 1, 9, tzinfo=UTC)),
        ("to_date('01/02/75', 'dd/MM/yy')", date(2075, 2, 1)),
        ("to_date('Mar 25, 2025', 'MMM d, yyyy')", date(2025, 3, 25)),
        ("try_to_date('01/02/24', 'dd/MM/yyyy')", None),
        ("DATE '2024-01-03' + INTERVAL 1 DAY", date(2024, 1, 4)),
        ("trunc('2024-01-03', 'MM')", date(2024, 1, 1)),
        ("hour('2024-01-03 07:00:00')", 7),
        ("unix_timestamp(TIMESTAMP '1970-01-01 00:01:00')", 60),
        ("CAST(TIMESTAMP '2024-01-03 07:00:00' AS STRING)", "2024-01-03 07:00:00"),
        ("datediff('2024-01-03', '2024-01-01')", 2),
    ],
)
def test_an_expression_means_what_it_does_in_spark(expression, spark):
    assert evaluate(expression) == spark


LONG = "1234567890123.123456789"
FILLED = "SELECT id, coalesce(x, 0) AS y FROM t"


@pytest.mark.parametrize(
    "query",
    [
        f"WITH a AS ({FILLED}) SELECT y FROM a",
        f"WITH a AS ({FILLED}), b AS (SELECT * FROM a) SELECT y FROM b AS a WHERE y >= 0 AND y IS NOT NULL",
        f"WITH a(i, z) AS ({FILLED}) SELECT z AS y FROM a WHERE z * 2 >= 0",
        f"SELECT y FROM ({FILLED}) ORDER BY id",
        f"SELECT s.y FROM t JOIN ({FILLED}) s USING (id)",
        f"SELECT if(id > 0, y, 1) AS y FROM ({FILLED})",
        f"SELECT y FROM ({FILLED} WHERE id = 1 UNION ALL SELECT id, coalesce(x, 0) FROM t WHERE id > 1)",
        "SELECT x AS y FROM t WHERE false UNION ALL SELECT CASE WHEN x IS NULL THEN 0 ELSE x END FROM t",
        f"SELECT (SELECT y FROM ({FILLED}) s WHERE s.id = t.id) AS y FROM t",
        "SELECT concat('', coalesce(x, 0)) FROM t",
        "SELECT concat_ws('-', coalesce(x, 0)) FROM t",
        "SELECT '' || nvl(x, 0) FROM t",
    ],
)
def test_text_with_a_number_for_its_default_is_stored_as_written(query):
    assert sorted(first_column(query, pa.table({"id": [1, 2, 3], "x": ["007", LONG, None]}))) == ["0", "007", LONG]


@pytest.mark.parametrize(
    "query",
    [
        f"WITH a AS ({FILLED}) SELECT max(y) FROM a",
        f"SELECT y FROM ({FILLED}) ORDER BY y DESC",
        f"SELECT y FROM ({FILLED} UNION ALL {FILLED} ORDER BY y DESC LIMIT 1)",
        f"SELECT a.y FROM ({FILLED}) a JOIN ({FILLED}) b ON a.y > b.y",
        "SELECT coalesce(x, 0) AS y FROM t GROUP BY 1 ORDER BY 1 DESC",
        "SELECT greatest(x, 0) FROM t ORDER BY id DESC",
    ],
)
def test_where_such_text_is_put_in_order_it_is_a_number_and_loses_no_digit(query):
    assert first_column(query, pa.table({"id": [1, 2], "x": ["9", "10.000000000000002"]}), "")[0] == 10.000000000000002
    with pytest.raises(DataError, match=LONG):
        first_column(query, pa.table({"id": [1, 2], "x": ["9", LONG]}), "")


BOTH = "WITH c AS (SELECT id, coalesce(a, 0) AS y, coalesce(b, 0) AS z FROM t)"
DAYS = "WITH c AS (SELECT coalesce(day, DATE '2025-01-09') AS y FROM t)"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (f"{BOTH} SELECT y FROM c WHERE y = z", [0, 10.5]),
        (f"{BOTH} SELECT y FROM c WHERE y <> z", [9]),
        (f"{BOTH} SELECT y FROM c WHERE y IN (SELECT z FROM c)", [0, 10.5]),
        (f"{BOTH} SELECT y FROM c WHERE CASE y WHEN z THEN true ELSE false END", [0, 10.5]),
        (f"{BOTH} SELECT y FROM c UNION SELECT z FROM c", [0, 9, 10, 10.5]),
        (f"{BOTH} SELECT y FROM c EXCEPT SELECT z FROM c", [9]),
        (f"{BOTH} SELECT DISTINCT y FROM (SELECT y FROM c UNION ALL SELECT z FROM c)", [0, 9, 10, 10.5]),
        (f"{BOTH} SELECT y FROM c ORDER BY ALL DESC LIMIT 1", [10.5]),
        (f"{BOTH} SELECT try_cast(y AS INT) FROM c", [0, 9, 10]),
        (f"{BOTH} SELECT z FROM c", [0, 10, 10.5]),
        (f"{DAYS} SELECT y FROM c WHERE y + 1 < DATE '2025-01-05'", [date(2025, 1, 2)]),
        ("SELECT greatest('19.989999999999998' || substring(a, 9), 0) FROM t LIMIT 1", [19.99]),
        (f"SELECT id FROM t WHERE id = 3 AND coalesce(a || '{'0' * 18}1', 11) > 10", [3]),
    ],
)
def test_such_text_is_a_number_wherever_that_changes_the_answer(query, expected):
    columns = {"a": ["9", "0.00", "10.50"], "b": ["10", None, "10.5"], "day": ["2025-01-02", None, None]}
    assert sorted(first_column(query, pa.table({"id": [1, 2, 3], **columns}), "")) == expected


MONEY = pa.table({"amount": pa.array([Decimal("10.05")], pa.decimal128(12, 2)), "n": [1], "s": ["Ab"]})


@pytest.mark.parametrize(
    ("query", "spark"),
    [
        ("SELECT if(n > 0, amount * n * 1.0825, amount * n) FROM t", Decimal("10.879125")),
        ("SELECT min(x) FROM (SELECT amount * n AS x FROM t UNION ALL SELECT 0.0001)", Decimal("0.0001")),
        ("SELECT if(max(n) > 0, sum(amount * 1.0825), sum(amount)) FROM t", Decimal("10.879125")),
        ("SELECT least(x, 0.0001) FROM (SELECT sum(amount) AS x FROM t)", Decimal("0.0001")),
        (
            "WITH c AS (FROM t) SELECT max(x) FROM "
            "(SELECT sum(amount) AS x FROM c UNION ALL SELECT sum(amount * 1.0825) FROM c UNION ALL SELECT 0.5)",
            Decimal("10.879125"),
        ),
        ("SELECT nvl2(nullif(n, 1), x, 0.0055) FROM (SELECT 1 AS n, sum(amount) AS x FROM t)", Decimal("0.0055")),
        ("SELECT decode(n, 2, x, 0.0055) FROM (SELECT 1 AS n, sum(amount) AS x FROM t)", Decimal("0.0055")),
        ("SELECT array(sum(amount), 0.0055) FROM t", [Decimal("10.05"), Decimal("0.0055")]),
        ("SELECT lag(sum(amount), 1, 0.0055) OVER (ORDER BY n) FROM t GROUP BY n", Decimal("0.01")),
        ("SELECT min(x) FROM (SELECT sum(amount) AS x FROM t UNION ALL VALUES (0.0055))", Decimal("0.0055")),
        (
            "SELECT sum(x) FROM (SELECT 'a', sum(amount) x FROM t UNION ALL SELECT s amount, amount FROM t)",
            Decimal("20.1"),
        ),
        (
            "WITH RECURSIVE c AS (SELECT 1 n, sum(amount) v FROM t UNION ALL SELECT n + 1, v FROM c WHERE n < 3) "
            "SELECT sum(v) FROM c",
            Decimal("30.15"),
        ),
        ("SELECT greatest(x, y) FROM (SELECT sum(amount) x, max(amount * 1.0825) y FROM t)", Decimal("10.879125")),
        ("SELECT greatest(sum(amount), CAST(10.5 AS DOUBLE)) FROM t", 10.5),
        ("SELECT collect_list(n) IGNORE NULLS FROM t", [1]),
        ("SELECT collect_list(n) IGNORE NULLS OVER () FROM t", [1]),
        ("SELECT collect_list(n) FILTER (WHERE n > 1) FROM t", []),
        ("SELECT array_distinct(collect_list(upper(s))) FROM t", ["AB"]),
        ("SELECT collect_set(nullif(n, 1)) FROM t", []),
        ("SELECT upper(lower(s)) FROM t GROUP BY lower(s)", "AB"),
        ("SELECT count(*) FROM t GROUP BY n > 0 AND abs(n) > 0 HAVING n > 0 AND abs(n) > 0", 1),
    ],
)
def test_no_decimal_place_is_lost_and_grouping_works(query, spark):
    assert first_column(query, MONEY) == [spark]


def test_count_if_is_zero_where_no_row_has_a_verdict():
    rows = pa.table({"b": pa.array([None], pa.bool_())})
    for query in ("count_if(b) FROM t", "count_if(b) FILTER (WHERE b) FROM t", "count_if(b) OVER () FROM t"):
        assert first_column(f"SELECT {query}", rows) == [0]


def test_a_filter_keeps_its_meaning_when_pushed_into_the_scan():
    assert evaluate("count(*)", "WHERE nan > 0 AND text IN ('1.5', 'x') AND text LIKE '1%'") == 1


@pytest.mark.parametrize(
    "expression",
    [
        *("7 / (n - 25)", "7 % (n - 25)", "7 DIV (n - 25)", "CAST(text AS INT)", "text::INT", "int(text)"),
        "coalesce(concat('1.2345678901234567891e20', ''), 0)",
        *("id + 0", "coalesce(id, 0)", "to_date('01/02/24', 'dd/MM/yyyy')"),
        *("date(text)", "to_date(text)", "to_date(text, 'dd/MM/yyyy')", "to_timestamp(text)", "year(text)"),
        *("to_timestamp(text, 'dd/MM/yyyy')", "date_format(text, 'yyyy')", "datediff(text, text)", "boolean(text)"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_and_not_null(expression):
    with pytest.raises(DataError, match="stopped at a value"):
        evaluate(expression)


@pytest.mark.parametrize("pattern", ["'yyyy-ww'", "'YYYY'"])
def test_a_date_pattern_that_would_be_misread_is_refused(pattern):
    with pytest.raises(DqError, match="date pattern"):
        evaluate(f"date_format(current_timestamp(), {pattern})")


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("size(split(x, '[a')) = 1", "stray"),
    ],
)
def test_a_regex_that_would_fail_every_row_is_refused_at_load(call, advice):
    with pytest.raises(ProjectError, match=advice):
        parse_condition(call, SUBJECT)
    with pytest.raises(ProjectError, match=advice):
        parse_query(f"SELECT * FROM t WHERE {call}", SUBJECT)


def test_a_backslash_that_spark_drops_is_noticed():
    assert [lost_backslash(f"x RLIKE {regex}") for regex in (r"'\d'", r"r'\d'", r"'\\d'")] == [r"\d", None, None]


def test_a_rewritten_expression_can_be_grouped_by_and_can_hold_an_aggregate():
    rows = pa.table({"x": ["straße", "STRASSE", "a"], "n": [1, 2, 4]})
    query = (
        "SELECT concat(upper(x), lpad(sum(n) + 1, 2, '0'), upper(max(x))) FROM t GROUP BY upper(x) ORDER BY upper(x)"
    )
    assert first_column(query, rows) == ["A05A", "STRASSE04STRASSE"]


def test_nested_calls_do_not_multiply_the_sql():
    nested = "length(round(CAST(split(upper(trim(lower(text))), ' ')[0] AS DOUBLE) * 2, 2))"
    assert len(compile_condition(f"{nested} > 1", ROW.schema, SUBJECT)) < 10_000
    assert evaluate(nested) == len("3.0")


def test_an_interrupt_while_reading_stays_an_interrupt():
    def rows():
        yield from ROW.to_batches()
        raise KeyboardInterrupt

    with Session("UTC") as session, pytest.raises(KeyboardInterrupt):
        list(session.stream(f"SELECT * FROM {session.register(ROW.schema, rows)}", SUBJECT))


def test_a_session_cannot_reach_files(tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    with Session("UTC") as session, pytest.raises(DqError, match="disabled"):
        session.read(f"SELECT * FROM read_csv('{tmp_path}/secret.csv')", SUBJECT)
