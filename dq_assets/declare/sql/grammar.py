"""The statements of one file as datasets and flows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from dq_assets.declare.declarations import Written
from dq_assets.declare.names import Scope
from dq_assets.declare.sql.computed_columns import with_view_names
from dq_assets.declare.sql.elements import CLAUSE_STARTS, read_clause, read_elements
from dq_assets.declare.sql.flows import read_flow
from dq_assets.declare.sql.parameters import Parameters
from dq_assets.declare.sql.path_reads import with_read_files
from dq_assets.declare.sql.properties import read_properties
from dq_assets.declare.sql.statements import Dataset, DatasetKind, Flow
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError

_KINDS: dict[str, DatasetKind] = {
    **dict.fromkeys(["STREAMING TABLE", "STREAMING LIVE TABLE", "INCREMENTAL LIVE TABLE"], "table"),
    **dict.fromkeys(["MATERIALIZED VIEW", "MATERIALIZED LAKE VIEW", "LIVE TABLE"], "materialized_view"),
    **dict.fromkeys(
        ["VIEW", "LIVE VIEW", "STREAMING VIEW", "STREAMING LIVE VIEW", "INCREMENTAL LIVE VIEW"], "temporary_view"
    ),
}
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES")
_NEXT_STATEMENT = (
    *("CREATE OR REFRESH", "CREATE OR REPLACE", "CREATE FLOW", "CREATE PRIVATE", "CREATE TEMPORARY"),
    *(f"CREATE {kind}" for kind in _KINDS),
    "APPLY CHANGES INTO",
)
_OTHER_STATEMENTS = {
    "ALTER": "Put the constraint, column or property in the table's CREATE statement.",
    "INSERT": "Write CREATE FLOW name AS INSERT INTO table BY NAME, and then the query.",
    "MERGE": "Use AUTO CDC INTO, which keeps the latest row of each key.",
    "SHOW": "Remove it: dq status lists the tables.",
    "REFRESH": "Remove it: dq run updates the tables.",
    "DROP": "Remove it: CREATE replaces the table's definition, and dq run --full-refresh its rows.",
}
_OTHER_OBJECTS = {
    "SINK": "Declare it in Python, with dq.sink or create_sink. A flow into it may be in SQL.",
    "TABLE": "Write CREATE STREAMING TABLE to read only new rows, or CREATE MATERIALIZED VIEW to recompute all.",
    "FUNCTION": "Write its expression where it is called.",
}
_OTHER_CLAUSES = {
    "WITH ROW FILTER": "Whoever can read the files sees every row. Filter in the query of another table.",
    "DEFAULT COLLATION": "Text is compared by its letters. Use lower() where letter case should not matter.",
}
_OF_SCHEDULES = (
    *("REFRESH", "CRON", "AT TIME ZONE", "ON UPDATE", "AT MOST", "EVERY", "INTERVAL"),
    *(f"{unit}{ending}" for unit in ("MINUTE", "HOUR", "DAY", "WEEK") for ending in ("", "S")),
)


def read_statements(
    statements: Iterable[Words], configuration: Mapping[str, str], warnings: list[str], schema: str = ""
) -> Iterator[Dataset | Flow]:
    """`schema` is that of the file's folder, if it has one."""
    scope, parameters = Scope(schema=schema), Parameters(configuration)
    for statement in statements:
        if not (words := with_read_files(parameters.filled(statement))):
            continue
        if later := next((place for place in words.find(*_NEXT_STATEMENT) if _starts_another(place)), None):
            raise later.error("A statement starts here before the last has ended. Put a semicolon between them.")
        if words.take("SET"):
            parameters.set(words)
        elif words.take("USE"):
            part = "catalog" if words.take("CATALOG", "SCHEMA", "DATABASE") == "CATALOG" else "schema"
            read = words.string if words.sees_string() else words.dotted
            *catalog, name = read(f"the {part}'s name").lower().split(".")
            words.finish("a semicolon")
            scope = Scope(name, schema) if part == "catalog" else Scope(".".join(catalog) or scope.catalog, name)
        elif words.take("CREATE SCHEMA", "CREATE DATABASE"):
            # A schema is a folder, which its first table makes.
            words.take("IF NOT EXISTS")
            words.dotted("the schema's name")
            if words.take("COMMENT"):
                words.string("a comment")
            words.finish("a semicolon")
        elif words.sees("AUTO CDC", "APPLY CHANGES"):
            yield read_flow(words, scope)
        elif words.sees(*_QUERY_STARTS):
            raise words.error(
                "A query alone declares nothing. Put CREATE MATERIALIZED VIEW name AS before it or, if a Python "
                "pipeline reads this file, move the file to a subfolder."
            )
        else:
            words.refuse(_OTHER_STATEMENTS)
            yield from _create(words, scope, warnings)
    warnings += parameters.warnings()


def _starts_another(place: Words) -> bool:
    return place.at > 0 and not (place.key() == "APPLY" and place.words[place.at - 1].key == "AS")


def _create(words: Words, scope: Scope, warnings: list[str]) -> Iterator[Dataset | Flow]:
    location = words.location
    if not words.take("CREATE"):
        raise words.unexpected("CREATE, AUTO CDC INTO, APPLY CHANGES INTO, USE or SET")
    words.take("OR REFRESH", "OR REPLACE")
    if words.take("FLOW"):
        name = words.dotted("the flow's name")
        if words.take("COMMENT"):
            words.string("a comment")
        words.need("AS")
        yield read_flow(words, scope, name=name)
        return
    private = words.take("PRIVATE", "TEMPORARY", "TEMP")
    words.refuse(_OTHER_OBJECTS, "CREATE ")
    if not (kind := words.take(*_KINDS)):
        raise words.unexpected("STREAMING TABLE, MATERIALIZED VIEW, MATERIALIZED LAKE VIEW, VIEW or FLOW")
    words.take("IF NOT EXISTS")
    if words.sees("AS"):
        raise words.unexpected("the table's name")
    dataset = Dataset(_KINDS[kind], words.dotted("the table's name"), location, scope, "LAKE" in kind)
    if private and dataset.kind != "temporary_view":
        dataset.give("private", Written(True, private, location))
    while _read_clause(words, dataset, warnings):
        pass
    yield dataset
    if words.take("FLOW"):
        yield read_flow(words, scope, dataset.name)
    elif words.take("AS") or words.sees(*_QUERY_STARTS):
        _read_query(words, dataset)
    elif words or dataset.kind != "table":
        raise words.unexpected("COMMENT, TBLPROPERTIES, PARTITIONED BY, or AS and a query")
    if dataset.kind == "temporary_view" and dataset.columns:
        with_view_names(dataset)


def _read_clause(words: Words, dataset: Dataset, warnings: list[str]) -> bool:
    location = words.location
    words.refuse(_OTHER_CLAUSES)
    if words.sees("("):
        read_elements(words.brackets(), dataset)
    elif words.sees("CONSTRAINT"):
        dataset.clauses.append(read_clause(words))
        words.take(",")
    elif words.take("COMMENT"):
        dataset.give("comment", Written(words.string("a comment"), "COMMENT", location))
    elif words.take("TBLPROPERTIES"):
        read_properties(words.brackets(), dataset, warnings)
    elif words.take("PARTITIONED BY", "PARTITION BY"):
        dataset.give("partition_cols", Written(words.names(), "PARTITIONED BY", location))
    elif words.take("USING"):
        words.need("DELTA")
    elif tuning := words.take("CLUSTER BY", "REFRESH POLICY"):
        if words.sees("("):
            words.brackets()
        elif not words.take("INCREMENTAL STRICT"):
            words.names()
        warnings.append(f"{location}: {tuning} tunes Spark, and has no effect here.")
    elif words.take("LOCATION"):
        words.string("a path")
        warnings.append(f"{location}: LOCATION has no effect here. The table is in the lake: see storage in dq.yaml.")
    elif when := words.take("SCHEDULE", "TRIGGER"):
        while words.take(*_OF_SCHEDULES) or words.sees_string() or words.key().isdecimal():
            if words.sees_string() or words.key().isdecimal():
                words.next("")
        warnings.append(f"{location}: {when} has no effect here. Give a cron line as schedule in dq.yaml.")
    else:
        return False
    return True


def _read_query(words: Words, dataset: Dataset) -> None:
    ends = (*CLAUSE_STARTS, *(f"{mark} {clause}" for mark in ",(" for clause in CLAUSE_STARTS))
    dataset.query = words.until(*ends).sql("a query")
    words.take(",")
    after = words.brackets() if words.sees("(") else words
    listed = replace(dataset, columns=[])
    read_elements(after, listed)
    if listed.columns:
        raise ProjectError(
            "Only constraints may follow the query.", listed.columns[0].location, fix="Put this before AS."
        )
    words.finish("a semicolon")
