"""Where files are: on a disk, or on S3."""

from pathlib import Path

from dq_assets.errors import Location, ProjectError
from dq_assets.storage.s3.client import verify_installed
from dq_assets.storage.s3.paths import SCHEME, S3Path

Place = Path | S3Path


def place_at(root: Path, given: str) -> Place:
    """Of a path from the project's folder, or an address that was verified."""
    return S3Path.parse(given) if given.startswith(SCHEME) else (root / Path(given).expanduser()).resolve()


def verify_address(given: str, what: str, location: Location | None) -> None:
    """A path passes. `what` names the setting."""
    if "://" not in given:
        return
    if not given.startswith(SCHEME):
        problem = f"{what} begins with {given.partition('://')[0]}://, which is neither on this machine nor on S3."
        raise ProjectError(problem, location, fix="Give a path, or s3://BUCKET/PREFIX.")
    try:
        S3Path.parse(given)
    except ValueError as error:
        raise ProjectError(f"{what} {error}.", location) from None
    verify_installed(given, location)
