"""Reading what kinds of values the text columns of some files have."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.pipeline.inferred_types.evidence import NESTED, Evidence, Found
from dq_assets.rules.casts import DAY, exact_cast, is_readable
from dq_assets.rules.inferred_casts import PLAIN_NUMBER, TRUTH, WHOLE, has_form, is_double, parsed_json
from dq_assets.sources.files.reader import FROM_FOLDERS, STRINGS
from dq_assets.spec.types import TIMESTAMP
from dq_assets.spec.value_formats import Forms
from dq_assets.sql.duckdb.quoting import text
from dq_assets.sql.parse.parser import Subject

_JSON, _TYPED = ("json", "jsonl"), ("parquet", "avro", "delta")
_SUBJECT = Subject("Inferring the types", None)


@dataclass(frozen=True)
class Sample:
    """Some rows of an ingested table."""

    scan: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    loads: Sequence[Mapping[str, Any]]
    """The details of their deliveries, which are complete once the rows have been scanned."""


@dataclass(frozen=True)
class Surveyor:
    session: Session
    forms: Forms
    as_strings: bool

    def survey(self, sample: Sample, names: Sequence[str], growing: Collection[str] = ()) -> dict[str, Evidence]:
        """The objects of the `growing` columns are looked into even if other values are beside them."""
        if not names:
            return {}
        rows = self.session.register(pa.schema([(name, pa.string()) for name in names]), lambda: sample.scan(names))
        totals = (sql for at, name in enumerate(names) for sql in self._totals(f"c{at}", name))
        values = [one[0].as_py() or 0 for one in self.session.read(f"SELECT {', '.join(totals)} FROM {rows}", _SUBJECT)]
        found = dict(zip(names, map(Evidence, values[::3], values[1::3], values[2::3]), strict=True))
        nested = [name for name in names if name in growing and found[name].found & NESTED]
        for name, evidence in found.items():
            evidence.found = self._by_format(evidence.found, name.lower(), sample.loads)
        nested += [name for name in names if name not in nested and found[name].found & NESTED]
        for batch in sample.scan(nested) if nested else ():
            for name in nested:
                self._see_json(found[name], batch[name])
        return found

    def _totals(self, value: str, name: str) -> list[str]:
        """The aggregates for the first three fields of `Evidence`."""
        day, time = (exact_cast(value, pa.string(), one, self.session.timezone) for one in (pa.date32(), TIMESTAMP))
        inexact = f"CASE WHEN {is_double(value)} THEN 0 ELSE {Found.INEXACT:d} END"
        whole = (
            f"CASE WHEN TRY_CAST({value} AS INT) IS NOT NULL THEN {Found.INT:d} "
            f"WHEN TRY_CAST({value} AS BIGINT) IS NOT NULL THEN {Found.BIGINT:d} ELSE {Found.HUGE:d} END"
        )
        other = f"CASE WHEN regexp_matches({value}, '[eE]') THEN {Found.EXPONENT:d} ELSE {Found.FRACTION:d} END"
        patterns = {
            f"try_strptime(trim({value}), {text(one)}) IS NOT NULL": re.search("%-?[HI]", one)
            for one in self.forms.of(name).formats
            if "%" in one
        }
        kinds = {
            f"{value} IS NULL": "0",
            **{test: f"{Found.TIMESTAMP if has_time else Found.DATE:d}" for test, has_time in patterns.items()},
            has_form(value, WHOLE): f"{whole} | {inexact}",
            has_form(value, PLAIN_NUMBER): f"{other} | {inexact}",
            has_form(value, TRUTH): f"{Found.BOOLEAN:d}",
            f"{has_form(value, DAY)} AND {day} IS NOT NULL": f"{Found.DATE:d}",
            is_readable(str(time), TIMESTAMP): f"{Found.TIMESTAMP:d}",
            f"starts_with({value}, '{{')": f"{Found.OBJECT:d}",
            f"starts_with({value}, '[')": f"{Found.ARRAY:d}",
            has_form(value, ""): "0",
        }
        cases = " ".join(f"WHEN {test} THEN {kind}" for test, kind in kinds.items())
        return [
            f"bit_or(CASE {cases} ELSE {Found.TEXT:d} END)",
            f"max(strlen(trim(split_part({value}, '.', 1), ' -')))",
            f"max(strlen(rtrim(split_part({value}, '.', 2))))",
        ]

    def _by_format(self, found: int, name: str, loads: Sequence[Mapping[str, Any]]) -> int:
        """A format that has types of its own says which values are text. Only JSON nests."""
        own = [load for load in loads if name not in map(str.lower, load.get(FROM_FOLDERS, ()))]
        formats = {load.get("format") for load in own}
        if any(name in load.get(STRINGS, ()) for load in own) or (found and not formats.isdisjoint(_TYPED)):
            return Found.TEXT.value
        if formats.isdisjoint(_JSON):
            return Found.TEXT.value if found & NESTED else found
        # What was loaded with no inference may have been "1.10" as well as 1.10.
        may_be_strings = any(load.get("format") in _JSON and STRINGS not in load for load in own)
        if found & ~NESTED.value and (self.as_strings or may_be_strings or found & NESTED):
            return Found.TEXT.value
        return found & ~Found.INT.value | Found.BIGINT.value if found & Found.INT else found

    def _see_json(self, evidence: Evidence, texts: pa.Array) -> None:
        for one in filter(str.strip, pc.unique(texts).drop_null().to_pylist()):
            try:
                evidence.see(parsed_json(one), self.as_strings)
            except (ValueError, ArithmeticError):
                evidence.found |= Found.TEXT.value
