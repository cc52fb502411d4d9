"""The first `dq monitor run` of a profiled table, against the `dq run` that built it. Work is from system.usage."""

import shutil
from datetime import UTC, datetime
from functools import partial

from benchmarks.orders import BRONZE, TABLE, bad_among, declare, ingested, restore_lake, silver
from benchmarks.timing import Figures, dq, expect, in_turns

PROFILES = {
    "Snapshot": "",
    "Time series of 58 days": ', timestamp="ordered_at"',
    "The same, with two slice keys": ', timestamp="ordered_at", slices=["currency", "status"]',
}
START, DAY = 1735689600, 86400
COUNTED = "SELECT sum(count) AS n FROM system.profile_metrics WHERE slice_key IS NULL AND column_name <> ':table'"


def run(folder, options):
    ingested(folder, rows := options.rows(5_000_000))
    sides = {name: partial(_profile, folder, given, rows) for name, given in PROFILES.items()}
    figures = Figures(found := in_turns({"Silver update": partial(_build, folder), **sides}, options.rounds))
    built, *unsliced, sliced = found.values()
    slowest = max(max(one.seconds / built.seconds, one.work / built.work) for one in unsliced)
    figures.at_most("The slower profile against the update, as process or work", slowest, 3)
    # Each slice key profiles every row once more, so with slices the work alone has no limit.
    figures.at_most("With two slice keys, as a process", sliced.seconds / built.seconds, 3)
    figures.at_most("Peak memory of a profile", max(one.mib for one in (*unsliced, sliced)), 1536, " MiB")
    return figures


def _build(folder):
    restore_lake(folder, "ingested")
    declare(folder, BRONZE + silver())
    return _with_work(folder, dq(folder, "run", TABLE))


def _profile(folder, given, rows):
    for kept in ("_dq/monitoring", "system/profile_metrics", "system/drift_metrics"):
        shutil.rmtree(folder / "lake" / kept, ignore_errors=True)
    declare(folder, f"{BRONZE}{silver()}\ndq.monitor({TABLE!r}{given})\n")
    as_of = datetime.fromtimestamp(START + max(1, rows // DAY) * DAY, UTC).isoformat()
    timed = _with_work(folder, dq(folder, "monitor", "run", TABLE, "--as-of", as_of))
    expect("The profile", dq(folder, "sql", COUNTED).output[0], n=9 * (rows - len(bad_among(rows))))
    return timed


def _with_work(folder, timed):
    query = f"SELECT sum(seconds) AS seconds FROM system.usage WHERE run_id = '{timed.output['run_id']}'"
    timed.work = dq(folder, "sql", query).output[0]["seconds"]
    return timed
