"""approx_count_distinct, with the estimate that Spark gives."""

import math

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.aggregates.primitives import listed
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.typed.constructors import integer, mapped, sql
from dq_assets.sql.typed.datatypes import BIGINT
from dq_assets.sql.typed.values import Value

ESTIMATES = Family("aggregate")
_COUNTED_LINEARLY = (10, 20, 40, 80, 220, 400, 900, 1800, 3100, 6500, 11500, 20000, 50000, 120000, 350000)
"""By the bits of a register's number, from 4 on: the thresholds of HyperLogLog++."""
_DEFAULT_BITS, _NEIGHBOURS = 9, 6
_MEASURED = """
1190:1226.2146 1203:1239.6684 1216:1251.9946 1229:1262.123 1242:1275.4338 1254:1285.7378 1267:1296.076 1280:1308.9692
1293:1320.4964 1306:1333.0998 1318:1343.9864 1331:1357.7754 1344:1368.3208 1357:1380.4838 1370:1392.7388
1382:1406.0758 1395:1416.9098 1408:1428.9728 1421:1440.9228 1434:1453.9292 1446:1462.617 1459:1476.05 1472:1490.2996
1485:1500.6128 1498:1513.7392 1510:1524.5174 1523:1536.6322 1536:1548.2584 1549:1562.3766 1561:1572.423 1574:1587.1232
1587:1596.5164 1600:1610.5938 1613:1622.5972 1625:1633.1222 1638:1647.7674 1651:1658.5044 1664:1671.57 1677:1683.7044
1689:1695.4142 1702:1708.7102 1715:1720.6094 1728:1732.6522 1741:1747.841 1753:1756.4072 1766:1769.9786 1779:1782.3276
1792:1797.5216 1805:1808.3186 1817:1819.0694 1830:1834.354 1843:1844.575 1856:1856.2808 1869:1871.1288 1881:1880.7852
1894:1893.9622 1907:1906.3418 1920:1920.6548 1933:1932.9302 1945:1945.8584 1958:1955.473 1971:1968.8248 1984:1980.6446
1997:1995.9598 2009:2008.349 2022:2019.8556 2035:2033.0334 2048:2044.0206 2060:2059.3956 2073:2069.9174 2086:2082.6084
2099:2093.7036 2112:2106.6108 2124:2118.9124 2137:2132.301 2150:2144.7628 2163:2159.8422 2176:2171.0212 2188:2183.101
2201:2193.5112 2214:2208.052 2227:2221.3194 2240:2233.3282 2252:2247.295 2265:2257.7222 2278:2273.342 2291:2286.5638
2304:2299.6786 2316:2310.8114 2329:2322.3312 2342:2335.516 2355:2349.874 2368:2363.5968 2380:2373.865 2393:2387.1918
2406:2401.8328 2419:2414.8496 2432:2424.544 2444:2436.7592 2457:2447.1682 2470:2464.1958 2483:2474.3438 2496:2489.0006
2508:2497.4526 2521:2513.6586 2534:2527.19 2547:2540.7028 2560:2553.768
"""
"""Numbers of values, and what 512 registers estimate for each, as the authors of HyperLogLog++ measured it."""


@ESTIMATES.built("approx_count_distinct(ANY, const DOUBLE = 0.05)")
def _approx_count_distinct(value: Value, deviation: float | None) -> Value:
    bits = math.ceil(2 * math.log(1.106 / deviation) / math.log(2)) if deviation and deviation > 0 else 0
    if not 4 <= bits < 4 + len(_COUNTED_LINEARLY):
        raise Invalid(f"gives approx_count_distinct the deviation {deviation}. Give it one from 0.003 to 0.39.")
    number = sql(value.type, "a + 0", value) if value.type.is_float else value
    hashes = mapped(listed(number, distinct=True), lambda one: call("xxhash64", one))
    return in_python(BIGINT, _cardinality, hashes, integer(bits))


def _cardinality(hashes: list[int], bits: int) -> int:
    """HyperLogLog++. It corrects a small estimate by measured bias, which is known here for the default alone."""
    size, rest, registers = 1 << bits, 64 - bits, dict[int, int]()
    for number in hashes:
        register, tail = divmod(number % 2**64, 1 << rest)
        registers[register] = max(registers.get(register, 0), rest - tail.bit_length() + 1)
    empty = size - len(registers)
    alpha = {4: 0.673, 5: 0.697, 6: 0.709}.get(bits, 0.7213 / (1 + 1.079 / size))
    estimate = alpha * size * size / (empty + sum(0.5**zeros for zeros in registers.values()))
    linear = size * math.log(size / empty) if empty else math.inf
    if linear <= _COUNTED_LINEARLY[bits - 4] or (empty and estimate <= 2.5 * size):
        return math.floor(linear + 0.5)
    if estimate < 5 * size and bits == _DEFAULT_BITS:
        measured = (tuple(map(float, pair.split(":"))) for pair in _MEASURED.split())
        nearest = sorted(measured, key=lambda pair: abs(pair[1] - estimate))[:_NEIGHBOURS]
        estimate -= sum(raw - true for true, raw in nearest) / _NEIGHBOURS
    elif estimate < 5 * size:
        raise ValueError(
            f"approx_count_distinct met {len(hashes):,} distinct values, for which dq-assets cannot give Spark's "
            "estimate at that deviation. Leave that out, or use count(DISTINCT ...)"
        )
    return math.floor(estimate + 0.5)
