"""Performs cases on a tmpfs that has less and less room. It must run in a mount namespace of its own.

Each case is prepared in FOLDER/NAME. For each level of the disk, this prints how the command ended, as a line of
JSON, then frees the space, performs the command again, and copies the project to where the test can see it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from dq_assets.errors import DqError
from dq_assets_tests.pipeline.cases import CASES, copy_of
from dq_assets_tests.projects import Shop

PAGE = os.sysconf("SC_PAGE_SIZE")


def mount(disk):
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={1024 * PAGE}", "tmpfs", disk], check=True)


def free_pages(disk):
    return shutil.disk_usage(disk).free // PAGE


def pages_needed(command, prepared, disk):
    shop, before = copy_of(prepared, disk / "shop"), free_pages(disk)
    command.perform(shop.root)
    needed = before - free_pages(disk)
    shutil.rmtree(shop.root)
    return needed


def attempt(command, prepared, disk, pages, kept):
    shop, filler = copy_of(prepared, disk / "shop"), disk / "filler"
    filler.write_bytes(bytes((free_pages(disk) - pages) * PAGE))
    ending = {"pages": pages, "project": str(kept), "exit_status": 0, "message": ""}
    try:
        command.perform(shop.root)
    except DqError as error:
        ending |= {"exit_status": error.exit_status, "message": str(error)}
    ending["rows"] = shop.rows(command.table, "n")
    filler.unlink()
    command.perform(shop.root)
    shutil.move(shop.root, kept)
    return ending


def main(folder, levels, *names):
    folder, disk = Path(folder), Path(folder, "disk")
    disk.mkdir()
    mount(disk)
    for name in names:
        command, prepared = CASES[name].command, Shop(folder / name)
        needed = pages_needed(command, prepared, disk)
        for pages in sorted({needed * level // (int(levels) - 1) for level in range(int(levels))}):
            ending = attempt(command, prepared, disk, pages, folder / f"{name} with {pages} pages")
            print(json.dumps({"case": name, **ending}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
