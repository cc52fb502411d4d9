"""Writing, copying and removing the lake's plain files, so that neither a crash nor a stale writer does harm."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dq_assets.spec.places import Place
from dq_assets.storage.s3.leases import verify_held
from dq_assets.storage.s3.paths import S3Path

_AT_ONCE = 8


def write_durably(path: Place, content: bytes) -> None:
    """After a crash the file is either whole or as it was. Hold a lock that covers it.

    The next write takes over a draft that a crash left, so that none keeps values which have since been erased.
    """
    if isinstance(path, S3Path):
        return _replace(path, content)
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def flush(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path) -> None:
    """With those above it, so that a power cut does not take it away with the files that were flushed in it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush(folder.parent)


def stands(marker: Place) -> bool:
    """Whether it was written, and not withdrawn."""
    if isinstance(marker, Path):
        return marker.exists()
    with suppress(FileNotFoundError):
        return marker.stat().st_size > 0
    return False


def withdraw(marker: Place) -> None:
    """On S3 it is emptied. Few servers can delete on a condition, so a stale writer could delete a newer one."""
    _replace(marker, b"") if isinstance(marker, S3Path) else remove_files([marker])


def copy_file(source: Place, target: Place) -> None:
    """Within one lake, to a name that is new. On S3 no byte passes through this process."""
    if isinstance(source, S3Path):
        assert isinstance(target, S3Path)
        return source.copy_to(target)
    assert isinstance(target, Path)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:
        shutil.copyfile(source, target)


def remove_files(files: Iterable[Place], in_order: bool = False) -> None:
    """They must have been listed under the lock that covers them. Then none can be a later holder's."""
    files = list(files)
    if files and isinstance(files[0], S3Path):
        verify_held()
        if files[1:] and not in_order:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(_AT_ONCE) as pool:
                list(pool.map(lambda file: file.unlink(), files))
            return
    for file in files:
        file.unlink(missing_ok=True)
    # Or a power cut could bring back a file with erased values.
    for folder in {file.parent for file in files if isinstance(file, Path)}:
        with suppress(FileNotFoundError):
            flush(folder)


def _replace(path: S3Path, content: bytes) -> None:
    while True:
        try:
            etag = path.afresh().stat().etag
        except FileNotFoundError:
            etag = None
        verify_held()
        if path.swap(etag, content):
            return
