"""A .sql file, or a notebook in SQL, as its statements."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dq_assets.declare.jupyter import read_notebook
from dq_assets.declare.sql.token_reader import Word, Words, scan
from dq_assets.errors import Location, ProjectError

_NEW_CELL = re.compile(r"^-- (COMMAND -{3,}|CELL \*{3,})", re.MULTILINE)
_CODE_CELL = re.compile(r"^-- MAGIC +(%%?(?:python|pyspark|sql|scala|run|r|sh)\b)", re.MULTILINE)
_FLOWS = ("APPLY CHANGES", "AUTO CDC", "CREATE FLOW")
_KINDS = ("STREAMING TABLE", "MATERIALIZED VIEW", "LIVE TABLE", "LAKE VIEW", "LIVE VIEW", "STREAMING VIEW")
_VIEWS = ("TEMPORARY VIEW", "TEMP VIEW")


def read_script(file: Path, root: Path, warnings: list[str], with_functions: Callable[[str], str]) -> list[Words]:
    """A notebook or a file in a subfolder that declares nothing has none: it is there for people or Python to read."""
    path = file.relative_to(root).as_posix()
    content = file.read_bytes()
    is_notebook = file.suffix.lower() == ".ipynb"
    if is_notebook:
        notebook = read_notebook(content, path)
        content = notebook.source.encode(errors="surrogatepass") if notebook.language == "sql" else b""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = with_functions(content.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n"))
    words, is_whole = scan(text)
    statements = [Words(path, text, own, own[-1]) for own in _split(text, words) if own]

    def locate(offset: int) -> Location:
        return Location(path, text.count("\n", 0, offset) + 1)

    may_be_other = is_notebook or file.parent != root / "pipelines"
    views = (*_VIEWS, "CREATE VIEW", "REPLACE VIEW") if "transformations" in path.split("/") else _VIEWS
    if may_be_other and not any(any(one.find(*_FLOWS, *_KINDS, *views)) for one in statements):
        if _CODE_CELL.search(text) or any(one.sees("CREATE", "ALTER") for one in statements):
            warnings.append(f"{locate(0)}: this file has no statement of a pipeline, and is passed over.")
        return []
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        raise ProjectError(
            "This is not UTF-8 text.", locate(text.find("\ufffd")), fix="Save the file as UTF-8."
        ) from error
    if not is_whole:
        after = words[-1].end if words else 0
        gap = re.compile(r"(?:\s|--.*|/\*(?s:.*?)\*/)*").match(text, after)
        problem = "A quote, backtick or comment that opens here, or earlier, is never closed. Close it."
        raise ProjectError(problem, locate(gap.end() if gap else after))
    for start, end in zip(
        [0, *(word.end for word in words)], [*(word.start for word in words), len(text)], strict=True
    ):
        for cell in _CODE_CELL.finditer(text, start, end):
            warnings.append(f"{locate(cell.start())}: this {cell[1]} cell is a comment here, and is not run.")
    return statements


def _split(text: str, words: list[Word]) -> Iterator[list[Word]]:
    """Between two words there are only spaces and comments, so a cell's mark found there is in no string."""
    statement: list[Word] = []
    for word in words:
        if word.key == ";" or (statement and _NEW_CELL.search(text, statement[-1].end, word.start)):
            yield statement
            statement = []
        if word.key != ";":
            statement.append(word)
        if len(statement) <= 3 and "".join(own.key for own in statement) in ("%SQL", "%%SQL"):
            statement = []
    yield statement
