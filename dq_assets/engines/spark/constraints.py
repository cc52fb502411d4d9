"""A constraint on a cluster, which runs the text that the Delta table has. Spark reads that as delta-rs does."""

import re
from dataclasses import replace

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.errors import ProjectError
from dq_assets.rules.constraints import constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.rules import Condition, Constraint, Rule
from dq_assets.spec.tables import Table
from dq_assets.sql.spark.quoting import text

_STANDS_IN = re.compile(r", '(.)', chr\((\d+)\)\)")
_ESCAPED = re.compile(rf"`[^`]*`|((?:replace\()+)'([^']*)'((?:{_STANDS_IN.pattern})+)|'[^']*'")


def constraint_verdicts(catalog: Catalog, table: Table, rule: Rule, columns: pa.Schema) -> list[str]:
    """One for each text: the declared one, and the table's if that differs."""
    if not isinstance(test := rule.test, Constraint):
        return []
    subject = subject_of(rule, table.name)
    declared = constraint_text(test.sql, columns, catalog.project.timezone, subject)
    verdicts = [verdict_of(catalog, table.name, rule, declared, columns)]
    if test.stored in (None, declared):
        return verdicts
    assert test.stored is not None
    try:
        if re.search(r'["~\\]|::', re.sub(r"`[^`]*`|'[^'\\]*'", "", test.stored)):
            raise subject.error("has text that Spark would read another way.", fix='Give the table engine="duckdb".')
        return [*verdicts, verdict_of(catalog, table.name, rule, test.stored, columns)]
    except ProjectError as error:
        drop = f'dq constraints drop {table.name} {rule.name} --reason "..."'
        raise ProjectError(
            f"{error} It is the Delta table's constraint {test.stored}.", fix=f"Or else: {drop}"
        ) from None


def verdict_of(catalog: Catalog, owner: str, rule: Rule, stored: str, columns: pa.Schema) -> str:
    return catalog.condition(replace(rule, test=Condition(_ESCAPED.sub(_as_one_string, stored))), owner, columns)


def _as_one_string(found: re.Match[str]) -> str:
    """A stored text has no escapes, but puts such characters in with `replace`. A regex must be one string."""
    if not found[1]:
        return found[0]
    value, marks = found[2], _STANDS_IN.findall(found[3])
    calls = found[1].count("(")
    for mark, code in marks[:calls]:
        value = value.replace(mark, chr(int(code)))
    # Any further `replace` is the user's own.
    return "replace(" * (calls - len(marks)) + text(value) if calls >= len(marks) else found[0]
