"""Reading what follows the word INTERVAL."""

import re

from dq_assets.sparksql.building import literal
from dq_assets.sparksql.datatypes import interval_of
from dq_assets.sparksql.problems import Unsupported
from dq_assets.sparksql.values import Value


def interval_literal(written: str) -> Value:
    """Of such as `1 DAY 2 HOURS`, `'1 day'` or `-'1-2' YEAR TO MONTH`."""
    if not (found := re.fullmatch(r"(\d+) DAYS?", written.upper())):
        raise Unsupported(f"INTERVAL {written}")
    return literal(int(found[1]) * 86_400_000_000, interval_of("DAY", "DAY"))
