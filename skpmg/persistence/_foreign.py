"""scikit-learn estimators that are not ours, which skops stores without pickle."""

from collections.abc import Sequence
from typing import Any

from skpmg.persistence._errors import ModelFileError

# What unary="boosted" holds beyond the types that skops trusts itself.
_OUR_PARTS = {
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.utils._bunch.Bunch",
}


def _skops() -> Any:
    try:
        import skops.io
    except ImportError as error:
        raise ImportError(
            "This model holds scikit-learn estimators, which are stored with skops. "
            'Install it with: pip install "skpmg[persistence]"'
        ) from error
    return skops.io


def dump_foreign(value: Any, field: str) -> bytes:
    skops = _skops()
    try:
        data = skops.dumps(value)
        # skops writes some things that it cannot read, such as lambdas.
        skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    except Exception as error:
        raise TypeError(
            f"{field} holds a {type(value).__name__}, which cannot be stored without pickle "
            f"({error}). Define its classes and functions at the top of a module, and keep only "
            "arrays and plain values in it."
        ) from error
    return data


def load_foreign(parts: Sequence[bytes], trusted: Sequence[str]) -> list[Any]:
    """Load all the parts, or none if any holds a type that the user has not named."""
    if not parts:
        return []
    skops = _skops()
    found = {name for data in parts for name in skops.get_untrusted_types(data=data)}
    if unknown := sorted(found - _OUR_PARTS - set(trusted)):
        raise ModelFileError(
            f"This model holds types that are not trusted by default, since loading them may run "
            f"their code. If you trust each of them, pass trusted={sorted({*trusted, *unknown})}."
        )
    return [skops.loads(data, trusted=sorted(found)) for data in parts]
