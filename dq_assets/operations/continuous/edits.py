"""Noticing that a project's files were edited."""

from contextlib import suppress
from pathlib import Path

from dq_assets.declare.python.files import pipeline_files
from dq_assets.operations.continuous.pace import Pace
from dq_assets.spec.project import Project

_SECONDS = 1.0
_CODE = (".py", ".sql", ".ipynb", ".yaml", ".yml")


class Edits:
    """Make it before the project is loaded, so that no edit falls between the two."""

    def __init__(self, root: Path) -> None:
        self._root, self._pace = root, Pace(_SECONDS)
        self._loaded = self._last = self._look()

    def are_finished(self, project: Project) -> bool:
        """Whether the files have changed since this last said so, and have been still since the look before."""
        if not self._pace.is_due:
            return False
        with self._pace.looking():
            own = self._look()
            # A module is known only once it has been imported.
            modules = {path: _stamp(path) for path in project.module_files() if path not in own}
        self._loaded = modules | self._loaded
        before, self._last = self._last, own | modules | {path: _stamp(path) for path in self._loaded.keys() - own}
        if self._last != before or self._last == self._loaded:
            return False
        self._loaded = self._last
        return True

    def _look(self) -> dict[Path, object]:
        files = [self._root / "dq.yaml"]
        with suppress(OSError):
            files += [*self._root.glob("*.py"), *(one for one in pipeline_files(self._root) if one.suffix in _CODE)]
        return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> object:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ino
