import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from skpmg.structured import (
    LatentSSVM,
    NSlackSSVM,
    OneSlackSSVM,
    SubgradientLatentSSVM,
    SubgradientSSVM,
)
from tests.structured.toy_models import (
    Chain,
    Mixture,
    make_chains,
    make_xor,
    mixture_objective,
    objective,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("C", [0.01, 1])
@pytest.mark.parametrize("negative", [None, [0, 3]])
def test_comes_near_the_optimum(C, negative):
    X, Y = make_chains(alternate=True)
    prior = np.array([0.5, 0, 0, -0.2])
    shared = {"C": C, "negativity_constraint": negative, "tol": 1e-4}
    best = OneSlackSSVM(Chain(), **shared).fit(X, Y, prior=prior).w
    w = SubgradientSSVM(Chain(), 1000, learning_rate=0.5, **shared).fit(X, Y, prior=prior).w
    assert objective(w, X, Y, C, prior) == pytest.approx(objective(best, X, Y, C, prior), rel=0.03)
    assert (w[negative or []] <= 0).all()


def test_latent_steps_reach_the_outer_loops_objective():
    X, Y = make_xor()
    exact = LatentSSVM(NSlackSSVM(Mixture()), 20).fit(X, Y)
    fitted = SubgradientLatentSSVM(Mixture(), 500, tol=1e-4).fit(X, Y)
    assert fitted.score(X, Y) == 1
    assert len(set(fitted.predict_latent(X))) == 4
    assert mixture_objective(fitted.w, X, Y) == pytest.approx(exact.objective_curve_[-1], rel=0.05)


def test_threads_change_nothing():
    X, Y = make_chains()
    one, two = (SubgradientSSVM(Chain(), tol=0.01, n_jobs=n).fit(X, Y).w for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_warns_when_cut_short():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SubgradientSSVM(Chain(), 2).fit(*make_chains())


@pytest.mark.parametrize("rate", [0, np.nan, "auto", [1, 1]])
def test_bad_learning_rates(rate):
    with pytest.raises(ValueError, match="learning_rate"):
        SubgradientSSVM(Chain(), learning_rate=rate).fit(*make_chains())
