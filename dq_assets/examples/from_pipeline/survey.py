"""Reading the pipelines' code for what it needs, and for what it has that does not load."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_assets.declare.lakeflow.notebooks import skipped_cells
from dq_assets.declare.lakeflow.unsupported import findings
from dq_assets.declare.names import apart_name
from dq_assets.errors import Location
from dq_assets.examples.from_pipeline import proposals
from dq_assets.examples.from_pipeline.code_files import python_of
from dq_assets.examples.from_pipeline.configuration import Part, as_yaml, settings_of
from dq_assets.examples.from_pipeline.copies import Copies
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.needs import UNKNOWN, Needs
from dq_assets.examples.from_pipeline.python_needs import PythonNeeds
from dq_assets.examples.from_pipeline.sql_files import Script, Trial, script_of
from dq_assets.spec.files import Files

_REGISTERED = re.compile(r"""udf\.register\(\s*(?:name *= *)?["'](\w+)""")
_OF_SPARK = re.compile(r"(?i)checkpoint|schema.?(?:loc|path)")
"""In the name of a setting that says where Spark keeps its own files."""


@dataclass
class Survey:
    parts: Sequence[Part]
    copies: Copies
    scratch: Path
    report: Report
    _needs: Needs = field(default_factory=Needs)
    _scripts: list[Script] = field(default_factory=list)
    _has_python_flows: bool = False

    def run(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Gives each part its configuration, and returns the lines for `paths:`."""
        for part in self.parts:
            self._read(part)
        paths = proposals.for_paths(self._needs.paths, self.copies.workspace)
        catalogs = {part.pipeline.catalog for part in self.parts} - {""}
        tables = [name for name in dict.fromkeys(self._needs.reads) if self._needs.is_outside(name, catalogs)]
        exact = [name for name in tables if name.count(".") == 2 and UNKNOWN not in name]
        read = self._tried(settings, paths, exact) if self._scripts else []
        tables += [name for name in read if not self._needs.is_declared(name) and name not in map(apart_name, exact)]
        return proposals.with_tables(paths, tables, self._needs)

    def _read(self, part: Part) -> None:
        report, files = self.report, {path: self.copies.files[path] for path in part.code}
        (self.scratch / part.folder).mkdir(parents=True, exist_ok=True)
        for key, value in part.pipeline.configuration.items():
            part.carry(key, value, report)
        python = {path.as_posix(): source for path, file in files.items() if (source := python_of(file)) is not None}
        udfs = [name for source in python.values() for name in _REGISTERED.findall(source)]
        scripts = [
            Script(path.as_posix(), statements, part.schema, part.values)
            for path, file in files.items()
            if path.as_posix() not in python and (statements := script_of(file, path, self.scratch, udfs, report))
        ]

        def gather(needs: Needs, report: Report) -> None:
            for path, source in python.items():
                PythonNeeds(path, part.schema, part.values, needs, report).gather(source)
            for script in scripts:
                script.gather(needs)

        # Paths and names are taken once the parameters in them have values.
        gather(first := Needs(), Report())
        for key, (location, roles) in first.parameters.items():
            part.invent(key, location, roles, report)
        gather(self._needs, report)
        self._needs.paths += [value for key, value in part.values.items() if not _OF_SPARK.search(key)]
        self._scripts += scripts
        self._has_python_flows |= any(re.search(r"_flow\b|apply_changes", source) for source in python.values())
        for path, source in python.items():
            for line, problem, fix in findings(source):
                report.add(Location(path, line), problem, fix)
            for line, problem in skipped_cells(source):
                report.note(f"{path}:{line}: {problem}")

    def _tried(self, settings: Mapping[str, Any], paths: Mapping[str, str], tables: Sequence[str]) -> list[str]:
        """The tables that the SQL reads and does not declare. Any of its words may be the schema of one."""
        words = [word.text for script in self._scripts for one in script.statements for word in one.words]
        words += [text for part in self.parts for text in (part.schema, *part.values.values())]
        schemas = {name for text in (*words, *self._needs.reads) for name in re.findall(r"\w+", text.lower())}
        values = [{key: value.replace("${", "$${") for key, value in part.values.items()} for part in self.parts]
        anywhere = dict.fromkeys([*sorted(schemas), *tables], "anywhere")
        tried = {**settings, **settings_of(self.parts, values), "paths": {**anywhere, **paths}}
        (self.scratch / "dq.yaml").write_text(as_yaml(tried), encoding="utf-8")
        project = Trial(self._scripts, self._needs, self.report).run(self.scratch, self._has_python_flows)
        stored = project.stored if project else ()
        return [table.name for table in stored if isinstance(table.body, Files) and table.body.is_table]
