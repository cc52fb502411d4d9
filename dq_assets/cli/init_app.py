"""The arguments of `dq init`, which takes the reading options of `dq.ingest`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dq_assets.cli.arguments import AsJson, Debug, perform
from dq_assets.cli.terminal import Terminal


class Example(StrEnum):
    starter = "starter"
    orders = "orders"
    retail = "retail"
    claims = "claims"


def _reading(metavar: str | None, about: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=about, show_default=False)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    source: Annotated[
        Path | None, typer.Option("--from", metavar="PATH", help="Your own file, folder or glob, or a contract.")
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
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Make a new project: from an example, or with types and rules that fit your own files.

    The options from --format on say how those files are read, and are written into the project.
    """
    own = ("folder", "source", "name", "example", "as_json", "debug", "own")
    reading = {key: value for key, value in locals().items() if key not in own and value not in (None, [])}

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import starting

        return starting.init(terminal, folder, example, source, name, _as_arguments(reading))

    perform(work, as_json, debug)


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
