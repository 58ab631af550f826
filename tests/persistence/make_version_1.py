"""Write the saved model of format version 1: ``python tests/persistence/make_version_1.py``.

Once a version is released its folder must never change. A new schema is then a new version.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import skpmg
from skpmg.datasets import make_scenes
from skpmg.persistence._types import HOMES, fields_of


def with_one_network(stage):
    """Equal arrays are stored once, which keeps the folder small."""
    return replace(stage, networks=stage.networks[-1:] * len(stage.networks))


if __name__ == "__main__":
    folder = Path(__file__).parent / "version_1"
    X, y = make_scenes(8, shape=(32, 40), random_state=0)
    y = [np.minimum(labels, 2) for labels in y]
    segmenter = skpmg.LatentCRFBoFSegmenter(n_words=8, max_iter=3, superpixel_size=4)
    model = make_pipeline(skpmg.PatchMatchGraphTransformer(3), segmenter).fit(X[:6], y[:6])
    transfer = segmenter.unary_.model_
    unary = replace(
        with_one_network(transfer.unary), coarse=with_one_network(transfer.unary.coarse)
    )
    segmenter.unary_.model_ = replace(transfer, unary=unary)
    shutil.rmtree(folder, ignore_errors=True)
    skpmg.save(model, folder / "model")
    (folder / "model" / "skpmg-model.lock").unlink(missing_ok=True)
    schema = {name: " ".join(sorted(fields_of(name))) for name in HOMES}
    (folder / "schema.json").write_text(json.dumps(schema, indent=0) + "\n")
    # Two are library images, whose matches are stored, and two need a search.
    images = np.stack(X[4:])
    probabilities = np.stack(model.predict_proba(images)).astype(np.float16)
    np.savez_compressed(folder / "expected.npz", images=images, probabilities=probabilities)
