"""Tables with a past."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from dq_assets.monitoring.backtest import backtest
from dq_assets.monitoring.runner import scan

MONDAY = datetime(2025, 1, 6, tzinfo=UTC)
BY_WEEKDAY = (200, 210, 205, 215, 220, 90, 60)


def day(number, hours=0):
    return MONDAY + timedelta(days=number, hours=hours)


def orders(days, size=None, seed=0, **changed):
    """Rows from 08:00 to 18:00 on each of the days."""
    chance, parts = np.random.default_rng([seed, *days]), []
    for number in days:
        count = size or round(BY_WEEKDAY[number % 7] * chance.normal(1, 0.03))
        columns = {
            "id": number * 10_000 + np.arange(count),
            "at": [day(number, 8 + 10 * place / count) for place in range(count)],
            "amount": chance.normal(100, 10, count).round(2),
            "country": chance.choice(["DE", "FR", "UK"], count, p=[0.5, 0.4, 0.1]),
            "email": pa.array([f"u{place}@example.com" for place in range(count)], mask=chance.random(count) < 0.05),
        }
        parts.append(pa.table(columns | {name: change(columns[name]) for name, change in changed.items()}))
    return pa.concat_tables(parts)


class Theirs:
    """A Delta table that someone else writes, monitored as crm.t."""

    def __init__(self, shop, more="", **options):
        self.shop, self.path = shop, shop.root / "theirs"
        self.declare(more, **options)

    def declare(self, more="", **options):
        arguments = "".join(f", {name}={value!r}" for name, value in options.items())
        self.shop.declare(f'dq.monitor("crm.t", path="theirs"{arguments})\n{more}', "import dq_assets as dq\n")

    @property
    def delta(self):
        return DeltaTable(self.path)

    def write(self, rows, at=None, mode="append", **how):
        write_deltalake(self.path, rows, mode=mode, **how)
        if at:
            self.date(at)

    def date(self, at):
        """As if the latest commit had been made then."""
        file = max((self.path / "_delta_log").glob("*.json"))
        actions = [json.loads(line) for line in file.read_text().splitlines()]
        for action in actions:
            action.get("commitInfo", {})["timestamp"] = int(at.timestamp() * 1000)
        file.write_text("\n".join(map(json.dumps, actions)))

    def look(self, at=None):
        return look(self.shop, at)["crm.t"]


def look(shop, at=None):
    run = shop.start()
    return scan(run, list(run.project.monitors.values()), at).tables


def alarms(found):
    assert found.error is None
    return [f"{finding.check} {finding.subject}".strip() for finding in found.alarms]


def look_back(shop, name="crm.t", as_of=None):
    run = shop.start()
    return backtest(run, run.project.monitors[name], datetime.now(UTC), as_of).days


def query(shop, sql):
    result = shop.dq("sql", sql, "--json")
    assert result.status == 0, result.err
    return result.json
