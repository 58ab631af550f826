"""Energy minimisation for conditional random fields: α-expansion and belief propagation."""

from skpmg.crf._belief_propagation import belief_propagation
from skpmg.crf._count_costs import CountCosts
from skpmg.crf._grid import alpha_expansion_grid, contrast_weights, energy_grid, grid_edges
from skpmg.crf._potts import alpha_expansion, energy

__all__ = [
    "CountCosts",
    "alpha_expansion",
    "alpha_expansion_grid",
    "belief_propagation",
    "contrast_weights",
    "energy",
    "energy_grid",
    "grid_edges",
]
