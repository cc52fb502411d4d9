"""Disks whose power can be cut. A picture of one has what would be left, and `restore` makes a folder of that."""

import os
import shutil
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


class ModelDisk:
    """It keeps only what POSIX promises: a file's content once the file is flushed, and a name once its folder is.

    With `keeps_names`, names last even so. That is the worse case for a file that is named before it is flushed.
    """

    def __init__(self, folder, keeps_names):
        self.root, self._keeps_names = folder / "disk", keeps_names
        self.root.mkdir()
        self._flushed, self._open = {}, {}

    def settle(self):
        for path in (self.root, *self.root.rglob("*")):
            self.on_flush(path)

    def on_flush(self, path):
        self._flushed[self._pin(path)] = self._names_in(path) if path.is_dir() else path.read_bytes()

    def picture(self):
        return self._tree(self._pin(self.root), self.root)

    def restore(self, picture, folder):
        folder.mkdir()
        for name, content in picture.items():
            self.restore(content, folder / name) if isinstance(content, dict) else (folder / name).write_bytes(content)

    def close(self):
        for descriptor in self._open.values():
            os.close(descriptor)

    def _tree(self, inode, path):
        if not stat.S_ISDIR(os.fstat(self._open[inode]).st_mode):
            return self._flushed.get(inode, b"")
        names = self._names_in(path) if self._keeps_names else self._flushed.get(inode, {})
        return {name: self._tree(own, path / name) for name, own in names.items()}

    def _names_in(self, folder):
        return {entry.name: self._pin(entry) for entry in folder.iterdir() if not entry.is_symlink()}

    def _pin(self, path):
        """While it is open, no other file gets its number."""
        inode = path.stat().st_ino
        if inode not in self._open:
            self._open[inode] = os.open(path, os.O_PATH)
        return inode


class ImageDisk:
    """ext4 in a file. A copy of that file has just what the file system has sent to its device."""

    def __init__(self, folder):
        self.root, self._image, self._pictures = folder / "disk", folder / "disk.img", 0
        try:
            _call("mkfs.ext4", "-q", "-b", "4096", "-N", "4096", "-E", "lazy_itable_init=0", self._image, "24M")
            _mount(self._image, self.root)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("this machine lets no disk image be mounted")

    def settle(self):
        _call("sync", "--file-system", self.root)

    def on_flush(self, path):
        pass

    def picture(self):
        """The journal is committed first, as it is every few seconds, so names outlast content that is not flushed."""
        self._pictures += 1
        with (self.root / f"tick{self._pictures}").open("wb") as file:
            os.fdatasync(file)
        picture = self._image.with_name(f"{self._pictures}.img")
        _call("cp", "--sparse=always", self._image, picture)
        return picture

    def restore(self, picture, folder):
        _mount(picture, mounted := picture.with_suffix(".mounted"))
        try:
            shutil.copytree(mounted, folder, symlinks=True)
        finally:
            _call("umount", mounted)
        picture.unlink()

    def close(self):
        _call("umount", "--lazy", self.root)


@contextmanager
def before_each_flush(disk, act):
    real = os.fsync

    def fsync(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if path.is_relative_to(disk.root):
            act(path)
            disk.on_flush(path)
        real(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        yield


def _mount(image, folder):
    folder.mkdir()
    _call("mount", "-o", "loop,commit=600,noauto_da_alloc", image, folder)


def _call(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
