"""Lakeflow's names for the event log, as subqueries over system.event_log that have Lakeflow's columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.errors import suggest
from dq_assets.spec.project import Project
from dq_assets.sql.parse.parser import DqSpark, Subject

_FUNCTION, _TABLE = "event_log", "pipeline_events"
_TABLE_PATHS = [["system", ".", schema, ".", _TABLE] for schema in ("lakeflow_pipeline_events_preview", "lakeflow")]
_TEXT, _NUMBER = "CAST(NULL AS STRING)", "CAST(NULL AS BIGINT)"


def _struct(**fields: str) -> str:
    return f"named_struct({', '.join(f'{name!r}, {sql}' for name, sql in fields.items())})"


_EXCEPTION = _struct(class_name=_TEXT, message="error", error_class=_TEXT, sql_state=_TEXT)
_COLUMNS = {
    "id": "id",
    "sequence": _struct(data_plane_id=_struct(instance=_TEXT, seq_no="sequence"), control_plane_seq_no="sequence"),
    "origin": _struct(
        **dict.fromkeys(("cloud", "region"), _TEXT),
        **dict.fromkeys(("org_id", "user_id"), _NUMBER),
        pipeline_id="origin.pipeline_name",
        pipeline_type=_TEXT,
        pipeline_name="origin.pipeline_name",
        cluster_id=_TEXT,
        update_id="origin.update_id",
        **dict.fromkeys(("maintenance_id", "table_id"), _TEXT),
        **dict.fromkeys(("table_name", "dataset_name"), "origin.dataset_name"),
        **dict.fromkeys(("flow_id", "flow_name"), "origin.flow_name"),
        batch_id="origin.batch_id",
        request_id=_TEXT,
    ),
    "timestamp": "`timestamp`",
    "message": "message",
    "level": "level",
    "maturity_level": "'STABLE'",
    "error": f"CASE WHEN error IS NOT NULL THEN {_struct(fatal='true', exceptions=f'array({_EXCEPTION})')} END",
    "details": "details",
    "event_type": "event_type",
}
_OF_ALL_PIPELINES = _COLUMNS | {
    "details": "parse_json(details)",
    **dict.fromkeys(("account_id", "workspace_id"), _TEXT),
    "pipeline_id": "origin.pipeline_name",
    "update_id": "origin.update_id",
    "pipeline_event_id": "id",
    "event_time": "`timestamp`",
}


class _Use(NamedTuple):
    """The tokens from `first` to `last` name the event log, by a pipeline's id, by a table or by neither."""

    first: int
    last: int
    id: str | None = None
    table: str | None = None


def with_event_log(sql: str, subject: Subject, project: str) -> tuple[str, list[tuple[str, int]]]:
    """The query with a subquery for each use. Also gives the name and the line of each `TABLE(name)`."""
    if _FUNCTION not in sql.lower() and _TABLE not in sql.lower():
        return sql, []
    try:
        tokens = DqSpark().tokenize(sql)
    except SqlglotError:
        # The parser says what is wrong.
        return sql, []
    words = [None if one.token_type is TokenType.STRING else one.text.lower() for one in tokens]
    edits, ids, tables = list[Edit](), set[str](), []
    for use in _uses(tokens, words):
        first, name = tokens[use.first], _FUNCTION if words[use.first] == _FUNCTION else _TABLE
        before = words[max(0, use.first - 2) : use.first]
        if before == ["stream", "("] or before[-1:] == ["stream"]:
            fix = "Read it in a materialized view."
            raise subject.error("streams from the event log, which can only be read whole.", line=first.line, fix=fix)
        if use.table is not None:
            tables.append((use.table, first.line))
        elif use.id is not None and len(ids := ids | {use.id}) > 1:
            problem = "reads the event logs of several pipelines, whose ids may all stand for this project."
            fix = f"Read {''.join(_TABLE_PATHS[0])}, whose pipeline_id is the name of each project on the lake."
            raise subject.error(problem, line=first.line, fix=fix)
        is_qualifier = any(words[at : at + 2] == [name, "."] for at in range(len(words)))
        needs_alias = is_qualifier and words[use.last + 1 : use.last + 2] not in (["as"], [name])
        subquery = (
            _subquery(_COLUMNS, _of_pipeline(project, use.id)) if name == _FUNCTION else _subquery(_OF_ALL_PIPELINES)
        )
        edits.append((first.start, tokens[use.last].end + 1, f"{subquery} AS {name}" if needs_alias else subquery))
    return edited(sql, edits), tables


def verify_logged(tables: Iterable[tuple[str, Subject, int]], project: Project) -> None:
    """Each has its query and its line. The events of another pipeline's table are not this project's."""
    for name, subject, line in tables:
        if name not in project.tables:
            fix = suggest(name, project.tables, "tables")
            raise subject.error(f'reads the event log of "{name}", which is not declared.', line=line, fix=fix)


def _uses(tokens: Sequence[Token], words: list[str | None]) -> Iterator[_Use]:
    for at in range(len(tokens)):
        if words[at : at + 5] in _TABLE_PATHS:
            yield _Use(at, at + 4)
        elif words[at : at + 4] == [_FUNCTION, "(", None, ")"]:
            yield _Use(at, at + 3, id=tokens[at + 2].text)
        elif words[at : at + 3] == [_FUNCTION, "(", "table"] and ")" in words[at:]:
            depth, closing = 2 if words[at + 3] == "(" else 1, words.index(")", at)
            if words[closing : closing + depth] == [")"] * depth:
                yield _Use(at, closing + depth - 1, table="".join(one.text for one in tokens[at + 2 + depth : closing]))


def _subquery(columns: dict[str, str], where: str = "true") -> str:
    selected = ", ".join(f"{sql} AS `{name}`" for name, sql in columns.items())
    return f"(SELECT {selected} FROM system.event_log WHERE {where})"


def _of_pipeline(project: str, id: str | None) -> str:
    """An id stands for this project, unless it is the name of another one that shares the lake."""
    own, named = (exp.Literal.string(name).sql(DqSpark) for name in (project, id or project))
    if own == named:
        return f"origin.pipeline_name = {own}"
    other = f"SELECT max(origin.pipeline_name) FROM system.event_log WHERE origin.pipeline_name = {named}"
    return f"origin.pipeline_name = coalesce(({other}), {own})"
