"""What the values of a column have shown, and the type that keeps them all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntFlag, auto

import pyarrow as pa

from dq_assets.rules.inferred_casts import ELEMENT, comes_back
from dq_assets.spec.tables import FieldPath
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.documents.json_trees import Members, Number, Tree

_MOST_DIGITS = 38
_MOST_LEVELS, _MOST_FIELDS = 16, 1000
"""An object beyond these is kept as its text."""
_NO_NAME = re.compile(r"^\s*$|[`\x00-\x1f\ud800-\udfff]|.@.")
"""A key that Delta cannot have as a name, or that is a person's address."""
NO_VALUE, NO_FIELD = pa.binary(), pa.map_(pa.string(), pa.string())
"""Neither is ever inferred. They mark a part that has had only NULL, or only `{}`, and is not settled."""


class Found(IntFlag):
    INT = auto()
    BIGINT = auto()
    HUGE = auto()
    FRACTION = auto()
    EXPONENT = auto()
    INEXACT = auto()
    """A number of which a DOUBLE would lose digits."""
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TEXT = auto()
    OBJECT = auto()
    ARRAY = auto()


WHOLE_NUMBERS = Found.INT | Found.BIGINT | Found.HUGE
NUMBERS = WHOLE_NUMBERS | Found.FRACTION | Found.EXPONENT | Found.INEXACT
NESTED = Found.OBJECT | Found.ARRAY
_TAKEN = {
    pa.bool_(): Found.BOOLEAN,
    pa.int32(): Found.INT,
    pa.int64(): Found.INT | Found.BIGINT,
    pa.date32(): Found.DATE,
    TIMESTAMP: Found.DATE | Found.TIMESTAMP,
}
"""The narrowest first."""


@dataclass
class Evidence:
    found: int = 0
    """The sum of what was `Found`."""
    whole_digits: int = 0
    places: int = 0
    fields: dict[str, tuple[str, "Evidence"]] = field(default_factory=dict)
    """Of its objects, by the key in lower case: its first spelling, and its values."""
    items: "Evidence | None" = None

    def see(self, tree: Tree, as_strings: bool, level: int = 0) -> None:
        """Adds a JSON value. If `as_strings`, its numbers and booleans count as text."""
        if tree is None:
            return
        if isinstance(tree, Members) and level < _MOST_LEVELS:
            self._see_object(tree, as_strings, level)
        elif isinstance(tree, list) and level < _MOST_LEVELS:
            self.found, self.items = self.found | Found.ARRAY.value, self.items or Evidence()
            for item in tree:
                self.items.see(item, as_strings, level + 1)
        elif isinstance(tree, Number) and tree[-1].isdigit() and not as_strings:
            self._see_number(tree)
        else:
            self.found |= (Found.BOOLEAN if isinstance(tree, bool) and not as_strings else Found.TEXT).value

    def _see_object(self, members: Members, as_strings: bool, level: int) -> None:
        self.found |= Found.OBJECT.value
        for key, value in members:
            if key.lower() not in self.fields:
                if len(self.fields) == _MOST_FIELDS or _NO_NAME.search(key):
                    self.found |= Found.TEXT.value
                    continue
                self.fields[key.lower()] = key, Evidence()
            self.fields[key.lower()][1].see(value, as_strings, level + 1)
        if len({key.lower() for key, _ in members}) < len(members):
            self.found |= Found.TEXT.value

    def _see_number(self, number: str) -> None:
        whole, point, places = number.lstrip("-").partition(".")
        if "e" in number or "E" in number:
            kind = Found.EXPONENT
        elif point:
            kind = Found.FRACTION
        else:
            kind = Found.BIGINT if len(whole) < 20 and -(1 << 63) <= int(number) < 1 << 63 else Found.HUGE
        is_inexact = (len(number) > 15 or kind is Found.EXPONENT) and not comes_back(number)
        self.found |= kind.value | (Found.INEXACT.value if is_inexact else 0)
        self.whole_digits, self.places = max(self.whole_digits, len(whole)), max(self.places, len(places))

    @property
    def type(self) -> pa.DataType:
        """Text keeps whatever no other type does."""
        if not self.found:
            return NO_VALUE
        if self.found == Found.OBJECT:
            return self.grown(pa.struct([])) if self.fields else NO_FIELD
        if self.found == Found.ARRAY and self.items:
            return pa.list_(self.items.type)
        candidates = [*_TAKEN, *([pa.float64()] if self.found & ~WHOLE_NUMBERS else [])]
        candidates += [pa.decimal128(_MOST_DIGITS, self.places)] if self.places <= _MOST_DIGITS else []
        return next((one for one in candidates if self._fits(one)), pa.string())

    def grown(self, dtype: pa.DataType, adds_fields: bool = True) -> pa.DataType:
        """A type that was settled before, with the fields that are new here, in the order of their names."""
        if dtype in (NO_VALUE, NO_FIELD):
            return replace(self, found=self.found | (Found.OBJECT.value if dtype == NO_FIELD else 0)).type
        if pa.types.is_list(dtype) and self.items:
            return pa.list_(self.items.grown(dtype.value_type, adds_fields))
        if not pa.types.is_struct(dtype):
            return dtype
        new = dict(self.fields)
        own = [(one.name, new.pop(one.name.lower(), ("", Evidence()))[1].grown(one.type, adds_fields)) for one in dtype]
        added = sorted((name, values.type) for name, values in new.values() if adds_fields)
        return pa.struct([*own, *added]) if len(own) + len(added) <= _MOST_FIELDS else pa.struct(own)

    def misfits(self, dtype: pa.DataType, path: FieldPath = ()) -> Iterator[FieldPath]:
        """The parts of a type that cannot take all these values, and those that it lacks."""
        if pa.types.is_list(dtype) and self.found == Found.ARRAY and self.items:
            yield from self.items.misfits(dtype.value_type, (*path, ELEMENT))
        elif pa.types.is_struct(dtype) and self.found == Found.OBJECT:
            types = {one.name.lower(): one.type for one in dtype}
            for key, (_, values) in self.fields.items():
                yield from values.misfits(types.get(key, pa.null()), (*path, key))
        elif self.found and not self._fits(dtype):
            yield path

    def at(self, path: FieldPath) -> "Evidence":
        if not path:
            return self
        inner = self.fields[path[0]][1] if path[0] in self.fields else self.items if path[0] == ELEMENT else None
        return (inner or Evidence()).at(path[1:])

    def _fits(self, dtype: pa.DataType) -> bool:
        taken = _TAKEN.get(dtype, Found(0))
        if dtype == pa.float64():
            taken = NUMBERS & ~Found.INEXACT
        elif pa.types.is_decimal(dtype) and self.places <= dtype.scale <= dtype.precision - self.whole_digits:
            taken = NUMBERS & ~Found.EXPONENT
        return dtype == pa.string() or not self.found & ~taken.value


def in_use(dtype: pa.DataType) -> pa.DataType:
    """Text stands in for each part that is not settled."""
    if pa.types.is_struct(dtype):
        return pa.struct([(one.name, in_use(one.type)) for one in dtype])
    if pa.types.is_list(dtype):
        return pa.list_(in_use(dtype.value_type))
    return pa.string() if dtype in (NO_VALUE, NO_FIELD) else dtype
