"""What a step of a DataFrame gives: its columns, and the block that computes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dq_assets.sql.dataframes.blocks import Block, Query, Source, unique_names
from dq_assets.sql.dataframes.marks import Slot
from dq_assets.sql.dataframes.reads import Line


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    slot: Slot
    table: tuple[str, ...] = ()
    """What it may be prefixed with, in lower case."""
    identity: object = field(default_factory=object)
    """What `df["x"]` follows through later steps. A column loses it when it is renamed or replaced."""
    needs_table: bool = False
    """As one side's key of a join by names."""
    unknown: Source | None = None
    """The input whose further columns it stands for, in a draft."""
    parts: Mapping[str, str] | None = None
    """Of `_metadata`, the SQL of each field."""

    @classmethod
    def new(cls, name: str) -> "Field":
        return cls(name, Slot(name))

    @property
    def sql(self) -> str:
        return self.slot.called(self.name)

    def is_named(self, name: str) -> bool:
        return not self.unknown and self.name.lower() == name.lower()

    def renamed(self, name: str) -> "Field":
        return Field(name, self.slot)

    def assuming(self, name: str) -> "Field":
        """Itself or, if it stands for unknown columns, the one of this name."""
        if not self.unknown:
            return self
        slots = (slot for slot, own in self.unknown.columns.items() if own.lower() == name.lower())
        return replace(self, name=name, slot=next(slots, None) or self.unknown.column(name), unknown=None)


@dataclass(frozen=True, eq=False)
class Rows:
    block: Block
    fields: Sequence[Field]
    hidden: Sequence[Field] = ()
    """Those that a step has only if it names them."""
    order: Sequence[str] = ()
    """The keys of the last sort. They are written where the order shows."""
    inputs: Sequence["Rows"] = ()
    plan_id: int | None = None
    reaches_back: bool = False
    """Whether a filter or a sort may still name the columns of its input."""
    whole: Query | None = None
    """The user's own query, if it is no more than that."""

    @classmethod
    def of(cls, source: Source, names: Iterable[str], is_open: bool, line: Line | None = None) -> "Rows":
        """If it `is_open`, it may have further columns."""
        rest = [Field("*", source.rest(), unknown=source)] if is_open else []
        return cls(Block.over(source, line), [*rest, *(Field(name, source.column(name)) for name in names)])

    @property
    def known(self) -> list[Field]:
        return [one for one in self.fields if not one.unknown]

    @property
    def is_open(self) -> bool:
        return any(one.unknown for one in self.fields)

    def then(self, block: Block | None = None, fields: Sequence[Field] | None = None) -> "Rows":
        """The next step, which has each row of this one at most as it is."""
        return Rows(
            block or self.block, self.fields if fields is None else fields, self.hidden, self.order, [self], None, True
        )

    def query(self, words: str = "SELECT", is_sorted: bool = False) -> Query:
        if self.whole and words == "SELECT":
            return self.whole
        block = self.block.ended(self.order_by) if is_sorted and self.order else self.block
        return block.written([(one.name, one.slot) for one in self.fields], words)

    @property
    def order_by(self) -> str:
        return f"ORDER BY {', '.join(self.order)}" if self.order else ""

    def with_unique_names(self) -> "Rows":
        names = unique_names(one.name for one in self.fields)
        return Rows(self.block, [replace(one, name=name) for one, name in zip(self.fields, names, strict=True)])

    def read_from(self, query: Query) -> "Rows":
        """The same columns, from a query that has them in the names of `with_unique_names`."""
        source = Source.of(query)
        fields = [
            replace(one, slot=source.rest(), unknown=source)
            if one.unknown
            else replace(one, slot=source.column(own.name))
            for one, own in zip(self.fields, self.with_unique_names().fields, strict=True)
        ]
        return Rows(Block.over(source), fields, inputs=[self])
