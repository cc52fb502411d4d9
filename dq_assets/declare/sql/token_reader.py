"""A statement's tokens, read from left to right, with the text and the line of each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import TokenType
from sqlglot.errors import TokenError

from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.sql.parse.limits import OverLimit, verify_text
from dq_assets.sql.parse.parser import DqSpark

_STRINGS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.NATIONAL_STRING)


@dataclass(frozen=True)
class Word:
    text: str
    """Without quotes or escapes."""
    key: str
    """In upper case. It is empty for what is in quotes, which is never a keyword."""
    is_string: bool
    start: int
    end: int
    line: int

    @property
    def is_name(self) -> bool:
        return not self.is_string and (not self.key or self.key.replace("_", "a").isalnum())


def scan(text: str, line: int = 1) -> tuple[list[Word], bool]:
    """The words, and whether they are all: an open quote or comment ends them early."""
    tokenizer, is_whole = DqSpark().tokenizer(), True
    try:
        tokenizer.tokenize(text)
    except TokenError:
        is_whole = False
    words: list[Word] = []
    counted = 0
    for token in tokenizer.tokens:
        is_string = token.token_type in _STRINGS
        if is_string or token.token_type in (TokenType.IDENTIFIER, TokenType.HINT):
            parts = [(token.text, "", token.start, token.end + 1)]
        else:
            # sqlglot makes one token of PRIMARY KEY and its like.
            found = re.compile(r"\S+").finditer(text, token.start, token.end + 1)
            parts = [(part[0], part[0].upper(), *part.span()) for part in found]
        for own, key, start, end in parts:
            if not words or start > counted:
                line, counted = line + text.count("\n", counted, start), start
                words.append(Word(own, key, is_string, start, end, line))
    return words, is_whole


@dataclass
class Words:
    path: str
    text: str
    """What the words' offsets refer to."""
    words: list[Word]
    last: Word
    """Where to point when something is missing at the end."""
    at: int = 0

    @classmethod
    def of(cls, sql: str, location: Location) -> "Words":
        try:
            verify_text(sql)
        except OverLimit as error:
            raise ProjectError(f"With its parameters filled in, this statement {error}", location) from None
        words, is_whole = scan(sql, location.line)
        if not is_whole:
            raise ProjectError("A quote, backtick or comment is never closed.", location, fix="Close it.")
        return cls(location.path, sql, words, words[-1] if words else Word("", "", False, 0, 0, location.line))

    def __bool__(self) -> bool:
        return self.at < len(self.words)

    @property
    def location(self) -> Location:
        return Location(self.path, (self.words[self.at] if self else self.last).line)

    def key(self, ahead: int = 0) -> str:
        return self.words[self.at + ahead].key if self.at + ahead < len(self.words) else ""

    def sees(self, *phrases: str) -> str | None:
        """The first of the phrases that comes next. In one, `?` stands for any word."""
        for phrase in phrases:
            if all(key in ("?", self.key(ahead)) for ahead, key in enumerate(phrase.split())):
                return phrase
        return None

    def take(self, *phrases: str) -> str | None:
        if phrase := self.sees(*phrases):
            self.at += len(phrase.split())
        return phrase

    def need(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected(" or ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]])))

    def next(self, wanted: str) -> Word:
        if not self:
            raise self.unexpected(wanted)
        self.at += 1
        return self.words[self.at - 1]

    def name(self, wanted: str) -> str:
        if not (self and self.words[self.at].is_name):
            raise self.unexpected(wanted)
        return self.next(wanted).text

    def dotted(self, wanted: str) -> str:
        parts = [self.name(wanted)]
        while self.take("."):
            parts.append(self.name(wanted))
        return ".".join(parts)

    def names(self) -> tuple[str, ...]:
        """Of columns, with commas between them, in brackets or not."""
        inner = self.brackets() if self.sees("(") else self
        names = [inner.name("a column's name")]
        while inner.take(",", "TIMESERIES ,"):
            names.append(inner.name("a column's name"))
        inner.take("TIMESERIES")
        if inner is not self:
            inner.finish("a comma or a closing bracket, as only columns' names go here")
        return tuple(names)

    def sees_string(self) -> bool:
        return bool(self) and self.words[self.at].is_string

    def string(self, wanted: str) -> str:
        """Strings in a row are one, as in Spark, and so are those that || joins."""
        if not self.sees_string():
            raise self.unexpected(f"{wanted}, in quotes")
        text = ""
        while self.sees_string():
            text += self.next(wanted).text
            if self.take("||"):
                return text + self.string(wanted)
        return text

    def value(self, wanted: str) -> str:
        """A string, a number, true or false, as text."""
        if self.sees_string():
            return self.string(wanted)
        if not (self.sees("TRUE", "FALSE") or self.key()[:1].isdigit()):
            raise self.unexpected(f"{wanted}: text in quotes, a number, true or false")
        return self.next(wanted).text.lower()

    def brackets(self) -> "Words":
        """What is in the brackets that come next."""
        opening = self.location
        self.need("(")
        inner = self.until(")")
        if not self:
            raise ProjectError("A bracket that opens here is never closed.", opening, fix="Close it.")
        return replace(inner, last=self.next(")"))

    def until(self, *phrases: str) -> "Words":
        """The words before the first of the phrases that is outside brackets, or else all the rest."""
        start, depth = self.at, 0
        while self and not (depth <= 0 and self.sees(*phrases)):
            depth += {"(": 1, ")": -1}.get(self.next("").key, 0)
        return replace(self, words=self.words[start : self.at], at=0, last=self.words[self.at] if self else self.last)

    def find(self, *phrases: str) -> Iterator["Words"]:
        """A reader at each place where one of the phrases starts, in brackets too."""
        firsts = {phrase.split()[0] for phrase in phrases}
        places = (replace(self, at=at) for at, word in enumerate(self.words) if word.key in firsts)
        return (place for place in places if place.sees(*phrases))

    def sql(self, wanted: str) -> Query:
        """The rest, as it was written."""
        if not self:
            raise self.unexpected(wanted)
        return Query(self.text[self.words[self.at].start : self.words[-1].end], self.location)

    def edited(self, edits: Sequence[Edit]) -> "Words":
        """A whole statement with these changes to `text`."""
        if not edits:
            return self
        whole, offset = self.sql("a statement"), self.words[0].start
        moved = [(start - offset, end - offset, new) for start, end, new in edits]
        return Words.of(edited(whole.sql, moved), whole.location)

    def finish(self, wanted: str) -> None:
        if self:
            raise self.unexpected(wanted)

    def refuse(self, reasons: Mapping[str, str], before: str = "") -> None:
        """Raises if one of the phrases comes next, with what to do instead."""
        if phrase := self.sees(*reasons):
            raise self.error(
                f"{before}{phrase.partition(' ?')[0].replace('( ', '')} is not supported. {reasons[phrase]}"
            )

    def unexpected(self, wanted: str) -> ProjectError:
        word = self.words[self.at] if self else self.last
        is_missing = not self and word in self.words[-1:]
        found = "nothing more" if is_missing else f'"{self.text[word.start : word.end][:40]}"'
        return self.error(f"Expected {wanted}, but found {found}. Correct the SQL there.")

    def error(self, message: str) -> ProjectError:
        return ProjectError(message, self.location)
