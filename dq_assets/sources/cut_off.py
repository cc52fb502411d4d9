"""How a table's state tells the refusals that an override ends: a snapshot that looks cut off, a gap in a topic."""

from dq_assets.storage.state import Cause

CUT_OFF = ":cut-off"
"""Ends the key of such a cause."""


def is_cut_off(cause: Cause) -> bool:
    return cause.key.endswith(CUT_OFF)


def place_key(cause: Cause) -> str:
    """The key of the file that is refused."""
    return cause.key.removesuffix(CUT_OFF)
