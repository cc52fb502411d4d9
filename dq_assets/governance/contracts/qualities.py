"""A contract's quality rules and bounds as conditions over one row."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import ProjectError
from dq_assets.governance.contracts import vocabulary as v
from dq_assets.governance.contracts.documents import Scalar, Section
from dq_assets.governance.contracts.terms import Demand, Property, Terms
from dq_assets.rules.date_patterns import read_pattern
from dq_assets.rules.texts import not_null_text, spark_name, unique_text
from dq_assets.spec.rules import Action
from dq_assets.spec.types import is_number, sql_name
from dq_assets.sql.duckdb.quoting import spark_text
from dq_assets.sql.parse.parser import DqSpark, Subject, parse_query

_OPERATORS = (
    *("mustBe", "mustNotBe", "mustBeGreaterThan", "mustBeGreaterOrEqualTo"),
    *("mustBeLessThan", "mustBeLessOrEqualTo", "mustBeBetween", "mustNotBeBetween"),
)
_MILD = ("warning", "warn", "info", "low", "minor")
_EARLIER_NAMES = {
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
    "nullCount": "nullValues",
    "nullCheck": "nullValues",
}
_FORMATS = {
    "email": "is_email({})",
    "uuid": "is_uuid({})",
    "ipv4": "is_ip_address({}, 4)",
    "ipv6": "is_ip_address({}, 6)",
}
_LIMITS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_SIZES = {
    "minLength": "length({}) >=",
    "maxLength": "length({}) <=",
    "minItems": "size({}) >=",
    "maxItems": "size({}) <=",
}
_PARTS = re.compile(
    r"""([`"]?)\$?\{(?:(?P<object>object|table|model)|(?P<property>property|column|field))\}\1"""
    r"""|'(?:\\.|[^'\\])*'|`[^`]*`|"[^"]*"|--.*"""
)
"""A placeholder, or a stretch of a query in which nothing is one."""
_WHOLE_TABLES = "Write it as a dq.check, which is a query over whole tables."


class NoRule(Exception):
    """Says why a quality rule cannot be one of ours."""


def action_of(custom: Section, key: str) -> Action | None:
    if (text := custom.text(key)) is not None and text not in list(Action):
        raise ProjectError(f'{key} is "{text}".', custom.location, fix=f"Write one of {', '.join(Action)}.")
    return Action(text) if text else None


def quality_demand(
    rule: Section, custom: Section, column: Property | None, terms: Terms, action: Action | None
) -> tuple[Demand, str | None]:
    """The rule, and what of it is lost. Raises `NoRule`."""
    metric = rule.text("metric") or rule.text("rule")
    kind = rule.text("type") or ("sql" if "query" in rule else "library" if metric else "text")
    metric = _EARLIER_NAMES.get(metric or "", metric)
    if kind == "sql":
        condition, ending = _counted(rule.text("query") or "", column, terms), "sql"
    elif kind == "library":
        arguments = rule.section("arguments")
        condition, ending = _library(rule, arguments, metric, column, terms.spellings)
        if unknown := arguments.rest():
            raise NoRule(f"its arguments {', '.join(unknown)} have no meaning here, and might change its own.")
    elif kind == "custom":
        raise NoRule(f"it is for the engine {rule.text('engine')}. Write it as a condition, with dq rules set.")
    else:
        raise NoRule("it is in words only. Write it as a condition, with dq rules set.")
    tolerance, severity = _tolerance(rule), (rule.text("severity") or "").lower()
    action = action_of(custom, v.ACTION) or action or (Action.WARN if severity in _MILD else Action.QUARANTINE)
    name = rule.text("name") or rule.text("id") or (f"{column.name}_{ending}" if column else ending)
    loss = tolerance and (
        f"its limit ({tolerance}), as a rule judges row by row. It only warns; a failure_rate alert has a limit."
    )
    own = (custom.flag(v.CONSTRAINT), next(iter(rule.texts("tags")), None) if v.ACTION in custom else None)
    return Demand(name, condition, Action.WARN if tolerance else action, rule.location, *own), loss


def option_demands(
    section: Section, options: Section, column: Property, action: Action, note: Callable[[str, str], None]
) -> Iterator[Demand]:
    """Of `enum` and `logicalTypeOptions`. Like the standard's metrics, they say nothing of NULL."""
    sql, tests = spark_name(column.name), dict[str, str]()

    def compare(key: str, form: str, values: Sequence[Scalar]) -> None:
        try:
            tests[key] = f"{sql} {form.format(_listed(values, column))}"
        except NoRule:
            note(f"{key}, with a value that is not of the column's type", column.name)

    if values := [value for one in section.sections("enum") if (value := one.scalar("value"))]:
        compare("enum", "IN ({})", values)
    for key, operator in _LIMITS.items():
        limit, strict = options.scalar(key), options.text(f"exclusive{key.capitalize()}") if key.islower() else None
        # Before version 3.1, exclusiveMinimum said of minimum whether it is.
        if limit and str(limit.text).lower() not in ("true", "false"):
            compare(key, f"{operator[0] if str(strict).lower() == 'true' else operator} {{}}", [limit])
    for key, measure in _SIZES.items():
        if (size := options.number(key)) is not None:
            tests[key] = f"{measure.format(sql)} {size:f}"
    if (step := options.number("multipleOf")) is not None:
        exact = sql if column.logical_type == "integer" else f"CAST({sql} AS DECIMAL(38,12))"
        tests["multipleOf"] = f"{exact} % {step:f} = 0"
    if pattern := options.text("pattern"):
        tests["pattern"] = f"{sql} RLIKE {spark_text(pattern)}"
    if (form := options.text("format")) in _FORMATS:
        tests["format"] = _FORMATS[str(form)].format(sql)
    elif form and form not in ("f32", column.pattern):
        note("logicalTypeOptions.format", column.name)
    for key, test in tests.items():
        ending = re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)
        yield Demand(f"{column.name}_{ending}", f"{sql} IS NULL OR {test}", action, section.location)


def _library(
    rule: Section, arguments: Section, metric: str | None, column: Property | None, spellings: Mapping[str, str]
) -> tuple[str, str]:
    """The condition, and a word for it."""
    if metric == "duplicateValues":
        names = tuple(spellings.get(name, name) for name in arguments.texts("properties"))
        if not (names or column):
            raise NoRule("it names no columns. List them under arguments: properties.")
        ending = "unique" if column else f"{'_'.join(names)}_unique"
        return unique_text((column.name,) if column and not names else names), ending
    if metric == "rowCount":
        raise NoRule(f"rowCount is not about single rows. {_WHOLE_TABLES}")
    if metric not in ("nullValues", "missingValues", "invalidValues"):
        raise NoRule(f"the metric {metric} is none of the standard's. Write it as a condition, with dq rules set.")
    if column is None:
        raise NoRule(f"{metric} is about one column. Put it under that property.")
    sql = spark_name(column.name)
    if metric == "nullValues":
        return not_null_text(column.name), "not_null"
    if metric == "missingValues":
        given = arguments.scalars("missingValues") or [Scalar(None, False), Scalar("", True)]
        words = [one for one in given if _could_be(one, column)]
        if column.dtype is None:
            is_other = f"CAST({sql} AS STRING) NOT IN ({', '.join(spark_text(str(one.text)) for one in words)})"
        else:
            is_other = f"{sql} NOT IN ({_listed(words, column)})"
        # In a column of another type, empty text is NULL.
        with_null = any(one.text is None or (one.text == "" and one not in words) for one in given)
        if not (words or with_null):
            raise NoRule("none of its values converts to the column's type, so the type's own rule holds them.")
        condition = (
            not_null_text(column.name) if not words else is_other if with_null else f"{sql} IS NULL OR {is_other}"
        )
        return condition, "not_missing"
    valid = [one for one in arguments.scalars("validValues") or rule.scalars("validValues") if one.text is not None]
    tests = [f"{sql} IN ({_listed(valid, column)})"] if valid else []
    tests += [f"{sql} RLIKE {spark_text(pattern)}"] if (pattern := arguments.text("pattern")) else []
    if not tests:
        raise NoRule("only validValues and pattern say here what is valid. Give one of them under arguments.")
    return f"{sql} IS NULL OR {tests[0] if len(tests) == 1 else f'({tests[0]} AND {tests[1]})'}", "valid"


def _could_be(value: Scalar, column: Property) -> bool:
    """What does not convert to the column's type is held for that."""
    if value.text is None or column.dtype in (None, pa.string()):
        return value.text is not None
    if pa.types.is_temporal(column.dtype):
        return bool(re.match(r"(?!0000)\d{4}-\d\d-\d\d", value.text))
    return value.number is not None if is_number(column.dtype) else value.text.lower() in ("true", "false")


def _counted(query: str, column: Property | None, terms: Terms) -> str:
    """The condition that a row meets if the query does not count it."""
    start, end = v.COUNTING
    if query.startswith(start) and query.endswith(end) and not column:
        return query[len(start) : -len(end)].strip()

    def filled_in(found: re.Match[str]) -> str:
        if found["object"] or (found["property"] and column):
            return spark_name(column.name) if found["property"] and column else "_dq_object"
        if found[0].startswith('"'):
            raise NoRule(f"its query has {found[0]}, which is a string in Spark SQL and a name elsewhere. Use ' or `.")
        return found[0]

    query = _PARTS.sub(filled_in, query)
    try:
        tree = parse_query(query, Subject("its query", None))
    except ProjectError as error:
        raise NoRule(f"{error} It has to be Spark SQL.") from None
    selected = [one.unalias() for one in tree.selects]
    counts = (
        len(selected) == 1
        and isinstance(selected[0], exp.Anonymous)
        and selected[0].name.lower() == "count"
        and [type(one) for one in selected[0].expressions] in ([exp.Star], [exp.Literal])
    )
    own = {"_dq_object", terms.name.lower(), (terms.physical_name or terms.name).lower().rpartition(".")[2]}
    source = tree.args["from_"].this if tree.args.get("from_") else None
    is_plain = {key for key, value in tree.args.items() if value} == {"expressions", "from_", "where"}
    if not (counts and is_plain and isinstance(source, exp.Table) and source.name.lower() in own):
        raise NoRule(f"its query is not SELECT count(*) FROM {{object}} WHERE ... {_WHOLE_TABLES}")
    where = tree.args["where"].this
    if where.find(exp.Query):
        raise NoRule(f"its query looks beyond the row. {_WHOLE_TABLES}")
    for named in where.find_all(exp.Column):
        if named.table.lower() in (*own, source.alias.lower()):
            named.set("table", None)
    return f"NOT coalesce({where.sql(DqSpark)}, false)"


def _tolerance(rule: Section) -> str | None:
    """How many rows may fail, in words, unless that is none."""
    given = {key: [one.number for one in rule.scalars(key)] for key in _OPERATORS if key in rule}
    unit = rule.text("unit") or "rows"
    if not given:
        return None
    (operator, limits), *others = given.items()
    numbers = [limit for limit in limits if limit is not None]
    limit = max(numbers, default=Decimal(-1))
    is_a_ceiling = operator in ("mustBeLessThan", "mustBeLessOrEqualTo") or (
        operator in ("mustBe", "mustBeBetween") and min(numbers, default=1) <= 0
    )
    if others or not is_a_ceiling or limit < 0:
        raise NoRule(f"{operator} asks for some such rows, where a rule asks for none. {_WHOLE_TABLES}")
    is_none = limit == 0 or (operator == "mustBeLessThan" and limit <= 1 and unit == "rows")
    return None if is_none else f"{operator} {limit:f} {unit}"


def _listed(values: Sequence[Scalar], column: Property) -> str:
    return ", ".join(_value(one, column) for one in values)


def _value(value: Scalar, column: Property) -> str:
    """Text is cast to the column's type, as in Spark."""
    is_numeric = is_number(column.dtype) if column.dtype else not value.is_quoted
    if column.pattern:
        with suppress(ValueError):
            read = datetime.strptime(value.text or "", read_pattern(column.pattern))  # noqa: DTZ007
            return spark_text(str(read.date() if column.dtype == pa.date32() else read))
    if not _could_be(value, column) and value.text is not None:
        raise NoRule(
            f'"{value.text}" is no {sql_name(column.dtype)}. Write a number plainly, and a date as 2025-03-31.'
        )
    return f"{value.number:f}" if is_numeric and value.number is not None else spark_text(value.text or "")
