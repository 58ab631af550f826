"""A model of each version of the format still loads, and still gives its answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import skpmg
from skpmg.persistence._folder import FORMAT_VERSION
from skpmg.persistence._types import HOMES, fields_of

HERE = Path(__file__).parent
ADVICE = (
    "What is saved has changed. If this version of the format is released, add a version that "
    f"can still read it; if not, run: python tests/persistence/make_version_{FORMAT_VERSION}.py"
)


def test_the_schema_is_that_of_the_kept_model():
    kept = json.loads((HERE / f"version_{FORMAT_VERSION}" / "schema.json").read_text())
    assert {name: " ".join(sorted(fields_of(name))) for name in HOMES} == kept, ADVICE


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_kept_model_gives_its_answers(version):
    model = skpmg.load(HERE / f"version_{version}" / "model")
    with np.load(HERE / f"version_{version}" / "expected.npz") as expected:
        gaps = np.abs(np.stack(model.predict_proba(expected["images"])) - expected["probabilities"])
    # BLAS differs between machines, which can change a match or a superpixel.
    assert gaps.mean() < 0.02, ADVICE
