"""Two hosts, which share only a bucket, run the same project again and again. DQ_RACE_BATCHES=50 races for longer."""

import os
import random
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

from deltalake.exceptions import DeltaError

from dq_assets.storage.s3.paths import S3Path
from dq_assets_tests.folders import write_file
from dq_assets_tests.projects import Shop
from dq_assets_tests.services.s3_proxy import Proxy
from dq_assets_tests.services.s3_server import S3Server
from dq_assets_tests.services.storages import LEASE_SECONDS, new_address

BATCHES, ROWS, PATIENCE = max(12, int(os.environ.get("DQ_RACE_BATCHES", 0))), 20, 180
KILLED_IN, RESTARTED_IN = range(3, BATCHES, 4), {2: "part-", 5: "_delta_log/", 9: "sealed.tar"}
PIPELINE = """
@dq.table(name="silver.t", schema="id INT, n INT")
@dq.expect_or_quarantine("positive", "n > 0")
def t(): return "SELECT * FROM bronze.t"
"""
FOR_EVER = """
import sys
from dq_assets_tests.projects import dq
while True:
    result = dq("run", "--project", sys.argv[1])
    print(result.status, repr(result.err), flush=True)
"""


class Host:
    def __init__(self, folder, storage, landing, proxy):
        self.shop, self.proxy, self.log = Shop(folder / "project", storage=storage), proxy, folder / "log"
        self.shop.declare(PIPELINE, f"import dq_assets as dq\ndq.ingest('bronze.t', '{landing}')\n")
        self._own = {name: str(folder / name) for name in ("HOME", "DAGSTER_HOME", "TMPDIR")}
        for own in self._own:
            (folder / own).mkdir()
        write_file(folder / "DAGSTER_HOME/dagster.yaml", "telemetry: {enabled: false}\n")
        self.start()

    def start(self):
        environment = os.environ | self._own | self.proxy.environment
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", FOR_EVER, self.shop.root], env=environment, stdout=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()


class Mischief:
    """Happens once, in the first write from any host for which it is due."""

    def __init__(self):
        self.is_due, self.strike, self.count, self._once = None, None, 0, threading.Lock()

    def meddle(self, host, request):
        with self._once:
            strike = self.strike if request.is_write and self.strike and self.is_due(request) else None
            self.strike = None if strike else self.strike
        if not strike:
            return host.proxy.forward(request)
        answer = strike(host, request)
        self.count += 1
        return answer


def test_two_hosts_race_through_kills_and_restarts_of_the_server(tmp_path, monkeypatch):
    chance, mischief, server = random.Random(7), Mischief(), S3Server(tmp_path / "server")
    server.use(monkeypatch)
    monkeypatch.setenv("DQ_LEASE_SECONDS", LEASE_SECONDS)
    storage, landing = new_address(), new_address("landing")

    def kill(host, request):
        """The request lands all the same."""
        host.kill()
        return host.proxy.forward(request)

    def restart(host, request):
        sending = threading.Thread(target=host.proxy.forward, args=[request])
        sending.start()
        time.sleep(chance.uniform(0, 0.004))
        server.restart()
        sending.join()

    def has_arrived(id):
        with suppress(DeltaError, OSError):
            return id in hosts[0].shop.rows("silver.t", "id")

    with ExitStack() as stack:
        stack.enter_context(server)
        hosts = [Host(tmp_path / name, storage, landing, stack.enter_context(Proxy(server))) for name in "ab"]
        for host in hosts:
            stack.callback(host.kill)
            host.proxy.meddle = lambda request, host=host: mischief.meddle(host, request)
        for batch in range(BATCHES):
            struck = mischief.count + (batch in KILLED_IN or batch in RESTARTED_IN)
            if batch in KILLED_IN:
                steps = iter(range(chance.randrange(28), -1, -1))
                mischief.is_due, mischief.strike = lambda one, s=steps: not one.is_of_a_lock and not next(s), kill
            elif part := RESTARTED_IN.get(batch):
                mischief.is_due, mischief.strike = lambda one, p=part: "silver" in one.key and p in one.key, restart
            ids = range(batch * ROWS, (batch + 1) * ROWS)
            rows = "".join(f"{id},{1 if id % 5 < 4 else -1}\n" for id in ids)
            write_file(S3Path.parse(landing) / f"{batch:02}.csv", f"id,n\n{rows}")
            deadline = time.monotonic() + PATIENCE
            while not (mischief.count == struck and has_arrived(ids[0])):
                assert time.monotonic() < deadline, f"batch {batch} never arrived"
                time.sleep(0.2)
                for host in hosts:
                    if host.process.poll() is not None:
                        assert host.process.returncode == -9
                        host.start()
        for host in hosts:
            host.kill()

        shop, ids = hosts[0].shop, range(BATCHES * ROWS)
        assert shop.dq("audit", "--json").json["balanced"] is True
        assert sorted(map(int, shop.rows("bronze.t", "id"))) == list(ids)
        assert shop.rows("silver.t", "id") == [id for id in ids if id % 5 < 4]
        assert shop.held("id") == [id for id in ids if id % 5 == 4]
        tables = ("bronze.t", "silver.t")
        assert shop.rows("system.ledger", "table_name batch") == [(t, n + 1) for t in tables for n in range(BATCHES)]
    assert mischief.count == len(KILLED_IN) + len(RESTARTED_IN)
    for host in hosts:
        endings = host.log.read_text().splitlines()
        commits = sum(one.commits_to("silver/t") and b"dq.batch" in one.body for one in host.proxy.requests)
        print(
            f"{len(endings)} runs, {commits} commits to silver.t", *(one for one in endings if one[0] != "0"), sep="\n"
        )
        assert commits and {ending[0] for ending in endings} <= {"0", "3"}
