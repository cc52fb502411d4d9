"""Which tables a file or a folder holds, and the path by which a project is to read each."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from dq_assets.declare.yaml.config import PLAIN_NAME
from dq_assets.errors import DataError, Location, ProjectError
from dq_assets.governance.suggestions.names import Name, first_free
from dq_assets.governance.suggestions.python_text import pipeline_path
from dq_assets.sources.base import Context
from dq_assets.sources.files.listing import list_files, would_list
from dq_assets.sources.history import History
from dq_assets.sources.paths import source_of
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table

_MOST_NAMED = 5
_OWN_FILES = ("dq.yaml", "report.html", "pipelines/a.py", "tests/test_a.py", "dagster_home/dagster.yaml")
AS_FLAGS = "dq init takes those options too, as in --encoding cp1252, --skip-rows 2 or --sheet Orders."


@dataclass(frozen=True)
class Landing:
    name: str
    path: str
    """As the project has it."""
    whole_path: str
    """The same from anywhere, unless it is where the copies go."""
    copies: dict[Path, Path] = field(default_factory=dict)
    """Where each file goes in the project, if they cannot be read where they are."""


def find_landings(root: Path, source: Path, name: str | None, options: Files, notes: list[str]) -> list[Landing]:
    """A folder is read where it is, as that is where its next file will come. A file is copied."""
    if not (source.exists() or list_files(Path.cwd(), str(source), root / "lake")):
        raise ProjectError(f"There is no file or folder {source}.", fix="Check the path after --from.")
    source = Path(os.path.abspath(source))  # noqa: PTH100
    groups = _by_columns(root, source, options, notes)
    if name is not None and (len(groups) > 1 or not PLAIN_NAME.fullmatch(name)):
        problem = f"{source} has {len(groups)} tables" if len(groups) > 1 else f'"{name}" cannot name a table'
        raise ProjectError(f"{problem}. --name takes ASCII letters, digits and underscores, and is for one table.")
    landings: list[Landing] = []
    for files in groups:
        stem = name.lower() if name else _name_of(files, source, is_alone=len(groups) == 1)
        own = first_free(stem, lambda one: all(pipeline_path(one) != pipeline_path(other.name) for other in landings))
        landings.append(_landing(root, source, own, files, is_alone=len(groups) == 1))
    return landings


def _by_columns(root: Path, source: Path, options: Files, notes: list[str]) -> list[list[Path]]:
    """Files that have most of their columns in common are of one table."""
    table = Table(
        "bronze.files", Kind.INGESTED, replace(options, path=str(source), on_duplicate_file="load"), Location("", 0)
    )
    project = Project("init", root, root / "lake", "UTC", "main", None, 1, {})
    deliveries = source_of(table).poll(Context(project, table, History()))
    groups: list[tuple[set[str], list[Path]]] = []
    for delivery in sorted(deliveries.new, key=lambda delivery: not len(delivery.reader.schema)):
        names = {name.lower() for name in delivery.reader.schema.names}
        path = Path(os.path.normpath(root / delivery.place.name))
        alike = (files for known, files in groups if _are_alike(known, files[0], names, path))
        if (files := next(alike, None)) is None:
            groups.append((names, files := []))
        files.append(path)
    refusals = [
        f"{os.path.normpath(root / file.name)} cannot be read: {why}" for file, why in deliveries.refused.items()
    ]
    if refusals and not groups:
        raise DataError("\n".join([*refusals[:_MOST_NAMED], *([AS_FLAGS] if "=" in "".join(refusals) else ())]))
    if options.sheet and groups and all("sheet" not in one.reader.details for one in deliveries.new):
        raise ProjectError(f"--sheet is for workbooks, and {source} has none.", fix="Leave it out.")
    if not groups:
        raise ProjectError(f"There is nothing to read in {source}.", fix="Name a file that has a header and rows.")
    left_out = [file.name.rpartition("/")[2] for file in deliveries.refused]
    if left_out:
        more = f" and {len(left_out) - _MOST_NAMED:,} more" * (len(left_out) > _MOST_NAMED)
        notes.append(
            f"Left out, as they cannot be read as tables: {', '.join(left_out[:_MOST_NAMED])}{more}. {refusals[0]}"
        )
    for _, files in groups:
        if len(named := {_stem(file): file.name for file in files}) > 1:
            listed = ", ".join([*named.values()][:_MOST_NAMED]) + ", ..." * (len(files) > min(len(named), _MOST_NAMED))
            notes.append(f"These are taken for one table, as their columns are alike: {listed}")
    return [files for _, files in groups]


def _are_alike(known: set[str], first: Path, names: set[str], file: Path) -> bool:
    """Customers and products may both have an id and a name, so a few shared columns need a shared name too."""
    needed = 0.6 if _stem(first) == _stem(file) else 0.85
    return not names or len(names & known) / max(len(names), len(known)) >= needed


def _stem(file: Path) -> str:
    return re.sub(r"[\W\d_]", "", file.name.partition(".")[0]).lower()


def _landing(root: Path, source: Path, name: str, files: list[Path], is_alone: bool) -> Landing:
    is_lone = source.is_file() and not source.parent.is_relative_to(root / "landing")
    for whole in () if is_lone else _paths(root, source, files, is_alone):
        if any(would_list(root, whole, root / own) for own in _OWN_FILES):
            continue
        if {file.path for file in list_files(Path(source.anchor), whole, root / "lake")} == set(files):
            is_near = len(Path(os.path.commonpath([root, whole])).parts) >= len(root.parts) - 1 > 1
            return Landing(name, Path(os.path.relpath(whole, root) if is_near else whole).as_posix(), whole)
    base, folder = _folder_of(files), Path("landing", name)
    return Landing(
        name, folder.as_posix(), folder.as_posix(), {file: folder / file.relative_to(base) for file in files}
    )


def _paths(root: Path, source: Path, files: Sequence[Path], is_alone: bool) -> Iterator[str]:
    """The widest first."""
    folder = _folder_of(files)
    if is_alone and not source.exists():
        yield str(source)
    for whole in dict.fromkeys([source, folder]):
        if whole.is_dir():
            yield str(whole)
    names = [file.name for file in files]
    start, ending = (
        re.sub(r"\d[^A-Za-z]*$", "", "".join(_shared([name.partition(".")[0] for name in names]))),
        files[0].suffix,
    )
    below = "**" if any(file.parent != folder for file in files) else ""
    if not (below and root.is_relative_to(folder)):
        # Beside other tables' files, the next new kind of file must not be taken for one of these.
        for pattern in (f"*{ending}", f"{glob.escape(start)}*{ending}")[:: 1 if is_alone else -1]:
            yield os.path.join(glob.escape(str(folder)), below, pattern)  # noqa: PTH118
    if len(files) == 1:
        yield str(files[0])


def _folder_of(files: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([file.parent for file in files]))


def _shared(sequences: Sequence[Sequence[str]]) -> list[str]:
    """What they all start with."""
    return [items[0] for items in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))]


def _name_of(files: Sequence[Path], source: Path, is_alone: bool) -> str:
    """From what the files' names share, less their dates and numbers, or else from their folder."""
    shared = _shared([Name(file.name.partition(".")[0]).words for file in files])
    folder = source if is_alone and source.is_dir() else _folder_of(files)
    options = [[word for word in shared if word != "part"], [] if source.is_file() else Name(folder.name).words]
    for words in options:
        if plain := Name("_".join(re.sub(r"\d{2,}.*|^\d+$", "", word) for word in words)).plain:
            return plain
    return "data"
