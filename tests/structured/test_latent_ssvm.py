import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from skpmg.structured import FrankWolfeSSVM, LatentSSVM, NSlackSSVM, OneSlackSSVM
from tests.structured.toy_models import Mixture, make_xor, mixture_objective

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("learner", [FrankWolfeSSVM, NSlackSSVM, OneSlackSSVM])
def test_latent_components_solve_xor(learner):
    X, Y = make_xor()
    fitted = LatentSSVM(learner(Mixture()), latent_iter=10).fit(X, Y)
    assert fitted.score(X, Y) == 1
    assert len(set(fitted.predict_latent(X))) == 4
    assert fitted.objective_curve_[-1] < fitted.objective_curve_[0]
    assert fitted.objective_curve_[-1] == pytest.approx(mixture_objective(fitted.w, X, Y))


def test_damped_short_rounds_reach_the_same_objective():
    X, Y = make_xor()
    exact = LatentSSVM(NSlackSSVM(Mixture()), 20).fit(X, Y)
    damped = LatentSSVM(FrankWolfeSSVM(Mixture(), max_iter=6), 50, damping=2).fit(X, Y)
    assert damped.objective_curve_[-1] == pytest.approx(exact.objective_curve_[-1], rel=0.03)


def test_both_loops_warn_when_cut_short():
    X, Y = make_xor()
    with pytest.warns(ConvergenceWarning, match="after 1 rounds"):
        LatentSSVM(NSlackSSVM(Mixture()), 1).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        LatentSSVM(NSlackSSVM(Mixture(), max_iter=1), 50).fit(X, Y)


def test_given_start_and_logger():
    X, Y = make_xor()
    one_component = [2 * y for y in Y]
    learner = LatentSSVM(NSlackSSVM(Mixture()), logger=lambda *_: True)
    assert learner.fit(X, Y, one_component).n_iter_ == 1
    np.testing.assert_array_equal(learner.w, NSlackSSVM(Mixture()).fit(X, one_component).w)
    with pytest.raises(ValueError, match="H_init has 39"):
        learner.fit(X, Y, one_component[1:])
