"""Learn a dictionary of visual words together with a CRF.

The latent CRF labels superpixels, and rewards a labelling in which each class holds the visual
words that are typical of it. It starts from K-means words and moves them to tell the classes
apart. This is the paper's set-up, with a χ² SVM on word histograms as the unary.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from skpmg import LatentCRFBoFSegmenter
from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.plotting import SegmentationDisplay, VisualWordsDisplay

X, y = make_scenes(13)
model = LatentCRFBoFSegmenter(unary="chi2_svm", n_words=30, neighborhood=1, max_iter=20)
model.fit(X[:12], y[:12])

_, axes = plt.subplots(2, 3, figsize=(11, 5.6), layout="compressed")
SegmentationDisplay.from_estimator(model, X[12], y[12], class_names=SCENE_CLASSES, ax=axes[0])
VisualWordsDisplay.from_estimator(model, X[12], ax=axes[1])

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/latent_crf.png", dpi=120, bbox_inches="tight")
