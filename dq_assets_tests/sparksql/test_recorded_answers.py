"""Rules against the answers that `make spark` recorded from real Spark."""

from dq_assets_tests.sparksql.corpus import CONDITIONS, recorded, rule_verdicts
from dq_assets_tests.sparksql.differences import DIFFERENCES, DIFFERING, REFUSALS, faults, is_same

SPARK = recorded()


def test_every_condition_has_been_put_to_spark():
    assert list(SPARK) == CONDITIONS, "Run `make spark`."
    assert {*DIFFERING, *REFUSALS} <= set(CONDITIONS)


def test_a_row_passes_where_spark_gives_true_and_passes_the_negation_where_it_gives_false():
    # An AND at the top is compiled in another way than under NOT, and some refusals come from DuckDB.
    ours = rule_verdicts(CONDITIONS, quick={one for one in CONDITIONS if " AND " not in one and one not in REFUSALS})
    assert [fault for condition in CONDITIONS for fault in faults(condition, SPARK[condition], ours[condition])] == []
    for difference in DIFFERENCES:
        assert not all(all(map(is_same, SPARK[one], ours[one])) for one in difference.conditions), difference.reason
