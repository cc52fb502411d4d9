"""Sparing the garbage collector while many objects are made that will all live on."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_later() -> Iterator[None]:
    """Searching them again and again takes a third of the time of loading a large project."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them to the oldest generation, without a search.
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()
