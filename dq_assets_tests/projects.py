"""A real project in a temporary folder, driven through the core or through the `dq` command."""

import contextlib
import io
import json
import re
import secrets
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from dq_assets.alerts.delivery import deliver
from dq_assets.alerts.outbox import Outbox
from dq_assets.alerts.review import review
from dq_assets.audit.reconcile import reconcile
from dq_assets.cli.app import invoke
from dq_assets.declare.loader import load_project
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.quarantine.close import discard
from dq_assets.quarantine.repair import repair
from dq_assets.quarantine.replay import replay_table
from dq_assets.spec.places import place_at
from dq_assets.status.waiting import waiting_deliveries
from dq_assets_tests.folders import copy_tree, write_file

REPOSITORY = Path(__file__).parent.parent
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
PRELUDE = 'import dq_assets as dq\ndq.ingest("bronze.t", "landing")\n'


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def tables(self):
        return {table["table"]: table for table in self.json["tables"]}


def dq(*arguments):
    """The command in this process, which spares importing Dagster again."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            invoke([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("dq did not exit")


class Shop:
    defaults = ()
    """Functions that give settings for each new shop. A plugin adds to them."""

    def __init__(self, root, **settings):
        """The `settings` end every dq.yaml that does not have them itself. A folder keeps a lake that it has on S3."""
        before = (root / "dq.yaml").read_text() if (root / "dq.yaml").exists() else ""
        given = [*(default() for default in self.defaults), dict(re.findall(r"(?m)^(storage): (s3://.*)", before))]
        self.root, self.settings = root, {key: value for one in (*given, settings) for key, value in one.items()}
        self._files = 0
        self.write("dq.yaml", "name: shop\n")

    @property
    def lake(self):
        return place_at(self.root, self.settings["storage"]) if "storage" in self.settings else self.root / "lake"

    def copy(self, folder):
        """With a lake of its own, and none of the settings that were written into dq.yaml since."""
        copy_tree(self.root, folder)
        if isinstance(self.lake, Path):
            return Shop(folder, **self.settings)
        twin = Shop(folder, **self.settings | {"storage": f"s3://{self.lake.bucket}/{secrets.token_hex(6)}/lake"})
        copy_tree(self.lake, twin.lake)
        return twin

    def write(self, path, content):
        if path == "dq.yaml" and isinstance(content, str):
            content += "".join(f"\n{key}: {value}" for key, value in self.settings.items() if f"{key}:" not in content)
        return write_file(self.root / path, content)

    def declare(self, code, prelude=PRELUDE):
        """After the default prelude, the code starts on line 3."""
        self.write("pipelines/p.py", prelude + textwrap.dedent(code).lstrip("\n"))

    def configure(self, settings="", ops='{webhook: "${OPS_URL}"}'):
        """The settings start on line 4 of dq.yaml."""
        self.write("dq.yaml", f"name: shop\ndestinations:\n  ops: {ops}\n" + textwrap.dedent(settings).lstrip("\n"))

    def alert(self, keys):
        """Declares one alert to "ops", named "watch"."""
        self.configure(f"alerts:\n  watch: {{notify: ops, {keys}}}")

    def look(self):
        """Looks at the alerts' conditions, and delivers what is due."""
        run = self.start()
        assert review(run) == []
        for destination in run.project.destinations.values():
            deliver(Outbox(run.project), destination, [])

    def ingest(self, **options):
        """Declares bronze.t alone."""
        self.declare("", _prelude(**options))

    def silver(self, *rules, query="SELECT * FROM bronze.t", more="", ingest=None, **options):
        """Declares silver.t with these decorators, such as `expect("a", "a > 0")`. `ingest` has bronze's options."""
        arguments = "".join(f", {name}={value!r}" for name, value in options.items())
        decorators = "".join(f"@dq.{rule}\n" for rule in rules)
        table = f"@dq.table(name='silver.t'{arguments})\n{decorators}def t(): return {query!r}\n"
        self.declare(table + textwrap.dedent(more), _prelude(**ingest or {}))

    def land(self, lines, folder="landing"):
        """A CSV file whose lines are separated by " / "."""
        self._files += 1
        return self.write(f"{folder}/{self._files:03}.csv", lines.replace(" / ", "\n") + "\n")

    def land_parquet(self, **columns):
        self._files += 1
        pq.write_table(pa.table(columns), self.write(f"landing/{self._files:03}.parquet", b""))

    def start(self):
        return Run.start(load_project(self.root))

    def run(self, *names, **request):
        """Each table's outcome."""
        run = self.start()
        tables = [table for table in run.project.stored if not names or table.name in names]
        return {table.name: update_table(run, table, Request(**request)) for table in tables}

    def update(self, *names, **request):
        """As `run`, where no table may fail."""
        outcomes = self.run(*names, **request)
        errors = [str(outcome.error) for outcome in outcomes.values() if outcome.status == "failed"]
        assert errors == [], errors
        return outcomes

    def on(self, name="silver.t"):
        """A new run and a table, as the core's functions take them."""
        run = self.start()
        return run, run.project.find(name)

    def replay(self, name="silver.t", **request):
        outcome = replay_table(*self.on(name), Request(**request))
        assert outcome.error is None, outcome.error
        return outcome

    def repair(self, where, *assignments, table="silver.t"):
        return repair(*self.on(table), where, assignments, "mended")

    def discard(self, where, table="silver.t"):
        return discard(*self.on(table), where, "given up")

    def differences(self):
        """What an audit finds."""
        run = self.start()
        accounts = [reconcile(run, table) for table in run.project.stored]
        return [(account.table, one.batch, one.message) for account in accounts for one in account.differences]

    def audit_log(self, columns):
        entries = sorted(self.rows("system.audit_log"), key=lambda entry: (entry["timestamp"], entry["row_id"] or 0))
        for entry in entries:
            entry.update({name: json.loads(entry[name] or "null") for name in ("before", "after", "details")})
        return [tuple(entry[name] for name in columns.split()) for entry in entries]

    def gate(self, name="silver.t"):
        return read_gate(*self.on(name))

    def has_waiting(self, name):
        return waiting_deliveries(*self.on(name)) is not None

    def refusals(self):
        return [cause.message for cause in self.gate("bronze.t").causes]

    def append(self, path, content):
        with (self.root / path).open("ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def delta(self, name):
        folder = self.lake.joinpath(*name.split("."))
        return DeltaTable(folder if isinstance(folder, Path) else folder.as_uri())

    def rows(self, name, columns=None):
        """Read with plain delta-rs. With `columns`, a sorted list of values or of tuples."""
        rows = pa.table(self.delta(name).scan()).to_pylist()
        if columns is None:
            return sorted(rows, key=lambda row: row.get("_row_id") or 0)
        names = columns.split()
        values = [tuple(row[name] for name in names) for row in rows]
        values.sort(key=lambda row: [(value is not None, value) for value in row])
        return [value[0] for value in values] if len(names) == 1 else values

    def held(self, columns=None):
        return self.rows("quarantine.silver_t", columns)

    def dq(self, *arguments):
        return dq(*arguments, "--project", self.root)

    def spawn(self, code, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(code), str(self.root), *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def _prelude(**options):
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    return PRELUDE.replace('"landing"', f'"landing"{arguments}')


def counts(outcome):
    return {name: count for name, count in outcome.counts if count and name != "source_rows"}


def failures(outcome):
    return {rule.name: rule.failed for rule in outcome.verdict.rules if rule.failed}


def fates(outcome):
    return {name: count for name, count in vars(outcome.replayed).items() if count}


def files_with(folder, *values):
    """The files that have one of these values, in their bytes or, if they are Parquet, in their columns."""

    def content(file):
        decoded = (
            str(pq.ParquetFile(pa.BufferReader(file.read_bytes())).read().to_pylist())
            if file.suffix == ".parquet"
            else ""
        )
        return (file.read_bytes() + decoded.encode()).lower()

    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return [
        str(file.relative_to(folder)) for file in files if any(map(content(file).__contains__, map(str.encode, values)))
    ]
