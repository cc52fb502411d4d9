"""`dq.unique` and `dq.references`."""

import random
import re
from datetime import UTC, datetime

import pytest

from dq_assets.errors import ProjectError
from dq_assets.quarantine.replay_triggers import replay_due
from dq_assets_tests.projects import Shop, counts, failures, fates

PARENTS = """
    dq.ingest("bronze.p", "parents")

    @dq.table(name="silver.p", schema="id INT, part STRING")
    def p(): return "SELECT * FROM bronze.p"
"""
KNOWN = "expect_or_quarantine('known', dq.references('parent', 'silver.p.id'))"
ONCE = "expect_or_quarantine('once', dq.unique('EMAIL'))"


def due(shop):
    return replay_due(*shop.on(), datetime.now(UTC))


def test_the_first_arrival_stays_against_the_batch_and_the_table(shop):
    shop.silver("expect_or_quarantine('once', dq.unique('a', 'b'))", "expect_or_drop('real', 'n > 0')")
    shop.land("n,a,b / 0,x,1 / 1,x,1 / 2,x,2 / 3,x,1 / 4,x, / 5,x,")
    shop.update()
    shop.land("n,a,b / 6,x,2 / 7,y,2 / 8,x,")
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.held("n")) == (["1", "2", "4", "5", "7", "8"], ["3", "6"])
    assert fates(shop.replay()) == {"still_open": 2}


@pytest.mark.parametrize(
    ("decorator", "written", "fate"),
    [("expect", 3, "written"), ("expect_or_drop", 1, "dropped"), ("expect_or_fail", 0, None)],
)
def test_both_take_any_action(shop, decorator, written, fate):
    shop.silver(*(rule.replace("expect_or_quarantine", decorator) for rule in (KNOWN, ONCE)), more=PARENTS)
    shop.land("id,part / 1,a", "parents")
    shop.land("email,parent / a,1 / a,1 / b,2")
    silver = shop.run()["silver.t"]
    assert (failures(silver), silver.counts.written) == ({"known": 1, "once": 1}, written)
    assert fate in counts(silver) if fate else silver.status == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "size"), [(1, 80), (2, 80), (3, 20)])
def test_with_keys_the_verdicts_are_those_of_one_row_at_a_time(shop, seed, size):
    chance, rows, stored, held = random.Random(seed), [], {}, []
    for n in range(80):
        key, version, values = chance.randrange(8), n + chance.randrange(-9, 9), chance.choices("abcdefg-", k=2)
        rows.append(f"{n},{key},{version},{','.join(values).replace('-', '')}")
        others = [theirs for other, (_, _, theirs) in stored.items() if other != key and theirs[0] != "-"]
        if version < stored.get(key, [-99])[0]:
            continue
        if values[0] != "-" and any(a == b != "-" for theirs in others for a, b in zip(values, theirs, strict=True)):
            held.append(n)
        else:
            stored[key] = version, n, values
    rules = (f"expect_or_quarantine('{name}', dq.unique('{name}'))" for name in "ab")
    schema = "n INT, id INT, version INT, a STRING, b STRING"
    shop.silver(*rules, schema=schema, keys="id", sequence_by="version", apply_as_deletes="a IS NULL")
    for at in range(0, 80, size):
        shop.land(" / ".join(["n,id,version,a,b", *rows[at : at + size]]))
        shop.update()
    assert shop.held("n") == held
    assert shop.rows("silver.t", "n") == sorted(n for _, n, values in stored.values() if values[0] != "-")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "first"),
    [("", 1), pytest.param("ORDER BY int(n) DESC", 4, marks=pytest.mark.duckdb_only("it is refused"))],
)
def test_a_materialized_view_keeps_the_first_arrival_too(shop, order, first):
    view = "@dq.materialized_view(name='silver.t', schema='n INT, email STRING')"
    shop.declare(f"{view}\n@dq.{ONCE}\ndef t(): return 'SELECT * FROM bronze.t {order}'")
    for n in range(1, 5):
        shop.land(f"n,email / {n},a")
        shop.update("bronze.t")
    shop.update()
    assert shop.rows("silver.t", "n") == [first]


def test_a_null_reference_passes_and_duplicate_parents_multiply_no_row(shop):
    both = "expect('pair', dq.references(['parent', 'part'], ['silver.p.ID', 'silver.p.part']))"
    shop.silver(KNOWN, both, more=PARENTS)
    shop.land("id,part / 1,a / 1,a / 2,b / ,c", "parents")
    shop.land("n,parent,part / 1,1,a / 2,,a / 3,002,a / 4,3,c / 5,1.5, / 6,x,")
    assert failures(shop.update()["silver.t"]) == {"known": 3, "pair": 2}
    assert (shop.rows("silver.t", "n"), shop.held("n")) == (["1", "2", "3"], ["4", "5", "6"])


def test_a_reference_to_a_sensitive_key_is_masked_and_a_namesake_is_not(shop):
    shop.silver(KNOWN, more=PARENTS.replace('STRING"', 'STRING", sensitive=["id", "part"]'))
    shop.land("parent,part / 4711,a")
    [sample] = shop.update()["silver.t"].verdict.rules[0].sample
    assert (sample["parent"], sample["part"]) == ("***", "a")


@pytest.mark.slow
def test_orphans_alone_are_due_when_a_parent_comes_and_only_once(shop):
    shop.silver(KNOWN, "expect_or_quarantine('small', 'n < 9')", more=PARENTS)
    shop.land("n,parent / 1,1 / 2,2 / 9,")
    assert (counts(shop.update()["silver.t"])["quarantined"], due(shop)) == (3, None)
    shop.silver(KNOWN.replace("known", "renamed"), "expect_or_quarantine('small', 'n < 9')", more=PARENTS)
    for parent, expected in ((1, {"replayed": 1, "still_open": 1}), (7, {"still_open": 1}), (2, {"replayed": 1})):
        shop.land(f"id,part / {parent},a", "parents")
        shop.update()
        assert (fates(shop.replay(where=due(shop).where)), due(shop)) == (expected, None)
    shop.land("id,part / 8,a", "parents")
    shop.update()
    assert (due(shop), shop.rows("silver.t", "n"), shop.differences()) == (None, ["1", "2"], [])


def test_a_table_may_refer_to_itself_and_a_held_row_is_no_parent(shop):
    boss = "expect_or_quarantine('boss', dq.references('boss', 'silver.t.id'))"
    shop.silver(boss, "expect_or_quarantine('real', 'id <> 6')", schema="id INT, boss INT")
    shop.land("id,boss / 2,1 / 1, / 3,9 / 4,3 / 5,4 / 6,1 / 7,6 / 8,8")
    shop.update()
    assert (shop.rows("silver.t", "id"), due(shop)) == ([1, 2, 8], None)
    shop.land("id,boss / 9,2")
    shop.update()
    assert (fates(shop.replay(where=due(shop).where)), due(shop)) == ({"replayed": 3, "still_open": 1}, None)


@pytest.mark.slow
def test_nor_is_a_row_that_loses_to_a_delete(shop):
    boss = "expect_or_quarantine('boss', dq.references('boss', 'silver.t.id'))"
    shop.silver(boss, keys="id", sequence_by="v", apply_as_deletes="op = 'D'")
    shop.land("op,id,v,boss / D,1,5, / U,1,1, / U,2,1,1 / U,3,1, / U,3,2,9 / U,4,1,3")
    shop.update()
    assert (shop.rows("silver.t", "id v"), shop.held("id")) == ([("3", "1"), ("4", "1")], ["2", "3"])


@pytest.mark.slow
def test_a_materialized_view_follows_its_parent_and_keeps_its_files_conventions(shop):
    shop.declare(
        f"@dq.materialized_view(name='silver.t', schema='parent INT, x DOUBLE')\n@dq.{KNOWN}\n"
        f"def t(): return 'SELECT * FROM bronze.t'\n{re.sub('(?m)^    ', '', PARENTS)}",
        'import dq_assets as dq\ndq.ingest("bronze.t", "landing", decimal=",")\n',
    )
    shop.land("parent;x / 1;1,234")
    shop.update()
    shop.land("id,part / 1,a", "parents")
    shop.update()
    assert (shop.rows("silver.t", "x"), shop.held("_status")) == ([1.234], ["superseded"])


@pytest.fixture(scope="module")
def with_parents(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("parents"))
    shop.declare(PARENTS)
    shop.land("id,part / 1,a", "parents")
    shop.land("email,day / a,2025-01-01")
    shop.update()
    return shop


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("dq.unique('emial')", 'Did you mean "email"?'),
        ("dq.unique()", "where it takes names"),
        ("dq.references('email', 'silver.p.idd')", 'which silver.p does not have. Did you mean "id"?'),
        ("dq.references('email', 'silver.pp.id')", 'not a stored table. Did you mean "silver.p"?'),
        ("dq.references('email', 'id')", "no column of a table"),
        ("dq.references(['email', 'day'], 'silver.p.id')", "one column of one parent table for each"),
        ("dq.references('day', 'silver.p.id')", '"day", a DATE, with "id", a INT'),
    ],
)
def test_a_mistake_names_the_rule_and_its_line(with_parents, tmp_path, test, message):
    shop = with_parents.copy(tmp_path)
    shop.silver(f"expect('r', {test})", schema="email STRING, day DATE", more=PARENTS)
    with pytest.raises(ProjectError, match=f'^pipelines/p.py:4: rule "r" on silver.t .*{re.escape(message)}'):
        raise shop.run("silver.t")["silver.t"].error


@pytest.mark.slow
def test_a_rule_that_comes_after_the_rows_says_that_it_has_not_judged_them(shop):
    shop.silver()
    shop.land("email / a / a")
    shop.update()
    shop.silver(ONCE)
    note = "New rules judge only new rows: once. To judge those that it has: dq run silver.t --full-refresh"
    assert shop.update()["silver.t"].notes == [note]
    assert failures(shop.update(full_refresh=True)["silver.t"]) == {"once": 1}
    assert shop.update()["silver.t"].notes == []


@pytest.mark.slow
def test_a_refresh_that_holds_a_replayed_row_again_says_how_to_bring_it_back(shop):
    shop.silver(ONCE, keys=["id"])
    shop.land("id,email / 1,a / 2,a / 1,b")
    shop.update()
    shop.replay()
    [note] = shop.update(full_refresh=True)["silver.t"].notes
    assert "once may stop other rows than before" in note and note.endswith("dq replay silver.t")
    shop.replay()
    assert shop.rows("silver.t", "id email") == [("1", "b"), ("2", "a")]
    assert shop.differences() == []
