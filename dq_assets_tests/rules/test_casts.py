from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets.engines.duckdb.session import Session
from dq_assets.rules.casts import exact_cast
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.parse.parser import Subject

HELD = None
MONEY = pa.decimal128(12, 2)
CASES = {
    pa.int64(): {
        **{"17850.0": 17850, " 12 ": 12, "+5": 5, "\t7\n": 7, "9223372036854775807.00": 2**63 - 1, "5.": 5},
        **dict.fromkeys(["2.6", "0x1F", "9223372036854775808", "1_000", "1e3", "1,234", "١٢", "2.0000000000000000001"]),
    },
    pa.int8(): {"127": 127, "128": HELD},
    pa.decimal128(20, 2): {"12345678901234567.89": Decimal("12345678901234567.89")},
    MONEY: {
        **{"1.50000": Decimal("1.5"), ".5": Decimal("0.5"), "1.25e1": Decimal("12.5"), "1E-2": Decimal("0.01")},
        **dict.fromkeys(["1.005", "1e-3", "10000000000", "1.234e0", "."]),
    },
    pa.float64(): {"0.1": 0.1, "1e3": 1000.0, **dict.fromkeys(["1e999", "nan", "inf", "1_0", "12,5"])},
    pa.bool_(): {"TRUE": True, "yes": True, "1": True, "No": False, "2": HELD},
    pa.date32(): {
        **dict.fromkeys(["2025-03-25", "2025-3-25", "2025-03-25 00:00:00", " 2025-03-25\t"], date(2025, 3, 25)),
        **dict.fromkeys(["2025-02-30", "03/04/2025", "25-03-10", "2025-03-25 10:00:00", "epoch", "0000-01-01"]),
    },
    TIMESTAMP: {
        **dict.fromkeys(
            [
                "2025-03-25 10:00:00",
                "2025-03-25T10:00Z",
                "2025-03-25T12:00:00+02:00",
                "2025-03-25 10:00",
                "2025-03-25 10:00:00.000000000",
            ],
            datetime(2025, 3, 25, 10, tzinfo=UTC),
        ),
        **dict.fromkeys(["2025-03-25 10:00:00.0000001", "2025-03-25 24:00:00", "infinity"]),
    },
}


def cast(values, target, timezone="UTC"):
    column = pa.array(values)
    with Session(timezone) as session:
        rows = session.register_table(pa.table({"v": column}))
        sql = f"SELECT {exact_cast('c0', column.type, target, timezone)} FROM {rows}"
        return session.read(sql, Subject("cast", None)).column(0).to_pylist()


@pytest.mark.parametrize("target", CASES, ids=str)
def test_text_converts_exactly_or_not_at_all(target):
    assert dict(zip(CASES[target], cast(list(CASES[target]), target), strict=True)) == CASES[target]


def test_typed_values_convert_exactly_or_not_at_all():
    assert cast([2.0, 1.5, 1e300], pa.int64()) == [2, HELD, HELD]
    assert cast([19.99, 1.005, 0.1 + 0.2], MONEY) == [Decimal("19.99"), HELD, HELD]
    assert cast([Decimal("1.500"), Decimal("1.005")], MONEY) == [Decimal("1.5"), HELD]
    assert cast([1, 2**40], pa.int32()) == [1, HELD]
    assert cast([0, 1, 2], pa.bool_()) == [False, True, HELD]
    noon, midnight = datetime(2025, 1, 1, 12, tzinfo=UTC), datetime(2025, 1, 1, tzinfo=UTC)
    assert cast([midnight, noon], pa.date32()) == [date(2025, 1, 1), HELD]


def test_a_time_with_no_zone_is_in_the_projects_and_must_be_one_instant():
    times = ["2025-07-01 12:00:00", "2025-03-30 02:30:00", "2025-10-26 02:30:00"]
    assert cast(times, TIMESTAMP, "Europe/Paris") == [datetime(2025, 7, 1, 10, tzinfo=UTC), HELD, HELD]


def test_values_from_a_file_to_silver(shop):
    shop.silver(schema="code STRING, n BIGINT NOT NULL, price DECIMAL(20,2)", on_schema_violation="warn")
    shop.land("code,n,price / 02134,17850.0,12345678901234567.89 / NA, 12 , / null,, / a,2.6,1.005 / b,0x1F,1")
    shop.update()
    expected = [("02134", 17850, Decimal("12345678901234567.89")), ("NA", 12, None), ("null", None, None)]
    assert shop.rows("silver.t", "code n price") == expected
    assert shop.held("_raw _failed_rules") == [
        ('{"n":"0x1F"}', ["n_type"]),
        ('{"n":"2.6","price":"1.005"}', ["n_type", "price_type"]),
    ]
