"""What a PySpark pipeline uses that has no counterpart here, found without running it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from dq_assets.declare.lakeflow.notebooks import as_python

_IN_PANDAS = "Load the model in a pandas UDF, or in a @dq.table with inputs=."
_LIBRARIES = {"mlflow": ("MLflow", _IN_PANDAS), "pyspark.ml": ("Spark ML", _IN_PANDAS)}
_ROWS = "A pipeline's Python runs before there are rows. Join or filter in the DataFrame, or keep settings in a module."
_METHODS = {
    **dict.fromkeys(["collect", "toPandas", "toLocalIterator"], _ROWS),
    **dict.fromkeys(["rdd", "sparkContext"], "Use DataFrame functions, or a UDF."),
    **dict.fromkeys(["mapInPandas", "applyInPandas"], "Use a pandas UDF, or a @dq.table with inputs=."),
    **dict.fromkeys(["writeStream", "saveAsTable"], "Return the DataFrame from a table's function, or use a sink."),
}
SERVICES = {
    "kinesis": "Have the stream delivered to S3 as files, and read those with Auto Loader.",
    "eventhubs": 'Read its Kafka endpoint with format("kafka").',
    "pubsub": "Have the messages delivered as files, and read those with Auto Loader.",
    "pulsar": "Have the messages delivered as files, and read those with Auto Loader.",
    "jdbc": "Export the table as files, and read those with Auto Loader.",
}
DBUTILS = {
    "widgets": "Put the value under configuration: in dq.yaml, and read it with spark.conf.get.",
    "fs": "Use pathlib, or let Auto Loader find the files.",
    "notebook": "Put the shared code in a module, and import it.",
}
OTHER_DBUTILS = "Remove it. Of dbutils, only secrets.get is supported."
_TOLERATED = ("secrets", "library")
_NOT_IN_PIPELINES = ("widgets", "notebook")
"""Code that also runs outside a pipeline tries these, and has another way for when they fail."""
_HAVE_ROWS = ("foreach_batch_sink",)


class Finding(NamedTuple):
    line: int
    problem: str
    fix: str


def findings(source: str) -> list[Finding]:
    """In the order of their lines. A method is known only by its name, so one of another library may be among them."""
    try:
        tree = ast.parse(as_python(source))
    except SyntaxError as error:
        return [Finding(error.lineno or 1, f"This is not Python: {error.msg}.", "Correct it.")]
    return sorted({*certain_findings(tree), *_methods(tree)})


def certain_findings(tree: ast.AST) -> Iterator[Finding]:
    """Those that no run of the file is needed to confirm."""
    tried = (one for node in ast.walk(tree) if isinstance(node, ast.Try) and node.handlers for one in node.body)
    guarded = {node for one in tried for node in ast.walk(one) if getattr(node, "attr", "") in _NOT_IN_PIPELINES}
    for node in (node for node in ast.walk(tree) if node not in guarded):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for library, (name, fix) in _LIBRARIES.items():
                if any(f"{prefix}{one.name}.".startswith(f"{library}.") for one in node.names):
                    yield Finding(node.lineno, f"{name} is not supported.", fix)
        elif isinstance(node, ast.Attribute) and _name(node.value) == "dbutils" and node.attr not in _TOLERATED:
            yield Finding(node.lineno, f"dbutils.{node.attr} is not supported.", DBUTILS.get(node.attr, OTHER_DBUTILS))


def _methods(node: ast.AST) -> Iterator[Finding]:
    if isinstance(node, ast.FunctionDef) and any(_name(one) in _HAVE_ROWS for one in node.decorator_list):
        return
    if isinstance(node, ast.Attribute) and node.attr in _METHODS:
        yield Finding(node.end_lineno or node.lineno, f"{node.attr} is not supported.", _METHODS[node.attr])
    elif isinstance(node, ast.Call) and _name(node) == "format" and node.args:
        service = str(node.args[0].value).lower() if isinstance(node.args[0], ast.Constant) else ""
        if service in SERVICES:
            yield Finding(node.args[0].lineno, f'The format "{service}" is not supported.', SERVICES[service])
    for child in ast.iter_child_nodes(node):
        yield from _methods(child)


def _name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return _name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
