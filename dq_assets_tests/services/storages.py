"""A pytest plugin. With `--storage s3`, every `Shop` keeps its lake on a real S3 server."""

import secrets

import pytest

from dq_assets_tests.projects import Shop
from dq_assets_tests.services.s3_proxy import Proxy
from dq_assets_tests.services.s3_server import BUCKET, S3Server

LEASE_SECONDS = "2"


def pytest_addoption(parser):
    parser.addoption("--storage", choices=("local", "s3"), default="local", help="where each Shop keeps its lake")


def pytest_configure(config):
    config.addinivalue_line("markers", "local_lake(why): it is about a lake on a disk, and skips with --storage s3")


def pytest_collection_modifyitems(config, items):
    if config.getoption("storage") == "s3":
        for item in items:
            if marker := item.get_closest_marker("local_lake"):
                item.add_marker(pytest.mark.skip(f"only of a lake on a disk: {marker.args[0]}"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The server, which the AWS settings name from then on."""
    with pytest.MonkeyPatch.context() as patch:
        server = S3Server(tmp_path_factory.mktemp("s3"))
        server.use(patch)
        patch.setenv("DQ_LEASE_SECONDS", LEASE_SECONDS)
        with server:
            yield server


@pytest.fixture(scope="session", autouse=True)
def _storage(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("storage") == "s3":
            request.getfixturevalue("s3")
            patch.setattr(Shop, "defaults", [*Shop.defaults, lambda: {"storage": new_address()}])
        yield


def new_address(name="lake"):
    return f"s3://{BUCKET}/{secrets.token_hex(6)}/{name}"


@pytest.fixture
def s3_shop(s3, shop):
    """The same folder as `shop`, with its lake on S3 whatever `--storage` says."""
    return Shop(shop.root, storage=new_address())


@pytest.fixture
def proxy(s3):
    with Proxy(s3) as running:
        yield running
