"""Minimising the energy over labels and words (sections 2 to 4 of the paper)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skpmg.crf import CountCosts, alpha_expansion
from skpmg.latent._codebook import word_costs
from skpmg.latent._energy import KNOTS, Labelling, Scene, Terms, energy
from skpmg.latent._sites import group_sums
from skpmg.latent._words import add_neighbor_costs, choose_words, lowest_costs, with_best_label

_MAX_ROUNDS = 20


class Inference:
    """One scene's energy under fixed weights, less the ``losses`` (n_sites, n_classes) if given.

    ``max_cycles`` bounds each α-expansion.
    """

    def __init__(
        self,
        scene: Scene,
        weights: Terms,
        losses: np.ndarray | None = None,
        max_cycles: int | None = None,
    ) -> None:
        self.scene, self.weights, self.max_cycles = scene, weights, max_cycles
        no_losses = np.broadcast_to(np.float32(0), scene.unary.shape)
        self.losses = no_losses if losses is None else losses
        self.alpha = weights.words.astype(np.float32)
        self.is_latent = bool(weights.dictionary.size)
        if self.is_latent:
            self.costs = word_costs(scene.codes, weights.dictionary)

    @cached_property
    def unary(self) -> np.ndarray:
        return self.weights.unary * self.scene.unary - self.losses

    def minimize(self, max_rounds: int = _MAX_ROUNDS) -> Labelling:
        """Return the labelling at which the alternation ends."""
        *_, (_, best) = zip(range(max_rounds + 1), self.descend(), strict=False)
        return best

    def descend(self) -> Iterator[Labelling]:
        """Yield labellings of falling energy."""
        if not self.is_latent:
            yield Labelling(self.labels_given(self.scene.words), self.scene.words)
            return
        # Alternation alone gets stuck: a label cannot change without its words. So the first cut
        # lets each label have its best words, which is exact when there is no structure cost.
        labels = self._cut(self.site_costs())
        current = Labelling(labels, self.words_given(labels))
        yield current
        if not self.weights.structure.size:
            return
        lowest = self.energy(current)
        while True:
            labels = self.labels_given(current.words, current.labels)
            if np.array_equal(labels, current.labels):
                return
            current = Labelling(labels, self.words_given(labels, current.words))
            if (reached := self.energy(current)) >= lowest:
                return
            lowest = reached
            yield current

    def energy(self, labelling: Labelling) -> float:
        """Return the value that is being minimised."""
        loss = self.losses[np.arange(len(self.losses)), labelling.labels].sum(dtype=float)
        return energy(self.scene, labelling, self.weights) - loss

    def words_given(self, labels: np.ndarray, init: np.ndarray | None = None) -> np.ndarray:
        """Return the best words under these labels."""
        if not self.is_latent:
            return self.scene.words
        costs = self.alpha[labels[self.scene.sites]]
        costs += self.costs
        return choose_words(costs, self.scene.links, self.weights.structure, init)

    def labels_given(self, words: np.ndarray, init: np.ndarray | None = None) -> np.ndarray:
        """Return the best labels under these words."""
        return self._cut(self.unary + self._categorization(words), init)

    def site_costs(self) -> np.ndarray:
        """Return what each label costs at each site, with the words that suit it best.

        The pairwise cost, the label cost and the intersection kernel's bends are left out: no one
        site owns them.
        """
        if not self.is_latent:
            return self.unary + self._categorization(self.scene.words)
        return self.unary + self._pooled(lowest_costs(self._costs_in_context(), self.alpha))

    def _categorization(self, words: np.ndarray) -> np.ndarray | float:
        return self._pooled(self.alpha.T[words]) if self.alpha.size else 0.0

    def _pooled(self, costs: np.ndarray) -> np.ndarray:
        return group_sums(self.scene.sites, self.scene.importance, costs, len(self.unary))

    def _costs_in_context(self) -> np.ndarray:
        """Add the structure cost beside a first guess, for which each key-point picks its label."""
        scene, rho = self.scene, self.weights.structure.astype(np.float32)
        if not rho.size:
            return self.costs
        n_points = np.bincount(scene.sites, scene.importance)[scene.sites, None]
        shares = (self.unary[scene.sites] / n_points).astype(np.float32)
        guess = choose_words(with_best_label(self.costs, self.alpha, shares), scene.links, rho)
        costs = self.costs.copy()
        add_neighbor_costs(costs, scene.links, guess, rho, rho.T.copy())
        return costs

    def _cut(self, costs: np.ndarray, init: np.ndarray | None = None) -> np.ndarray:
        scene, weights = self.scene, self.weights
        n_sites = len(self.unary)
        # The coarse start does not see the intersection kernel, which decides on labels too.
        is_coarse = init is None and not weights.knots.any()
        options: dict[str, Any] = {"init": "coarse" if is_coarse else init}
        if weights.label.any():
            members = np.bincount(scene.sites, minlength=n_sites) > 0
            options |= {"label_costs": weights.label, "members": members}
        if weights.knots.any():
            shape = (n_sites, weights.knots.shape[1])
            counts = sparse.csr_array((scene.importance, (scene.sites, scene.words)), shape)
            options["count_costs"] = CountCosts(counts, KNOTS, weights.knots)
        return alpha_expansion(
            costs,
            scene.edges,
            weights.pairwise * scene.affinities,
            max_cycles=self.max_cycles,
            **options,
        )
