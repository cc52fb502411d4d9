"""A server that is down, refuses, loses its answers or is not up to the job."""

import subprocess
import sys
import time
from collections import Counter

import pytest

from dq_assets.storage.s3 import client
from dq_assets.storage.s3.leases import verify_conditional_writes
from dq_assets.storage.s3.paths import S3Path
from dq_assets_tests.folders import write_file
from dq_assets_tests.pipeline.cases import CASES, UPDATE, log_sizes
from dq_assets_tests.pipeline.workers import Worker
from dq_assets_tests.projects import Shop, files_with
from dq_assets_tests.services.s3_proxy import Answer, refusal
from dq_assets_tests.services.s3_server import S3Server
from dq_assets_tests.services.storages import new_address

RULE = 'expect_or_quarantine("positive", "n > 0")'
IMPATIENT = {"AWS_MAX_ATTEMPTS": "1", "DQ_LEASE_SECONDS": "1"}


@pytest.fixture
def impatient(monkeypatch):
    for name, value in IMPATIENT.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("answer", [None, refusal(500, "InternalError")], ids=["no answer", "an error"])
@pytest.mark.parametrize("name", ["ingestion", "merge", "replay"])
def test_a_write_that_landed_unbeknown_is_not_made_twice(s3_shop, proxy, tmp_path, monkeypatch, name, answer):
    case, spoiled = CASES[name], set()
    case.prepare(s3_shop)
    case.command.perform((whole := s3_shop.copy(tmp_path / "whole")).root)

    def lose_first_answers(request):
        real, is_first = proxy.forward(request), request.is_write and request.key not in spoiled
        spoiled.update([request.key] * is_first)
        return answer if is_first else real

    proxy.meddle = lose_first_answers
    assert Worker(s3_shop.root, case.command, environment=proxy.environment).finish() == 0
    assert any("/system/usage/_delta_log/" in key for key in spoiled)
    case.verify(s3_shop)
    assert log_sizes(s3_shop) == log_sizes(whole)


def test_a_busy_server_is_asked_again(s3_shop, proxy):
    CASES["append"].prepare(s3_shop)
    proxy.meddle = lambda request: proxy.forward(request) if len(proxy.requests) % 20 else refusal(503, "SlowDown")
    assert Worker(s3_shop.root, UPDATE, environment=proxy.environment).finish() == 0
    CASES["append"].verify(s3_shop)


def test_an_outage_from_any_request_on_is_status_3_and_loses_nothing(s3_shop, proxy, tmp_path):
    case = CASES["append"]
    case.prepare(s3_shop)
    assert Worker(s3_shop.copy(tmp_path / "whole").root, UPDATE, environment=proxy.environment).finish() == 0
    billing = next(at for at, request in enumerate(proxy.requests) if "system.usage" in request.key)
    writes = [
        at for at, request in enumerate(proxy.requests[:billing]) if request.is_write and not request.is_of_a_lock
    ]
    for last in sorted({*range(0, billing - 10, 25), *writes[:-1:2]}):
        print(f"down after request {last}")
        shop, proxy.requests = s3_shop.copy(tmp_path / str(last)), []
        proxy.meddle = lambda request, last=last: proxy.forward(request) if len(proxy.requests) <= last else None
        assert Worker(shop.root, UPDATE, environment=proxy.environment | IMPATIENT).finish() == 3
        UPDATE.perform(shop.root)
        case.verify(shop)


def test_a_commit_that_lands_after_its_writer_gave_up_is_refused(s3_shop, proxy):
    case, delayed = CASES["append"], []
    case.prepare(s3_shop)
    proxy.meddle = lambda one: delayed.append(one) if one.commits_to("silver/t") and not delayed else proxy.forward(one)
    assert Worker(s3_shop.root, UPDATE, environment=proxy.environment | IMPATIENT).finish() == 3
    assert (proxy.forward(delayed[0]).status, s3_shop.rows("silver.t", "n")) == (412, [1, 2])
    UPDATE.perform(s3_shop.root)
    case.verify(s3_shop)


def test_every_command_exits_with_3_while_the_server_is_down(shop, instance, tmp_path, monkeypatch):
    server = S3Server(tmp_path / "server")
    server.use(monkeypatch)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with server:
        shop = Shop(shop.root, storage=new_address())
        shop.silver(RULE, schema="n INT")
        shop.land("n / 1 / -1")
        shop.update()
        shop.land("n / 2 / -2")
        server.kill()
        for command in ("run", "status", "audit", "maintain", "replay silver.t", "sql SELECT", "monitor run"):
            result = shop.dq(*command.split())
            assert result.status == 3 and "No row is lost" in result.err and "Traceback" not in result.err
        server.start()
        assert shop.dq("run").status == 0
        assert (shop.rows("silver.t", "n"), shop.held("n"), shop.differences()) == ([1, 2], [-2, -1], [])


@pytest.mark.parametrize("folder", ["bronze/t", "silver/t", "system/ledger"])
def test_a_run_in_which_the_server_goes_down_exits_with_3(s3_shop, instance, proxy, monkeypatch, folder):
    s3_shop.silver(RULE, schema="n INT")
    s3_shop.land("n / 1 / -1")
    s3_shop.update()
    s3_shop.land("n / 2 / -2")
    proxy.meddle = lambda new: None if any(one.commits_to(folder) for one in proxy.requests) else proxy.forward(new)
    with monkeypatch.context() as patch:
        for name, value in (proxy.environment | IMPATIENT).items():
            patch.setenv(name, value)
        result = s3_shop.dq("run")
    assert result.status == 3 and "No row is lost" in result.err + result.out and "unexpectedly" not in result.err
    assert s3_shop.dq("run").status == 0
    assert (s3_shop.rows("silver.t", "n"), s3_shop.held("n"), s3_shop.differences()) == ([1, 2], [-2, -1], [])


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
@pytest.mark.parametrize("answer", [Answer(200, headers={"ETag": '"1"'}), refusal(501, "NotImplemented")], ids=str)
def test_a_server_without_conditional_writes_is_refused(s3_shop, proxy, impatient, monkeypatch, header, answer):
    s3_shop.ingest()
    s3_shop.land("n / 1")
    proxy.meddle = lambda request: answer if header in request.headers else proxy.forward(request)
    proxy.use(monkeypatch)
    error = s3_shop.run()["bronze.t"].error
    assert error.exit_status == 3 and "does not honour conditional writes" in str(error)
    assert {file.name for file in s3_shop.lake.rglob("*")} <= {"probe"}


def test_trying_the_conditions_costs_no_later_request_its_attempt(s3, impatient):
    for _ in range(20):
        verify_conditional_writes(probe := S3Path.parse(new_address("probe")))
        assert probe.exists()


def test_no_credential_is_in_a_message_the_lake_or_dagster(s3, s3_shop, instance, proxy, monkeypatch, capfd):
    s3_shop.silver(RULE)
    s3_shop.land("n / 1")
    quoted = f"<AWSAccessKeyId>{s3.key}</AWSAccessKeyId><StringToSign>{s3.secret}</StringToSign>"
    proxy.use(monkeypatch)
    told = []
    for status, refused in [(403, "/bronze/t/part"), (400, "/silver/t/_delta_log/"), (403, "sealed.tar")]:
        answer = refusal(status, "SignatureDoesNotMatch", quoted)
        proxy.meddle = lambda one, a=answer, part=refused: a if one.is_write and part in one.key else proxy.forward(one)
        result = s3_shop.dq("run", "--debug")
        assert result.status == 3 and "SignatureDoesNotMatch" in result.out + result.err
        told += [result.out, result.err]
    assert not any(secret in "".join([*told, *capfd.readouterr()]) for secret in (s3.key, s3.secret))
    assert files_with(s3_shop.lake, "signaturedoesnotmatch")
    assert [files_with(folder, s3.key.lower(), s3.secret) for folder in (s3_shop.lake, s3_shop.root)] == [[], []]


@pytest.mark.parametrize(
    ("settings", "status", "told"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hunter2hunter2"}, 3, "Check the AWS credentials"),
        ({"AWS_ACCESS_KEY_ID": "hunter2hunter2"}, 3, "Check the AWS credentials"),
        ({"AWS_PROFILE": "absent"}, 2, "The AWS settings cannot be used"),
        ({"AWS_MAX_ATTEMPTS": "many"}, 2, "The AWS settings cannot be used"),
        ({"DQ_LEASE_SECONDS": "soon"}, 2, "Give a number of seconds"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_wrong_setting_is_named(s3_shop, monkeypatch, settings, status, told):
    s3_shop.ingest()
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    result = s3_shop.dq("status")
    assert result.status == status and told in result.err and "hunter2" not in result.err


def test_an_endpoint_may_not_have_a_password(s3, s3_shop, monkeypatch):
    s3_shop.ingest()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint.replace("//", "//ann:hunter2@"))
    result = s3_shop.dq("status")
    assert result.status == 2 and "AWS_ACCESS_KEY_ID" in result.err and "hunter2" not in result.err


@pytest.mark.parametrize(
    ("storage", "status", "told"),
    [
        ("s3://no-such-bucket/lake", 3, "The bucket of s3://no-such-bucket/lake"),
        ("s3://ann:hunter2@dq-tests/lake", 2, "dq.yaml:3: storage must be s3://BUCKET/PREFIX"),
        ("s3://dq-tests/a//b", 2, 'must have no "//"'),
    ],
)
def test_a_wrong_address_is_named(s3, shop, storage, status, told):
    (shop := Shop(shop.root, storage=storage)).ingest()
    result = shop.dq("status")
    assert result.status == status and told in result.err and "hunter2" not in result.err


def test_a_profile_serves_both_libraries(s3, s3_shop, proxy, tmp_path):
    keys = f"aws_access_key_id = {s3.key}\naws_secret_access_key = {s3.secret}\nendpoint_url = {s3.endpoint}\n"
    config = write_file(tmp_path / "config", f"[profile lake]\nregion = us-east-1\n{keys}")
    kept = {name: s3.environment[name] for name in ("AWS_EC2_METADATA_DISABLED", "AWS_SHARED_CREDENTIALS_FILE")}
    # Only delta-rs reads this one. Should it miss the profile's endpoint, it still stays on this machine.
    kept |= {"AWS_ENDPOINT": proxy.environment["AWS_ENDPOINT_URL"]}
    s3_shop.ingest()
    s3_shop.land("n / 1")
    code = "import sys, pathlib, dq_assets_tests.pipeline.cases as c; c.INGEST.perform(pathlib.Path(sys.argv[1]))"
    environment = kept | {"AWS_CONFIG_FILE": str(config), "AWS_PROFILE": "lake", "PYTHONPATH": ":".join(sys.path)}
    subprocess.run([sys.executable, "-c", code, s3_shop.root], env=environment, check=True)
    assert (s3_shop.rows("bronze.t", "n"), proxy.requests) == (["1"], [])


def test_without_the_extra_it_says_which_to_install(s3, shop, monkeypatch):
    monkeypatch.setattr(client, "find_spec", lambda name: None)
    shop.declare(f"dq.ingest('bronze.u', '{new_address('landing')}')")
    for result in (shop.dq("validate"), Shop(shop.root, storage=new_address()).dq("run")):
        assert result.status == 2 and 'pip install ".[s3]"' in result.err


def test_the_requests_of_an_update_do_not_grow_with_its_history(s3_shop, proxy):
    """Both are as far from a checkpoint. system.files and system.usage have a small file for each batch, for a time."""
    s3_shop.silver(RULE, schema="n INT")
    counts = []
    for n in range(1, 24):
        s3_shop.land(f"n / {n} / -{n}")
        s3_shop.update("bronze.t")
        if n in (13, 23):
            proxy.requests.clear()
            assert Worker(s3_shop.root, UPDATE, environment=proxy.environment).finish() == 0
            print(f"batch {n}: {Counter(request.method for request in proxy.requests)}")
            small = ("/system/files/part-", "/system/usage/")
            counts.append(sum(not (one.is_of_a_lock or any(map(one.key.count, small))) for one in proxy.requests))
        else:
            s3_shop.update("silver.t")
    assert counts[1] <= counts[0] + 5 < 350


def test_a_gateways_404_is_an_outage_and_opens_no_gate(s3_shop, proxy, monkeypatch, impatient):
    gold = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"'
    s3_shop.silver('expect_or_fail("positive", "n > 0")', more=gold)
    for lines in ("n / 1", "n / -1"):
        s3_shop.land(lines)
        s3_shop.run()
    proxy.use(monkeypatch)

    def gateway(request):
        is_down = request.key.endswith("standing/silver.t.json") and not request.is_write
        return Answer(404, b"404 page not found" * (request.method == "GET")) if is_down else proxy.forward(request)

    proxy.meddle = gateway
    assert s3_shop.run("gold.g")["gold.g"].error.exit_status == 3
    with pytest.raises(client.Unavailable):
        (s3_shop.lake / "_dq/standing/silver.t.json").exists()
    proxy.meddle = proxy.forward
    assert s3_shop.run("gold.g")["gold.g"].status == "blocked"


@pytest.mark.parametrize(("is_answered", "status", "words"), [(True, 0, ""), (False, 3, "may have been made")])
def test_an_outage_after_a_repairs_commit_does_not_ask_for_it_again(
    s3_shop, proxy, monkeypatch, impatient, is_answered, status, words
):
    s3_shop.silver(RULE, schema="n INT")
    s3_shop.land("n / -5")
    s3_shop.update()
    proxy.use(monkeypatch)
    committed = []

    def down_after_the_commit(request):
        if committed and not (is_answered and (not request.is_write or request.commits_to("silver/t"))):
            return refusal(503, "ServiceUnavailable")
        answer = proxy.forward(request)
        committed.extend([request] * request.commits_to("silver/t"))
        return answer if is_answered or not committed else None

    proxy.meddle = down_after_the_commit
    mend = ["--where", "n < 0", "--set", "n = n * 100", "--reason", "cents"]
    result = s3_shop.dq("quarantine", "repair", "silver.t", *mend)
    assert result.status == status and words in " ".join(result.err.split())
    proxy.meddle = proxy.forward
    s3_shop.update()
    assert s3_shop.held("_repairs") == ['{"n": "-500"}']


def test_a_failure_that_cannot_close_its_gate_is_status_3(s3_shop, proxy, monkeypatch, impatient):
    s3_shop.silver('expect_or_fail("positive", "n > 0")')
    s3_shop.land("n / -1")
    proxy.use(monkeypatch)
    proxy.meddle = lambda one: (
        refusal(503, "SlowDown") if one.is_write and "standing/silver" in one.key else proxy.forward(one)
    )
    error = s3_shop.run()["silver.t"].error
    assert error.exit_status == 3 and 'rule "positive"' in str(error) and "gate could not be closed" in str(error)


def test_a_compaction_whose_answer_is_lost_is_no_failure(s3_shop, proxy, monkeypatch):
    s3_shop.silver()
    for n in range(2):
        s3_shop.land(f"n / {n}")
        s3_shop.update()
    proxy.use(monkeypatch)
    lost = []

    def lose_the_first(request):
        answer, is_first = proxy.forward(request), request.commits_to("silver/t") and not lost
        lost.extend([request] * is_first)
        return refusal(500, "InternalError") if is_first else answer

    proxy.meddle = lose_the_first
    assert s3_shop.dq("maintain", "silver.t").status == 0 and b"OPTIMIZE" in lost[0].body
    assert (s3_shop.rows("silver.t", "n"), len(s3_shop.delta("silver.t").file_uris())) == (["0", "1"], 1)


def test_an_object_that_is_named_alone_and_denied_fails_its_update(s3_shop, proxy, monkeypatch):
    write_file(file := S3Path.parse(new_address("a.csv")), "n\n1\n")
    s3_shop.declare("", f"import dq_assets as dq\ndq.ingest('bronze.t', '{file}')\n")
    proxy.use(monkeypatch)
    proxy.meddle = lambda one: refusal(403, "AccessDenied") if one.key.endswith("a.csv") else proxy.forward(one)
    assert s3_shop.run()["bronze.t"].error.exit_status == 3


@pytest.mark.parametrize(
    ("on_duplicate", "to", "rows"), [("load", "done/a.csv", 1), ("refuse", "b.csv", 1), ("load", "b.csv", 2)]
)
def test_a_moved_object_is_not_loaded_again(s3_shop, on_duplicate, to, rows):
    landing = S3Path.parse(new_address("landing"))
    write_file(landing / "a.csv", "n\n1\n")
    ingest = f"dq.ingest('bronze.t', '{landing}', on_duplicate_file='{on_duplicate}')"
    s3_shop.declare("", f"import dq_assets as dq\n{ingest}\n")
    s3_shop.update()
    time.sleep(1.1)  # An object's time is in whole seconds.
    (landing / "a.csv").copy_to(landing / to)
    (landing / "a.csv").unlink()
    s3_shop.update()
    assert (len(s3_shop.rows("bronze.t")), s3_shop.refusals()) == (rows, [])
