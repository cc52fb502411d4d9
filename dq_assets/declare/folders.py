"""The folders in pipelines/, each of which may be a pipeline with settings of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dq_assets.declare.lakeflow.linker import declared_names
from dq_assets.declare.names import Names, Scope
from dq_assets.declare.python.files import Pipelines
from dq_assets.declare.yaml.config import Config, folder_of
from dq_assets.declare.yaml.document import Document
from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.tables import Table


def verify_folders(root: Path, config: Config, document: Document) -> None:
    known = [folder.name for folder in sorted(root.glob("pipelines/*")) if folder.is_dir()]
    for name in (name for name in config.pipelines if name not in known):
        problem = f"There is no folder pipelines/{name}."
        raise ProjectError(problem, document.at("pipelines", name), fix=suggest(name, known, "folders"))


def with_folders(tables: Sequence[Table], pipelines: Pipelines, names: Names) -> Iterator[Table]:
    """A table that a shared module declares is of the file that called the module."""
    callers = {
        names.qualified(name, pipelines.locate(call.site), Scope(*call.using)): call.folder
        for call in pipelines.calls
        if folder_of(pipelines.locate(call.site).path) is None
        for name, _ in declared_names([call])
    }
    for table in tables:
        own = folder_of(table.location.path)
        yield replace(table, folder=callers.get(table.name) if own is None else own)
