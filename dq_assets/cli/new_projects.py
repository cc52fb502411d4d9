"""`dq init` and `dq demo`."""

from __future__ import annotations

import itertools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dq_assets.api import new_projects
from dq_assets.api.project import open_project
from dq_assets.cli.commands import command, group
from dq_assets.cli.monitors import print_health
from dq_assets.cli.queries import print_table
from dq_assets.cli.rules import print_import, print_losses, print_suggestions
from dq_assets.cli.runs import print_replay, print_run
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()

Example = Literal["starter", "orders", "retail", "claims", "lakeflow"]

_SHOWN_FILES = 20
_DEMO_QUERY = "SELECT * FROM gold.daily_revenue ORDER BY day DESC LIMIT 8"


def _reading(metavar: str | None, about: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=about, show_default=False)


@command(app.command())
def init(
    terminal: Terminal,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    source: Annotated[
        Path | None, typer.Option("--from", metavar="PATH", help="Your own data, a contract or a Lakeflow pipeline.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="For the table that --from makes.")] = None,
    example: Annotated[Example | None, typer.Option(help="The project to start from. Default: starter.")] = None,
    format: Annotated[str | None, _reading("NAME", "Such as csv or xml, whatever the files' endings.")] = None,
    encoding: Annotated[str | None, _reading("NAME", "Such as cp1252, for text that is not UTF-8.")] = None,
    delimiter: Annotated[str | None, _reading("CHAR", r"Between fields. \t is a tab.")] = None,
    quote: Annotated[str | None, _reading("CHAR", "Around values, or '' for none.")] = None,
    escape: Annotated[str | None, _reading("CHAR", "Before a quote in a value: a backslash, or a quote.")] = None,
    trust_quotes: Annotated[bool | None, _reading(None, "A quote inside a field is text.", "--trust-quotes")] = None,
    trailing_delimiter: Annotated[
        bool | None, _reading(None, "Rows end in one, and the header does not.", "--trailing-delimiter")
    ] = None,
    skip_rows: Annotated[int | None, _reading("N", "The lines above the header.")] = None,
    header_rows: Annotated[int | None, _reading("N", "The rows of the header.")] = None,
    columns: Annotated[list[str] | None, _reading("A,B", "The names, for files with no header.")] = None,
    widths: Annotated[list[str] | None, _reading("4,20", "Of fixed-width fields, or as id=4,name=20.")] = None,
    sheet: Annotated[str | None, _reading("NAME", "Of a workbook that has several.")] = None,
    member: Annotated[str | None, _reading("GLOB", "The file to read in a zip archive.")] = None,
    records: Annotated[str | None, _reading("PATH", "The XML element, or the JSON array, of the records.")] = None,
    null_values: Annotated[list[str] | None, _reading("A,B", "The texts that stand for NULL.")] = None,
    hold_totals: Annotated[
        bool | None, _reading(None, "Whether totals and footnotes are held.", "--hold-totals/--no-hold-totals")
    ] = None,
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark, . or ,")] = None,
    day_first: Annotated[bool | None, _reading(None, "How 03/04/2025 is read.", "--day-first/--month-first")] = None,
    formats: Annotated[list[str] | None, _reading("PATTERN", "Of dates, such as dd/MM/yy. It may be repeated.")] = None,
) -> results.InitResult:
    """Make a new project: from an example, or with types and rules that fit your own files.

    The options from --format on say how those files are read, and are written into the project.
    """
    given = _as_arguments({key: value for key, value in locals().items() if key != "terminal" and value is not None})
    result = new_projects.init(**given, on_progress=terminal.progress)
    first = "Copy the daily files into landing/retail there, then" if example == "retail" else "Next"
    if result.tables:
        _print_new_tables(terminal, result)
    elif result.paths is not None:
        _print_carried(terminal, result)
        steps = ["mend what is not carried over"] if result.findings else []
        steps += ["put the data in its folders"] if result.paths else []
        first = f"{' and '.join(steps).capitalize()}, then" if steps else "Next"
    elif source:
        print_import(terminal, result)
        terminal.say()
        first = "Put the files in its landing folders, then"
    listed = [f"  {folder / file}" for file in result.files]
    if len(listed) > _SHOWN_FILES + 1:
        listed[_SHOWN_FILES:] = [f"  and {len(listed) - _SHOWN_FILES:,} more"]
    terminal.say("\n".join(["Wrote:", *listed, "", f"{first}: cd {shlex.quote(str(folder))} && dq run"]))
    return result


@command(app.command())
def demo(
    terminal: Terminal,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")] = Path("data/demo"),
) -> results.DemoResult:
    """Watch a bad batch be held, fixed and replayed, and the monitors catch a thin one."""
    from dq_assets.api import results

    numbers = itertools.count(1)

    def print_step(step: results.DemoStep) -> None:
        terminal.say(f"{next(numbers)}. {step.title}", "bold cyan")
        match step.result:
            case results.RunResult():
                terminal.say(f"{step.text}\n\n$ {step.command}")
                print_run(terminal, step.result)
            case results.ReplayResult():
                terminal.say(f"{step.text}\n\n$ {step.command}")
                print_replay(terminal, step.result)
            case results.MonitorResult():
                terminal.say(f"{step.text}\n\n$ dq run && {step.command}")
                print_health(terminal, step.result)
        terminal.say()

    terminal.say("Loading some weeks of orders, for the monitors to learn from...\n", "dim")
    result = new_projects.demo(folder, on_step=print_step, on_progress=terminal.progress)
    terminal.say(f'$ dq sql "{_DEMO_QUERY}"')
    print_table(terminal, open_project(folder).sql(_DEMO_QUERY))
    page = folder / result.report.name
    terminal.say(f"\nThe project is in {folder}, and its report is {page}. See it in Dagster: dq ui --project {folder}")
    return result


def _print_new_tables(terminal: Terminal, result: results.InitResult) -> None:
    for new in result.tables:
        terminal.say(f"{new.table}: {some(new.rows, 'row')}. It reads {new.path}, where later files go too.\n", "bold")
        terminal.table(["column", "type", ""], [[one.name, one.type, one.note or ""] for one in new.columns])
        terminal.say()
        print_suggestions(terminal, new)
        terminal.say()
    for note in result.notes:
        terminal.warn(note)


def _print_carried(terminal: Terminal, result: results.InitResult) -> None:
    if result.paths:
        terminal.table(["in the pipeline", "here"], [list(pair) for pair in result.paths.items()])
        terminal.say()
    if result.notes:
        terminal.say("\n".join(["Notes:", *(f"  {note}" for note in result.notes), ""]))
    print_losses(terminal, result.not_carried)


def _as_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """As `dq.ingest` takes them. What does not convert stays text, for its own check to refuse."""

    def number(text: str) -> int | str:
        return int(text) if text.isdecimal() else text

    for key in given.keys() & {"columns", "widths", "null_values"}:
        given[key] = [part.strip() for value in given[key] for part in value.split(",")]
    if widths := [part.rpartition("=") for part in given.get("widths", ())]:
        named = {name: number(width) for name, _, width in widths}
        given["widths"] = named if "" not in named else [number(width) for _, _, width in widths]
    return given | ({"delimiter": "\t"} if given.get("delimiter") in (r"\t", "tab") else {})
