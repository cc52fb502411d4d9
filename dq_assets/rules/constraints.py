"""A condition as the text of a Delta CHECK constraint, which each writer runs in an SQL engine of its own.

Only what is known to mean the same in Spark and in delta-rs is written, and all else is refused.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import suggest
from dq_assets.rules import portable_values as values
from dq_assets.rules.conditions import parse_condition
from dq_assets.rules.portable_regexes import portable_regex
from dq_assets.rules.portable_values import EXACT, NUMBERS, NotPortable, Sort, Value
from dq_assets.spec.rules import slug
from dq_assets.sql.functions import calls_in
from dq_assets.sql.parse.parser import DqSpark, Subject

_OPERATORS: dict[type[exp.Expr], str] = {
    **{exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="},
    **{exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM"},
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*"},
}
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime)
_SYNONYMS = {
    **dict.fromkeys(("len", "char_length", "character_length"), "length"),
    **dict.fromkeys(("rlike", "regexp", "regexp_like"), "regexplike"),
    **{"lcase": "lower", "ucase": "upper", "substr": "substring", "nvl": "coalesce", "ifnull": "coalesce", "iff": "if"},
}
_FUNCTIONS = {
    *("regexplike", "startswith", "endswith", "length", "lower", "upper", "trim", "ltrim", "rtrim", "substring"),
    *("left", "right", "year", "month", "day", "isnan", "abs", "mod", "coalesce", "if"),
}
_LONGEST = 1_000_000


def constraint_key(name: str) -> str:
    """A constraint's name in the table, where Spark keeps it in lower case."""
    return slug(name).lower()


def verify_constraint(sql: str, subject: Subject) -> None:
    """What can be refused before the columns' types are known."""
    condition = parse_condition(sql, subject)
    if condition.find(*_CLOCKS) or calls_in(condition, "clock", "day"):
        raise _refusal("reads the clock, so a stored row could come to break it", subject)


def constraint_text(sql: str, columns: pa.Schema, timezone: str, subject: Subject) -> str:
    try:
        return _Writer(columns, timezone, subject).of(parse_condition(sql, subject), "boolean").sql
    except NotPortable as error:
        raise _refusal(str(error), subject) from None


def _refusal(why: str, subject: Subject) -> Exception:
    return subject.error(
        f"cannot be a Delta constraint that means the same in Spark and in delta-rs: it {why}. "
        f"{'Or else make' if '. ' in why else 'Make'} it an expectation, "
        "with @dq.expect_or_quarantine or EXPECT (...) ON VIOLATION QUARANTINE ROW, which binds dq-assets alone."
    )


@dataclass(frozen=True)
class _Writer:
    """It has a method for each kind of node that it can write, named for the node's key or its function."""

    columns: pa.Schema
    timezone: str
    subject: Subject

    def of(self, node: exp.Expr, *sorts: Sort) -> Value:
        node = node.unnest()
        key = node.key if type(node) not in _OPERATORS else "compare" if isinstance(node, exp.Predicate) else "compute"
        if isinstance(node, exp.Anonymous):
            key = _function(node) if _function(node) in _FUNCTIONS else "unknown"
        write: Callable[[exp.Expr], Value | None] = getattr(self, f"_{key}", lambda _: None)
        value = write(node)
        if value is None:
            raise NotPortable(f"uses {node.sql(DqSpark, normalize_functions='lower')[:80]}")
        if len(value.sql) > _LONGEST:
            raise NotPortable(
                f"is over the limit of {_LONGEST:,} characters once its repeated operands are written out"
            )
        if sorts and value.sort not in sorts:
            raise NotPortable(f"uses {node.sql(DqSpark)[:80]}, which is no {sorts[0] if len(sorts) == 1 else 'number'}")
        return _test(f"NOT ({value.sql})") if node.args.get("negate") else value

    def _part(self, node: exp.Expr, *sorts: Sort) -> Value:
        """As `of`, to stand beside an operator. The two differ on what binds more tightly."""
        value = self.of(node, *sorts)
        is_whole = (
            isinstance(node.unnest(), exp.Column | exp.Func | exp.Boolean | exp.Null) or value.literal is not None
        )
        return value if is_whole and not isinstance(node.unnest(), exp.Binary) else replace(value, sql=f"({value.sql})")

    def _alike(self, nodes: Sequence[exp.Expr]) -> list[Value]:
        return values.alike([self._part(node) for node in nodes], self.timezone)

    def _column(self, node: exp.Column) -> Value:
        fields, path, dtype = list(self.columns), [], pa.null()
        for part in node.parts:
            field = next((field for field in fields if field.name.lower() == part.name.lower()), None)
            if field is None:
                hint = suggest(part.name, [field.name for field in fields], "columns")
                raise self.subject.error(f'uses "{part.name}", which the table does not store.', fix=hint)
            if "`" in field.name or "${" in field.name:
                raise NotPortable(f'names "{field.name}"')
            # delta-rs matches a name by its letter case.
            path.append(f"`{field.name}`")
            fields, dtype = list(field.type) if pa.types.is_struct(field.type) else [], field.type
        # In a write, delta-rs reads a field of a NULL struct as if the struct were there.
        present = " AND ".join(f"{'.'.join(path[:end])} IS NOT NULL" for end in range(1, len(path)))
        return values.column(f"CASE WHEN {present} THEN {'.'.join(path)} END" if present else path[0], dtype)

    def _literal(self, node: exp.Literal) -> Value:
        return values.text(node.name) if node.is_string else values.number(node.name)

    def _rawstring(self, node: exp.RawString) -> Value:
        return values.text(node.name)

    def _boolean(self, node: exp.Boolean) -> Value:
        return _test("true" if node.this else "false")

    def _null(self, _: exp.Null) -> Value:
        return Value("NULL", "null")

    def _cast(self, node: exp.Cast) -> Value | None:
        """DATE '...' and TIMESTAMP '...'. Other casts accept other text, and round otherwise."""
        is_timestamp = node.to.is_type("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ")
        if not node.this.is_string or not (is_timestamp or node.to.is_type("DATE")):
            return None
        return values.moment(node.this.name, "timestamp" if is_timestamp else "date", self.timezone)

    def _not(self, node: exp.Not) -> Value:
        return _test(f"NOT {self._part(node.this, 'boolean').sql}")

    def _and(self, node: exp.Connector) -> Value:
        return _test(f" {node.key.upper()} ".join(self._part(one, "boolean").sql for one in node.flatten()))

    _or = _and

    def _is(self, node: exp.Is) -> Value:
        is_null = isinstance(node.expression, exp.Null)
        value = self._part(node.this) if is_null else self._part(node.this, "boolean")
        return _test(f"{value.sql} IS {node.expression.sql()}")

    def _compare(self, node: exp.Binary) -> Value:
        left, right = self._alike([node.left, node.right])
        return _test(values.compared(left, _OPERATORS[type(node)], right))

    def _between(self, node: exp.Between) -> Value:
        value, low, high = self._alike([node.this, node.args["low"], node.args["high"]])
        return _test(f"{values.compared(value, '>=', low)} AND {values.compared(value, '<=', high)}")

    def _in(self, node: exp.In) -> Value:
        value, *listed = self._alike([node.this, *node.expressions])
        if value.sort in ("float", "timestamp"):
            return _test(" OR ".join(f"({values.compared(value, '=', one)})" for one in listed))
        return _test(f"{value.sql} IN ({', '.join(one.sql for one in listed)})")

    def _like(self, node: exp.Like) -> Value | None:
        pattern = self.of(node.expression, "text")
        # Spark refuses a backslash that escapes nothing.
        if pattern.literal is None or "\\" in pattern.literal.replace("\\\\", "").replace("\\%", "").replace("\\_", ""):
            return None
        return _test(f"{self._part(node.this, 'text').sql} LIKE {pattern.sql}")

    def _regexplike(self, node: exp.Expr) -> Value | None:
        text, regex = node.iter_expressions()
        if (pattern := self.of(regex, "text").literal) is None:
            return None
        try:
            return _test(f"regexp_like({self.of(text, 'text').sql}, {values.text(portable_regex(pattern)).sql})")
        except ValueError as error:
            raise NotPortable(f"has a regex with {error}") from None

    def _startswith(self, node: exp.Expr) -> Value | None:
        text, wanted = (self.of(one, "text") for one in node.expressions)
        if not wanted.literal:
            return None
        side = "left" if node.name.lower() == "startswith" else "right"
        return _test(f"({side}({text.sql}, {len(wanted.literal)}) = {wanted.sql})")

    _endswith = _startswith

    def _length(self, node: exp.Expr) -> Value:
        return Value(f"character_length({self.of(node.expressions[0], 'text').sql})", "integer", 10)

    def _lower(self, node: exp.Expr) -> Value | None:
        text, *others = node.expressions
        return None if others else Value(f"{_function(node)}({self.of(text, 'text').sql})", "text")

    _upper = _trim = _ltrim = _rtrim = _lower

    def _substring(self, node: exp.Expr) -> Value | None:
        """The two count differently from the end, and before the start."""
        text, *numbers = node.expressions
        if not all(isinstance(one, exp.Literal) and one.is_int and 0 < int(one.name) < 2**30 for one in numbers):
            return None
        return Value(
            f"{_function(node)}({self.of(text, 'text').sql}, {', '.join(one.name for one in numbers)})", "text"
        )

    _left = _right = _substring

    def _year(self, node: exp.Expr) -> Value:
        """Not of a timestamp, whose day depends on the session's zone."""
        return Value(f"extract({node.name.upper()} FROM {self.of(node.expressions[0], 'date').sql})", "integer", 10)

    _month = _day = _year

    def _isnan(self, node: exp.Expr) -> Value:
        return _test(f"coalesce(isnan({self.of(node.expressions[0], 'float').sql}), false)")

    def _neg(self, node: exp.Expr) -> Value:
        value = values.as_decimal(self.of(next(node.iter_expressions()), *NUMBERS))
        return replace(value, sql=f"{'-' if isinstance(node, exp.Neg) else 'abs'}({value.sql})", literal=None)

    _abs = _neg

    def _compute(self, node: exp.Binary) -> Value:
        left, right = (self._part(side, *NUMBERS) for side in (node.left, node.right))
        operator = _OPERATORS[type(node)]
        if left.sort not in EXACT or right.sort not in EXACT:
            return Value(f"{values.as_float(left).sql} {operator} {values.as_float(right).sql}", "float")
        if isinstance(node, exp.Mul):
            whole, scale = left.whole + right.whole + 1, left.scale + right.scale
        else:
            whole, scale = max(left.whole, right.whole) + 1, max(left.scale, right.scale)
        values.verify_digits(whole, scale)
        return Value(
            f"{values.as_decimal(left).sql} {operator} {values.as_decimal(right).sql}", "decimal", whole, scale
        )

    def _div(self, node: exp.Expr) -> Value:
        """Only Spark raises on a zero, and the two give a quotient of decimals different scales."""
        left, right = (self._part(side, *NUMBERS) for side in node.iter_expressions())
        is_remainder = not isinstance(node, exp.Div)
        if right.literal is None or not float(right.literal) > 0:
            raise NotPortable("divides by something other than a positive number. Multiply the other side instead")
        if is_remainder and left.sort == right.sort == "integer":
            return Value(f"{left.sql} % {right.sql}", "integer", left.whole)
        if is_remainder or ("decimal" in (left.sort, right.sort) and left.sort != "float"):
            raise NotPortable(f"uses {node.sql(DqSpark)}, which is not of whole numbers")
        return Value(f"{values.as_float(left).sql} / {values.as_float(right).sql}", "float")

    _mod = _div

    def _coalesce(self, node: exp.Expr) -> Value:
        choices = self._alike(node.expressions)
        return _either(f"coalesce({', '.join(choice.sql for choice in choices)})", choices)

    def _if(self, node: exp.Expr) -> Value:
        test, chosen, otherwise = node.expressions
        return self._case(exp.case().when(test, chosen).else_(otherwise))

    def _case(self, node: exp.Case) -> Value:
        branches = node.args["ifs"]
        tests = [self.of(node.this.eq(one.this) if node.this else one.this, "boolean") for one in branches]
        choices = self._alike([*(one.args["true"] for one in branches), node.args.get("default") or exp.null()])
        whens = (f"WHEN {test.sql} THEN {choice.sql}" for test, choice in zip(tests, choices, strict=False))
        return _either(f"CASE {' '.join(whens)} ELSE {choices[-1].sql} END", choices)


def _function(call: exp.Expr) -> str:
    return _SYNONYMS.get(call.name.lower(), call.name.lower())


def _test(sql: str) -> Value:
    return Value(sql, "boolean")


def _either(sql: str, choices: Sequence[Value]) -> Value:
    sorts: list[Sort] = [choice.sort for choice in choices if choice.sort != "null"] or [choices[0].sort]
    if any(choice.sort == "timestamp" and choice.literal for choice in choices):
        raise NotPortable("chooses between a column and a fixed time")
    whole, scale = max(choice.whole for choice in choices), max(choice.scale for choice in choices)
    return Value(sql, "decimal" if "decimal" in sorts else sorts[0], whole, scale)
