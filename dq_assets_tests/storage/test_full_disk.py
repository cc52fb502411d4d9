"""A real ENOSPC at several steps of the commit. DQ_DISK_LEVELS=100 tries each page."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dq_assets_tests.pipeline.cases import CASES
from dq_assets_tests.projects import REPOSITORY, Shop

LEVELS = os.environ.get("DQ_DISK_LEVELS", "4")
NAMES = ("append", "replay")
PRIVATELY = ("unshare", "--user", "--map-root-user", "--mount")

pytestmark = [pytest.mark.slow, pytest.mark.local_lake("it fills the disk")]


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    probe = [*PRIVATELY, "mount", "-t", "tmpfs", "tmpfs", folder]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this machine allows no tmpfs in a private mount namespace")
    for name in NAMES:
        CASES[name].prepare(Shop(folder / name))
    command = [*PRIVATELY, sys.executable, "-m", "dq_assets_tests.storage.full_disk", folder, LEVELS, *NAMES]
    output = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_is_named_and_nothing_is_lost_once_there_is_room(endings, name):
    own = [ending for ending in endings if ending["case"] == name]
    for ending in own:
        assert ending["exit_status"] == 3, ending
        assert re.fullmatch(r"The disk .*(is full|No space left).*run again.", ending["message"]), ending
        CASES[name].verify(Shop(Path(ending["project"])))
    # The disk filled both before the table's commit and after it.
    assert [ending["rows"] == CASES[name].rows for ending in (own[0], own[-1])] == [False, True]
