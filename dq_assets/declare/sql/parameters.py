"""`SET name = value`, and `${name}` in the statements after it."""

import re
from dataclasses import dataclass, field

from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.errors import Location, ProjectError

_USE = re.compile(r"\$\{([\w.-]+)\}")


@dataclass
class Parameters:
    """Of one file."""

    _values: dict[str, Words] = field(default_factory=dict)
    _unused: dict[str, Location] = field(default_factory=dict)

    def set(self, words: Words) -> None:
        location = words.location
        name = "".join(word.text for word in words.until("=").words)
        if name.lower().startswith("timezone") or name.lower() == "spark.sql.session.timezone":
            raise ProjectError("SET cannot choose the time zone.", location, fix="Give it as timezone in dq.yaml.")
        words.need("=")
        if "\n" in words.sql("a value").sql:
            raise words.error(f"The value of {name} has several lines. Keep it to one, and end it with a semicolon.")
        self._values[name], self._unused[name] = words, location

    def filled(self, words: Words) -> Words:
        edits: list[Edit] = []
        whole = words.sql("a statement")
        offset = words.words[0].start
        for use in _USE.finditer(whole.sql):
            holder = next((word for word in words.words if word.start <= offset + use.start() < word.end), None)
            if holder is None:
                continue
            if (value := self._values.get(use[1])) is None:
                raise ProjectError(
                    f"{use[0]} has no value.",
                    Location(words.path, whole.location.line + whole.sql.count("\n", 0, use.start())),
                    fix=f"Give it one earlier in this file: SET {use[1]} = ...;",
                )
            self._unused.pop(use[1], None)
            text = value.sql("a value").sql
            if not holder.key and value.sees_string() and value.at == len(value.words) - 1:
                text = text[1:-1]
            edits.append((*use.span(), text))
        return Words.of(edited(whole.sql, edits), whole.location) if edits else words

    def warnings(self) -> list[str]:
        return [
            f"{location}: SET {name} has no effect here, since the file has no ${{{name}}} after it."
            for name, location in self._unused.items()
        ]
