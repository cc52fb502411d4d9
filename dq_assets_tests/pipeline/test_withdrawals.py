"""A row that is deleted, replaced or recalled leaves every table downstream, and what it had replaced comes back."""

import shutil

import pytest

from dq_assets.audit.trace import trace
from dq_assets.erasure.forget import forget
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.quarantine.correct import correct
from dq_assets_tests.projects import PRELUDE, counts, files_with

KEYED = {"schema": "id INT, seq INT, n INT", "keys": "id", "sequence_by": "seq"}
POSITIVE = "expect_or_quarantine('positive', 'n > 0')"
READER = """
@dq.table(name="silver.u")
def u(): return "SELECT id, n FROM silver.t WHERE n < 100"
@dq.materialized_view(name="gold.total")
def total(): return "SELECT sum(n) AS n FROM silver.u"
"""
NAMES = PRELUDE + 'dq.ingest("bronze.names", "names", on_changed_file="replace")\n'


def send(shop, lines, header="id,seq,n"):
    shop.land(f"{header} / {lines}")
    return shop.update()


def recall(shop, name, undo=False):
    recall_deliveries(shop.start(), name, "the wrong file", undo)
    return shop.update()


def rows(shop, columns="id n", name="silver.t"):
    """No table has been built again, nothing is left to do, and the audit balances."""
    kinds = {kind for table, kind in shop.rows("system.ledger", "table_name kind") if table.startswith("silver")}
    assert ("refresh" not in kinds, shop.differences()) == (True, [])
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}
    return shop.rows(name, columns)


@pytest.mark.slow
def test_a_replaced_file_reaches_gold_and_a_view_of_bronze(shop):
    view = '@dq.materialized_view(name="gold.raw")\ndef raw(): return "SELECT count(*) AS n FROM bronze.t"\n'
    check = 'dq.check("no_30", on="bronze.t", query="SELECT * FROM bronze.t WHERE n = 30", blocking=False)'
    shop.silver(schema="id INT, n INT", more=READER + view + check, ingest={"on_changed_file": "replace"})
    shop.write("landing/a.csv", "id,n\n1,10\n2,20\n3,30\n")
    shop.update()
    shop.write("landing/a.csv", "id,n\n1,10\n2,25\n")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 1, "written": 1, "deleted": 2}
    assert (rows(shop, "n", "gold.total"), shop.rows("gold.raw", "n")) == ([35], [2])
    assert shop.dq("run", "--json").tables["bronze.t"]["checks"][0]["passed"]
    recall(shop, "a.csv")
    assert rows(shop, "n", "gold.total") == [60]


def test_a_table_without_keys_follows_updates_deletes_and_its_filter(shop):
    shop.silver(**KEYED, apply_as_deletes="n = 0", more=READER)
    send(shop, "1,1,10 / 2,1,20 / 3,1,300 / 4,1,40")
    send(shop, "1,2,11 / 2,2,200 / 3,2,30 / 4,2,0")
    assert rows(shop, name="silver.u") == [(1, 11), (3, 30)]


@pytest.mark.slow
def test_what_a_recalled_row_had_replaced_deleted_or_beaten_comes_back(shop):
    shop.silver(POSITIVE, **KEYED, apply_as_deletes="n = 0", more=READER)
    send(shop, "1,1,10 / 2,1,20 / 3,1,-30")
    shop.repair("true", "n = -n")
    shop.replay()
    send(shop, "1,5,15 / 2,5,0 / 3,5,35 / 4,5,45 / 5,5,-1")
    send(shop, "1,3,13")
    before = rows(shop, name="silver.u")
    recall(shop, "002.csv")
    assert rows(shop, name="silver.u") == [(1, 13), (2, 20), (3, 30)]
    assert shop.held("id _status") == [(3, "replayed"), (5, "recalled")]
    [journey] = trace(*shop.on("bronze.t"), "n = 20", 5).rows
    assert {step.status for step in journey.steps} == {"written"}
    [journey] = trace(*shop.on("bronze.t"), "id = 4", 5).rows
    assert [step.status for step in journey.steps] == ["recalled", "retracted", "retracted"]
    assert [entry["reason"] for entry in journey.steps[0].history] == ["the wrong file"]

    recall(shop, "002.csv", undo=True)
    assert rows(shop, name="silver.u") == before == [(1, 15), (3, 35), (4, 45)]
    assert shop.held("id _status") == [(3, "replayed"), (5, "open")]
    recall(shop, "002.csv")
    shop.update(full_refresh=True)
    assert shop.rows("silver.u", "id n") == [(1, 13), (2, 20), (3, 30)]


@pytest.mark.slow
def test_a_decision_downstream_waits_for_its_row_to_come_back(shop):
    reader = READER.replace("def u", f"@dq.{POSITIVE}\ndef u")
    shop.silver(**KEYED, more=reader)
    send(shop, "1,1,-10 / 2,1,-20")
    shop.repair("id = 1", "n = 10", table="silver.u")
    shop.discard("id = 2", "silver.u")
    shop.replay("silver.u")
    recall(shop, "001.csv")
    assert rows(shop, name="silver.u") == []
    recall(shop, "001.csv", undo=True)
    assert rows(shop, name="silver.u") == [(1, 10)]
    assert shop.rows("quarantine.silver_u", "id _status") == [(1, "replayed"), (2, "discarded")]


@pytest.mark.parametrize("action", ["quarantine", "drop"])
@pytest.mark.slow
def test_a_repeat_gets_the_unique_value_while_the_first_is_recalled(shop, action):
    shop.silver(f"expect_or_{action}('once', dq.unique('id'))", schema="id INT, seq INT, n INT")
    send(shop, "1,1,10")
    send(shop, "1,1,11 / 2,1,20")
    recall(shop, "001.csv")
    assert rows(shop) == [(1, 11), (2, 20)]
    recall(shop, "001.csv", undo=True)
    assert rows(shop) == [(1, 10), (2, 20)]


@pytest.mark.slow
def test_a_row_keeps_its_unique_value_downstream_through_a_recall_and_a_correction(shop):
    shop.silver(
        schema="id INT, seq INT, n INT",
        more=READER.replace("def u", "@dq.expect_or_quarantine('once', dq.unique('id'))\ndef u"),
    )
    send(shop, "1,1,10")
    send(shop, "1,1,11 / 2,1,20")
    recall(shop, "001.csv")
    assert counts(recall(shop, "001.csv", undo=True)["silver.u"])["reread"] == 1
    correct(*shop.on(), "n = 10", ["n = 12"], "a typing error")
    shop.update()
    assert rows(shop, name="silver.u") == [(1, 12), (2, 20)]


@pytest.mark.slow
def test_a_row_that_comes_back_to_its_key_has_its_unique_value_again(shop):
    shop.silver("expect_or_quarantine('once', dq.unique('n'))", **KEYED)
    for line in ("1,1,10", "1,2,20", "2,1,10"):
        send(shop, line)
    recall(shop, "002.csv")
    assert (rows(shop), shop.held("id _status")) == ([(1, 10)], [(2, "open")])


@pytest.mark.slow
def test_other_partners_do_not_undo_a_correction_in_silence(shop):
    shop.declare("@dq.table(name='silver.t')\ndef t(): return 'FROM bronze.t JOIN bronze.names USING (id)'", NAMES)
    shop.write("names/all.csv", "id,name\n1,Ann\n")
    send(shop, "1,1,10")
    correct(*shop.on(), "true", ["n = 11"], "a typing error")
    shop.write("names/all.csv", "id,name\n1,Bo\n1,Cy\n")
    assert "would undo the repair" in str(shop.run()["silver.t"].error)
    assert shop.rows("silver.t", "n") == ["11"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("EXISTS (SELECT 1 FROM bronze.names x WHERE x.id = t.id)", ["2"]),
        ("id NOT IN (SELECT id FROM bronze.names)", ["1", "3"]),
    ],
)
@pytest.mark.slow
def test_a_filter_by_a_subquery_follows_the_other_table_also_after_an_edit_of_the_columns(shop, condition, expected):
    for columns, name in (("id", 1), ("id, n", 2)):
        query = f"SELECT {columns} FROM bronze.t t WHERE {condition}"
        shop.declare(f"@dq.table(name='silver.t')\ndef t(): return {query!r}", NAMES)
        shop.write("names/all.csv", f"id,name\n{name},Ann\n")
        shop.write("landing/a.csv", "id,n\n1,10\n2,20\n3,31\n")
        shop.update()
    assert rows(shop, "id") == expected


@pytest.mark.slow
def test_a_row_that_a_recalled_value_had_stopped_or_beaten_is_tried_again(shop):
    query = "SELECT name, n FROM bronze.t LEFT JOIN bronze.names USING (id)"
    rule = "@dq.expect_or_drop('real', \"name <> 'test'\")"
    shop.declare(f"@dq.table(name='silver.t', keys='name')\n{rule}\ndef t(): return {query!r}", NAMES)
    for names in ("1,Ann\n2,Bo\n3,Cy", "1,Bo\n2,Bo\n3,test"):
        shop.write("names/all.csv", f"id,name\n{names}\n")
        shop.update("bronze.names")
    send(shop, "1,1,10 / 2,1,20 / 3,1,31")
    recall(shop, "all.csv")
    assert rows(shop, "name") == ["Ann", "Bo", "Cy"]


@pytest.mark.slow
def test_the_siblings_of_a_row_that_comes_back_are_not_repeated(shop):
    query = "SELECT explode(split(ids, '-')) AS id, seq, n FROM bronze.t"
    shop.silver(**KEYED, query=query)
    send(shop, "1-2,1,10 / 2-3,2,20", header="ids,seq,n")
    send(shop, "1-4,3,30", header="ids,seq,n")
    recall(shop, "002.csv")
    assert rows(shop) == [(1, 10), (2, 20), (3, 20)]


@pytest.mark.slow
def test_a_row_of_a_backfill_comes_back_too(shop):
    backfill = """
    @dq.append_flow(target="silver.t", once=True)
    def old(): return "SELECT * FROM VALUES (1, 0, 1), (2, 0, 2) t(id, seq, n)"
    """
    shop.silver(**KEYED, more=backfill)
    send(shop, "1,1,10")
    recall(shop, "001.csv")
    assert rows(shop) == [(1, 1), (2, 2)]


@pytest.mark.slow
def test_a_table_stops_while_it_has_recalled_rows_from_a_flow_that_was_removed(shop):
    second = '@dq.append_flow(target="silver.t")\ndef more(): return "SELECT * FROM bronze.names"'
    table = "@dq.table(name='silver.t')\ndef t(): return 'SELECT * FROM bronze.t'\n"
    shop.declare(table + second, NAMES)
    shop.land("id,name / 2,Bo", "names")
    send(shop, "1,1,10")
    shop.declare(table, NAMES)
    shop.update()
    recall_deliveries(shop.start(), "names/001.csv", "the wrong file", False)
    assert 'recalled rows of bronze.names from its flow "more"' in str(shop.run()["silver.t"].error)
    recall(shop, "names/001.csv", undo=True)
    assert rows(shop, "id") == ["1", "2"]


JOINS = {
    "sql": 'def t(): return "SELECT t.id, name FROM bronze.t t JOIN bronze.names USING (id)"',
    "filter": 'def t(): return "SELECT * FROM (SELECT id, name FROM bronze.t LEFT JOIN bronze.names USING (id)) j '
    'WHERE j.name IS NOT NULL"',
    "pandas": 'def t(rows, names): return rows.merge(names, on="id")[["_row_id", "id", "name"]]',
}


@pytest.mark.parametrize("body", JOINS)
@pytest.mark.slow
def test_a_row_is_written_when_its_partner_comes_and_goes_when_that_is_recalled(shop, body):
    inputs = ', inputs={"rows": "bronze.t", "names": "bronze.names"}, engine="duckdb"' if body == "pandas" else ""
    shop.declare(
        f"@dq.table(name='silver.t'{inputs})\n@dq.expect_or_drop('real', \"name <> 'test'\")\n{JOINS[body]}", NAMES
    )
    shop.land("id,name / 1,Ann / 3,test", "names")
    send(shop, "1,1,10 / 2,1,20 / 3,1,30")
    shop.land("id,name / 2,Bo", "names")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 1, "written": 1, "reread": 1}
    assert rows(shop, "id name") == [("1", "Ann"), ("2", "Bo")]
    recall(shop, "names/001.csv")
    assert rows(shop, "id name") == [("2", "Bo")]
    shop.write("names/003.csv", "id,name\n3,Cy\n")
    shop.update()
    assert rows(shop, "id name") == [("3", "Cy")]


@pytest.mark.slow
def test_a_value_that_was_looked_up_stays_unless_its_delivery_is_recalled(shop):
    shop.declare(f"@dq.table(name='silver.t')\n{JOINS['sql'].replace('JOIN', 'LEFT JOIN')}", NAMES)
    shop.write("names/all.csv", "id,name\n1,Ann\n2,Bo\n")
    send(shop, "1,1,10")
    shop.write("names/all.csv", "id,name\n1,Wrong\n2,Wrong too\n")
    send(shop, "2,1,20")
    assert rows(shop, "name") == ["Ann", "Wrong too"]
    recall(shop, "all.csv")
    assert rows(shop, "name") == ["Ann", "Bo"]


@pytest.mark.slow
def test_a_join_with_edited_or_timed_conditions_follows_a_recall_or_stops(shop):
    def join(where):
        query = f"SELECT t.id, name FROM STREAM(bronze.t) t JOIN bronze.names USING (id) WHERE {where}"
        shop.declare(f"@dq.table(name='silver.t')\ndef t(): return {query!r}", NAMES)

    join("n > 0")
    shop.write("names/all.csv", "id,name\n1,Ann\n")
    shop.update()
    shop.write("names/all.csv", "id,name\n1,Wrong\n2,Wrong too\n")
    send(shop, "1,1,10")
    send(shop, "2,1,20")
    join("n > 0 AND year(current_date()) > 2000")
    recall_deliveries(shop.start(), "all.csv", "the wrong file", False)
    stopped = shop.run()["silver.t"]
    assert (stopped.status, stopped.error.code) == ("failed", "needs_full_refresh")
    # The row in doubt goes with its own delivery, and the other has only a value to renew.
    recall(shop, "002.csv")
    assert rows(shop, "name") == ["Ann"]
    # A row that was written under the edit is not taken out once the edit is undone.
    join("n < 0")
    send(shop, "1,2,-5")
    join("n > 0")
    shop.land("id,name / 9,Zoe", "names")
    assert "no longer agree" in shop.update()["silver.t"].notes[0]
    assert shop.rows("silver.t", "name") == ["Ann", "Ann"]


@pytest.mark.parametrize("action", ["quarantine", "drop"])
@pytest.mark.slow
def test_a_row_is_stopped_while_its_parent_is_recalled(shop, action):
    rule = f"@dq.expect_or_{action}('named', dq.references('id', 'bronze.names.id'))"
    shop.declare(f"@dq.table(name='silver.t')\n{rule}\ndef t(): return 'SELECT * FROM bronze.t'", NAMES)
    shop.land("id,name / 1,Ann", "names")
    shop.land("id,name / 2,Bo", "names")
    send(shop, "1,1,10 / 2,1,20")
    recall(shop, "names/002.csv")
    assert rows(shop, "id") == ["1"]
    recall(shop, "names/002.csv", undo=True)
    assert rows(shop, "id") == ["1", "2"]


def test_a_corrected_resend_closes_the_held_row_and_its_recall_opens_it_again(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.1)", **KEYED)
    send(shop, "1,1,-10 / 2,1,-20 / 3,5,-30 / 4,1,40")
    send(shop, "1,1,10 / 2,2,20 / 3,4,30")
    assert shop.held("id _status") == [(1, "superseded"), (2, "superseded"), (3, "open")]
    send(shop, "3,5,31")
    assert not shop.gate().is_closed
    assert shop.audit_log("action") == [("supersede",)] * 3
    recall(shop, "003.csv")
    assert (rows(shop), shop.gate().is_closed) == ([(1, 10), (2, 20), (3, 30), (4, 40)], True)
    shop.update(full_refresh=True)
    assert shop.held("id _status") == [(1, "superseded"), (2, "superseded"), (3, "open")]


def test_forgetting_a_row_brings_back_the_one_that_it_had_replaced(shop):
    shop.silver(keys="id", sequence_by="seq", sensitive="mail", more=READER)
    send(shop, "1,1,10,ann@example.org", header="id,seq,n,mail")
    send(shop, "1,2,11,stray@example.org", header="id,seq,n,mail")
    forget(*shop.on("bronze.t"), "seq = 2", "not hers", lambda secrets: [])
    assert (shop.rows("silver.u", "id n"), shop.differences()) == ([("1", "10")], [])
    assert files_with(shop.lake, "stray@example.org") == []


@pytest.mark.slow
def test_a_reader_finds_what_went_although_the_row_log_has_lost_it(shop):
    shop.silver(**KEYED, more=READER)
    send(shop, "1,1,10 / 2,1,20")
    shop.land("id,seq,n / 1,2,11")
    shop.update("bronze.t", "silver.t")
    shutil.rmtree(shop.lake / "system" / "row_log")
    shop.update("silver.u")
    assert shop.rows("silver.u", "id n") == [(1, 11), (2, 20)]
