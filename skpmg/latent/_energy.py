"""The energy of equation 18, as weights times potentials."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skpmg.latent._codebook import CODE_UNIT
from skpmg.latent._sites import group_sums

KNOTS = np.array([2.0, 8.0, 32.0])  # the counts at which a bin's intersection cost may bend


class Terms(NamedTuple):
    """One array per term of the energy: its weights, or its potentials under some labelling.

    A term that the model lacks is an empty array.

    Attributes
    ----------
    unary, pairwise : ndarray of shape ()
        λ_U and λ_P of equation 1.
    label : ndarray of shape (n_classes,)
        β of equation 3.
    words : ndarray of shape (n_classes, n_words)
        α of equation 3.
    knots : ndarray of shape (n_classes, n_words, 3)
        The intersection kernel: the weights of ``min(count, 2)``, ``min(count, 8)`` and
        ``min(count, 32)``.
    dictionary : ndarray of shape (n_words, n_components + 1)
        θ of equation 11.
    structure : ndarray of shape (n_words, n_words)
        ρ of equation 16.
    """

    unary: np.ndarray
    pairwise: np.ndarray
    label: np.ndarray
    words: np.ndarray
    knots: np.ndarray
    dictionary: np.ndarray
    structure: np.ndarray


class Scene(NamedTuple):
    """An image as the energy sees it. Areas and lengths are in cells of the key-point grid."""

    unary: np.ndarray  # (n_sites, n_classes): ψ^U
    edges: np.ndarray  # (n_edges, 2)
    affinities: np.ndarray  # (n_edges,): ψ^P where the labels differ
    sites: np.ndarray  # (n_keypoints,): i_p
    importance: np.ndarray  # (n_keypoints,): what each counts for; 1 except in training
    words: np.ndarray  # (n_keypoints,): the nearest K-means centres
    codes: np.ndarray  # (n_keypoints, n_components + 1): d_p
    links: np.ndarray  # (n_links, 2): pairs of neighbouring key-points


@dataclass(frozen=True, eq=False)
class Labelling:
    """The labels x and the words z."""

    labels: np.ndarray  # (n_sites,)
    words: np.ndarray  # (n_keypoints,)
    losses: np.ndarray | None = None  # of a true labelling: (n_sites, n_classes)


def potentials(scene: Scene, labelling: Labelling, like: Terms) -> Terms:
    """Return Ψ for the terms that ``like`` has."""
    labels, words, importance = labelling.labels, labelling.words, scene.importance
    is_cut = labels[scene.edges[:, 0]] != labels[scene.edges[:, 1]]
    found = like._replace(
        unary=scene.unary[np.arange(len(labels)), labels].sum(dtype=float),
        pairwise=scene.affinities[is_cut].sum(dtype=float),
    )
    if like.words.size:
        counts = _pair_counts(labels[scene.sites], words, importance, like.words.shape)
        found = found._replace(words=counts, label=counts.any(axis=1).astype(float))
    if like.knots.size:
        found = found._replace(knots=np.minimum(found.words[..., None], KNOTS))
    if like.dictionary.size:
        sums = group_sums(words, importance * CODE_UNIT, scene.codes, len(like.dictionary))
        found = found._replace(dictionary=sums)
    if like.structure.size:
        first, second = scene.links.T
        shared = np.minimum(importance[first], importance[second])
        pairs = _pair_counts(words[first], words[second], shared, like.structure.shape)
        found = found._replace(structure=pairs)
    return found


def energy(scene: Scene, labelling: Labelling, weights: Terms) -> float:
    """Return w · Ψ."""
    return float(sum(map(np.vdot, weights, potentials(scene, labelling, weights))))


def _pair_counts(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    cells = rows.astype(np.intp) * shape[1] + columns
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
