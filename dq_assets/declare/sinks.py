"""Sinks. Each is a private streaming table, its outbox, whose new rows are sent on once they have committed."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from dq_assets.declare.declarations import BadArgument, Call
from dq_assets.declare.kafka.settings import TUNING, read_brokers
from dq_assets.declare.kafka.topics import verify_topic
from dq_assets.declare.lakeflow.runtime import INSTALL, Runtime
from dq_assets.declare.names import Names
from dq_assets.declare.paths import Paths
from dq_assets.declare.python.bodies import is_arrow
from dq_assets.declare.python.files import Pipelines
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Check
from dq_assets.spec.sinks import DeltaSink, FunctionSink, KafkaSink, Sink, SparkSide
from dq_assets.spec.tables import Table

SINKS = ("sink", "foreach_batch_sink")
_OPTIONS = {"delta": ("path", "tableName", "mergeSchema"), "kafka": ("kafka.bootstrap.servers", "topic")}
_OF_SPARK = ("checkpointlocation", "queryname", "includeheaders")


def with_outboxes(pipelines: Pipelines, runtime: Runtime) -> Pipelines:
    """Each sink's call becomes two on one empty function: that of a table, and its own."""

    def calls_of(call: Call) -> Iterator[Call]:
        def outbox() -> None: ...

        name = call.arguments["name"] or getattr(call.function, "__name__", "")
        for other in (one for one in pipelines.calls if call.function and one.function and one is not call):
            if inspect.unwrap(other.function) is inspect.unwrap(call.function):  # type: ignore[arg-type]
                fix = "Put that on a table which its flow reads."
                raise ProjectError(f"The sink {name} takes no other decorator.", pipelines.locate(other.site), fix=fix)
        name = f"{call.using[1]}.{name}" if call.using[1] and "." not in str(name) else name
        yield Call("table", {"name": name, "private": True}, call.site, outbox)
        more = {"function": call.function, "runtime": runtime, "locate": pipelines.locate}
        yield replace(call, arguments={**call.arguments, **more}, function=outbox)

    calls = [one for call in pipelines.calls for one in (calls_of(call) if call.name in SINKS else [call])]
    return replace(pipelines, calls=calls)


def read_sink(call: Call, location: Location, names: Names, paths: Paths, warnings: list[str]) -> Sink:
    if not (function := call.arguments["function"]):
        return _place(call.arguments["format"], call.arguments["options"] or {}, location, names, paths, warnings)
    runtime, side = call.arguments["runtime"], None
    if call.arguments.get("spark"):
        if runtime.session is None:
            raise ProjectError("The sink takes a DataFrame, and PySpark is not installed.", location, fix=INSTALL)
        side = SparkSide(runtime.session, lambda format, options: _place(format, options, location, names, paths, []))
        from dq_assets.declare.lakeflow.sink_functions import verify_code

        verify_code(function, side, call.arguments["locate"])
    wants_arrow = is_arrow(_frame_parameter(function, location).annotation)
    return FunctionSink(function, wants_arrow, side)


def _place(
    format: object, options: object, location: Location, names: Names, paths: Paths, warnings: list[str]
) -> DeltaSink | KafkaSink:
    kind = str(format).lower()
    if kind not in _OPTIONS:
        fix = 'Use "delta" or "kafka", or write the rows with a library of your own, in a foreach_batch_sink.'
        raise ProjectError(f'A sink cannot have the format "{kind}".', location, fix=fix)
    if not isinstance(options, Mapping):
        raise ProjectError("The options of a sink are no dict.", location, fix='Write them as {"path": "out/orders"}.')
    given = {}
    for written, value in options.items():
        name = str(written).lower()
        if name in _OF_SPARK or (kind == "kafka" and name.removeprefix("kafka.") in TUNING):
            warnings.append(f"{location}: {written} of a sink tunes Spark, and has no effect here.")
        elif name in map(str.lower, _OPTIONS[kind]) or (kind == "kafka" and name.startswith("kafka.")):
            given[name] = str(value)
        else:
            hint = suggest(str(written), _OPTIONS[kind], "options")
            raise ProjectError(f'The option "{written}" of a {kind} sink is not supported.', location, fix=hint)
    return _delta(given, location, names, paths) if kind == "delta" else _kafka(given, location)


def verify_sinks(project: Project) -> None:
    sinks = {name: table for name, table in project.tables.items() if table.sink}
    readers: list[Table | Check] = [*project.tables.values(), *project.checks]
    for reader in readers:
        if read := next((name for name in reader.reads if name in sinks), None):
            problem = f"{reader.name} reads {read}, which is a sink."
            raise ProjectError(problem, reader.location, fix="Read what the sink's flows read.")
    for check in project.checks:
        if check.table in sinks:
            problem = f'The check "{check.name}" is on {check.table}, which is a sink.'
            raise ProjectError(problem, check.location, fix="Put it on a table that the sink's flows read.")


def _delta(given: Mapping[str, str], location: Location, names: Names, paths: Paths) -> DeltaSink:
    if bool(given.get("path")) == bool(given.get("tablename")):
        raise ProjectError('A delta sink takes either the option "path" or "tableName".', location, fix="Give one.")
    if (merges := given.get("mergeschema", "false").lower()) not in ("true", "false"):
        raise ProjectError(f"mergeSchema of a sink cannot be {merges!r}.", location, fix="Use true or false.")
    if given.get("path"):
        return DeltaSink(paths.local(given["path"], location), merge_schema=merges == "true")
    table = names.own(given["tablename"].replace("`", ""), location)
    path = paths.table(names.in_full(table))
    return DeltaSink(path, None if path else table, merges == "true")


def _kafka(given: dict[str, str], location: Location) -> KafkaSink:
    try:
        if (topic := given.pop("topic", None)) is not None:
            verify_topic(topic)
        return KafkaSink(read_brokers(given.pop("kafka.bootstrap.servers", ""), given), topic)
    except BadArgument as error:
        raise ProjectError(error.message, location, fix=error.fix) from None


def _frame_parameter(function: Callable[..., Any], location: Location) -> inspect.Parameter:
    is_lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(inspect.unwrap(function)) for test in is_lazy):
        problem = "A sink's function is async or has a yield, so a call of it would send nothing."
        raise ProjectError(problem, location, fix="Make it a plain function.")
    signature = inspect.signature(function)
    try:
        return signature.parameters[next(iter(signature.bind(None, 0).arguments))]
    except TypeError:
        fix = "Give it the parameters (frame, batch_id)."
        raise ProjectError("A sink's function cannot be called with a frame and a number.", location, fix=fix) from None
