"""The arguments of `read_files` and `cloud_files` as the options of an ingested table."""

import re
from dataclasses import dataclass, field, replace

from dq_assets.declare.declarations import Listed, Written
from dq_assets.declare.sql.elements import read_elements
from dq_assets.declare.sql.properties import OF_FILES, OF_TABLES
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError, suggest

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
        {**{name: name for name in ("csv", "json", "parquet", "avro", "xml", "delta")}, "excel": "xlsx"},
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
    "ignoreLeadingWhiteSpace": ("false", "Values are kept as written. Use trim in the query."),
    "ignoreTrailingWhiteSpace": ("false", "Values are kept as written. Use trim in the query."),
    "rescuedDataColumn": ("_rescued_data", "Rename _rescued_data in the query."),
}
_AS_TEXT = "CSV and JSON values stay text until a column list, schema or schemaHints gives their types"
_NOTED = {
    "inferColumnTypes": ("false", _AS_TEXT),
    "inferSchema": ("false", _AS_TEXT),
    "mode": ("permissive", "a line that cannot be read is held in the quarantine"),
    "multiLine": ("true", "a quoted value or a JSON record may always span lines"),
    "mergeSchema": ("true", "the columns of all files are always merged"),
}
_TUNING = (
    *("maxFilesPerTrigger", "maxBytesPerTrigger", "schemaLocation", "backfillInterval"),
    *("useNotifications", "useManagedFileEvents", "useIncrementalListing", "validateOptions"),
)
_OWN = ("header", "skipRows", "schema", "schemaHints", "dateFormat", "timestampFormat")
_PATTERNS = ("pathGlobFilter", "fileNamePattern")
_KNOWN = {name.lower(): name for name in (*_RENAMED, *_CHOICES, *_ONLY, *_NOTED, *_TUNING, *_OWN, *_PATTERNS)}


@dataclass
class FileOptions:
    files: Dataset
    """The ingested table."""
    types: list[Listed] = field(default_factory=list)
    on_new_columns: Written | None = None
    """Of the table that has `types`."""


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
    found = FileOptions(files)
    if typed := given.get("schema") or given.get("schemaHints"):
        if "schema" in given and "schemaHints" in given:
            raise ProjectError(f"{function} has both schema and schemaHints.", typed.location, fix="Keep one.")
        listed = Dataset("table", files.name, location, files.scope)
        read_elements(Words.of(typed.value, typed.location), listed)
        if listed.clauses or not listed.columns:
            raise ProjectError(f"{typed.label} takes only columns and types, as in 'id INT, day DATE'.", typed.location)
        found.types = listed.columns
        if "schemaHints" in given:
            found.on_new_columns = replace(typed, value="add")
        else:
            rescue = replace(typed, value="rescue") if given.pop("rescuedDataColumn", None) else None
            found.on_new_columns = files.options.pop("on_new_columns", rescue)
    mode = files.options.get("on_new_columns")
    if (rescued := given.get("rescuedDataColumn")) and not (mode and mode.value == "rescue"):
        warnings.append(f"{rescued.location}: a query finds a _rescued_data only with schemaEvolutionMode => 'rescue'.")
    if (header := given.get("header")) and _choice(header, {"true": "", "false": "none"}):
        if "schema" in given:
            files.give("columns", replace(header, value=tuple(one.column.name for one in found.types)))
        elif "columns" not in files.options:
            problem = "Files with no header need their columns' names. Add schema => 'id INT, name STRING'."
            raise ProjectError(problem, header.location)
    return found


def _arguments(function: str, words: Words) -> dict[str, Written]:
    given: dict[str, Written] = {}

    def add(written: str, words: Words) -> None:
        short = written.removeprefix("cloudFiles.").removeprefix("cloudfiles.")
        if not (name := _KNOWN.get(short.lower())):
            hint = suggest(short, _KNOWN.values(), "options")
            if short.lower() in OF_FILES | OF_TABLES:
                hint = f"Give it before AS: TBLPROPERTIES ('dq.{short.lower()}' = '...')"
            raise words.error(f'The option "{written}" of {function} is not supported. {hint}')
        if name in given:
            raise words.error(f'{function} has the option "{name}" twice. Keep one.')
        location = words.location
        given[name] = Written(words.value(f"the value of {name}"), f"{name} of {function}", location)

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
    elif name in _CHOICES:
        option, choices = _CHOICES[name]
        files.give(option, replace(written, value=_choice(written, choices)))
    elif name == "skipRows":
        files.give("skip_rows", replace(written, value=int(value) if value.isdecimal() else value))
    elif name in _ONLY and value.lower() != _ONLY[name][0]:
        raise ProjectError(f"{written.label} cannot be {value!r}. {_ONLY[name][1]}", written.location)
    elif name in _NOTED and value.lower() != _NOTED[name][0]:
        warnings.append(f"{written.location}: {written.label} has no effect here: {_NOTED[name][1]}.")
    elif name in _TUNING:
        warnings.append(f"{written.location}: {written.label} tunes Spark, and has no effect here.")


def _choice(written: Written, choices: dict[str, str]) -> str:
    for choice, meaning in choices.items():
        if choice.lower() == written.value.lower():
            return meaning
    raise ProjectError(
        f"{written.label} cannot be {written.value!r}.", written.location, fix=f"Use {', '.join(choices)}."
    )
