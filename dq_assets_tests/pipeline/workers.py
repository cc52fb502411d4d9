"""Commands of the core in processes of their own, which tell of each step of their commits and can die at one.

They are forked from a server that has imported the package and nothing more. That spares seconds for each, and the
runtimes of delta-rs and DuckDB, which do not survive a fork, start only in the child.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from unittest import mock

from dq_assets.declare.loader import load_project
from dq_assets.engines.spark import files as on_cluster
from dq_assets.errors import DqError
from dq_assets.maintenance import moves, upkeep
from dq_assets.operations.recall import recall
from dq_assets.pipeline import commit
from dq_assets.pipeline.moves import journal
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.quarantine.close import discard
from dq_assets.quarantine.correct import correct
from dq_assets.quarantine.repair import repair
from dq_assets.quarantine.replay import replay_table
from dq_assets.storage import staging
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.staging import Attempt

STREAMING, STAGED, SAVING, CLEANING = "mid-stream", "staged", "saving the state", "cleaning up"
WAITING, NOTING = "waiting for another run", "writing the journal of a move"

_PATIENCE_SECONDS = 120
_FORKS = multiprocessing.get_context("forkserver")
# pyarrow imports these on first use, and a child imports the script that started its parent.
_FORKS.set_forkserver_preload([__name__, "pandas", "pyarrow.acero", "pyarrow.pandas_compat", "pytest"])


@dataclass(frozen=True)
class Command:
    verb: str
    table: str = "silver.t"
    where: str | None = None
    assignment: str | None = None

    def perform(self, root, progress=None):
        """Raises the error that the command line would print."""
        run = Run.start(load_project(root), progress=progress)
        if self.verb == "rename":
            return moves.rename(run, self.where, self.table, "a test")
        if self.verb in ("recall", "preview"):
            run = replace(run, is_dry=self.verb == "preview")
            return recall(run, self.where or self.table, "a test", False, lambda bronze, readers: [])
        if self.verb == "drop":
            return moves.drop(run, self.table, "a test")
        table = run.project.find(self.table)
        if self.verb == "correct":
            return correct(run, table, self.where, [self.assignment], "a test")
        if self.verb == "repair":
            return repair(run, table, self.where, [self.assignment], "a test")
        if self.verb == "maintain":
            # It removes all that it can, whoever may be reading.
            with mock.patch.object(upkeep, "WHILE_IN_USE", timedelta()):
                return upkeep.maintain(run, [self.table], timedelta())
        if self.verb == "discard":
            return discard(run, table, self.where, "a test")
        work = {"update": update_table, "refresh": update_table, "replay": replay_table}[self.verb]
        outcome = work(run, table, Request(full_refresh=self.verb == "refresh"))
        if outcome.error:
            raise outcome.error
        return outcome


def committed(table):
    return f"committed to {table}"


class Worker:
    """It kills itself at the step numbered `dies_at`, and stays at the one named `waits_at` until it is released."""

    def __init__(self, root, command, dies_at=None, waits_at=None, environment=None):
        self.command, self.steps = command, []
        self._pipe, theirs = _FORKS.Pipe()
        arguments = root, command, theirs, dies_at, waits_at, os.environ | (environment or {})
        self._process = _FORKS.Process(target=_work, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def next_step(self):
        """None once it has ended."""
        if not self._pipe.poll(_PATIENCE_SECONDS):
            self.kill()
            raise TimeoutError(f"{self.command} hangs after {self.steps}")
        with suppress(EOFError):
            self.steps.append(self._pipe.recv())
            return self.steps[-1]
        return None

    def reaches(self, step):
        return step in iter(self.next_step, None)

    def release(self):
        self._pipe.send(None)

    def signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def finish(self):
        """Its exit status, which is -9 if it was killed."""
        while self.next_step():
            pass
        self._process.join()
        self._pipe.close()
        return self._process.exitcode


def _work(root, command, pipe, dies_at, waits_at, environment):
    # The server has the variables of the test that started it.
    os.environ.update(environment)
    tempfile.tempdir = None
    taken = []

    def step(name):
        pipe.send(name)
        if len(taken) == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        if name == waits_at and name not in taken:
            pipe.recv()
        taken.append(name)

    _watch_commits(step)
    try:
        command.perform(root, lambda table, what: what == WAITING and step(WAITING))
    except DqError as error:
        traceback.print_exc()
        sys.exit(error.exit_status)


def _watch_commits(step):
    write, seal, adopt, write_files = Snapshot._consume, Attempt.seal, staging.adopt, on_cluster._files
    swap, take_over, remove, taking_over = S3Path.swap, Lake._shut_out_last_holder, staging.remove_files, []
    committing, written, save_journal = Snapshot._committing, [], journal._save

    def name_of(snapshot):
        return str(snapshot.folder).rpartition("/lake/")[2].replace("/", ".")

    def watched_adoption(snapshot, *arguments):
        adopt(snapshot, *arguments)
        step(committed(name_of(snapshot)))

    def watched_files(*arguments):
        if files := write_files(*arguments):
            step(STREAMING)
        return files

    def watched_write(snapshot, schema, rows, how):
        name = name_of(snapshot)
        write(snapshot, schema, rows if name.startswith(("system.", "quarantine.", "_dq.")) else streaming(rows), how)
        written.append(name)

    @contextmanager
    def watched_commit(*arguments, **how):
        with committing(*arguments, **how) as properties:
            yield properties
        if written:
            step(committed(written.pop()))

    def streaming(rows):
        for at, batch in enumerate(rows):
            yield batch
            if not at:
                step(STREAMING)

    def watched_seal(*arguments):
        seal(*arguments)
        step(STAGED)

    def watched_swap(file, *arguments):
        if file.parent.name == "standing" and not taking_over:
            step(SAVING)
        return swap(file, *arguments)

    def watched_takeover(*arguments):
        taking_over.append(True)
        take_over(*arguments)
        taking_over.clear()

    def watched_removal(files):
        if files:
            step(CLEANING)
        remove(files)

    def watched_journal(*arguments):
        step(NOTING)
        save_journal(*arguments)

    def before_file_operation(event, arguments):
        if event in ("os.rename", "shutil.rmtree"):
            folder = Path(arguments[0]).parent.name
            if name := {"standing": SAVING, "staging": CLEANING}.get(folder):
                step(name)

    Snapshot._consume, Snapshot._committing, Attempt.seal = watched_write, watched_commit, watched_seal
    staging.adopt, commit.adopt, on_cluster._files = watched_adoption, watched_adoption, watched_files
    S3Path.swap, Lake._shut_out_last_holder, staging.remove_files = watched_swap, watched_takeover, watched_removal
    journal._save = watched_journal
    sys.addaudithook(before_file_operation)
