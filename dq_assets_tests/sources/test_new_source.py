"""A kind of source that the package does not know, written in one file: the example in CONTRIBUTING.md."""

import json
import re

import pytest

from dq_assets.audit.trace import trace
from dq_assets_tests.folders import remove_tree
from dq_assets_tests.maintenance.busy_shop import recovered
from dq_assets_tests.test_docs import blocks

SOURCE = (
    blocks("CONTRIBUTING.md", "python")[0][2]
    + """
@dq.table(name="silver.t", schema="n INT")
@dq.expect_or_quarantine("positive", "n > 0")
def t(): return "SELECT * FROM bronze.t"
"""
)


def test_its_rows_load_once_and_are_judged_traced_and_audited(shop):
    shop.declare(SOURCE, "")
    for numbers in ([1, -2], [1, -2, 1, -2]):
        shop.write("journal.json", json.dumps([{"n": n} for n in numbers]))
        assert shop.has_waiting("bronze.t") and shop.dq("validate").status == 0
        assert [shop.update()["bronze.t"].status for _ in range(2)] == ["updated", "unchanged"]
        assert not shop.has_waiting("bronze.t")
    shop.repair("true", "n = 2")
    shop.replay()
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 1, 2, 2], [])
    assert [one.file for one in trace(*shop.on(), "n = 2", 9).rows] == ["journal.json[0:2]", "journal.json[2:4]"]
    assert shop.dq("status").status == 0


def test_its_checkpoint_outlasts_the_loss_of_the_bookkeeping(shop):
    shop.declare(SOURCE, "")
    shop.write("journal.json", '[{"n": 1}]')
    shop.update()
    remove_tree(shop.lake / "system/files")
    shop.write("journal.json", '[{"n": 1}, {"n": 2}]')
    assert "dq recover" in str(shop.run()["bronze.t"].error)
    recovered(shop)
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 2], [])


EDITS = {
    "another address": ('Journal("journal.json")', 'Journal("other.json")', "has read another source"),
    "a renamed field": (r"\bread\b", "seen", "has the field read"),
    "a checkpoint that stays": (r"Offset\(read=len\(entries\)\)", "since", "would be loaded again"),
    "an error": ("json.loads", "int", "raised an error"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_source_that_cannot_go_on_loads_nothing_and_closes_the_gate(shop, edit):
    old, new, words = EDITS[edit]
    shop.declare(SOURCE, "")
    shop.write("journal.json", '[{"n": 1}, {"n": 2, "late": "x"}]')
    shop.update()
    for file in ("journal.json", "other.json"):
        shop.write(file, '[{"n": 1}, {"n": 2}, {"n": 3}]')
    shop.declare(SOURCE.replace(old, new) if old in SOURCE else re.sub(old, new, SOURCE), "")
    assert words in str(shop.run()["bronze.t"].error) and shop.gate("bronze.t").is_closed
    assert shop.rows("bronze.t", "n late") == [(1, None), (2, "x")]
