"""Queries that grow with a number, each with its answer on one row, and ways to compile them."""

from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.project import Project
from dq_assets.sql.compiler import translate_query
from dq_assets.sql.inputs import Relation
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.sql.spark.writer import ClusterWriter

SUBJECT = Subject("The query", None)
ROW = pa.table(
    {
        "i": pa.array([1], pa.int32()),
        "d": [0.5],
        "s": ["a"],
        "num": ["2"],
        "wide": pa.array([Decimal(1)], pa.decimal128(12, 2)),
        "rate": pa.array([Decimal("0.1234")], pa.decimal128(10, 4)),
    }
)


def nested(form, innermost, levels):
    """`@` stands for the next level in."""
    for _ in range(levels):
        innermost = form.replace("@", innermost)
    return innermost


def listed(form, count, between):
    """`#` stands for a number from 1 up, and `<<` for the one before."""
    return between.join(form.replace("#", str(n + 1)).replace("<<", str(n)) for n in range(count))


def steps(form, count):
    return f"WITH c0 AS (SELECT * FROM t), {listed(f'c# AS ({form})', count, ', ')} SELECT i FROM c{count}"


LONG = {
    "sum": lambda n: (f"SELECT {listed('i', n, ' + ')} FROM t", n),
    "sum of text": lambda n: (f"SELECT {listed('num', n, ' + ')} FROM t", 2 * n),
    "plus and minus": lambda n: (f"SELECT {listed('d - #', n // 2, ' + ')} FROM t", n / 4 - n * (n + 2) / 8),
    "AND": lambda n: (f"SELECT {listed('i + # > 1', n, ' AND ')} FROM t", True),
    "OR": lambda n: (f"SELECT i FROM t WHERE {listed('num = i + #', n, ' OR ')}", 1),
    "concatenation": lambda n: (f"SELECT {listed('#', n, ' || ')} FROM t", listed("#", n, "")),
    "CASE": lambda n: (f"SELECT CASE {listed(f'WHEN i + # > {n} THEN i * #', n, ' ')} END FROM t", n),
    "CASE of decimals": lambda n: (
        f"SELECT CASE {listed('WHEN i = -# THEN wide * #', n, ' ')} ELSE rate END FROM t",
        Decimal("0.1234"),
    ),
    "coalesce": lambda n: (f"SELECT coalesce({listed(f'if(# = {n}, i + #, NULL)', n, ', ')}) FROM t", n + 1),
    "IN": lambda n: (f"SELECT i IN ({listed('num - #', n, ', ')}) FROM t", True),
    "UNION": lambda n: (f"SELECT sum(v) FROM ({listed('SELECT num * 1 AS v FROM t', n, ' UNION ALL ')})", 2 * n),
    "UNION of decimals": lambda n: (
        f"SELECT min(v) FROM ({listed('SELECT wide AS v FROM t', n, ' UNION ALL ')} UNION ALL SELECT rate FROM t)",
        Decimal("0.1234"),
    ),
    "columns": lambda n: (f"SELECT c{n} FROM (SELECT {listed('coalesce(num, 0) + # AS c#', n, ', ')} FROM t)", n + 2),
    "WITH": lambda n: (steps("SELECT i + num AS i, num FROM c<<", n), 2 * n + 1),
    "WITH, read twice": lambda n: (steps("SELECT i FROM c<< UNION SELECT i FROM c<<", n), 1),
}
NESTED = {
    "nullif(@, 2)": ("i", 1),
    "nullif(2, coalesce(@, 1))": ("i", None),
    "nullif(@, 3)": ("num", "2"),
    "CASE @ WHEN 1 THEN 2 WHEN 2 THEN 3 WHEN 3 THEN 4 WHEN 4 THEN 1 END": ("i", 3),
    "decode(@, 1, 2, 2, 1)": ("i", 1),
    "(@ IN (i > 0, i > 5))": ("true", True),
    "((@ AND i + 1 > 0) OR i + 1 < 0)": ("true", True),
    "(i + 1 > 0 AND (i + 1 < 0 OR @))": ("CAST(NULL AS BOOLEAN)", None),
    "(7 % @ + 2)": ("i", 3),
    "try_divide(1, @)": ("d", 0.5),
    "abs(-@)": ("i", 1),
    "array(1, 0)[@]": ("i", 1),
    "int(string(@))": ("i", 1),
    "length(substring('abc', @))": ("i", 1),
    "split_part(@, ',', 1)": ("s", "a"),
    "array_join(array(@), ',')": ("s", "a"),
    "concat_ws('', @, s)": ("s", "a" * 19),
    "lower(trim(@))": ("s", "a"),
    "if(@ LIKE ANY ('a%', 'b%'), 'b', 'c')": ("s", "b"),
    "get_json_object(@, '$')": ("num", "2"),
    "if(i < 0, wide, @)": ("rate", Decimal("0.1234")),
}
"""Each with what stands innermost, and its answer at 18 levels."""


@contextmanager
def catalog_of(rows):
    with Session("UTC") as session:
        project = Project("p", Path(), Path(), "UTC", "main", None, 30, {})
        yield Catalog(session, project, {"main.t": Rows.in_memory(rows)})


def answers(sql, rows=ROW):
    with catalog_of(rows) as catalog:
        return catalog.session.read(catalog.query(sql, SUBJECT).sql, SUBJECT)[0].to_pylist()


def translated(sql, for_cluster=False, rows=ROW):
    """With no engine."""
    relation = Relation(rows.schema, lambda _: "t")
    writer = ClusterWriter() if for_cluster else None
    return translate_query(parse_query(sql, SUBJECT), SUBJECT, lambda *_: relation, writer=writer).sql
