"""The settings, paths and tables that a file of Python names, as far as its text shows them."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dq_assets.declare.lakeflow.dbutils import secret_variable
from dq_assets.declare.paths import is_in_cloud
from dq_assets.errors import Location
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.needs import UNKNOWN, Needs, in_schema

_DECORATORS = ("table", "view", "materialized_view", "temporary_view")
_TARGETS = ("create_streaming_table", "create_streaming_live_table", "create_target_table", "create_sink")
_OF_TABLES = ("table", "read", "read_stream", "readStream")
_OF_FILES = ("load", "json", "csv", "parquet", "text")
_IN_SQL = re.compile(r"(?i)\b(?:FROM|JOIN|STREAM)[\s(]+((?:[\w`\0{}$-]+\.){2}[\w`\0{}$-]+)")
_SETTING = re.compile(r"\$\{([^}]*)\}")
_MOST_CHOICES, _DEEPEST = 100, 12


@dataclass
class PythonNeeds:
    path: str
    schema: str
    configuration: Mapping[str, str]
    needs: Needs
    report: Report
    _values: dict[str, list[ast.expr]] = field(default_factory=dict)
    """All that each name is given anywhere in the file."""

    def gather(self, source: str) -> None:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            return
        self._note_values(tree)
        decorators = set[ast.expr]()
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                for mark in (one for one in node.decorator_list if _called(one) in _DECORATORS):
                    decorators.add(mark)
                    self.needs.declared += self._names(_argument(mark, "name") or ast.Constant(node.name))
            elif isinstance(node, ast.Call) and node not in decorators:
                self._call(node)
        self.needs.paths += [_SETTING.sub(UNKNOWN, path) for path in self._paths(tree)]

    def _note_values(self, tree: ast.AST) -> None:
        functions = {node.name: node.args.args for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(tree):
            given: list[tuple[ast.expr, ast.expr]] = []
            if isinstance(node, ast.Assign):
                given = [(target, node.value) for target in node.targets]
            elif isinstance(node, ast.AnnAssign) and node.value:
                given = [(node.target, node.value)]
            elif isinstance(node, ast.For):
                given = [(node.target, node.iter)]
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                passed = (
                    (one.arg, _argument(node, one.arg, at)) for at, one in enumerate(functions.get(node.func.id, ()))
                )
                given = [(ast.Name(name), value) for name, value in passed if value]
            for target, value in given:
                if isinstance(target, ast.Name):
                    self._values.setdefault(target.id, []).append(value)

    def _call(self, call: ast.Call) -> None:
        called, first = _called(call), _argument(call, "name")
        if _is_setting(call) and not _default(call):
            for name in self._texts(call.args[0]):
                if UNKNOWN not in name and name not in self.configuration and not name.startswith("spark."):
                    self.needs.lacks(name, Location(self.path, call.lineno))
        elif ast.unparse(call.func).endswith("secrets.get"):
            scope, key = (self._texts(_argument(call, name, at))[0] for at, name in enumerate(("scope", "key")))
            variable = "SCOPE_KEY, by its scope and key" if UNKNOWN in scope + key else secret_variable(scope, key)
            self.report.note(f"{self.path}:{call.lineno}: this secret is the environment variable {variable}.")
        elif called in _TARGETS or (called in _DECORATORS and re.fullmatch(r"(dlt|dp)\.\w+", ast.unparse(call.func))):
            self.needs.declared += self._names(first)
        elif called in _OF_TABLES and first and re.match(r"(spark|dlt|dp)\b", ast.unparse(call.func)):
            self.needs.reads += self._names(first)
        elif called in _OF_FILES and first:
            for use in (use for path in self._texts(first) for use in _SETTING.finditer(path)):
                self.needs.lacks(use[1], Location(self.path, call.lineno), "name" if use.start() else "folder")
        elif called == "sql" and first:
            found = (name for sql in self._texts(first) for name in _IN_SQL.findall(sql))
            self.needs.reads += [own for name in found for own in self._names(ast.Constant(name, lineno=call.lineno))]
        elif "cdc" in called or "apply_changes" in called:
            source = _argument(call, "source", 1)
            self.needs.reads += self._names(source) if source else []

    def _names(self, node: ast.expr | None) -> list[str]:
        texts = self._texts(node)
        for name in (name for text in texts for name in _SETTING.findall(text)):
            self.needs.lacks(name, Location(self.path, getattr(node, "lineno", 1)), "name")
        return [in_schema(_SETTING.sub(UNKNOWN, text), self.schema) for text in texts]

    def _paths(self, node: ast.AST) -> Iterator[str]:
        """Any text may end up as a path, but not one that says where Spark is to keep its own files."""
        if (
            isinstance(node, ast.Call)
            and _called(node) == "option"
            and "Location" in self._texts(_argument(node, "key"))[0]
        ):
            yield from self._paths(node.func)
        elif isinstance(node, ast.JoinedStr | ast.BinOp | ast.Constant) or (
            isinstance(node, ast.Call) and _is_setting(node)
        ):
            yield from (text for text in self._texts(node) if is_in_cloud(text) and not re.search(r"\s", text))
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._paths(child)

    def _texts(self, node: ast.expr | None, depth: int = 0) -> list[str]:
        """Each text that it may be. A setting that has no value is `${name}` in it."""

        def joined(parts: list[ast.expr], between: str = "") -> list[str]:
            texts = self._texts(parts[0], depth + 1) if parts else [""]
            for part in parts[1:]:
                endings = self._texts(part, depth + 1)
                texts = [f"{text}{between}{ending}" for text in texts for ending in endings][:_MOST_CHOICES]
            return texts

        def any_of(choices: list[ast.expr]) -> list[str]:
            found = dict.fromkeys(text for one in choices[:_MOST_CHOICES] for text in self._texts(one, depth + 1))
            return list(found)[:_MOST_CHOICES] or [UNKNOWN]

        match node if depth < _DEEPEST else None:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.JoinedStr(values=parts):
                return joined(parts)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return joined([left, right])
            case ast.FormattedValue(value=value):
                return any_of([value])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return any_of(items)
            case ast.Name(id=name):
                # A name that is made from itself, as in `path += ...`, is then not known within.
                values = self._values.pop(name, [])
                found, self._values[name] = any_of(values), values
                return found
            case ast.Call() as call if _is_setting(call):
                default = _default(call)
                return [
                    text
                    for name in self._texts(call.args[0], depth + 1)
                    for text in self._setting(name, any_of([default]) if default else None)
                ]
            case ast.Call(func=ast.Attribute(value=ast.Attribute(attr="path"), attr="join"), args=parts):
                return joined(parts, "/")
        return [UNKNOWN]

    def _setting(self, name: str, default: list[str] | None) -> list[str]:
        if name in self.configuration:
            return [self.configuration[name]]
        return default or [UNKNOWN if UNKNOWN in name or name.startswith("spark.") else f"${{{name}}}"]


def _called(node: ast.expr) -> str:
    named = node.func if isinstance(node, ast.Call) else node
    return named.attr if isinstance(named, ast.Attribute) else named.id if isinstance(named, ast.Name) else ""


def _argument(call: ast.expr, name: str, position: int = 0) -> ast.expr | None:
    if not isinstance(call, ast.Call):
        return None
    return next((one.value for one in call.keywords if one.arg == name), next(iter(call.args[position:]), None))


def _is_setting(call: ast.Call) -> bool:
    return bool(call.args) and _called(call) == "get" and ast.unparse(call.func).endswith(".conf.get")


def _default(call: ast.Call) -> ast.expr | None:
    return _argument(call, "default", 1)
