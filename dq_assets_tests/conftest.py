import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from dq_assets.orchestration.instance.home import open_instance
from dq_assets_tests.projects import SHARED_DATA, Shop
from dq_assets_tests.receivers import Hook, Mailbox

MEMORY = "/dev/shm"
# These need servers, and run only where they are named: make test-services
collect_ignore = ["services"]
pytest_plugins = ["dq_assets_tests.services.storages", "dq_assets_tests.services.engines"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws on the literals of the loaded modules, so its examples would vary with the order of tests.
providers._get_local_constants = lambda: providers._local_constants


def pytest_configure():
    # A quarter of the tests' time goes on flushing small files, which a folder in memory spares.
    if "TMPDIR" not in os.environ and os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > 4 << 30:
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def pytest_collection_finish():
    # Otherwise each full garbage collection walks all of Dagster and pandas again.
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in ("DAGSTER_HOME", "DQ_PROJECT", "DQ_UI_URL", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _own_signals():
    # A test that calls Dagster itself leaves SIGTERM as SIGINT is, which is ignored if the tests run in the background.
    yield
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@pytest.fixture
def shop(tmp_path):
    # The name would trip anything that treats a path as a glob, a URL or SQL.
    return Shop(tmp_path / "a shop's {d*ta} #1")


@pytest.fixture(scope="session")
def _empty_home(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("DAGSTER_HOME", raising=False)
        open_instance(root).dispose()
    return root / "dagster_home"


@pytest.fixture
def instance(shop, _empty_home):
    """The shop's own Dagster instance, copied from an empty one since creating its databases is slow."""
    shutil.copytree(_empty_home, shop.root / "dagster_home")
    with open_instance(shop.root) as opened:
        yield opened


@pytest.fixture
def hook(monkeypatch):
    """The server behind the destination "ops" of `Shop.configure`."""
    server = Hook()
    monkeypatch.setenv("OPS_URL", server.url)
    yield server
    server.stop()


@pytest.fixture
def mailbox(monkeypatch):
    server = Mailbox()
    monkeypatch.setenv("MAIL_URL", server.url)
    yield server
    server.stop()


@pytest.fixture
def public_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def kafka(monkeypatch):
    """A mock cluster, whose address is in the variable BROKERS."""
    from dq_assets_tests.kafka_cluster import MockCluster

    cluster = MockCluster()
    monkeypatch.setenv("BROKERS", cluster.servers)
    yield cluster
    cluster.close()
