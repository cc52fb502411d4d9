"""What is sent to a cluster as it is written, having given the same there as on DuckDB. The rest is refused."""

from sqlglot import exp

from dq_assets.sparksql.casting import T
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
    "count countif sum avg min max argmin argmax stddev stddevpop stddevsamp variance variancepop logicaland logicalor "
    "first last anyvalue arrayagg arrayuniqueagg arraysort rownumber rank denserank ntile lag lead firstvalue lastvalue"
)
FUNCTIONS = frozenset(f"{_LOGIC} {_NUMBERS} {_TEXTS} {_TIMES} {_COLLECTIONS} {_AGGREGATES}".split())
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


def _name(call: exp.Func) -> str:
    return call.name.lower() if isinstance(call, exp.Anonymous) else call.key


def _is_struct(value: object) -> bool:
    return isinstance(value, exp.Expr) and value.is_type(T.STRUCT)
