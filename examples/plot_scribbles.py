"""Learn from a few strokes.

Masks need not be complete: negative values are void. Here only a sparse grid of lines is labelled
in each of four images, and the model labels the rest of one of them, and a new image.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from skpmg import LabelTransferClassifier
from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.plotting import SegmentationDisplay

X, y = make_scenes(5)
rows, cols = np.indices(y[0].shape)
is_drawn = (rows % 24 // 2 == 6) | (cols % 32 // 2 == 8)
strokes = [np.where(is_drawn, mask.astype(int), -1) for mask in y[:4]]
model = LabelTransferClassifier().fit(X[:4], strokes)

_, axes = plt.subplots(2, 3, figsize=(11, 5.6), layout="compressed")
SegmentationDisplay.from_estimator(model, X[0], strokes[0], class_names=SCENE_CLASSES, ax=axes[0])
SegmentationDisplay.from_estimator(model, X[4], y[4], class_names=SCENE_CLASSES, ax=axes[1])
axes[0, 1].set_title("Strokes")

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/scribbles.png", dpi=120, bbox_inches="tight")
