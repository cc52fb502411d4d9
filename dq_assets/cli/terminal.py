"""Standard output and error. What comes from data is printed as text, never as markup or control codes."""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {
    "updated": "green",
    "failed": "red",
    "blocked": "yellow",
    "closed": "red",
    "differs": "red",
    "stopped": "red",
    "needed": "yellow",
    "restored": "green",
    "rebuilt": "green",
    "unchanged": "dim",
    "pending": "yellow",
    "healthy": "green",
    "unhealthy": "red",
    "error": "red",
    "training": "dim",
    "excluded": "dim",
    "SUCCESS": "green",
    "FAILED": "red",
    "UPSTREAM_FAILED": "yellow",
    "EXCLUDED": "dim",
}


class Terminal:
    def __init__(self, out: TextIO, as_json: bool, debug: bool) -> None:
        self.as_json, self.debug = as_json, debug
        self.has_lines = False
        self._stream = out
        self._out = Console(file=out, soft_wrap=True, highlight=False)
        self._err = Console(file=sys.stderr, soft_wrap=True, highlight=False)
        self._spinner = self._err.status("")

    def say(self, text: str = "", style: str = "") -> None:
        """For a person; left out under --json."""
        if not self.as_json:
            self._print(Text(_printable(text), style))

    def insist(self, text: str, style: str = "") -> None:
        """As `say`, but under --json it goes to standard error."""
        (self.warn if self.as_json else self.say)(text, style)

    def warning(self, text: str) -> None:
        self.warn(f"Warning: {text}")

    def warn(self, text: str, style: str = "yellow") -> None:
        self._err.print(Text(_printable(text), style))

    def document(self, text: str) -> None:
        """A file's content, in UTF-8 whatever the locale. It has no control codes of its own."""
        if not self.as_json:
            if isinstance(self._stream, io.TextIOWrapper):
                self._stream.reconfigure(encoding="utf-8")
            self._spinner.stop()
            print(text, end="", file=self._stream, flush=True)

    def json(self, value: object) -> None:
        if self.as_json:
            self._spinner.stop()
            print(json.dumps(value, indent=None if self.has_lines else 2), file=self._stream, flush=True)

    def json_line(self, value: object) -> None:
        """For a command that tells of its work as it goes, and not in one result at its end."""
        self.has_lines = True
        self.json(value)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], states: bool = False) -> None:
        """Aligned columns that are never cut short. With `states`, a status word has its colour."""
        body = list(rows)
        is_number = [any(_is_number(row[at]) for row in body) for at in range(len(header))]
        cells = [[_cell(value, thousands=states) for value in row] for row in [header, *body]]
        widths = [max(cell_len(row[at]) for row in cells) for at in range(len(header))]
        for number, row in enumerate(cells if not self.as_json else ()):
            line = Text(style="" if number else "bold")
            for cell, width, right in zip(row, widths, is_number, strict=True):
                gap = " " * (width - cell_len(cell))
                line.append(f"{gap}{cell}  " if right else f"{cell}{gap}  ", _COLOURS.get(cell) if states else None)
            line.rstrip()
            self._print(line)

    def progress(self, subject: str, activity: str) -> None:
        """Shows a spinner, until there is something to print."""
        if self._err.is_terminal:
            self._spinner.update(Text(_printable(f"{subject}: {activity}")))
            self._spinner.start()

    def close(self) -> None:
        self._spinner.stop()

    def _print(self, text: Text) -> None:
        self._spinner.stop()
        self._out.print(text)


def _is_number(value: object) -> bool:
    return (isinstance(value, int | float) and not isinstance(value, bool)) or hasattr(value, "as_tuple")


def _cell(value: object, thousands: bool) -> str:
    text = (
        f"{value:,}"
        if thousands and isinstance(value, int)
        else format(value, "f")
        if hasattr(value, "as_tuple")
        else str(value)
    )
    return _printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda code: f"\\x{ord(code[0]):02x}", text)
