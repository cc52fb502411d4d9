"""A statement that reads Kafka, as an ingested table and the table that follows it."""

import json
from dataclasses import replace
from typing import Any

from dq_assets.declare.declarations import BadArgument, Written
from dq_assets.declare.kafka.settings import TUNING, as_written
from dq_assets.declare.kafka.topics import kafka
from dq_assets.declare.lakeflow.dbutils import secret_variable
from dq_assets.declare.sql.read_names import names_by_path
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import edited
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.kafka import Topics

READ_KAFKA = "READ_KAFKA ("
_OWN = (
    *("bootstrapServers", "subscribe", "subscribePattern", "assign"),
    *("startingOffsets", "failOnDataLoss", "includeHeaders"),
)
_TUNING = (
    *("maxOffsetsPerTrigger", "minOffsetsPerTrigger", "maxTriggerDelay", "minPartitions", "maxRecordsPerPartition"),
    *("kafkaConsumer.pollTimeoutMs", "fetchOffset.numRetries", "fetchOffset.retryIntervalMs", "groupIdPrefix"),
)
_KNOWN = {name.lower(): name for name in (*_OWN, *_TUNING)} | {"kafka.bootstrap.servers": "bootstrapServers"}
_OTHERS = {
    (
        "startingtimestamp",
        "startingoffsetsby",
    ): "Give startingOffsets, or read from the earliest and filter on the column timestamp.",
    ("ending",): "A stream has no end. Filter on the column offset or timestamp.",
}
_FITS_INGESTED = {"comment", "table_properties", "private", "sensitive", "safe"}


def with_kafka(dataset: Dataset, warnings: list[str]) -> list[Dataset]:
    """An ingested table for each read of Kafka, and then the dataset. No option stays in a query."""
    calls = list(Words.of(dataset.query.sql, dataset.query.location).find(READ_KAFKA)) if dataset.query else []
    if not (dataset.query and calls):
        return [dataset]
    paths, spans = [], []
    for call in calls:
        before, location, first = [word.key for word in call.words[: call.at]], call.location, call.next("")
        if dataset.kind == "materialized_view" or "STREAM" not in before[-2:]:
            problem = f"{dataset.name} reads Kafka as a batch, and would lose the messages that the brokers delete."
            raise ProjectError(problem, location, fix="Read it in a streaming table: FROM STREAM read_kafka(...).")
        paths.append(Written(_topics(arguments := call.brackets(), location, warnings), "read_kafka", location))
        spans.append((first.start, arguments.last.end))
    is_bare = [key for key in before if key not in ("(", "STREAM")] == ["SELECT", "*", "FROM"]
    is_bare = is_bare and len([word for word in call.words[call.at :] if word.key not in (")", "AS")]) <= 1
    has_more = dataset.columns or dataset.clauses or dataset.has_flows or dataset.options.keys() - _FITS_INGESTED
    if is_bare and not has_more and dataset.kind == "table":
        return [replace(dataset, query=None, is_ingested=True, options={**dataset.options, "path": paths[0]})]
    places = [path.value.title.replace(".", "_") for path in paths]
    names = [f"{name}_messages" for name in names_by_path(dataset.name, places)]
    sql = edited(dataset.query.sql, [(*span, name) for span, name in zip(spans, names, strict=True)]).rstrip()
    dataset.query = replace(dataset.query, sql=sql)
    comment = Written(f"The messages that {dataset.name} reads, as they were sent.", "COMMENT", dataset.location)
    table = Dataset("table", "", dataset.location, dataset.scope, is_ingested=True)
    tables = zip(names, paths, strict=True)
    return [*(replace(table, name=name, options={"comment": comment, "path": path}) for name, path in tables), dataset]


def _topics(words: Words, location: Location, warnings: list[str]) -> Topics:
    given: dict[str, str] = {}
    while words:
        if not (words.words[words.at].is_name and "=>" in (word.key for word in words.words[words.at :])):
            raise words.error("read_kafka takes only named options. Write each as name => 'value'.")
        place, written = words.location, words.dotted("an option's name")
        name = _KNOWN.get(written.lower(), written.lower())
        if name in given:
            raise ProjectError(f'read_kafka has the option "{written}" twice.', place, fix="Keep one.")
        if name in _TUNING or name.removeprefix("kafka.") in TUNING:
            warnings.append(f"{place}: {written} of read_kafka tunes Spark, and has no effect here.")
        elif name not in _OWN and not name.startswith("kafka."):
            hint = next((fix for start, fix in _OTHERS.items() if name.startswith(start)), None)
            hint = hint or suggest(written, _OWN, "options, beside those that begin with kafka.,")
            raise ProjectError(f'The option "{written}" of read_kafka is not supported.', place, fix=hint)
        is_named, value = words.take("=>"), words.until(",")
        if not is_named or (text := _text(value)) is None:
            fix = "Write it as text in quotes, secret('scope', 'key'), or those joined with ||."
            raise ProjectError(f'The value of "{written}" of read_kafka cannot be read.', place, fix=fix)
        given[name] = text
        words.take(",")
    try:
        return _declared(given)
    except BadArgument as error:
        raise ProjectError(error.message, location, fix=error.fix) from None


def _text(words: Words) -> str | None:
    """With a variable for each secret. The reader's own errors would quote what they find."""
    parts: list[str | None] = []
    try:
        while words and (not parts or words.take("||")):
            if words.sees("SECRET (") and words.take("SECRET"):
                inner = words.brackets()
                scope, _, key = inner.string(""), inner.need(","), inner.string("")
                parts.append(None if inner else f"${{{secret_variable(scope, key)}}}")
            elif words.sees("CONCAT (") and words.take("CONCAT"):
                inner = words.brackets()
                while inner:
                    parts.append(_text(inner.until(",")))
                    inner.take(",")
            else:
                text = (inner := words.until("||")).value("")
                parts.append(None if inner else as_written(text))
    except ProjectError:
        return None
    return None if words or not parts or None in parts else "".join(filter(None, parts))


def _declared(given: dict[str, str]) -> Topics:
    if len(given.keys() & {"subscribe", "subscribePattern", "assign"}) != 1:
        raise BadArgument("read_kafka takes just one of subscribe, subscribePattern and assign.", fix="Give one.")
    start: Any = given.get("startingOffsets", "earliest").strip()
    return kafka(
        given.get("bootstrapServers", ""),
        _json(given, "assign") if "assign" in given else given.get("subscribe", ()),
        pattern=given.get("subscribePattern"),
        format="raw",
        headers=_is_true(given, "includeHeaders", "false"),
        starting_offsets=_json(given, "startingOffsets") if start.startswith("{") else start.lower(),
        on_lost_messages="fail" if _is_true(given, "failOnDataLoss", "true") else "warn",
        options={name: value for name, value in given.items() if name.startswith("kafka.")},
    )


def _json(given: dict[str, str], name: str) -> Any:
    try:
        return json.loads(given[name])
    except ValueError:
        raise BadArgument(f"{name} of read_kafka is no JSON.", fix="Correct it.") from None


def _is_true(given: dict[str, str], name: str, default: str) -> bool:
    if (value := given.get(name, default).lower()) not in ("true", "false"):
        raise BadArgument(f"{name} of read_kafka cannot be {value!r}.", fix="Use true or false.")
    return value == "true"
