"""A new project from an example, or from a user's files, contract or Lakeflow pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_assets.errors import ProjectError, suggest
from dq_assets.examples import orders_story, templates
from dq_assets.operations.results import Result

if TYPE_CHECKING:
    from dq_assets.examples.from_data import NewTable
    from dq_assets.examples.from_pipeline.findings import Finding
    from dq_assets.operations.contracts import ImportedRule

_EXAMPLES = ("starter", "orders", "retail", "claims", "lakeflow")


@dataclass(frozen=True)
class InitResult(Result):
    """The result of `dq init`."""

    project: Path
    files: list[Path]
    """By their paths in the project."""
    tables: list["NewTable"] = field(default_factory=list)
    """Those that were made for files of data."""
    rules: list["ImportedRule"] = field(default_factory=list)
    """Those that were taken from a contract."""
    not_carried: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list["Finding"] = field(default_factory=list)
    """Of a Lakeflow pipeline, what `not_carried` has, by file and line."""
    paths: dict[str, str] | None = None
    """Of a Lakeflow pipeline, where in the project its data is to be."""


def new_project(
    folder: Path,
    example: str | None,
    source: Path | None,
    name: str | None,
    reading: Mapping[str, Any],
    progress: Callable[[str, str], None] | None,
) -> InitResult:
    """`reading` has arguments of `dq.ingest`."""
    flag = "--" + next(iter(reading), "name").replace("_", "-")
    if source is None:
        if name is not None or reading:
            raise ProjectError(f"{flag} is for the table that --from makes.", fix="Add --from FILE.")
        return _from_example(folder, example or "starter")
    if example is not None:
        raise ProjectError("--from stands in place of --example.", fix="Give one of them.")
    from dq_assets.examples.from_pipeline.pipelines import is_pipeline

    if is_pipeline(source) and not (source.is_dir() and (name or reading)):
        if name is not None or reading:
            raise ProjectError(f"{flag} is for files of data, and {source} is a pipeline.", fix="Leave it out.")
        return _from_pipeline(folder, source)
    if source.suffix.lower() not in (".yaml", ".yml"):
        from dq_assets.examples.from_data import project_from

        made = project_from(folder, source, name, reading, progress)
        return InitResult(folder.resolve(), made.files, made.new_tables(), notes=made.notes)
    if reading:
        raise ProjectError(f"{flag} is for files of data, and {source} is a contract.", fix="Leave it out.")
    return _from_contract(folder, source, name)


def _from_example(folder: Path, example: str) -> InitResult:
    if example not in _EXAMPLES:
        raise ProjectError(f'There is no example "{example}".', fix=suggest(example, _EXAMPLES, "examples"))
    files = templates.create_project(folder, example, folder.resolve().name)
    if example == "orders":
        orders_story.land_first_day(folder)
    return InitResult(folder.resolve(), files)


def _from_pipeline(folder: Path, source: Path) -> InitResult:
    from dq_assets.examples.from_pipeline.project import project_from_pipeline

    made = project_from_pipeline(folder, source)
    found, notes = made.report.findings, made.report.notes
    return InitResult(folder.resolve(), made.files, [], [], list(map(str, found)), notes, found, made.paths)


def _from_contract(folder: Path, file: Path, name: str | None) -> InitResult:
    from dq_assets.examples.from_contract import project_from_contract
    from dq_assets.operations.contracts import import_result

    found = import_result(project_from_contract(folder, file, name), dry_run=False)
    return InitResult(
        folder.resolve(), [Path("dq.yaml"), *found.files], [], found.rules, found.not_carried, found.notes
    )
