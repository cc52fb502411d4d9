"""`_metadata.file_path` and its like, from what an ingested table and `system.files` record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from sqlglot import exp

from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import INGESTED_AT, SOURCE_FILE
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject, parse_query, stored_tables

_LOGGED = (
    "(SELECT max_by({}, _log.batch) FROM system.files _log "
    "WHERE _log.table_name = {{table}} AND _log.status = 'loaded' AND _log.path = {{file}})"
)
_EPOCH = "CAST('1970-01-01 00:00:00+00:00' AS TIMESTAMP)"
_FIELDS = {
    "file_path": "{file}",
    "file_name": "regexp_extract({file}, '([^/]*)$', 1)",
    "file_size": _LOGGED.format("_log.size"),
    "file_modification_time": f"timestampadd(MICROSECOND, {_LOGGED.format('_log.modified_ns')} DIV 1000, {_EPOCH})",
}


def metadata_fields(ingested: str) -> Mapping[str, Callable[[str], str]]:
    """For each field of `_metadata`, its SQL, given the SQL of the `_source_file` of a row of the table `ingested`."""
    table = exp.Literal.string(ingested).sql("spark")
    return {name: partial(_filled, sql, table) for name, sql in _FIELDS.items()}


def _filled(sql: str, table: str, file: str) -> str:
    return sql.format(file=file, table=table)


def with_metadata(query: Query, owner: str, sources: Mapping[str, str]) -> Query:
    """`sources` has the ingested table of each table that the query reads in place of files, which may be itself."""
    calls = Words.of(query.sql, query.location).find("INPUT_FILE_NAME ( )")
    sql = edited(query.sql, [(c.words[c.at].start, c.words[c.at + 2].end, "_metadata.file_path") for c in calls])
    subject = Subject(f"The query of {owner}", query.location)
    tree = parse_query(sql, subject)
    tables = [(one, sources[name]) for one in stored_tables(tree) if (name := f"{one.db}.{one.name}") in sources]
    if len(tables) < len(sources):
        raise subject.error("reads files where no table can stand.", fix="Put that after FROM or JOIN.")
    edits = set(_fields(tree, tables, subject))
    for table, ingested in tables:
        edits.update(_own_provenance(table, ingested in sources))
    return Query(edited(sql, sorted(edits)), query.location)


def _fields(tree: exp.Expr, tables: Sequence[tuple[exp.Table, str]], subject: Subject) -> Iterator[Edit]:
    is_passed_on = any(column.name.lower() == "_metadata" for column in tree.find_all(exp.Column))
    for column in tree.find_all(exp.Column):
        near = [one for one in tables if one[0].parent_select is column.parent_select]
        if "_metadata" not in (part.name.lower() for part in column.parts) or (is_passed_on and not near):
            continue
        name = column.name.lower()
        is_whole = name == "_metadata"
        if not is_whole and (column.table.lower() != "_metadata" or name not in _FIELDS):
            fields = ", ".join(f"_metadata.{name}" for name in _FIELDS)
            raise subject.error(f"uses {column.sql('spark')}, which is not recorded.", column, fix=f"Use {fields}.")
        near = near or list(tables)
        owner = (column.table if is_whole else column.db).lower()
        [(table, ingested), *others] = [one for one in near if one[0].alias.lower() == owner != ""] or near
        if others:
            used = name if is_whole else f"_metadata.{name}"
            fix = f"Give each read an alias, and write ALIAS.{used}."
            raise subject.error(f"uses {used}, and reads files in several places.", column, fix=fix)
        file = f"{backticked(table.alias_or_name)}.{SOURCE_FILE}"
        values = {field: sql_of(file) for field, sql_of in metadata_fields(ingested).items()}
        pairs = ", ".join(f"'{field}', {sql}" for field, sql in values.items())
        new = f"named_struct({pairs})" if is_whole else values[name]
        alias = f" AS {name}" if isinstance(column.parent, exp.Select) else ""
        yield column.parts[0].meta["start"], column.this.meta["end"] + 1, new + alias


def _own_provenance(table: exp.Table, is_ingested: bool) -> Iterator[Edit]:
    """Pipelines often give their own columns the names that an ingested table has."""
    columns = table.parent_select.expressions if table.parent_select else []
    aliases = {column.alias.lower() for column in columns}
    star = next((column for column in columns if isinstance(column, exp.Star)), None)
    if star and is_ingested and INGESTED_AT in aliases and not any(star.args.values()):
        yield star.meta["start"], star.meta["end"] + 1, f"* EXCEPT ({INGESTED_AT})"
