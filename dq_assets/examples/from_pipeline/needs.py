"""What a pipeline's code needs from dq.yaml."""

import re
from dataclasses import dataclass, field
from typing import Literal

from dq_assets.errors import Location

UNKNOWN = "\0"
"""Stands for a part of a name or a path that only running the code would give."""
Role = Literal["folder", "name", "other"]
"""What a parameter is used as: the beginning of a path, a part of a name or a path, or anything else."""


@dataclass
class Needs:
    parameters: dict[str, tuple[Location, set[Role]]] = field(default_factory=dict)
    """Those with no value."""
    paths: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    """This and the next have names as they are written, in lower case. One with no schema has been given its own."""
    declared: list[str] = field(default_factory=list)

    def lacks(self, name: str, location: Location, *roles: Role) -> None:
        self.parameters.setdefault(name, (location, set()))[1].update(roles)

    def is_declared(self, name: str) -> bool:
        """Whatever its catalog."""
        return any(_matches(_last(own, 2), _last(name, 2)) for own in self.declared)

    def is_outside(self, name: str, catalogs: set[str]) -> bool:
        """`catalogs` are those of the pipelines, in which a table is unless it names another."""
        catalog = name.rsplit(".", 2)[0] if name.count(".") == 2 else ""
        namesakes = [own for own in self.declared if _matches(_last(own, 2), _last(name, 2))]
        homes = [{own.rsplit(".", 2)[0]} if own.count(".") == 2 else catalogs or {UNKNOWN} for own in namesakes]
        return not any(not catalog or UNKNOWN in catalog or _matches(one, catalog) for own in homes for one in own)


def in_schema(name: str, schema: str) -> str:
    name = name.lower().replace("`", "").removeprefix("live.")
    return name if "." in name else f"{schema}.{name}"


def _last(name: str, count: int) -> str:
    return ".".join(name.split(".")[-count:])


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split(UNKNOWN))), name))
