"""What the tables behind a query's reads of files are called."""

import re
from collections.abc import Sequence

from dq_assets.spec.fingerprints import digest


def names_by_path(table: str, paths: Sequence[str]) -> list[str]:
    """Several are named for their paths, so that no table comes to read another's files when they change places."""
    if len(paths) == 1:
        return [table]
    ends = [[part for part in path.lower().split("/") if re.match(r"\w", part)][-1:] for path in paths]
    stems = [re.sub(r"[^a-z0-9]+", "_", "".join(end).partition(".")[0]).strip("_") for end in ends]
    names: list[str] = []
    for path, stem in zip(paths, stems, strict=True):
        is_shared = any(stem == other_stem and path != other for other, other_stem in zip(paths, stems, strict=True))
        name = "_".join(filter(None, [table, stem, digest(path)[:6] if is_shared or not stem else ""]))
        names.append(next(one for one in (name, *(f"{name}_{n + 2}" for n in range(len(paths)))) if one not in names))
    return names
