"""Taking erased rows' values out of what monitors have kept."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dq_assets.erasure.scope import PROFILES
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.masking import Secrets
from dq_assets.spec.places import Place
from dq_assets.spec.sensitive import MASK
from dq_assets.storage.files import remove_files, write_durably
from dq_assets.storage.monitor_tables import OF_VALUES
from dq_assets.storage.system_tables import TABLE_RESULTS

_QUOTING = ("message", "subject", "value", "error", "reason")


def scrub_monitors(run: Run, tables: Sequence[str], secrets: Secrets) -> None:
    """Hold the monitors' lock. No statistic says whose value it has, so all of those tables' that may have one go.

    Their stamps go too, by which the next run computes each window again. Earlier snapshots keep only their counts.
    """

    def masked(value: str | None) -> str | None:
        return (
            MASK if value is not None and (value.strip() in secrets.values or secrets.mask(value) != value) else value
        )

    compared = [one.table for one in run.project.monitors.values() if one.baseline in tables]
    for name in run.project.monitors:
        folder = run.lake.monitoring(name)
        for file in folder.glob("*") if name in (*tables, *compared) else ():
            if file.suffix == ".json":
                _mask_json(file, secrets)
            elif isinstance(file, Path) and file.is_dir():
                shutil.rmtree(file)
            else:
                _remove_values(file, masked)
    for name in (*PROFILES, TABLE_RESULTS):
        with run.lake.lock(name):
            if (snapshot := run.lake.open(name)) is None:
                continue
            rows = snapshot.read().combine_chunks()
            if name == TABLE_RESULTS:
                slices = rows["slices"].to_pylist()
                scrubbed = [[{**one, "slice_value": masked(one["slice_value"])} for one in own or ()] for own in slices]
                columns = {"slices": pa.array(scrubbed, rows["slices"].type)}
            else:
                others = pc.invert(pc.is_in(rows["table_name"], pa.array(tables, pa.string())))
                kept = pc.if_else(others, pa.array(range(rows.num_rows), pa.int64()), None)
                gone = {*OF_VALUES, "confusion_matrix", "custom_metrics", "avg_delta", "custom_metric_deltas", "stamp"}
                columns = {column: rows[column].take(kept) for column in gone.intersection(rows.column_names)}
                columns |= {
                    key: pa.array(map(masked, rows[key].to_pylist()), pa.string())
                    for key in ("slice_value", "model_id")
                }
            rows = pa.table([columns.get(column, rows[column]) for column in rows.column_names], rows.schema)
            snapshot.overwrite(rows.schema, rows.to_batches(), {}, ())


def _mask_json(file: Place, secrets: Secrets) -> None:
    try:
        write_durably(file, json.dumps(secrets.mask_json(json.loads(file.read_bytes()), _QUOTING)).encode())
    except ValueError:
        remove_files([file])


def _remove_values(file: Place, masked: Callable[[str | None], str | None]) -> None:
    """The whole file goes, unless it has counts that could not be taken again. Those stay, less the erased slices."""
    with suppress(ValueError, KeyError, TypeError, OSError):
        rows = pq.ParquetFile(pa.BufferReader(file.read_bytes())).read()
        if json.loads(rows.schema.metadata[b"dq"])["is_irreplaceable"]:
            sink = pa.BufferOutputStream()
            erased = [value for value in rows["value"].unique().to_pylist() if masked(value) != value]
            pq.write_table(rows.filter(~pc.field("value").isin(pa.array(erased, pa.string()))), sink)
            return write_durably(file, sink.getvalue().to_pybytes())
    remove_files([file])
