"""Sending a table's open rows through today's query, their repairs and today's rules."""

from functools import partial

from dq_assets.errors import ProjectError
from dq_assets.pipeline.replay import replay_streaming
from dq_assets.pipeline.rules.orphans import count_orphans
from dq_assets.pipeline.runner import with_table
from dq_assets.pipeline.runs import Outcome, Replayed, Request, Run
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.refresh import update_materialized
from dq_assets.quarantine.replay_lines import replay_lines
from dq_assets.quarantine.selection import looking_into, redacted_sql
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held


def replay_table(run: Run, table: Table, request: Request | None = None) -> Outcome:
    return with_table(run, table, "replay", partial(_replay, request or Request()))


def _replay(request: Request, start: Start) -> Outcome:
    run, table = start.run, start.table
    if request.where is not None and table.kind is Kind.MATERIALIZED:
        raise ProjectError(
            f"{table.name} is a materialized view, whose replay is a whole refresh.", fix="Leave out --where."
        )
    earlier = waiting = held.open_rows(run.lake, table).sort_by(c.ROW_ID)
    details: dict[str, object] = {}
    if request.where is not None:
        with looking_into(run, table) as quarantine:
            # So that the condition which picked rows for a repair picks them here too.
            picks = [quarantine.matching(rows, request.where) for rows in (quarantine.repaired(waiting), waiting)]
            earlier, details["where"] = (
                waiting.filter(picks[0] | picks[1]),
                redacted_sql(request.where, quarantine.sensitive),
            )
    if not earlier.num_rows or not start.built:
        outcome = Outcome(table.name, "unchanged", replayed=Replayed(still_open=earlier.num_rows))
    elif table.kind is Kind.INGESTED:
        outcome = replay_lines(start, earlier, request.reason, details)
    elif table.kind is Kind.MATERIALIZED:
        outcome = update_materialized(start, Request(reason=request.reason), replay=True)
    else:
        outcome = replay_streaming(start, earlier, request.reason, details, count_orphans(table, waiting))
    if others := waiting.num_rows - earlier.num_rows:
        outcome.notes.append(f"--where leaves out {others:,} of the open rows, which are not counted here.")
    return outcome
