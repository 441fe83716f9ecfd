"""Constrained and dual methods, compared with SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.svm import LinearSVC

from labsolvers import L1, Composite, Hinge, LeastSquares, Simplex, datasets, run, solvers

A, B = datasets.lab_data("least_squares", 40, 6, 0.3)


def minimize_on_budget(f, w):
    """Return SciPy's minimiser of `f` subject to x ≥ 0 and w·x = 1."""
    budget = optimize.LinearConstraint(w, 1, 1)
    constraints = {"bounds": optimize.Bounds(0), "constraints": budget}
    return optimize.minimize(f, w / (w @ w), method="SLSQP", tol=1e-14, **constraints).x


@pytest.mark.parametrize("seed", range(12))
def test_project_budget_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    v, w = rng.normal(size=seed + 1), rng.uniform(0.2, 3, seed + 1)
    expected = minimize_on_budget(lambda x: (x - v) @ (x - v), w)
    assert solvers.project_budget(v, w) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("solver", [solvers.frank_wolfe, solvers.mirror_descent])
def test_simplex_solvers_match_scipy(solver):
    smooth = LeastSquares(A, B)
    x = run(solver, Composite(smooth, Simplex()), max_iter=1000).x
    assert x == pytest.approx(minimize_on_budget(smooth.loss, np.ones(6)), abs=3e-3)


def test_lasso_gap_bounds_suboptimality():
    lasso = Composite(LeastSquares(A, B), L1(0.2))
    optimum = lasso.optimum
    for perturbation in (
        np.random.default_rng(0).normal(size=(8, 6)) * np.logspace(1, -6, 8)[:, None]
    ):
        error = lasso.loss(optimum.x + perturbation) - optimum.loss
        assert 0 < error <= solvers.lasso_gap(lasso, optimum.x + perturbation)
    assert solvers.lasso_gap(lasso, optimum.x) == pytest.approx(0, abs=1e-12)


def test_lasso_gap_rejects_ridge():
    with pytest.raises(TypeError, match="no ridge"):
        solvers.lasso_gap(Composite(LeastSquares(A, B, 0.1), L1(0.2)), np.ones(6))


def test_dual_coordinate_ascent_matches_linear_svc():
    settings = {"loss": "hinge", "fit_intercept": False, "tol": 1e-10, "random_state": 0}
    reference = LinearSVC(C=1 / (0.1 * 40), max_iter=100_000, **settings).fit(A, B > 0)
    x = run(solvers.dual_coordinate_ascent, Hinge(A, B > 0, 0.1), max_iter=2000, tol=1e-12).x
    assert x == pytest.approx(reference.coef_[0], abs=1e-6)
