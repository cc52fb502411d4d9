"""Gives a project batches as if one came each hour, with the upkeep of each night at its default.

Arguments: the project; a Parquet file of orders; the rows of a batch; the first batch; and the one after the last.
"""

import sys
import time
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq

from dq_assets.declare.loader import load_project
from dq_assets.maintenance.upkeep import maintain
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run

A_DAY = 24


def load(number):
    pq.write_table(orders.slice(number * size, size), project.root / f"landing/{number:05}.parquet")
    run = Run.start(project)
    for table in project.stored:
        if error := update_table(run, table, Request()).error:
            raise error


project, orders = load_project(Path(sys.argv[1])), pq.read_table(sys.argv[2])
size, first, end = map(int, sys.argv[3:])
kept_batches, began = project.maintenance.keep // timedelta(hours=1), []
for number in range(first, end):
    began.append(time.time())
    load(number)
    # The last night is ten batches before the end, so both lakes have as many since.
    if (end - number - 1) % A_DAY == 10:
        done = maintain(Run.start(project), keep=timedelta(seconds=time.time() - began[-kept_batches:][0]))
        if problems := [*done.notes, *(one.error for one in done.tables if one.error)]:
            sys.exit(problems[0])
print("{}")
