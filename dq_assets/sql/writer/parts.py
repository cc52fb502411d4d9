"""What both engines' SQL for a value has in common: templates, aggregates and window functions."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from dq_assets.sql.parse.limits import verify_written
from dq_assets.sql.typed.constructors import LETTERS
from dq_assets.sql.typed.datatypes import Type
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import Aggregate, Lambda, Over, Ref, Value

Reader = Callable[[Value, Collection[str]], Value]
"""Fills in a `FromFile`, given the columns that are in reach of it."""


def read_plainly(value: Value, columns: Collection[str]) -> Value:
    """As Spark would, which knows nothing of files."""
    from dq_assets.sql.casts import plain_cast

    return plain_cast(value.args[0], value.type, lenient=True)


def place_of(word: str) -> int | None:
    """That of the argument for which a word of a template stands."""
    if len(word) == 1:
        return LETTERS.index(word) if word in LETTERS else None
    return int(word[1:-1]) if word[0] == word[-1] == "_" and word[1:-1].isdigit() else None


class PartWriter:
    words: re.Pattern[str]
    """Finds the words of a template."""

    def __init__(self, reader: Reader = read_plainly, names: Mapping[str, str] | None = None) -> None:
        """`names` has the SQL for columns that are not those of a plan."""
        self._reader, self._names = reader, names or {}
        self._used: set[str] = set()
        self._outer_aggregates: dict[str, str] = {}
        self._source: Plan | None = None
        self._filled: dict[int, tuple[Value, Value]] = {}

    def value(self, value: Value) -> str:
        """Whole, so that it can stand beside any operator."""
        raise NotImplementedError

    def test(self, value: Value) -> str:
        """Where it matters only whether it is true."""
        return self.value(value)

    def ident(self, name: str) -> str:
        raise NotImplementedError

    def type_name(self, dtype: Type) -> str:
        raise NotImplementedError

    def filled_in(self, value: Value) -> Value:
        if id(value) not in self._filled:
            self._filled[id(value)] = value, self._reader(value, self._source.columns if self._source else self._names)
        return self._filled[id(value)][1]

    def ref(self, ref: Ref) -> str:
        self._used.add(ref.name)
        return self._outer_aggregates.get(ref.name) or self._names.get(ref.name, ref.name)

    def fill(self, template: str, count: int, part: Callable[[int], str]) -> str:
        def filled(found: re.Match[str]) -> str:
            if found[0] == "...":
                return ", ".join(map(part, range(count)))
            at = place_of(found[0])
            return found[0] if at is None or at >= count else part(at)

        return verify_written(self.words.sub(filled, template))

    def places(self, template: str, count: int) -> list[int]:
        """Of the arguments that a template uses, as often as it does."""
        found: list[int | None] = []
        for word in self.words.findall(template):
            found += range(count) if word == "..." else [place_of(word)]
        return [at for at in found if at is not None and at < count]

    def across_rows(self, value: Value, template: Callable[[Aggregate], str]) -> str:
        """An aggregate or a window function."""
        op, args = value.op, list(value.args)
        function = op.function if isinstance(op, Over) else op
        assert isinstance(function, Aggregate)

        def taken(count: int) -> list[Value]:
            return [args.pop() for _ in range(count)][::-1]

        def ordered(directions: Sequence[str]) -> str:
            keys = zip(taken(len(directions)), directions, strict=True)
            return " ORDER BY " * bool(directions) + ", ".join(f"{self.value(key)} {way}" for key, way in keys)

        window = ""
        if isinstance(op, Over):
            order, partition = ordered(op.order), ", ".join(map(self.value, taken(op.partition)))
            window = f" OVER ({'PARTITION BY ' * bool(partition)}{partition}{order} {op.frame})"
        where = f" FILTER (WHERE {self.value(args.pop())})" if function.has_filter else ""
        order, call = ordered(function.order), template(function)
        if "{distinct}" not in call:
            call = call.replace("(", "({distinct}", 1)
        if "{order}" not in call:
            call = "{order})".join(call.rsplit(")", 1))
        before, after = call.replace("{distinct}", "DISTINCT " * function.distinct).split("{order}")
        before, after = (self.fill(one, len(args), lambda at: self.value(args[at])) for one in (before, after))
        return f"CAST({before}{order}{after}{where}{window} AS {self.type_name(value.type)})"


def arguments_of(value: Value) -> tuple[Value, ...]:
    """Spark leaves out the inner of two changes of case, which shows in such letters as ß."""
    args = value.args
    while all(getattr(one.op, "cluster", None) in ("lower(a)", "upper(a)") for one in (value, *args[:1])):
        args = (args[0].args[0], *args[1:])
    return args


def lambda_of(value: Value) -> tuple[tuple[str, ...], Value]:
    assert isinstance(value.op, Lambda)
    return value.op.names, value.args[0]
