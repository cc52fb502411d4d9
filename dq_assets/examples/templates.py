"""Making a new project from an example."""

import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from dq_assets.errors import ProjectError

_IGNORED = "lake/\ndagster_home/\nreport.html\n__pycache__/\n"


def template_files(example: str) -> dict[Path, Path]:
    """Each file of an example, by its path in the project."""
    source = Path(__file__).parent / example
    files = (file for file in sorted(source.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(source): file for file in files}


def create_project(folder: Path, example: str, name: str | None = None) -> list[Path]:
    """Copies an example, replacing no file, and gives the paths that it wrote. It can do without its test."""
    files = template_files(example)
    files = {path: file for path, file in files.items() if path.parts[0] != "tests" or not (folder / path).exists()}
    refuse_taken(folder, files)
    for path, source in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / path)
    write_settings(folder, example, name)
    if example == "retail":
        (folder / "landing" / "retail").mkdir(parents=True, exist_ok=True)
    return list(files)


def refuse_taken(folder: Path, paths: Iterable[Path]) -> None:
    if folder.is_file():
        raise ProjectError(f"{folder} is a file.", fix="Name a folder.")
    if taken := [path for path in paths if (folder / path).exists()]:
        raise ProjectError(f"{folder / taken[0]} already exists, and would be replaced.", fix="Name another folder.")


def write_settings(folder: Path, example: str, name: str | None) -> None:
    """An example's dq.yaml under another name, and a .gitignore unless there is one."""
    first, _, rest = template_files(example)[Path("dq.yaml")].read_text(encoding="utf-8").partition("\n")
    first = f"name: {json.dumps(name, ensure_ascii=False)}" if name and re.search(r"\w", name) else first
    (folder / "dq.yaml").write_text(f"{first}\n{rest}", encoding="utf-8")
    write_ignored(folder)


def write_ignored(folder: Path) -> None:
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(_IGNORED)
