"""Spark's `get_json_object` and `from_json`, keeping every digit of a number.

DuckDB reads numbers as doubles. Where that could change one, they pass through it as marked strings.
"""

from sqlglot import exp

from dq_assets.sparksql.casting import T, cast
from dq_assets.sparksql.json_text import IS_JSON, IS_JSON_OR_NAN
from dq_assets.sparksql.quoting import json_pointer, text
from dq_assets.sparksql.templates import duckdb

STRING_OR_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?[0-9][0-9.eE+-]*)'
FRAGILE_NUMBER = r"[:,\[]\s*(-0\b|-?([0-9.]{16}|[0-9.]+[eE]|[0-9]+\.[0-9]*0\b|0\.000))"
"""A double prints back as it was written unless it is long or tiny, or has an exponent or a zero that adds nothing."""

_MARK = "c1f0a9e4d7b2dq"
_WRAPPED = f"regexp_replace(x, {text(STRING_OR_NUMBER)}, '\\1' || chr(1) || '\\2' || chr(2), 'g')"
_MARKED = (
    f"WHEN regexp_matches(x, {text(FRAGILE_NUMBER)}) "
    f"""THEN replace(replace(replace({_WRAPPED}, chr(1) || chr(2), ''), chr(1), '"{_MARK}'), chr(2), '"') ELSE x END"""
)
_UNMARKED = f"""regexp_replace(x, '^{_MARK}|"{_MARK}([^"]*)"', '\\1', 'g')"""


def rewrite_json(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.JSONExtractScalar):
        marked = duckdb(f"CASE WHEN NOT {IS_JSON.format('x')} THEN NULL {_MARKED}", x=node.this)
        if node.expression.find(exp.JSONPathWildcard):
            found = exp.JSONExtract(this=marked, expression=node.expression.copy())
            return duckdb(_UNMARKED, x=duckdb("nullif(CAST(to_json(x) AS VARCHAR), '[]')", x=found))
        value = duckdb(_UNMARKED, x=exp.JSONExtractScalar(this=marked, expression=node.expression.copy()))
        is_whole = isinstance(node.expression, exp.JSONPath) and len(node.expression.expressions) == 1
        return duckdb("coalesce(y, CASE WHEN x IS NOT NULL THEN 'null' END)", x=marked, y=value) if is_whole else value
    if isinstance(node, exp.JSONFormat) and node.this.is_type(T.STRUCT):
        # Spark leaves out a field that is NULL, and so does a patch.
        return duckdb("CAST(json_merge_patch('{}', to_json(x)) AS VARCHAR)", x=node.this)
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.FromJson):
        marked = duckdb(f"CASE WHEN NOT {IS_JSON_OR_NAN.format('x')} THEN NULL {_MARKED}", x=node.this.this)
        return _converted(marked, node.to, 0)
    return node


def _converted(value: exp.Expr, kind: exp.DataType, depth: int) -> exp.Expr:
    """`value` is JSON, or the text of a scalar. One that is not of its type is an error, where Spark gives NULL."""
    if kind.this not in (T.ARRAY, T.STRUCT, T.MAP):
        plain = duckdb(_UNMARKED, x=value)
        plain.type = exp.DataType.build("TEXT")
        return cast(plain, kind)
    name = f"_dq_json_{depth}"
    item = exp.to_identifier(name)
    if kind.this is T.STRUCT:
        fields = [
            exp.PropertyEQ(
                this=exp.to_identifier(field.name, quoted=True),
                expression=_converted(
                    duckdb(f"json_extract_string(x, {json_pointer(field.name)})", x=item), field.kind, depth + 1
                ),
            )
            for field in kind.expressions
        ]
        built = duckdb(f"list_transform([x], lambda {name}: y)[1]", x=value, y=exp.Struct(expressions=fields))
    else:
        each = _converted(item, kind.expressions[-1], depth + 1)
        path = "$[*]" if kind.this is T.ARRAY else "$.*"
        built = duckdb(f"list_transform(json_extract_string(x, '{path}'), lambda {name}: y)", x=value, y=each)
        built = built if kind.this is T.ARRAY else duckdb("map(json_keys(x), y)", x=value, y=built)
    shape = "ARRAY" if kind.this is T.ARRAY else "OBJECT"
    wrong = f"CAST('the text ' || x || ', which is no JSON {shape.lower()},' AS INT) = 0"
    return duckdb(
        f"CASE WHEN TRY(json_type(x)) = '{shape}' THEN y WHEN x IS NULL OR {wrong} THEN NULL END", x=value, y=built
    )
