"""Holding the rows whose text a query could not convert.

Such a row's `_raw` has a key for each column that is wrong for that reason, which a repair of that column takes out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dq_assets.engines.layout import Layout
from dq_assets.engines.outputs import Output
from dq_assets.errors import ProjectError
from dq_assets.rules.dialects import Dialect
from dq_assets.spec.columns import RAW, UNCONVERTED
from dq_assets.spec.rules import Action, Casts, Condition, Converts, NotNull, Rule
from dq_assets.spec.tables import Table
from dq_assets.sql.inputs import Unconverted
from dq_assets.sql.typed.datatypes import STRING, from_arrow

IS_REPAIRED = f"NOT coalesce(list_bool_or([starts_with(k, '{UNCONVERTED}') FOR k IN json_keys({RAW})]), false)"
"""DuckDB's SQL for whether a held row has no such key left."""


def conversion_rule(table: Table) -> Rule:
    """Not one of the table's rules: only a batch whose query converts text has it."""
    if own := next((rule for rule in table.rules if rule.name == Converts.NAME), None):
        raise ProjectError(
            f'rule "{own.name}" on {table.name} has the name of one of dq-assets.', own.location, fix="Rename it."
        )
    about = "each text that the query uses as a number or a date converts to one"
    return Rule(Converts.NAME, Action.QUARANTINE, Converts(), about, table.location)


def under(table: Table, rules: Sequence[Rule]) -> Table:
    """The table with the rules that judge a batch."""
    return replace(table, rules=tuple(rules))


def key_of(column: str | None) -> str:
    return f"{UNCONVERTED}.{column.lower()}" if column else UNCONVERTED


@dataclass(frozen=True)
class Conversions:
    """SQL over a query's flags and its cast columns."""

    table: Table
    output: Output
    layout: Layout
    flags: Sequence[Unconverted]
    lost: Mapping[str, str]
    """By the name of each column that may not cast, whether it did not."""
    dialect: Dialect

    @property
    def verdict(self) -> str:
        """Where the text is a column that the schema types, that column's own rule decides on the row."""
        return f"NOT ({self._any(self.flags)} AND NOT ({' OR '.join(self._typed.values()) or 'false'}))"

    def sparing(self, rule: Rule, verdict: str | None) -> str | None:
        """Another rule is not to judge the NULL that stands for a value which could not be computed."""
        is_spared = verdict and type(rule.test) in (Condition, NotNull)
        return f"({verdict} OR NOT ({self.verdict}))" if is_spared else verdict

    @property
    def notes_in_raw(self) -> dict[str, str]:
        """The value of each key, which names the text and never quotes it."""
        names, whens = dict(zip(self.layout.positions, self.layout.schema.names, strict=True)), dict[str, str]()
        for one in self.flags:
            name = None if one.position is None else names.get(one.position)
            unless = f" AND NOT {self._typed[name]}" if one.is_copy and name in self._typed else ""
            whens[key_of(name)] = (
                f"{whens.get(key_of(name), '')} WHEN {one.flag}{unless} THEN {self.dialect.text(one.source)}"
            )
        return {key: f"CASE{own} END" for key, own in whens.items()}

    @property
    def hints(self) -> list[str]:
        hinted = {hint: [one for one in self.flags if _hint(one) == hint] for hint in map(_hint, self.flags)}
        return [
            f"CASE WHEN {self._any(own)} AND NOT ({self.verdict}) THEN {self.dialect.text(hint)} END"
            for hint, own in hinted.items()
        ]

    @cached_property
    def _typed(self) -> dict[str, str]:
        """Those of `lost` that are copies of text which the query converts, and whose rule stops a row."""
        rules = (rule for rule in self.table.rules if rule.action is not Action.WARN)
        stopping = {rule.test.column for rule in rules if isinstance(rule.test, Casts)}
        sources = {(one.source, one.to) for one in self.flags}
        return {
            name: when
            for name, when in self.lost.items()
            for origin in (self.output.origins or {}).get(name.lower(), ())[:1]
            if name in stopping
            and origin.copy
            and (origin.name, from_arrow(self.layout.schema.field(name).type)) in sources
        }

    def _any(self, flags: Iterable[Unconverted]) -> str:
        return f"({' OR '.join(one.flag for one in flags) or 'false'})"


def _hint(one: Unconverted) -> str:
    if one.to == STRING or one.to.is_nested:
        return (
            f"{one.source} is not the text or the JSON that the query takes it for. Correct the query, and replay. Or "
            f"repair each column that {UNCONVERTED} names in {RAW}"
        )
    option = "decimal=" if one.to.is_number else "day_first= or formats=" if one.to.is_datetime else None
    ways = f"Say how it is written with {option}, or use" if option else "Use"
    return (
        f"{one.source} does not convert in the query. {ways} try_cast there, and replay; a row that is one of several "
        f"from its source row needs a full refresh. Or repair each column that {UNCONVERTED} names in {RAW}"
    )
