import pytest

from dq_assets.audit.trace import trace
from dq_assets.errors import ProjectError

RULES = 'expect_or_quarantine("positive", "n > 0")', 'expect_or_drop("small", "n < 100")', 'expect("even", "n % 2 = 0")'
BELOW = """
@dq.table(name="silver.u")
def u(): return "SELECT id FROM silver.t"
@dq.materialized_view(name="gold.g")
def g(): return "SELECT count(*) AS n FROM silver.t"
"""


def test_every_row_is_found_wherever_it_ended(shop):
    shop.silver(*RULES, schema="id INT, n INT", query="SELECT * FROM bronze.t WHERE n <> 0", keys="id")
    shop.land("id,n / 1,3 / 2,-2 / 3,200 / 4,0 / 5,2 / 5,4 / 6,2 / 7,2,2 / 8,-8")
    shop.update()
    shop.land("id,n / 6,4")
    shop.update()
    shop.discard("id = 8")
    shop.land("id,n / 9,2")
    shop.update("bronze.t")
    found = shop.dq("trace", "silver.t", "--where", "id IN (1, 2, 3, 4, 5, 6, 7, 8, 9)", "--json").json["rows"]
    assert sorted((row["file"][-5], row["line"], *row["now"], row["steps"][-1]["failed_rules"]) for row in found) == [
        ("1", 2, "in silver.t", ["even"]),
        ("1", 3, "open in quarantine.silver_t", ["positive"]),
        ("1", 4, "dropped in silver.t", ["small"]),
        ("1", 5, "filtered out of silver.t", []),
        ("1", 6, "superseded in silver.t", []),
        ("1", 7, "in silver.t", []),
        ("1", 8, "replaced in silver.t", []),
        ("1", 9, "open in quarantine.bronze_t", ["line_parses"]),
        ("1", 10, "discarded in quarantine.silver_t", ["positive"]),
        ("2", 2, "in silver.t", []),
        ("3", 2, "waiting for the next update of silver.t", []),
    ]
    assert trace(*shop.on(), "id = 10", 10).matched == 0
    shop.delta("silver.t").delete("id = 1")
    assert "Now: missing from silver.t." in shop.dq("trace", "silver.t", "--where", "id = 1").out


def test_a_repaired_row_is_followed_from_its_line_to_the_last_table(shop):
    shop.silver(RULES[0], schema="id INT, n INT", more=BELOW)
    shop.land("id,n / 1,1 / 123,x")
    shop.update()
    shop.repair("id = 123", "n = 5")
    shop.replay()
    shop.update()
    for table, where in (("silver.t", "n = 5"), ("bronze.t", "n = 'x'"), ("silver.u", "id = 123")):
        [journey] = trace(*shop.on(table), where, 10).rows
        assert (journey.file, journey.line) == ("landing/001.csv", 3)
        assert [(step.table, step.batch, step.status) for step in journey.steps] == [
            ("bronze.t", 1, "written"),
            ("silver.t", 1, "replayed"),
            ("silver.t", 3, "written"),
            ("silver.u", 2, "written"),
        ]
    repair, replay = journey.steps[1].history
    assert (repair["reason"], repair["before"], repair["after"]) == ("mended", {"n": "x"}, {"n": "5"})
    assert replay["action"] == "replay" and journey.steps[1].failed_rules == ["n_type", "positive"]
    shop.delta("silver.t").delete("id = 123")
    assert "missing" in [step.status for step in trace(*shop.on(), "id = 123", 10).rows[0].steps]
    with pytest.raises(ProjectError, match="Name a table that it is made from"):
        trace(*shop.on("gold.g"), "n = 2", 10)
    with pytest.raises(ProjectError, match='Did you mean "id"'):
        trace(*shop.on(), "idd = 2", 10)
