"""A real PostgreSQL server on a free port of 127.0.0.1, which asks for passwords."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from dq_assets_tests.projects import REPOSITORY
from dq_assets_tests.receivers import free_port

HOST, ADMIN, ADMIN_PASSWORD = "127.0.0.1", "postgres", "admin-password"


def programs():
    """The folder of the server's programs."""
    path = os.pathsep.join([str(REPOSITORY / ".venv/services/bin"), os.environ["PATH"]])
    if not (initdb := shutil.which("initdb", path=path)):
        raise RuntimeError("PostgreSQL's initdb is neither in .venv/services/bin nor on PATH. Install PostgreSQL.")
    return Path(initdb).resolve().parent


class Postgres:
    def __init__(self):
        self.programs, self.port = programs(), free_port()
        # PostgreSQL refuses to run as root, and no other user may enter pytest's folders.
        self.folder, self._owner = Path(tempfile.mkdtemp(prefix="dq-postgres-")), {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        password = self.folder / "password"
        password.write_text(ADMIN_PASSWORD)
        password.chmod(0o644)
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self._as_owner("initdb", "--pgdata=data", f"--username={ADMIN}", f"--pwfile={password}", *options)
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '{HOST}'\nport = {self.port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def is_running(self):
        return (self.folder / "data/postmaster.pid").exists()

    def start(self):
        if not self.is_running:
            self._as_owner("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait")

    def stop(self):
        """As a crash does: no client is told, and the next start recovers."""
        if self.is_running:
            self._as_owner("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def restart(self):
        self.stop()
        self.start()

    def environment(self, user=ADMIN, password=ADMIN_PASSWORD):
        """In which the client programs are found, and reach this server."""
        others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        server = {"PGHOST": HOST, "PGPORT": str(self.port), "PGUSER": user, "PGPASSWORD": password}
        return {**others, **server, "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}"}

    def client(self, *command, text=None):
        return _output(command, env=self.environment(), input=text)

    def sql(self, script, database="postgres"):
        """The lines that psql prints."""
        options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        return self.client("psql", *options, database, text=script).splitlines()

    def _as_owner(self, program, *arguments):
        _output([self.programs / program, *arguments], cwd=self.folder, stdin=subprocess.DEVNULL, **self._owner)


def _output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]}: {done.stdout}{done.stderr}"
    return done.stdout
