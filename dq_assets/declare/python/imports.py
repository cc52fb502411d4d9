"""A project's own modules, which can be imported only while its code runs.

Python has one search path and one table of modules for the whole process. Each load of a project keeps its modules
here, and puts them in that table only for as long as one of its files or functions runs. So two projects may have
modules of the same name, an edit is seen at the next load, and the program that loads a project sees none of them.
"""

import builtins
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dq_assets.errors import is_own_file

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
GIVING_WAY_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class _Use:
    imports: "Imports"
    thread: int
    gives_way: bool


_uses: list[_Use] = []
_turn = threading.Condition()


class Imports:
    def __init__(self, root: Path) -> None:
        self.root, self._folders = root, [root / "pipelines", root]
        self._modules: dict[str, ModuleType] = {}
        self._apart: dict[str, dict[str, ModuleType]] = {}
        self._undo = ExitStack()
        entries = [entry for folder in self._folders if folder.is_dir() for entry in folder.iterdir()]
        self._folder_names = {entry.name for entry in entries if entry.is_dir()}
        self._code_names = {entry.stem for entry in entries if entry.suffix == ".py"}
        self._code_names |= {one.name for one in entries if one.name == "pipelines" or _is_package(one)}
        # The program that is loading the project may itself be in the project's folder, and must not be run again.
        callers = (frame.f_globals for frame, _ in traceback.walk_stack(None))
        own = {str(one.get("__name__")) for one in callers if is_own_file(str(one.get("__file__")), root)}
        self._code_names -= {"__main__", *(name.partition(".")[0] for name in own)}

    @contextmanager
    def active(self, names: Mapping[str, object], gives_way: bool = False) -> Iterator[None]:
        """With `names` as builtins. Threads share this, and one that has to run another project's code waits.

        If it `gives_way`, that thread waits only for a while, and then takes the modules from under it.
        """
        own = _Use(self, threading.get_ident(), gives_way)

        def others() -> list[_Use]:
            return [use for use in _uses if use.imports is not self and use.thread != own.thread]

        try:
            with _turn:
                while not _turn.wait_for(lambda: not others(), GIVING_WAY_SECONDS):
                    for use in (use for use in others() if use.gives_way):
                        use.imports._leave(use)
                is_first = not self._is_in_use()
                _uses.append(own)
                if is_first:
                    self._undo.enter_context(self._installed())
                    for name, value in names.items():
                        lend(self._undo, vars(builtins), name, value)
            yield
        finally:
            self._leave(own)

    def _leave(self, use: _Use) -> None:
        with _turn:
            if use in _uses:
                _uses.remove(use)
                _turn.notify_all()
                if not self._is_in_use():
                    self._undo.close()

    def _is_in_use(self) -> bool:
        return any(use.imports is self for use in _uses)

    @contextmanager
    def _installed(self) -> Iterator[None]:
        hidden = {name: sys.modules.pop(name) for name in self._in_the_way()}
        before, search_path, writes_no_cache = set(sys.modules), list(sys.path), sys.dont_write_bytecode
        sys.modules.update({name: module for name, module in self._modules.items() if name not in before})
        sys.path[:0], sys.dont_write_bytecode = map(str, self._folders), True
        try:
            yield
        finally:
            sys.path[:], sys.dont_write_bytecode = search_path, writes_no_cache
            new = set(sys.modules) - before
            own = {*self.files_of(new), *filter(self._is_bare_folder, new)}
            self._modules |= {name: sys.modules.pop(name) for name in own}
            sys.modules.update(hidden)

    @contextmanager
    def apart(self, owner: str) -> Iterator[None]:
        """Within `active`. The project's modules that are imported meanwhile are this owner's alone."""
        before, own = set(sys.modules), self._apart.setdefault(owner, {})
        sys.modules.update({name: module for name, module in own.items() if name not in before})
        try:
            yield
        finally:
            new = set(sys.modules) - before
            own |= {name: sys.modules.pop(name) for name in {*self.files_of(new), *filter(self._is_bare_folder, new)}}

    def python_files(self) -> Iterator[Path]:
        """Those that the project's code could import."""
        for name in sorted(self._code_names):
            yield from filter(Path.is_file, [self.root / f"{name}.py", *(self.root / name).rglob("*.py")])

    def files(self) -> list[Path]:
        """Of the modules that have been imported so far."""
        files = (vars(module).get("__file__") for module in list(self._modules.values()))
        return [Path(file) for file in files if isinstance(file, str)]

    def files_of(self, names: Iterable[str]) -> dict[str, Path]:
        """The file of each of these modules that is the project's."""
        files = {name: _file_of(name) for name in names if not name.startswith("dq_assets")}
        return {
            name: Path(file)
            for name, file in files.items()
            if file and is_own_file(file, self.root) and not _is_library(name)
        }

    def _in_the_way(self) -> list[str]:
        """The program's own modules that have the names of the project's, which may be stale copies of them."""
        names = {name for name in self._code_names if name in sys.modules and not _is_library(name)}
        names.update(filter(self._is_bare_folder, self._folder_names & set(sys.modules)))
        return [name for name in list(sys.modules) if name.partition(".")[0] in names] if names else []

    def _is_bare_folder(self, name: str) -> bool:
        """Whether it is a package with no __init__.py, as pipelines/ mostly is."""
        return name.partition(".")[0] in self._folder_names and not _file_of(name) and not _is_library(name)


def lend(stack: ExitStack, names: dict[str, Any], name: str, value: object) -> None:
    """The name has that value until the stack closes."""
    if name in names:
        stack.callback(names.__setitem__, name, names[name])
    else:
        stack.callback(names.pop, name, None)
    names[name] = value


def _is_package(entry: Path) -> bool:
    try:
        return (entry / "__init__.py").is_file()
    except PermissionError:
        return False


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None


def _is_library(name: str) -> bool:
    package = name.partition(".")[0]
    if (file := _file_of(package)) is None:
        return package in sys.stdlib_module_names
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return is_installed or package == "dq_assets" or Path(file).is_relative_to(_STANDARD_LIBRARY)
