import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.svm import LinearSVC

from skpmg.structured import FrankWolfeSSVM, NSlackSSVM, OneSlackSSVM, StructuredModel
from tests.structured.toy_models import Chain, all_constraints, make_chains, objective

pytestmark = pytest.mark.filterwarnings("error")
each_learner = pytest.mark.parametrize("learner", [FrankWolfeSSVM, NSlackSSVM, OneSlackSSVM])


def optimum(X, Y, C, prior=0, negative=()):
    """Solve equation 20 with every constraint written out."""
    normals, losses = all_constraints(X, Y)
    result = minimize(
        lambda v: np.sum((v[:4] - prior) ** 2) / 2 + C * v[4:].sum(),
        np.append(np.zeros(4), np.full(len(X), 3)),
        bounds=[(None, 0 if i in negative else None) for i in range(4 + len(X))],
        constraints={
            "type": "ineq",
            "fun": lambda v: (v[4:, None] - losses + normals @ v[:4]).ravel(),
        },
        method="SLSQP",
        options={"maxiter": 500, "ftol": 1e-8},
    )
    return objective(result.x[:4], X, Y, C, prior)


@each_learner
@pytest.mark.parametrize("C", [0.01, 1, 30])
def test_reaches_the_optimum_and_brackets_it(learner, C):
    X, Y = make_chains()
    fitted = learner(Chain(), C=C, tol=1e-4).fit(X, Y)
    best = optimum(X, Y, C)
    assert objective(fitted.w, X, Y, C) == pytest.approx(best, rel=2e-4)
    assert fitted.primal_objective_curve_[-1] == pytest.approx(objective(fitted.w, X, Y, C))
    assert max(fitted.objective_curve_) <= best * (1 + 1e-6)


@each_learner
@pytest.mark.parametrize("prior", [np.zeros(4), np.array([2.0, 1, -1, 0.5])])
def test_binding_sign_constraints_and_a_prior(learner, prior):
    X, Y = make_chains(alternate=True)
    assert (learner(Chain()).fit(X, Y, prior=prior).w[[0, 3]] > 0).all()
    w = learner(Chain(), negativity_constraint=[0, 1, 3], tol=1e-4).fit(X, Y, prior=prior).w
    assert (w[[0, 1, 3]] <= 0).all()
    assert objective(w, X, Y, 1, prior) == pytest.approx(optimum(X, Y, 1, prior, (0, 1, 3)), 2e-4)


@each_learner
def test_a_ceiling_binds_and_the_gap_still_closes(learner):
    X, Y = make_chains()
    fitted = learner(Chain(), tol=1e-4).fit(X, Y, ceiling=[0.1, -2, np.inf, np.inf])
    np.testing.assert_allclose(fitted.w[:2], [0.1, -2], atol=1e-2)
    assert fitted.objective_curve_[-1] == pytest.approx(objective(fitted.w, X, Y, 1), rel=2e-4)


@each_learner
@pytest.mark.parametrize("inference_cache", [0, 3])
def test_a_full_cache_still_converges(learner, inference_cache):
    X, Y = make_chains()
    w = learner(Chain(), 1000, C=0.1, inference_cache=inference_cache).fit(X, Y).w
    assert objective(w, X, Y, 0.1) == pytest.approx(optimum(X, Y, 0.1), rel=2e-3)


def test_the_cutting_plane_qp_survives_the_papers_cost():
    X, Y = make_chains()
    w = OneSlackSSVM(Chain(), C=1e6 / len(X)).fit(X, Y).w
    assert (
        objective(w, X, Y, 1e6)
        <= objective(OneSlackSSVM(Chain(), C=100).fit(X, Y).w, X, Y, 1e6) * 1.002
    )


@each_learner
def test_threads_and_refitting_change_nothing(learner):
    X, Y = make_chains()
    fitted = learner(Chain())
    first = fitted.fit(X, Y).w
    np.testing.assert_array_equal(fitted.fit(X, Y).w, first)
    np.testing.assert_array_equal(clone(fitted).set_params(n_jobs=2).fit(X, Y).w, first)


@each_learner
def test_predict_and_score(learner):
    X, Y = make_chains()
    with pytest.raises(NotFittedError):
        learner(Chain()).predict(X)
    fitted = learner(Chain()).fit(X, Y)
    assert fitted.score(X, Y) == pytest.approx(np.mean(np.equal(fitted.predict(X), Y)))
    assert fitted.score(X, Y) > 0.85


@each_learner
def test_running_out_of_passes_warns_but_a_loggers_stop_does_not(learner):
    X, Y = make_chains()
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        learner(Chain(), max_iter=1).fit(X, Y)
    assert learner(Chain(), logger=lambda _, iteration: iteration == 1).fit(X, Y).n_iter_ == 2


@each_learner
def test_samples_without_any_loss_give_zero_weights(learner):
    class Lossless(Chain):
        def loss(self, y, y_hat):
            return 0.0

    assert not learner(Lossless()).fit(*make_chains()).w.any()


@each_learner
@pytest.mark.parametrize(
    "bad", [{"C": 0}, {"max_iter": 0}, {"tol": -1}, {"negativity_constraint": [4]}]
)
def test_bad_parameters_are_named(learner, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        learner(Chain(), **bad).fit(*make_chains())


@each_learner
def test_bad_data(learner):
    X, Y = make_chains()
    with pytest.raises(ValueError, match="12 inputs and 11 labellings"):
        learner(Chain()).fit(X, Y[1:])
    with pytest.raises(ValueError, match="prior must be 4"):
        learner(Chain()).fit(X, Y, prior=[0])
    X[3][0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        learner(Chain()).fit(X, Y)


class Binary(StructuredModel):
    """A vectorised SVM that, like pystruct's, has no answer for a sample right on its margin."""

    size_joint_feature, batches = 3, 0

    def joint_feature(self, x, y):
        assert abs(y) == 1
        return y * x / 2

    def inference(self, x, w, relaxed=None):
        return np.sign(x @ w)

    def loss_augmented_inference(self, x, y, w, relaxed=None):
        return np.sign(x @ w - y)

    def batch_joint_feature(self, X, Y, Y_true=None):
        return Y @ X / 2

    def batch_loss_augmented_inference(self, X, Y, w, relaxed=None):
        self.batches += 1
        return np.sign(X @ w - Y)


class OtherLoss(Binary):
    def loss(self, y, y_hat):
        return float(y != y_hat)


def binary_samples():
    rng = np.random.default_rng(0)
    Y = rng.choice([-1, 1], 200)
    return rng.integers(-1, 2, (200, 3)) + Y[:, None] * [1.0, 1, 0], Y


@each_learner
@pytest.mark.parametrize(
    ("kind", "form"), [(Binary, np.array), (Binary, list), (OtherLoss, np.array)]
)
def test_batches_are_used_only_where_they_are_safe_and_ties_do_no_harm(learner, kind, form):
    X, Y = binary_samples()
    fitted = learner(kind()).fit(form(X), form(Y))
    is_batched = (learner, kind, form) == (OneSlackSSVM, Binary, np.array)
    assert fitted.model.batches == 64 * fitted.n_iter_ * is_batched
    best = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(X, Y).coef_[0]
    reached, lowest = (w @ w / 2 + (1 - Y * (X @ w)).clip(0).sum() for w in (fitted.w, best))
    assert reached == pytest.approx(lowest, rel=2e-3)


def test_the_truth_reaches_joint_feature_only_in_a_model_that_rescales_by_it():
    class Rescaled(Chain):
        rescale_C = True

        def joint_feature(self, x, y, truth):
            return 2 * super().joint_feature(x, y)

    X, Y = make_chains()
    plain = Chain().batch_joint_feature(X, Y, Y)
    np.testing.assert_allclose(Rescaled().batch_joint_feature(X, Y, Y), 2 * plain)
