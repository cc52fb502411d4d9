"""What a folder or glob on S3 matches, by the same rules as on a disk."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from dq_assets.storage.s3.client import Denied
from dq_assets.storage.s3.paths import S3Path

_LOG = "_delta_log"


def beneath(pattern: S3Path, is_scaffolding: Callable[[str], bool]) -> list[S3Path]:
    """The objects, and the folders of Delta tables. Those of a table that matches are left out."""
    if pattern.key and (pattern / _LOG).is_dir():
        return [pattern]
    if found := list(pattern.objects()):
        return _chosen(pattern, ["**"], found, is_scaffolding)
    # A policy for what is in a folder need not cover the folder's own name.
    try:
        if pattern.key:
            return [S3Path(pattern.bucket, pattern.key, pattern.stat())]
    except FileNotFoundError:
        pass
    except Denied:
        # Reading it will say so.
        with suppress(Denied):
            if pattern in (listed := list(pattern.parent.objects(pattern.name))):
                return [listed[listed.index(pattern)]]
    if not (wild := re.search(r"[*?\[]", pattern.key)):
        return []
    folder, _, beginning = pattern.key[: wild.start()].rpartition("/")
    start = S3Path(pattern.bucket, folder)
    parts = pattern.relative_to(start).parts
    return _chosen(start, parts, list(start.objects(beginning)), is_scaffolding)


def _chosen(
    start: S3Path, pattern: Sequence[str], objects: list[S3Path], is_scaffolding: Callable[[str], bool]
) -> list[S3Path]:
    skip = len(start.key) + bool(start.key)
    names = {one: tuple(one.key[skip:].split("/")) for one in objects}
    tables = {parts[: parts.index(_LOG)] for parts in names.values() if _LOG in parts[:-1]}
    chosen: dict[S3Path, None] = {}
    for one, parts in names.items():
        if (depth := min(_depths(pattern, parts), default=None)) is None:
            continue
        table = next((parts[:at] for at in range(depth, len(parts)) if parts[:at] in tables), None)
        if not any(is_scaffolding(name) and name not in pattern for name in (parts if table is None else table)):
            chosen[one if table is None else start.joinpath(*table)] = None
    return list(chosen)


def _depths(pattern: Sequence[str], parts: Sequence[str], done: int = 0) -> Iterator[int]:
    """How many of the first parts the pattern can match."""
    if not pattern:
        yield done
    elif pattern[0] == "**":
        for more in range(len(parts) + 1):
            yield from _depths(pattern[1:], parts[more:], done + more)
    elif parts and fnmatchcase(parts[0], pattern[0]):
        yield from _depths(pattern[1:], parts[1:], done + 1)
