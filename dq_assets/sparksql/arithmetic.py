"""Spark's arithmetic, where DuckDB's would give another answer."""

from sqlglot import exp

from dq_assets.sparksql.casting import INTEGERS, NUMBERS, T, cast
from dq_assets.sparksql.templates import duckdb

_BY_NAME: dict[type[exp.Expr], str] = {exp.Add: "add", exp.Sub: "subtract", exp.Mul: "multiply"}


def rewrite_number(node: exp.Expr) -> exp.Expr:
    if type(node) in _BY_NAME and node.this.is_type(*INTEGERS) and node.expression.is_type(*INTEGERS):
        # Given the operator, DuckDB turns `i + 1 > 0` into `i > -1`, and misses the overflow.
        return duckdb(f"{_BY_NAME[type(node)]}(x, y)", x=_full_width(node.this), y=_full_width(node.expression))
    if isinstance(node, exp.Neg) and node.this.is_type(*INTEGERS) and not node.is_number:
        return duckdb("subtract(x)", x=node.this)
    if isinstance(node, exp.Mul) and _may_outgrow_18_digits(node.this, node.expression) and _is_compared(node):
        return duckdb("x * CAST(1 AS DECIMAL(19, 0)) * y", x=node.this, y=node.expression)
    if isinstance(node, exp.Div):
        # sqlglot assumes the Spark that gave NULL for a division by zero.
        node.set("safe", False)
    if isinstance(node, exp.Mod) and not (node.expression.is_number and node.expression.to_py()):
        # The division raises where DuckDB's remainder would be NULL.
        node.set("expression", duckdb("CASE WHEN 1 / x IS NOT NULL THEN x END", x=node.expression))
    if isinstance(node, exp.IntDiv):
        are_whole = node.this.is_type(*INTEGERS) and node.expression.is_type(*INTEGERS)
        quotient = "CAST(x AS BIGINT) // y" if are_whole else "CAST((x - x % y) / y AS BIGINT)"
        return duckdb(quotient, x=node.this, y=node.expression)
    if isinstance(node, exp.CountIf) and not isinstance(node.this, exp.Distinct):
        # DuckDB's is NULL where no row has a verdict.
        return exp.Count(this=exp.case().when(node.this, exp.Literal.number(1)))
    if isinstance(node, exp.IsNan):
        return duckdb("coalesce(isnan(x), false)", x=node.this)
    if type(node) is exp.Quantile:
        values = cast(node.this, "DOUBLE")
        return exp.Anonymous(this="quantile_cont", expressions=[values, node.args["quantile"].copy()])
    if isinstance(node, exp.Floor | exp.Ceil) and not node.args.get("decimals") and node.this.is_type(*NUMBERS):
        if node.this.is_type(*INTEGERS):
            return cast(node.this, "BIGINT")
        whole = f"CAST(CASE WHEN isnan(x) THEN 0 ELSE {node.key}(x) END AS BIGINT)"
        return node if node.this.is_type(T.DECIMAL) else duckdb(whole, x=node.this)
    if isinstance(node, exp.Round) and node.this.is_type(T.DOUBLE) and not node.this.is_number:
        # Spark rounds the number as it is written: 1.005 is 1.01, although its double is a little less.
        written = "TRY_CAST(CAST(x AS VARCHAR) AS DECIMAL(38, 18))"
        places = node.args.get("decimals") or exp.Literal.number(0)
        if places.is_number:
            exact = f"CAST(CAST(round({written}, n) AS VARCHAR) AS DOUBLE)"
            return duckdb(f"coalesce({exact}, round(x, n))", x=node.this, n=places)
    return node


def _full_width(operand: exp.Expr) -> exp.Expr:
    """A whole literal is an INT. DuckDB would give it the type of a TINYINT beside it."""
    return cast(operand, "INT") if operand.is_int and -(2**31) <= operand.to_py() < 2**31 else operand


def _may_outgrow_18_digits(*factors: exp.Expr) -> bool:
    """DuckDB keeps the product of two short decimals to 18 digits, and raises beyond them."""
    are_exact = all(factor.is_type(T.DECIMAL, *INTEGERS) and not factor.is_number for factor in factors)
    return are_exact and any(factor.is_type(T.DECIMAL) for factor in factors)


def _is_compared(product: exp.Expr) -> bool:
    """Anywhere else, a type of 38 digits could cost another value its decimal places."""
    user = product.parent
    while isinstance(user, exp.Paren | exp.Add | exp.Sub | exp.Mul | exp.Neg | exp.Abs | exp.Round):
        user = user.parent
    return isinstance(user, exp.Predicate)
