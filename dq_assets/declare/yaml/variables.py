"""`${NAME}` in the values of dq.yaml, and paths in which a variable would be taken for a folder's name."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from dq_assets.errors import DqError, Location, ProjectError
from dq_assets.spec.alerts import VARIABLE
from dq_assets.spec.places import place_at
from dq_assets.storage.s3.paths import SCHEME

_USE = re.compile(rf"\$\$\{{|{VARIABLE.pattern}")
_SECRET = re.compile(r"secret|pass|pwd|token|key|credential|jaas|conn", re.IGNORECASE)
_LOOKS_LIKE_A_VARIABLE = re.compile(r"\$[{(][^/]*|(?:^|(?<=/))\$[A-Za-z_]\w*|\$[A-Z_]\w*|%[A-Z_]\w{2,}%")


class Filled(str):
    """A value with the environment's text in it. Its `repr` is as written, so that an error shows no secret."""

    written: str

    @classmethod
    def of(cls, text: str, written: str) -> Self:
        made = cls(text)
        made.written = written
        return made

    def __repr__(self) -> str:
        return f"the value of {self.written!r}"


@dataclass(frozen=True)
class Unset:
    """Stands for a value that uses a variable which has none. It is an error only where the value is needed."""

    variable: str


def fill(written: str) -> str | Unset:
    """`$${` is a plain `${`. A value that was read from a file often ends in a line break, which is dropped."""
    values = {name: os.environ.get(name, "").strip() for name in _USE.findall(written) if name}
    if unset := [name for name, value in values.items() if not value]:
        return Unset(unset[0])
    text = _USE.sub(lambda use: values[use[1]] if use[1] else "${", written)
    return Filled.of(text, written) if values else text


def secrets_in(values: Mapping[str, Any]) -> dict[str, str]:
    """Those that `configuration:` takes from the environment, each with its variable as it was written."""
    sections = [values, *(values.get("pipelines") or {}).values()]
    return {
        os.environ[variable].strip(): f"${{{variable}}}"
        for section in sections
        for name, value in (section.get("configuration") or {}).items()
        if isinstance(value, Filled) and _SECRET.search(f"{name} {value.written}")
        for variable in filter(None, _USE.findall(value.written))
    }


def unquoted(value: object) -> object:
    """For a setting that is not text: a variable's number, true or false, as if it were written in its place."""
    if not isinstance(value, Filled) or not re.fullmatch(r"[+-]?\d{1,30}(\.\d+)?|[A-Za-z]{2,5}", value):
        return value
    read = yaml.safe_load(str(value))
    return read if isinstance(read, int | float) else value


def verify_no_variable(root: Path, path: str, what: str, fix: str, location: Location | None) -> None:
    """A folder that is there already may have any name. `fix` has `{}` for the variable's name."""
    if path.startswith("~") and os.path.expanduser(path) == path:  # noqa: PTH111
        home = path.partition("/")[0]
        raise ProjectError(
            f'{what} begins with "{home}", which is no home folder here.', location, fix="Give the whole path."
        )
    for found in _LOOKS_LIKE_A_VARIABLE.finditer(path):
        if not _is_there(root, path[: found.end()] + path[found.end() :].partition("/")[0]):
            name = re.search(r"\w+", found[0])
            raise ProjectError(
                f'{what} has "{found[0]}", which is not filled in, and there is no folder of that name. '
                + fix.format(name[0] if name else "NAME"),
                location,
            )


def verify_no_lake_left(root: Path, storage: object, location: Location) -> None:
    """A lake may lie under the very name that is written, and the variable's value would then start an empty one."""
    if not isinstance(storage, Filled) or not _is_there(root, storage.written):
        return
    left, meant = place_at(root, storage.written), place_at(root, storage)
    if left != meant and any(left.iterdir()):
        literal = storage.written.replace("${", "$${")
        raise ProjectError(
            f'"storage" is {meant}, by its variable, but there is a lake in the folder that is literally named {left}.',
            location,
            fix=f'Move that folder to {meant}, or keep it by writing storage: "{literal}".',
        )


def _is_there(root: Path, path: str) -> bool:
    try:
        return place_at(root, path).is_dir() if path.startswith(SCHEME) else place_at(root, path).exists()
    except (ValueError, RuntimeError, OSError, DqError):
        # It is no address, or one that these credentials could never have written to.
        return False
