"""What runs a table's query and rules: DuckDB, or a Spark cluster at an address."""

import re

DUCKDB = "duckdb"
_ADDRESS = re.compile(r"(sc://(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(?::(\d{1,5}))?)(?:/(?:;[\w.-]+=[^;\s]*)*)?")


def read_engine(given: str) -> str:
    """Raises `ValueError`, saying what it should be."""
    if given != DUCKDB and not ((found := _ADDRESS.fullmatch(given)) and int(found[2] or 1) < 2**16):
        raise ValueError("should be duckdb, or the address of Spark Connect, such as sc://spark.example.com:15002")
    return given


def shown(address: str) -> str:
    """Without its parameters, of which one may be a token."""
    return address.partition("/;")[0].rstrip("/")
