"""Pickles in which each large, immutable object stands apart, so that it can be sent only once."""

import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from skpmg._parallel import Shipped

_ALIGNMENT = 64


@dataclass(eq=False)
class Packing:
    """A pickle on the sending side. It refers to the object's arrays, and copies none."""

    payload: bytes
    buffers: list[pickle.PickleBuffer]
    parts: dict[str, Shipped]  # every shipped object within, by token, inner ones first
    token: str = field(default_factory=lambda: f"skpmg-{uuid.uuid4().hex}")

    def parcel(self) -> "Parcel":
        views = [np.frombuffer(buffer.raw(), np.uint8) for buffer in self.buffers]
        spans, size = [], 0
        for view in views:
            spans.append((size, size + len(view)))
            size += len(view) + -len(view) % _ALIGNMENT
        blob = np.zeros(size, np.uint8)
        for (start, stop), view in zip(spans, views, strict=True):
            blob[start:stop] = view
        return Parcel(self.token, self.payload, np.array(spans, np.int64), blob)


class Parcel:
    """A pickle on its way, and on the worker, where it is opened once."""

    def __init__(self, token: str, payload: bytes, spans: np.ndarray, blob: np.ndarray) -> None:
        self.token, self.payload, self.spans, self.blob = token, payload, spans, blob
        self._lock, self._content = threading.Lock(), list[Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.token, self.payload, self.spans, self.blob)

    def __sizeof__(self) -> int:
        return len(self.payload) + self.blob.nbytes

    def open(self, parts: Mapping[str, Any]) -> Any:
        with self._lock:
            if not self._content:
                # Kernels need aligned arrays, which a network frame does not promise.
                self.blob = self.blob.copy()
                buffers = [self.blob[start:stop] for start, stop in self.spans.tolist()]
                self._content.append(unpack(self.payload, parts, buffers))
            return self._content[0]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: Any, root: Any, known: Mapping[int, str] | None, **options: Any):
        super().__init__(file, protocol=5, **options)
        self.root, self.known, self.parts = root, known, dict[str, Shipped]()

    def persistent_id(self, value: Any) -> str | None:
        if not isinstance(value, Shipped) or value is self.root:
            return None
        if self.known is not None:
            return self.known.get(id(value))
        packing = packing_of(value)
        if packing.token not in self.parts:
            self.parts |= {**packing.parts, packing.token: value}
        return packing.token


_packings: dict[int, Packing] = {}
_lock = threading.RLock()


def packing_of(value: Shipped) -> Packing:
    """Pack an object once in its life."""
    with _lock:
        if id(value) not in _packings:
            _packings[id(value)] = pack(value.for_workers())
            weakref.finalize(value, _packings.pop, id(value))
        return _packings[id(value)]


def pack(value: Any, *, in_one_piece: bool = False) -> Packing:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    callback = None if in_one_piece else buffers.append
    pickler = _Pickler(stream, value, None, buffer_callback=callback)
    pickler.dump(value)
    return Packing(stream.getvalue(), buffers, pickler.parts)


def pack_reply(results: list[Any], parts: Mapping[str, Any]) -> bytes:
    """Pickle results with a token for each object that came from the caller."""
    stream = io.BytesIO()
    _Pickler(stream, None, {id(part): token for token, part in parts.items()}).dump(results)
    return stream.getvalue()


def unpack(payload: bytes, parts: Mapping[str, Any], buffers: Sequence[Any] = ()) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, token: str) -> Any:
            return parts[token]

    return Unpickler(io.BytesIO(payload), buffers=buffers).load()
