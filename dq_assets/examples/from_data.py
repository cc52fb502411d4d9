"""Making a new project from a user's own files.

They are ingested into a scratch lake first, so the types and rules come from just what `dq run` will read.
"""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dq_assets.declare.options import IngestOptions, what_is_wanted
from dq_assets.errors import DataError, Location, ProjectError
from dq_assets.examples.landings import AS_FLAGS, Landing, find_landings
from dq_assets.examples.templates import refuse_taken, write_settings
from dq_assets.governance.suggestions.first_tests import first_test
from dq_assets.governance.suggestions.names import Name
from dq_assets.governance.suggestions.proposals import Proposal, propose
from dq_assets.governance.suggestions.python_text import pipeline_path, pipeline_text
from dq_assets.operations.suggestions import Suggestions, suggestions_of
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Parses, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.spec.value_formats import Forms


@dataclass(frozen=True)
class NewTable(Suggestions):
    """A table that was made for files of data."""

    path: str
    """Where its later files are to land."""


@dataclass
class Made:
    files: list[Path] = field(default_factory=list)
    tables: dict[str, Proposal] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    """By table, where its later files are to land."""
    notes: list[str] = field(default_factory=list)

    def new_tables(self) -> list[NewTable]:
        return [NewTable(**vars(suggestions_of(name, one)), path=self.paths[name]) for name, one in self.tables.items()]


def project_from(
    folder: Path,
    source: Path,
    name: str | None,
    reading: Mapping[str, Any],
    progress: Callable[[str, str], None] | None,
) -> Made:
    """Nothing is written unless all can be. The source is only read. `reading` has arguments of `dq.ingest`."""
    files, forms = _checked(reading)
    refuse_taken(folder, [Path("dq.yaml")])
    made, texts = Made(), dict[Path, str]()
    landings = find_landings(folder.resolve(), source, name, files, made.notes)
    copies = {target: file for landing in landings for file, target in landing.copies.items()}
    refuse_taken(folder, [*copies, *(path for landing in landings for path in _own_files(landing))])
    for landing in landings:
        bronze, silver = f"bronze.{landing.name}", f"silver.{landing.name}"
        made.tables[silver] = proposal = _learn(bronze, landing, files, forms, progress, made.notes)
        made.paths[silver] = landing.path
        if personal := ", ".join(one.name for one in proposal.columns if Name(one.name).is_personal):
            made.notes.append(f"These may be personal: {personal}. To mask them, switch on sensitive= for {silver}.")
        pipeline, test = _own_files(landing)
        texts[pipeline] = pipeline_text(proposal, bronze, silver, landing.path, reading)
        texts[test] = first_test(proposal, bronze, silver)
    for path in (*texts, *copies):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        (folder / path).write_text(text, encoding="utf-8")
    for path, file in copies.items():
        (shutil.copytree if file.is_dir() else shutil.copyfile)(file, folder / path)
    write_settings(folder, "starter", folder.resolve().name)
    made.files = [Path("dq.yaml"), *texts, *copies]
    return made


def _checked(reading: Mapping[str, Any]) -> tuple[Files, Forms]:
    try:
        given = IngestOptions.model_validate({"name": "bronze.files", "path": ".", **reading})
    except ValidationError as error:
        option = str(error.errors()[0]["loc"][0]).replace("_", "-")
        raise ProjectError(f"--{option} {what_is_wanted(error)}.", fix="Correct the value.") from error
    return given.files, Forms(given.decimal, given.day_first, given.formats)


def _own_files(landing: Landing) -> tuple[Path, Path]:
    return pipeline_path(landing.name), Path("tests", f"test_{landing.name}.py")


def _learn(
    name: str,
    landing: Landing,
    files: Files,
    forms: Forms,
    progress: Callable[[str, str], None] | None,
    notes: list[str],
) -> Proposal:
    with tempfile.TemporaryDirectory(prefix="dq-") as scratch:
        root, nowhere = Path(scratch).resolve(), Location("", 0)
        for file, target in landing.copies.items():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            (root / target).symlink_to(file)
        parses = Rule("line_parses", Action.QUARANTINE, Parses(), "", nowhere)
        # Its last line is wanted now, even if the file was written a moment ago.
        table = Table(
            name,
            Kind.INGESTED,
            replace(files, path=landing.whole_path, growing=False),
            nowhere,
            rules=(parses,),
            forms=forms,
        )
        run = Run.start(Project("init", root, root / "lake", "UTC", "main", None, 1, {name: table}), progress=progress)
        outcome = update_table(run, table, Request())
        if outcome.error:
            raise outcome.error
        problems = [cause.message for cause in read_gate(run, table).causes]
        if outcome.status != "updated":
            raise DataError(" ".join(problems or outcome.notes) or f"No file at {landing.path} could be read.")
        if held := outcome.counts.quarantined:
            if not outcome.counts.written:
                raise DataError(
                    " ".join([f"No line of {landing.path} can be read as a row.", *outcome.notes, AS_FLAGS])
                )
            notes.append(f"{table.quarantine_name} will hold {some(held, 'line')} that cannot be read as a row.")
        notes += [*problems, *outcome.notes]
        proposal = propose(run, table)
    if not proposal.columns:
        raise ProjectError(f"The files at {landing.whole_path} have no columns yet.", fix="Name one that has a header.")
    return proposal
