"""Ready-made conditions. Each gives the short SQL that a pipeline file could also hold, with the column quoted.

NULL fails them, as it fails any condition, unless `allow_null` is given.
"""

from typing import Literal

from dq_assets.declare.declarations import BadArgument, ReadyMade
from dq_assets.sql.backticks import backticked


def is_email(column: str, *, allow_null: bool = False) -> str:
    """An ASCII address such as ann@example.com, with no display name."""
    return _call("is_email", column, allow_null)


def is_uuid(column: str, *, allow_null: bool = False) -> str:
    """32 hexadecimal digits, in either case, grouped 8-4-4-4-12."""
    return _call("is_uuid", column, allow_null)


def is_ip_address(column: str, *, version: Literal[4, 6] | None = None, allow_null: bool = False) -> str:
    """An IPv4 or IPv6 address, or one of the given `version`."""
    if version not in (None, 4, 6):
        raise BadArgument(f"dq.is_ip_address has version={version!r}. Give 4 or 6, or leave it out.")
    return _call("is_ip_address", column, allow_null, version)


def is_url(column: str, *, allow_null: bool = False) -> str:
    """An http or https URL with a host, in ASCII."""
    return _call("is_url", column, allow_null)


def is_country_code(column: str, *, letters: Literal[2, 3] = 2, allow_null: bool = False) -> str:
    """An ISO 3166-1 code in capitals: DE, or DEU with `letters=3`."""
    if letters not in (2, 3):
        raise BadArgument(f"dq.is_country_code has letters={letters!r}. Give 2 or 3.")
    return _call("is_country_code", column, allow_null, None if letters == 2 else letters)


def is_currency_code(column: str, *, allow_null: bool = False) -> str:
    """An ISO 4217 code that is in use, in capitals."""
    return _call("is_currency_code", column, allow_null)


def is_json(column: str, *, allow_null: bool = False) -> str:
    """One JSON value, which may be a bare number or string."""
    return _call("is_json", column, allow_null)


def not_blank(column: str, *, allow_null: bool = False) -> str:
    """Text with something other than white space and zero-width characters."""
    return _call("not_blank", column, allow_null)


def not_in_future(column: str, *, allow_null: bool = False) -> str:
    """A timestamp no later than now, or a date no later than today in the project's time zone."""
    return _call("not_in_future", column, allow_null)


def _call(function: str, column: object, allow_null: bool, option: int | None = None) -> str:
    if not isinstance(column, str) or not column:
        raise BadArgument(f'dq.{function} takes the name of a column, as in dq.{function}("name").')
    quoted = backticked(column)
    call = f"{function}({quoted}, {option})" if option else f"{function}({quoted})"
    return ReadyMade(f"({quoted} IS NULL OR {call})" if allow_null else call)
