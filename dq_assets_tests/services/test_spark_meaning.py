"""SQL on a cluster against Spark's recorded answers, and its casts and errors against DuckDB's."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.constraints import verdict_of
from dq_assets.engines.spark.session import Cluster
from dq_assets.errors import DataError, ProjectError
from dq_assets.rules.constraints import constraint_text
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Condition, Rule
from dq_assets.spec.values import conform_table
from dq_assets.storage.delta.constraint_verdicts import as_table
from dq_assets_tests.projects import REPOSITORY, Shop
from dq_assets_tests.rules.test_casts import CASES
from dq_assets_tests.sql import awkward
from dq_assets_tests.sql.compare import ONLY_ON_DUCKDB
from dq_assets_tests.sql.engines import FAILED, ROWS, SUBJECT, results
from dq_assets_tests.sql.recorded import FILES, GENERATED, answer_of, cases_in, differing_rows, recorded
from dq_assets_tests.sql.stored_texts import CONDITIONS as CONSTRAINTS


@pytest.fixture
def engines(spark, tmp_path):
    """For a time zone, DuckDB's catalog and the cluster's, each with the awkward rows as t."""
    with Session("UTC") as utc, Session("America/New_York") as other:
        clusters = []

        def in_zone(zone="UTC"):
            project = Project("p", REPOSITORY, REPOSITORY, zone, "main", None, 30, {})
            local = Catalog(utc if zone == "UTC" else other, project, {"main.t": Rows.in_memory(ROWS)})
            clusters.append(Cluster(spark, zone, tmp_path / "staging" / "t"))
            return local, ClusterCatalog.of(local, clusters[-1])

        yield in_zone
        for cluster in clusters:
            cluster.__exit__()


@pytest.mark.parametrize("name", FILES)
def test_a_case_gives_sparks_answer_or_an_error(spark, name):
    # Sail plans these slowly.
    stride = 1 if os.environ.get("DQ_EVERY_CASE") else {GENERATED: 2, "json": 5}.get(name, 1)
    cases, answers = cases_in(name)[:: 20 if name == GENERATED else 1][::stride], recorded(name)
    found = results(cases, spark)
    run = {case: answer_of(case, found[case]) for case in cases if ONLY_ON_DUCKDB not in found[case].error}
    differing = [case for case, ours in run.items() if differing_rows(case, answers[case.key], ours) is not None]
    stopped = [
        case
        for case in differing
        if run[case].types.startswith(FAILED)
        or differing_rows(replace(case, note="strict"), answers[case.key], run[case]) is None
    ]
    assert differing == stopped
    assert len(stopped) <= 2, stopped
    assert len(run) >= len(cases) * (0.85 if name in ("conditions", GENERATED) else 0.1)


QUERIES = [
    "SELECT k, count(*), count(DISTINCT i), count_if(b), min(s), max(ts), max(dt), bool_and(b), bool_or(c) "
    "FROM t GROUP BY k",
    "SELECT b, sum(k), sum(tiny), sum(amount), sum(amount * k), sum(CAST(k AS BIGINT)), avg(k) FROM t GROUP BY ALL",
    "SELECT round(avg(amount), 4), round(avg(rate), 6), round(stddev(k), 6), round(var_pop(k), 6) FROM t",
    "SELECT sum(DISTINCT k), avg(DISTINCT k), avg(k) FILTER (WHERE b), max_by(s, n), min_by(dt, n + 1) FROM t",
    "SELECT sum(amount) / count(*), sum(k) * 1.5, sum(k) + 1, coalesce(sum(amount), 0) FROM t HAVING count(*) > 1",
    "SELECT k + 1, (k + 1) * 2, count(*) FROM t GROUP BY k + 1",
    "SELECT CAST(try_cast(num AS INT) AS STRING) AS x, count(*) AS c FROM t GROUP BY 1 ORDER BY c DESC, x LIMIT 5",
    "SELECT b, sort_array(collect_list(k)), size(collect_set(k)) FROM t GROUP BY b",
    "SELECT n, row_number() OVER w, rank() OVER w, dense_rank() OVER w, ntile(3) OVER w, lag(k) OVER w, "
    "lead(s, 2) OVER w FROM t WINDOW w AS (PARTITION BY b ORDER BY k, n)",
    "SELECT n, sum(CAST(k AS BIGINT)) OVER (ORDER BY n), avg(k) OVER (PARTITION BY b), first_value(k) OVER (ORDER BY n "
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), last_value(k) IGNORE NULLS OVER (ORDER BY n) FROM t",
    "SELECT n, k FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY n DESC) = 1",
    "SELECT x.n, y.n FROM t x JOIN t y ON x.k = y.i LEFT JOIN t z ON z.n = x.n + 50 WHERE z.n IS NULL",
    "SELECT x.n, y.n FROM t x FULL JOIN t y ON x.k = y.tiny AND y.n < 5",
    "SELECT n FROM t x LEFT ANTI JOIN t y ON x.n = y.k UNION SELECT k FROM t EXCEPT SELECT 7",
    "SELECT n FROM t x WHERE k IN (SELECT i FROM t) AND EXISTS (SELECT 1 FROM t y WHERE y.k = x.n)",
    "SELECT n, (SELECT max(k) FROM t) - k FROM t WHERE k NOT IN (SELECT i FROM t WHERE i IS NOT NULL)",
    "WITH w AS (SELECT n, amount * 1.5 AS x, e FROM t) SELECT n, x, x > e, x + 0.25, CAST(x AS STRING) FROM w",
    "SELECT amount FROM t UNION ALL SELECT rate FROM t UNION ALL SELECT 1",
    "SELECT e FROM t UNION ALL SELECT 1.5",
    "SELECT n, item FROM t LATERAL VIEW OUTER explode(tags) AS item",
    "SELECT n, explode(arr) FROM t",
    "SELECT DISTINCT b, c FROM t",
    "SELECT n FROM t WHERE k <> 0 AND n / k > 1",
    "SELECT n FROM t WHERE num RLIKE '^[0-9]{1,5}$' AND CAST(num AS INT) > 1",
    "SELECT n, size(arr) > 0 AND arr[0] = 1, k = 0 OR 10 / k > 4 FROM t",
    "SELECT x FROM (SELECT 10 / k AS x FROM t WHERE k <> 0) WHERE x > 4",
    "SELECT max_by(k, -abs(n - 6)), min_by(k, abs(n - 6)), count_if(b AND NULL AND n > 99), count_if(c) "
    "FROM t WHERE n = 6 OR n = 8",
    "SELECT count_if(b) FROM t WHERE n < 0",
    "SELECT n, CASE e * 1e-20 WHEN 0.00 THEN 1 END, concat_ws('|', d, k) "
    "FROM t WHERE e * 1e-20 NOT IN (SELECT 0.00) AND e <> 0",
    "SELECT n, arr, tags, m, st, st.x, bytes, f, d, named_struct('a', k, 'b', ts), array(k, 1), m['a'] FROM t",
    "SELECT n, CAST(d AS STRING), CAST(f AS STRING), CAST(ts AS STRING), CAST(amount AS STRING), s || k FROM t",
    "SELECT n, amount / 4, k / 2, k % 3, round(amount, 1), round(e, 1), floor(amount), ceil(rate), -k, abs(k) FROM t",
    "SELECT n, to_date(ts), year(ts), hour(ts), date_trunc('DAY', ts), date_trunc('HOUR', ts), trunc(dt, 'MM'), "
    "date_format(ts, 'dd/MM/yyyy HH:mm'), datediff(seen, ts), ts + INTERVAL 1 DAY, ts - INTERVAL 2 HOURS, "
    "date_add(dt, 3), ts > dt, hour(timestamp_micros(unix_micros(ts))), weekday(ts) "
    "FROM t WHERE year(ts) BETWEEN 1960 AND 2030",
    "SELECT n, try_to_timestamp(txt_day, 'dd/MM/yyyy'), try_to_date(txt_day, 'd MMM yyyy'), "
    "try_cast(txt_day AS DATE) FROM t",
    """SELECT get_json_object(j, '$.a'), get_json_object(j, '$.b'), get_json_object(j, '$.c[1].d'), x.sku, x.price
    FROM (SELECT '{"a": 1.50, "b": 12345678901234567890.123, "c": [1, {"d": "é"}]}' AS j, k FROM t WHERE n = 0)
    LATERAL VIEW explode(from_json('[{"sku": "A1", "price": 5.00}, {"price": "7"}]',
    'ARRAY<STRUCT<sku: STRING, price: DECIMAL(4,2)>>')) AS x""",
    "SELECT n, collect_list(k) OVER (ORDER BY n), sum(k) FILTER (WHERE b) OVER (ORDER BY n) FROM t",
    "SELECT n, timestamp_seconds(k), get_json_object(js, '$.a[-1]'), array_join(array(e), ',') FROM t",
    "SELECT n, INTERVAL 1 DAY + ts, ts + INTERVAL 1 DAY 2 HOURS FROM t WHERE year(ts) BETWEEN 1960 AND 2030",
    "SELECT k FROM (SELECT k, filter(arr, x -> x > 1) a, tags FROM t) WHERE size(a) > 0 OR exists(tags, x -> x = 'a')",
    "SELECT 'it''s', '${spark.app.name}', '\\\\', r'\\d', 'a\\nb', NULL IS NULL, `s` FROM t WHERE n < 3",
]


def answers(catalog, sql):
    output = catalog.query(sql, SUBJECT)
    names = [f"c{at}" for at in range(len(output.schema))]
    rows = catalog.engine.read(output.sql, SUBJECT).rename_columns(names)
    return sorted(map(repr, conform_table(rows, pa.schema(zip(names, output.schema.types, strict=True))).to_pylist()))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_a_query_gives_the_same_rows(engines, zone):
    local, cluster = engines(zone)
    for sql in (one for one in QUERIES if zone == "UTC" or "ts" in one or "txt_day" in one):
        assert answers(cluster, sql) == answers(local, sql), sql


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT i + 1 FROM t", "2147483647 overflows"),
        ("SELECT big * 2 FROM t", "overflows"),
        ("SELECT sum(big) FROM t WHERE big > 0", "cannot be cast|overflow|cast"),
        ("SELECT 1 / k FROM t", "1.0 is divided by zero"),
        ("SELECT CAST(s AS INT) FROM t WHERE n = 0", "abc cannot be cast to INT"),
        ("SELECT arr[2] FROM t", "the index 2 is outside"),
        ("SELECT to_date(s, 'dd/MM/yyyy') FROM t WHERE n = 0", "abc is not of the form dd/MM/yyyy"),
        ("SELECT from_json(js, 'ARRAY<INT>') FROM t WHERE n = 0", "is no ARRAY<INT>"),
    ],
)
def test_a_value_that_stops_a_query_on_duckdb_stops_it_on_a_cluster(engines, sql, words):
    local, cluster = engines()
    with pytest.raises(DataError):
        answers(local, sql)
    with pytest.raises(DataError, match=f"stopped at a value: .*({words})"):
        answers(cluster, sql)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT k FROM t INTERSECT ALL SELECT i FROM t", "INTERSECT ALL"),
        ("SELECT n FROM t WHERE n NOT IN (SELECT k FROM t) OR b", "with a subquery"),
        ("SELECT n FROM t x WHERE i NOT IN (SELECT i FROM t y WHERE y.n > x.n)", "with a subquery"),
        ("SELECT n IN (SELECT k FROM t) FROM t", "with a subquery"),
        ("SELECT lag(k) IGNORE NULLS OVER (ORDER BY n) FROM t", "lag"),
        (r"SELECT s RLIKE r'\bcaf\b' FROM t", "rlike"),
    ],
)
def test_what_sail_answers_otherwise_is_refused(engines, sql, words):
    local, cluster = engines("America/New_York")
    assert local.query(sql, SUBJECT)
    with pytest.raises(ProjectError, match=f"uses .*{words}.* may not give the same on Spark"):
        cluster.query(sql, SUBJECT)


def test_a_branch_that_is_not_taken_raises_nothing(engines):
    local, cluster = engines()
    sql = "SELECT n, CASE WHEN k <> 0 THEN 1 / k END, if(num RLIKE '^[0-9]{1,5}$', CAST(num AS INT), 0) FROM t"
    assert answers(cluster, sql) == answers(local, sql)


TEXTS = [
    *(text for cases in CASES.values() for text in cases),
    *awkward.NUMBERS,
    *awkward.DAYS,
    *("1,234.5", "(12.50)", "12-", "1 234", "1'234.5", "−5", "1.5e2", "-12E-1", "0.000001e6", "1e38", "00012"),
    *("25 March 2025", "Tue, 25 Mar 2025 10:00:00 GMT", "3/25/2025 1:05 PM", "25.03.2025", "20250325", "45741.5"),
    *("2025-03-09 02:30:00", "2025-11-02 01:30:00", "2025-11-02 01:30:00-04:00", "2025-03-25T1:05+0530", "1742896800"),
    *("25/03/25", "Mar 25, 25", "2025/084", "25|03|2025 11:30:15.25 PM +0100", "1742896800123", 'a"b\\c\n\x01é😀', "y"),
]
MOMENTS = [datetime(2025, 3, 25, hour, 0, 0, micros, UTC) for hour in (0, 4) for micros in (0, 120000)]
TYPED = {
    "text": pa.array(TEXTS),
    "double": pa.array(
        [1.0, 1.5, -0.0, 0.1, 1e-5, 1e-4, 12345678.9, 1e15, 1e16, 1.5e300, 300.0, awkward.NAN, awkward.INF]
    ),
    "single": pa.array([1.0, 0.1, 16777216.0, 3e38], pa.float32()),
    "whole": pa.array([0, 1, 2, 127, 128, -(2**63), 2**53 + 1]),
    "exact": pa.array(map(Decimal, ("0", "1", "1.5", "1.255", "-128", "99999999999.999")), pa.decimal128(14, 3)),
    "truth": pa.array([True, False]),
    "day": pa.array([date(2025, 3, 25), date(1900, 1, 1), date(9999, 12, 30)]),
    "moment": pa.array(MOMENTS),
}
COUNTABLE = ["TINYINT", "BIGINT", "DECIMAL(12,2)", "DECIMAL(38,0)", "DOUBLE", "FLOAT", "BOOLEAN", "STRING"]
TARGETS = {
    **dict.fromkeys(("double", "single", "whole", "exact", "truth"), COUNTABLE),
    **dict.fromkeys(("day", "moment"), ("DATE", "TIMESTAMP", "STRING")),
    "text": [*COUNTABLE, "DATE", "TIMESTAMP", "BINARY"],
}
FORMATS = [["dd/MM/yy", "MMM d, yy", "%Y/%j"], ["dd|MM|yyyy hh:mm:ss.SS a XX"], ["yyyyMMdd", "excel", "unix_seconds"]]


@pytest.mark.parametrize(
    ("source", "zone", "options"),
    [
        *((source, "UTC", {}) for source in TYPED),
        *((source, "America/New_York", {}) for source in ("text", "day", "moment")),
        *(("text", "America/New_York", {"formats": formats}) for formats in FORMATS),
        ("text", "UTC", {"round_to_scale": True, "decimal": "."}),
        ("double", "UTC", {"round_to_scale": True}),
    ],
)
def test_a_schema_converts_and_holds_the_same_values(spark, tmp_path, source, zone, options):
    """Each type has a column and rows of its own, so that a value which is held for one is still seen as another."""
    kind = ("TIMESTAMP" if "formats" in options else "DECIMAL") if options else ""
    targets, values, found = [to for to in TARGETS[source] if to.startswith(kind)], TYPED[source], []
    nulls = pa.nulls(len(values), values.type)
    columns = {
        f"v{at}": pa.concat_arrays([values if other == to else nulls for other in targets])
        for at, to in enumerate(targets)
    }
    listed = " ".join(["_row_id", *columns])
    for engine in ("duckdb", spark):
        shop = Shop(tmp_path / engine[:2], engine=engine, timezone=zone)
        shop.silver(schema=", ".join(f"v{at} {to}" for at, to in enumerate(targets)), **options)
        shop.land_parquet(**columns)
        shop.update()
        found.append(
            [repr(row) for row in shop.rows("silver.t", listed)]
            + [repr((*row, json.loads(raw))) for *row, raw in shop.held(f"{listed} _reason _raw")]
        )
    assert len(found[0]) == len(values) * len(targets)
    assert not (differing := sorted(set(found[1]) ^ set(found[0]))), "\n".join(map(str, differing))


def test_a_constraint_holds_the_rows_that_delta_rs_would_refuse(engines, tmp_path):
    _, catalog = engines()
    rows, faults = catalog.view_of(catalog.inputs["main.t"]), []
    texts = {}
    for condition in CONSTRAINTS:
        with suppress(ProjectError):
            texts[condition] = constraint_text(condition, ROWS.schema, "UTC", SUBJECT)
    rule = Rule("r", Action.QUARANTINE, Condition(""), "", None)
    verdicts = [verdict_of(catalog, "t", rule, text, ROWS.schema) for text in texts.values()]
    columns = ", ".join(f"{verdict} AS v{at}" for at, verdict in enumerate(verdicts))
    found = catalog.cluster.read(f"SELECT n, {columns} FROM {rows}").sort_by("n")
    with as_table(ROWS, tmp_path) as verdicts_of:
        for text, there in zip(texts.values(), found.columns[1:], strict=True):
            pairs = enumerate(zip(verdicts_of(text).to_pylist(), there.to_pylist(), strict=True))
            faults += [(text, at, a, b) for at, (a, b) in pairs if a != b]
    assert len(texts) > 100 and faults == []
