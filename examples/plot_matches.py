"""Look at the matches themselves.

The graph needs no labels. It gives each patch its nearest patches in the library; their cost is
high where the library has nothing similar, as on the red square painted here. Pasting the matched
patches together shows the image as the library can express it.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from skpmg import PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.plotting import MatchDisplay, ReconstructionDisplay

*library, image = make_scenes(21)[0]
image[12:32, 90:110] = 220, 30, 30
(field,) = PatchMatchGraphTransformer(stride=2).fit(library).transform([image])

_, axes = plt.subplots(2, 2, figsize=(9, 6.2), layout="compressed")
MatchDisplay.from_predictions(field, ax=[axes[0, 0], *axes[1]])
ReconstructionDisplay.from_predictions(field, library=library, ax=axes[0])

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/matches.png", dpi=120, bbox_inches="tight")
