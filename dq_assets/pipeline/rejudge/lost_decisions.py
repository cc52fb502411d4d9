"""Repairs, discards and expiries that a batch cannot tie to any row, and so would undo."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.matching import is_decided, is_kept_out
from dq_assets.engines.duckdb.repairs import has_key, keys_in, own_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError
from dq_assets.pipeline.start import Start
from dq_assets.sources.history import read_history
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table


class LostDecisions:
    def __init__(self, start: Start, known: pa.Table) -> None:
        self._start, self._known = start, known
        self._lost = np.zeros(known.num_rows, bool)
        self._causes: dict[str, np.ndarray] = {}
        """Those whose loss would change the table, by a clause that says why they are lost."""

    def note_strangers(self, is_own: np.ndarray, origins: pa.ChunkedArray, are_stopped: pa.ChunkedArray) -> None:
        """Rows that may be known ones with other values. If a rule stops one, it is kept out as by a discard."""

        def related(to: pa.ChunkedArray) -> np.ndarray:
            return np.asarray(is_own & pc.is_in(self._known[c.ORIGIN_ROW_ID], to.combine_chunks()).to_numpy())

        self._lost |= related(origins)
        why = "their bronze rows now give other rows than before, and none is plainly the one that was meant"
        would_be_written = related(origins.filter(pc.invert(are_stopped)))
        self.note(why, np.where(is_kept_out(self._known), would_be_written, related(origins)))

    def note_renamed(self, session: Session, columns: pa.Schema) -> np.ndarray:
        """Gives which known rows have a repair of a column that is gone, where another may have taken its place."""
        known, built = self._known, self._start.built
        present = {name.lower() for name in own_columns(columns)}
        stored = [name.lower() for name in built.schema.names] if built else [c.ROW_ID]
        # Columns that came after the table was built follow its ids.
        gained = present - set(stored[: stored.index(c.ROW_ID)])
        found = np.zeros(known.num_rows, bool)
        for name in sorted(keys_in(session, known[c.REPAIRS]).keys() & set(stored) - present):
            has_it = has_key(session, known[c.REPAIRS], name).to_numpy() & ~is_kept_out(known)
            rows = known.filter(has_it)
            seen = {one.lower() for one in own_columns(rows.schema) if rows[one].null_count < rows.num_rows}
            if rows.num_rows and gained - seen - keys_in(session, rows[c.RAW]).keys():
                self.note(f'they have a repair of "{name}", which the table no longer has', has_it)
                found |= has_it
        return found

    def note_reloads(self, table: Table, known: pa.Table, is_own: np.ndarray) -> None:
        """A bronze table that was deleted and loaded again gives its rows new ids. `known` has the ids as stored."""
        run, origins = self._start.run, known[c.ORIGIN_ROW_ID].to_numpy()
        for bronze in run.project.roots(table):
            loads = read_history(run.lake, bronze, run.lake.state(bronze.name).checkpoint.generation).in_order
            is_its = np.asarray(pc.equal(known[c.ORIGIN_TABLE], bronze.name)) if c.FLOW in known.column_names else True
            if first := loads and loads[0].facts.get("first_row_id"):
                self.note(f"{bronze.name} has been loaded anew", is_own & is_its & (origins > 0) & (origins < first))

    def note_other_bronze(self, known: pa.Table) -> None:
        """A file that another bronze table has loaded in place of the first gives its rows other origins."""
        run, roots = self._start.run, self._start.run.project.roots(self._start.table)
        is_cut_off = np.isin(known[c.ORIGIN_TABLE].to_numpy(), [one.name for one in roots], invert=True)
        for bronze in roots if is_cut_off.any() else ():
            files = read_history(run.lake, bronze, run.lake.state(bronze.name).checkpoint.generation).latest
            is_loaded = np.asarray(pc.is_in(known[c.SOURCE_FILE], pa.array(files, pa.string())))
            self.note(f"their files are now read through {bronze.name}", is_cut_off & is_loaded)

    def close(self, unmet: np.ndarray, may_drop: bool, is_replay: bool) -> np.ndarray:
        """Which known rows lose their decision. Raises if that would change the table, unless it may."""
        table, eligible = self._start.table, unmet & is_decided(self._known)
        for why, rows in () if may_drop else self._causes.items():
            if ids := self._known[c.ROW_ID].filter(rows & eligible).to_pylist():
                listed = f"{c.ROW_ID} IN ({', '.join(map(str, ids[:10]))})"
                fix = (
                    f'take the repairs back: dq quarantine repair {table.name} --where "{listed}" --revert'
                    if is_replay
                    else f"judge them as new rows: dq run {table.name} --full-refresh --drop-decisions"
                )
                raise DataError(
                    f"This would undo the repair, discard or expiry of {len(ids):,} of the rows in "
                    f"{table.quarantine_name}, because {why}. Nothing was written.\n"
                    f"See {'the first' if ids[10:] else 'them'}: "
                    f'dq quarantine show {table.name} --status all --where "{listed}"\n'
                    f'Undo that change, or {fix} --reason "..."',
                    table.location,
                )
        return np.asarray(self._lost & eligible)

    def note(self, why: str, rows: np.ndarray) -> None:
        self._lost |= rows
        self._causes[why] = self._causes.get(why, False) | rows
