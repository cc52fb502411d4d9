"""The Postgres that a dagster.yaml names: reaching it, and saying what is wrong when that fails."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError

from dq_assets.errors import ProjectError, StorageError, suggest
from dq_assets.orchestration import internals

_SCHEME = "postgresql+psycopg2"
_NEEDED, _OPTIONAL = ("hostname", "username", "db_name"), ("password", "port", "params", "scheme")
_CONNECT_SECONDS = 10
_NOT_PERMITTED = "42501"
_FIXES = {
    "authentication failed": "Check the username and password that {file} gives.",
    "no password supplied": "Give the password in {file}.",
    "does not exist": "Create it, or name another in {file}.",
}
"""An error on connecting has no code, only words."""


@dataclass(frozen=True)
class Database:
    file: Path
    url: sqlalchemy.URL = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)
    has_written_password: bool

    def __str__(self) -> str:
        return f'Dagster\'s database "{self.url.database}" at {self.url.host or "localhost"}:{self.url.port or 5432}'

    def connect(self) -> sqlalchemy.Connection:
        """Tries once. The session commits each statement, and ends when it is closed."""
        url = self.url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **self.url.query})
        options = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True, "poolclass": sqlalchemy.NullPool}
        return internals.postgres_engine(url.render_as_string(hide_password=False), self.settings, **options).connect()

    @contextmanager
    def explaining(self, aftermath: str = "") -> Iterator[None]:
        try:
            yield
        except internals.postgres_errors() as error:
            raise StorageError(f"{self._explain(error)} {aftermath}".strip()) from error

    def _explain(self, error: BaseException) -> str:
        """In the driver's words, since SQLAlchemy's add the statement and its values."""
        while not isinstance(error, DBAPIError) and error.__cause__:
            error = error.__cause__
        cause = error.orig if isinstance(error, DBAPIError) else error
        said = str(cause).strip().partition("\n")[0].rpartition(" failed: ")[2].removeprefix("FATAL:").strip(" .")
        if getattr(cause, "pgcode", None) == _NOT_PERMITTED:
            fix = f'Grant that to the role "{self.url.username}", or name another in {{file}}.'
        else:
            fixes = (fix for words, fix in _FIXES.items() if words in said)
            fix = next(fixes, "Check that Postgres is up, and is where {file} says.")
        return f"{self} cannot be used: {said}. {fix.replace('{file}', str(self.file))}"


def database_in(settings: Mapping[str, Any], file: Path) -> Database | None:
    """None if Dagster's storage is of another kind. It connects to nothing."""
    storage = settings.get("storage")
    if not isinstance(storage, dict) or "postgres" not in storage:
        return None
    given = storage["postgres"]
    _verify_keys(given, file)
    config = _resolved(given, file)
    try:
        address = internals.postgres_url(config)
    except ImportError as error:
        raise ProjectError(
            f"{file} keeps Dagster's runs in Postgres, and dagster-postgres is not installed.",
            fix='Install the extra: pip install ".[postgres]" in the clone of dq-assets.',
        ) from error
    is_whole = "postgres_url" in given
    url = _parsed(address, file, is_whole)
    written = given["postgres_url"] if is_whole else given["postgres_db"].get("password")
    in_params = not is_whole and "password" in url.query
    is_written = in_params or (bool(url.password or "password" in url.query) and not isinstance(written, dict))
    return Database(file, url, config, is_written)


def _verify_keys(given: object, file: Path) -> None:
    if not isinstance(given, dict) or ("postgres_url" in given) == ("postgres_db" in given):
        raise ProjectError(f'{file}: "postgres" needs either "postgres_db" or "postgres_url".', fix="Give one of them.")
    values = given.get("postgres_db", {"postgres_url": given.get("postgres_url")})
    values = {str(key): value for key, value in values.items()} if isinstance(values, dict) else {}
    known = _NEEDED + _OPTIONAL if "postgres_db" in given else ("postgres_url",)
    for key, value in values.items():
        if problem := _problem(key, value, known):
            raise ProjectError(f"{file}: {problem}")
    if "postgres_db" in given and (missing := [key for key in _NEEDED if key not in values]):
        raise ProjectError(f'{file}: "postgres_db" lacks {", ".join(missing)}.', fix="Add that.")


def _problem(key: str, value: object, known: Sequence[str]) -> str | None:
    """A key with no value is not quoted, as it may be a piece of a password."""
    if key not in known and value is None:
        name = key.partition(":")[0]
        fix = f'Put a space after "{name}:".' if name in known else "Put quotes around a value that has a comma."
        return f'"postgres_db" has a key with no value. {fix}'
    if key not in known:
        return f'"postgres_db" has no key "{key}". {suggest(key, known, "keys")}'
    if key == "params":
        return None if isinstance(value, dict) else '"params" must have keys and values, such as {sslmode: require}.'
    is_text = list(value) == ["env"] if isinstance(value, dict) else isinstance(value, str | int)
    return None if is_text else f'"{key}" must be text or {{env: NAME}}.'


def _resolved(value: Any, file: Path) -> Any:
    """With each `{env: NAME}` looked up. Dagster does not do that under `params`."""
    if not isinstance(value, dict):
        return str(value)
    if list(value) != ["env"]:
        return {key: one if key == "params" else _resolved(one, file) for key, one in value.items()}
    if (name := str(value["env"])) not in os.environ:
        raise ProjectError(f"{file} reads the variable {name}, which is not set.", fix="Export it.")
    return os.environ[name]


def _parsed(text: str, file: Path, is_whole: bool) -> sqlalchemy.URL:
    """No error quotes the address or has a cause that does, since a password may be anywhere in a faulty one."""
    try:
        url = sqlalchemy.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database}":
        form = f"Write it as {_SCHEME}://USER:PASSWORD@HOST:PORT/NAME, with %40 for an @ in the password."
        raise ProjectError(
            f"{file}: the database's address cannot be read. {form if is_whole else 'Check its hostname and port.'}"
        )
    # From SQLAlchemy 2.1 on, a plain "postgresql" means psycopg 3, in which dagster-postgres cannot store an event.
    if url.drivername != _SCHEME and (url.drivername != "postgresql" or url.get_driver_name() != "psycopg2"):
        fix = f'Start "postgres_url" with {_SCHEME}://' if is_whole else f'Put "scheme: {_SCHEME}" in "postgres_db".'
        raise ProjectError(
            f'{file}: Dagster needs the driver psycopg2, which "{url.drivername}" does not name.', fix=fix
        )
    return url
