"""The orders example's generated files, and the story that `dq demo` tells with them."""

import csv
import json
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock

from dq_assets.errors import ProjectError
from dq_assets.examples.templates import create_project, template_files

DEFAULT_FOLDER = Path("data/demo")
_MARKER = ".dq-demo"
_MONDAY, _TUESDAY = "landing/orders/2025-03-03.csv", "landing/orders/2025-03-04.csv"
_RATES, _MORE_RATES = "landing/rates/rates.jsonl", "landing/rates/rates_gbp.jsonl"


@dataclass(frozen=True)
class Scene:
    title: str
    text: str
    land: Callable[[Path], None]
    command: Literal["run", "replay"]
    table: str | None
    exit_status: int
    """What the command should end with, if the story is true."""


def land_monday(folder: Path) -> None:
    _write_rates(folder / _RATES, {"USD": 1.0, "EUR": 1.0825})
    _write_orders(folder / _MONDAY, 1000, {"USD": 6, "EUR": 4})


SCENES = (
    Scene(
        "An ordinary Monday",
        "1,000 orders land. A few are bad and are held, too few to matter, and gold publishes.",
        land_monday,
        "run",
        None,
        0,
    ),
    Scene(
        "A bad batch arrives",
        "The shop now sells in pounds, and nobody sent a rate. Revenue would read about a fifth low.",
        lambda folder: _write_orders(folder / _TUESDAY, 2000, {"USD": 5, "EUR": 3, "GBP": 2}),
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
)


def reset_demo(folder: Path) -> None:
    """Makes the example project, or takes an earlier demo back to its start. Touches no other folder."""
    if not (folder / _MARKER).exists():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ProjectError(f"{folder} is not empty, and is not an earlier demo. Name a new folder: dq demo DIR")
    else:
        shutil.rmtree(folder / "lake", ignore_errors=True)
        for path in (*map(str, template_files("orders")), _MONDAY, _TUESDAY, _RATES, _MORE_RATES):
            (folder / path).unlink(missing_ok=True)
    create_project(folder, "orders")
    (folder / _MARKER).write_text("dq demo may reset this folder.\n")


def default_project() -> Path:
    """The demo's folder, made with Monday's files if no demo has run here."""
    folder = DEFAULT_FOLDER.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "dq.yaml").exists():
            reset_demo(folder)
            land_monday(folder)
    return folder


def _write_rates(path: Path, rates: dict[str, float]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"currency": code, "usd_rate": rate}) + "\n" for code, rate in rates.items()))


def _write_orders(path: Path, first_id: int, currencies: dict[str, int]) -> None:
    chance = random.Random(first_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["order_id", "customer_id", "amount", "currency", "updated_at"])
        for at in range(1000):
            customer = chance.choices([f"C{chance.randrange(400):04d}", "", "TEST"], [975, 20, 5])[0]
            price = f"{chance.randrange(500, 25000) / 100:.2f}"
            amount = chance.choices([price, f"-{price}", "n/a"], [992, 5, 3])[0]
            currency = chance.choices(list(currencies), list(currencies.values()))[0]
            writer.writerow(
                [first_id + at, customer, amount, currency, f"{path.stem} {6 + at // 60:02d}:{at % 60:02d}:00"]
            )
