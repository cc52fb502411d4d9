"""What a pipeline's SQL needs from dq.yaml, and each of its statements that does not load."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dq_assets.declare.loader import load_project
from dq_assets.declare.sql.grammar import read_statements
from dq_assets.declare.sql.parameters import Parameters
from dq_assets.declare.sql.path_reads import with_read_files
from dq_assets.declare.sql.scripts import read_script
from dq_assets.declare.sql.statements import Dataset, Flow
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql.wording import reword_for_sql
from dq_assets.declare.sql_edits import edited
from dq_assets.errors import Location, ProjectError
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.needs import Needs, in_schema
from dq_assets.spec.project import Project

_READERS = ("READ_FILES (", "CLOUD_FILES (")
_DECLARING = ("TABLE", "VIEW", "TABLE IF NOT EXISTS", "VIEW IF NOT EXISTS")
_STAND_IN = re.compile(r"dq0(\d+)0qd")
_FILLER = re.compile(r", \w+\.dq_\d+\b|\b\w+\.dq_\d+, ")
"""A view of the scratch project alone, in a list of tables."""
_AS_SQL = ".as.sql"


@dataclass
class Script:
    path: str
    """In the project."""
    statements: list[Words]
    schema: str
    configuration: Mapping[str, str]

    def gather(self, needs: Needs) -> None:
        """From the words alone, so that a statement that does not load counts too."""
        values = _WithStandIns(self.configuration)
        parameters, schema = Parameters(values), self.schema
        for statement in self.statements:
            with suppress(ProjectError):
                words = with_read_files(parameters.filled(_afresh(statement)))
                if words.take("SET"):
                    parameters.set(words)
                    continue
                _note_parameters(words, values.lacking, needs)
                if words.sees("USE") and not words.sees("USE CATALOG"):
                    schema = words.words[-1].text.lower()
                for call in words.find(*_READERS):
                    needs.paths += [call.string("a path")] if call.take(*_READERS) and call.sees_string() else []
                for place in words.find("FROM", "JOIN", "STREAM", "STREAM ("):
                    place.take("STREAM (", "?")
                    if place.sees("? . ? . ?"):
                        needs.reads.append(place.dotted("a name").lower())
                if words.take("CREATE") and (kind := next(words.find(*_DECLARING), None)) and kind.at < 8:
                    kind.take(*reversed(_DECLARING))
                    needs.declared.append(in_schema(kind.dotted("a name"), schema))


def script_of(file: Path, path: Path, scratch: Path, udfs: Sequence[str], report: Report) -> list[Words]:
    """`file` has the SQL that goes to `path` in the project. A function that takes anything stands in for each UDF."""
    calls, warnings = re.compile(rf"(?i)\b(?:{'|'.join(udfs)})(?= *\()"), list[str]()
    (copy := scratch / path).parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(file.read_bytes())
    try:
        statements = read_script(copy, scratch, warnings, lambda sql: calls.sub("array", sql) if udfs else sql)
    except ProjectError as error:
        report.add(error.location or Location(path.as_posix(), 1), error.message, error.fix)
        return []
    finally:
        copy.unlink()
    if warnings and not statements:
        fix = "Declare a streaming table, a materialized view or a temporary view in it, or move it to pipelines/."
        report.add(Location(path.as_posix(), 1), "This file has no statement of a pipeline, and is passed over.", fix)
    else:
        report.notes += warnings
    return statements


@dataclass
class Trial:
    """Loads the SQL alone in a scratch project, and takes out each statement that fails, until the rest loads."""

    scripts: Sequence[Script]
    needs: Needs
    report: Report
    _live: dict[tuple[str, int], list[object]] = field(default_factory=dict)
    """By its file and its position there, what each statement that has not failed declares."""
    _fed: set[str] = field(default_factory=set)
    """The tables whose flows may be among what has been taken out, or in Python."""

    def run(self, scratch: Path, fed_by_python: bool) -> Project | None:
        """The folder has the dq.yaml."""
        for script in self.scripts:
            self._read(script)
        while True:
            self._write(scratch, fed_by_python)
            try:
                project = load_project(scratch)
            except ProjectError as error:
                location = Location("dq.yaml", 0)
                if error.location and error.location.path.endswith(_AS_SQL):
                    location = Location(error.location.path.removesuffix(_AS_SQL), error.location.line)
                self.report.add(location, error.message.replace(_AS_SQL, ""), error.fix and _FILLER.sub("", error.fix))
                if not self._take_out(location):
                    return None
            else:
                for warning in project.warnings:
                    if "no table reads the view" not in warning:
                        self.report.note(warning.replace(_AS_SQL, ""))
                return project

    def _read(self, script: Script) -> None:
        context: list[Words] = []
        for at, statement in enumerate(script.statements):
            try:
                given = map(_afresh, [*context, statement])
                self._live[script.path, at] = list(read_statements(given, script.configuration, [], script.schema))
            except ProjectError as error:
                reword_for_sql(error)
                self.report.add(error.location or statement.location, error.message, error.fix)
                self._fed.update(word.text.lower() for word in statement.words)
            else:
                context += [statement] if statement.sees("SET", "USE") else []

    def _take_out(self, location: Location) -> bool:
        for script in (one for one in self.scripts if one.path == location.path):
            for at, statement in reversed(list(enumerate(script.statements))):
                if (script.path, at) in self._live and statement.words[0].line <= location.line:
                    self._fed.update(
                        _own(one.target) for one in self._live.pop((script.path, at)) if isinstance(one, Flow)
                    )
                    return True
        return False

    def _write(self, scratch: Path, fed_by_python: bool) -> None:
        """A flow whose table is out gets a stand-in, and a table whose flows are out goes too."""
        live = [one for declared in self._live.values() for one in declared]
        targets = {_own(one.target) for one in live if isinstance(one, Flow)}
        tables = {_own(one.name) for one in live if isinstance(one, Dataset)}
        for number, script in enumerate(self.scripts):
            edits = []
            for at, statement in enumerate(script.statements):
                start, end = statement.words[0].start, statement.words[-1].end
                match self._live.get((script.path, at)):
                    case None:
                        edits.append((start, end, ""))
                    case [Dataset(name=name, query=None)] if _own(name) not in targets:
                        edits += [(start, end, "")] if fed_by_python or _own(name) in self._fed else []
                    case [Flow(target=target, scope=scope)] if _own(target) not in tables:
                        if self.needs.is_declared(in_schema(target, scope.schema or script.schema)):
                            tables.add(_own(target))
                            edits.append((start, start, f"CREATE STREAMING TABLE `{target.replace('.', '`.`')}`; "))
            # With no declaration left, a file would be passed over.
            text = edited(script.statements[0].text, edits) + f"\n;CREATE TEMPORARY VIEW dq_{number} AS SELECT 1"
            (scratch / f"{script.path}{_AS_SQL}").write_text(text, encoding="utf-8")


class _WithStandIns(Mapping[str, str]):
    """Has a value for any name. That of one which is lacking is a word by which its uses can be found."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given, self.lacking = given, list[str]()

    def __getitem__(self, name: str) -> str:
        if name not in (*self._given, *self.lacking):
            self.lacking.append(name)
        return self._given[name] if name in self._given else f"dq0{self.lacking.index(name)}0qd"

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)


def _note_parameters(words: Words, lacking: Sequence[str], needs: Needs) -> None:
    for at, word in enumerate(words.words):
        before = [one.key for one in words.words[max(at - 2, 0) : at]]
        is_path = " ".join(before) in _READERS
        is_name = not word.is_string and ("." in (*before[-1:], words.key(at + 1 - words.at)) or "USE" in before)
        is_name = is_name or before[-1:] == ["COMMENT"]
        for use in _STAND_IN.finditer(word.text):
            location, name = Location(words.path, word.line), lacking[int(use[1])]
            needs.lacks(
                name, location, "folder" if is_path and not use.start() else "name" if is_path or is_name else "other"
            )


def _afresh(statement: Words) -> Words:
    return Words(statement.path, statement.text, statement.words, statement.last)


def _own(name: str) -> str:
    return name.lower().rpartition(".")[2]
