"""The DataFrame bodies that are put to Spark, and what dq-assets makes of them.

A body in `bodies.txt` is Python that ends in a DataFrame. It starts at the margin, and goes on over the indented lines
below. It has the names of `PRELUDE`. It may end in one of the notes that `recorded.py` describes, as `# ordered`.
"""

import ast
import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

from dq_assets.errors import ProjectError
from dq_assets.sql.dataframes.reads import Input
from dq_assets.sql.dataframes.session import Session, translate
from dq_assets_tests.sql import engines, recorded
from dq_assets_tests.sql.real_spark import Result
from dq_assets_tests.sql.tables import TABLES

ANSWERS = "dataframes"
SHOP = {name: rows for name, rows in TABLES.items() if name != "t"}
PRELUDE = """
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Iterator, Tuple
import pandas as pd
from pyspark.sql import Row, Window, functions as F, types as T
from pyspark.sql.functions import col, expr, lit, pandas_udf, udf, when
o, c, p, pay = map(spark.table, ("orders", "customers", "products", "payments"))
nested = o.select("id", when(o.qty > 0, F.struct("qty", F.struct("status", "amount").alias("inner"))).alias("s"))
by_customer = Window.partitionBy("customer_id").orderBy("id")
"""


@dataclass(frozen=True)
class Body(recorded.Case):
    """Its `sql` is Python."""

    is_query = True

    @property
    def program(self) -> str:
        *before, last = ast.parse(self.sql).body
        return "\n".join([PRELUDE, *map(ast.unparse, before), f"frame = {ast.unparse(last)}"])


def bodies() -> list[Body]:
    found = []
    for first, rest in re.findall(r"^([^#\s].*)\n((?: .*\n)*)", Path(__file__).with_suffix(".txt").read_text(), re.M):
        code = f"{first}\n{textwrap.dedent(rest)}".strip()
        text, note = re.fullmatch(r"(?s)(.*?)(?: +# (ordered|refused|lenient|strict)\b.*)?", code).groups("")
        found.append(Body(text, note=note))
    return found


def known(read):
    return Input(f"main.{read.table}", SHOP[read.table].schema)


def unknown(read):
    return Input(f"main.{read.table}", None)


def translated(body: Body, resolve):
    session = Session({}, "UTC")
    with session.active(resolve):
        exec(body.program, names := {"spark": session.spark, "__name__": "body"})
    return translate(names["frame"], resolve)


def result_of(body: Body, catalog) -> Result:
    try:
        sql = translated(body, known).sql
    except ProjectError as error:
        return Result(error=str(error))
    return engines.query_result(catalog, sql)


def answer_of(body: Body, result: Result) -> recorded.Answer:
    """Its types have the names of the columns."""
    named = result.types and [f"{name} {dtype}" for name, dtype in zip(result.names, result.types, strict=False)]
    return recorded.answer_of(body, replace(result, types=named))
