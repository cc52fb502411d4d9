"""Each kind of file in a lake is damaged in turn, in one way that the seed picks. DQ_EVERY_DAMAGE=1 tries every way."""

import os
import random
import shutil

import pytest

from dq_assets.errors import DqError
from dq_assets.maintenance.recovery.steps import renew_format
from dq_assets.maintenance.upkeep import maintain
from dq_assets.storage.system_tables import BOOKKEEPING
from dq_assets_tests.maintenance import busy_shop
from dq_assets_tests.maintenance.busy_shop import AFTER, BEFORE, amounts
from dq_assets_tests.projects import Shop

pytestmark = [pytest.mark.slow, pytest.mark.local_lake("it damages files in place")]
SEED = os.environ.get("DQ_DAMAGE_SEED", "1")


def flip(file, content):
    at = len(content) // 3
    file.write_bytes(content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :])


def misspell(file, content):
    """It stays JSON, or Parquet that Arrow reads."""
    file.write_bytes(content.replace(b"partitionValues", b"partitionVa|ues").replace(b"_origin_row", b"_originOrow"))


WAYS = {
    "deleted": lambda file, content: file.unlink(),
    "emptied": lambda file, content: file.write_bytes(b""),
    "zeroed": lambda file, content: file.write_bytes(bytes(len(content))),
    "cut": lambda file, content: file.write_bytes(content[: len(content) // 2]),
    "flipped": flip,
    "misspelled": misspell,
}
OWN = ["bronze/t", "silver/t", "gold/g", "quarantine/bronze_t", "quarantine/silver_t", "_dq/deleted/silver/t"]
LOGS = [name.replace(".", "/") for name in (*BOOKKEEPING, "system.event_log", "system.rules", "system.usage")]
KINDS = [
    *((folder, kind) for folder in OWN + LOGS for kind in ("data", "last entry", "folder")),
    *((folder, kind) for folder in ("bronze/t", "silver/t", "system/ledger") for kind in ("earlier entry", "log")),
    *((folder, kind) for folder in ("bronze/t", "quarantine/silver_t") for kind in ("checkpoint", "last checkpoint")),
    *((folder, "folder") for folder in ("_dq", "_dq/standing", "_dq/locks", "_dq/verified", "system")),
    *(
        (f"_dq/{name}.json", "file")
        for name in ("format", "standing/bronze.t", "standing/silver.t", "verified/silver.t")
    ),
]


def cases():
    for folder, kind in KINDS:
        ways = ["deleted"] if kind in ("folder", "log") else list(WAYS)[:5]
        # No seed fixes what a flip hits, since the files have random names and the time in them.
        picked = [random.Random(f"{SEED} {folder} {kind}").choice(ways[:4])]
        picked = ways if os.environ.get("DQ_EVERY_DAMAGE") else picked
        yield from ((folder, kind, way) for way in picked)
    yield from ((folder, "last entry", "misspelled") for folder in ("bronze/t", "system/conventions"))
    yield "silver/t", "data", "misspelled"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return busy_shop.build(Shop(tmp_path_factory.mktemp("whole") / "shop"))


def damage(shop, folder, kind, way, rng):
    place = shop.lake / folder
    log = place / "_delta_log"
    if kind in ("folder", "log"):
        return shutil.rmtree(place if kind == "folder" else log)
    if "checkpoint" in kind:
        assert [one.error for one in maintain(shop.start()).tables if one.error] == []
    files = {
        "file": lambda: [place],
        "data": lambda: sorted(
            (place / uri for uri in shop.delta(folder.replace("/", ".")).file_uris()), key=os.path.getmtime
        ),
        "last entry": lambda: sorted(log.glob("*.json"))[-1:],
        "earlier entry": lambda: sorted(log.glob("*.json"))[:-1],
        "checkpoint": lambda: sorted(log.glob("*.checkpoint.parquet"))[-1:],
        "last checkpoint": lambda: [log / "_last_checkpoint"],
    }[kind]()
    file = rng.choice(files)
    print(f"{file} is {way}")
    WAYS[way](file, file.read_bytes())


def stops_of(shop):
    try:
        return [str(outcome.error) for outcome in shop.run().values() if outcome.error]
    except DqError as error:
        return [str(error)]


@pytest.mark.parametrize("folder, kind, way", list(cases()))
def test_the_rows_are_right_or_the_run_stops_and_names_the_way_out(whole, tmp_path, folder, kind, way):
    shop, rng = whole.copy(tmp_path / "shop"), random.Random(f"{SEED} {folder} {kind} {way}")
    assert not shop.gate().is_closed
    damage(shop, folder, kind, way, rng)
    # An audit has the gate close at what it finds, so some runs have to do without one.
    if rng.random() < 0.5 and shop.dq("audit").status == 0:
        busy_shop.verify(shop, has_another=False)
    busy_shop.land_another(shop)
    stops = stops_of(shop)
    if folder != "gold/g":
        assert amounts(shop, "gold.g") in ((BEFORE, AFTER) if stops else (AFTER,))
    if stops or shop.dq("audit").status:
        print(*stops, sep="\n")
        assert all("dq recover" in stop for stop in stops[:1])
        renew_format(shop.lake)
        if folder == "system":
            # No record is left of the size of the batch that held a row, so its max_rate cannot be shown to hold.
            assert shop.dq("recover", "--reason", "a test").status == 1
            assert shop.dq("gate", "open", "silver.t", "--reason", "a test").status == 0
        busy_shop.recovered(shop)
        shop.update()
    busy_shop.verify(shop)
