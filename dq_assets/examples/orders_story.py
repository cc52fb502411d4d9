"""The orders example's generated files, and the story that `dq demo` tells with them."""

import csv
import json
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from filelock import FileLock

from dq_assets.errors import ProjectError
from dq_assets.examples.templates import create_project, template_files

DEFAULT_FOLDER = Path("data/demo")
_MARKER = ".dq-demo"
_RATES, _MORE_RATES = "landing/rates/rates.jsonl", "landing/rates/rates_gbp.jsonl"
_FIRST_DEMO_FILES = ["landing/orders/2025-03-03.csv", "landing/orders/2025-03-04.csv"]
"""Those of a demo whose marker lists none."""
PAST_WEEKS, _STORY_DAYS = 5, 3
_USUAL, _WITH_POUNDS = {"USD": 6, "EUR": 4}, {"USD": 4, "EUR": 4, "GBP": 2}
_BY_WEEKDAY = (1000, 1040, 1020, 1060, 1120, 780, 700)


@dataclass(frozen=True)
class Scene:
    title: str
    text: str
    land: Callable[[Path], None]
    command: Literal["run", "replay", "monitor run"]
    table: str | None
    exit_status: int
    """What the command should end with, if the story is true."""


def land_first_day(folder: Path) -> None:
    _write_rates(folder / _RATES, {"USD": 1.0, "EUR": 1.0825})
    _write_orders(folder, _STORY_DAYS, _USUAL)


def past_weeks(folder: Path) -> Iterator[None]:
    """Lands the weeks before the story, and pauses after each for it to be loaded."""
    _write_rates(folder / _RATES, {"USD": 1.0, "EUR": 1.0825})
    for week in range(PAST_WEEKS, 0, -1):
        for day in range(7):
            _write_orders(folder, _STORY_DAYS + 7 * week - day, _USUAL)
        yield


SCENES = (
    Scene(
        "An ordinary day",
        "A day's orders land. A few are bad and are held, too few to matter, and gold publishes.",
        land_first_day,
        "run",
        None,
        0,
    ),
    Scene(
        "A bad batch arrives",
        "The shop now sells in pounds, and nobody sent a rate. Revenue would read about a fifth low.",
        lambda folder: _write_orders(folder, 2, _WITH_POUNDS),
        "run",
        None,
        1,
    ),
    Scene(
        "The cause is fixed",
        "Finance sends the missing rate. The held rows are still open, so the gate stays closed.",
        lambda folder: _write_rates(folder / _MORE_RATES, {"GBP": 1.2710}),
        "run",
        None,
        1,
    ),
    Scene(
        "Replay brings the rows back",
        "The held rows go through the query and rules again. Those that are really bad stay open.",
        lambda folder: None,
        "replay",
        "silver.orders",
        0,
    ),
    Scene("Gold publishes", "The gate has opened by itself.", lambda folder: None, "run", None, 0),
    Scene(
        "What no rule foresaw",
        "Yesterday's export left out the orders in euros. Every row that came is valid, and revenue reads low.",
        lambda folder: _write_orders(folder, 1, _WITH_POUNDS, without="EUR"),
        "monitor run",
        None,
        1,
    ),
)


def reset_demo(folder: Path) -> None:
    """Makes the example project, or takes an earlier demo back to its start. Touches no other folder."""
    if not (folder / _MARKER).exists():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ProjectError(
                f"{folder} is not empty, and is not an earlier demo.", fix="Name a new folder: dq demo DIR"
            )
    else:
        shutil.rmtree(folder / "lake", ignore_errors=True)
        landed = (folder / _MARKER).read_text().splitlines()[1:] or _FIRST_DEMO_FILES
        orders = [f"landing/orders/{Path(name).name}" for name in landed]
        for path in (*map(str, template_files("orders")), *orders, _RATES, _MORE_RATES):
            (folder / path).unlink(missing_ok=True)
    create_project(folder, "orders")
    (folder / _MARKER).write_text("dq demo may reset this folder, and remove these files:\n")


def default_project() -> Path:
    """The demo's folder, made with a day's files if no demo has run here."""
    folder = DEFAULT_FOLDER.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "dq.yaml").exists():
            reset_demo(folder)
            land_first_day(folder)
    return folder


def _write_rates(path: Path, rates: dict[str, float]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"currency": code, "usd_rate": rate}) + "\n" for code, rate in rates.items()))


def _write_orders(folder: Path, days_ago: int, currencies: dict[str, int], without: str = "") -> None:
    """The story ends yesterday, so that the monitors have something to say today."""
    chance, day = random.Random(days_ago), datetime.now(UTC).date() - timedelta(days_ago)
    name, first_id = f"landing/orders/{day}.csv", 2000 * (100 - days_ago)
    size, path = round(_BY_WEEKDAY[day.weekday()] * chance.gauss(1, 0.03)), folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if (folder / _MARKER).exists():
        with (folder / _MARKER).open("a") as marker:
            marker.write(f"{name}\n")
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["order_id", "customer_id", "amount", "currency", "updated_at"])
        for at in range(size):
            customer = chance.choices([f"C{chance.randrange(400):04d}", "", "TEST"], [975, 20, 5])[0]
            price = f"{chance.randrange(500, 25000) / 100:.2f}"
            amount = chance.choices([price, f"-{price}", "n/a"], [992, 5, 3])[0]
            currency = chance.choices(list(currencies), list(currencies.values()))[0]
            minute = 360 + at * 1000 // size
            if currency != without:
                writer.writerow(
                    [first_id + at, customer, amount, currency, f"{day} {minute // 60:02}:{minute % 60:02}:00"]
                )
