"""A user who may read a lake in a folder, and not write it."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.local_lake("it sets the modes of files")


@pytest.fixture
def as_reader(shop):
    # In a namespace of its own, root is bound by a file's mode like anyone else.
    unprivileged = ["unshare", "--user"] if os.geteuid() == 0 else []
    if unprivileged and (not shutil.which("unshare") or subprocess.run([*unprivileged, "true"]).returncode):
        pytest.skip("this machine allows no user namespace, and root may write anything")
    shop.silver('expect_or_quarantine("a", "a > 1")', schema="a INT")
    shop.land("a / 1 / 2")
    shop.update()
    subprocess.run(["chmod", "-R", "a-w", shop.lake], check=True)
    command = [*unprivileged, sys.executable, "-m", "dq_assets"]
    yield lambda *words: subprocess.run([*command, *words], cwd=shop.root, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", shop.lake], check=True)


@pytest.mark.slow
def test_a_reader_can_query_and_is_told_why_it_has_no_status(as_reader, shop):
    query, status = as_reader("sql", "SELECT a + 40 AS n FROM silver.t"), as_reader("status")
    assert query.returncode == 0 and "42" in query.stdout
    message = " ".join(status.stderr.split())
    assert status.returncode == 3 and f"This user cannot write {shop.lake}/_dq/locks/" in message
    assert "use `dq sql`" in message and "--debug" not in message
