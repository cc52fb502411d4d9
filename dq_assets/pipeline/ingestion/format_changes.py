"""Whether the rows that a delivery has in common with earlier ones may now mean something else.

03/04/2025 is read as the other dates of its file show. So it has changed if those have, although its text has not.
"""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

Scan = Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
"""Gives some rows, with at least these columns."""

_DAY, _MONTH, _YEAR = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])", r"[-/.](\d\d|\d{4})(\D.*)?$"
_DECIMALS = (
    r"^\D{{0,4}}((\d+|\d{{1,3}}([{1}' ]\d{{3}})+)[{0}](\d\d?|\d{{4,}})"
    r"|(0|\d{{1,3}}([{1}]\d{{3}})+)[{0}]\d{{3}})\D{{0,4}}$"
)
_SETTLING = (
    rf"^\s*{_DAY}[-/.]{_MONTH}{_YEAR}",
    rf"^\s*{_MONTH}[-/.]{_DAY}{_YEAR}",
    _DECIMALS.format(".", ","),
    _DECIMALS.format(",", "."),
)
_DOUBTFUL = rf"^\s*{_MONTH}[-/.]{_MONTH}{_YEAR}|^\D{{0,4}}[1-9]\d{{0,2}}[.,]\d{{3}}\D{{0,4}}$"
_ANY = "|".join(f"({pattern})" for pattern in _SETTLING)


def reads_otherwise(schema: pa.Schema, new: Scan, kept: Scan, gone: Scan) -> bool:
    """Whether the new rows settle a column's format that the kept ones do not, and otherwise than the gone ones did."""
    names = _with(new, [field.name for field in schema if field.type == pa.string()], _ANY)
    settled = _with(kept, names, _ANY)
    if not (names := [name for name in names if name not in settled]):
        return False
    now, before = ({(name, one) for one in _SETTLING for name in _with(rows, names, one)} for rows in (new, gone))
    changed = {name for name, _ in now ^ before}
    return any(name in changed for name, _ in before) or bool(_with(kept, sorted(changed), _DOUBTFUL))


def _with(scan: Scan, names: Sequence[str], pattern: str) -> list[str]:
    """Those of the columns that have such a value."""
    left = list(names)
    for rows in scan(names) if names else ():
        left = [name for name in left if not pc.any(pc.match_substring_regex(rows[name], pattern)).as_py()]
        if not left:
            break
    return [name for name in names if name not in left]
