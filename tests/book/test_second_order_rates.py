"""The convergence bounds of chapters 8 to 12 hold on the plotted runs and on other problems."""

import numpy as np
import pytest
from booktools import second_order_rates as rates

from labsolvers import Logistic, Samples, datasets
from labsolvers.solvers.newton_methods import newton_cg_direction


def assert_within_bound(rate):
    assert len(rate.measured) >= 3
    assert (rate.measured <= rate.bound).all()


@pytest.fixture(scope="module", params=["plotted", "correlated"])
def problem(request):
    if request.param == "plotted":
        return rates.make_small_logistic()
    return datasets.lab_problem(n=2000, d=10, lam=0.01, seed=1)


@pytest.mark.parametrize(("c", "shrink"), [(0.5, 0.5), (1e-4, 0.5), (0.9, 0.1), (0.3, 0.9)])
def test_armijo_step_and_rate_bounds(c, shrink):
    for rate in rates.measure_armijo(Logistic(*datasets.breast_cancer(), lam=0.01), c, shrink):
        assert_within_bound(rate)


def test_newton_converges_quadratically(problem):
    rate = rates.measure_newton(problem)
    assert_within_bound(rate)
    assert rate.bound[-1] < 1e-3 * rate.measured[-2]  # the bound implies more than a decrease


def test_hessian_lipschitz_constant(problem):
    for x, step in np.random.default_rng(0).normal(scale=0.3, size=(20, 2, problem.d)):
        change = np.linalg.norm(problem.hess(x + step) - problem.hess(x), 2)
        assert change <= rates.compute_hessian_lipschitz(problem) * np.linalg.norm(step)


@pytest.mark.parametrize("c2", [0.01, 0.5, 0.9])
def test_wolfe_conditions_on_non_convex_polynomials(c2):
    trial_counts = []
    for roots in np.random.default_rng(0).lognormal(sigma=2, size=(50, 5)):
        slope = np.polynomial.Polynomial.fromroots(roots)
        trials = rates.list_wolfe_trials(slope.integ(), slope, 1e-3, c2)
        step = trials[-1]
        assert slope.integ()(step) <= 1e-3 * step * slope(0)
        assert slope(step) >= c2 * slope(0) > slope(0)
        trial_counts.append(len(trials))
    assert max(trial_counts) > 3


@pytest.mark.parametrize("spacing", [np.linspace, np.geomspace])
@pytest.mark.parametrize("kappa", [10, 400, 1e6])
def test_cg_bound_holds(kappa, spacing):
    eigenvalues = spacing(1, kappa, 300)
    assert_within_bound(
        rates.measure_conjugate_gradients(np.diag(eigenvalues), np.sqrt(eigenvalues), 100)
    )


def test_cg_bound_is_tight_on_chebyshev_points():
    eigenvalues = 50.5 + 49.5 * np.cos(np.linspace(0, np.pi, 300))
    rate = rates.measure_conjugate_gradients(np.diag(eigenvalues), np.sqrt(eigenvalues), 30)
    assert_within_bound(rate)
    assert rate.measured[-1] > 0.15 * rate.bound[-1]  # in theory (1 − ρ²)/2 = 0.165


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_newton_cg_direction_minimises_over_krylov_space(steps):
    problem, x = rates.make_quadratic(np.geomspace(0.1, 1, 20)), np.zeros(20)
    H, g = problem.hess(x), 1e-20 * problem.grad(x)  # so small that CG never meets its tolerance
    basis = np.linalg.qr(np.transpose([np.linalg.matrix_power(H, j) @ g for j in range(steps)])).Q
    expected = -basis @ np.linalg.solve(basis.T @ H @ basis, basis.T @ g)
    np.testing.assert_allclose(newton_cg_direction(problem, x, g, steps), expected, rtol=1e-6)


@pytest.mark.parametrize("kappa", [10, 1000])
def test_newton_cg_direction_meets_tolerance_within_step_bound(kappa):
    problem, x = rates.make_quadratic(np.geomspace(1, kappa, 300)), np.zeros(300)
    g = 1e-10 * problem.grad(x)
    forcing = np.sqrt(np.linalg.norm(g))
    max_cg_steps = int(np.ceil(np.sqrt(kappa) / 2 * np.log(2 * np.sqrt(kappa) / forcing)))
    residual = g + problem.hvp(x, newton_cg_direction(problem, x, g, max_cg_steps))
    assert np.linalg.norm(residual) <= forcing * np.linalg.norm(g)


def test_newton_cg_bound_holds(problem):
    assert_within_bound(rates.measure_newton_cg(problem))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gradient_size", [1000, 10_000])
def test_subsampled_newton_bound_holds(problem, gradient_size, seed):
    samples = Samples(problem.n, gradient_size, 200, seed=seed)
    assert_within_bound(rates.measure_subsampled_newton(problem, samples))


@pytest.mark.parametrize(
    ("load", "lam", "radius2"), [(datasets.study_data, 0, 100), (datasets.breast_cancer, 0.001, 4)]
)
def test_penalty_violation_is_inverse_in_weight(load, lam, radius2):
    problem = Logistic(*load(), lam)
    rate = rates.measure_penalty(problem, radius2, np.geomspace(0.3, 1000, 8) / problem.n)
    assert_within_bound(rate)
    assert (rate.measured > 0).all()
    assert rate.measured[-1] > 0.99 * rate.bound[-1]
