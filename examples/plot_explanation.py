"""Ask why a pixel got its label.

Every vote comes from one patch of one training image, so a label can be traced to its sources.
When a label is wrong, this shows whether the library lacks such a place or holds a wrong mask.
Here the votes alone take a blue building for sky, since the library has few blue buildings.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from skpmg import LabelTransferClassifier
from skpmg.datasets import SCENE_CLASSES, make_scenes
from skpmg.plotting import ExplanationDisplay

X, y = make_scenes(21)
library, image = X[:20], X[20]
model = LabelTransferClassifier(unary="votes", pairwise_weight=0).fit(library, y[:20])

row, col = 45, 60
for vote in model.explain(image, row, col)[:3]:
    print(f"{vote.weight:.0%} for {SCENE_CLASSES[vote.label]}, from image {vote.image}")
ExplanationDisplay.from_estimator(
    model, image, row, col, library=library, class_names=SCENE_CLASSES
)

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/explanation.png", dpi=120, bbox_inches="tight")
