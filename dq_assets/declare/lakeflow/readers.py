"""`spark.read` and `spark.readStream` as the SQL that reads the same."""

from sqlglot import exp

from dq_assets.declare.lakeflow.unsupported import SERVICES
from dq_assets.errors import Location, ProjectError
from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes.reads import Read
from dq_assets.sql.parse.parser import DqSpark

_SAME_FORMATS = {"com.crealytics.spark.excel": "excel", "com.databricks.spark.csv": "csv"}


def reader_sql(read: Read, location: Location) -> str:
    """What follows FROM."""
    options = {name.lower(): (name, value) for name, value in read.options}
    kind = (read.format or "delta").lower()
    kind = _SAME_FORMATS.get(kind, kind)
    if kind in SERVICES:
        raise ProjectError(f'The format "{kind}" is not supported.', location, fix=SERVICES[kind])
    if kind in ("kafka", "read_kafka"):
        return f"{'STREAM ' if read.streams else ''}read_kafka({', '.join(map(_named, options.values()))})"
    paths = [*read.paths, *options.pop("path", ())[1:]]
    if not paths:
        fix = "Give load a folder, a file or a glob. Apart from files, only tables and Kafka can be read."
        raise ProjectError(f'This reads the format "{kind}" with no path.', location, fix=fix)
    if paths[1:]:
        fix = "Give load one folder, file or glob. To read several, combine their DataFrames with unionByName."
        raise ProjectError(f"This reads {len(paths)} paths.", location, fix=fix)
    if read.schema:
        options["schema"] = ("schema", read.schema)
        # Where columns can be rescued, Databricks matches them by name.
        if not any("rescue" in f"{name} {value}".lower() for name, value in options.values() if name != "schema"):
            options.setdefault("enforceschema", ("enforceSchema", "true"))
    if kind in ("cloudfiles", "cloud_files"):
        return _auto_loader(paths[0], options, read, location)
    if kind != "read_files":
        options["format"] = ("format", kind)
    if kind == "csv":
        options.setdefault("header", ("header", "false"))
        options["infercolumntypes"] = ("inferColumnTypes", options.pop("inferschema", ("", "false"))[1])
    arguments = ", ".join([quoted(paths[0]), *map(_named, options.values())])
    return f"{'STREAM ' if read.streams else ''}read_files({arguments})"


def quoted(text: str) -> str:
    return exp.Literal.string(text).sql(DqSpark)


def _auto_loader(path: str, options: dict[str, tuple[str, str]], read: Read, location: Location) -> str:
    if not read.streams and read.format != "cloud_files":
        raise ProjectError("Auto Loader only streams.", location, fix="Write spark.readStream in place of spark.read.")
    if not (given := options.pop("cloudfiles.format", None) or options.pop("format", None)):
        raise ProjectError("Auto Loader has no format.", location, fix='Add .option("cloudFiles.format", "csv").')
    if given[1].lower() == "csv" and read.schema:
        # It takes the first line for a header unasked only where it has to find the columns' names.
        options.setdefault("header", ("header", "false"))
    pairs = ", ".join(quoted(text) for pair in options.values() for text in pair)
    return f"cloud_files({quoted(path)}, {quoted(given[1])}{f', map({pairs})' if pairs else ''})"


def _named(option: tuple[str, str]) -> str:
    return f"{backticked(option[0])} => {quoted(option[1])}"
