"""This package's own DuckDB SQL as Spark SQL, so that how a value is read is written down once.

It knows only what that SQL uses, and raises `NotPortable` for the rest.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.generator import Generator
from sqlglot.parser import Parser as PlainParser

from dq_assets.sparksql.native import numbers
from dq_assets.sparksql.native.quoting import ident, let, text
from dq_assets.sparksql.native.regexes import extracted, matches, portable, replaced, searching
from dq_assets.sparksql.native.strptime import read_by_pattern, width_of

T = exp.DataType.Type
_TYPES = {T.VARCHAR: "STRING", T.TEXT: "STRING", T.TIMESTAMPTZ: "TIMESTAMP", T.TIMESTAMP: "TIMESTAMP_NTZ"}
_ALIKE = {"coalesce", "nullif", "least", "greatest", "length", "lower", "left", "lpad", "replace", "contains"}
_ALIKE |= {"substr", "isnan", "year", "round"}
_WORD = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`|\w+", re.DOTALL)


class NotPortable(Exception):
    pass


class _Calls(DuckDB):
    """Leaves each function as the call that was written."""

    class Parser(PlainParser):
        FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
        FUNCTION_PARSERS: ClassVar = {name: PlainParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST")}


@lru_cache(maxsize=4096)
def port(sql: str, /, **texts: str) -> str:
    """Each of the `texts` is the value of a bare name."""
    tree = sqlglot.parse_one(sql, read=_Calls)
    for column in [one for one in tree.find_all(exp.Column) if one.name in texts]:
        column.replace(exp.Literal.string(texts[column.name]))
    return _Porter().generate(tree, copy=False)


def filled(template: str, parts: Mapping[str, str]) -> str:
    """Spark SQL in which each bare name that is a key of `parts` stands for that part."""
    waiting = [name for name in parts if _WORD.findall(template).count(name) > 1]

    def bound(given: dict[str, str], names: Sequence[str]) -> str:
        if names:
            return let(given[names[0]], lambda value: bound({**given, names[0]: value}, names[1:]))
        return _WORD.sub(lambda word: f"({given[word[0]]})" if word[0] in given else word[0], template)

    return f"({bound(dict(parts), waiting)})"


class _Porter(Generator):
    def literal_sql(self, expression: exp.Literal) -> str:
        return text(expression.name) if expression.is_string else expression.name

    def identifier_sql(self, expression: exp.Identifier) -> str:
        return ident(expression.name) if expression.quoted else expression.name

    def cast_sql(self, expression: exp.Cast, safe_prefix: str | None = None) -> str:
        value, to = self.sql(expression.this), _TYPES.get(expression.to.this) or expression.to.sql("spark")
        if expression.to.is_type(T.DECIMAL):
            return numbers.read_decimal(f"CAST({value} AS STRING)", to)
        return f"{'try_cast' if safe_prefix else 'CAST'}({value} AS {to})"

    def dpipe_sql(self, expression: exp.DPipe) -> str:
        return self.binary(expression, "||")

    def array_sql(self, expression: exp.Array) -> str:
        return f"array({self.expressions(expression, flat=True)})"

    def bitwisenot_sql(self, expression: exp.BitwiseNot) -> str:
        return f"(~{self.sql(expression.this)})"

    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        name, given = expression.name.lower(), expression.expressions
        if name in _ALIKE:
            return f"{name}({', '.join(map(self.sql, given))})"
        write: Callable[..., str] | None = getattr(self, f"_{name}", None)
        if write is None:
            raise NotPortable("a form of a function")
        return write(*given)

    def _regexp_full_match(self, value: exp.Expr, regex: exp.Expr) -> str:
        return matches(self.sql(value), _constant(regex))

    def _regexp_matches(self, value: exp.Expr, regex: exp.Expr) -> str:
        return f"({self.sql(value)} RLIKE {text(portable(_constant(regex)))})"

    def _regexp_replace(self, value: exp.Expr, regex: exp.Expr, new: exp.Expr, *_: exp.Expr) -> str:
        """Where only the first match is asked for, there is but one."""
        return replaced(self.sql(value), _constant(regex), _constant(new))

    def _regexp_extract(self, value: exp.Expr, regex: exp.Expr, groups: exp.Expr | None = None) -> str:
        def group(x: str, number: object) -> str:
            return extracted(x, _constant(regex), number)

        if not isinstance(groups, exp.Array):
            return group(self.sql(value), groups.name if groups else 0)
        names = [self.sql(name) for name in groups.expressions]
        return let(
            self.sql(value),
            lambda x: f"named_struct({', '.join(f'{name}, {group(x, at)}' for at, name in enumerate(names, 1))})",
        )

    def _regexp_extract_all(self, value: exp.Expr, regex: exp.Expr, group: exp.Expr | None = None) -> str:
        return searching("regexp_extract_all", self.sql(value), _constant(regex), group or 0)

    def _regexp_split_to_array(self, value: exp.Expr, regex: exp.Expr) -> str:
        return searching("split", self.sql(value), _constant(regex))

    def _len(self, items: exp.Expr) -> str:
        return f"array_size({self.sql(items)})"

    def _trim(self, value: exp.Expr, characters: exp.Expr | None = None) -> str:
        """DuckDB takes every kind of space."""
        spaces = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
        return f"btrim({self.sql(value)}, {text(_constant(characters) if characters else spaces)})"

    def _chr(self, code: exp.Expr) -> str:
        return text(chr(int(code.name)))

    def _concat(self, *parts: exp.Expr) -> str:
        return f"concat_ws('', {', '.join(f'CAST({self.sql(part)} AS STRING)' for part in parts)})"

    def _starts_with(self, value: exp.Expr, start: exp.Expr) -> str:
        return f"startswith({self.sql(value)}, {self.sql(start)})"

    def _ends_with(self, value: exp.Expr, end: exp.Expr) -> str:
        return f"endswith({self.sql(value)}, {self.sql(end)})"

    def _list_position(self, items: exp.Expr, item: exp.Expr) -> str:
        return f"nullif(array_position({self.sql(items)}, {self.sql(item)}), 0)"

    def _printf(self, *_: exp.Expr) -> str:
        """Sail has no %g. It is one of two spellings that a number may have, and so fewer numbers pass."""
        return "CAST(NULL AS STRING)"

    def _try_strptime(self, value: exp.Expr, pattern: exp.Expr) -> str:
        return read_by_pattern(self.sql(value), _constant(pattern))

    def _strftime(self, moment: exp.Expr, pattern: exp.Expr) -> str:
        """Only ISO 8601 is used for its text. Any other pattern is, for its length."""
        if isinstance(moment.parent and moment.parent.parent, exp.Anonymous):
            return f"repeat(' ', {width_of(_constant(pattern))})"
        return f"date_format({self.sql(moment)}, 'yyyy-MM-dd HH:mm:ss.SSSSSS')"

    def _to_years(self, count: exp.Expr) -> str:
        return f"make_interval({self.sql(count)})"

    def _timezone(self, zone: exp.Expr, instant: exp.Expr) -> str:
        return _in_utc(f"unix_micros({self.sql(instant)})")

    def _epoch_ms(self, count: exp.Expr) -> str:
        return _in_utc(f"1000 * {self.sql(count)}")

    def _make_timestamp(self, count: exp.Expr) -> str:
        return _in_utc(self.sql(count))


def _in_utc(micros: str) -> str:
    def moment(x: str) -> str:
        spare = f"pmod({x}, 86400000000)"
        days, seconds = f"CAST(({x} - {spare}) DIV 86400000000 AS INT)", f"CAST({spare} AS DECIMAL(12, 0)) * 0.000001"
        day = f"CAST(date_from_unix_date({days}) AS STRING) || ' 00:00:00'"
        return f"(CAST({day} AS TIMESTAMP_NTZ) + make_dt_interval(0, 0, 0, {seconds}))"

    return let(f"({micros})", moment)


def _constant(node: exp.Expr) -> str:
    node = node.unnest()
    if isinstance(node, exp.DPipe):
        return _constant(node.this) + _constant(node.expression)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "chr":
        return chr(int(node.expressions[0].name))
    if not node.is_string:
        raise NotPortable("a regex or a replacement that varies by row")
    return node.name
