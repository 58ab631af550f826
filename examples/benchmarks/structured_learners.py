"""Time the structural SVM learners against pystruct's, on the same models and data.

    python examples/benchmarks/structured_learners.py

pystruct 0.3.2 must be importable; docs/structured.md says how. Each learner runs until it has
proved its weights to be within 0.1% of the optimum; the one-slack learners, within 1%. One shared
function judges all weights, while the clock is stopped.
"""

import argparse
import contextlib
import time
import warnings

import numpy as np
from pystruct import learners as theirs
from pystruct.models import ChainCRF, MultiClassClf
from sklearn.datasets import load_digits

from skpmg import structured as ours
from skpmg.datasets import make_scenes
from skpmg.inputs import Picture
from skpmg.latent._codebook import fit_codebook
from skpmg.latent._learning import Example, initial_weights, training_pair
from skpmg.latent._model import LatentCRF
from skpmg.latent._scenes import Geometry, Observer

LEARNERS = ("OneSlackSSVM", "NSlackSSVM", "FrankWolfeSSVM")
TOLERANCE = 1e-3


def digits():
    X, y = load_digits(return_X_y=True)
    return MultiClassClf(), X / 16, y, 0.1


def digit_chains():
    """Runs of eight noisy digits that mostly count upwards."""
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    Y = rng.choice([1, 1, 1, 1, 2, 5], (200, 8)).cumsum(axis=1) + rng.integers(10, size=(200, 1))
    Y %= 10
    rows = np.vectorize(lambda digit: rng.choice(np.flatnonzero(y == digit)))(Y)
    return ChainCRF(), list(X[rows] / 16 + rng.normal(0, 0.4, (200, 8, 64))), list(Y), 0.1


def scenes():
    """The "bof" model on drawn scenes, whose unary is the truth under heavy noise."""
    images, masks = make_scenes(30, shape=(48, 64), random_state=0)
    observer = Observer(Geometry(1, None, 4, 24), "quickshift", "sift", 20, 0)
    descriptors = [observer.describe(Picture(image), image)[1] for image in images]
    codebook = fit_codebook(np.vstack(descriptors), 20, 0)
    rng, pairs = np.random.default_rng(0), []
    for image, mask in zip(images, masks, strict=True):
        sites, _, scene = observer.observe(Picture(image), "", codebook)
        cells, truth = observer.cells(sites), sites.label_counts(mask, 6) / 16
        unary = cells * rng.normal(0, 0.7, truth.shape) - truth
        pairs.append(training_pair(Example(scene._replace(unary=unary), cells, truth), np.ones(6)))
    return LatentCRF(initial_weights("bof", 6, codebook), size=192), *zip(*pairs, strict=True), 10.0


def objective(model, X, Y, C, w):
    slack = 0.0
    for x, y in zip(X, Y, strict=True):
        found = model.loss_augmented_inference(x, y, w)
        margin = w @ (model.joint_feature(x, y) - model.joint_feature(x, found))
        slack += max(0, model.loss(y, found) - margin)
    return w @ w / 2 + C * slack


class OutOfTime(Exception):
    pass


class Stopwatch:
    """A logger that notes when the weights first come near the optimum."""

    def __init__(self, is_near, limit):
        self.is_near, self.limit = is_near, limit
        self.seconds, self.next_look, self.near_after = 0.0, 0.0, np.inf
        self.started = time.process_time()

    def __call__(self, learner, iteration):
        self.seconds += time.process_time() - self.started
        if self.near_after == np.inf and (self.seconds >= self.next_look or iteration == "final"):
            self.next_look = 1.05 * self.seconds
            if self.is_near(learner.w):
                self.near_after = self.seconds
        if self.seconds > self.limit:
            raise OutOfTime
        self.started = time.process_time()


def race(kind, problem, options, optimum, limit):
    """Return the seconds to the end, the seconds to 1%, and the final objective's ratio."""
    model, X, Y, C = problem
    watch = Stopwatch(lambda w: objective(*problem, w) <= 1.01 * optimum, limit)
    learner = kind(model, max_iter=10**6, C=C, logger=watch, **options)
    with contextlib.suppress(OutOfTime):
        learner.fit(X, Y)
    return watch.seconds, watch.near_after, objective(*problem, learner.w) / optimum


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=10, help="CPU seconds for each learner")
    parser.add_argument("--learners", nargs="+", default=LEARNERS, choices=LEARNERS)
    args = parser.parse_args()
    limit = args.limit
    warnings.simplefilter("ignore")
    print("Each cell is pystruct / skpmg.\n")
    print("| Model | Learner | × optimum | Seconds to finish | Speed-up | Seconds to 1% |")
    print("|---|---|---|---|---|---|")
    for make in (digits, digit_chains, scenes):
        problem = model, X, Y, C = make()
        signs = {"negativity_constraint": getattr(model, "negativity_constraint", None)}
        optimum = objective(*problem, ours.NSlackSSVM(model, C=C, **signs).fit(X, Y).w)
        # pystruct's tolerances are absolute: on the gap, and on each sample's slack. Its one-slack
        # learner has no such bound, so it gets the quickest of four settings that ends within 1%;
        # with sign constraints it stays at w = 0.
        gap = TOLERANCE * optimum
        settings = {
            "OneSlackSSVM": [
                {"tol": t, "inference_cache": n} for t in (1e-2, 1e-3) for n in (0, 50)
            ],
            "NSlackSSVM": [signs | {"tol": gap / C / len(X)}],
            "FrankWolfeSSVM": [{"tol": gap, "random_state": 0}],  # it has no sign constraints
        }
        for name in args.learners:
            variants = settings[name]
            runs = [race(getattr(theirs, name), problem, v, optimum, limit) for v in variants]
            slow = min(runs, key=lambda run: (max(run[2], 1.01), run[0]))
            options = signs | {"tol": 0.01 if name == "OneSlackSSVM" else TOLERANCE}
            getattr(ours, name)(model, 2, C).fit(X, Y)  # loads its kernels
            fast = race(getattr(ours, name), problem, options, optimum, limit)
            bound = "> " if slow[0] > limit else ""
            print(
                f"| {make.__name__} | {name} | {slow[2]:.3f} / {fast[2]:.3f} "
                f"| {bound}{slow[0]:.2f} / {fast[0]:.2f} | {bound}{slow[0] / fast[0]:.1f} "
                f"| {slow[1]:.2f} / {fast[1]:.2f} |".replace("inf", "not reached"),
                flush=True,
            )


if __name__ == "__main__":
    main()
