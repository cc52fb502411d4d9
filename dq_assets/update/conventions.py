"""How each file writes its numbers and dates: settled at its first read, recorded, and used again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.engines.catalog import Output, Rows
from dq_assets.engines.respelling import Readings, Scope, Written, survey
from dq_assets.engines.session import Session
from dq_assets.lake.system_tables import CONVENTIONS, FILES
from dq_assets.rules.settling import AS_SECOND, JUDGED, Settled, Sign, reading, settle
from dq_assets.sources.reading import THOUSANDTHS
from dq_assets.update import events
from dq_assets.update.commit import Batch, Start


@dataclass
class _Origins:
    """What bronze knows of the files that a table's rows come from."""

    restarts: dict[str, list[int]] = field(default_factory=dict)
    with_numbers: set[str | None] = field(default_factory=set)
    """Those whose format has numbers of its own, which bronze holds as text with a decimal point."""
    with_thousandths: set[str | None] = field(default_factory=set)


@dataclass
class Conventions:
    start: Start
    afresh: bool = False
    """Whether the table is being built from nothing."""
    evidence: Rows | None = None
    """The source rows to judge by, if more than the batch's."""
    _found: dict[tuple[Scope, str], Settled] = field(default_factory=dict)

    def read(self, session: Session, output: Output, columns: Sequence[Written]) -> Readings:
        origins = self._origins()
        signs = survey(session, output, columns, origins.restarts)
        recorded = ({} if self.afresh else self._recorded()) | self._found
        by_column = {}
        for at, column in enumerate(columns):
            shown = {scope: found[at] for scope, found in signs.items()}
            readings = {scope: self._reading(column, scope, shown[scope], recorded, origins) for scope in shown}
            is_plain = not any(shown[one].value & (Sign.UNUSUAL.value | JUDGED.value & ~readings[one]) for one in shown)
            if not is_plain or (column.is_date and column.form.formats):
                by_column[column.name] = readings
        return Readings(origins.restarts, by_column)

    def record(self, batch: Batch) -> None:
        run, table, position = self.start.run, self.start.table, batch.position
        for ((path, since), name), settled in self._found.items():
            facts = {"path": path, "first_row_id": since, "column_name": name, "convention": settled.value}
            batch.logs[CONVENTIONS].append(
                events.batch_row(run, table, position.batch, generation=position.generation, **facts)
            )

    def _reading(
        self,
        column: Written,
        scope: Scope,
        signs: Sign,
        recorded: Mapping[tuple[Scope, str], Settled],
        origins: _Origins,
    ) -> int:
        file, key, declared = scope[0], (scope, column.name.lower()), column.declared_first
        has_numbers = file in origins.with_numbers and not column.is_date
        signs &= ~Sign.POINT if has_numbers else signs
        signs &= ~Sign.LIKELY_POINT if declared is not None else signs
        settled = settle(signs, recorded.get(key), column.is_date, pa.types.is_integer(column.target))
        if file is None:
            settled = _of_unknown_files(settled, signs, column)
        elif settled and settled != recorded.get(key):
            self._found[key] = settled
        if column.is_date and column.form.formats and declared is None:
            return 0
        found = reading(settled, declared) | Sign.POINT.value * has_numbers
        return found & ~Sign.LIKELY_POINT.value if found & AS_SECOND and file in origins.with_thousandths else found

    def _recorded(self) -> dict[tuple[Scope, str], Settled]:
        start = self.start
        rows = start.run.lake.read_system(CONVENTIONS, start.table.name).sort_by("batch").to_pylist()
        return {
            ((row["path"], row["first_row_id"]), row["column_name"]): Settled(row["convention"])
            for row in rows
            if row["generation"] == start.standing.position.generation
        }

    def _origins(self) -> _Origins:
        """Rows whose file is unknown, under None, may be from any of them."""
        run, origins = self.start.run, _Origins()
        for bronze in run.project.ingested_above(self.start.table):
            generation = run.lake.standing(bronze.name).position.generation
            where = f"status = 'loaded' AND generation = {generation}"
            for row in run.lake.read_system(FILES, bronze.name, ["path", "details"], where).to_pylist():
                path, details = row["path"], json.loads(row["details"])
                if details.get("arrival") == "changed" and details["format"] != "delta":
                    origins.restarts.setdefault(path, []).append(details["first_row_id"])
                if details["format"] in ("json", "jsonl", "xlsx") or THOUSANDTHS in details:
                    origins.with_numbers |= {path, None}
                if THOUSANDTHS in details:
                    origins.with_thousandths |= {path, None}
        return origins


def _of_unknown_files(settled: Settled | None, signs: Sign, column: Written) -> Settled | None:
    """One file's values say nothing of another's, so here they can only raise doubt."""
    if column.declared_first is None:
        return Settled.DOUBT if signs & (Sign.SECOND | Sign.EITHER) or settled is Settled.DOUBT else None
    against = Sign.SECOND if column.declared_first else Sign.FIRST | Sign.POINT
    return settle(signs & against, None, column.is_date, False)
