"""Whether time alone has made a materialized view or a check out of date."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from sqlglot import exp

from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Check, Condition
from dq_assets.spec.tables import Table
from dq_assets.sql.functions import is_call
from dq_assets.sql.parse.parser import Subject, parse_query


def clock_uses(project: Project, view: Table, since: datetime | None) -> list[exp.Func]:
    """Where its SQL or its rules ask for the time, or ask for the date and that is now another."""
    calls = _calls_in([view, *project.views(view.reads)])
    zone = ZoneInfo(project.timezone)
    is_new_day = since is None or since.astimezone(zone).date() != datetime.now(UTC).astimezone(zone).date()
    return [call for call in calls if _is_now(call) or (is_new_day and _is_today(call))]


def varies_by_itself(project: Project, check: Check) -> bool:
    """Whether the check may give another result on the same tables, because it asks for the time or draws by chance."""
    own = parse_query(check.sql, Subject(check.title, None)).find_all(exp.Func)
    calls = [*own, *_calls_in(project.views(check.reads))]
    return any(_is_now(call) or _is_today(call) or is_call(call, "chance") for call in calls)


def calls_that_vary(tables: list[Table]) -> list[exp.Func]:
    """Where their SQL or their rules ask for the time, or draw by chance."""
    return [call for call in _calls_in(tables) if _is_now(call) or _is_today(call) or is_call(call, "chance")]


def is_computed_at(call: exp.Func) -> bool:
    """Whether it is a column of the result by itself, which says when that was computed."""
    column = call.parent if isinstance(call.parent, exp.Alias) else call
    return isinstance(column.parent, exp.Select) and column.parent.parent_select is None


def _calls_in(tables: list[Table]) -> list[exp.Func]:
    trees = list[exp.Expr]()
    for table in tables:
        subject = Subject(table.name, None)
        trees += [parse_query(query.sql, subject) for query in table.queries]
        trees += [parse_condition(rule.test.sql, subject) for rule in table.rules if isinstance(rule.test, Condition)]
    return [call for tree in trees for call in tree.find_all(exp.Func)]


def _is_now(call: exp.Func) -> bool:
    return isinstance(call, exp.CurrentTimestamp | exp.CurrentTime) or is_call(call, "clock")


def _is_today(call: exp.Func) -> bool:
    return isinstance(call, exp.CurrentDate) or is_call(call, "day")
