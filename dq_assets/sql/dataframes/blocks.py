"""A SELECT under construction. Steps join one while that keeps their meaning, and else start the next."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes.marks import Slot, line_mark, new_alias, slots_in, with_slots
from dq_assets.sql.dataframes.reads import Line

_MOST_LISTED = 20
"""A WITH clause that hands on more columns writes `*`. Else a long chain of steps would be too long to parse."""


@dataclass(frozen=True)
class Query:
    clauses: tuple[str, ...]
    body: str

    def __str__(self) -> str:
        return "WITH " + ",\n".join(self.clauses) + f"\n{self.body}" if self.clauses else self.body


@dataclass(eq=False)
class Source:
    """A table, or a query that is written already."""

    sql: str
    clauses: tuple[str, ...] = ()
    """The WITH clauses that it needs, of which it is the last."""
    columns: dict[Slot, str] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query, names: Sequence[str] = ()) -> "Source":
        """With `names`, its columns are renamed."""
        name, listed = new_alias(), f"({', '.join(map(backticked, names))})" if names else ""
        return cls(name, (*query.clauses, f"{name}{listed} AS (\n{query.body}\n)"))

    def column(self, name: str) -> Slot:
        self.columns[slot := Slot(name)] = name
        return slot

    def rest(self) -> Slot:
        self.columns[slot := Slot("*", is_rest=True)] = "*"
        return slot

    def provides(self, slot: Slot) -> bool:
        return slot in self.columns


@dataclass(frozen=True)
class Part:
    """An item of FROM."""

    source: "Source | Block"
    words: str = "FROM"
    on: str = ""
    line: Line | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """It gives its `values`, and any column of its parts that a later step asks for."""

    parts: tuple[Part, ...]
    generated: tuple[tuple[str, tuple[Slot, ...]], ...] = ()
    """Each call that gives rows, with its columns."""
    values: Mapping[Slot, str] = field(default_factory=dict)
    where: tuple[str, ...] = ()
    ending: str = ""
    """GROUP BY, QUALIFY or LIMIT."""
    is_grouped: bool = False
    sees_all_rows: bool = False
    """Whether a value is over a window, so that a later filter must not come before it."""

    @classmethod
    def over(cls, source: "Source | Block", line: Line | None = None) -> "Block":
        return cls((Part(source, line=line),))

    @property
    def is_plain(self) -> bool:
        """Whether it is nothing but its FROM clause."""
        return not (self.generated or self.values or self.where or self.ending or self.is_grouped)

    def provides(self, slot: Slot) -> bool:
        return slot in self._made or any(slot in source.columns for source in self._sources)

    def computing(self, slot: Slot, sql: str, over_window: bool = False) -> "Block":
        block = self._reading(sql)
        return replace(block, values={**block.values, slot: sql}, sees_all_rows=block.sees_all_rows or over_window)

    def filtered(self, test: str) -> "Block":
        block = Block.over(self) if self.sees_all_rows else self._reading(test)
        return replace(block, where=(*block.where, test))

    def generating(self, call: str, slots: Sequence[Slot]) -> "Block":
        block = Block.over(self) if self.where or self.values else self._reading(call)
        return replace(block, generated=(*block.generated, (call, tuple(slots))))

    def grouped(self, clause: str, values: Mapping[Slot, str]) -> "Block":
        block = Block.over(self) if self.values else self._reading("")
        return replace(block, values=values, ending=clause, is_grouped=True)

    def ended(self, clause: str) -> "Block":
        return replace(self._reading(clause), ending=clause)

    def joined(self, other: "Source | Block", words: str, on: str, line: Line | None) -> "Block":
        if isinstance(other, Block) and other.is_plain and not other.parts[1:]:
            other = other.parts[0].source
        return Block((*(self if self.is_plain else Block.over(self)).parts, Part(other, words, on, line)))

    def written(self, columns: Sequence[tuple[str, Slot]], words: str = "SELECT") -> Query:
        """The query that gives these columns under these names."""
        slots = [slot for _, slot in columns]
        is_whole = self.values.keys() <= set(slots) and len(set(slots)) == len(slots)
        fits = (is_whole or not self.values) and (words == "SELECT" or not self.ending)
        block = self if fits else Block.over(self)
        reading = _Reading(block, slots)
        return reading.query(words, [reading.item(slot, name) for name, slot in columns])

    def selecting(self, items: Sequence[str]) -> Query:
        return _Reading(Block.over(self), slots_in(" ".join(items))).query("SELECT", items)

    def _reading(self, sql: str) -> "Block":
        """The block in which this SQL may stand."""
        is_closed = self.ending or self.is_grouped or any(slot in self.values for slot in slots_in(sql))
        return Block.over(self) if is_closed else self

    @cached_property
    def _made(self) -> frozenset[Slot]:
        below = (part.source._made for part in self.parts if isinstance(part.source, Block))
        return frozenset(self.values).union(*(slots for _, slots in self.generated), *below)

    @cached_property
    def _sources(self) -> list[Source]:
        sources = (part.source for part in self.parts)
        return [one for source in sources for one in (source._sources if isinstance(source, Block) else [source])]


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    seen, found = {name.lower() for name in taken}, []
    for name in names:
        own, number = name or "_", 1
        while own.lower() in seen:
            own = f"{name}_{(number := number + 1)}"
        seen.add(own.lower())
        found.append(own)
    return found


class _Reading:
    """The FROM clause of a block, with the columns that it and the later steps need."""

    def __init__(self, block: Block, wanted: Iterable[Slot]) -> None:
        self.block, self.clauses, self.items = block, list[str](), list[str]()
        self.names: dict[Slot, tuple[str, str]] = {}
        texts = [*block.values.values(), *block.where, block.ending, *(call for call, _ in block.generated)]
        texts += [part.on for part in block.parts]
        texts += [part.source.sql for part in block.parts if isinstance(part.source, Source)]
        needed = dict.fromkeys([*wanted, *(slot for text in texts for slot in slots_in(text))])
        for part in block.parts:
            source = part.source
            if isinstance(source, Block):
                source = _as_clause(source, [slot for slot in needed if source.provides(slot)])
            alias = source.sql if source.clauses else new_alias()
            self.clauses += source.clauses
            self.names |= {slot: (alias, name) for slot, name in source.columns.items()}
            named = source.sql if source.clauses else f"{source.sql} AS {alias}"
            self.items.append(f"{line_mark(part.line)}{part.words} {named}" + (f" ON {part.on}" if part.on else ""))
        for call, slots in block.generated:
            alias, names = new_alias(), unique_names(slot.name for slot in slots)
            self.names |= {slot: (alias, name) for slot, name in zip(slots, names, strict=True)}
            self.items.append(f"LATERAL VIEW {call} {alias} AS {', '.join(map(backticked, names))}")

    def item(self, slot: Slot, name: str) -> str:
        if slot.is_rest:
            return f"{self.names[slot][0]}.*"
        if slot in self.block.values:
            return f"{self.block.values[slot]} AS {backticked(name)}"
        return str(slot) if self.names[slot][1] == name else f"{slot} AS {backticked(name)}"

    def query(self, words: str, items: Sequence[str]) -> Query:
        block, listed = self.block, ",\n  ".join(items or ["1 AS `_`"])
        where = ["WHERE " + "\n  AND ".join(block.where)] if block.where else []
        body = "\n".join(filter(None, [f"{words}\n  {listed}", *self.items, *where, block.ending]))
        return Query(tuple(self.clauses), with_slots(body, self._reference))

    def _reference(self, slot: Slot) -> str | None:
        """A column of an outer query keeps its mark."""
        return f"{self.names[slot][0]}.{backticked(self.names[slot][1])}" if slot in self.names else None


def _as_clause(block: Block, needed: Sequence[Slot]) -> Source:
    """A value that nothing needs is kept, so that a mistake in it is found as Spark would find it."""
    reading, passed = _Reading(block, needed), [slot for slot in needed if slot not in block.values]
    names: dict[Slot, str] = {}
    is_chained = not block.parts[1:] and isinstance(block.parts[0].source, Block) and not block.generated
    if is_chained and len(passed) > _MOST_LISTED:
        names, passed = {slot: name for slot, (_, name) in reading.names.items()}, []
    listed = [*passed, *block.values]
    own = dict(zip(listed, unique_names((slot.name for slot in listed), names.values()), strict=True))
    items = [*(["*"] if names else []), *(reading.item(slot, name) for slot, name in own.items())]
    source = Source.of(reading.query("SELECT", items))
    source.columns = names | own
    return source
