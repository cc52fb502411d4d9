"""The first `dq monitor run` of a profiled table, against the `dq run` that built it.

Each is timed as a whole process, and its own work is read from system.usage. Run it on an idle machine: make bench
"""

import json
import shutil
import statistics
import sys
from datetime import UTC, datetime

from dq_assets_tests.benchmarks.whole_run import PIPELINE, measure, measured_rounds

MOST_TIMES, MOST_MIB = 3.0, 1536
PROFILES = {
    "snapshot": "",
    "time series": ', timestamp="ordered_at"',
    "time series, 2 slices": ', timestamp="ordered_at", slices=["currency", "status"]',
}
START, DAY = 1735689600, 86400


def dq(folder, *arguments):
    seconds, mib, output = measure("-m", "dq_assets", *arguments, "--json", "--project", folder)
    return seconds, mib, json.loads(output)


def own_seconds(folder, run_id):
    query = f"SELECT sum(seconds) AS seconds FROM system.usage WHERE run_id = '{run_id}'"
    return dq(folder, "sql", query)[2][0]["seconds"]


def one_round(folder, rows):
    """For the update and each profile: the seconds and MiB of the process, and the seconds of the work alone."""
    shutil.rmtree(folder / "lake", ignore_errors=True)
    (folder / "pipelines/orders.py").write_text(PIPELINE)
    dq(folder, "run", "bronze.orders")
    seconds, mib, report = dq(folder, "run", "silver.orders")
    found = {"silver update": (seconds, mib, own_seconds(folder, report["run_id"]))}
    as_of = datetime.fromtimestamp(START + rows // DAY * DAY, UTC).isoformat()
    for name, options in PROFILES.items():
        for kept in ("_dq/monitoring", "system/profile_metrics", "system/drift_metrics"):
            shutil.rmtree(folder / "lake" / kept, ignore_errors=True)
        (folder / "pipelines/orders.py").write_text(f'{PIPELINE}\ndq.monitor("silver.orders"{options})\n')
        seconds, mib, scan = dq(folder, "monitor", "run", "silver.orders", "--as-of", as_of)
        found[name] = (seconds, mib, own_seconds(folder, scan["run_id"]))
        query = "SELECT sum(count) AS n FROM system.profile_metrics WHERE slice_key IS NULL AND column_name <> ':table'"
        if (counted := dq(folder, "sql", query)[2][0]["n"]) != 9 * report["tables"][0]["written"]:
            sys.exit(f"The {name} profile counts {counted:,} values.")
    return found


def main():
    rounds = measured_rounds(__doc__, one_round)
    figures, missed = {}, False
    for name in rounds[0]:
        seconds, mibs, own = zip(*(one[name] for one in rounds), strict=True)
        whole, work = figures[name] = statistics.median(seconds), statistics.median(own)
        ratios = whole / figures["silver update"][0], work / figures["silver update"][1]
        print(f"{name:22} {whole:5.1f} s ({ratios[0]:.2f})  work {work:5.1f} s ({ratios[1]:.2f})  {max(mibs):5.0f} MiB")
        # Each slice key profiles every row once more, so with slices the work alone has no limit.
        judged = ratios[0] if "slices" in name else max(ratios)
        missed |= name in PROFILES and (judged > MOST_TIMES or max(mibs) > MOST_MIB)
    print(f"target: ratios at most {MOST_TIMES:g} (with slices, that of the process), in at most {MOST_MIB} MiB")
    sys.exit(missed)


if __name__ == "__main__":
    main()
