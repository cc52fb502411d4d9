"""What a name in a DataFrame's expression stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dq_assets.errors import suggest
from dq_assets.spec.columns import RESCUED
from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes.errors import FrameError
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.trees import made_up_name
from dq_assets.sql.spark.quoting import text

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation

METADATA = "_metadata"
_PART = r"`(?:[^`]|``)*`|[^.`]+"
_Found = tuple[Field, Sequence[str]]
"""A column, and the names of the fields that follow it."""


@dataclass(frozen=True)
class Item:
    """An expression as a column of a SELECT."""

    sql: str
    names: Sequence[str] = ()
    """Empty if Spark makes one up. A generator may have several."""
    field: Field | None = None
    """The column that it is, if it is no more."""
    is_aliased: bool = False

    @classmethod
    def of(cls, column: Field) -> "Item":
        return cls(column.sql, [column.name], column)

    @property
    def name(self) -> str:
        return self.names[0] if self.names else made_up_name(self.sql)

    def aliased(self, *names: str) -> "Item":
        return Item(self.sql, names, self.field and self.field.renamed(names[0]), is_aliased=True)


def name_parts(name: str) -> list[str]:
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        raise FrameError(f'The name "{name}" cannot be read.', fix="Put a name that has a dot in backticks.")
    return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in re.findall(_PART, name)]


@dataclass(frozen=True)
class Scope:
    translation: "Translation"
    rows: Rows | None
    """With none, names stay as they are written."""
    outer: "Scope | None" = None
    reaches_back: bool = False
    """Whether it has the columns that earlier steps left out, as a filter and a sort do."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The SQL of the earlier columns of the same step, by their names in lower case."""
    variables: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Of each parameter of the lambdas around, its name in SQL, and a value of its type."""

    def column(self, parts: Sequence[str], plan_id: int | None = None) -> Item:
        if item := self.find(parts, plan_id):
            return item
        if self.rows is None or self.translation.is_draft:
            return Item(".".join(map(backticked, parts)), parts[-1:])
        if [part.lower() for part in parts] == [RESCUED]:
            # Lakeflow gives every file this column. Here a row that would have needed it is held.
            return Item("CAST(NULL AS STRING)", parts)
        known = [one.name for one in self.rows.fields]
        tables = {one.table[-1] for one in self.rows.fields if one.table}
        name = parts[1] if parts[1:] and parts[0].lower() in tables else ".".join(parts)
        if plan_id is not None and name.lower() in map(str.lower, known):
            raise FrameError(
                f'The DataFrame takes the column "{name}" from another DataFrame, or from before it was replaced.',
                fix=f'Write col("{name}").',
            )
        raise FrameError(
            f'The DataFrame uses the column "{name}", which it lacks there.', fix=suggest(name, known, "columns")
        )

    def find(self, parts: Sequence[str], plan_id: int | None = None) -> Item | None:
        for rows in self._steps():
            if found := self._by_name(rows, parts) if plan_id is None else self._by_plan(rows, parts, plan_id):
                return _item(*found, parts)
        if plan_id is None and (alias := self.aliases.get(parts[0].lower())):
            return Item(".".join([f"({alias})", *map(backticked, parts[1:])]), parts[-1:])
        if self.outer and (item := self.outer.find(parts, plan_id)):
            return replace(item, field=None)
        return self.find(parts) if plan_id is not None and self.translation.is_draft else None

    def star(self, parts: Sequence[str], plan_id: int | None = None) -> list[Item]:
        """Of `*`, `alias.*`, `a_struct.*` or `df["*"]`."""
        if self.rows is None:
            return [Item(".".join([*map(backticked, parts), "*"]))]
        fields, prefix = self.rows.fields, tuple(part.lower() for part in parts)
        everything = [*(one for one in self.rows.hidden if one.needs_table), *fields]
        if plan_id is not None:
            current = {one.identity: one for one in everything}
            for rows, _ in sorted(_steps_with(self.rows, plan_id), key=lambda pair: pair[1]):
                if self.translation.is_draft or all(one.identity in current for one in rows.fields):
                    return [Item.of(current[one.identity]) for one in rows.fields if one.identity in current]
            raise FrameError('The DataFrame takes ["*"] from one whose columns it no longer has.', fix="Name them.")
        if not parts:
            return list(map(Item.of, fields))
        if own := {one.identity: one for one in everything if one.table[-len(prefix) :] == prefix}:
            return list(map(Item.of, own.values()))
        struct = self.column(parts)
        if not (types := self.translation.types_of(self.rows, [struct.sql])):
            return [Item(struct.sql, parts[-1:])]
        if types[0].kind != "STRUCT":
            raise FrameError(
                f'The DataFrame expands "{".".join(parts)}.*", which is a {types[0]}.', fix="Name columns."
            )
        return [Item(f"{struct.sql}.{backticked(name)}", [name]) for name in types[0].names]

    def _steps(self) -> Iterator[Rows]:
        rows = self.rows
        while rows:
            yield rows
            rows = rows.inputs[0] if self.reaches_back and rows.reaches_back else None

    def _by_name(self, rows: Rows, parts: Sequence[str]) -> _Found | None:
        for fields in (rows.fields, rows.hidden):
            for at in reversed(range(min(len(parts), 4))):
                found = [one for one in fields if one.is_named(parts[at]) and _has_prefix(one, parts[:at])]
                if len({one.identity for one in found}) > 1 and not self.translation.is_draft:
                    raise _ambiguous(parts[at])
                if found:
                    return found[0], parts[at + 1 :]
        for at in reversed(range(min(len(parts), 4))):
            if rest := next((one for one in rows.fields if one.unknown and _has_prefix(one, parts[:at])), None):
                return rest.assuming(parts[at]), parts[at + 1 :]
        return None

    def _by_plan(self, top: Rows, parts: Sequence[str], plan_id: int) -> _Found | None:
        """Where a DataFrame is on both sides of a join, it is the side that still has the column, or that is itself."""
        found = []
        for rows, depth in _steps_with(top, plan_id):
            if own := self._by_name(rows, parts):
                found += [
                    ((is_hidden, depth > 1), one.assuming(own[0].name), own[1])
                    for is_hidden, fields in enumerate((top.fields, top.hidden))
                    for one in fields
                    if one.identity is own[0].identity
                ]
        best = [one for one in found if one[0] == min(rank for rank, _, _ in found)]
        if len({one.identity for _, one, _ in best}) > 1 and not self.translation.is_draft:
            raise _ambiguous(parts[0])
        return best[0][1:] if best else None


def _has_prefix(column: Field, prefix: Sequence[str]) -> bool:
    return column.table[-len(prefix) :] == tuple(map(str.lower, prefix)) if prefix else not column.needs_table


def _steps_with(top: Rows, plan_id: int) -> Iterator[tuple[Rows, int]]:
    waiting = [(top, 0)]
    while waiting:
        rows, depth = waiting.pop()
        if rows.plan_id == plan_id:
            yield rows, depth
        else:
            waiting += [(one, depth + 1) for one in reversed(rows.inputs)]


def _item(column: Field, fields: Sequence[str], written: Sequence[str]) -> Item:
    """As in Spark, a column is spelled as the step spells it."""
    if column.parts is None and not fields:
        return Item.of(replace(column, name=written[-1], needs_table=False))
    if column.parts is None:
        return Item(".".join([column.sql, *map(backticked, fields)]), fields[-1:])
    if not fields:
        return Item(f"named_struct({', '.join(f'{text(name)}, {sql}' for name, sql in column.parts.items())})", written)
    if fields[1:] or fields[0].lower() not in column.parts:
        name = ".".join(fields)
        raise FrameError(f'{METADATA} has no field "{name}" in dq-assets.', fix=suggest(name, column.parts, "fields"))
    return Item(f"({column.parts[fields[0].lower()]})", fields)


def _ambiguous(name: str) -> FrameError:
    return FrameError(
        f'The DataFrame uses the column "{name}", and has more than one of that name there.',
        fix=f'Give each side of the join a name with .alias("a"), and write col("a.{name}").',
    )
