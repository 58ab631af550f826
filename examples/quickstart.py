"""Train on most of a set of labelled images, score the rest, and draw them.

With no arguments it uses synthetic scenes. For your own data:

    python examples/quickstart.py path/to/images path/to/masks
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skpmg import LabelTransferClassifier
from skpmg.datasets import SCENE_CLASSES, load_folder, make_scenes
from skpmg.metrics import get_scorer
from skpmg.plotting import SegmentationDisplay


def void_value(text):
    return None if text.lower() == "none" else text if text == "auto" else int(text)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("images", nargs="?", help="a folder of images")
parser.add_argument("masks", nargs="?", help="a folder of masks, if they lie apart from the images")
parser.add_argument(
    "--ignore-label", type=void_value, default="auto", help="the void value, or none"
)
parser.add_argument("--palette", help="a label_colors.txt or class_dict.csv for coloured masks")
parser.add_argument("--output", type=Path, default=Path("skpmg-output/quickstart.png"))
options = parser.parse_args()

try:
    X, y = load_folder(options.images, options.masks) if options.images else make_scenes(20)
    if len(X) < 2:
        raise ValueError("Scoring needs at least two labelled images.")
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    print(f"Training on {len(X_train)} images. The first run also compiles the kernels.")
    model = LabelTransferClassifier(
        ignore_label=options.ignore_label, palette=options.palette, n_jobs=-1, verbose=1
    ).fit(X_train, y_train)
    scores = get_scorer(["pixel_accuracy", "class_accuracy", "mean_iou"])(model, X_test, y_test)
except (ValueError, OSError) as error:
    parser.exit(1, f"{error}\n")

for name, value in scores.items():
    print(f"{name.replace('_', ' '):15}{value:.1%}")

n_shown, names = min(3, len(X_test)), None if options.images else SCENE_CLASSES
_, axes = plt.subplots(n_shown, 3, figsize=(12, 3 * n_shown), layout="compressed", squeeze=False)
for panels, image, truth in zip(axes, X_test, y_test, strict=False):
    SegmentationDisplay.from_estimator(model, image, truth, class_names=names, ax=panels)
options.output.parent.mkdir(parents=True, exist_ok=True)
plt.savefig(options.output, dpi=110, bbox_inches="tight")
print(f"Wrote {options.output}")
