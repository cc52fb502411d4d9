"""Measuring processes in turns, and the figures that come of it."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

CONTENDERS = Path(__file__).parent / "contenders"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
ENVIRONMENT["GX_ANALYTICS_ENABLED"] = "false"


@dataclass
class Timed:
    seconds: float
    mib: float
    output: object = None
    work: float | None = None
    """The seconds after its imports, if it tells them."""
    own_mib: float = 0
    """The highest sample of its memory without the files that it maps, which the system can take back."""


@dataclass
class Figures:
    """What one part of the benchmark found."""

    timings: dict[str, Timed] = field(default_factory=dict)
    ratios: list[tuple[str, str, str, bool | None]] = field(default_factory=list)

    def at_most(self, measure, value, limit, unit="×"):
        self.ratios.append((measure, _shown(value, unit), f"at most {limit:,g}{unit}", value <= limit))

    def at_least(self, measure, value, limit):
        self.ratios.append((measure, _shown(value, "×"), f"at least {limit:g}×", value >= limit))

    def beside(self, measure, value, unit="×"):
        """A figure that has no target."""
        self.ratios.append((measure, _shown(value, unit), "", None))


def measure(*arguments, python=sys.executable):
    """One Python process, with its standard output as bytes."""
    # Or it would pay for writing out what the last one left in the system's cache.
    os.sync()
    # On Linux a process inherits its parent's peak memory. This forgets the peak that earlier work left here.
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    started, own = time.perf_counter(), [0]
    with subprocess.Popen([python, *map(str, arguments)], stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        ended = threading.Event()
        threading.Thread(target=_sample, args=(process.pid, own, ended)).start()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
    if status:
        sys.exit(f"A measured process failed: {arguments}\n{output.decode()}")
    mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timed(time.perf_counter() - started, mib, output, own_mib=max(own))


def contender(name, *arguments, python=sys.executable):
    """A script that prints its answer as JSON, with the seconds of its `work`."""
    timed = measure(CONTENDERS / f"{name}.py", *arguments, python=python)
    timed.output = json.loads(timed.output)
    timed.work = timed.output.pop("work", None)
    return timed


def dq(folder, *arguments):
    timed = measure("-m", "dq_assets", *arguments, "--json", "--project", folder)
    timed.output = json.loads(timed.output)
    return timed


def in_turns(sides, rounds):
    """The median times and the highest memory of each side. Taking turns spreads the machine's moods over all."""
    found = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            found[name].append(timed := side())
            print(f"  {name}: {timed.seconds:.2f} s, work {timed.work or 0:.2f} s, {timed.mib:.0f} MiB", flush=True)
    return {name: _typical(own) for name, own in found.items()}


def expect(what, found, **expected):
    if any(found[name] != value for name, value in expected.items()):
        sys.exit(f"{what} gave the wrong answer: {found}, and not {expected}")


def _typical(rounds):
    work = rounds[0].work and statistics.median(one.work for one in rounds)
    highest = {name: max(getattr(one, name) for one in rounds) for name in ("mib", "own_mib")}
    return Timed(statistics.median(one.seconds for one in rounds), output=rounds[-1].output, work=work, **highest)


def _sample(pid, own, ended):
    while not ended.wait(0.05):
        with suppress(OSError, IndexError):
            own.append(int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024)


def _shown(value, unit):
    return f"{value:.2f}{unit}" if unit == "×" else f"{value:,.0f}{unit}"
