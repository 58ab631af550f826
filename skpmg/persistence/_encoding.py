"""From an estimator to JSON values and a list of arrays. `_decoding` is the inverse."""

import functools
import inspect
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skpmg.persistence._foreign import dump_foreign
from skpmg.persistence._types import (
    IN_MEMORY,
    fields_of,
    is_fitted_attribute,
    kind_of_file,
    name_of,
)

PLAIN_DTYPES = "biufU"


class Encoder:
    """Lists objects after their parts, each once however many others refer to it."""

    def __init__(self) -> None:
        self.types: dict[str, list[str]] = {}
        self.objects: list[list[Any]] = []
        self.arrays: list[tuple[str, np.ndarray]] = []  # with the kind of file that each goes in
        self.foreign: list[int] = []  # the arrays that hold skops archives
        self.functions: dict[str, str] = {}  # from the key to pass at load to a description
        self._function_keys: dict[Any, str] = {}
        # Holds each value, so that its id stays its own.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any, field: str, kind: str = IN_MEMORY) -> Any:
        """Return the JSON for a value, which was found in the attribute `field`."""
        if isinstance(value, np.generic) and value.dtype.kind in PLAIN_DTYPES:
            return {"scalar": [value.dtype.str, self.encode(value.item(), field)]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._compound(value, field, kind)
        return self._seen[id(value)][1]

    def _compound(self, value: Any, field: str, kind: str) -> Any:
        def each(items: Any) -> list[Any]:
            return [self.encode(item, field, kind) for item in items]

        if isinstance(value, np.ndarray):
            if value.dtype.kind in PLAIN_DTYPES:
                return {"array": self._add_array(value, kind)}
            if value.dtype == object:
                return {"object_array": [list(value.shape), each(value.flat)]}
        if name := name_of(value):
            return {"object": self._add_object(value, name)}
        if isinstance(value, list):
            return each(value)
        for container in (tuple, set, frozenset):
            if isinstance(value, container):
                return {container.__name__: each(value)}
        if isinstance(value, Mapping):
            return {"dict": [each(item) for item in value.items()]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, os.PathLike):
            return {"path": os.fspath(value)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), field)}
        if callable(value) and not (hasattr(value, "get_params") or hasattr(value, "transform")):
            return {"function": self._add_function(value, field)}
        if type(value).__module__.startswith("skpmg."):
            raise TypeError(f"{field} holds a {type(value).__name__}, which a model file cannot.")
        archive = np.frombuffer(dump_foreign(value, field), np.uint8)
        self.foreign.append(self._add_array(archive, IN_MEMORY))
        return {"skops": len(self.foreign) - 1}

    def _add_array(self, array: np.ndarray, kind: str) -> int:
        self.arrays.append((kind, array))
        return len(self.arrays) - 1

    def _add_object(self, value: Any, name: str) -> int:
        # A cache is a folder of pickles, so a model file never points to one.
        arguments = [
            None
            if field == "memory"
            else self.encode(getattr(value, field), field, kind_of_file(name, field))
            for field in self.types.setdefault(name, fields_of(name))
        ]
        state = value.__getstate__() if isinstance(value, BaseEstimator) else {}
        fitted = {k: self.encode(v, k) for k, v in state.items() if is_fitted_attribute(k)}
        self.objects.append([name, arguments, fitted])
        return len(self.objects) - 1

    def _add_function(self, function: Any, field: str) -> str:
        """Name a function after its parameter. Copies that cloning made get the same name."""
        is_described = inspect.isroutine(function) or isinstance(function, functools.partial)
        identity = field, repr(function if is_described else type(function))
        if identity not in self._function_keys:
            n_earlier = sum(other == field for other, _ in self._function_keys)
            key = self._function_keys[identity] = f"{field}_{n_earlier + 1}" if n_earlier else field
            self.functions[key] = getattr(function, "__qualname__", type(function).__qualname__)
        return self._function_keys[identity]
