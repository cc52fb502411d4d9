"""What is sent to a cluster as it is written, having given the same there as on DuckDB. The rest is refused."""

from sqlglot import exp

from dq_assets.sparksql.casting import INTEGERS, T
from dq_assets.sparksql.native.porting import NotPortable
from dq_assets.sparksql.parsing import DqSpark

_LOGIC = "and or xor if case coalesce nvl2 nullif equalnull isnull isnotnull greatest least exists"
_NUMBERS = (
    "abs round floor ceil sign signum cbrt exp ln log10 log2 atan atan2 degrees radians hypot pi nanvl sinh cosh "
    "positive shiftleft shiftright bit_count getbit rand uuid"
)
_TEXTS = (
    "length octet_length bitlength upper lower trim btrim concat concatws replace translate instr strposition contains "
    "startswith endswith substring_index repeat reverse space ascii levenshtein find_in_set md5 sha sha2 hex"
)
_TIMES = (
    "currentdate currenttimestamp year quarter month day dayofmonth dayofweek dayofyear weekofyear dayname monthname "
    "hour minute second datediff tsordsadd addmonths lastday nextday date_format unixmicros unixdate "
    "date_from_unix_date timestamp_seconds timestamp_millis timestamp_micros"
)
_COLLECTIONS = (
    "array struct size cardinality array_size array_position arraymax arraymin array_distinct array_intersect "
    "array_except array_union arrayremove arraycompact arrayappend arrayprepend array_join flatten generateseries "
    "arrayfilter transform reduce map_contains_key mapkeys mapvalues varmap explode"
)
_AGGREGATES = (
    "count countif sum avg min max stddev stddevpop stddevsamp variance variancepop logicaland logicalor "
    "first last arrayagg arrayuniqueagg arraysort rownumber rank denserank ntile lag lead firstvalue lastvalue"
)
FUNCTIONS = frozenset(f"{_LOGIC} {_NUMBERS} {_TEXTS} {_TIMES} {_COLLECTIONS} {_AGGREGATES}".split())
_LOOK_AT_ITEMS = {"array_contains", "array_position", "array_join", "arrayremove", "arrayappend", "arrayprepend"}
_CLAUSES: dict[type[exp.Expr], str] = {
    exp.Pivot: "PIVOT or UNPIVOT",
    exp.TableSample: "TABLESAMPLE",
    exp.AtTimeZone: "the function from_utc_timestamp",
    exp.FromTimeZone: "the function to_utc_timestamp",
}


def refuse_unproven(node: exp.Expr) -> None:
    if clause := _CLAUSES.get(type(node)):
        raise NotPortable(clause)
    if isinstance(node, exp.With) and node.recursive:
        raise NotPortable("WITH RECURSIVE")
    if isinstance(node, exp.Predicate) and (isinstance(node.this, exp.Tuple | exp.Struct) or _is_struct(node.this)):
        if not isinstance(node, exp.Is):
            raise NotPortable("a comparison of structs or of lists in brackets")
    elif isinstance(node, exp.Func) and _name(node) not in FUNCTIONS:
        raise NotPortable(f"the function {node.sql(DqSpark, normalize_functions='lower').partition('(')[0]}")


def refuse_forms(tree: exp.Expr, timezone: str) -> None:
    """Those uses of what is otherwise proven, in which Sail or Spark has given other answers."""
    for node in tree.walk():
        if form := _differing_form(node, timezone):
            raise NotPortable(form)


def _differing_form(node: exp.Expr, timezone: str) -> str | None:
    if isinstance(node, exp.Intersect | exp.Except) and not node.args.get("distinct"):
        return f"{node.key.upper()} ALL"
    if isinstance(node, exp.In) and node.args.get("query") and not _is_plain_filter(node):
        return "IN or NOT IN with a subquery in that place, for which there is EXISTS"
    if isinstance(node, exp.Any | exp.All) and node.find(exp.Select):
        return f"{node.key.upper()} with a subquery"
    if isinstance(node, exp.IgnoreNulls) and isinstance(node.this, exp.Lag | exp.Lead):
        return f"{node.this.key} with IGNORE NULLS"
    if isinstance(node, exp.Window) and (part := node.this.find(exp.Filter, exp.ArrayAgg, exp.ArrayUniqueAgg)):
        return f"{'FILTER' if isinstance(part, exp.Filter) else 'collect_list or collect_set'} in a window"
    if isinstance(node, exp.Interval) and node.text("unit").upper().startswith("QUARTER"):
        return "an interval of quarters"
    if isinstance(node, exp.Interval) and timezone != "UTC" and not _is_added_alone(node):
        return f"an interval that is not alone after + or -, in the zone {timezone}"
    if not isinstance(node, exp.Func) or (first := next(node.iter_expressions(), None)) is None:
        return None
    if _name(node) == "timestamp_seconds" and not first.is_type(*INTEGERS):
        return "timestamp_seconds of other numbers than integers"
    items = first.type.expressions if first.type and first.is_type(T.ARRAY) else []
    has_floats = any(item.is_type(T.DOUBLE, T.FLOAT) for item in items)
    return f"{_name(node)} of an array of doubles" if has_floats and _name(node) in _LOOK_AT_ITEMS else None


def _is_plain_filter(test: exp.In) -> bool:
    """Only there does Sail heed a NULL among the subquery's values."""
    user, is_negated = test.parent, bool(test.args.get("negate"))
    if isinstance(user, exp.Not):
        user, is_negated = user.parent, not is_negated
    while isinstance(user, exp.Paren | exp.And) or (isinstance(user, exp.Or) and not is_negated):
        user = user.parent
    inner = test.args["query"]
    own = {source.alias_or_name for source in inner.find_all(exp.Table, exp.Subquery, exp.Lateral)}
    is_correlated = any(column.table and column.table not in own for column in inner.find_all(exp.Column))
    return isinstance(user, exp.Where | exp.Having) and not (is_negated and is_correlated)


def _is_added_alone(interval: exp.Interval) -> bool:
    shift = interval.parent
    if not isinstance(shift, exp.Add | exp.Sub) or interval.arg_key != "expression":
        return False
    return not shift.this.find(exp.Interval)


def _name(call: exp.Func) -> str:
    return call.name.lower() if isinstance(call, exp.Anonymous) else call.key


def _is_struct(value: object) -> bool:
    return isinstance(value, exp.Expr) and value.is_type(T.STRUCT)
