"""`paths:` in dq.yaml: where the paths and the outside tables that a pipeline names are on this machine."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dq_assets.declare.yaml.document import Document
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.places import verify_address

_OF_DATABRICKS = re.compile(r"/(?:(?:Volumes|mnt|Workspace)/[^/*?\[{]*|databricks-datasets(?=/|$)|FileStore(?=/|$))")
_SCHEME = re.compile(r"([A-Za-z][\w+]+):/")
_ELSEWHERE = ("dbfs", "abfs", "abfss", "wasb", "wasbs", "adl", "gs", "hdfs")
_CREDENTIALS = re.compile(r"(?<=://)[^/@:]*:[^/@]*@|\?\w+=.*")


@dataclass(frozen=True)
class Paths:
    given: Mapping[str, str] = field(default_factory=dict)
    """By a prefix of paths, or by the name of a table, a schema or a catalog."""

    def local(self, path: str, location: Location | None) -> str:
        """A path of the code as a path from the project's folder, or an address on S3. Raises if it is neither."""
        found = self.mapped(path)
        if found is None and is_elsewhere(path):
            folder = prefix_of(path)
            raise ProjectError(
                f'"{_CREDENTIALS.sub("", path)}" is not on this machine.',
                location,
                fix=f"Say where it is here, in dq.yaml: {line_for(folder, proposed_folder(folder))}",
            )
        found = found or re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:/+", "/", path))
        verify_address(found, "The path", location)
        return found

    def mapped(self, path: str) -> str | None:
        """By the longest prefix that ends at a folder's boundary."""
        whole = _canonical(path)
        places = {_canonical(key).rstrip("/"): place for key, place in self.given.items() if not is_name(key)}
        for prefix in sorted(places, key=len, reverse=True):
            if f"{whole}/".startswith(f"{prefix}/") and (prefix or whole.startswith("/")):
                return _joined(places[prefix], whole[len(prefix) :].lstrip("/"))
        return None

    @property
    def names(self) -> dict[str, str]:
        """The part that is about tables."""
        return {canonical_key(key): place for key, place in self.given.items() if is_name(key)}

    def table(self, full: str) -> str | None:
        """Where `[catalog.]schema.table` is, by the most exact key. With no catalog, it is in any that a key has."""
        catalog, schema, table = ["", "", *full.split(".")][-3:]
        names, name = self.names, f"{schema}.{table}"
        known = [catalog] if catalog else [key.partition(".")[0] for key in names if "." in key]
        choices = [
            *((f"{one}.{name}", "") for one in known),
            (name, ""),
            *((f"{one}.{schema}", table) for one in known),
            (schema, table),
            (catalog, f"{schema}/{table}"),
        ]
        return next((_joined(names[key], rest) for key, rest in choices if key in names), None)


def verify_paths(given: Mapping[str, str], document: Document) -> None:
    seen: dict[str, str] = {}
    for key, place in given.items():
        location = document.at("paths", key)
        verify_address(place, "The place", location)
        if (first := seen.setdefault(canonical_key(key), key)) != key:
            raise ProjectError(f'"paths" has "{first}" and "{key}", which are the same.', location, fix="Keep one.")
        if re.search(r"[*?]|\$\{", _CREDENTIALS.sub("", key)) or (is_name(key) and key.count(".") > 2):
            raise ProjectError(
                f'"{key}" is neither the beginning of a path nor the name of a table, a schema or a catalog.',
                location,
                fix="Write it out as the code has it, with its parameters filled in, and end it before any * or ?.",
            )


def is_name(key: str) -> bool:
    """Whether a key of `paths:` is for tables."""
    return not re.search(r"[/:]", key)


def canonical_key(key: str) -> str:
    return key.lower().replace("`", "") if is_name(key) else _canonical(key).rstrip("/")


def is_elsewhere(path: str) -> bool:
    """Whether it can only be meant for Databricks or a cloud. A machine may have a /mnt or a /Volumes of its own."""
    if scheme := _SCHEME.match(path):
        return scheme[1].lower() in _ELSEWHERE
    start = re.match(r"/dbfs(?=/|$)", path) or _OF_DATABRICKS.match(path)
    try:
        return start is not None and not Path(start[0]).exists()
    except OSError:
        return False


def is_in_cloud(path: str) -> bool:
    return is_elsewhere(path) or bool(re.match(r"s3[an]?://", path))


def prefix_of(path: str) -> str:
    """The prefix to propose for a path: its volume, its mount, or else the first folder of its store."""
    whole = _canonical(path)
    store, rest = found.groups() if (found := re.fullmatch(r"(\w+://[^/]*)(.*)", whole, re.DOTALL)) else ("", whole)
    parts = re.sub(r"/[^/]*[*?\[{].*|/[^/]*\.\w+$", "", rest).split("/")[1:]
    depth = 0 if store else 4 if parts[:1] == ["Volumes"] else 2
    return "/".join([store, *parts[:depth]]).rstrip("/") or "dbfs:/"


def proposed_folder(key: str) -> str:
    """Where in a project to keep what a key of `paths:` stands for."""
    parts = key.split(".")[-2:] if is_name(key) else [key.rstrip("/").rpartition("/")[2].partition("@")[0]]
    return "/".join(["landing", *(re.sub(r"[^\w.-]+", "_", part).strip("._") or "files" for part in parts)])


def line_for(key: str, place: str) -> str:
    return f"paths: {{{json.dumps(key, ensure_ascii=False)}: {place}}}"


def _canonical(path: str) -> str:
    """`dbfs:/x`, `/dbfs/x` and `/x` are one path, as are `s3a://x` and `s3://x`. Two slashes in a row are one."""
    path = _CREDENTIALS.sub("", path) if "://" in path else path
    path = re.sub(r"^(?i:dbfs:|file:)/*|^/dbfs(?:/|$)", "/", path)
    path = re.sub(r"^s3[an]://", "s3://", path)
    return re.sub(r"(?<!:)//+", "/", path)


def _joined(place: str, rest: str) -> str:
    return f"{place.rstrip('/')}/{rest}" if rest else place
