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

_FIRST_CHUNK, _LARGEST_CHUNK, _ALIGNMENT = 1 << 22, 1 << 28, 64


class Store:
    """Moves arrays into files of its own in a folder, which any number of stores may share.

    A file is deleted when the last array in it is dropped. With no folder, arrays stay in memory.
    """

    def __init__(self, folder: Any = None) -> None:
        self.folder = None if folder is None else Path(folder).absolute()
        self._lock = threading.Lock()
        self._chunk: mmap.mmap | None = None
        self._path, self._used, self._owner = "", 0, 0

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Store, (self.folder,)

    def keep(self, array: np.ndarray) -> np.ndarray:
        """Return an equal array that lives where this store keeps things."""
        if self.folder is None or array.size == 0:
            return array
        with self._lock:
            size = len(self._chunk) if self._chunk is not None else 0
            if self._used + array.nbytes > size or self._owner != os.getpid():
                self._open_chunk(max(array.nbytes, _FIRST_CHUNK, min(2 * size, _LARGEST_CHUNK)))
            assert self._chunk is not None
            # Writing through the map would kill the process when the disk is full; this raises.
            with open(self._path, "r+b") as file:
                file.seek(self._used)
                file.write(np.ascontiguousarray(array).data)
            kept = np.frombuffer(self._chunk, array.dtype, array.size, self._used)
            self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return kept.reshape(array.shape)

    def _open_chunk(self, size: int) -> None:
        assert self.folder is not None
        self.folder.mkdir(parents=True, exist_ok=True)
        handle, self._path = tempfile.mkstemp(".chunk", "skpmg-", self.folder)
        with open(handle, "r+b") as file:
            file.truncate(size)
            self._chunk = mmap.mmap(handle, size)
        self._used, self._owner = 0, os.getpid()
        weakref.finalize(self._chunk, _delete, self._path, self._owner)


def _delete(path: str, owner: int) -> None:
    if owner == os.getpid():  # a forked child leaves its parent's files alone
        with contextlib.suppress(OSError):
            os.remove(path)
