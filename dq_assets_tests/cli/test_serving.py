"""What `dq ui` and `dq daemon` start, and what they say first. The real servers are in test_sensors and services/."""

import socket

import pytest

from dq_assets.api import servers
from dq_assets.orchestration.instance.servers import Webserver


@pytest.fixture
def served(shop, monkeypatch):
    """What would have been started. Nothing listens."""
    calls = []

    def serve(root, webserver, with_daemon, on_ready, stop):
        calls.append((webserver, with_daemon))
        on_ready(None)

    monkeypatch.setattr(servers, "serve", serve)
    shop.silver()
    return calls


@pytest.mark.parametrize(
    ("command", "webserver", "with_daemon"),
    [
        ("ui", Webserver("127.0.0.1", 3000), True),
        ("ui --no-daemon --port 3001", Webserver("127.0.0.1", 3001), False),
        ("ui --read-only", Webserver("127.0.0.1", 3000, read_only=True), False),
        ("daemon", None, True),
    ],
)
def test_each_form_starts_its_own_processes(shop, served, command, webserver, with_daemon):
    result = shop.dq(*command.split(), "--json")
    assert (served, result.err) == ([(webserver, with_daemon)], "")
    assert result.json["url"] == (webserver and f"http://127.0.0.1:{webserver.port}")


@pytest.mark.parametrize(
    ("host", "url", "is_open"),
    [
        ("localhost", "http://localhost:3000", False),
        ("::1", "http://[::1]:3000", False),
        ("0.0.0.0", f"http://{socket.gethostname()}:3000", True),
        ("dq.example.com", "http://dq.example.com:3000", True),
    ],
)
def test_a_host_that_others_can_reach_gets_a_warning(shop, served, host, url, is_open):
    result = shop.dq("ui", "--host", host, "--json")
    assert (result.json["url"], "has no login" in result.err) == (url, is_open)


def test_an_empty_host_which_would_mean_every_address_is_refused(shop, served):
    assert (shop.dq("ui", "--host", "").status, served) == (2, [])


def test_a_password_that_the_ui_would_show_gets_a_warning(shop, served):
    shop.write("dagster_home/dagster.yaml", "storage: {postgres: {postgres_url: 'postgresql+psycopg2://a:s3cret@/d'}}")
    warning = shop.dq("ui", "--read-only").err
    assert "the UI shows that file" in warning and "s3cret" not in warning


def test_a_daemon_starts_on_broken_pipelines_only_if_it_has_someone_to_tell(shop, served):
    shop.declare("not python")
    assert (shop.dq("daemon").status, served) == (2, [])
    shop.configure()
    result = shop.dq("daemon")
    assert (result.status, served) == (0, [(None, True)]) and "only sends alerts. pipelines/p.py:3" in result.err


def test_a_port_that_is_in_use_is_named(shop):
    shop.silver()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = shop.dq("ui", "--no-daemon", "--port", port := taken.getsockname()[1])
    assert result.status == 3 and f"Port {port} is in use" in result.err
