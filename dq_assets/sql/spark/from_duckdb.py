"""This package's own DuckDB SQL as Spark SQL, so that how a value is read is written down once.

It knows only what that SQL uses, and raises `NotPortable` for the rest.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB

from dq_assets.sql.errors import NotPortable as NotPortable
from dq_assets.sql.parse.trees import swap
from dq_assets.sql.spark import numbers
from dq_assets.sql.spark.quoting import ident, let, text
from dq_assets.sql.spark.regexes import extracted, matches, portable, replaced, searching
from dq_assets.sql.spark.strptime import read_by_pattern, width_of

T = exp.DataType.Type
_MARK = "_dq_"
_TYPES = {T.VARCHAR: "STRING", T.TEXT: "STRING", T.TIMESTAMPTZ: "TIMESTAMP", T.TIMESTAMP: "TIMESTAMP_NTZ"}
_ALIKE = {"coalesce", "nullif", "least", "greatest", "length", "lower", "left", "lpad", "replace", "contains"}
_ALIKE |= {"abs", "substr", "isnan", "year", "round"}
_WORD = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`|\w+", re.DOTALL)


@lru_cache(maxsize=4096)
def port(sql: str, /, **texts: str) -> str:
    """Each of the `texts` is the value of a bare name."""
    dialect = DuckDB()
    tokens = dialect.tokenize(sql)
    # sqlglot leaves a call as it was written only if it does not know the name.
    for token, after in pairwise(tokens):
        if after.token_type is TokenType.L_PAREN and token.text.islower() and token.token_type is not TokenType.STRING:
            token.token_type, token.text = TokenType.VAR, f"{_MARK}{token.text}"
    [tree] = filter(None, dialect.parser().parse(tokens, sql))
    for column in [one for one in tree.find_all(exp.Column) if one.name in texts]:
        column.replace(exp.Literal.string(texts[column.name]))
    return _Porter().sql(tree)


def filled(template: str, parts: Mapping[str, str]) -> str:
    """Spark SQL in which each bare name that is a key of `parts` stands for that part."""
    waiting = [name for name in parts if _WORD.findall(template).count(name) > 1]

    def bound(given: dict[str, str], names: Sequence[str]) -> str:
        if names:
            return let(given[names[0]], lambda value: bound({**given, names[0]: value}, names[1:]))
        return _WORD.sub(lambda word: f"({given[word[0]]})" if word[0] in given else word[0], template)

    return f"({bound(dict(parts), waiting)})"


class _Porter:
    def sql(self, node: exp.Expr) -> str:
        """The parts that Spark writes as standard SQL does are left to sqlglot."""
        if (own := self._own(node)) is not None:
            return own
        holder = exp.Paren(this=node.copy())
        waiting = [holder.this]
        while waiting:
            if (own := self._own(part := waiting.pop())) is None:
                waiting += part.iter_expressions()
            else:
                swap(part, exp.Var(this=own))
        return str(holder.this.sql(copy=False))

    def _own(self, node: exp.Expr) -> str | None:
        match node:
            case exp.Literal():
                return text(node.name) if node.is_string else node.name
            case exp.Identifier():
                return ident(node.name) if node.quoted else node.name
            case exp.Cast():
                return self._cast(node)
            case exp.Array():
                return f"array({', '.join(map(self.sql, node.expressions))})"
            case exp.BitwiseNot():
                return f"(~{self.sql(node.this)})"
            case exp.Anonymous():
                return self._call(node)
        return None

    def _cast(self, cast: exp.Cast) -> str:
        value, to = self.sql(cast.this), _TYPES.get(cast.to.this) or cast.to.sql("spark")
        if cast.to.is_type(T.DECIMAL):
            return numbers.read_decimal(f"CAST({value} AS STRING)", to)
        return f"{'try_cast' if isinstance(cast, exp.TryCast) else 'CAST'}({value} AS {to})"

    def _call(self, call: exp.Anonymous) -> str:
        name, given = call.name.removeprefix(_MARK), call.expressions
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
    if isinstance(node, exp.Anonymous) and node.name == f"{_MARK}chr":
        return chr(int(node.expressions[0].name))
    if not node.is_string:
        raise NotPortable("a regex or a replacement that varies by row")
    return node.name
