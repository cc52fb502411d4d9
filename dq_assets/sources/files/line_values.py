"""What a column's value may be on lines that could not be read."""

import re
from collections.abc import Iterable, Mapping
from typing import Any


def possible_values(texts: Iterable[str], column: str, facts: Mapping[str, Any]) -> list[str]:
    """The column is in lower case, and the facts are those of the lines' load."""
    lines, header = [line for text in texts for line in text.splitlines()], [*map(str.lower, facts.get("columns", ()))]
    if (delimiter := facts.get("delimiter")) and column in header:
        # A field too many or too few may be on either side of it.
        at = header.index(column)
        places = {0} if not at else {at, at - len(header)}
        cells = (line.split(delimiter) for line in lines)
        found = [row[place] for row in cells for place in places if -len(row) <= place < len(row)]
    elif facts.get("format") in ("json", "jsonl"):
        pair = re.compile(rf'(?i)"{re.escape(column)}"\s*:\s*("[^"]*|[^\s,}}]+)')
        found = [value for line in lines for value in pair.findall(line)]
    else:
        found = [word for line in lines for word in re.split(r"[\s<>=]+", line)]
    return [value for one in found if (value := one.strip(" \"'"))]
