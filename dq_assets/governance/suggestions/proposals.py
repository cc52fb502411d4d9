"""A table's rows as types, a key and rules, each rule with the share of those rows that fail it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError
from dq_assets.governance.suggestions import candidates
from dq_assets.governance.suggestions.candidates import Candidate, is_few
from dq_assets.governance.suggestions.column_types import Guess, guess_type
from dq_assets.governance.suggestions.keys import likely_keys, repeats
from dq_assets.governance.suggestions.names import first_free
from dq_assets.governance.suggestions.number_types import IN_DOUBT
from dq_assets.governance.suggestions.text_candidates import text_rules
from dq_assets.governance.suggestions.typed_rows import typed_rows, unconverted
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.rules.stored_rules import name_key, names_in_code
from dq_assets.pipeline.runs import Run
from dq_assets.rules.conditions import parse_condition
from dq_assets.rules.inference import Inferred
from dq_assets.rules.texts import spark_name, storable_text
from dq_assets.spec.columns import RESCUED, ROW_ID, is_reserved
from dq_assets.spec.rules import Action, Condition, Rule, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.spec.types import sql_name
from dq_assets.spec.values import conform
from dq_assets.sql.parse.parser import DqSpark, Subject
from dq_assets.storage.delta.table import Snapshot

_BLOCKS, _BLOCK_ROWS = 200, 1000


@dataclass(frozen=True)
class Suggestion:
    name: str
    columns: tuple[str, ...]
    condition: str
    evidence: str
    failed: int
    rows: int
    example: str | None = None

    @property
    def failure_rate(self) -> float:
        return self.failed / self.rows

    @property
    def grounds(self) -> str:
        share = f"{self.failure_rate:.1%}" if self.failure_rate >= 0.001 else "under 0.1%"
        return f"{self.evidence} Fails {self.failed:,} of {self.rows:,} rows{f' ({share})' * bool(self.failed)}."


@dataclass(frozen=True)
class Proposal:
    rows: int
    columns: Sequence[Guess]
    key: Suggestion | None
    rules: Sequence[Suggestion]
    """Among them the key's."""
    retypes: bool
    """Whether a column has a type other than the table's."""


def propose(run: Run, table: Table) -> Proposal:
    """For an ingested table they are for a typed table that would read it. For another, for its columns as they are."""
    recover_commits(run)
    stored = run.lake.open(table.name)
    if stored is None or not run.lake.state(table.name).checkpoint.batch:
        raise ProjectError(
            f"{table.name} has not been built yet, so there is nothing to learn from.", fix="Run: dq run"
        )
    sensitive = run.project.sensitive_in(table)
    with Session.of(run.project, redacted=bool(sensitive)) as session:
        run.progress(table.name, "reading")
        rows = _in_order(session, stored)
        guesses = _in_agreement(list(_guesses(run, session, table, rows)))
        run.progress(table.name, "trying rules")
        typed = typed_rows(session, rows, guesses)
        for at, guess in enumerate(guesses):
            if strays := unconverted(session, rows[guess.source], typed[guess.name], guess):
                held = f"holds {some(strays, 'row')} whose value does not convert"
                guesses[at] = replace(guess, why="; ".join(filter(None, [guess.why, held])))
        trial = _Trial(Catalog(session, run.project, {}), table, typed if table.kind is Kind.INGESTED else rows)
        sample = _sample(typed)
        found = [
            trial.first_kept(alternatives)
            for guess in guesses
            for alternatives in _alternatives(guess.name, sample[guess.name], guess.source in sensitive)
        ]
        found += [trial.first_kept([candidate]) for candidate in candidates.orders(sample)]
        key = None if table.keys else trial.first_kept(list(likely_keys(sample, table.name.partition(".")[2])), sample)
    known = _conditions(table)
    rules = [rule for rule in (key, *found) if rule and not _is_covered(rule, table, known)]
    taken = {*names_in_code(run.project, table), *(name_key(rule.name) for rule in table.rules)}
    taken |= {_type_rule(guess.name) for guess in guesses}
    named = [replace(rule, name=_free(rule.name, taken)) for rule in rules]
    return Proposal(
        rows.num_rows, guesses, named[0] if key in rules else key, named, typed.schema.types != rows.schema.types
    )


def _in_order(session: Session, stored: Snapshot) -> pa.Table:
    """Its own columns, by arrival, mapped from disk."""
    schema = pa.schema([one for one in stored.schema if not is_reserved(one.name) and one.name != RESCUED])
    if ROW_ID not in stored.schema.names or not len(schema):
        return session.spool(schema, stored.scan(schema.names) if len(schema) else ())
    names = [*schema.names, ROW_ID]
    read = session.register(stored.select(names), lambda: stored.scan(names))
    batches = session.stream(f"SELECT * EXCLUDE (c{len(schema)}) FROM {read} ORDER BY c{len(schema)}", INTERNAL)
    return session.spool(schema, (conform(batch.rename_columns(schema.names), schema) for batch in batches))


def _guesses(run: Run, session: Session, table: Table, rows: pa.Table) -> Iterator[Guess]:
    """A column gets another name where its own cannot be merged, or would give its rules those of another column."""
    declared = {column.name.lower() for column in table.columns or () if column.dtype is not None}
    taken, lowered = set[str](), {name.lower() for name in rows.column_names}
    for field in rows.schema:
        run.progress(table.name, f"typing {field.name}")
        guess = Guess(field.name, field.name, field.type)
        if field.type == pa.string() and field.name.lower() not in declared:
            guess = guess_type(session, field.name, rows[field.name], run.project.forms_of(table).of(field.name))
        if table.kind is not Kind.INGESTED and guess.needs_cleaning:
            why = f"would be a {sql_name(guess.dtype)} if the query took out its words for no value"
            guess = Guess(field.name, field.name, field.type, why)
        if table.kind is Kind.INGESTED and ("`" in field.name or _type_rule(field.name) in taken):
            name = first_free(
                field.name.replace("`", "'"), lambda one: one.lower() not in lowered and _type_rule(one) not in taken
            )
            guess = replace(guess, name=name)
        taken.add(_type_rule(guess.name))
        lowered.add(guess.name.lower())
        yield guess


def _in_agreement(guesses: list[Guess]) -> list[Guess]:
    """Beside a column with decimal commas, a lone 1.250 is as likely a thousand."""
    if all(guess.inferred is not Inferred.COMMA for guess in guesses):
        return guesses
    is_assumed = [guess.inferred is Inferred.ASSUMED and guess.form.decimal is None for guess in guesses]
    return [
        Guess(one.source, one.name, pa.string(), IN_DOUBT) if doubt else one
        for one, doubt in zip(guesses, is_assumed, strict=True)
    ]


def _type_rule(column: str) -> str:
    return name_key(f"{column}_type")


def _sample(rows: pa.Table) -> pa.Table:
    """In blocks, since it matters which values come together."""
    if rows.num_rows <= _BLOCKS * _BLOCK_ROWS:
        return rows
    starts = np.linspace(0, rows.num_rows - _BLOCK_ROWS, _BLOCKS).astype(int)
    return pa.concat_tables([rows.slice(start, _BLOCK_ROWS) for start in starts]).combine_chunks()


def _alternatives(column: str, values: pa.ChunkedArray, is_redacted: bool) -> list[list[Candidate]]:
    single = [
        *candidates.presence(column, values),
        *candidates.bounds(column, values, is_redacted),
        *candidates.times(column, values, is_redacted),
    ]
    return [*([one] for one in single), list(text_rules(column, values, is_redacted))]


@dataclass(frozen=True)
class _Trial:
    """Candidates are judged on all rows, by the SQL that an update would run."""

    catalog: Catalog
    table: Table
    rows: pa.Table

    def first_kept(self, alternatives: Sequence[Candidate], keys_in: pa.Table | None = None) -> Suggestion | None:
        """Keys are tried on `keys_in` first, which is quicker."""
        session, total = self.catalog.session, self.rows.num_rows
        for one in alternatives:
            values, condition = self.rows.select(one.columns), one.condition
            if keys_in is not None:
                fails = not is_few(repeats(session, keys_in.select(one.columns)), keys_in.num_rows, one.tolerance)
                failed = None if fails else repeats(session, values)
            else:
                nullable = [name for name in one.columns if one.skips_nulls and values[name].null_count]
                condition = " OR ".join([*(f"{spark_name(name)} IS NULL" for name in nullable), condition])
                failed = self._failures(condition, values)
            judged = total - max(column.null_count for column in values.columns) * one.skips_nulls
            if failed is not None and is_few(failed, judged, one.tolerance):
                return Suggestion(one.name, one.columns, condition, one.evidence, failed, total, one.example)
        return None

    def _failures(self, condition: str, values: pa.Table) -> int | None:
        """None where it needs a type that the table's column has not been given."""
        rule = Rule("", Action.WARN, Condition(condition), "", self.table.location)
        try:
            test = self.catalog.condition(rule, self.table.name, values.schema)
        except ProjectError:
            return None
        [passes] = self.catalog.session.evaluated(values, [test], INTERNAL)
        return sum(chunk.false_count for chunk in passes.chunks)


def _conditions(table: Table) -> set[str]:
    texts = (storable_text(rule, table) for rule in table.rules if not isinstance(rule.test, Unique))
    return {_gist(text) for text in texts if text}


def _is_covered(rule: Suggestion, table: Table, known: Collection[str]) -> bool:
    if rule.condition.startswith("unique("):
        tests = (one.test for one in table.rules if isinstance(one.test, Unique))
        return any({*map(str.lower, test.columns)} <= {*map(str.lower, rule.columns)} for test in tests)
    gist = _gist(rule.condition)
    return gist in known or gist.replace(" >= 0", " > 0") in known


def _gist(condition: str) -> str:
    """The same for conditions that differ only in spelling, or in what they make of NULL."""
    sql = parse_condition(condition, Subject("", None)).unnest().sql(DqSpark, identify=True, normalize=True)
    parts = [part for part in sql.split(" OR ") if not part.endswith(" IS NULL") and not part.startswith("ISNAN(")]
    return " OR ".join(parts).lower().removesuffix(".0")


def _free(name: str, taken: set[str]) -> str:
    name = first_free(name, lambda one: name_key(one) not in taken)
    taken.add(name_key(name))
    return name
