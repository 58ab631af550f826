"""Label new images from a few labelled ones.

Each patch of a new image finds its nearest patches in the training images, whose labels vote on
it. A learnt model and a CRF then clean the votes up. The last column shows where the model has its
doubts: mostly along borders, and where two classes share a colour.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from skpmg import LabelTransferClassifier
from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.plotting import SegmentationDisplay, UncertaintyDisplay

X, y = make_scenes(14)
model = LabelTransferClassifier().fit(X[:12], y[:12])
print(f"Mean IoU on new images: {model.score(X[12:], y[12:]):.2f}")

colors = ["skyblue", "yellowgreen", "royalblue", "firebrick", "darkgreen", "khaki"]
_, axes = plt.subplots(2, 4, figsize=(14, 5), layout="compressed")
for row, image, truth in zip(axes, X[12:], y[12:], strict=True):
    SegmentationDisplay.from_estimator(
        model, image, truth, class_names=SCENE_CLASSES, colors=colors, ax=row[:3]
    )
    UncertaintyDisplay.from_estimator(model, image, ax=row[3])

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/label_transfer.png", dpi=120, bbox_inches="tight")
