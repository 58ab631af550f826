"""Random problems small enough to enumerate, and the paper's energy written out naively."""

import itertools

import numpy as np

from skpmg.latent._codebook import CODE_UNIT, Codebook
from skpmg.latent._energy import KNOTS, Labelling, Scene, Terms
from skpmg.latent._learning import initial_weights


def random_problem(model, seed, n_sites=4, n_points=5, n_classes=2, n_words=2, loops=False):
    rng = np.random.default_rng(seed)
    edges = np.array(list(itertools.combinations(range(n_sites), 2)))
    edges = edges[rng.random(len(edges)) < 3 / n_sites]
    links = [(p, rng.integers(p)) for p in range(1, n_points) for _ in range(1 + loops)]
    scene = Scene(
        unary=rng.random((n_sites, n_classes)) * 2,
        edges=edges,
        affinities=rng.random(len(edges)),
        sites=rng.integers(n_sites - 1, size=n_points).astype(np.int32),  # the last site has none
        importance=np.ones(n_points, np.float32),
        words=rng.integers(n_words, size=n_points),
        codes=rng.integers(-20, 20, (n_points, 3)).astype(np.int8),
        links=np.array(links),
    )
    like = initial_weights(model, n_classes, Codebook(None, None, np.zeros((n_words, 2))))
    return scene, Terms(*(np.array(rng.random(np.shape(term))) for term in like))


def naive_energy(scene, labels, words, weights):
    total = sum(weights.unary * scene.unary[i, label] for i, label in enumerate(labels))
    for (i, j), affinity in zip(scene.edges, scene.affinities, strict=True):
        total += weights.pairwise * affinity * (labels[i] != labels[j])
    for label, alpha in enumerate(weights.words):
        own = [word for word, i in zip(words, scene.sites, strict=True) if labels[i] == label]
        histogram = [own.count(k) for k in range(len(alpha))]
        if own:
            total += alpha @ histogram + weights.label[label]
        if weights.knots.size:
            for count, slopes in zip(histogram, weights.knots[label], strict=True):
                total += sum(s * min(count, knot) for s, knot in zip(slopes, KNOTS, strict=True))
    if weights.dictionary.size:
        for word, code in zip(words, scene.codes, strict=True):
            total += weights.dictionary[word] @ code * CODE_UNIT
    if weights.structure.size:
        total += sum(weights.structure[words[p], words[q]] for p, q in scene.links)
    return total


def all_labellings(scene, weights):
    n_sites, n_classes = scene.unary.shape
    choices = [scene.words]
    if weights.dictionary.size:
        choices = list(itertools.product(range(len(weights.dictionary)), repeat=len(scene.words)))
    for labels in itertools.product(range(n_classes), repeat=n_sites):
        for words in choices:
            yield Labelling(np.array(labels), np.array(words))
