"""What all results have in common: their JSON form, and whether they stand for a failure."""

import copy
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any, Self

from dq_assets.errors import DqError
from dq_assets.spec.text import plain

NOT_IN_JSON = {"json": False}
"""The metadata of a field that only a person, or Python, has a use for."""


@dataclass(frozen=True)
class Result:
    """What an operation did or found. Each key of the command's `--json` is a field of the same name."""

    @property
    def failures(self) -> list[DqError]:
        """Each reason for which the command would exit with a status other than 0."""
        return []

    @property
    def ok(self) -> bool:
        """Whether there is no failure."""
        return not self.failures

    @property
    def exit_status(self) -> int:
        """What the command exits with."""
        return max((failure.exit_status for failure in self.failures), default=0)

    def check(self) -> Self:
        """Insists that there is no failure.

        Returns:
            This result.

        Raises:
            DqError: The gravest of the failures. It has this result as its `result`, and the others as its notes.
        """
        if failures := self.failures:
            gravest = max(failures, key=lambda failure: failure.exit_status)
            error = copy.copy(gravest)
            error.result, error.__notes__ = self, [str(other) for other in failures if other is not gravest]
            raise error
        return self

    def to_json(self) -> Any:
        """What the command prints under `--json`, as dicts, lists, text and numbers."""
        return _fields_of(self)


def as_json(value: Any) -> Any:
    if isinstance(value, Result | DqError):
        return value.to_json()
    if is_dataclass(value):
        return _fields_of(value)
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return plain(value.value if isinstance(value, Enum) else value)


def _fields_of(record: Any) -> dict[str, Any]:
    return {one.name: as_json(getattr(record, one.name)) for one in fields(record) if one.metadata != NOT_IN_JSON}
