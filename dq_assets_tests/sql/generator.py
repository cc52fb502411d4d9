"""Whole queries over the shop's tables, drawn by chance from `grammar`. Each has one right answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from dq_assets_tests.sql import grammar
from dq_assets_tests.sql.tables import TABLES, Chance

COUNT = 2010
ZONES = ("UTC", "America/New_York", "Australia/Sydney")
_KINDS = (*["decimal"] * 6, *["int"] * 3, "text", "text", "time", "time", "date", "double", "test")
_KEYS = ("text", "text", "text", "int", "int", "date", "test", "time", "decimal")
_LINKS = (
    ("orders", "customers", "o.customer_id = c.id"),
    ("orders", "products", "o.product_id = p.id"),
    ("payments", "orders", "y.order_id = o.id"),
    ("customers", "orders", "c.id = o.customer_id"),
    ("orders", "payments", "o.id = y.order_id"),
)
_ALIASES = {"orders": "o", "customers": "c", "products": "p", "payments": "y"}
_JOINS = ("JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL OUTER JOIN", "LEFT SEMI JOIN", "LEFT ANTI JOIN")
_SET_OPERATORS = ("UNION ALL", "UNION ALL", "UNION", "UNION", "INTERSECT", "EXCEPT", "EXCEPT ALL", "INTERSECT ALL")
_ARROW_KINDS = {
    **{"int": pa.types.is_integer, "decimal": pa.types.is_decimal, "double": pa.types.is_floating},
    **{"text": pa.types.is_string, "date": pa.types.is_date, "time": pa.types.is_timestamp},
    "test": pa.types.is_boolean,
}
Typed = tuple[str, str]
"""An expression and its kind."""


@dataclass(frozen=True)
class Source:
    """A FROM clause, or a query."""

    sql: str
    columns: Sequence[Typed]
    row: str = ""
    """A number that no two of its rows share, if it has one."""


def queries(count: int = COUNT) -> Iterator[tuple[str, str, bool]]:
    """Each with its time zone, and whether the order of its rows counts."""
    for seed in range(count):
        sql, is_ordered = _Generator(seed).query()
        yield sql, ZONES[seed % len(ZONES)], is_ordered


class _Generator(Chance):
    def query(self) -> tuple[str, bool]:
        shape = self.pick((self.plain, *[self.grouped] * 3, *[self.windowed] * 2, self.combined, *[self.staged] * 2))
        query = shape(self.source(), is_last=True)
        if any(kind == "final" for _, kind in query.columns) or self.percent(60):
            return query.sql, False
        keys = ", ".join(self.directed(name) for name, _ in query.columns)
        return f"{query.sql} ORDER BY {keys}{self.pick(('', ' LIMIT 5', ' LIMIT 10', ' LIMIT 4 OFFSET 2'))}", True

    def source(self) -> Source:
        if self.percent(45):
            return _table(self.pick(("orders", "orders", "orders", "payments", "payments", "customers")))
        first, second, on = self.pick(_LINKS)
        rows = self.joined(_table(first), _table(second), on)
        if first == "orders" and second != "products" and self.percent(25):
            return self.joined(rows, _table("products"), "o.product_id = p.id")
        if first == "orders" and self.percent(15):
            view = f"LATERAL VIEW {self.pick(('', 'OUTER '))}explode(o.labels) l AS label"
            return Source(f"{rows.sql} {view}", [*rows.columns, ("label", "text"), ("label", "text")])
        return rows

    def joined(self, left: Source, right: Source, on: str) -> Source:
        kind = self.pick(_JOINS)
        sql = f"{left.sql} {kind} {right.sql} ON {on}"
        sql += f" AND ({self.value('test', right, 1)})" if self.percent(25) else ""
        if "SEMI" in kind or "ANTI" in kind:
            return replace(left, sql=sql)
        row = f"coalesce({left.row}, 0) * 100 + coalesce({right.row}, 0)"
        return Source(sql, [*left.columns, *right.columns], row)

    def value(self, kind: str, source: Source, depth: int) -> str:
        own = [sql for sql, its_kind in source.columns if its_kind == kind]
        if kind == "row":
            return source.row
        if kind in grammar.SCALARS and (kind == "final" or (depth > 0 and (kind == "test" or self.percent(70)))):
            # A form needs a column of its first kind, or it would be a constant.
            kinds = {its_kind for _, its_kind in source.columns}
            forms = [form for form in grammar.SCALARS[kind] if re.search(r"{(\w+)}", form)[1] in kinds]
            return self.filled(self.pick(forms or grammar.SCALARS[kind]), source, depth - 1)
        return self.pick(own or grammar.CONSTANTS[kind])

    def filled(self, form: str, source: Source, depth: int) -> str:
        taken = set()

        def part(found: re.Match) -> str:
            kind, before, after = found[1], form[: found.start()], form[found.end() :]
            sql = self.value(kind, source, max(depth, 1) if kind == "test" and self.percent(70) else depth)
            if taken and kind not in ("row", "test") and (sql in taken or self.percent(15)):
                return self.pick(grammar.CONSTANTS[kind])
            taken.add(sql)
            is_argument = before.endswith(("(", ", ", "WHEN ", "THEN ", "WHERE ")) and after.startswith(
                (")", ",", " THEN")
            )
            is_whole = kind not in grammar.SCALARS or " " not in re.sub(r"\(.*\)|^(DATE|TIMESTAMP) .*'$", "", sql)
            is_whole = is_whole and not re.search(r"\) \S+ .*\(|^-", sql)
            return sql if is_argument or is_whole else f"({sql})"

        return re.sub(r"{(\w+)}", part, form)

    def kinds(self, source: Source, least: int, most: int, is_last: bool, among: Sequence[str] = _KINDS) -> list[str]:
        own = {kind for _, kind in source.columns}
        choices = [kind for kind in among if kind in own] + ["final"] * 2 * is_last or ["int"]
        return [self.pick(choices) for _ in range(least + self.below(most - least + 1))]

    def directed(self, key: str) -> str:
        return key + self.pick(("", "", "", " DESC", " DESC", " NULLS LAST", " DESC NULLS FIRST"))

    def where(self, source: Source) -> str:
        if self.percent(62):
            return ""
        if self.percent(70):
            return f" WHERE {self.value('test', source, 1 + self.below(2))}"
        other = _table(self.pick(list(_ALIASES)), "s")
        own, theirs, test = self.key(source), self.key(other), self.value("test", other, 1)
        total = f"{self.pick(('avg', 'min', 'max'))}({self.value('decimal', other, 0)})"
        amount = self.value("decimal", source, 0)
        return " WHERE " + self.pick(
            (
                f"{own} {self.pick(('IN', 'NOT IN'))} (SELECT {theirs} FROM {other.sql} WHERE {test})",
                f"{self.pick(('', 'NOT '))}EXISTS (SELECT 1 FROM {other.sql} WHERE {theirs} = {own} AND ({test}))",
                f"{amount} > (SELECT {total} FROM {other.sql})",
                f"{amount} <= (SELECT {total} FROM {other.sql} WHERE {theirs} = {own})",
            )
        )

    def key(self, source: Source) -> str:
        return self.value("int", source, 0)

    def plain(self, source: Source, is_last: bool, kinds: Sequence[str] = ()) -> Source:
        columns = [(self.value(kind, source, 2), kind) for kind in kinds or self.kinds(source, 2, 4, is_last)]
        is_distinct = self.percent(15) and all(kind != "final" for _, kind in columns)
        return _select(columns, f"{source.sql}{self.where(source)}", "DISTINCT " * is_distinct)

    def aggregate(self, kind: str, source: Source) -> str:
        rarer = [form for form in grammar.AGGREGATES[kind] if source.row or "{row}" not in form]
        return self.filled(self.pick(rarer if rarer and self.percent(35) else grammar.TOTALS[kind]), source, 1)

    def grouped(self, source: Source, is_last: bool) -> Source:
        drawn = [
            (self.value(kind, source, self.below(2)), kind)
            for kind in self.kinds(source, self.percent(70), 2, False, _KEYS)
        ]
        keys = [key for key in dict.fromkeys(drawn) if any(name in key[0] for name, _ in source.columns)]
        totals = list({self.aggregate(kind, source): kind for kind in self.kinds(source, 1, 3, is_last)}.items())
        over_totals = Source("", [(f"({sql})" if " / " in sql else sql, kind) for sql, kind in totals])
        columns = [*keys, *totals]
        derived = [(self.value(kind, over_totals, 1), kind) for kind in self.kinds(over_totals, 0, 1, False)]
        columns += [column for column in derived if column not in columns]
        listed, clause = ", ".join(sql for sql, _ in keys), ""
        if keys and self.percent(25):
            sets = f"GROUPING SETS (({listed}), ({keys[-1][0]}), ())"
            clause = self.pick((f"ROLLUP ({listed})", f"CUBE ({listed})", f"{listed} WITH ROLLUP", sets))
            columns += [(self.pick((f"grouping({keys[0][0]})", "grouping_id()")), "int")] * self.below(2)
        elif keys:
            clause = self.pick((listed, listed, "ALL", ", ".join(str(at + 1) for at in range(len(keys)))))
            if totals[0][1] in ("decimal", "int") and clause != "ALL" and self.percent(25):
                total = over_totals.columns[0][0]
                share = (f"round(100.0 * {total} / nullif(sum({total}) OVER (), 0), 2)", "decimal")
                columns.append(self.pick((share, (f"rank() OVER (ORDER BY {total} DESC)", "int"))))
        having = self.pick(("count(*) > 1", f"{self.aggregate('decimal', source)} > 10"))
        having = f" HAVING {having}" if keys and self.percent(25) else ""
        return _select(columns, f"{source.sql}{self.where(source)}{clause and ' GROUP BY '}{clause}{having}")

    def window(self, kind: str, source: Source, in_order: bool = False) -> str:
        [by, order] = self.kinds(source, 2, 2, False, _KEYS)
        partition = f"PARTITION BY {self.value(by, source, self.below(2))} " if self.percent(70) else ""
        key, form = self.value(order, source, 0), self.below(10)
        tied, total = f"ORDER BY {self.directed(key)}", self.filled(self.pick(grammar.TOTALS[kind]), source, 1)
        if in_order:
            return f"row_number() OVER ({partition}{tied}, {source.row})"
        if source.row and kind in grammar.POSITIONS and form < 3:
            call = self.pick(grammar.POSITIONS[kind]).replace("same", kind)
            call = self.filled(call.replace("{constant}", self.pick(grammar.CONSTANTS[kind])), source, 0)
            return f"{call} OVER ({partition}{tied}, {source.row})"
        if source.row and form < 5:
            return f"{total} OVER ({partition}{tied}, {source.row} {self.pick(grammar.FRAMES)})"
        if kind in grammar.RANKS and form < 8:
            return f"{self.pick(grammar.RANKS[kind])} OVER ({partition}{tied})"
        if order in grammar.DISTANCES and form < 8:
            frame = f"RANGE BETWEEN {self.pick(grammar.DISTANCES[order])} PRECEDING AND CURRENT ROW"
            return f"{total} OVER ({partition}{tied} {frame})"
        return f"{total} OVER ({(partition + self.pick(('', tied))).strip()})"

    def windowed(self, source: Source, is_last: bool) -> Source:
        columns = [(source.row, "int")] if source.row else [self.pick(source.columns)]
        columns += [(self.window(kind, source), kind) for kind in self.kinds(source, 1, 3, is_last)]
        if columns[-1][1] == "decimal" and self.percent(40):
            form = self.pick(("{} - {}", "round({} / nullif({}, 0), 4)"))
            columns[-1] = (form.format(self.value("decimal", source, 0), columns[-1][0]), "decimal")
        rest = f"{source.sql}{self.where(source)}"
        if source.row and self.percent(15):
            rest += f" QUALIFY {self.window('int', source, in_order=True)} <= {1 + self.below(2)}"
        return replace(_select(columns, rest), row="c1" if source.row else "")

    def combined(self, source: Source, is_last: bool) -> Source:
        kinds = self.kinds(source, 1, 3, False)
        first = self.plain(source, False, kinds)
        sql, wider = first.sql, {"decimal": ("decimal", "decimal", "int"), "time": ("time", "date")}
        for _ in range(self.pick((1, 1, 2))):
            own = [self.pick(wider.get(kind, [kind])) for kind in kinds]
            operator = self.pick(_SET_OPERATORS)
            # Sides that are drawn apart have next to no rows in common.
            is_alike = "UNION" not in operator and " WHERE " not in first.sql and self.percent(70)
            other = f"{first.sql} WHERE {self.value('test', source, 1)}" if is_alike else ""
            sql += f" {operator} {other or self.plain(self.source(), False, own).sql}"
        return replace(first, sql=sql)

    def staged(self, source: Source, is_last: bool) -> Source:
        inner = self.pick((self.plain, self.grouped, self.grouped, self.windowed, self.combined))(source, False)
        is_named = self.percent(60)
        columns = [(f"b.{name}", kind) for name, kind in inner.columns]
        rows = Source("base b" if is_named else f"({inner.sql}) b", columns, inner.row and f"b.{inner.row}")
        if self.percent(20):
            rows = replace(self.joined(rows, _table("products"), f"{self.key(rows)} = p.id"), row="")
        outer = self.pick((self.plain, self.grouped, self.windowed))(rows, is_last)
        return replace(outer, sql=f"WITH base AS ({inner.sql}) {outer.sql}") if is_named else outer


def _table(name: str, alias: str = "") -> Source:
    alias, schema = alias or _ALIASES[name], TABLES[name].schema
    columns = [(f"{alias}.{one.name}", kind) for one in schema for kind, fits in _ARROW_KINDS.items() if fits(one.type)]
    return Source(f"{name} {alias}", columns, f"{alias}.id")


def _select(columns: Sequence[Typed], rest: str, start: str = "") -> Source:
    listed = ", ".join(f"{sql} AS c{at}" for at, (sql, _) in enumerate(columns, 1))
    return Source(f"SELECT {start}{listed} FROM {rest}", [(f"c{at}", kind) for at, (_, kind) in enumerate(columns, 1)])
