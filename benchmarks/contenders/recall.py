"""Recalls a file, and updates tables below it, without Dagster. Arguments: the project, the file, and the tables."""

import gc
import json
import sys
import time
from pathlib import Path

from dq_assets.declare.loader import load_project
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run

# As the `dq` command does.
gc.set_threshold(200_000, 20, 20)
started = time.perf_counter()
run, counts = Run.start(load_project(Path(sys.argv[1]))), {}
recall_deliveries(run, sys.argv[2], "A benchmark", False)
for table in map(run.project.find, sys.argv[3:]):
    outcome = update_table(run, table, Request())
    if outcome.error or read_gate(run, table).is_closed:
        sys.exit(f"{table.name} did not update: {outcome.error}")
    counts[table.name] = outcome.counts.model_dump()
print(json.dumps({"work": time.perf_counter() - started, **counts}))
