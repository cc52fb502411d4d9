"""Making a new project from an example."""

import json
import re
import shutil
from pathlib import Path

from dq_assets.errors import ProjectError

_IGNORED = "lake/\ndagster_home/\nreport.html\n__pycache__/\n"


def template_files(example: str) -> dict[Path, Path]:
    """Each file of an example, by its path in the project."""
    source = Path(__file__).parent / example
    files = (file for file in sorted(source.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(source): file for file in files}


def create_project(folder: Path, example: str, name: str | None = None) -> list[Path]:
    """Copies an example, replacing no file, and gives the paths that it wrote."""
    files = template_files(example)
    if folder.is_file():
        raise ProjectError(f"{folder} is a file. Name a folder.")
    if taken := [path for path in files if (folder / path).exists()]:
        raise ProjectError(f"{folder / taken[0]} already exists, and would be replaced. Name another folder.")
    for path, source in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / path)
    if name and re.search(r"\w", name):
        config = folder / "dq.yaml"
        rest = config.read_text(encoding="utf-8").partition("\n")[2]
        config.write_text(f"name: {json.dumps(name, ensure_ascii=False)}\n{rest}", encoding="utf-8")
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(_IGNORED)
    if example == "retail":
        (folder / "landing" / "retail").mkdir(parents=True, exist_ok=True)
    return list(files)
