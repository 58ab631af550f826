"""Learning the weights of the energy (section 5 of the paper)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from skpmg.latent._codebook import Codebook
from skpmg.latent._energy import KNOTS, Labelling, Scene, Terms
from skpmg.latent._inference import Inference
from skpmg.latent._model import LatentCRF
from skpmg.latent._scenes import restrict_edges
from skpmg.structured import (
    FrankWolfeSSVM,
    LatentSSVM,
    OneSlackSSVM,
    SubgradientLatentSSVM,
    SubgradientSSVM,
)

MODELS = {
    "unary": (),
    "pairwise": (),
    "bof": ("label", "words"),
    "bof_intersection": ("label", "words", "knots"),
    "latent": ("label", "words", "dictionary"),
    "structured": ("label", "words", "dictionary", "structure"),
}
SOLVERS = ("subgradient", "cutting_plane", "frank_wolfe")

_SHARPNESS = 2.0  # of the K-means start: how firmly a key-point holds to its nearest centre
_LEARNING_RATE = 0.2
_FEW_IMAGES = 48  # enough to fix two numbers
# When the unary errs often, the hinge loss is least with every weight at zero.
_LEAST_UNARY_WEIGHT = 0.5


class Example(NamedTuple):
    """A training image."""

    scene: Scene
    cells: np.ndarray  # (n_sites, 1): each site's area
    truth: np.ndarray  # (n_sites, n_classes): the area of each class within it


class Schedule(NamedTuple):
    """How to learn. ``logger`` is called after each pass or round, and may ask for an end."""

    solver: str
    C: float
    max_iter: int
    tol: float
    n_jobs: int | None
    seed: int
    verbose: int
    logger: Callable[..., Any] | None


def training_pair(example: Example, class_weights: np.ndarray) -> tuple[Scene, Labelling]:
    """Drop the void sites, and scale each other site's loss and potentials by its importance.

    Scaling the loss alone would only widen a rare class's margin, not make it count for more.
    """
    weighted = example.truth * class_weights.astype(np.float32)
    kept = weighted.any(axis=1)
    scene, weighted = example.scene, weighted[kept]
    importance = weighted.sum(axis=1) / example.cells[kept, 0]
    edges, kept_edges = restrict_edges(scene.edges, kept)
    kept_points = kept[scene.sites]
    sites = (np.cumsum(kept, dtype=np.int32) - 1)[scene.sites[kept_points]]
    scene = Scene(
        unary=scene.unary[kept] * importance[:, None],
        edges=edges,
        affinities=scene.affinities[kept_edges] * importance[edges].min(axis=1),
        sites=sites,
        importance=importance[sites],
        words=scene.words[kept_points],
        codes=scene.codes[kept_points],
        links=restrict_edges(scene.links, kept_points)[0],
    )
    losses = weighted.max(axis=1, keepdims=True) - weighted
    return scene, Labelling(weighted.argmax(axis=1), scene.words, losses)


def initial_weights(model: str, n_classes: int, codebook: Codebook | None) -> Terms:
    """Return weights under which only the unary counts, and the words are those of K-means."""
    dictionary = np.empty(0) if codebook is None else _SHARPNESS * codebook.classifiers()
    n_words = len(dictionary)
    shapes = {
        "label": (n_classes,),
        "words": (n_classes, n_words),
        "knots": (n_classes, n_words, len(KNOTS)),
        "structure": (n_words, n_words),
    }
    terms = {
        name: np.zeros(shape if name in MODELS[model] else 0) for name, shape in shapes.items()
    }
    terms["dictionary"] = dictionary if "dictionary" in MODELS[model] else np.empty(0)
    return Terms(np.ones(()), np.zeros(()), **terms)


def learn_weights(
    pairs: list[tuple[Scene, Labelling]],
    start: Terms,
    pairwise_weight: float | None,
    schedule: Schedule,
) -> tuple[Terms, list[float]]:
    """Solve equation 20; return the weights and the objective after each pass or round.

    The further terms are regularised towards the CRF without them, so that a small C falls back
    on that CRF and its K-means words.
    """
    pairs = [pair for pair in pairs if len(pair[1].labels)]
    X, Y = zip(*pairs, strict=True)
    size = float(np.mean([y.losses.max(axis=1).sum() for y in Y])) or 1.0
    if start.words.size:
        plain = initial_weights("pairwise", len(start.words), None)
        few = schedule._replace(solver="cutting_plane", max_iter=100, tol=0.01, logger=None)
        found, _ = learn_weights(spread_sample(pairs), plain, pairwise_weight, few)
        start = start._replace(unary=found.unary, pairwise=found.pairwise)
    model = LatentCRF(start, pairwise_weight, size)
    ceiling = np.full(model.size_joint_feature, np.inf)
    ceiling[0] = -_LEAST_UNARY_WEIGHT
    learner = _learner(model, schedule).fit(X, Y, prior=model.to_vector(start), ceiling=ceiling)
    is_round = isinstance(learner, LatentSSVM)
    curve = learner.objective_curve_ if is_round else learner.primal_objective_curve_
    return _non_negative(model.to_weights(learner.w)), curve


def spread_sample(items: list[Any], size: int = _FEW_IMAGES) -> list[Any]:
    """Return at most ``size`` items, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(size, len(items))).astype(int)]


def _learner(model: LatentCRF, schedule: Schedule) -> Any:
    solver, C, max_iter, tol, n_jobs, seed, verbose, logger = schedule
    shared: dict[str, Any] = {
        "C": C,
        "n_jobs": n_jobs,
        "negativity_constraint": model.negativity_constraint,
    }
    outer: dict[str, Any] = {"tol": tol, "verbose": verbose, "logger": logger}
    is_latent = bool(model.like.dictionary.size)
    if solver == "subgradient":
        kind = SubgradientLatentSSVM if is_latent else SubgradientSSVM
        return kind(
            model, max_iter, learning_rate=_LEARNING_RATE, random_state=seed, **shared, **outer
        )
    convex: Any = OneSlackSSVM(model, **shared)
    if solver == "frank_wolfe":
        convex = FrankWolfeSSVM(model, random_state=seed, **shared)
    if not is_latent:
        return convex.set_params(max_iter=max_iter, **outer)
    return LatentSSVM(convex.set_params(max_iter=max_iter, tol=tol), max_iter, **outer)


def _non_negative(weights: Terms) -> Terms:
    """Meet constraint (c) of equation 20 by shifts that add the same to every labelling."""
    return weights._replace(
        words=weights.words - weights.words.min(initial=0),
        dictionary=weights.dictionary - weights.dictionary.min(axis=0, initial=0),
        structure=weights.structure - weights.structure.min(initial=0),
    )


def fit_temperature(examples: list[Example], weights: Terms) -> float:
    """Return the divisor under which the sites' costs per cell best predict their pixels."""
    sample = spread_sample([e for e in examples if e.truth.any()], 16)
    costs = np.vstack([Inference(e.scene, weights).site_costs() / e.cells for e in sample])
    truth = np.vstack([e.truth for e in sample])

    def log_loss(exponent: float) -> float:
        return -np.vdot(truth, log_softmax(-costs / np.exp(exponent), axis=1))

    found = minimize_scalar(log_loss, bounds=(-9, 3), method="bounded", options={"xatol": 0.02})
    return float(np.exp(found.x))
