"""Telling a pipeline's files of code from the others in its folder."""

import os
import re
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from dq_assets.declare.jupyter import read_notebook
from dq_assets.declare.lakeflow.notebooks import as_python
from dq_assets.errors import ProjectError

ENDINGS = (".py", ".sql", ".ipynb")
_NEVER = ("__pycache__", "node_modules", "site-packages", "venv", "build", "dist", "_delta_log")
_ASIDE = ("explorations", "scratch", "tests", "test", "fixtures")
_DECLARATION = re.compile(
    r"^[ \t]*(?:import +dlt\b(?![\s\S]*\bdlt\.(?:resource|source|pipeline)\b)"
    r"|from +dlt +import|import +pyspark\.pipelines"
    r"|from +(?:pyspark|databricks)(?:\.pipelines +import| +import .*\bpipelines\b))"
    r"|^[^#\n]*@(?:dlt|dp)\.(?:table|view|materialized_view|temporary_view|append_flow)\b"
    r"|(?i:^[ \t]*CREATE\s+(?:\w+\s+){0,5}?(?:(?:STREAMING|LIVE)\s+(?:TABLE|VIEW)"
    r"|MATERIALIZED\s+(?:LAKE\s+)?VIEW|FLOW)\b"
    r"|^[ \t]*(?:APPLY\s+CHANGES|AUTO\s+CDC)\s+INTO\b)",
    re.MULTILINE,
)


def code_under(folder: Path) -> Iterator[Path]:
    """Less that of hidden folders, of environments and of a project that has been made there."""
    for parent, folders, files in os.walk(folder):
        inner = (name for name in sorted(folders) if not name.startswith(".") and name not in _NEVER)
        folders[:] = [name for name in inner if not Path(parent, name, "dq.yaml").exists()]
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith((".", "__")))
        yield from (path for path in paths if path.suffix.lower() in ENDINGS and path.is_file())


def declaring(folder: Path) -> list[Path]:
    """The sources of a pipeline that has no settings. One may declare its tables through a module that it imports."""
    files = [file for file in code_under(folder) if not is_aside(file.relative_to(folder))]
    found = {file for file in files if "transformations" in (folder.resolve().name, *file.relative_to(folder).parts)}
    found.update(filter(declares, files))
    modules = "|".join(re.escape(file.stem) for file in found if file.suffix == ".py")
    imports = re.compile(rf"^(?:from|import) .*\b(?:{modules})\b", re.MULTILINE)
    return [file for file in files if file in found or (modules and imports.search(python_of(file) or ""))]


def is_aside(path: Path) -> bool:
    """Whether it is for exploring or for testing."""
    return not set(_ASIDE).isdisjoint(path.parts[:-1]) or bool(re.fullmatch(r"test_.*\.py|conftest\.py", path.name))


def declares(file: Path) -> bool:
    content = file.read_bytes()
    try:
        text = read_notebook(content, file.name).source if file.suffix.lower() == ".ipynb" else None
    except ProjectError:
        return False
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return bool(_DECLARATION.search(text or content.decode(encoding, "replace")))


def python_of(file: Path) -> str | None:
    """None for a file in another language."""
    content = file.read_bytes()
    try:
        if file.suffix.lower() == ".ipynb":
            notebook = read_notebook(content, file.name)
            return as_python(notebook.source) if notebook.language == "python" else None
        return as_python(decode_source(content)) if file.suffix == ".py" else None
    except ProjectError:
        return None
    except (SyntaxError, UnicodeDecodeError):
        return content.decode(errors="replace")
