"""An objective against the iterations that lowered it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from skpmg.plotting._canvas import LITERAL, Display, literal_legend
from skpmg.plotting._subject import find_graph, fitted_steps

_MOST_MARKERS = 30


class ConvergenceDisplay(Display):
    """The objective of a graph's search, of the latent CRF or of a structural SVM learner.

    Pass the `ax_` of one display to the next to compare settings.

    Parameters
    ----------
    curves : dict of str to sequence of float
        Each curve, by its name in the legend; "" for none.
    ylabel : str, default="Objective"
    first_iteration : int, default=0
        The iteration that each curve's first value belongs to.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    lines_ : list of matplotlib Line2D

    Examples
    --------
    >>> display = ConvergenceDisplay.from_predictions([9.0, 4.0, 3.5], name="three steps")
    >>> display.lines_[0].get_xdata()
    array([0, 1, 2])
    """

    def __init__(
        self, curves: Mapping[str, Any], ylabel: str = "Objective", first_iteration: int = 0
    ) -> None:
        self.curves, self.ylabel, self.first_iteration = curves, ylabel, first_iteration

    @classmethod
    def from_estimator(cls, estimator: Any, *, name: str = "", **style: Any) -> Self:
        """Draw the objective that was recorded at `fit`.

        Parameters
        ----------
        estimator : fitted estimator, learner, pipeline or search
            For label transfer, the curve is that of its graph. A learner with a lower bound on its
            objective gets two curves.
        name : str, optional
            For the legend.
        **style
            The parameters of `plot`.
        """
        is_learner = hasattr(estimator, "objective_curve_")
        steps = [estimator] if is_learner else fitted_steps(estimator)
        curve = list(getattr(steps[-1], "objective_curve_", []))
        primal = list(getattr(steps[-1], "primal_objective_curve_", curve))
        if primal != curve:
            curves = {f"{name} primal".strip(): primal, f"{name} dual".strip(): curve}
            return cls(curves, first_iteration=1).plot(**style)
        if curve:
            return cls({name: curve}, first_iteration=1).plot(**style)
        graph = None if hasattr(steps[-1], "objective_curve_") else find_graph(steps)
        if graph is None:
            raise ValueError(
                f"This {type(steps[-1]).__name__} recorded no objective. Pass a graph, an "
                "estimator that holds one, or a latent CRF or learner that has iterated."
            )
        return cls({name: graph.objective_}, "Mean match cost").plot(**style)

    @classmethod
    def from_predictions(cls, objective: Any, *, name: str = "", **style: Any) -> Self:
        """Draw a sequence of values, such as a graph's `objective_`."""
        if np.ndim(objective) != 1 or not len(objective):
            raise ValueError(
                f"objective must hold one number an iteration; got shape {np.shape(objective)}."
            )
        return cls({name: np.asarray(objective, float)}).plot(**style)

    def plot(self, ax: Any = None, **line_style: Any) -> Self:
        """Draw the display on one axes, or on a new figure; `line_style` goes to `Axes.plot`."""
        (panel,) = self._panels(ax, [""], (4, 5), margin=1.4)
        self.lines_ = []
        for name, values in self.curves.items():
            steps = self.first_iteration + np.arange(len(values))
            style = {"marker": "." if len(values) <= _MOST_MARKERS else "", **line_style}
            (line,) = panel.plot(steps, values, **style)
            if name:
                line.set_label(name)
            self.lines_.append(line)
        # matplotlib calls a line without a name "_child" and a number.
        names = {line: str(line.get_label()) for line in panel.lines}
        if named := [line for line in names if not names[line].startswith("_child")]:
            literal_legend(panel, named, [names[line] for line in named])
        panel.set_xlabel("Iteration")
        panel.set_ylabel(self.ylabel, **LITERAL)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.spines[["top", "right"]].set_visible(False)
        return self
