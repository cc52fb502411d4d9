"""What `shutil` does for a folder, whether it is on a disk or on S3."""

import shutil
from pathlib import Path


def remove_tree(folder):
    if isinstance(folder, Path):
        return shutil.rmtree(folder)
    for file in list(folder.rglob("*")):
        file.unlink()


def copy_tree(source, target):
    if isinstance(source, Path) and isinstance(target, Path):
        return shutil.copytree(source, target, dirs_exist_ok=True)
    for file in [file for file in source.rglob("*") if file.is_file()]:
        write_file(target / file.relative_to(source).as_posix(), file.read_bytes())


def write_file(file, content):
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file
