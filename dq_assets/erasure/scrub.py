"""Taking erased rows' values out of what stays: the logs, the latest samples, and other held rows."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.audit.search import field_pattern
from dq_assets.engines.duckdb.repairs import as_texts, is_true, own_columns, replacing
from dq_assets.erasure.scope import QUOTING_LOGS, Scope
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.masking import Secrets
from dq_assets.quarantine.selection import changing
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import Cause
from dq_assets.storage.system_tables import ALERTS, AUDIT_LOG, FILES, FREE_TEXT

# The other details of a file are needed as they are, to recognise it and to read on in it.
_QUOTING_DETAILS = ("titles", "waiting_text", "reason")
_JSON = ("details", "before", "after")
_AT_ONCE = 500


def scrub_logs(run: Run, scope: Scope) -> None:
    for name in QUOTING_LOGS:
        with run.lake.lock(name):
            if (snapshot := run.lake.open(name)) is None:
                continue
            rows = stored = snapshot.read()
            if name == AUDIT_LOG and "before" in rows.column_names:
                erased = _are_of_erased_rows(rows, scope)
                rows = replacing(rows, {side: pc.if_else(erased, None, rows[side]) for side in _JSON})
            for column in FREE_TEXT.intersection(rows.column_names):
                is_json = column in _JSON
                mask = _json_masker(scope.secrets, name == FILES) if is_json else scope.secrets.mask
                if name == ALERTS and is_json:
                    mask = partial(_emptied, scope.secrets)
                rows = replacing(rows, {column: _each_distinct(rows[column], mask)})
            if not rows.equals(stored) or snapshot.exposed_columns:
                snapshot.overwrite(rows.schema, rows.to_batches(), {}, ())


def _are_of_erased_rows(entries: pa.Table, scope: Scope) -> np.ndarray:
    ids, erased = pc.fill_null(entries["origin_row_id"], 0).to_numpy(), np.zeros(entries.num_rows, bool)
    labels = entries["origin_table"] if "origin_table" in entries.column_names else pa.nulls(len(ids), pa.string())
    for table in scope.fed:
        is_its = np.asarray(is_true(pc.equal(entries["table_name"], table.name)))
        erased[is_its] = np.isin(scope.lineage.keys_of(table.name, ids[is_its], labels.filter(is_its)), scope.origins)
    return erased


def scrub_state(run: Run, table: Table, secrets: Secrets) -> None:
    """Samples have no ids to tell them by, so all go. The next batch or run brings others."""

    def masked(cause: Cause) -> Cause:
        return cause.model_copy(update={"message": secrets.mask(cause.message)})

    state = run.lake.state(table.name)
    if state.checkpoint.batch or state.failure or state.refused:
        for rule in state.verdict.rules:
            rule.sample, rule.note = [], rule.note and secrets.mask(rule.note)
        state.failure = state.failure and masked(state.failure)
        state.refused = [masked(cause) for cause in state.refused]
        for check in state.checks.values():
            check.sample, check.error = [], check.error and secrets.mask(check.error)
        run.lake.save_state(table.name, state)


def scrub_held(run: Run, table: Table, scope: Scope, reason: str | None) -> int:
    """Held rows that stay, but have a value that only erased rows had. Gives how many.

    A line that did not parse may be someone else's, so just that value is masked. A row into which such a value
    was joined loses all its sensitive ones, and a column that is merely unproven only that value.
    """
    is_view, is_fed = table.kind is Kind.MATERIALIZED, table in scope.fed
    theirs = scope.theirs_alone | scope.sought_alone
    above = (table, *run.project.streaming_ancestors(table))
    is_computed = is_view or any(flow.is_recomputed for one in above for flow in one.flows)
    if not (theirs or is_computed) or not run.lake.open(table.quarantine_name) or not run.lake.open(table.name):
        return 0
    with changing(run, table) as (start, quarantine):
        stored = quarantine.read(None)
        stays = ~scope.has(table, stored)
        are_computed = are_in(stored, IdSet.of(c.RECOMPUTED), c.ORIGIN_ROW_ID) | is_view
        columns = {name: pc.if_else(stays, _without(stored[name], scope), stored[name]) for name in (c.RAW, c.REPAIRS)}
        names = [name for name in own_columns(stored.schema) if name in quarantine.sensitive]
        if names and not quarantine.has_lines:
            texts = as_texts(quarantine.session, stored, names)
            known = [name for name in names if quarantine.sensitive.is_known(name)]
            found = {n: has_one(texts[n], scope.theirs_alone if n in known else theirs, whole=is_fed) for n in names}
            if known:
                # Computed values may be made from theirs in any way. The rebuild gives those back that it still holds.
                found |= dict.fromkeys(known, reduce(pc.or_, (found[name] for name in known), are_computed))
            columns |= {name: pc.if_else(pc.and_(stays, found[name]), None, stored[name]) for name in names}
        if quarantine.sensitive:
            columns[c.RAW] = pc.if_else(are_computed, None, columns[c.RAW])
        differs = [pc.fill_null(pc.not_equal(columns[n], stored[n]), False) for n in (c.RAW, c.REPAIRS)]
        count = pc.sum(
            reduce(pc.or_, [*differs, *(pc.xor(columns[n].is_null(), stored[n].is_null()) for n in columns)])
        ).as_py()
        if count and not run.is_dry:
            batch = Batch(start, "forget")
            batch.attempt.rewrite(replacing(stored, columns))
            batch.audit("forget", reason, {"masked_in_held_rows": count})
            batch.commit_aside()
    return int(count or 0)


def has_one(texts: pa.ChunkedArray, theirs: frozenset[str], whole: bool) -> pa.ChunkedArray:
    """Unless `whole`, a longer value counts wherever it stands in a text."""
    sought = sorted(value.lower() for value in theirs)
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    found = pc.is_in(texts, pa.array(sought, pa.string()))
    for values in () if whole else _in_parts([value for value in sought if len(value) > 4]):
        pattern = rf"(?:^|[^\pL\pN])(?:{'|'.join(map(re.escape, values))})(?:[^\pL\pN]|$)"
        found = pc.or_(found, pc.fill_null(pc.match_substring_regex(texts, pattern), False))
    return found


def _without(texts: pa.ChunkedArray, scope: Scope) -> pa.ChunkedArray:
    for values in _in_parts(sorted(value for value in scope.theirs_alone if len(value) > 4)):
        # Twice, because two neighbours share the delimiter between them.
        for _ in range(2):
            texts = pc.replace_substring_regex(texts, field_pattern(values), rf"\1{MASK}\2")
    return texts


def _in_parts(values: list[str]) -> Iterator[list[str]]:
    return (values[at : at + _AT_ONCE] for at in range(0, len(values), _AT_ONCE))


def _json_masker(secrets: Secrets, is_of_a_file: bool) -> Callable[[str], str]:
    def mask(text: str) -> str:
        value = json.loads(text)
        masked = secrets.mask_json(value, _QUOTING_DETAILS if is_of_a_file else None)
        return text if masked == value else json.dumps(masked, ensure_ascii=False)

    return mask


def _emptied(secrets: Secrets, details: str) -> str:
    """An alert's details may have whole rows, and numbers that are someone's."""
    return details if secrets.mask(details) == details else "{}"


def _each_distinct(texts: pa.ChunkedArray, change: Callable[[str], str]) -> pa.ChunkedArray:
    distinct = pc.unique(texts).drop_null()
    return pa.array(map(change, distinct.to_pylist()), pa.string()).take(pc.index_in(texts, distinct))
