import pyarrow.parquet as pq
import pytest

from dq_assets.errors import ProjectError
from dq_assets.pipeline import streaming
from dq_assets_tests.projects import files_with

GOLD = """
@dq.materialized_view(name="gold.g")
@dq.expect("short", "length(who) < 5")
def g(): return "SELECT upper(contact) AS who, count(contact) AS n FROM silver.t GROUP BY 1"
dq.check("anyone", on="silver.t", query="SELECT concat('to ', contact) AS greeting FROM silver.t")
"""


def outside_data_files(shop, *values):
    found = [
        f"{top.name}/{file}" for top in (shop.lake, shop.root / "dagster_home") for file in files_with(top, *values)
    ]
    data = tuple(f"lake/{schema}/" for schema in ("bronze", "silver", "gold", "quarantine", "_dq/deleted"))
    return [file for file in found if not (file.startswith(data) and "_delta_log" not in file)]


@pytest.mark.slow
def test_the_values_are_in_the_tables_and_nowhere_else(shop, instance):
    shop.silver(
        'expect_or_quarantine("positive", "n > 0")',
        query="SELECT trim(email) AS contact, born, n FROM bronze.t",
        schema="contact STRING, born DATE, n INT",
        keys="contact",
        sensitive=["contact", "born"],
        more=GOLD,
    )
    shop.land("email,born,n / ann@hush.org,1970-01-02,1 / ben@hush.org,hush day,-1 / cy@hush.org,1,2,3")
    said = [shop.dq("run")]
    shop.land("email,born,n / ann@hush.org,1970-01-02,2")
    shop.update()
    mend = "--where", "contact = 'ben@hush.org'", "--set", "born = '1970-01-02'", "--reason", "asked"
    for command in (
        ("quarantine", "list"),
        ("quarantine", "repair", "silver.t", *mend[:3], "born = 'hush again'", *mend[4:]),
        ("quarantine", "repair", "silver.t", *mend),
        ("quarantine", "show", "silver.t", "--json"),
        ("quarantine", "show", "bronze.t"),
        ("replay", "silver.t", *mend[:2]),
        ("trace", "silver.t", "--where", "n <> 0"),
    ):
        said.append(shop.dq(*command))
    assert [result for result in said if result.status or "hush" in (result.out + result.err).lower()] == []
    assert outside_data_files(shop, "hush", "1970-01-02") == []
    assert shop.rows("gold.g", "who") == ["ANN@HUSH.ORG"]
    assert "ben@hush.org" in shop.dq("quarantine", "show", "silver.t", "--unmask").out
    # A cluster's files have statistics of every column, which stay out of the log.
    for file in shop.lake.glob(f"{'b' if 'engine' in shop.settings else '[bsgq]'}[rioua]*/*/*.parquet"):
        group = pq.ParquetFile(file.open("rb")).metadata.row_group(0)
        counted = {group.column(at).path_in_schema for at in range(group.num_columns) if group.column(at).is_stats_set}
        assert "n" in counted and not counted & {"email", "contact", "who", "born", "_raw", "_repairs"}


@pytest.mark.slow
def test_no_error_quotes_a_value(shop, instance, monkeypatch):
    shop.land("email / hush@example.com")
    body = "@dq.table(name='silver.t', inputs={'rows': 'bronze.t'}, sensitive='email', engine='duckdb')\n"
    for declare in (
        lambda: shop.silver('expect_or_fail("short", "length(email) < 5")', sensitive="email"),
        lambda: shop.silver(query="SELECT raise_error(email) AS n FROM bronze.t", ingest={"sensitive": "email"}),
        lambda: shop.declare(f"{body}def t(rows): return rows.astype({{'email': int}})"),
    ):
        declare()
        error = shop.run()["silver.t"].error
        assert error and "hush" not in str(error)

    def unforeseen(*_):
        raise ValueError(shop.rows("bronze.t", "email"))

    monkeypatch.setattr(streaming, "plan_flows", unforeseen)
    result = shop.dq("run", "--debug")
    assert result.status == 3 and "ValueError" in result.out + result.err and "hush" not in result.out + result.err
    assert outside_data_files(shop, "hush") == []


def test_no_reason_quotes_a_value_that_did_not_convert(shop):
    shop.land("email / hush@example.com")
    shop.silver(query="SELECT CAST(email AS INT) AS n FROM bronze.t", ingest={"sensitive": "email"})
    ran, shown = shop.dq("run"), shop.dq("quarantine", "show", "silver.t")
    assert "query_conversions" in shown.out and "hush" not in ran.out + ran.err + shown.out
    assert outside_data_files(shop, "hush") == []


def test_a_sensitive_column_cannot_partition_a_table_under_any_name(shop):
    query = "SELECT n, substr(email, 1, 3) AS start FROM bronze.t"
    shop.silver(query=query, partition_cols=["start"], ingest={"sensitive": ["email"]})
    with pytest.raises(ProjectError, match='"start", which is sensitive or made from a column that is'):
        shop.start()


def test_a_misspelt_name_is_refused_before_the_values_are_written(shop):
    shop.land("email,n / hush@example.com,1")
    shop.ingest(sensitive=["emial"])
    assert 'Did you mean "email"' in str(shop.run()["bronze.t"].error) and not files_with(shop.lake, "hush")
    shop.ingest(sensitive=["email", "passport"])
    assert shop.update()["bronze.t"].notes == ['sensitive= has "passport", but there is no such column so far.']
    shop.silver(query="SELECT n AS phone FROM bronze.t", sensitive=["phon"])
    assert 'Did you mean "phone"' in str(shop.run()["silver.t"].error)


def test_a_repair_may_test_a_sensitive_value_but_not_copy_it(shop):
    shop.silver('expect_or_quarantine("noted", "note IS NOT NULL")', sensitive="email")
    shop.land("email,note / ann@example.com,")
    shop.land("late,note / ann@example.com,here")
    shop.update()
    with pytest.raises(ProjectError, match='would put the sensitive "email" into "note"'):
        shop.repair("true", "note = upper(email)")
    with pytest.raises(ProjectError, match='would put the sensitive "late" into "note"'):
        shop.repair("true", "note = late")
    assert shop.repair("true", "note = CASE WHEN email LIKE '%.com' THEN 'abroad' END").changes[0]["after"] == "abroad"


@pytest.mark.parametrize(
    "reshaped", ["rows.pivot(columns='email', values='n')", "__import__('pandas').get_dummies(rows)"]
)
def test_a_sensitive_value_does_not_become_the_name_of_a_column(shop, reshaped):
    view = f"@dq.materialized_view(name='gold.g', inputs={{'rows': 'bronze.t'}})\ndef g(rows): return {reshaped}"
    shop.silver(ingest={"sensitive": "email"}, more=view)
    shop.land("email,n / ann@example.org,1")
    assert "named after a sensitive value" in str(shop.run()["gold.g"].error)
    assert [file for file in files_with(shop.lake, "ann@example.org") if not file.endswith(".parquet")] == []
