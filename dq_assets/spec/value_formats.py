"""What a user has said of how numbers and dates are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

EVERY_COLUMN = ""

T = TypeVar("T")


@dataclass(frozen=True)
class Form:
    """Of one column."""

    decimal: str | None
    day_first: bool | None
    formats: tuple[str, ...]
    rounds: bool


@dataclass(frozen=True)
class Forms:
    """Each by a column's name in lower case, or by `EVERY_COLUMN`."""

    decimal: Mapping[str, str] = field(default_factory=dict)
    day_first: Mapping[str, bool] = field(default_factory=dict)
    formats: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """As strptime has them, or the name of a count such as "excel"."""
    round_to_scale: Mapping[str, bool] = field(default_factory=dict)

    def of(self, column: str) -> Form:
        def pick(given: Mapping[str, T]) -> T | None:
            return given.get(column.lower(), given.get(EVERY_COLUMN))

        return Form(pick(self.decimal), pick(self.day_first), pick(self.formats) or (), bool(pick(self.round_to_scale)))

    def has(self, column: str) -> bool:
        """Whether an option names it."""
        return any(column.lower() in given for given in vars(self).values())

    def over(self, defaults: "Forms") -> "Forms":
        """These, and the defaults where these are silent."""
        return Forms(
            **{
                name: own if EVERY_COLUMN in own else {**vars(defaults)[name], **own}
                for name, own in vars(self).items()
            }
        )
