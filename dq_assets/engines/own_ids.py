"""The ids of rows that have no source row, because their flow reads whole inputs. They are made from their values.

They are below zero, where no bronze table has any, and a full refresh gives the same rows the same ones.
"""

from dataclasses import replace

from dq_assets.engines.outputs import Output
from dq_assets.spec.columns import RECOMPUTED, SOURCE_FILE
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.sql.duckdb.quoting import text
from dq_assets.sql.inputs import LINEAGE


def with_own_ids(output: Output) -> Output:
    """For a flow that runs once. Equal rows share an id."""
    values = ", ".join(f"c{at}" for at in range(len(output.schema)))
    return _with_lineage(output, f"-1 - CAST('0x' || left(md5(CAST(json_array({values}) AS VARCHAR)), 13) AS BIGINT)")


def with_distinct_ids(output: Output) -> Output:
    """For a flow that is recomputed. Equal rows are numbered, so that each has an id to itself.

    An id depends on no stamp, and on no NULL, so a row keeps it when the time passes or a column is added.
    """
    names = sorted((name.lower(), at) for at, name in enumerate(output.schema.names))
    parts = (
        f"{text(name)} || strlen(CAST(c{at} AS VARCHAR)) || ':' || CAST(c{at} AS VARCHAR)"
        for name, at in names
        if name not in output.stamps
    )
    doubts = (f"CASE WHEN {one.flag} THEN {text(f'?{one.source}')} END" for one in output.unconverted)
    hashed = f"SELECT *, md5_number(concat({', '.join([text(''), *parts, *doubts])})) AS _dq_hash FROM ({output.sql})"
    copy = "md5_number_lower(_dq_hash || ':' || row_number() OVER (PARTITION BY _dq_hash))"
    own = f"{RECOMPUTED.start} + CAST({copy} % {len(RECOMPUTED)} AS BIGINT)"
    numbered = replace(output, sql=f"SELECT * EXCLUDE (_dq_hash), {own} AS _dq_own FROM ({hashed})")
    return _with_lineage(numbered, "_dq_own", next((f"c{at}" for name, at in names if name == SOURCE_FILE), "NULL"))


def refuse_varying(project: Project, table: Table, output: Output) -> None:
    """For a query of the table's one flow, which is recomputed, and so asks the clock again for its earlier rows."""
    if output.varying_step:
        raise output.subject.error(
            f"{output.varying_step} a stream by the clock or by chance, so each update would judge old rows anew.",
            fix="Take that step, or store that value, in a streaming table of its own, and read that table.",
        )
    sinks = (one for sink in project.stored if sink.sink for one in sink.by_flow) if output.varying else ()
    for sink in (one for one in sinks if not (one.flows[0].updates or one.flows[0].once)):
        is_own = (sink.name, sink.flows[0].declaration) == (table.name, table.flows[0].declaration)
        if is_own or any(one.name == table.name for one in project.streaming_ancestors(sink)):
            raise output.subject.error(
                f'makes "{output.varying[0]}" anew from the clock or by chance in each update, so {sink.name} would '
                "get its earlier rows again.",
                fix="Store the joined rows in a streaming table, and compute that column in a flow that reads it.",
            )


def _with_lineage(output: Output, own: str, file: str = "NULL") -> Output:
    lineage = map("{} AS {}".format, (own, f"CAST({file} AS VARCHAR)", own, "CAST(NULL AS VARCHAR)"), LINEAGE)
    return replace(output, sql=f"SELECT *, {', '.join(lineage)} FROM ({output.sql})", streaming=True)
