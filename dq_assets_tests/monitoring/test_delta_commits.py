"""Monitors count each row once, whatever the Delta protocol lets a commit do."""

import pytest

from dq_assets.monitoring.arrivals import foreign_arrivals
from dq_assets.monitoring.hourly_counts import count_by_arrival, count_by_timestamp
from dq_assets.monitoring.monitored_table import watching
from dq_assets.storage.delta.foreign_table import ForeignTable
from dq_assets_tests.monitoring.histories import Theirs, orders
from dq_assets_tests.storage.deletion_vectors import commit, delete_by_vector, present_files


def add_again(theirs, changes_data):
    commit(theirs.path, {"add": {**present_files(theirs.path)[0], "dataChange": changes_data}})


def seen(theirs, look):
    run = theirs.shop.start()
    with watching(run, run.project.monitors["crm.t"]) as watched:
        return look(watched)


@pytest.mark.parametrize("changes_data", [False, True])
def test_the_hourly_counts_follow_files_that_are_added_again_and_vectors(shop, changes_data):
    def total():
        return seen(theirs, count_by_timestamp).total()[1].sum()

    theirs = Theirs(shop, timestamp="at")
    for number in range(6):
        theirs.write(orders([number], 10))
    totals = [total()]
    add_again(theirs, changes_data)
    totals.append(total())
    for gone in (0, 1):
        add_again(theirs, changes_data)
        delete_by_vector(theirs.path, lambda row, gone=gone: row["id"] == gone)
        totals.append(total())
    theirs.delta.restore(5)
    assert [*totals, total()] == [60, 60, 59, 58, 60]


def test_neither_is_an_arrival(shop):
    theirs = Theirs(shop)
    theirs.write(orders([0], 10))
    seen(theirs, foreign_arrivals)
    stamp = ForeignTable(theirs.path).fingerprint
    add_again(theirs, True)
    assert ForeignTable(theirs.path).fingerprint == stamp
    delete_by_vector(theirs.path, lambda row: row["id"] == 0, operation="TIDY")
    assert ForeignTable(theirs.path).fingerprint != stamp
    theirs.write(orders([1], 5))
    arrivals = seen(theirs, foreign_arrivals)
    assert [(one.number, one.rows) for one in arrivals] == [(0, 10), (3, 5)]
    assert seen(theirs, lambda watched: count_by_arrival(watched, arrivals)).total()[1].sum() == 15
