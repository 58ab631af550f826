"""Match on features of your own.

Any function from an image to a map `(h, w, c)` can stand in for the pixel features, at any
resolution. This one measures texture and ignores colour, which in these scenes says little about
the class. `PretrainedFeatures("facebook/dinov2-small")` goes in the same place.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.plotting import SegmentationDisplay


def texture(image: np.ndarray) -> np.ndarray:
    """Return the energy of five derivatives of grey, and the row, at half the resolution."""
    grey = image.mean(axis=2)
    orders = (0, 1), (1, 0), (0, 2), (2, 0), (1, 1)
    energies = [gaussian_filter(np.abs(gaussian_filter(grey, 0.8, order)), 1.5) for order in orders]
    row = np.indices(grey.shape)[0] / len(grey)
    return np.dstack([*np.log1p(energies), row])[::2, ::2]


X, y = make_scenes(24)
_, axes = plt.subplots(1, 4, figsize=(14, 3), layout="compressed")
SegmentationDisplay.from_predictions(X[20], y[20], ax=axes[:2]).legend_.remove()
for ax, name, features in zip(axes[2:], ["Colour", "Texture"], ["raw", texture], strict=True):
    matcher = PatchMatchGraphTransformer(features=features, patch_size=4)
    model = LabelTransferClassifier(matcher=matcher, unary="votes", pairwise_weight=2)
    score = model.fit(X[:20], y[:20]).score(X[20:], y[20:])
    SegmentationDisplay.from_estimator(model, X[20], class_names=SCENE_CLASSES, ax=ax)
    ax.set_title(f"{name}: mean IoU {score:.2f}")
axes[2].get_legend().remove()

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/own_features.png", dpi=120, bbox_inches="tight")
