"""The `memory` parameter: results kept under a key that names all they depend on."""

import hashlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import sklearn
from sklearn.utils.validation import check_memory

import skpmg

T = TypeVar("T")


def fingerprint(*parts: Any) -> str:
    """Hash arrays by content, and anything else by its ``repr``."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(f"{part!r};".encode())
    return digest.hexdigest()[:32]


def random_seed(*parts: Any) -> int:
    """Derive a seed from what a piece of work is, so that its place in a batch does not matter."""
    return int(fingerprint(*parts)[:15], 16)


def open_memory(memory: Any) -> Any:
    """Validate a `memory` parameter; the result is None or has joblib's interface."""
    if memory is None:
        return None
    return check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)


def _evaluate(version: str, key: str, compute: Callable[[], T]) -> T:
    return compute()


def remember(memory: Any, key: str, compute: Callable[[], T]) -> T:
    """Return ``compute()``, from the cache if these library versions have met `key` before."""
    if memory is None:
        return compute()
    cached = open_memory(memory).cache(_evaluate, ignore=["compute"])
    return cached(f"{skpmg.__version__} {sklearn.__version__}", key, compute)
