"""Other ways in which a query reads files, as a call of `read_files` that `file_reads` takes."""

from collections.abc import Iterator

from sqlglot import exp

from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit
from dq_assets.sql.parse.parser import DqSpark

_FORMATS = ("JSON", "CSV", "PARQUET", "DELTA", "AVRO", "XML", "ORC", "TEXT", "BINARYFILE")
_AS_SPARK_READS = {"CSV": ", header => false, inferColumnTypes => false"}


def with_read_files(words: Words) -> Words:
    """The statement with a call in place of each json.`path` and its like, and no name before a call's path."""
    return words.edited(list(_calls(words)))


def _calls(words: Words) -> Iterator[Edit]:
    for place in words.find("READ_FILES ( PATH =>"):
        yield place.words[place.at + 2].start, place.words[place.at + 3].end, ""
    for place in words.find(*(f"{name} ." for name in _FORMATS)):
        before = [word.key for word in place.words[: place.at] if word.key != "("]
        format, _ = place.next(""), place.next("")
        if before[-1:] in (["FROM"], ["JOIN"], ["STREAM"]) and place and "/" in (path := place.next("")).text:
            arguments = f"{exp.Literal.string(path.text).sql(DqSpark)}, format => '{format.key.lower()}'"
            yield format.start, path.end, f"read_files({arguments}{_AS_SPARK_READS.get(format.key, '')})"
