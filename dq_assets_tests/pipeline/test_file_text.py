"""A query, a rule and a schema read a file's text in one way, and never put numbers or dates in order by letters."""

import json
import re
from datetime import date
from decimal import Decimal

import pytest

from dq_assets.errors import ProjectError
from dq_assets.pipeline.queries import run_query
from dq_assets_tests.projects import counts, failures

TOTAL = "SELECT id, amount, amount * qty AS total FROM bronze.t"
MONEY = "id INT, amount DECIMAL(12,2), total DECIMAL(12,2)"


def gold(query, name="g", **options):
    arguments = "".join(f", {key}={value!r}" for key, value in options.items())
    return f"@dq.materialized_view(name='gold.{name}'{arguments})\ndef {name}(): return {query!r}\n"


def error_of(shop, name):
    return str(shop.run()[name].error)


@pytest.mark.parametrize("where", ["on the table", "on the files", "in the file"])
def test_a_query_reads_a_decimal_comma_as_the_schema_does(shop, where):
    options = {"on the table": {"decimal": ","}, "on the files": {"ingest": {"decimal": ","}}}.get(where, {})
    shop.silver(query=f"{TOTAL} WHERE amount > 100", schema=MONEY, **options)
    shop.land("id;amount;qty / 1;1.250;2 / 2;99;1" + " / 3;12,5;1" * (not options))
    shop.update()
    assert shop.rows("silver.t", "id amount total") == [(1, 1250, 2500)]
    assert shop.held() == []


def test_each_file_is_read_by_its_own_convention_with_no_schema(shop):
    shop.silver(query="SELECT id, CAST(amount AS DECIMAL(12,3)) AS a, amount * 2 AS b, to_date(day) AS d FROM bronze.t")
    shop.land("id;amount;day / 1;1.250;03/04/2025 / 2;0,5;25/04/2025")
    shop.land("id;amount;day / 3;1.250;03/04/2025 / 4;0.5;04/25/2025")
    shop.update()
    assert shop.rows("silver.t", "a b d") == [
        (Decimal("0.5"), 1, date(2025, 4, 25)),
        (Decimal("0.5"), 1, date(2025, 4, 25)),
        (Decimal("1.25"), 2.5, date(2025, 3, 4)),
        (1250, 2500, date(2025, 4, 3)),
    ]


def test_options_reach_computed_text_an_aggregate_a_rule_and_dq_sql(shop):
    query = "SELECT *, CAST(replace(price, ' EUR', '') AS INT) AS p, year(day) AS y FROM bronze.t"
    ingest, more = {"decimal": ",", "formats": "dd.MM.yy"}, gold("SELECT sum(amount) AS s FROM silver.t")
    shop.silver("expect_or_quarantine('large', 'amount > 100')", query=query, ingest=ingest, more=more)
    shop.land("amount;price;day / 1.250;2.000 EUR;31.12.24 / 7;1 EUR;01.01.25")
    shop.update()
    assert shop.rows("silver.t", "p y") == [(2000, 2024)]
    assert shop.rows("gold.g", "s") == [1250]
    assert shop.dq("sql", "SELECT sum(amount) AS s FROM bronze.t").out.split() == ["s", "1257.0"]


def test_a_cast_still_takes_what_sparks_does(shop):
    listed = "CAST(a AS DECIMAL(5,2)) AS a, CAST(d AS DATE) AS d, CAST(replace(c, ',', '.') AS DOUBLE) AS c"
    shop.silver(query=f"SELECT {listed}, CAST(n AS INT) AS n, try_cast(a AS INT) AS t FROM bronze.t")
    shop.land("a;d;c;n / 1.005;2025-03-01 10:00:00;1,250;17850.0")
    shop.update()
    assert shop.rows("silver.t", "a d c n t") == [(Decimal("1.01"), date(2025, 3, 1), 1.25, 17850, None)]


def test_the_query_sees_the_type_that_the_schema_gives(shop):
    query = "SELECT paid AS p, cover, paid / 3 AS third, concat(paid, '!') AS shown FROM bronze.t WHERE paid <= cover"
    shop.silver(query=query, schema="p DECIMAL(6,2), cover INT", on_new_columns="add")
    shop.land("paid,cover / 09,10 / 100,20")
    shop.update()
    [row] = shop.rows("silver.t", "p cover third shown")
    assert row == (9, 10, 3, "09!") and isinstance(row[2], Decimal)


def test_a_filter_may_still_name_text_that_is_not_of_the_type(shop):
    shop.silver(query="SELECT * FROM bronze.t WHERE amount <> 'n/a' AND amount NOT IN ('-', '')", schema="amount INT")
    shop.land("id,amount / 1,n/a / 2,5 / 3,-")
    shop.update()
    assert (shop.rows("silver.t", "amount"), shop.held()) == ([5], [])


def test_a_constant_in_the_files_own_form_is_compared_with_the_text_and_by_value(shop):
    where = "day <> '0000-00-00' AND day > '31/12/2024' AND amount > '9,5'"
    shop.silver(query=f"SELECT * FROM bronze.t WHERE {where}", schema="day DATE, amount DOUBLE")
    shop.land("day;amount / 0000-00-00;50 / 15/01/2025;10,5 / 15/01/2025;2,5 / 31/12/2023;99")
    shop.update()
    assert (shop.rows("silver.t", "day amount"), shop.held()) == ([(date(2025, 1, 15), 10.5)], [])


@pytest.mark.parametrize("zero", ["0000-00-00", "0000-00-00 00:00:00"])
def test_a_day_of_zeros_is_before_every_day_and_equal_to_none(shop, zero):
    tests = (f"day <> '{zero}'", f"day > '{zero}'", "day = '2025-01-15'", "day >= '2025-01-01'", "day < '2025-01-01'")
    shop.ingest()
    shop.land(f"day / {zero} / 2025-01-15 / 2025-01-15 10:00:00 / 31/12/2024")
    shop.update()
    found = run_query(shop.start(), f"SELECT {', '.join(f'count_if({one})' for one in tests)} FROM bronze.t")
    assert [column[0].as_py() for column in found.columns] == [3, 3, 1, 2, 2]


def test_groups_go_by_the_declared_type_and_one_that_does_not_convert_is_held(shop):
    shop.declare(gold("SELECT id, count(*) AS n FROM bronze.t GROUP BY id", schema="id INT, n INT"))
    shop.land("id / 7 / 007 / x / 8")
    shop.update()
    assert shop.rows("gold.g", "id n") == [(7, 2), (8, 1)]
    assert shop.rows("quarantine.gold_g", "n _failed_rules") == [(1, ["id_type"])]


LOOKUP = 'dq.ingest("bronze.u", "lookup")\n'
CAST = "(SELECT id, CAST(qty AS INT) AS n FROM bronze.t) s"
LOOKED_UP = "SELECT max(name) FROM bronze.u u WHERE length(u.name) = CAST(t.qty AS INT)"
VIEW = "@dq.temporary_view(name='v')\n@dq.expect_or_drop('big', 'n > 0')\ndef v(): return {!r}\n"


@pytest.mark.parametrize(
    ("query", "more"),
    [
        ("SELECT id, qty * 2 AS n FROM bronze.t", ""),
        ("SELECT id FROM bronze.t WHERE qty > 1", ""),
        ("SELECT id, to_date(concat('2025-01-0', qty), 'yyyy-MM-dd') AS d FROM bronze.t", ""),
        ("SELECT id, n FROM (SELECT id, CAST(qty AS INT) AS n FROM bronze.t) WHERE n > 1", ""),
        ("WITH a AS (SELECT id, coalesce(CAST(qty AS INT), 0) AS n FROM bronze.t) SELECT id FROM a WHERE n > 1", ""),
        ("SELECT id FROM bronze.t LATERAL VIEW explode(sequence(2, CAST(qty AS INT))) AS x WHERE x > 1", ""),
        ("SELECT id, transform(array(qty), x -> CAST(x AS INT)) AS n FROM bronze.t", ""),
        ("SELECT t.id, u.name FROM bronze.t t JOIN bronze.u u ON CAST(t.qty AS INT) = CAST(u.k AS INT)", LOOKUP),
        ("SELECT t.id FROM bronze.t t, bronze.u u WHERE CAST(t.qty AS INT) = CAST(u.k AS INT)", LOOKUP),
        ("SELECT t.id FROM bronze.t t LEFT SEMI JOIN bronze.u u ON CAST(t.qty AS INT) = length(u.name)", LOOKUP),
        ("SELECT id FROM bronze.t WHERE CAST(qty AS INT) IN (SELECT length(name) FROM bronze.u)", LOOKUP),
        (f"SELECT s.id FROM {CAST} LEFT JOIN bronze.u u ON s.n = length(u.name) WHERE u.name = 'to'", LOOKUP),
        (f"SELECT s.id FROM {CAST} JOIN bronze.u u ON try_add(s.n, 0) = length(u.name)", LOOKUP),
        (f"SELECT s.id FROM {CAST}, (FROM bronze.u UNION ALL SELECT '3', 'six') u WHERE s.n = length(u.name)", LOOKUP),
        (f"SELECT id, b FROM (SELECT id, ({LOOKED_UP}) AS a, upper(a) AS b FROM bronze.t t)", LOOKUP),
        ("SELECT id, m FROM v, LATERAL (SELECT n + 1 AS m)", VIEW.format("SELECT id, int(qty) AS n FROM bronze.t")),
        ("SELECT id FROM v", VIEW.format("SELECT id, 1 AS n FROM bronze.t WHERE qty > 1")),
        ("SELECT id, n FROM v", VIEW.format("SELECT id, qty + 1 AS n FROM bronze.t")),
    ],
)
def test_a_value_that_does_not_convert_holds_its_row(shop, query, more):
    shop.silver(query=query, more=more)
    shop.land("id,qty / 1,2 / 2,x")
    shop.land("k,name / 2,to", "lookup")
    outcome = shop.update()["silver.t"]
    assert shop.rows("silver.t", "id") == ["1"]
    assert shop.held("id _failed_rules") == [("2", ["query_conversions"])]
    assert "qty does not convert" in shop.held("_reason")[0]
    assert failures(outcome) == {"query_conversions": 1}
    assert shop.differences() == []


def test_text_that_a_guard_keeps_from_the_conversion_holds_no_row(shop):
    guarded = "CASE WHEN qty RLIKE '^[0-9]+$' THEN qty * 2 END"
    shop.silver(query=f"SELECT id, {guarded} AS n FROM bronze.t WHERE (kind = 'b' OR size > 1) AND size <> 'none'")
    shop.land("id,qty,kind,size / 1,2,a,5 / 2,x,b,big / 3,x,a,none / 4,,a,7")
    outcome = shop.update()["silver.t"]
    assert shop.rows("silver.t", "id n") == [("1", 4), ("2", None), ("4", None)]
    assert (shop.held(), outcome.verdict.rules) == ([], [])


def test_an_option_and_a_replay_bring_the_row_in(shop):
    shop.silver(query="SELECT id, amount * 2 AS n FROM bronze.t")
    shop.land("id;amount / 1;1,250 / 2;3")
    shop.update()
    assert "decimal=" in shop.held("_reason")[0]
    shop.silver(query="SELECT id, amount * 2 AS n FROM bronze.t", decimal=",")
    shop.replay()
    assert shop.rows("silver.t", "id n") == [("1", 2.5), ("2", 6)]


def test_a_repair_frees_a_row_only_once_all_that_was_computed_from_the_text_is_repaired(shop):
    shop.silver(query=f"{TOTAL} WHERE amount > 1", schema=MONEY)
    shop.land("id,amount,qty / 1,ten,2 / 2,5,1")
    shop.update()
    [(rules, raw)] = shop.held("_failed_rules _raw")
    assert (rules, json.loads(raw)) == (["amount_type"], {"amount": "ten", "_unconverted.total": "amount"})
    shop.repair("id = 1", "amount = 10")
    shop.replay()
    assert shop.held("_status _failed_rules") == [("open", ["query_conversions"])]
    shop.repair("id = 1", "total = 20")
    shop.replay()
    assert shop.rows("silver.t", "id amount total") == [(1, 10, 20), (2, 5, 5)]


def test_a_row_that_had_siblings_stays_held_at_a_replay(shop):
    shop.silver(query="SELECT id, CAST(x AS INT) AS n FROM bronze.t LATERAL VIEW explode(split(items, '[|]')) AS x")
    shop.land("id,items / 1,4|x|5")
    shop.update()
    shop.replay()
    assert (shop.rows("silver.t", "n"), shop.held("_status")) == ([4, 5], ["open"])
    shop.repair("id = '1'", "n = 6")
    shop.replay()
    assert shop.rows("silver.t", "n") == [4, 5, 6]


def test_a_row_that_did_not_convert_takes_no_key(shop):
    shop.silver(query="SELECT id, seq, v + 0 AS v FROM bronze.t", keys=["id"], sequence_by="seq")
    shop.land("id,seq,v / a,1,5 / a,2,x")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 2, "written": 1, "quarantined": 1}
    assert shop.rows("silver.t", "v") == [5]


def test_a_view_holds_its_row_and_an_aggregate_stops(shop):
    shop.declare(gold("SELECT qty * 2 AS n FROM bronze.t") + gold("SELECT sum(qty) AS n FROM bronze.t", "total"))
    shop.land("qty / 2 / x")
    assert "x in qty is no number" in error_of(shop, "gold.total")
    assert shop.rows("gold.g", "n") == [4]
    assert shop.rows("quarantine.gold_g", "_failed_rules") == [["query_conversions"]]


@pytest.mark.parametrize(
    ("rows", "passing"),
    [
        ("1;9;10 / 2;100;20", ["1"]),
        ("1;31/12/2024;15/01/2025 / 2;15/02/2025;20/01/2025", ["1"]),
        ("1;9,5;10,5 / 2;-1;-2", ["1"]),
        (f"1;{'9' * 24};1{'0' * 24} / 2;{'2' * 25};{'1' * 25}", ["1"]),
        ("1;2025-01-31T10:00:00.123456788Z;2025-01-31T10:00:00.123456789Z", ["1"]),
        ("1;2025-01-31T10:00:00.123456789Z;2025-01-31T10:00:00.123456788Z / 2;1;2", ["2"]),
        ("1;apple;pear / 2;b10;b1 / 3;7;x", ["1", "3"]),
    ],
)
@pytest.mark.parametrize("as_rule", [False, True])
def test_two_untyped_columns_compare_by_value_and_real_text_by_letters(shop, rows, passing, as_rule):
    rules, where = (["expect_or_drop('covered', 'paid <= cover')"], "") if as_rule else ([], " WHERE paid <= cover")
    shop.silver(*rules, query=f"SELECT * FROM bronze.t{where}")
    shop.land(f"id;paid;cover / {rows}")
    shop.update()
    assert shop.rows("silver.t", "id") == passing


@pytest.mark.parametrize(
    ("values", "low", "high", "by_letters"),
    [
        ("9 / 100 / 20", "9", "100", "9"),
        ("31/12/2024 / 15/01/2025", "31/12/2024", "15/01/2025", "31/12/2024"),
        ("-5 / 2.5 / 10", "-5", "10", "2.5"),
        ("pear / 9 / 10 / apple / fig", "10", "pear", "pear"),
        ("2024-12-31 / 2025-01-15 / soon", "2024-12-31", "soon", "soon"),
    ],
)
def test_aggregates_and_windows_go_by_value_also_further_down(shop, values, low, high, by_letters):
    more = gold("SELECT min(v) AS low, max(v) AS high, max(CAST(v AS STRING)) AS letters FROM silver.t")
    more += gold("SELECT v FROM silver.t QUALIFY row_number() OVER (ORDER BY v DESC) = 1", "last")
    shop.silver(more=more)
    shop.land(f"v / {values}")
    shop.update()
    assert shop.rows("gold.g", "low high letters") == [(low, high, by_letters)]
    assert shop.rows("gold.last", "v") == [high]


@pytest.mark.parametrize("values", ["9 / 100 / n/a", "31/12/24 / 15/01/25", "9% / 100%", "03/04/2025 / 04/03/2024"])
def test_numbers_or_dates_that_cannot_be_put_in_order_stop_the_update(shop, values):
    shop.declare(gold("SELECT max(v) AS high FROM bronze.t"))
    shop.land(f"v / {values}")
    assert "cannot be put in order" in (error := error_of(shop, "gold.g")) and "CAST(... AS STRING)" in error
    assert shop.dq("sql", "SELECT v FROM bronze.t ORDER BY v").status == 0


def test_text_that_is_declared_or_cast_goes_by_its_letters(shop):
    query = "SELECT a, CAST(b AS STRING) AS b FROM bronze.t WHERE a > '50'"
    shop.silver(
        query=query, schema="a STRING", on_new_columns="add", more=gold("SELECT max(a) AS a, max(b) AS b FROM silver.t")
    )
    shop.land("a,b / 9,9 / 60,100 / 100,1")
    shop.update()
    assert (shop.rows("silver.t", "a"), shop.rows("gold.g", "a b")) == (["60", "9"], [("9", "9")])


def test_a_constraint_cannot_put_untyped_text_in_order(shop):
    shop.silver("constraint('covered', 'paid <= cover')")
    shop.land("paid,cover / 9,10")
    assert "puts text from a file in order" in error_of(shop, "silver.t")


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        *(("v9", "v10"), ("31/12/2024", "01/01/2025"), ("1.2.9", "1.2.10"), ("1.9.10", "1.10.9")),
        *(
            ("980", '"1,250"'),
            ("980", "1.250"),
            ("31.12.24", "01.01.25"),
            ("March 2025", "April 2025"),
            ("0/9FF", "0/1000"),
        ),
    ],
)
@pytest.mark.parametrize("together", [True, False])
def test_a_sequence_whose_letters_may_be_out_of_order_stops_the_update(shop, older, newer, together):
    shop.silver(keys=["id"], sequence_by="seq")
    shop.land(f"id,seq / a,{older}")
    together or shop.run()
    shop.land(f"id,seq / a,{newer}")
    assert "Declare it as a number, a DATE or a TIMESTAMP" in error_of(shop, "silver.t")


@pytest.mark.parametrize(
    ("rows", "query", "newest"),
    [
        ("a,10 / a,9", "seq", ["10"]),
        ("a,2025-01-01T10:00:02.1234567Z / a,2025-01-01T10:00:01Z", "seq", ["2025-01-01T10:00:02.1234567Z"]),
        ("a,2025-01-01 10:00:00.1234567 / a,2025-01-01 10:00:00.1234561", "seq", ["2025-01-01 10:00:00.1234567"]),
        ("a,2025-01-01 10:00:00 / a,0000-00-00 00:00:00", "seq", ["2025-01-01 10:00:00"]),
        ("a,2025-01-01 10:00:00.1234560 / a,2025-01-01 10:00:00.123456", "seq", ["2025-01-01 10:00:00.123456"]),
        ("a,10.125 / a,9.125 / b,12.5 / b,12.345 / b,3", "seq", ["10.125", "12.5"]),
        ("a,beta / a,alpha", "seq", ["beta"]),
        ("a,v2 / a,v1 / b,v10", "seq", ["v10", "v2"]),
        ("a,00A1:0F / a,0A10:01", "seq", ["0A10:01"]),
        ("a,v9 / a,v10", "CAST(seq AS STRING) AS seq", ["v9"]),
    ],
)
def test_a_sequence_that_has_one_order_is_taken(shop, rows, query, newest):
    shop.silver(query=f"SELECT id, {query} FROM bronze.t", keys=["id"], sequence_by="seq")
    shop.land(f"id,seq / {rows}")
    shop.update()
    assert shop.rows("silver.t", "seq") == newest


@pytest.mark.parametrize(("day", "hour"), [("2025-11-02", 1), ("2025-03-09", 2)])
def test_a_sequence_may_be_in_an_hour_that_the_clocks_repeat_or_skip(shop, day, hour):
    shop.write("dq.yaml", "name: shop\ntimezone: America/New_York\n")
    shop.silver(keys=["id"], sequence_by="seq")
    times = [f"{day} 0{hour + step}:{minute}:00" for step, minute in ((1, 10), (0, 30), (0, 20), (-1, 50))]
    shop.land(" / ".join(["id,seq", *(f"{key},{one}" for key in range(3) for one in times[key : key + 2])]))
    shop.update()
    assert shop.rows("silver.t", "id seq") == [(str(key), times[key]) for key in range(3)]


@pytest.mark.parametrize(
    "code",
    [
        '@dq.expect("r", "id > 0" and dq.is_email("email"))',
        '@dq.expect("r", "id > 0" or "id < -5")',
        'POSITIVE = "id > 0"; BOTH = POSITIVE and dq.is_email("email")\n@dq.expect("r", BOTH)',
    ],
)
def test_pythons_and_cannot_lose_a_condition(shop, code):
    shop.declare(f"{code}\n@dq.table(name='silver.t')\ndef t(): return 'SELECT * FROM bronze.t'")
    with pytest.raises(ProjectError, match=r"p\.py:3: Python's and and or do not combine conditions"):
        shop.start()


def test_a_constant_beside_a_decimal_comma_keeps_its_point(shop):
    listed = "coalesce(rate, 1.125) AS a, CAST(coalesce(rate, 1.125) AS DECIMAL(9,3)) AS b"
    shop.silver(query=f"SELECT id, {listed} FROM bronze.t", schema="id INT, a DECIMAL(9,3), b DECIMAL(9,3)")
    shop.land("id;rate / 1;2,5 / 2;")
    shop.update()
    assert set(shop.rows("silver.t", "a b")) <= {(2.5, 2.5), (1.125, 1.125)}
    assert len(shop.rows("silver.t")) + len(shop.held()) == 2


def test_a_join_compares_untyped_text_by_value_and_holds_no_row_for_it(shop):
    on = "t.day BETWEEN u.low AND u.high AND t.n <= u.most AND t.name < u.name AND t.kind = 'n' AND t.v + 0 = u.most"
    shop.silver(query=f"SELECT t.n, u.name FROM bronze.t t LEFT JOIN bronze.u u ON {on}", more=LOOKUP)
    shop.land("day,n,name,kind,v / 2025-01-15 10:00:00,9,a,n,10 / 2025-01-15,100,a,word,x")
    shop.land("low,high,most,name / 2025-01-01,2025-01-31,10,b", "lookup")
    shop.update()
    assert (shop.rows("silver.t", "n name"), shop.held()) == ([("100", None), ("9", "b")], [])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT max(i.p) FROM bronze.t LATERAL VIEW explode(from_json(js, 'ARRAY<STRUCT<p: STRING>>')) AS i", ["100"]),
        ("SELECT max(struct(n, day)).n FROM bronze.t", ["10"]),
        ("SELECT max_by(n, struct(day, n)) FROM bronze.t", ["10"]),
        ("SELECT sort_array(collect_list(n))[0] FROM bronze.t", ["9"]),
        ("SELECT n FROM bronze.t WHERE (n, 1) < ('10', 1)", ["9"]),
        ("SELECT n FROM bronze.t WHERE day = '2025-01-15'", ["10"]),
        ("SELECT n FROM bronze.t WHERE day IN ('2025-01-15', 'never') OR n = '09'", ["10"]),
    ],
)
def test_values_count_inside_json_structs_and_arrays_too(shop, query, expected):
    shop.ingest()
    shop.land('n;day;js / 9;31/12/2024;[{"p": 9}, {"p": 100}] / 10;15/01/2025;[{"p": 20}]')
    shop.update()
    assert run_query(shop.start(), query)[0].to_pylist() == expected


def test_text_that_is_computed_or_from_a_subquery_goes_by_value(shop):
    latest = "SELECT n FROM bronze.t WHERE day >= (SELECT max(day) FROM bronze.t)"
    first = "SELECT n FROM bronze.t ORDER BY if(n > 0, day, (SELECT max(day) FROM bronze.t)) LIMIT 1"
    shop.declare(gold(latest) + gold(first, "first"))
    shop.land("n;day / 9;31/12/2024 / 10;15/01/2025")
    shop.update()
    assert (shop.rows("gold.g", "n"), shop.rows("gold.first", "n")) == (["10"], ["9"])


def test_a_view_reads_each_file_by_its_own_convention_also_in_one_partition(shop):
    query = "SELECT p, sum(if(n > 0, amount, n)) AS s FROM bronze.t GROUP BY p"
    shop.declare(gold(query, partition_cols=["p"]))
    shop.land("p;n;amount / a;1;1.250 / b;1;12,5 / c;1;1 / d;1;1")
    shop.update()
    shop.land("p;n;amount / a;1;1.250 / a;1;0.5")
    assert re.search("recomputed: 1|on a cluster", shop.update()["gold.g"].notes[-1])
    assert shop.rows("gold.g", "p s")[0] == ("a", 1251.75)


def test_a_lone_value_whose_neighbours_were_filtered_out_is_not_guessed(shop):
    shop.silver(query="SELECT * FROM bronze.t WHERE p = 'a'", more=gold("SELECT sum(amount) AS s FROM silver.t"))
    shop.land("p,amount / a,1.250 / b,980")
    assert "decimal=" in error_of(shop, "gold.g")


def test_no_other_rule_judges_what_could_not_be_computed(shop):
    shop.silver("expect_or_fail('given', 'n IS NOT NULL')", query="SELECT CAST(qty AS INT) AS n FROM bronze.t")
    shop.land("qty / 2 / x")
    shop.update()
    assert shop.held("_failed_rules") == [["query_conversions"]]


def test_an_interval_is_refused_for_a_column_of_numbers(shop):
    shop.silver(query="SELECT (date(b) - date(a)) / 7 AS weeks FROM bronze.t", schema="weeks DOUBLE")
    shop.land("a,b / 2025-01-01,2025-01-15")
    assert "datediff" in error_of(shop, "silver.t")


@pytest.mark.parametrize(
    "query",
    ["SELECT * FROM ((SELECT * FROM bronze.t) LIMIT 1)", "SELECT session_window(at, '5 minutes') FROM bronze.t"],
)
def test_what_needs_all_rows_cannot_stream(shop, query):
    shop.silver(query=query)
    with pytest.raises(ProjectError, match="wrong when only new rows are read"):
        shop.start()
