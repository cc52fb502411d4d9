"""The command that makes a new project."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.errors import ProjectError
from dq_assets.examples import orders_story, templates


def init(
    terminal: Terminal,
    folder: Path,
    example: str | None,
    source: Path | None,
    name: str | None,
    reading: Mapping[str, Any],
) -> int:
    """`reading` has arguments of `dq.ingest`."""
    if source is not None and example is not None:
        raise ProjectError("--from stands in place of --example. Give one of them.")
    flag = "--" + next(iter(reading), "name").replace("_", "-")
    if (name is not None or reading) and source is None:
        raise ProjectError(f"{flag} is for the table that --from makes. Add --from FILE.")
    more: dict[str, Any] = {}
    first = "Next"
    if source is None:
        files = templates.create_project(folder, example or "starter", folder.resolve().name)
        if example == "orders":
            orders_story.land_first_day(folder)
        first = "Copy the daily files into landing/retail there, then" if example == "retail" else first
    elif source.suffix.lower() in (".yaml", ".yml"):
        if reading:
            raise ProjectError(f"{flag} is for files of data, and {source} is a contract. Leave it out.")
        files, more = _from_contract(terminal, folder, source, name)
        first = "Put the files in its landing folders, then"
    else:
        files, more = _from_data(terminal, folder, source, name, reading)
    listed = [f"  {folder / file}" for file in files]
    terminal.say(
        "\n".join(["Wrote:", *(listed if len(listed) < 22 else [*listed[:20], f"  and {len(listed) - 20:,} more"])])
    )
    terminal.say(f"\n{first}: cd {shlex.quote(str(folder))} && dq run")
    terminal.json({"project": str(folder.resolve()), "files": [file.as_posix() for file in files], **more})
    return 0


def _from_data(
    terminal: Terminal, folder: Path, source: Path, name: str | None, reading: Mapping[str, Any]
) -> tuple[list[Path], dict[str, Any]]:
    from dq_assets.cli.suggesting import print_suggestions, proposal_json
    from dq_assets.examples.from_data import project_from
    from dq_assets.spec.types import sql_name
    from dq_assets.spec.values import some

    with terminal.progress() as progress:
        made = project_from(folder, source, name, reading, progress)
    for table, proposal in made.tables.items():
        terminal.say(
            f"{table}: {some(proposal.rows, 'row')}. It reads {made.paths[table]}, where later files go too.\n", "bold"
        )
        terminal.table(["column", "type", ""], [[one.name, sql_name(one.dtype), one.why] for one in proposal.columns])
        terminal.say()
        print_suggestions(terminal, proposal)
        terminal.say()
    for note in made.notes:
        terminal.warn(note)
    tables = [proposal_json(table, proposal) | {"path": made.paths[table]} for table, proposal in made.tables.items()]
    return made.files, {"tables": tables, "notes": made.notes}


def _from_contract(terminal: Terminal, folder: Path, file: Path, name: str | None) -> tuple[list[Path], dict[str, Any]]:
    from dq_assets.cli.contracting import print_import
    from dq_assets.examples.from_contract import project_from_contract

    found = project_from_contract(folder, file, name)
    told = print_import(terminal, found)
    terminal.say()
    return [Path("dq.yaml"), *found.files], {key: value for key, value in told.items() if key != "files"}
