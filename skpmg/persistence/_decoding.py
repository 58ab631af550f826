"""From a manifest and its arrays back to an estimator."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skpmg.inputs import object_array
from skpmg.persistence._errors import ModelFileError
from skpmg.persistence._foreign import load_foreign
from skpmg.persistence._types import HOMES, fields_of, is_fitted_attribute, type_named


def check_types(types: Mapping[str, list[str]], written_by: str) -> None:
    """Refuse a model whose parts differ from this version's."""
    for name, fields in types.items():
        expected = fields_of(name) if name in HOMES else None
        if expected is None or sorted(fields) != sorted(expected):
            found = f"has the fields {fields}, not {expected}" if expected else "is an unknown type"
            raise ModelFileError(
                f"In this model, {name!r} {found}. Load it with skpmg {written_by}, which wrote it."
            )


def check_functions(needed: Mapping[str, str], given: Mapping[str, Any]) -> None:
    if given.keys() != needed.keys() or not all(map(callable, given.values())):
        wanted = ", ".join(f"{key!r}: {name}" for key, name in needed.items())
        raise ValueError(
            f"A model file holds no code, so load needs the functions that the model was fitted "
            f"with, and no others. Pass functions={{{wanted}}}."
        )


def decode_model(
    manifest: Mapping[str, Any],
    arrays: Sequence[np.ndarray],
    trusted: Sequence[str],
    functions: Mapping[str, Any],
    memory: Any,
) -> Any:
    """Build every object of a manifest; the last is the model."""
    foreign = load_foreign([arrays[index].tobytes() for index in manifest["skops"]], trusted)
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, dict):
            ((tag, content),) = value.items()
            return readers[tag](content)
        return [decode(item) for item in value] if isinstance(value, list) else value

    readers: dict[str, Callable[[Any], Any]] = {
        "array": arrays.__getitem__,
        "object": objects.__getitem__,
        "skops": foreign.__getitem__,
        "function": functions.__getitem__,
        "tuple": lambda items: tuple(decode(items)),
        "set": lambda items: set(decode(items)),
        "frozenset": lambda items: frozenset(decode(items)),
        "dict": lambda pairs: dict(decode(pairs)),
        "range": lambda limits: range(*limits),
        "float": float,
        "path": Path,
        "scalar": lambda pair: np.dtype(pair[0]).type(decode(pair[1])),
        "object_array": lambda pair: object_array(decode(pair[1])).reshape(pair[0]),
        "random_state": lambda state: _random_state(decode(state)),
    }
    for name, values, fitted in manifest["objects"]:
        arguments = dict(zip(manifest["types"][name], decode(values), strict=True))
        if "memory" in arguments:
            arguments["memory"] = None if name == "Pipeline" else memory
        built = type_named(name)(**arguments)
        for attribute in filter(is_fitted_attribute, fitted):
            vars(built)[attribute] = decode(fitted[attribute])
        objects.append(built)
    return objects[-1]


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
