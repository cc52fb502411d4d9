"""Constraints against our own updates and against plain delta-rs."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.errors import ProjectError
from dq_assets_tests.projects import counts, failures, fates

SCHEMA = "claim_id STRING NOT NULL, paid_amount DOUBLE, status STRING"
SANE = "constraint('paid_sane', 'paid_amount >= 0')"
HEADER = "claim_id,paid_amount,status"


def claims(shop, *rules, **options):
    shop.silver(*rules, **{"schema": SCHEMA, **options})
    shop.land(f"{HEADER} / C1,100,paid / C2,50,open")
    return shop.update()["silver.t"]


def claim(claim_id="C3", paid_amount=1.0, **more):
    columns = {"claim_id": pa.array([claim_id], pa.string()), "paid_amount": pa.array([paid_amount], pa.float64())}
    return pa.table({**columns, "status": ["new"], **{name: [value] for name, value in more.items()}})


def append(shop, rows):
    stored = pa.schema(shop.delta("silver.t").schema().to_arrow())
    for field in stored:
        rows = rows if field.name in rows.column_names else rows.append_column(field.name, pa.nulls(1, field.type))
    write_deltalake(shop.delta("silver.t"), rows, mode="append")


def merge(shop, rows):
    merger = shop.delta("silver.t").merge(rows, "s.claim_id = t.claim_id", "s", "t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def required(shop):
    return [field.name for field in shop.delta("silver.t").schema().fields if not field.nullable]


def test_plain_delta_rs_cannot_write_a_violating_row(shop):
    assert claims(shop, SANE).notes == []
    for write in (append, merge):
        for rows in (claim(paid_amount=-50), claim("C1", -50), claim(paid_amount=None), claim(None)):
            with pytest.raises(DeltaError, match="failed validation"):
                write(shop, rows)
    with pytest.raises(Exception, match="number of fields does not match"):
        append(shop, claim(currency="EUR"))
    assert shop.rows("silver.t", "claim_id paid_amount") == [("C1", 100), ("C2", 50)]
    merge(shop, claim(currency="EUR"))
    assert "currency" not in shop.rows("silver.t")[0]


@pytest.mark.parametrize("keys", [None, "claim_id"])
def test_our_own_update_holds_them_and_keeps_the_constraints(shop, keys):
    claims(shop, SANE, keys=keys, on_new_columns="add")
    shop.land(f"{HEADER},currency / C1,-50,paid,EUR / ,5,open,EUR / C2,60,paid,USD")
    assert failures(shop.update()["silver.t"]) == {"paid_sane": 1, "claim_id_not_null": 1}
    assert shop.held("claim_id _failed_rules") == [(None, ["claim_id_not_null"]), ("C1", ["paid_sane"])]
    assert shop.rows("silver.t", "claim_id paid_amount currency")[-1] == ("C2", 60, "USD")
    assert required(shop) == ["claim_id"]
    shop.update(full_refresh=True)
    assert required(shop) == ["claim_id"]
    with pytest.raises(DeltaError, match="paid_sane"):
        append(shop, claim(paid_amount=-1))


@pytest.mark.slow
def test_not_null_outlasts_another_writers_schema_merge_and_needs_no_newer_protocol(shop):
    claims(shop)
    write_deltalake(shop.delta("silver.t"), claim(), mode="append", schema_mode="merge")
    with pytest.raises(DeltaError, match="failed validation"):
        write_deltalake(shop.delta("silver.t"), claim(None), mode="append", schema_mode="merge")
    assert (shop.update()["silver.t"].notes, shop.delta("silver.t").protocol().min_writer_version) == ([], 2)
    silver = shop.update(full_refresh=True)["silver.t"]
    assert silver.counts.deleted == 2 and "Rows from another writer, which are in no source: 1." in silver.notes[0]


@pytest.mark.slow
def test_a_merge_does_not_lose_a_new_column_in_silence(shop):
    claims(shop, SANE, keys="claim_id")
    shop.land(f"{HEADER},currency / C2,60,paid,USD")
    assert shop.update()["silver.t"].verdict.new_columns == ["currency"]


def test_a_new_constraint_holds_rows_at_once_and_binds_others_only_when_applied(shop):
    claims(shop)
    shop.silver(SANE, schema=SCHEMA)
    shop.land(f"{HEADER} / C3,-1,open")
    silver = shop.update()["silver.t"]
    assert (counts(silver), shop.delta("silver.t").protocol().min_writer_version) == (
        {"rows_in": 1, "quarantined": 1},
        2,
    )
    assert silver.notes == ["Other writers are not yet bound by paid_sane: dq constraints apply silver.t"]


@pytest.mark.slow
@pytest.mark.parametrize("now", [[], ["constraint('paid_sane', 'paid_amount >= -100')"]])
def test_what_the_delta_table_still_has_sinks_no_batch(shop, now):
    claims(shop, SANE)
    shop.silver(*now, schema=SCHEMA)
    shop.land(f"{HEADER} / C3,-1,open / C4,1,open")
    silver = shop.update()["silver.t"]
    assert (counts(silver)["written"], failures(silver)) == (1, {"paid_sane": 1})
    assert f"dq constraints {'apply' if now else 'drop'} silver.t" in silver.notes[0]
    assert fates(shop.replay()) == {"still_open": 1}
    assert (
        shop.dq("constraints", *(["apply"] if now else ["drop", "silver.t", "PAID_SANE", "--reason", "x"])).status == 0
    )
    assert fates(shop.replay()) == {"replayed": 1}


@pytest.mark.slow
def test_a_constraint_that_someone_else_added_holds_rows_under_its_name(shop):
    claims(shop)
    theirs = {"Known": "regexp_like(status, '^(paid|open)$')", "ours_only": "_row_id IS NOT NULL"}
    shop.delta("silver.t").alter.add_constraint(theirs)
    shop.land(f"{HEADER} / C3,1,lost / C4,1,open")
    assert failures(shop.update()["silver.t"]) == {"known": 1}
    assert shop.rows("silver.t", "claim_id") == ["C1", "C2", "C4"]
    shop.silver(query="SELECT claim_id FROM bronze.t")
    error = shop.run(full_refresh=True)["silver.t"].error
    assert isinstance(error, ProjectError) and "dq constraints drop silver.t known" in str(error)


@pytest.mark.slow
def test_a_row_on_which_the_stored_text_raises_is_held_until_that_is_mended(shop):
    rule = "constraint('sum', 'x + y >= 0')"
    shop.silver(rule, schema="x INT, y INT")
    shop.land("x,y / 2147483647,1")
    shop.update()
    shop.silver(rule, schema="x BIGINT, y INT")
    shop.land("x,y / 1,1 / 99999999999,1 / 2,2")
    silver = shop.update()["silver.t"]
    assert failures(silver) == {"sum": 1} and "dq constraints apply" in silver.notes[0]
    shop.dq("constraints", "apply")
    assert fates(shop.replay()) == {"replayed": 1}


@pytest.mark.slow
def test_the_first_and_the_last_year_sink_no_batch(shop):
    shop.silver("""constraint("recent", "t > '2000-01-01'")""", schema="t TIMESTAMP")
    for day in (1, 2):
        shop.land(f"t / 9999-12-31 / 0001-01-02 / 2020-01-0{day}")
        assert failures(shop.update()["silver.t"]) == {"recent": 1}


@pytest.mark.slow
def test_not_null_follows_the_schema_when_that_is_eased(shop):
    claims(shop)
    shop.land(f"{HEADER} / ,1,open")
    shop.update()
    shop.silver(schema=SCHEMA.replace(" NOT NULL", ""))
    assert (fates(shop.replay()), required(shop)) == ({"replayed": 1}, [])
    assert shop.audit_log("action before")[0] == ("constraint_drop", {"claim_id_not_null": "`claim_id` IS NOT NULL"})


@pytest.mark.slow
def test_a_column_whose_nulls_are_only_warned_of_is_not_bound(shop):
    claims(shop, on_schema_violation="warn")
    assert required(shop) == []


@pytest.mark.slow
def test_a_materialized_view_is_bound_too(shop):
    shop.declare(f"""
        @dq.materialized_view(name="silver.t", schema={SCHEMA!r})
        @dq.{SANE}
        def t(): return "SELECT * FROM bronze.t"
    """)
    shop.land(f"{HEADER} / C1,1,paid / C2,-1,open")
    assert failures(shop.update()["silver.t"]) == {"paid_sane": 1}
    with pytest.raises(DeltaError, match="paid_sane"):
        append(shop, claim(paid_amount=-1))
    assert required(shop) == ["claim_id"]


@pytest.mark.slow
def test_a_row_from_another_writer_is_replaced_by_key_and_not_repeated(shop):
    claims(shop, SANE, keys="claim_id")
    append(shop, claim("C3", 1))
    shop.land(f"{HEADER} / C3,2,paid")
    shop.update()
    assert (shop.rows("silver.t", "claim_id paid_amount")[2:], shop.differences()) == ([("C3", 2)], [])


@pytest.mark.parametrize(
    ("condition", "why"),
    [
        ("status > 1", "`status` (text) with 1 (integer)"),
        ("soundex(status) = 'x'", "uses soundex"),
        ("paid > 0", '"paid"'),
    ],
)
def test_what_cannot_be_a_constraint_is_refused_before_anything_is_written(shop, condition, why):
    shop.silver(f"constraint('c', {condition!r})", schema=SCHEMA)
    shop.land(f"{HEADER} / C1,1,paid")
    error = str(shop.run()["silver.t"].error)
    assert error.startswith('pipelines/p.py:4: rule "c" on silver.t') and why in error
    assert not (shop.lake / "silver").exists()
