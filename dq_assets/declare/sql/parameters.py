"""Parameters and `IDENTIFIER(...)`, filled in from `SET name = value` and from `configuration:` in dq.yaml."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit
from dq_assets.errors import Location, ProjectError
from dq_assets.sql.parse.parser import DqSpark

_USE = re.compile(r"\$\{([\w.-]+)\}")
_OF_TASK = re.compile(r"\{\{ *([\w.-]+) *\}\}")
_NAME = re.compile(r"(?:\w+|`[^`\n]+`)(?:\.(?:\w+|`[^`\n]+`))*")
_OF_SESSION = {
    **dict.fromkeys(["CURRENT_USER", "SESSION_USER", "USER"], "current_user"),
    **dict.fromkeys(["CURRENT_SCHEMA", "CURRENT_DATABASE"], "current_schema"),
    "CURRENT_CATALOG": "current_catalog",
}
_BEFORE_A_VALUE = (
    *("SELECT", "DISTINCT", "WHERE", "HAVING", "QUALIFY", "ON", "AND", "OR", "NOT", "BETWEEN", "LIKE", "ILIKE"),
    *("RLIKE", "CASE", "WHEN", "THEN", "ELSE", "FROM"),
)


@dataclass
class Parameters:
    """Of one file."""

    configuration: Mapping[str, str]
    _values: dict[str, Words] = field(default_factory=dict)
    _unused: dict[str, Location] = field(default_factory=dict)

    def set(self, words: Words) -> None:
        location = words.location
        name = "".join(word.text for word in words.until("=").words)
        if name.lower().startswith("timezone") or name.lower() == "spark.sql.session.timezone":
            raise ProjectError("SET cannot choose the time zone.", location, fix="Give it as timezone in dq.yaml.")
        if name and not words:
            # It only shows the value.
            return
        words.need("=")
        if "\n" in words.sql("a value").sql:
            raise words.error(f"The value of {name} has several lines. Keep it to one, and end it with a semicolon.")
        self._values[name], self._unused[name] = words, location

    def filled(self, words: Words) -> Words:
        for find in (self._texts, self._of_task, self._markers, self._session, _identifiers):
            words = words and words.edited(list(find(words)))
        return words

    def warnings(self) -> list[str]:
        return [
            f"{location}: SET {name} has no effect here, since the file has no ${{{name}}} after it."
            for name, location in self._unused.items()
        ]

    def _texts(self, words: Words) -> Iterator[Edit]:
        for use in _USE.finditer(words.text, words.words[0].start, words.words[-1].end):
            if holder := next((word for word in words.words if word.start <= use.start() < word.end), None):
                line = holder.line + words.text.count("\n", holder.start, use.start())
                yield *use.span(), self._value(use[1], use[0], Location(words.path, line), is_quoted=not holder.key)

    def _of_task(self, words: Words) -> Iterator[Edit]:
        """`{{name}}`, as a job's SQL task has it, stands for a string, or in backticks for a name."""
        for use in _OF_TASK.finditer(words.text, words.words[0].start, words.words[-1].end):
            holder = next((word for word in words.words if word.start <= use.start() < word.end), None)
            if holder and not holder.is_string:
                text = self._value(use[1], use[0], Location(words.path, holder.line), is_quoted=True)
                yield *use.span(), exp.Literal.string(text).sql(DqSpark) if holder.key else text.replace("`", "``")

    def _markers(self, words: Words) -> Iterator[Edit]:
        """A marker stands for a string. After a column or a bracket, the colon starts a path into JSON."""
        for before, colon, name in zip(words.words, words.words[1:], words.words[2:], strict=False):
            follows_a_value = before.is_name or before.is_string or before.key in (")", "]")
            is_apart = before.key in _BEFORE_A_VALUE and before.end < colon.start
            if colon.key == ":" and name.is_name and name.start == colon.end and (is_apart or not follows_a_value):
                text = self._value(name.text, f":{name.text}", Location(words.path, colon.line), is_quoted=True)
                yield colon.start, name.end, exp.Literal.string(text).sql(DqSpark)

    def _session(self, words: Words) -> Iterator[Edit]:
        """What a workspace knows of itself is a setting here, so that it is the same whoever starts the update."""
        for place in words.find(*(f"{name} ( )" for name in _OF_SESSION)):
            call, last = place.words[place.at], place.words[place.at + 2]
            text = self._value(_OF_SESSION[call.key], f"{call.text}()", place.location, is_quoted=True)
            yield call.start, last.end, exp.Literal.string(text).sql(DqSpark)

    def _value(self, name: str, written: str, location: Location, is_quoted: bool) -> str:
        if (value := self._values.get(name)) is not None:
            self._unused.pop(name, None)
            text = value.sql("a value").sql
            return text[1:-1] if is_quoted and value.sees_string() and value.at == len(value.words) - 1 else text
        if name not in self.configuration:
            raise ProjectError(
                f"{written} has no value.",
                location,
                fix=f"Give it one in dq.yaml, as configuration: {{{name}: ...}}, or earlier in this file: "
                f"SET {name} = ...;",
            )
        return self.configuration[name]


def _identifiers(words: Words) -> Iterator[Edit]:
    for place in words.find("IDENTIFIER ("):
        first, location = place.next(""), place.location
        inner = place.brackets()
        if not inner.sees_string():
            continue
        name = inner.string("a name")
        inner.finish("|| or a closing bracket")
        if not _NAME.fullmatch(name):
            problem = f'IDENTIFIER is given "{name}", which is no name.'
            raise ProjectError(problem, location, fix="Put backticks around a part that has other characters.")
        yield first.start, inner.last.end, name
