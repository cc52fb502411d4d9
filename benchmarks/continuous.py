"""How soon a small file is in silver: under `dq run --continuous`, against a `dq run` that is started when it lands."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from benchmarks.orders import expect_split, new_project, orders_sql, write
from benchmarks.timing import ENVIRONMENT, Figures, Timed, dq, in_turns

ROWS, ROUNDS_EACH, MANY_FILES = 100, 3, 200
REST_SECONDS, IDLE_SECONDS = 4, 20
"""The first is long enough for Dagster to have recorded a batch."""


def run(folder, options):
    rounds, many = options.rounds * ROUNDS_EACH, max(2, options.rows(MANY_FILES))
    cold, warm = (Feed(new_project(folder / name), 3 * rounds + many + 1) for name in ("cold", "warm"))
    cold.run()
    with _continuous(warm.project) as process:
        warm.reach(process)
        sides = {
            "`dq run`": lambda: _rested(cold.run),
            "Continuous": lambda: _rested(warm.reach, process),
            "Continuous, straight after another file": lambda: warm.reach(process),
        }
        figures = Figures(found := in_turns(sides, rounds))
        whole, rested, busy = (timed.seconds for timed in found.values())
        figures.at_most("A small file to silver, against `dq run`", rested / whole, 0.2)
        figures.beside("The same straight after another file", busy / whole)
        for _ in range(many):
            warm.reach(process)
        later = in_turns({f"Continuous, after {many:,} more files": lambda: _rested(warm.reach, process)}, rounds)
        figures.timings |= later
        [aged] = later.values()
        figures.beside(f"The same after {many:,} more files", aged.seconds / whole)
        figures.beside("Memory after them, against before", aged.mib / found["Continuous"].mib)
        before = _rested(_cpu_seconds, process)
        time.sleep(IDLE_SECONDS)
        figures.beside("One core's time while idle", 100 * (_cpu_seconds(process) - before) / IDLE_SECONDS, "%")
    return figures


class Feed:
    """Files that are written beforehand, and moved into the landing folder one by one."""

    def __init__(self, project, files):
        self.project, self._numbers = project, count()
        write(project / "all.csv", orders_sql(ROWS * files))
        self._header, *self._lines = (project / "all.csv").read_text().splitlines(keepends=True)

    def run(self):
        first = self._land()
        timed = dq(self.project, "run")
        expect_split("dq run", timed.output["tables"][1], ROWS, first)
        return timed

    def reach(self, process):
        """Until the commit with which any reader of silver sees the rows."""
        log = self.project / "lake/silver/orders/_delta_log"
        before = _commits(log)
        first, started = self._land(), time.perf_counter()
        while not any("dq.batch" in entry.read_text() for entry in _commits(log) - before):
            if process.poll() is not None:
                sys.exit("The continuous run has ended.")
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        expect_split("The continuous run", json.loads(process.stdout.readline())["tables"][1], ROWS, first)
        return Timed(seconds, int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024)

    def _land(self):
        first = ROWS * next(self._numbers)
        (file := self.project / "next.csv").write_text("".join([self._header, *self._lines[first : first + ROWS]]))
        file.rename(self.project / f"landing/{first:09}.csv")
        return first


@contextmanager
def _continuous(project):
    command = [sys.executable, "-m", "dq_assets", "run", "--continuous", "--json", "--project", project]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.terminate()


def _commits(log):
    return set(log.glob("*.json"))


def _rested(measure, *arguments):
    time.sleep(REST_SECONDS)
    return measure(*arguments)


def _cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
