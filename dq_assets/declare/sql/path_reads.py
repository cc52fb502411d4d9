"""Other ways in which a query reads files, as the one call of `read_files` that `file_reads` takes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from dq_assets.declare.declarations import Written
from dq_assets.declare.sql.properties import OF_FILES, OF_TABLES
from dq_assets.declare.sql.statements import Dataset, DatasetKind
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Query
from dq_assets.sql.parse.parser import DqSpark

_FORMATS = ("JSON", "CSV", "PARQUET", "DELTA", "AVRO", "XML", "ORC", "TEXT", "BINARYFILE")
_AS_SPARK_READS = {"CSV": ", header => false, inferColumnTypes => false"}
_FUNCTIONS = ("READ_FILES (", "CLOUD_FILES (")


def with_read_files(words: Words) -> Words:
    """The statement with a call in place of each json.`path` and its like."""
    return words.edited(list(_calls(words)))


def _calls(words: Words) -> Iterator[Edit]:
    for place in words.find(*(f"{name} ." for name in _FORMATS)):
        before = [word.key for word in place.words[: place.at] if word.key != "("]
        format, _ = place.next(""), place.next("")
        if before[-1:] in (["FROM"], ["JOIN"], ["STREAM"]) and place and "/" in (path := place.next("")).text:
            arguments = f"{exp.Literal.string(path.text).sql(DqSpark)}, format => '{format.key.lower()}'"
            yield format.start, path.end, f"read_files({arguments}{_AS_SPARK_READS.get(format.key, '')})"


def with_one_read(dataset: Dataset) -> list[Dataset]:
    """A query that reads files in several places gets a table for each. The dataset comes last.

    Each is named after its path, so that a change in their order cannot give a table another's files.
    """
    words = dataset.query and Words.of(dataset.query.sql, dataset.query.location)
    calls = list(words.find(*_FUNCTIONS)) if words else []
    if not (dataset.query and words and calls[1:]):
        return [dataset]
    for place in words.find("_METADATA", "INPUT_FILE_NAME ("):
        raise place.error(
            f"{dataset.name} reads files in several places, so it cannot use their metadata. "
            "Give each a flow or a streaming table of its own."
        )
    of_files = {name: dataset.options.pop(name) for name in (OF_FILES - OF_TABLES) & dataset.options.keys()}
    parts, edits = dict[str, Dataset](), list[Edit]()
    folders = [_folder(replace(call, at=call.at + 2).string("a path")) for call in calls]
    for call, folder in zip(calls, folders, strict=True):
        is_marked = "STREAM" in (word.key for word in call.words[: call.at][-2:])
        location, first = call.location, call.next("")
        arguments = call.brackets()
        streams = dataset.kind != "materialized_view" and (is_marked or first.key == "CLOUD_FILES")
        read = words.text[first.start : arguments.last.end]
        own = digest([word.text for word in arguments.words])[:6] if Counter(folders)[folder] > 1 else ""
        name = f"{dataset.name}_{folder}_{own}".rstrip("_")
        options = {"comment": Written(f"Files that {dataset.name} reads.", "COMMENT", location), **of_files}
        query = Query(f"SELECT * FROM {'STREAM ' if streams else ''}{read}", location)
        kind: DatasetKind = "table" if streams else "materialized_view"
        parts[name] = Dataset(kind, name, location, dataset.scope, query=query, options=options)
        edits.append((first.start, arguments.last.end, f"STREAM {name}" if streams and not is_marked else name))
    dataset.query = replace(dataset.query, sql=edited(dataset.query.sql, edits))
    return [*parts.values(), dataset]


def _folder(path: str) -> str:
    names = [re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_") for part in path.split("/") if "*" not in part]
    return next(filter(None, reversed(names)), "read")
