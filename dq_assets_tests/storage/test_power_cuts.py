"""The power fails during a command, at moments that the seed picks, and just after it. DQ_CUTS sets how many."""

import os
import random
import shutil
import sys
from contextlib import closing
from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from dq_assets.erasure.forget import forget
from dq_assets.maintenance.upkeep import maintain
from dq_assets_tests.maintenance.busy_shop import recovered
from dq_assets_tests.projects import Shop, files_with
from dq_assets_tests.storage.disks import ImageDisk, ModelDisk, before_each_flush

pytestmark = [
    pytest.mark.local_lake("S3 has no power to cut"),
    pytest.mark.skipif(sys.platform != "linux", reason="it finds a flushed file's name in /proc"),
]
CUTS, SEED = int(os.environ.get("DQ_CUTS", "5")), os.environ.get("DQ_CUT_SEED", "1")
GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT id, n FROM silver.t"'


def forget_ann(shop):
    assert forget(*shop.on(), "name = 'annabel'", "asked", lambda secrets: []).unfinished == {}


def keep_nothing(shop):
    assert [one.error for one in maintain(shop.start(), (), timedelta()).tables if one.error] == []


COMMANDS = {
    "run": (lambda shop: shop.update(), [(1, 1), (2, 22), (4, 4), (5, 5)]),
    "replay": (lambda shop: shop.replay(), [(1, 1), (2, 2), (3, 3), (4, 4)]),
    "forget": (forget_ann, [(2, 2), (4, 4)]),
    "recover": (recovered, [(1, 1), (2, 2), (3, 3), (4, 4)]),
    "maintain": (keep_nothing, [(1, 1), (2, 2), (4, 4)]),
}
"""Each with the rows of silver afterwards."""
DISKS = {
    "ext4": ImageDisk,
    "flushed names": lambda folder: ModelDisk(folder, keeps_names=False),
    "all names": lambda folder: ModelDisk(folder, keeps_names=True),
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("prepared") / "shop")
    rule, schema = 'expect_or_quarantine("positive", "n > 0")', "id INT, n INT, name STRING"
    shop.silver(rule, schema=schema, keys="id", more=GOLD)
    for lines in ("1,1,annabel / 2,2,bob / 3,-3,cy", "4,4,di"):
        shop.land(f"id,n,name / {lines}")
        shop.update()
    shop.repair("id = 3", "n = 3")
    return shop


def read_every_table(shop):
    """As any other reader would, before dq-assets has had a chance to tidy up."""
    for log in (log for log in shop.lake.rglob("_delta_log") if "_dq_draft" not in str(log) and any(log.iterdir())):
        assert all(file.stat().st_size for file in log.iterdir()), log
        pa.table(DeltaTable(log.parent).scan())


def cut_during(name, disk, prepared, cuts):
    """Pictures of the disk: that many from while the command ran, and one from just after."""
    command, shop, flushes = COMMANDS[name][0], prepared.copy(disk.root / "shop"), []
    if name == "run":
        shop.write("landing/new.csv", "id,n,name\n2,22,bob\n5,5,ed\n6,-6,flo\n")
    if name == "recover":
        shop.delta("bronze.t").restore(1)
        shutil.rmtree(shop.lake / "quarantine/silver_t")
    if cuts:
        rehearsal = shop.copy(disk.root / "rehearsal")
        with before_each_flush(disk, flushes.append):
            command(rehearsal)
    moments = set(
        random.Random(f"{SEED} {name} {type(disk).__name__}").sample(range(len(flushes)), min(cuts, len(flushes)))
    )
    disk.settle()
    pictures, counted = [], iter(range(1 << 30))
    with before_each_flush(disk, lambda path: next(counted) in moments and pictures.append((path, disk.picture()))):
        command(shop)
    return pictures, disk.picture()


def verify_done(name, shop):
    read_every_table(shop)
    assert shop.rows("silver.t", "id n") == COMMANDS[name][1]
    if name == "forget":
        assert files_with(shop.lake, "annabel") == []
    for file in (shop.root / "landing").iterdir():
        file.unlink()
    shop.update()
    assert shop.rows("silver.t", "id n") == shop.rows("gold.g", "id n") == COMMANDS[name][1]
    assert shop.held("id") == ([3, 6] if name == "run" else [3])
    assert shop.differences() == []


def test_what_a_run_has_reported_survives(prepared, tmp_path):
    with closing(ModelDisk(tmp_path, keeps_names=False)) as disk:
        disk.restore(cut_during("run", disk, prepared, 0)[1], tmp_path / "after")
    verify_done("run", Shop(tmp_path / "after/shop"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", DISKS)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_cut_at_any_moment_leaves_a_lake_that_opens_and_loses_nothing(prepared, tmp_path, name, kind):
    with closing(DISKS[kind](tmp_path)) as disk:
        during, after = cut_during(name, disk, prepared, CUTS if kind == "ext4" else (CUTS + 1) // 2)
        disk.restore(after, tmp_path / "after")
        verify_done(name, Shop(tmp_path / "after/shop"))
        assert during
        for at, (path, picture) in enumerate(during):
            print(f"cut before {path} was flushed")
            disk.restore(picture, tmp_path / str(at))
            read_every_table(shop := Shop(tmp_path / f"{at}/shop"))
            COMMANDS[name][0](shop)
            verify_done(name, shop)
