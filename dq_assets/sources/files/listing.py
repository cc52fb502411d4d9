"""Which files an ingested table takes in."""

import glob
import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from stat import S_ISDIR

from dq_assets.sources.base import Listed
from dq_assets.sources.files import buckets
from dq_assets.sources.files.fresh_files import may_go_on
from dq_assets.sources.files.open_writers import has_writer
from dq_assets.spec.places import Place
from dq_assets.storage.s3.paths import SCHEME, S3Path

_HIDDEN = (".", "~$", "_committed_", "_started_")
_UNFINISHED = (
    *(".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "._copying_"),
    *(".swp", ".lock", ".lck", ".crc", "~", ":zone.identifier"),
)
_NOT_DATA = ("_success", "_metadata", "_common_metadata", "thumbs.db", "desktop.ini")


@dataclass(frozen=True, kw_only=True)
class LandedFile(Listed):
    """Its name is its path from dq.yaml's folder, unless it is outside that and was declared by its whole path."""

    path: Place

    def has_changed(self) -> bool:
        """Whether the file is no longer as it was when listed."""
        try:
            if isinstance(self.path, S3Path):
                return self.path.afresh().stat().etag != self.path.stat().etag
            now = self.path.stat()
        except FileNotFoundError:
            return True
        was = (self.size, self.modified_ns, self.changed_ns or now.st_ctime_ns)
        return (now.st_size, now.st_mtime_ns, now.st_ctime_ns) != was

    def is_being_written(self) -> bool:
        is_fresh = isinstance(self.path, Path) and may_go_on(self.path, self.modified_ns, self.changed_ns)
        return is_fresh or has_writer(self.path, self.modified_ns) or self.has_changed()


@dataclass(frozen=True, kw_only=True)
class DeltaFolder(Listed):
    """A Delta table. It is on record with its version as its size, and with the time of that commit."""

    path: Place

    @property
    def version(self) -> int:
        return self.size


def in_name_order(name: str) -> tuple[list[tuple[str, int]], str]:
    """A key for sorting, by which day9.csv comes before day10.csv, and export.csv before export (1).csv."""
    parts = re.findall(r"([^0-9]*)([0-9]*)", re.sub(r"(\.[A-Za-z]\w*)+$", "", name))
    return [(text + "0" * bool(digits), int(digits or 0)) for text, digits in parts], name


def list_files(root: Path, pattern: str, lake: Place) -> list[LandedFile]:
    return [one for one in list_path(root, pattern, lake) if isinstance(one, LandedFile)]


def list_path(root: Path, pattern: str, lake: Place) -> list[LandedFile | DeltaFolder]:
    """The files and Delta tables under a folder or glob, by name, less hidden and temporary ones and the lake's."""
    if choices := _alternatives(root, pattern):
        matched = {one.name: one for choice in choices for one in list_path(root, choice, lake)}
        return [matched[name] for name in sorted(matched, key=in_name_order)]
    if pattern.startswith(SCHEME):
        return _list_objects(S3Path.parse(pattern), lake)
    start = Path(os.path.normpath(root / Path(pattern).expanduser()))
    if start.exists():
        matches = [start]
    else:
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=root, recursive=True)  # noqa: PTH207
        named = set(Path(pattern).parts)
        found = [match for match in found if set(filter(_is_scaffolding, Path(match).parts)) <= named]
        matches = [Path(os.path.normpath(root / match)) for match in found]
    files, in_lake, is_absolute = (
        dict[str, LandedFile | DeltaFolder](),
        f"{lake}/",
        Path(pattern).expanduser().is_absolute(),
    )

    @cache
    def shown(folder: str) -> str:
        is_local = Path(folder).is_relative_to(root) or not is_absolute
        return os.path.relpath(folder, root) if is_local else folder

    for path in (path for match in matches for path in _beneath(match)):
        folder, own = posixpath.split(whole := str(path))
        if _is_passed_over(own):
            continue
        try:
            is_delta = S_ISDIR((stat := path.stat()).st_mode)
            size, modified_ns = _latest_commit(path) if is_delta else (stat.st_size, stat.st_mtime_ns)
        except FileNotFoundError:
            continue
        # A folder's name is worked out once, as there may be thousands of files in it.
        name = shown(whole) if is_delta else posixpath.normpath(posixpath.join(shown(folder), own))
        name = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        if not f"{whole}/".startswith(in_lake):
            kind = DeltaFolder if is_delta else LandedFile
            files[name] = kind(name, size, modified_ns, 0 if is_delta else stat.st_ctime_ns, path=path)
    tables = {file.path for file in files.values() if isinstance(file, DeltaFolder)}
    return [
        files[name]
        for name in sorted(files, key=in_name_order)
        if not tables or tables.isdisjoint(files[name].path.parents)
    ]


def would_list(root: Path, pattern: str, file: Path) -> bool:
    """Whether a file that is not there yet would be under the folder or glob."""
    if choices := _alternatives(root, pattern):
        return any(would_list(root, choice, file) for choice in choices)
    if pattern.startswith(SCHEME):
        return False
    start, file = (root / Path(pattern).expanduser()).resolve(), file.resolve()
    if start.exists():
        return file.is_relative_to(start)
    whole = os.path.normpath(Path(glob.escape(str(root.resolve()))) / Path(pattern).expanduser())
    if "**" in whole:
        return any(fnmatchcase(str(one), whole.replace("**/", "*")) for one in (file, *file.parents))
    return any(one.match(whole) for one in (file, *file.parents))


def _alternatives(root: Path, pattern: str) -> list[str]:
    """The patterns that the first `{a,b}` stands for, unless a folder has that very name."""
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not braces or (root / Path(pattern[: braces.end()] + pattern[braces.end() :].partition("/")[0])).exists():
        return []
    return [pattern[: braces.start()] + choice + pattern[braces.end() :] for choice in braces[1].split(",")]


def _list_objects(pattern: S3Path, lake: Place) -> list[LandedFile | DeltaFolder]:
    files = list[LandedFile | DeltaFolder]()
    for path in buckets.beneath(pattern, _is_scaffolding):
        if not (_is_passed_over(path.name) or path.is_relative_to(lake)):
            with suppress(FileNotFoundError):
                is_delta = path.listed is None
                size, time = _latest_commit(path) if is_delta else (path.stat().st_size, path.stat().st_mtime_ns)
                files.append((DeltaFolder if is_delta else LandedFile)(str(path), size, time, path=path))
    tables = {file.path for file in files if isinstance(file, DeltaFolder)}
    return sorted(
        (one for one in files if not tables or tables.isdisjoint(one.path.parents)),
        key=lambda one: in_name_order(one.name),
    )


def _is_passed_over(name: str) -> bool:
    lowered = name.lower()
    return lowered.startswith(_HIDDEN) or lowered.endswith(_UNFINISHED) or lowered in _NOT_DATA


def _is_scaffolding(name: str) -> bool:
    return name.startswith(".") or name in ("_temporary", "_spark_metadata", "__MACOSX")


def _latest_commit(table: Place) -> tuple[int, int]:
    names = [entry.name for entry in (table / "_delta_log").iterdir() if re.fullmatch(r"\d{20}\.json", entry.name)]
    latest = table / "_delta_log" / max(names, default=f"{0:020}.json")
    return int(latest.name[:20]), latest.stat().st_mtime_ns


def _beneath(path: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    if path.resolve() in above:
        return []
    if (path / "_delta_log").is_dir():
        return [path]
    found, above = [], above | {path.resolve()}
    with os.scandir(path) as entries:
        for entry in (entry for entry in entries if not _is_scaffolding(entry.name)):
            is_plain = entry.is_file(follow_symlinks=False)
            found += [path / entry.name] if is_plain else _beneath(path / entry.name, above)
    return found
