"""A pytest plugin. With `--engine spark`, every `Shop` runs its tables on Sail; with an address, on that cluster."""

import pytest

from dq_assets_tests.projects import Shop
from dq_assets_tests.services.sail_server import SailServer


def pytest_addoption(parser):
    parser.addoption("--engine", default="duckdb", help="duckdb, spark, or the address of a Spark Connect server")


def pytest_configure(config):
    config.addinivalue_line("markers", "duckdb_only(why): it is about DuckDB, and skips with --engine spark")


def pytest_collection_modifyitems(config, items):
    if config.getoption("engine") != "duckdb":
        for item in items:
            if marker := item.get_closest_marker("duckdb_only"):
                item.add_marker(pytest.mark.skip(f"only of DuckDB: {marker.args[0]}"))


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """The address of a cluster, which can reach the S3 server."""
    if (given := request.config.getoption("engine")).startswith("sc://"):
        yield given
        return
    with SailServer(tmp_path_factory.mktemp("sail"), request.getfixturevalue("s3").environment) as server:
        yield server.address


@pytest.fixture(scope="session", autouse=True)
def _engine(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("engine") != "duckdb":
            address = request.getfixturevalue("spark")
            patch.setattr(Shop, "defaults", [*Shop.defaults, lambda: {"engine": address}])
        yield
