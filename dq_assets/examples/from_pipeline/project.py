"""The project for a bundle's pipelines: its files, its dq.yaml, and all that does not carry over."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dq_assets.examples.from_pipeline.bundles import unfilled
from dq_assets.examples.from_pipeline.code_files import code_under
from dq_assets.examples.from_pipeline.configuration import Part, as_yaml, settings_of, timezone_of
from dq_assets.examples.from_pipeline.copies import Copies
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.jobs import Automation
from dq_assets.examples.from_pipeline.pipelines import Workspace, read_workspace
from dq_assets.examples.from_pipeline.survey import Survey
from dq_assets.examples.templates import refuse_taken, write_ignored

_SHOWN_FILES = 10


@dataclass(frozen=True)
class Carried:
    files: list[Path]
    paths: dict[str, str]
    report: Report


def project_from_pipeline(folder: Path, source: Path) -> Carried:
    """Nothing is written unless all can be. The source is only read."""
    refuse_taken(folder, [Path("dq.yaml")])
    report = Report()
    workspace = read_workspace(source, report)
    pipelines, copies = [one for one in workspace.pipelines if one.sources], Copies(workspace, report)
    homes = [Path("pipelines", re.sub(r"[^\w-]|^_", "x", one.key) if pipelines[1:] else "") for one in pipelines]
    parts = [Part(one, home, copies.add(one, home)) for one, home in zip(pipelines, homes, strict=True)]
    new = {path: file for path, file in copies.files.items() if (folder / path).resolve() != file}
    refuse_taken(folder, new)
    names = (str(workspace.name), folder.resolve().name, "pipeline")
    name = next(one for one in names if re.search(r"\w", one) and not unfilled(one))
    settings: dict[str, Any] = {"name": name, "timezone": timezone_of(pipelines, report)}
    with tempfile.TemporaryDirectory(prefix="dq-") as scratch:
        paths = Survey(parts, copies, Path(scratch).resolve(), report).run(settings)
    settings |= {**settings_of(parts, [part.written for part in parts]), "paths": paths}
    text = as_yaml(settings | _automation(parts, workspace, settings["timezone"], report))
    _note_left_out(parts, copies, report)
    folder.mkdir(parents=True, exist_ok=True)
    for path, file in new.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / path)
    for place in (place for place in paths.values() if not (folder / place).exists()):
        (folder / place).mkdir(parents=True)
    (folder / "dq.yaml").write_text(text, encoding="utf-8")
    write_ignored(folder)
    report.findings.sort(key=lambda one: (one.file, one.line))
    return Carried([Path("dq.yaml"), *new], paths, report)


def _automation(parts: Sequence[Part], workspace: Workspace, timezone: str, report: Report) -> dict[str, Any]:
    patterns = {part.pipeline.key: part.folder.as_posix() if parts[1:] else "*" for part in parts}
    automation = Automation(patterns, timezone, report)
    for part in parts:
        automation.add_notifications(part.pipeline)
    for job in workspace.jobs:
        automation.add_job(str(job), workspace.jobs.group(job))
    return {"destinations": automation.destinations, "alerts": automation.alerts, "jobs": automation.jobs}


def _note_left_out(parts: Sequence[Part], copies: Copies, report: Report) -> None:
    found = dict.fromkeys(file.resolve() for part in parts for file in code_under(part.pipeline.root))
    if names := [file.name for file in found if file not in copies.files.values()]:
        more = f" and {len(names) - _SHOWN_FILES:,} more" if names[_SHOWN_FILES:] else ""
        report.note(f"No pipeline runs or imports these, so they are left out: {', '.join(names[:_SHOWN_FILES])}{more}")
