"""UNION, INTERSECT and EXCEPT, and the types that Spark gives their columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate

from sqlglot import exp

from dq_assets.sql.analysis import queries
from dq_assets.sql.analysis.keys import canonical
from dq_assets.sql.analysis.scopes import SORTING, Column, Rows, Scope, is_declared, only_with
from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.lineage.messages import is_of_messages
from dq_assets.sql.lineage.untyped_text import declared, is_choice, is_whole, origins_of, roughly, whole_if, written
from dq_assets.sql.parse.trees import branches_of
from dq_assets.sql.typed.coercion import beside_numbers, common_type
from dq_assets.sql.typed.datatypes import MOST_DIGITS, STRING, VOID, Type
from dq_assets.sql.typed.ordering import verify_orderable
from dq_assets.sql.typed.plans import Extend, SetOperation
from dq_assets.sql.typed.values import Dual, Ref, Value

AFTER = ("with_", *SORTING)


def word_of(node: exp.Expr) -> str:
    return node.key.upper() + ("" if node.args.get("distinct") else " ALL")


def rows_of(node: exp.Expr, outer: Scope) -> Rows:
    only_with(node, "this", "expression", "distinct", *AFTER)
    branches = branches_of(node)
    streamed = next((at for at, one in enumerate(branches) if id(one) in outer.compilation.streamed_branches), None)
    return combined(word_of(node), [queries.rows_of(one, outer) for one in branches], outer, streamed)


def combined(word: str, sides: Sequence[Rows], outer: Scope, only: int | None = None) -> Rows:
    """With `only`, just the rows of that side, in the names and types that all the sides give the columns."""
    compilation, given, refs = outer.compilation, dict[str, Sequence[Value]](), dict[str, Value]()

    def column_for(own: Sequence[Value]) -> Value:
        values = _alike(own)
        if only is not None:
            ref = compilation.column_for(whole_if(values[only], *own))
            given[ref.name], refs[ref.name] = values, ref
            return ref
        if word != "UNION ALL":
            verify_orderable(values[0], f"has in its {word}")
            values = list(map(canonical, values))
        origins = [found for value in values if (found := origins_of(value)) is not None]
        merged = tuple(dict.fromkeys(replace(one, place=None) for found in origins for one in found))
        whole = is_whole(whole_if(values[0], *own))
        is_message = any(map(is_of_messages, values))
        ref = Value(Ref(compilation.new_name(), False, merged if origins else None, whole, is_message), values[0].type)
        compilation.definitions[ref.name] = given[ref.name] = values
        return ref

    def merged(own: Sequence[Value]) -> Value:
        is_mixed = any(one.type.is_number and not is_declared(one) for one in own) and any(
            one.type == STRING and one.is_untyped for one in own
        )
        if word == "UNION ALL" and (choices := [one.op for one in own if is_choice(one)] + [Dual()] * is_mixed):
            texts = [cast(written(one, for_schema=True), STRING) for one in own]
            parts = [column_for(own), column_for(texts), column_for([roughly(one) for one in own])]
            return Value(next((op for op in choices if op == Dual()), choices[0]), parts[0].type, parts)
        is_text = all(map(is_declared, own)) or any(one.type == STRING for one in own)
        ref = column_for([written(one) if is_text and is_declared(one) else one for one in own])
        keeps_type = all(is_declared(one) and one.type == own[0].type for one in own)
        return declared(ref, own[0].type) if keeps_type else ref

    for side in sides[1:]:
        verify_widths(sides[0], side)
        first, own = ([column.name.lower() for column in one.columns] for one in (sides[0], side))
        if only is not None and first != own and sorted(first) == sorted(own):
            raise Invalid(
                f"has a UNION ALL of the columns {', '.join(first)} and {', '.join(own)}, which it would pair by "
                "position. List them in the same order in each branch."
            )
    across = zip(*(side.columns for side in sides), strict=True)
    columns = [Column(own[0].name, merged([one.value for one in own])) for own in across]
    if only is not None:
        plan, values = compilation.computed(sides[only].plan, (values[only] for values in given.values()))
        return Rows(Extend(plan, list(zip(refs.values(), values, strict=True))), columns)
    computed = [compilation.computed(side.plan, values) for side, *values in zip(sides, *given.values(), strict=True)]
    return Rows(SetOperation(word, computed, list(given)), columns)


def _alike(values: Sequence[Value]) -> list[Value]:
    if any(value.type.is_number for value in values):
        values = beside_numbers(values, is_kept=True)
    # Spark widens two sides at a time, and a value keeps what each of those casts does to it.
    types = list(accumulate((value.type for value in values), lambda *pair: common_type(pair)))
    steps = [(at, to) for at, to in enumerate(types) if at + 1 == len(types) or not _holds(types[at + 1], to)]
    return [reduce(cast, (to for last, to in steps if last >= at), value) for at, value in enumerate(values)]


def _holds(wide: Type, narrow: Type) -> bool:
    """Whether a cast straight to the wider gives the same as one by way of the narrower."""
    is_exact = narrow.is_decimal and narrow.precision < MOST_DIGITS
    return wide == narrow or narrow == VOID or (is_exact and wide.is_decimal)


def verify_widths(first: Rows, other: Rows) -> None:
    if len(first.columns) != len(other.columns):
        widths = f"{len(first.columns)} and {len(other.columns)}"
        raise Invalid(f"combines queries of {widths} columns. Give each side the same columns, in the same order.")
