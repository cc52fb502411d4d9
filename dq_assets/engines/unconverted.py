"""Holding the rows whose text a query could not convert.

Such a row's `_raw` has a key for each column that is wrong for that reason, which a repair of that column takes out.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dq_assets.rules.dialects import Dialect
from dq_assets.sparksql.inputs import Unconverted
from dq_assets.spec.columns import RAW, UNCONVERTED
from dq_assets.spec.rules import Action, Converts, Rule
from dq_assets.spec.tables import Table

IS_REPAIRED = f"NOT coalesce(list_bool_or([starts_with(k, '{UNCONVERTED}') FOR k IN json_keys({RAW})]), false)"
"""DuckDB's SQL for whether a held row has no such key left."""


def conversion_rule(table: Table) -> Rule:
    """Not one of the table's rules: only a batch whose query converts text has it."""
    about = "each text that the query uses as a number or a date converts to one"
    return Rule(Converts.NAME, Action.QUARANTINE, Converts(), about, table.location)


def under(table: Table, rules: Sequence[Rule]) -> Table:
    """The table with the rules that judge a batch."""
    return replace(table, rules=tuple(rules))


def key_of(column: str | None) -> str:
    return f"{UNCONVERTED}.{column.lower()}" if column else UNCONVERTED


def notes_in_raw(
    flags: Iterable[Unconverted], name_at: Callable[[int], str | None], dialect: Dialect
) -> dict[str, str]:
    """SQL for the value of each key, which names the text and never quotes it."""
    whens: dict[str, list[str]] = {}
    for one in flags:
        key = key_of(None if one.position is None else name_at(one.position))
        whens.setdefault(key, []).append(f"WHEN {one.flag} THEN {dialect.text(one.source)}")
    return {key: f"CASE {' '.join(own)} END" for key, own in whens.items()}


def hint_of(one: Unconverted) -> str:
    option = "decimal=" if one.to.is_number else "day_first= or formats=" if one.to.is_datetime else None
    ways = f"Say how it is written with {option}, use" if option else "Use"
    return (
        f"{one.source} does not convert to {one.to.kind} in the query. {ways} try_cast there, or repair each column "
        f"that {UNCONVERTED} names in {RAW}"
    )
