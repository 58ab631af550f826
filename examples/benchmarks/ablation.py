"""What each part of the default model adds: validation scores with that part switched off.

A third of the training images is held out; no test image is read. The switches reach into private
code, which has no parameters for them.
"""

from unittest.mock import patch

import numpy as np
from common import load, parse, row, scores

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.transfer import _appearance, _layout, _scene, _stacked, _view


def zeroed(owner, name):
    original = getattr(owner, name)
    return patch.object(owner, name, lambda *args, **kwargs: 0 * original(*args, **kwargs))


def first_stage_only():
    def probabilities(self, view, fold=None):
        evidence = self.coarse.evidence(view)
        values = self.coarse.probabilities(evidence, self._own_fold(view, fold)) * np.exp(
            self.offsets
        )
        return values / values.sum(axis=2, keepdims=True)

    return patch.object(_stacked.StackedUnary, "probabilities", probabilities)


def without_layout():
    original = _layout.Layout.fit
    return patch.object(_layout.Layout, "fit", lambda c: _layout.Layout(False, original(c).flips))


SWITCHES = {
    "match votes": lambda: zeroed(_view.View, "votes"),
    "visual words": lambda: zeroed(_appearance, "histograms"),
    "scene model": lambda: patch.object(_scene.SceneModel, "fit", lambda *args: None),
    "position": without_layout,
    "second stage": first_stage_only,
}


def main():
    data, names = parse(__doc__, ("msrc", "stanford", "camvid", "dubai"))
    row("Data", "Without", "Pixel / class / IoU")
    for name in names:
        X, y, _, _ = load(data, name)
        order = np.random.default_rng(0).permutation(len(X))[:300]
        held, kept = np.split(order, [len(order) // 3])
        graph = PatchMatchGraphTransformer()
        fields, held_fields = (
            graph.fit_transform([X[i] for i in kept]),
            graph.transform([X[i] for i in held]),
        )
        labels, truth = [y[i] for i in kept], [y[i] for i in held]
        model = LabelTransferClassifier().fit(fields, labels)
        row(name, "nothing", scores(truth, model.predict(held_fields)))
        likeliest = [model.classes_[p.argmax(axis=2)] for p in model.predict_proba(held_fields)]
        row(name, "CRF", scores(truth, likeliest))
        for part, switch in SWITCHES.items():
            with switch():
                other = LabelTransferClassifier(pairwise_weight=model.pairwise_weight_).fit(
                    fields, labels
                )
                row(name, part, scores(truth, other.predict(held_fields)))


if __name__ == "__main__":
    main()
