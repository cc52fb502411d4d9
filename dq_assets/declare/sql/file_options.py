"""The arguments of `read_files` and `cloud_files` as the options of an ingested table."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from dq_assets.declare.declarations import Listed, Written
from dq_assets.declare.sql.file_types import read_hints, read_schema
from dq_assets.declare.sql.properties import OF_FILES, OF_TABLES
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.columns import RESCUED
from dq_assets.spec.files import SparkReading
from dq_assets.spec.tables import Inference

_RENAMED = {
    "sep": "delimiter",
    "delimiter": "delimiter",
    "encoding": "encoding",
    "charset": "encoding",
    "quote": "quote",
    "escape": "escape",
    "nullValue": "null_values",
    "sheetName": "sheet",
    "rowTag": "records",
}
_CHOICES: dict[str, tuple[str, dict[str, str]]] = {
    "format": (
        "format",
        {**{name: name for name in ("csv", "json", "parquet", "avro", "xml", "delta", "text")}, "excel": "xlsx"},
    ),
    "schemaEvolutionMode": (
        "on_new_columns",
        {"addNewColumns": "add", "failOnNewColumns": "fail", "rescue": "rescue", "none": "warn"},
    ),
    "allowOverwrites": ("on_changed_file", {"true": "load", "false": "skip"}),
    "ignoreCorruptFiles": ("on_bad_file", {"true": "warn", "false": "fail"}),
}
_ONLY = {
    "includeExistingFiles": ("true", "Every file under the path is loaded. Move the others away."),
    "recursiveFileLookup": ("true", "Subfolders are read too. To leave them out, end the path with a glob: /*.csv"),
    "wholeText": ("false", "Each line is a row. Group them by _metadata.file_path in a materialized view."),
    "inferTimestamp": ("false", "JSON's strings stay strings. Name the times in schemaHints."),
    "prefersDecimal": ("false", "Name the decimals in schemaHints."),
    "preferDate": ("true", "Name the timestamps in schemaHints."),
    "emptyValue": ("", "An empty cell is NULL. Use coalesce in the query."),
}
_NOTED = {
    "readerCaseSensitive": ("false", "columns match whatever their letter case, so none is rescued for that"),
    "cleanSource": ("off", "no landed file is ever moved or deleted"),
}
_FLAGS = {
    "header": "has_header",
    "ignoreLeadingWhiteSpace": "trims_start",
    "ignoreTrailingWhiteSpace": "trims_end",
    "ignoreDeletes": "ignores_deletes",
    "readChangeFeed": "change_feed",
}
_ON_CHANGE = {"skipChangeCommits": "skip", "ignoreChanges": "load"}
_OF_DELTA = ("ignoreDeletes", "readChangeFeed", "startingVersion", *_ON_CHANGE)
_IDLE = (
    # What these ask for is always so, or their other value only makes Spark read less well.
    *("multiLine", "mergeSchema", "ignoreMissingFiles", "badRecordsPath", "columnNameOfCorruptRecord"),
    *("maxFilesPerTrigger", "maxBytesPerTrigger", "maxFileAge", "backfillInterval", "fetchParallelism"),
    *("schemaLocation", "checkpointLocation", "schemaTrackingLocation", "samplingRatio", "maxColumns"),
    *("maxCharsPerColumn", "useIncrementalListing", "useStrictGlobber", "validateOptions", "withEventTimeOrder"),
    *("useNotifications", "useManagedFileEvents", "listOnStart", "pathRewrites", "resourceTag", "queueUrl"),
    *("region", "awsAccessKey", "awsSecretKey", "roleArn", "roleExternalId", "roleSessionName", "stsEndpoint"),
    *("clientId", "clientSecret", "connectionString", "resourceGroup", "subscriptionId", "tenantId", "queueName"),
    *("projectId", "client", "clientEmail", "privateKey", "privateKeyId", "subscription"),
    "databricks.serviceCredential",
    # These are for writing, and Spark's readers pass over them.
    *("overwriteSchema", "escapeQuotes", "quoteAll", "compression"),
)
_FAMILIES = ("resourcetag.", "cleansource.", "schemainference.")
"""Each starts the names of more options that have no effect."""
_OWN = (
    *("skipRows", "schema", "schemaHints", "dateFormat", "timestampFormat", "inferColumnTypes", "inferSchema"),
    *("primitivesAsString", "mode", "comment", "lineSep", "partitionColumns", "rescuedDataColumn", "startingVersion"),
    "enforceSchema",
)
_PATTERNS = ("pathGlobFilter", "fileNamePattern")
_KNOWN = {
    name.lower(): name
    for name in (*_RENAMED, *_CHOICES, *_ONLY, *_NOTED, *_FLAGS, *_ON_CHANGE, *_IDLE, *_OWN, *_PATTERNS)
}
_HAVE_TYPES = ("parquet", "avro", "delta", "text")
_NO_BINARY = (
    "Whole files are not loaded as values. Land a CSV or JSON list of their paths, and open them in a Python body."
)


@dataclass
class FileOptions:
    files: Dataset
    """The ingested table."""
    spark: SparkReading
    types: list[Listed] = field(default_factory=list)
    """From a schema, or from hints where nothing is inferred."""
    on_new_columns: Written | None = None
    """Of the table that has `types`."""
    inference: Written | None = None
    rescued_as: str | None = None
    """Another name for `_rescued_data`."""


def read_file_options(function: str, words: Words, files: Dataset, warnings: list[str]) -> FileOptions:
    location = words.location
    path = Written(words.string(f"the path for {function}"), f"The path of {function}", location)
    given = _arguments(function, words)
    for name, written in given.items():
        _apply(name, written, files, warnings)
    if pattern := next((given[name] for name in _PATTERNS if name in given), None):
        folder = path.value.rstrip("/").removesuffix("/*")
        if re.search(r"[*?\]][^/]*\.\w+$", folder):
            raise ProjectError(
                f"The path has a pattern for files, and so has {pattern.label}.", location, fix="Keep one."
            )
        path = replace(path, value=f"{folder}/**/{pattern.value}")
    files.give("path", path)
    if patterns := [given[name] for name in ("dateFormat", "timestampFormat") if name in given]:
        if len({one.value for one in patterns if not re.search("[Hh]", one.value)}) > 1:
            problem = "dateFormat and timestampFormat are both tried on each column, and could read one text two ways."
            raise ProjectError(problem, patterns[0].location, fix="Give each column its own: 'dq.formats.COLUMN'.")
        files.give("formats", replace(patterns[0], value=tuple(one.value for one in patterns)))
    of_delta = next((given[name] for name in _OF_DELTA if name in given and given[name].value.lower() != "false"), None)
    if of_delta and files.options.setdefault("format", replace(of_delta, value="delta")).value != "delta":
        raise ProjectError(f"{of_delta.label} is for a Delta table.", of_delta.location, fix="Remove it.")
    if "format" not in files.options or files.options["format"].value == "json":
        # For Spark an object is one row, whatever arrays it has.
        files.options.setdefault("records", replace(path, value=""))
    found = FileOptions(files, _spark_reading(given))
    if (rescued := given.get("rescuedDataColumn")) and rescued.value != RESCUED:
        found.rescued_as = rescued.value
    _read_types(function, given, found)
    if rescued and found.rescued_as and "schema" in given:
        raise _wrong(rescued, f"Beside a schema it is {RESCUED}. Rename that in the query.")
    return found


def _spark_reading(given: dict[str, Written]) -> SparkReading:
    values: dict[str, Any] = {own: _is_set(given[name]) for name, own in _FLAGS.items() if name in given}
    if mode := given.get("mode"):
        values["fails_fast"] = _choice(mode, {"PERMISSIVE": "", "DROPMALFORMED": "", "FAILFAST": "fail"}) == "fail"
    if (comment := given.get("comment")) and comment.value != "\0":
        if not re.fullmatch("[!#-&(-~]?", comment.value):
            raise _wrong(comment, "Give one ASCII character other than a quote.")
        values["comment"] = comment.value
    if (ending := given.get("lineSep")) and ending.value not in ("\n", "\r\n", "\r"):
        raise _wrong(ending, r"Lines end in \n, \r\n or \r. Have the files written with one of those.")
    if partitions := given.get("partitionColumns"):
        values["partition_columns"] = tuple(filter(None, map(str.strip, partitions.value.split(","))))
    if version := given.get("startingVersion"):
        if not (version.value.isdecimal() or version.value.lower() == "latest"):
            raise _wrong(version, "Give the number of a version, or latest.")
        values["starting_version"] = int(version.value) if version.value.isdecimal() else "latest"
    return SparkReading(**values)


def _read_types(function: str, given: dict[str, Written], found: FileOptions) -> None:
    files, schema, hinted = found.files, given.get("schema"), given.get("schemaHints")
    kind = files.options["format"].value if "format" in files.options else None
    if schema and hinted:
        raise ProjectError(f"{function} has both schema and schemaHints.", schema.location, fix="Keep one.")
    if schema:
        listed = [one for one in read_schema(schema, files) if one.column.name != RESCUED]
        folders = {name.lower() for name in found.spark.partition_columns or ()}
        names = tuple(one.column.name for one in listed if one.column.name.lower() not in folders)
        if not found.spark.has_header:
            files.give("columns", replace(given["header"], value=names))
        if "enforceSchema" in given and _is_set(given["enforceSchema"]):
            found.spark = replace(found.spark, renames_to=names)
        # A JSON file need not have every key.
        found.types = [replace(one, column=replace(one.column, required=kind != "json")) for one in listed]
        rescue = replace(schema, value="rescue") if "rescuedDataColumn" in given else None
        found.on_new_columns = files.options.pop("on_new_columns", rescue)
        return
    hints = read_hints(hinted, files) if hinted else []
    asked = [_is_set(given[name]) for name in ("inferColumnTypes", "inferSchema") if name in given]
    has_text = kind not in _HAVE_TYPES and not files.options["path"].value.lower().endswith((".parquet", ".avro"))
    if has_text and (any(asked) if asked else function == "read_files"):
        as_strings = "primitivesAsString" in given and _is_set(given["primitivesAsString"])
        found.inference = replace(files.options["path"], value=Inference(tuple(hints), as_strings))
    elif hinted and hints:
        if nested := next((".".join(hint.path) for hint in hints if hint.path[1:]), None):
            problem = f'{hinted.label} has "{nested}", which is a part of a column whose type is not inferred.'
            fix = "Give the type of the whole column or, for JSON, set inferColumnTypes to true."
            raise ProjectError(problem, hinted.location, fix=fix)
        found.types = [Listed(replace(hint.column, required=False), hinted.location) for hint in hints]
        found.on_new_columns = replace(hinted, value="add")


def _arguments(function: str, words: Words) -> dict[str, Written]:
    given: dict[str, Written] = {}

    def add(written: str, words: Words) -> None:
        short = written.removeprefix("cloudFiles.").removeprefix("cloudfiles.")
        if short.lower().startswith(_FAMILIES):
            words.value(f"the value of {short}")
            return
        if not (name := _KNOWN.get(short.lower())):
            hint = suggest(short, _KNOWN.values(), "options")
            if short.lower() in OF_FILES | OF_TABLES:
                hint = f"Give it before AS: TBLPROPERTIES ('dq.{short.lower()}' = '...')"
            raise words.error(f'The option "{written}" of {function} is not supported. {hint}')
        location = words.location
        own = Written(words.value(f"the value of {name}"), f"{name} of {function}", location)
        if given.setdefault(name, own).value.lower() != own.value.lower():
            raise ProjectError(f'{function} has the option "{name}" twice.', location, fix="Keep one.")

    if function == "cloud_files" and words.take(","):
        add("format", words)
    while words.take(",") and words:
        if function == "cloud_files":
            words.need("MAP")
            pairs = words.brackets()
            while pairs:
                name = pairs.string("an option's name")
                pairs.need(",")
                add(name, pairs)
                if not pairs.take(","):
                    pairs.finish("a comma or a closing bracket")
        else:
            name = words.dotted("an option's name")
            words.need("=>")
            add(name, words)
    words.finish("a comma or a closing bracket")
    return given


def _apply(name: str, written: Written, files: Dataset, warnings: list[str]) -> None:
    value = written.value
    if name in _RENAMED:
        files.give(_RENAMED[name], written)
    elif name == "format" and value.lower() == "binaryfile":
        raise _wrong(written, _NO_BINARY)
    elif name in _ON_CHANGE and _is_set(written):
        files.give("on_changed_file", replace(written, value=_ON_CHANGE[name]))
    elif name in _CHOICES:
        option, choices = _CHOICES[name]
        files.give(option, replace(written, value=_choice(written, choices)))
    elif name == "skipRows":
        files.give("skip_rows", replace(written, value=int(value) if value.isdecimal() else value))
    elif name in _ONLY and value.lower() != _ONLY[name][0]:
        raise _wrong(written, _ONLY[name][1])
    elif name in _NOTED and value.lower() != _NOTED[name][0]:
        warnings.append(f"{written.location}: {written.label} has no effect here: {_NOTED[name][1]}.")


def _is_set(written: Written) -> bool:
    return _choice(written, {"true": "true", "false": "false"}) == "true"


def _choice(written: Written, choices: dict[str, str]) -> str:
    for choice, meaning in choices.items():
        if choice.lower() == written.value.lower():
            return meaning
    raise _wrong(written, f"Use {', '.join(choices)}.")


def _wrong(written: Written, fix: str) -> ProjectError:
    return ProjectError(f"{written.label} cannot be {written.value!r}.", written.location, fix=fix)
