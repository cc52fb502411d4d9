"""How much a file may hold. Past a limit it is refused, before it can exhaust the machine."""

from dq_assets.errors import Refused

MIB = 1 << 20

LONGEST_RECORD = 64 * MIB
MOST_COLUMNS = 4096
DEEPEST_JSON = 200
DEEPEST_TYPE = 20
"""delta-rs cannot read back the schema of a table whose types nest much further."""
UNPACKED_FREELY = 256 * MIB
MOST_GROWTH = 200
SHEET_ROWS, SHEET_COLUMNS = 1 << 20, 1 << 14


def too_long(line: int) -> Refused:
    return Refused(
        f"the record on line {line} is over the limit of {LONGEST_RECORD // MIB} MiB for a field or a record. "
        "Check that its line ends and quotes are right, or split it."
    )


def too_large(column: str) -> Refused:
    return Refused(
        f'its column "{column}" has a value over the limit of {LONGEST_RECORD // MIB} MiB for a field. '
        "Split that value, or leave the column out."
    )


def too_deep(what: str, limit: int) -> Refused:
    return Refused(f"{what} is nested over the limit of {limit} levels. Flatten it.")


def verify_width(columns: int, subject: str = "it has") -> None:
    if columns > MOST_COLUMNS:
        raise Refused(f"{subject} over the limit of {MOST_COLUMNS:,} columns. Split it, or turn columns into rows.")


def verify_unpacked(unpacked: int, packed: int, fix: str = "land it uncompressed, or as CSV") -> None:
    if unpacked > max(UNPACKED_FREELY, packed * MOST_GROWTH):
        raise Refused(
            f"its decompressed size is over the limit of {UNPACKED_FREELY // MIB} MiB or {MOST_GROWTH} times its own, "
            f"whichever is more. If it is sound, {fix}."
        )
