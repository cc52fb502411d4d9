"""Where in the project a pipeline's sources go, and the modules and files that those use."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dq_assets.errors import Location
from dq_assets.examples.from_pipeline.code_files import declares, python_of
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.pipelines import Pipeline, Workspace

_LENT = ("dlt", "databricks", "pyspark", "mlflow")
"""The names that a pipeline gets here, or of which it is told in another way."""
_DATA = (".json", ".yml", ".yaml", ".toml", ".txt", ".csv", ".ini", ".cfg")


@dataclass
class Copies:
    """A module goes beside dq.yaml, where it can be imported by the same name, and is not run unless it is."""

    workspace: Workspace
    report: Report
    files: dict[Path, Path] = field(default_factory=dict)
    """By its path in the project, each original."""

    def add(self, pipeline: Pipeline, folder: Path) -> list[Path]:
        """Gives the pipeline's code, by its paths in the project."""
        sources = [file.resolve() for file in pipeline.sources]
        base = Path(os.path.commonpath([pipeline.root.resolve(), *(file.parent for file in sources)]))
        own = {folder / file.relative_to(base): file for file in sources}
        waiting, modules = list(own.items()), dict[Path, Path]()
        while waiting:
            path, file = waiting.pop(0)
            for line, target, used in self._used_by(path, file, pipeline):
                if own.get("pipelines" / target) == used or (self.files | own | modules).get(target) == used:
                    continue
                other = (self.files | own | modules).get(target)
                if target == Path("dq.yaml") or (other and other.read_bytes() != used.read_bytes()):
                    problem = f"This needs {used} as {target}, and the project has another file there."
                    self.report.add(Location(path.as_posix(), line), problem, "Copy it under another name.")
                elif other is None:
                    modules[target] = used
                    waiting.append((target, used))
        # A source that only serves as a module would otherwise be there twice.
        own = {path: file for path, file in own.items() if file not in modules.values() or _declares_itself(file)}
        self.files |= own | modules
        return [*own, *(path for path in modules if path.suffix == ".py")]

    def _used_by(self, path: Path, file: Path, pipeline: Pipeline) -> Iterator[tuple[int, Path, Path]]:
        """For each file that it uses: the line, its path in the project, and where it is now."""
        try:
            tree = ast.parse(source := python_of(file) or "")
        except (SyntaxError, ValueError):
            return
        roots = self._roots(file, pipeline)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from self._imported(node, path, file, roots)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(_DATA):
                for data in _data_files(node.value, [file.parent, *roots]):
                    target = Path(os.path.normpath(path.parent / os.path.relpath(data, file.parent)))
                    if ".." not in target.parts:
                        yield node.lineno, target, data
                    if "__file__" not in source:
                        problem = f"A path such as {node.value} is here taken from the folder in which dq is started."
                        fix = "Take it from Path(__file__).parent."
                        self.report.add(Location(path.as_posix(), node.lineno), problem, fix)

    def _imported(
        self, node: ast.Import | ast.ImportFrom, path: Path, file: Path, roots: Sequence[Path]
    ) -> Iterator[tuple[int, Path, Path]]:
        level, prefix = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            parts = list(filter(None, f"{prefix}.{alias.name}".split(".")))
            if level and level <= len(path.parents):
                start, found = path.parents[level - 1], list(_modules(file.parents[level - 1], parts))
            elif level or parts[0] in sys.stdlib_module_names or parts[0] in _LENT:
                continue
            else:
                start, found = Path(), next(filter(None, (list(_modules(root, parts)) for root in roots)), [])
            yield from ((node.lineno, start / name, module) for name, module in found)
            if not (found or level or importlib.util.find_spec(parts[0])):
                problem = f"The module {parts[0]} is neither among the pipeline's files nor installed."
                fix = "Install it beside dq, or copy it beside dq.yaml."
                self.report.add(Location(path.as_posix(), node.lineno), problem, fix)

    def _roots(self, file: Path, pipeline: Pipeline) -> list[Path]:
        """Where an import may have been found: a pipeline may have put any folder above it on its search path."""
        top = self.workspace.folder.resolve()
        named = filter(None, map(self.workspace.local, pipeline.configuration.values()))
        above = [folder for folder in file.parents[1:] if folder.is_relative_to(top)]
        roots = [file.parent, pipeline.root, *named, *above, top / "src"]
        # The folder that was named may be only the pipeline's transformations.
        return [root.resolve() for root in (*roots, *([top.parent] if top.name == "transformations" else []))]


def _modules(root: Path, parts: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """The files that importing a dotted name runs. Its last part may be a name within a module."""
    for length in range(1, len(parts) + 1):
        name = Path(*parts[:length])
        for module in (name / "__init__.py", name.with_name(f"{name.name}.py")):
            if (root / module).is_file():
                yield module, root / module
                break


def _data_files(name: str, folders: Sequence[Path]) -> list[Path]:
    """The one that a text in the code names, if any."""
    if not name.isprintable() or len(name) > 200 or name.startswith("/"):
        return []
    return [(folder / name).resolve() for folder in folders if (folder / name).is_file()][:1]


def _declares_itself(file: Path) -> bool:
    """As opposed to having functions through which others declare."""
    if not declares(file):
        return False
    try:
        body = ast.parse(python_of(file) or "").body
    except (SyntaxError, ValueError):
        return True
    calls = (one for one in body if isinstance(one, ast.For) or isinstance(getattr(one, "value", None), ast.Call))
    decorators = (ast.unparse(mark) for one in body if isinstance(one, ast.FunctionDef) for mark in one.decorator_list)
    return any(not isinstance(one, ast.Assign) for one in calls) or any("udf" not in mark for mark in decorators)
