"""The tables that the cases read: t, whose values are awkward, and those of a small shop, whose values are ordinary."""

import random
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

from dq_assets_tests.sql import awkward

_CLOCK_CHANGES = ("2024-03-10 07:00", "2024-11-03 06:00", "2024-04-06 16:00", "2024-10-05 16:00", "2024-01-01 00:00")
"""In UTC: those of New York and of Sydney, and the turn of a year."""


class Chance:
    """Draws with `random()` alone, whose sequence Python keeps from one version to the next."""

    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random

    def below(self, end: int) -> int:
        return int(self._next() * end)

    def pick(self, choices: Sequence):
        return choices[self.below(len(choices))]

    def percent(self, share: int) -> bool:
        return self.below(100) < share


def _shop() -> dict[str, pa.Table]:
    chance = Chance(1)

    def among(*choices, dtype=None):
        return dtype or pa.scalar(choices[0]).type, lambda: chance.pick(choices)

    def integers(*choices):
        return among(*choices, dtype=pa.int32())

    def decimals(precision, scale, digits):
        def draw():
            spelled = "".join(str(chance.below(10)) for _ in range(digits - chance.below(2)))
            return Decimal(f"{'-' if chance.percent(10) else ''}{0 if chance.percent(5) else spelled}e-{scale}")

        return pa.decimal128(precision, scale), draw

    def moment():
        minutes = chance.pick((0, -1, 30, -30, 90, -300, -1440, -1410, -1470, 1440, chance.below(90_000)))
        change = datetime.fromisoformat(chance.pick(_CLOCK_CHANGES)).replace(tzinfo=UTC)
        return change + timedelta(minutes=minutes, milliseconds=chance.pick((0, 0, 0, 17_250)))

    def day():
        return chance.pick((date(2024, 1, 31), date(2024, 2, 29), moment().date(), moment().date()))

    def table(height, **columns):
        drawn = {
            name: pa.array([None if chance.percent(12) else draw() for _ in range(height)], dtype)
            for name, (dtype, draw) in columns.items()
        }
        return pa.table({"id": pa.array(range(1, height + 1), pa.int32()), **drawn})

    moments, days = (pa.timestamp("us", "UTC"), moment), (pa.date32(), day)
    return {
        "orders": table(
            40,
            customer_id=integers(*range(1, 11), 99),
            product_id=integers(*range(1, 8)),
            status=among("new", "paid", "paid", "shipped", "Returned", ""),
            qty=integers(0, 1, 1, 2, 3, 5, 12, -1),
            amount=decimals(12, 2, 5),
            discount=decimals(5, 4, 4),
            weight=among(0.0, 0.25, 0.5, 1.5, 2.5, 12.125, 80.0),
            ordered_at=moments,
            ship_date=days,
            is_gift=among(True, False),
            labels=among(["sale"], ["sale", "web"], [], ["web", None], ["app", "bulk", "app"]),
        ),
        "customers": table(
            12,
            name=among("Ann Lee", "bob", " Chloé ", "Dev O'Neil", "eve-marie", "Zoë Adams", "Li"),
            country=among("US", "US", "DE", "AU", "de"),
            joined=days,
            credit=decimals(18, 2, 9),
            points=among(0, 15, 15, 250, 1200, 3_000_000_000),
            is_active=among(True, False),
        ),
        "products": table(
            8,
            category=among("tools", "toys", "food"),
            price=decimals(8, 3, 5),
            stock=among(0, 4, 25, 130, dtype=pa.int16()),
            rating=among(1.0, 3.5, 4.25, 5.0),
        ),
        "payments": table(
            30,
            order_id=integers(*range(1, 25), 77),
            method=among("card", "cash", "bank transfer"),
            paid=decimals(20, 6, 9),
            fx=decimals(38, 18, 19),
            fee=decimals(10, 0, 2),
            paid_at=moments,
        ),
    }


TABLES = {"t": awkward.ROWS.append_column("n", pa.array(range(awkward.HEIGHT), pa.int32())), **_shop()}
