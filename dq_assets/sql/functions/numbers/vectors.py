"""Functions of arrays of floats. Spark computes them in doubles, and gives NULL if an item is NULL."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import case, checked, joined, mapped, once, sql
from dq_assets.sql.typed.datatypes import BOOLEAN, DOUBLE, FLOAT, STRING, array_of
from dq_assets.sql.typed.values import Value

VECTORS = Family()
_INFINITY = "CAST('inf' AS DOUBLE)"
_LENGTHS = "sqrt(list_inner_product(a, a) * list_inner_product(b, b))"
_OF_TWO = {
    "vector_inner_product": "list_inner_product(a, b)",
    "vector_l2_distance": "list_distance(a, b)",
    "vector_cosine_similarity": f"list_inner_product(a, b) / nullif({_LENGTHS}, 0)",
}
_SIZES = "list_transform(a, lambda _dq_v: abs(_dq_v))"
_NORM = (
    "CASE WHEN list_count(a) < len(a) OR b IS NULL THEN NULL WHEN len(a) = 0 THEN 0 "
    f"WHEN b = 2 THEN sqrt(list_inner_product(a, a)) WHEN b = 1 THEN list_sum({_SIZES}) ELSE list_max({_SIZES}) END"
)


def _doubles(vector: Value) -> Value:
    return sql(array_of(DOUBLE), "a", vector)


def _of_two(template: str, first: Value, second: Value) -> Value:
    def build(x: Value, y: Value) -> Value:
        are_whole = "len(a) = len(b) AND list_count(a) = len(a) AND list_count(b) = len(b)"
        found = sql(DOUBLE, f"CASE WHEN {are_whole} THEN {template} END", _doubles(x), _doubles(y))
        sizes = "'vectors of ' || len(a) || ' and ' || len(b) || ' items cannot be compared'"
        return checked(cast(found, FLOAT), sql(STRING, f"CASE WHEN len(a) <> len(b) THEN {sizes} END", x, y))

    return once(build, first, second)


for _name, _template in _OF_TWO.items():
    VECTORS.built(f"{_name}(ARRAY<FLOAT>, ARRAY<FLOAT>)")(partial(_of_two, _template))


def _norm(vector: Value, degree: Value) -> Value:
    is_wrong = sql(BOOLEAN, f"a IS NOT NULL AND b NOT IN (1, 2, {_INFINITY})", vector, degree)
    problem = joined(cast(degree, STRING), " is no degree of a norm: use 1, 2 or float('inf')")
    return checked(sql(DOUBLE, _NORM, _doubles(vector), degree), case(is_wrong, problem))


VECTORS.built("vector_norm(ARRAY<FLOAT>, FLOAT = 2)")(lambda *given: cast(once(_norm, *given), FLOAT))


@VECTORS.built("vector_normalize(ARRAY<FLOAT>, FLOAT = 2)")
def _normalized(vector: Value, degree: Value) -> Value:
    def scaled(x: Value, norm: Value) -> Value:
        items = mapped(x, lambda item: cast(sql(DOUBLE, "CAST(a AS DOUBLE) / b", item, norm), FLOAT))
        return case(sql(BOOLEAN, "b <> 0 OR (b = 0 AND len(a) = 0)", x, norm), items)

    return once(lambda x, y: once(scaled, x, _norm(x, y)), vector, degree)
