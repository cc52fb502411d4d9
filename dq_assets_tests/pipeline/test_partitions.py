"""A view that is partitioned by a column of its input recomputes what changed, and equals a full refresh."""

import os
import random
import shutil
from datetime import date

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.erasure.forget import forget
from dq_assets.maintenance.upkeep import maintain
from dq_assets.monitoring.arrivals import Ledger
from dq_assets.pipeline.views.partitions import Partitions
from dq_assets_tests.projects import counts, files_with

SUMS = "SELECT p, sum(n) AS n, count(*) AS c FROM silver.t GROUP BY p"
SCHEMA = "id INT, p STRING, n INT"


def declare(shop, query=SUMS, *rules, schema=SCHEMA, more="", **options):
    arguments = "".join(f", {name}={value!r}" for name, value in {"partition_cols": "p", **options}.items())
    decorators = "".join(f"@dq.{rule}\n" for rule in rules)
    view = f"@dq.materialized_view(name='gold.g'{arguments})\n{decorators}def g(): return {query!r}\n"
    shop.silver(schema=schema, keys="id", apply_as_deletes="n = 0", more=f"{more}\n{view}")


def files(shop):
    return {uri.rpartition("/")[2] for uri in shop.delta("gold.g").file_uris()}


def result(shop, name="gold.g"):
    """The rows, the open held rows and the gate."""
    quarantine = shop.rows(f"quarantine.{name.replace('.', '_')}")
    held = [(row["_row_id"], row["_failed_rules"]) for row in quarantine if row["_status"] == "open"]
    rows = sorted(str(sorted(row.items())) for row in shop.rows(name))
    return rows, held, [cause.message.partition(" has ")[2] for cause in shop.gate(name).causes]


def as_refreshed(shop, folder):
    shutil.rmtree(folder, ignore_errors=True)
    twin = shop.copy(folder)
    twin.update("gold.g", full_refresh=True)
    return result(twin)


@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_only_the_partitions_with_new_changed_or_deleted_rows_are_written(shop):
    declare(shop)
    shop.land("id,p,n / 1,a,1 / 2,b,2 / 3,c,3 / 4,d,4 / 5,,5")
    shop.update()
    before = files(shop)
    shop.land("id,p,n / 6,a,10 / 2,e,2 / 3,c,0")
    outcome = shop.update()["gold.g"]
    assert shop.rows("gold.g", "p n c") == [(None, 5, 1), ("a", 11, 2), ("d", 4, 1), ("e", 2, 1)]
    assert counts(outcome) == {"rows_in": 2, "written": 2, "deleted": 3}
    assert outcome.notes == ['Partitions of "p" recomputed: 4; kept: 2.']
    assert len(before & files(shop)) == 2
    assert [one.rows for one in Ledger(shop.start()).sizes("gold.g")] == [5, 4]
    assert shop.differences() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pa.string(), ["it's", 'a"b\\', "50% / é=?#", " x ", "null", "x" * 70, None]),
        (pa.int32(), [-1, 0, 7, None]),
        (pa.int64(), [2**62 + 1, 2**62]),
        (pa.date32(), [date(1969, 12, 31), date(2025, 3, 1), None]),
        (pa.bool_(), [True, False, None]),
    ],
    ids=str,
)
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_each_value_of_each_type_is_recomputed_alone(shop, dtype, values):
    view = "@dq.materialized_view(name='gold.g', partition_cols='p')\n"
    shop.declare(f"{view}def g(): return 'SELECT `The key` AS p, sum(n) AS n FROM bronze.t GROUP BY 1'")
    shop.land_parquet(**{"The key": pa.array(values, dtype), "n": [1] * len(values)})
    shop.update()
    for at, value in enumerate(values):
        shop.land_parquet(**{"The key": pa.array([value], dtype), "n": [1]})
        assert counts(shop.update()["gold.g"]) == {"rows_in": 1, "written": 1, "deleted": 1}
        assert dict(shop.rows("gold.g", "p n")) == {one: 1 + (n <= at) for n, one in enumerate(values)}


APART = {
    "a window": "SELECT p, id, rank() OVER (PARTITION BY p ORDER BY n) AS n FROM silver.t",
    "nesting": "WITH x AS (SELECT * FROM silver.t) SELECT DISTINCT q AS p, n FROM (SELECT p AS q, n FROM x)",
    "a view": "SELECT p, max(n) AS n FROM v GROUP BY ALL HAVING count(*) > 0",
    "a join": "SELECT t.p, t.n + k AS n FROM silver.t t LEFT JOIN gold.k ON t.n > k",
    "an explosion": "SELECT p, x AS n FROM silver.t LATERAL VIEW explode(array(n, id)) e AS x",
}
TOGETHER = {
    "a total": "SELECT p, n / sum(n) OVER () AS n FROM silver.t",
    "another window": "SELECT p, n FROM silver.t QUALIFY row_number() OVER (PARTITION BY n % 2 ORDER BY n DESC) = 1",
    "a limit": "SELECT p, n FROM (SELECT * FROM silver.t ORDER BY n DESC LIMIT 2)",
    "a rollup": "SELECT p, sum(n) AS n FROM silver.t GROUP BY ROLLUP (p)",
    "a subquery": "SELECT p, n FROM silver.t WHERE n > (SELECT avg(n) FROM v)",
    "a WITH read twice": "WITH x AS (SELECT * FROM silver.t) SELECT a.p, b.n FROM x a JOIN x b ON a.id = b.id - 1",
    "padding": "SELECT t.p, k AS n FROM gold.k LEFT JOIN silver.t t ON t.n > 5 * k",
    "an expression": "SELECT upper(p) AS p, n FROM silver.t",
    "a union": "SELECT p, n FROM silver.t UNION ALL SELECT 'a', k FROM gold.k",
    "the clock": "SELECT p, n FROM silver.t WHERE current_date() > DATE '2020-01-01'",
}
OTHERS = """
@dq.temporary_view(name="v")
def v(): return "SELECT * FROM silver.t"
@dq.materialized_view(name="gold.k")
def k(): return "SELECT 1 AS k"
"""


@pytest.mark.slow
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_a_query_is_recomputed_in_parts_only_if_those_cannot_meet(shop, tmp_path):
    cases = {f"gold.g{at}": case for at, case in enumerate(APART | TOGETHER)}
    views = "".join(
        f"@dq.materialized_view(name={name!r}, partition_cols='p')\ndef g(): return {(APART | TOGETHER)[case]!r}\n"
        for name, case in cases.items()
    )
    shop.silver(schema=SCHEMA, keys="id", apply_as_deletes="n = 0", more=OTHERS + views)
    shop.land("id,p,n / 1,a,1 / 2,b,2 / 3,c,3")
    shop.update()
    shop.land("id,p,n / 4,a,9")
    outcomes, twin = shop.update(), shop.copy(tmp_path / "twin")
    twin.update(*cases, full_refresh=True)
    for name, case in cases.items():
        [note] = outcomes[name].notes
        assert note.startswith('Partitions of "p" recomputed: 1;' if case in APART else "All its partitions are"), case
        assert result(shop, name) == result(twin, name), case


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "held"), [("'n'", ["b"]), ("'n', 'p'", [])])
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_a_unique_rule_sees_all_that_it_must(shop, columns, held):
    declare(shop, "SELECT p, n FROM silver.t", f"expect_or_quarantine('once', dq.unique({columns}))")
    shop.land("id,p,n / 1,a,1")
    shop.update()
    shop.land("id,p,n / 2,b,1")
    assert ("unique rule" in shop.update()["gold.g"].notes[0]) == bool(held)
    assert shop.rows("quarantine.gold_g", "p") == held


@pytest.mark.slow
def test_a_change_of_another_input_or_of_the_definition_recomputes_all(shop):
    query = "SELECT p, n * k AS n FROM silver.t CROSS JOIN gold.k"
    declare(shop, query, more=OTHERS)
    shop.land("id,p,n / 1,a,1 / 2,b,2")
    shop.update()
    shop.land("id,p,n / 3,a,3")
    declare(shop, query, more=OTHERS.replace("1 AS k", "10 AS k"))
    shop.update()
    assert shop.rows("gold.g", "n") == [10, 20, 30]
    declare(shop, query, "expect_or_drop('small', 'n <> 20')", more=OTHERS.replace("1 AS k", "10 AS k"))
    shop.update()
    assert shop.rows("gold.g", "n") == [10, 30]


@pytest.mark.slow
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_what_another_writer_did_to_the_input_or_the_view_is_seen(shop):
    declare(shop)
    shop.land("id,p,n / 1,a,1 / 2,b,2")
    shop.update()
    added = pa.table({"id": [9], "p": ["b"], "n": [5]})
    write_deltalake(shop.delta("silver.t"), added, mode="append", schema_mode="merge")
    assert counts(shop.update()["gold.g"])["written"] == 1
    stray = pa.table({"p": ["z"], "n": [1], "c": [1]})
    write_deltalake(shop.delta("gold.g"), stray, mode="append")
    shop.land("id,p,n / 3,a,1")
    shop.update()
    assert shop.rows("gold.g", "p n") == [("a", 2), ("b", 7)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [
        "CAST(-0.01 * (count(*) - 1) AS DECIMAL(38,2))",
        "(1.5D - count(*)) * 0D",
        "IF(count(*) = 1, array(1, NULL), array(1))",
    ],
)
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_values_that_duckdb_hashes_alike_are_told_apart(shop, tmp_path, value):
    above = f"@dq.materialized_view(name='gold.m')\ndef m(): return 'SELECT p, {value} AS v FROM silver.t GROUP BY p'"
    declare(shop, "SELECT * FROM gold.m", more=above)
    shop.land("id,p,n / 1,a,1 / 2,b,2")
    shop.update()
    shop.land("id,p,n / 3,a,1")
    assert shop.update()["gold.g"].counts.written == 1
    assert result(shop) == as_refreshed(shop, tmp_path / "twin")


@pytest.mark.slow
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_chance_in_any_view_that_it_reads_recomputes_all(shop):
    declare(
        shop, "SELECT p, k FROM silver.t CROSS JOIN u", more="@dq.view(name='u')\ndef u(): return 'SELECT rand() k'"
    )
    for lines in ("id,p,n / 1,a,1 / 2,b,2", "id,p,n / 3,a,1"):
        shop.land(lines)
        shop.update()
    assert len(set(shop.rows("gold.g", "k"))) == 1


@pytest.mark.slow
def test_a_crash_before_it_remembers_costs_only_a_whole_refresh(shop, monkeypatch):
    declare(shop)
    shop.land("id,p,n / 1,a,1 / 2,b,2")
    shop.update()
    shop.land("id,p,n / 3,c,3")
    with monkeypatch.context() as patch:
        patch.setattr(Partitions, "remember", lambda *_: None)
        shop.update()
    # The input is again as it was remembered, but for one row.
    shop.land("id,p,n / 3,c,0 / 4,a,1")
    shop.update()
    assert shop.rows("gold.g", "p n") == [("a", 2), ("b", 2)]


@pytest.mark.slow
def test_the_gate_goes_by_the_whole_view(shop):
    declare(shop, SUMS, "expect_or_quarantine('small', 'n < 9')", "quarantine(max_rate=0.3)")
    shop.land("id,p,n / 1,a,1 / 2,b,2 / 3,c,3 / 4,d,4")
    shop.update()
    shop.land("id,p,n / 5,a,9")
    shop.update()
    assert not shop.gate("gold.g").is_closed
    shop.land("id,p,n / 6,b,9")
    shop.update()
    assert "2 of its 4 rows" in shop.gate("gold.g").causes[0].message


@pytest.mark.slow
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_an_erasure_takes_the_values_that_it_remembers(shop):
    declare(shop, "SELECT p, n FROM silver.t WHERE n > 1")
    shop.land("id,p,n / 1,zanzibar,1 / 2,b,2")
    shop.update()
    assert "_dq/partitions/gold.g.json" in files_with(shop.lake, "zanzibar")
    forget(*shop.on(), "id = 1", "asked", lambda _: [])
    assert files_with(shop.lake / "_dq", "zanzibar") == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("DQ_PARTITION_SEEDS", 1))))
@pytest.mark.duckdb_only("a cluster recomputes every partition")
def test_random_histories_equal_a_full_refresh(shop, tmp_path, seed):
    chance = random.Random(seed)
    rules = ("expect_or_quarantine('a', 'n % 3 > 0')", "expect_or_drop('b', 'n % 4 > 0')", "quarantine(max_rate=0.01)")
    declare(shop, SUMS, *rules)
    for step in range(6):
        rows = (
            f"{chance.randrange(12)},{chance.choice(['a', 'b', 'c', 'd', 'e', ''])},{chance.randrange(6)}" for _ in "ab"
        )
        shop.land(" / ".join(["id,p,n", f"{100 + step},{'abcdef'[step]},1", *rows]))
        shop.update()
        assert result(shop) == as_refreshed(shop, tmp_path / "twin")
        if step % 2:
            maintain(shop.start())
    assert any(shop.rows("system.ledger", "carried")) and shop.differences() == []
