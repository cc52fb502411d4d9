"""Numbers of bytes, as users write and read them."""

import re

_POWERS = "KMGT"


def read_size(value: object) -> int:
    """A GB is 1,000 MB, and a GiB 1,024 MiB."""
    parts = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([KMGT])(I?)B", value.upper()) if isinstance(value, str) else None
    if not parts:
        raise ValueError('should be a number and a unit (MB, GB, MiB or GiB), such as "2GB"')
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** (_POWERS.index(parts[2]) + 1))


def spoken_size(size: float) -> str:
    """To three digits, such as "1.07 GB"."""
    unit = "B"
    for power in _POWERS:
        if size >= 999.5:
            size, unit = size / 1000, f"{power}B"
    return f"{size:.3g} {unit}"
