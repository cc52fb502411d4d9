"""Running the Python files under pipelines/, to collect what they declare."""

import ast
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from dq_assets.declare.declarations import Call, Site, recording
from dq_assets.declare.lakeflow import api
from dq_assets.declare.lakeflow.notebooks import as_python, pipeline_in, skipped_cells, uses_lakeflow
from dq_assets.declare.lakeflow.runtime import INSTALL, Runtime, uses_spark
from dq_assets.declare.lakeflow.unsupported import certain_findings
from dq_assets.declare.python.lost_conditions import line_of_lost_condition
from dq_assets.declare.yaml.config import folder_of
from dq_assets.errors import DqError, Location, ProjectError, is_own_file, own_traceback
from dq_assets.spec.fingerprints import digest


@dataclass(frozen=True)
class Pipelines:
    root: Path
    calls: list[Call]
    imported: str
    """A fingerprint of the project's modules that declare nothing themselves."""
    warnings: list[str]

    def locate(self, site: Site) -> Location:
        return _locate(self.root, site.file, site.line)

    def code(self, site: Site) -> str:
        """A fingerprint of the Python that a function declared at `site` might call."""
        codes = [file.read_bytes() for file in self._reachable(Path(site.file))]
        return digest([*codes, *self._imported_late(codes)], self.imported)

    def _imported_late(self, codes: Sequence[bytes]) -> list[bytes]:
        """The modules in the project's folder that a function imports as it runs, and those that they import."""
        waiting, found = [name for code in codes for name in _imports(code, rb"[ \t]+")], dict[Path, bytes]()
        while waiting:
            path = self.root / waiting.pop().decode()
            for file in (path.with_suffix(".py"), *(path.rglob("*.py") if path.name != "pipelines" else ())):
                if file.is_file() and file not in found:
                    found[file] = file.read_bytes()
                    waiting += _imports(found[file], rb"[ \t]*")
        return [found[file] for file in sorted(found)]

    def _reachable(self, file: Path) -> list[Path]:
        """A declaring file, and the other declaring files that it names."""
        others = sorted(filter(Path.exists, {Path(call.site.file) for call in self.calls} - {file}))
        imports = b" ".join(line for line in file.read_bytes().splitlines() if b"import " in line)
        return [file, *(other for other in others if other.stem.encode() in imports)]


def _imports(code: bytes, indent: bytes) -> list[bytes]:
    return re.findall(rb"(?m)^" + indent + rb"(?:from|import) +(\w+)", code)


def pipeline_files(root: Path) -> list[Path]:
    folder = root / "pipelines"
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
    ]


def run_pipelines(root: Path, unwritten: Mapping[Path, str], runtime: Runtime) -> Pipelines:
    """To be called while `runtime` is active."""
    found, imports, warnings = pipeline_files(root), runtime.imports, []
    importlib.invalidate_caches()
    before = set(sys.modules)
    looked_at, have_run = set(before), set[Path]()
    with recording() as recorded:
        recorded.using = runtime.using
        for path in found:
            if (path.suffix == ".py" and path not in have_run) or (path.suffix == ".ipynb" and pipeline_in(path)):
                recorded.folder = folder_of(path.relative_to(root).as_posix()) or ""
                with runtime.in_folder(recorded.folder):
                    _run(path, root, code := _source(path, root), runtime)
                    new = imports.files_of(set(sys.modules) - looked_at)
                    looked_at |= sys.modules.keys() - new.keys()
                    have_run.update(new.values())
                warnings += [f"{_locate(root, str(path), line)}: {note}" for line, note in skipped_cells(code)]
        for path, text in unwritten.items():
            _run(root / path, root, text, runtime)
    own = {*have_run, *imports.files_of(set(sys.modules) - before).values()}
    for path in sorted({*(one for one in found if one.suffix == ".py"), *own}):
        if path.suffix == ".py" and path.is_file() and (line := line_of_lost_condition(path, _source(path, root))):
            raise ProjectError(
                "Python's and and or do not combine conditions: they keep one side and lose the other.",
                _locate(root, str(path), line),
                fix='Give each a rule of its own, or write one in SQL, as in "id > 0 AND is_email(email)".',
            )
    declaring = {Path(call.site.file) for call in recorded.calls}
    imported = sorted({path for path in own if path not in declaring and path.is_file()})
    for name, site in recorded.lost():
        problem = f"{name if '.' in name else f'dq.{name}'}(...) is on no function, and has no effect."
        warnings.append(f"{_locate(root, site.file, site.line)}: {problem} Put @ before it.")
    return Pipelines(root, recorded.calls, digest([path.read_bytes() for path in imported]), warnings)


def _source(path: Path, root: Path) -> str:
    """Raises for what a PySpark file is certain not to get here, before any of it runs."""
    try:
        source = as_python(
            pipeline_in(path) or "" if path.suffix == ".ipynb" else importlib.util.decode_source(path.read_bytes())
        )
        found = min(certain_findings(ast.parse(source, path)), default=None) if uses_spark(source) else None
    except (SyntaxError, ValueError) as error:
        raise user_code_error("This file could not be run", error, root, _locate(root, str(path), 1)) from error
    if found:
        raise ProjectError(found.problem, _locate(root, str(path), found.line), fix=found.fix)
    return source


def _run(path: Path, root: Path, code: str, runtime: Runtime) -> None:
    module = ModuleType(f"_dq_pipeline_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if uses_lakeflow(code):
        module.__name__ = "__main__"
    # Another pipeline file that imports this one must get this module, and not declare its tables again.
    dotted = ".".join(path.relative_to(root / "pipelines").with_suffix("").parts)
    try:
        runtime.begin_file()
        exec(compile(code, str(path), "exec"), module.__dict__)
        runtime.raise_caught()
    except (Exception, SystemExit) as error:
        if isinstance(error, DqError) and not isinstance(error, ProjectError):
            raise
        raise user_code_error("This file could not be run", error, root, _locate(root, str(path), 1)) from error
    for name in (dotted, f"pipelines.{dotted}"):
        if name not in sys.modules and _resolves_to(name, path):
            sys.modules[name] = module
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], child, module)


def _resolves_to(name: str, path: Path) -> bool:
    try:
        found = importlib.util.find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return False
    return found is not None and found.origin == str(path)


def user_code_error(what: str, error: BaseException, root: Path, fallback: Location) -> ProjectError:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own_file(frame.filename, root)]
    if isinstance(error, SyntaxError) and error.filename:
        fallback = _locate(root, error.filename, error.lineno or 1)
    elif frames:
        fallback = _locate(root, frames[-1].filename, frames[-1].lineno or 1)
    if isinstance(error, DqError):
        line = getattr(error, "line", None)
        place = _locate(root, line.file, line.number) if line and is_own_file(line.file, root) else fallback
        return ProjectError(error.message, error.location or place, fix=error.fix, code=error.code)
    hint = "Correct the Python there."
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "pyspark":
        hint = hint if importlib.util.find_spec("pyspark") else INSTALL
    elif isinstance(error, AttributeError) and error.name in api.__all__:
        hint = "That name is Lakeflow's. Take it from its module: from pyspark import pipelines as dp"
    return ProjectError(f"{what}.", fallback, fix=f"{hint}\n{own_traceback(error, root)}", code="python_error")


def _locate(root: Path, file: str, line: int) -> Location:
    path = Path(file)
    return Location(path.relative_to(root).as_posix() if path.is_relative_to(root) else file, line)
