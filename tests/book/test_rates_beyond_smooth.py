"""The convergence bounds of chapters 15 to 18 hold, and are nearly tight on worst cases."""

from types import SimpleNamespace

import numpy as np
import pytest
from booktools import constrained_rates, dual_rates, non_convex_rates, proximal_rates
from booktools.mixtures import make_mixture
from booktools.residual_losses import OSCILLATING, ROBUST, SQUARE, Regression, make_outlier_mean
from booktools.sparse import compute_max_weight, make_wide_lasso
from sklearn.linear_model import Lasso

from labsolvers import L1, Composite, Hinge, LeastSquares, Optimum, Simplex, datasets, run, solvers

HORIZONS = 4 ** np.arange(1, 5)


def make_simplex_problem(seed):
    return Composite(datasets.lab_problem("least_squares", n=60, d=12, seed=seed), Simplex())


def make_regression(loss, n, d, seed):
    return Regression(*datasets.lab_data("least_squares", n, d, 0.3, seed=seed), loss)


def measure_robust_sgd(seed):
    problem = make_regression(ROBUST, 50, 5, seed)
    variance = np.vecdot(problem.A, problem.A).mean() / 4
    return non_convex_rates.measure_sgd(problem, 300, 0.5 / problem.L, variance)


TYPICAL_CASES = {
    "subgradient": lambda s: proximal_rates.measure_subgradient(
        make_wide_lasso(seed=s), np.zeros(300), 99, 0.1
    ),
    "ista": lambda s: proximal_rates.measure_ista(make_wide_lasso(seed=s), 200),
    "fista": lambda s: proximal_rates.measure_fista(make_wide_lasso(seed=s), 200),
    "projected gradient, convex": lambda s: proximal_rates.measure_ista(
        make_simplex_problem(s), 50
    ),
    "projected gradient": lambda s: constrained_rates.measure_projected_gradient(
        make_simplex_problem(s), 50
    ),
    "frank-wolfe": lambda s: constrained_rates.measure_frank_wolfe(make_simplex_problem(s), 200),
    "frank-wolfe gap": lambda s: constrained_rates.measure_frank_wolfe_certificate(
        make_simplex_problem(s), 200
    ),
    "mirror descent": lambda s: constrained_rates.measure_mirror_descent(
        make_simplex_problem(s), HORIZONS
    ),
    "lasso gap": lambda s: dual_rates.measure_lasso_certificate(
        run(solvers.fista, make_wide_lasso(seed=s))
    ),
    "dual ascent": lambda s: dual_rates.measure_dual_coordinate_ascent(
        Hinge(*datasets.lab_data(n=100, d=5, seed=s), 0.01), 20
    ),
    "gd": lambda s: non_convex_rates.measure_gd(make_regression(ROBUST, 50, 5, s), 200),
    "sgd": measure_robust_sgd,
    "pl": lambda s: non_convex_rates.measure_polyak_lojasiewicz(
        make_regression(OSCILLATING, 10, 40, s), 50, 1 / 27
    ),
    "adagrad": lambda s: non_convex_rates.measure_adagrad(
        datasets.lab_problem(n=100, d=5, seed=s), 200, 0.3, 4
    ),
}


def make_max_problem(d):
    """Return max(0, x₀, x₁, …), on which a subgradient step decreases only one coordinate."""
    return SimpleNamespace(
        loss=lambda x: max(x.max(), 0.0),
        grad=(subgradient := lambda x: np.eye(d)[x.argmax()] * (x.max() > 0)),
        subgradient=subgradient,
        optimum=Optimum(np.zeros(d), 0.0),
    )


def make_flat_lasso(curvature=0.01):
    """Return a Lasso with L = 1 whose initial error lies along a direction of `curvature`."""
    A = np.diag(np.sqrt([2, 2 * curvature]))
    return Composite(LeastSquares(A, A @ [0, 1]), L1(curvature / 10))


def make_flat_simplex_problem():
    """Return a problem with curvature 1 along one edge of the simplex, and 0.01 normal to it."""
    steep = np.array([1, -1, 0]) / np.sqrt(2)
    A = np.sqrt(3) * (0.1 * np.eye(3) + 0.9 * np.outer(steep, steep))
    return Composite(LeastSquares(A, A @ [0.1, 0.1, 0.8]), Simplex())


def make_nearly_linear_problem(d):
    """Return a nearly linear problem whose gradient entries all have the maximum magnitude."""
    return Composite(LeastSquares([2 * np.eye(d)[0] - 1], [1000.0]), Simplex())


def make_min_norm_problem(d):
    return Composite(LeastSquares(np.eye(d), np.zeros(d)), Simplex())


FLAT_QUADRATIC = Regression(np.diag([1, 0.1]), np.array([0, 1.0]), SQUARE)
UNIT_VARIANCE_PROBLEM = Regression(np.ones((2, 1)), np.array([-1.0, 1.0]), SQUARE)

# Theorem -> (expected maximum of measured / bound, function that measures the rate).
WORST_CASES = {
    "subgradient": (
        0.45,
        lambda: proximal_rates.measure_subgradient(
            make_max_problem(49), np.full(49, 1 / 7), 49, 0.45
        ),
    ),
    "ista": (0.18, lambda: proximal_rates.measure_ista(make_flat_lasso(), 200)),
    "fista": (0.28, lambda: proximal_rates.measure_fista(make_flat_lasso(), 200)),
    "projected gradient, convex": (
        0.18,
        lambda: proximal_rates.measure_ista(make_flat_simplex_problem(), 200),
    ),
    "projected gradient": (
        0.99,
        lambda: constrained_rates.measure_projected_gradient(make_flat_simplex_problem(), 200),
    ),
    "frank-wolfe": (
        0.37,
        lambda: constrained_rates.measure_frank_wolfe(make_min_norm_problem(100), 50),
    ),
    "frank-wolfe gap": (
        0.5,
        lambda: constrained_rates.measure_frank_wolfe_certificate(make_min_norm_problem(100), 50),
    ),
    "mirror descent": (
        0.68,
        lambda: constrained_rates.measure_mirror_descent(make_nearly_linear_problem(50), HORIZONS),
    ),
    "lasso gap": (
        1.0,
        lambda: dual_rates.measure_lasso_certificate(run(solvers.ista, make_flat_lasso())),
    ),
    "dual ascent": (
        0.27,
        lambda: dual_rates.measure_dual_coordinate_ascent(
            Hinge(np.eye(50), np.arange(50) % 2, 0.02), 5
        ),
    ),
    "gd": (0.5, lambda: non_convex_rates.measure_gd(FLAT_QUADRATIC, 500)),
    "sgd": (1.0, lambda: non_convex_rates.measure_sgd(UNIT_VARIANCE_PROBLEM, 300, 1.0, 1.0)),
    "pl": (0.99, lambda: non_convex_rates.measure_polyak_lojasiewicz(FLAT_QUADRATIC, 200, 1.0)),
    "adagrad": (
        0.35,
        lambda: non_convex_rates.measure_adagrad(LeastSquares([[1.0]], [1.0]), 50, 0.7, 1),
    ),
}


def is_within_bound(rate):
    return len(rate.steps) > 3 and (rate.measured <= rate.bound * (1 + 1e-12) + 1e-15).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("theorem", TYPICAL_CASES)
def test_bound_holds(theorem, seed):
    assert is_within_bound(TYPICAL_CASES[theorem](seed))


@pytest.mark.parametrize("theorem", TYPICAL_CASES)
def test_worst_case_ratio_to_bound(theorem):
    """Fixing the ratio detects a bound that is too loose, as well as one that is too small."""
    expected_ratio, measure = WORST_CASES[theorem]
    rate = measure()
    assert is_within_bound(rate)
    assert (rate.measured / rate.bound)[rate.steps > 0].max() == pytest.approx(
        expected_ratio, rel=0.1
    )


def test_linear_bound_slope():
    """On a quadratic, the squared error decays at twice the bound's rate, as in chapter 3."""
    for theorem in ("projected gradient", "pl"):
        _, measured, bound = WORST_CASES[theorem][1]()
        assert measured / measured[0] == pytest.approx((bound / bound[0]) ** 2)


@pytest.mark.parametrize("fraction", [0.1, 0.2, 0.6])
def test_screening_removes_exactly_the_zero_coefficients(fraction):
    problem = make_wide_lasso(fraction)
    baseline = Lasso(problem.term.weight, fit_intercept=False, tol=1e-13, max_iter=10**5)
    is_zero = baseline.fit(problem.smooth.A, problem.smooth.b).coef_ == 0
    trace = run(solvers.lasso_coordinate_descent, problem, max_iter=500, tol=0)
    is_screened = np.array([dual_rates.screen_features(problem, x) for x in trace.iterates])
    assert (is_screened.any(axis=0) == is_zero).all()


def test_max_weight_is_smallest_with_zero_solution():
    assert not make_wide_lasso(1.0001).optimum.x.any() and make_wide_lasso(0.999).optimum.x.any()
    assert compute_max_weight(LeastSquares(np.eye(2), [1, -3])) == 1.5


def test_multipliers_match_solver_iterates():
    problem = Hinge(*datasets.lab_data(n=100, d=5), 0.01)
    iterates = run(solvers.dual_coordinate_ascent, problem, max_iter=5, tol=0).iterates
    for expected, (alpha, x) in zip(
        iterates, dual_rates.iterate_multipliers(problem), strict=False
    ):
        assert x == pytest.approx(expected)
        assert x == pytest.approx((alpha * problem.b) @ problem.A / (problem.lam * problem.n))


@pytest.mark.parametrize("loss", [SQUARE, ROBUST, OSCILLATING])
def test_residual_loss_derivative_and_curvature(loss):
    r = np.linspace(-20, 20, 40_001)
    assert np.gradient(loss.value(r), r, edge_order=2) == pytest.approx(
        loss.derivative(r), abs=1e-5
    )
    assert np.abs(np.gradient(loss.derivative(r), r)).max() == pytest.approx(
        loss.max_curvature, rel=1e-4
    )


def test_chapter_18_constants():
    r = np.linspace(-20, 20, 40_001)
    assert np.abs(ROBUST.derivative(r)).max() == pytest.approx(1 / 2)
    assert (OSCILLATING.derivative(r) ** 2 >= 2 / 27 * OSCILLATING.value(r)).all()
    assert make_outlier_mean().b.mean() == -1


def test_mixture_has_zero_optimal_loss():
    assert make_mixture(30).optimum.loss == pytest.approx(0, abs=1e-20)
