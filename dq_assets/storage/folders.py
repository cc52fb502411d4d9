"""Moving, copying and removing whole folders of the lake. Each takes single files too."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from dq_assets.spec.places import Place
from dq_assets.storage.delta.drafts import DRAFT
from dq_assets.storage.files import copy_file, flush, make_folder, remove_files
from dq_assets.storage.s3.leases import verify_held
from dq_assets.storage.s3.paths import S3Path


def carry(pairs: Iterable[tuple[Place, Place]]) -> None:
    """Afterwards the second of each pair has what the first had. On S3, which cannot move, the first still has it too.

    It can be repeated until the first is removed.
    """
    for source, target in pairs:
        if isinstance(source, S3Path):
            for file in _objects(source):
                verify_held()
                copy_file(file, target / str(file.relative_to(source)) if file != source else target)
        elif source.exists():
            assert isinstance(target, Path)
            make_folder(target.parent)
            source.rename(target)
            flush(target.parent)
            flush(source.parent)


def remove(places: Iterable[Place]) -> None:
    for place in places:
        if isinstance(place, S3Path):
            remove_files(_objects(place))
        elif place.is_dir():
            shutil.rmtree(place)
            flush(place.parent)
        else:
            remove_files([place])


def copy_here(source: Place, target: Place) -> None:
    """To this machine, for work that is thrown away. What is never written again in place is only linked."""
    assert isinstance(target, Path)
    if isinstance(source, S3Path):
        files: list[Place] = [*_objects(source)]
    else:
        files = [source] if source.is_file() else [one for one in source.rglob("*") if one.is_file()]
    for file in files:
        name = str(file)[len(str(source)) + 1 :]
        if DRAFT in name:
            continue
        (copy := target / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(file, S3Path):
            file.download(copy)
        elif file.suffix == ".parquet" or file.stem.isdigit():
            copy_file(file, copy)
        else:
            shutil.copy2(file, copy)


def _objects(place: S3Path) -> list[S3Path]:
    return list(place.objects()) or ([place] if place.is_file() else [])
