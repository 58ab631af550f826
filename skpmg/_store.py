"""Where large arrays are kept: on the heap or, with `storage`, in memory-mapped files."""

import contextlib
import mmap
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

_FIRST_CHUNK, _LARGEST_CHUNK, _ALIGNMENT = 1 << 22, 1 << 32, 64
# A chunk is this share of those alive, which bounds both the open files and the space that the
# last live array in a chunk can hold on to.
_CHUNK_SHARE = 8


class _Chunk(mmap.mmap):
    """A mapped file that is filled from its start, and deleted when no array is left in it."""

    path: str
    used = 0

    @classmethod
    def create(cls, folder: Path, size: int) -> "_Chunk":
        folder.mkdir(parents=True, exist_ok=True)
        handle, path = tempfile.mkstemp(".chunk", "skpmg-", folder)
        try:
            with open(handle, "r+b") as file:
                file.truncate(size)
                chunk = cls(handle, size)
        except OSError:
            os.remove(path)
            raise
        chunk.path = path
        weakref.finalize(chunk, _delete, path, os.getpid())
        return chunk

    def has_room(self, n_bytes: int) -> bool:
        return self.used + n_bytes <= len(self) and os.path.exists(self.path)

    def append(self, array: np.ndarray) -> np.ndarray:
        # Writing through the map would kill the process when the disk is full; this raises.
        with open(self.path, "r+b") as file:
            file.seek(self.used)
            file.write(np.ascontiguousarray(array).data)
        kept = np.frombuffer(self, array.dtype, array.size, self.used)
        self.used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return kept.reshape(array.shape)


class _Chunks:
    """This process's chunks. All stores share them, so many small calls do not open many files."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.filling = weakref.WeakValueDictionary[tuple[Path, bool], _Chunk]()
        self.alive = weakref.WeakSet[_Chunk]()


_chunks = _Chunks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Chunks.__init__(_chunks))


class Store:
    """Moves arrays into files of this process's own, in a folder that any number may share.

    With no folder, arrays stay in memory.
    """

    def __init__(self, folder: Any = None) -> None:
        self.folder = None if folder is None else Path(folder).absolute()

    def keep(self, array: np.ndarray, is_lasting: bool = False) -> np.ndarray:
        """Return an equal array that lives where this store keeps things.

        Lasting arrays have files apart, or they would keep every outdated graph's on the disk.
        """
        if self.folder is None or array.size == 0:
            return array
        with _chunks.lock:
            chunk = _chunks.filling.get((self.folder, is_lasting))
            if chunk is None or not chunk.has_room(array.nbytes):
                share = sum(other.used for other in _chunks.alive) // _CHUNK_SHARE
                size = max(array.nbytes, _FIRST_CHUNK, min(share, _LARGEST_CHUNK))
                chunk = _chunks.filling[self.folder, is_lasting] = _Chunk.create(self.folder, size)
                _chunks.alive.add(chunk)
            return chunk.append(array)


def _delete(path: str, owner: int) -> None:
    if owner == os.getpid():  # a forked child leaves its parent's files alone
        with contextlib.suppress(OSError):
            os.remove(path)
