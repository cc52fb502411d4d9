"""The commands and their arguments. Each imports its work when called, so that `dq --help` is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from dq_assets.cli.alerts_app import alerts_app
from dq_assets.cli.arguments import (
    SETTINGS,
    AsJson,
    Debug,
    DryRun,
    Folder,
    MaybeWhere,
    Reason,
    TableName,
    TableNames,
    Unmask,
    Where,
    perform,
    root_of,
)
from dq_assets.cli.constraints_app import constraints_app
from dq_assets.cli.init_app import init
from dq_assets.cli.jobs_app import jobs_app
from dq_assets.cli.monitor_app import incidents_app, monitor_app, report
from dq_assets.cli.quarantine_app import quarantine_app
from dq_assets.cli.rules_app import rules_app
from dq_assets.cli.terminal import Terminal

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["--help", "-h"]}, **SETTINGS)
gate_app = typer.Typer(help="Override a closed gate.", **SETTINGS)
app.add_typer(quarantine_app, name="quarantine")
app.add_typer(rules_app, name="rules")
app.add_typer(constraints_app, name="constraints")
app.add_typer(gate_app, name="gate")
app.add_typer(jobs_app, name="job")
app.add_typer(alerts_app, name="alerts")
app.add_typer(monitor_app, name="monitor")
app.add_typer(incidents_app, name="incidents")
app.command()(report)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dq-assets {version('dq-assets')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Files to bronze, silver, quarantine and gold, with every row accounted for.

    Exit status: 0 done; 1 the data said no; 2 a mistake in the command or project; 3 the environment failed.
    """


app.command()(init)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")] = Path("data/demo"),
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Watch a bad batch be held, fixed and replayed, and the monitors catch a thin one."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.demo import tell_story

        return tell_story(terminal, folder)

    perform(work, as_json, debug)


@app.command()
def validate(project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Find the project's mistakes, and write nothing."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import inspecting

        return inspecting.validate(terminal, root_of(project))

    perform(work, as_json, debug)


@app.command()
def run(
    tables: TableNames = None,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="Rebuild from bronze by today's rules.")] = False,
    quarantine_failures: Annotated[
        bool, typer.Option("--quarantine-failures", help="Hold the rows that fail a fail rule, and go on.")
    ] = False,
    drop_decisions: Annotated[
        bool,
        typer.Option("--drop-decisions", help="Refresh without the repairs and discards that fit no row any more."),
    ] = False,
    reason: Reason = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Take in new files and update the tables."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import running
        from dq_assets.pipeline.runs import Request

        request = Request(full_refresh, quarantine_failures, reason, drop_decisions=drop_decisions)
        return running.run(terminal, root_of(project), tables or [], request)

    perform(work, as_json, debug)


@app.command()
def replay(
    table: TableName,
    where: MaybeWhere = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Send a table's open rows through today's query, their repairs and today's rules."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import running
        from dq_assets.pipeline.runs import Request

        return running.replay(terminal, root_of(project), table, Request(reason=reason, where=where), dry_run)

    perform(work, as_json, debug)


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Query the tables in Spark SQL, read-only."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import inspecting

        return inspecting.sql(terminal, root_of(project), query)

    perform(work, as_json, debug)


@app.command()
def status(project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Show each table's rows, held rows and gate, the open incidents, and the alerts that stand or wait."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.status import show_status

        return show_status(terminal, root_of(project))

    perform(work, as_json, debug)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="The address to listen on. The UI has no login.")
    ] = "127.0.0.1",
    no_daemon: Annotated[
        bool, typer.Option("--no-daemon", help="Leave schedules, sensors and runs to dq daemon.")
    ] = False,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Refuse to launch or change anything. It implies --no-daemon.")
    ] = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Serve Dagster's UI, with the schedule and sensors."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import serving
        from dq_assets.orchestration.instance.servers import Webserver

        return serving.ui(terminal, root_of(project), Webserver(host, port, read_only), not (no_daemon or read_only))

    perform(work, as_json, debug)


@app.command()
def daemon(project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Run the schedules, the sensors and the runs that the UI launches, with no UI."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import serving

        return serving.daemon(terminal, root_of(project))

    perform(work, as_json, debug)


@app.command()
def trace(
    table: TableName,
    where: Where,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many rows to follow.")] = 20,
    unmask: Unmask = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Follow rows from their file to where they are now."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import proving

        return proving.trace(terminal, root_of(project), table, where, limit, unmask)

    perform(work, as_json, debug)


@app.command()
def audit(tables: TableNames = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Recount the tables and recompute their checksums, against the ledger and the loaded files."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import proving

        return proving.audit(terminal, root_of(project), tables or [])

    perform(work, as_json, debug)


@app.command()
def recover(
    tables: TableNames = None,
    reason: Reason = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the rows and repairs that cannot be brought back.")
    ] = False,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Restore or rebuild what is damaged, lost or changed by another writer, keeping repairs and discards."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.recover import recover

        return recover(terminal, root_of(project), tables or [], reason, accept_loss, dry_run)

    perform(work, as_json, debug)


@app.command()
def forget(
    table: TableName,
    where: Where,
    reason: Reason = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Erase rows from bronze onward, for good, with the tables' earlier versions."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import erasing

        return erasing.forget(terminal, root_of(project), table, where, reason, dry_run)

    perform(work, as_json, debug)


@app.command()
def maintain(
    tables: TableNames = None,
    keep: Annotated[
        str | None, typer.Option(metavar="TIME", help='How long earlier versions stay, such as "24h". Default: 7d.')
    ] = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Join small files, and remove earlier versions and what crashes left. No row changes."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import maintaining

        return maintaining.maintain(terminal, root_of(project), tables or [], keep, dry_run)

    perform(work, as_json, debug)


@gate_app.command("open")
def gate_open(
    table: TableName,
    reason: Annotated[str, typer.Option(help="Why, for the audit log.")],
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Let downstream tables update despite the causes present now."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import gates

        return gates.override(terminal, root_of(project), table, reason)

    perform(work, as_json, debug)


def main() -> None:
    # The libraries make a million objects that live to the end. Searching those for garbage, as they are
    # imported and again at exit, takes longer than a small update does.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    invoke(sys.argv[1:])


def invoke(arguments: Sequence[str]) -> None:
    """The options that all commands share may also come before the command."""
    words = list(arguments)
    shared: list[str] = []
    while words and words[0].partition("=")[0] in ("--project", "--json", "--debug"):
        length = 2 if words[0] == "--project" else 1
        shared, words = [*shared, *words[:length]], words[length:]
    end = words.index("--") if "--" in words else len(words)
    as_json = "--json" in (*words[:end], *shared)
    ordered = [*words[:end], *shared, *words[end:]] if words else []
    try:
        # In standalone mode, Typer prints a mistake in the arguments itself.
        sys.exit(app(ordered, prog_name="dq", standalone_mode=not as_json))
    except typer.TyperException as error:
        terminal = Terminal(sys.stdout, as_json, debug=False)
        terminal.warn(error.format_message(), "red")
        terminal.json({"error": error.format_message()})
        sys.exit(error.exit_code)
