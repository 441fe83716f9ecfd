"""The convergence bounds of chapters 3 to 7 hold on measured runs."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from booktools import first_order_rates as rates
from booktools.valley import make_noisy_valley, make_valley

from labsolvers import LeastSquares, datasets, grad_i, run, solvers

THEOREMS = {
    "gd, convex": partial(rates.measure_gd_convex, steps=200),
    "gd, strongly convex": partial(rates.measure_gd_strongly_convex, steps=40),
    "agd": partial(rates.measure_agd, steps=200),
    "agd, restarted": partial(rates.measure_agd_restarted, rounds=4),
    "agd, constant momentum": partial(rates.measure_agd_constant_momentum, steps=25),
    "coordinate descent": partial(rates.measure_coordinate_descent, epochs=20),
    "sgd": partial(rates.measure_sgd, steps=1000),
    "single samples": partial(rates.measure_minibatch_sgd, steps=1000, batch_size=1),
    "batches": partial(rates.measure_minibatch_sgd, steps=500, batch_size=32),
    "1/t, single samples": partial(rates.measure_sgd_strongly_convex, steps=2000, batch_size=1),
    "1/t, batches": partial(rates.measure_sgd_strongly_convex, steps=1000, batch_size=32),
    "sag": partial(rates.measure_sag, epochs=25),
    "saga": partial(rates.measure_saga, epochs=25),
    "svrg": partial(rates.measure_svrg, rounds=8),
}


def is_within_bound(rate):
    # Some bounds equal the measured value at step 0, so allow for rounding error.
    return len(rate.steps) > 3 and (rate.measured <= rate.bound * (1 + 1e-12)).all()


@pytest.mark.parametrize("corr", [0.5, 0.9])
@pytest.mark.parametrize("model", ["least_squares", "logistic"])
@pytest.mark.parametrize("theorem", THEOREMS)
def test_bound_holds(theorem, model, corr):
    assert is_within_bound(THEOREMS[theorem](datasets.lab_problem(model, n=1000, d=10, corr=corr)))


@pytest.mark.parametrize("theorem", [rates.measure_gd_convex, rates.measure_agd])
def test_convex_bound_holds_without_strong_convexity(theorem):
    problem = datasets.lab_problem("least_squares", lam=0, n=30, d=40)
    assert problem.mu == 0
    assert is_within_bound(theorem(problem, 500))


@pytest.mark.parametrize("theorem", [rates.measure_gd_convex, rates.measure_agd])
def test_convex_bound_is_tight_on_flat_valley(theorem):
    problem = make_valley(1000)
    flat_direction = np.linalg.eigh(problem.hess(np.zeros(2))).eigenvectors[:, 0]
    rate = theorem(LeastSquares(problem.A, problem.A @ flat_direction), 600)
    assert is_within_bound(rate)
    assert (rate.measured / rate.bound).max() > 0.15


def test_gd_violates_agd_bound():
    problem = datasets.lab_problem("least_squares")
    accelerated_rate = rates.measure_agd(problem, 300)
    assert is_within_bound(accelerated_rate)
    assert not is_within_bound(
        accelerated_rate._replace(measured=rates.measure_gd_convex(problem, 300).measured)
    )


def test_gd_violates_constant_momentum_bound():
    problem = datasets.lab_problem("least_squares", n=1000)
    accelerated_rate = rates.measure_agd_constant_momentum(problem, 150)
    assert is_within_bound(accelerated_rate)
    gd_rate = rates.measure_gd_strongly_convex(problem, 150)
    assert not is_within_bound(accelerated_rate._replace(measured=gd_rate.measured))


@pytest.mark.parametrize("momentum", [0, 0.3, 0.9])
@pytest.mark.parametrize("step", [0.1, 1, 2.5, 3.9])
def test_heavy_ball_rate_equals_spectral_radius(step, momentum):
    iteration_matrix = [[1 + momentum - step, -momentum], [1, 0]]
    radius = np.abs(np.linalg.eigvals(iteration_matrix)).max()
    assert rates.compute_heavy_ball_rate(step, momentum, 1) == pytest.approx(radius)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_batch_smoothness_bounds_mean_over_all_batches(batch_size):
    problem = datasets.lab_problem("least_squares", lam=0, n=6, d=3, std=0)
    batches = [problem.subset(np.array(rows)) for rows in product(range(6), repeat=batch_size)]
    ratios = [
        np.mean([np.sum(batch.grad(x) ** 2) for batch in batches]) / (2 * problem.loss(x))
        for x in np.random.default_rng(0).normal(size=(10, 3))
    ]
    assert problem.L < max(ratios) <= rates.compute_batch_smoothness(problem, batch_size)


def test_batch_step_size_violates_single_sample_bound():
    problem = datasets.lab_problem("least_squares", lam=0, n=1000, d=30, corr=0, std=0)
    step = 1 / (2 * rates.compute_batch_smoothness(problem, 32))
    assert is_within_bound(rates.measure_minibatch_sgd(problem, 50, 32, step))
    assert not is_within_bound(rates.measure_minibatch_sgd(problem, 50, 1, step))


def test_constant_step_violates_decaying_step_bound():
    problem = datasets.lab_problem("least_squares", n=1000, d=10, corr=0)
    constant_step_rate = rates.measure_minibatch_sgd(problem, 1000, 32)
    decaying_step_rate = rates.measure_sgd_strongly_convex(problem, 1000, 32)
    assert is_within_bound(decaying_step_rate)
    assert not is_within_bound(decaying_step_rate._replace(measured=constant_step_rate.measured))


def test_gradient_variance_matches_sample_gradients():
    problem = datasets.lab_problem(n=50, d=4)
    x = problem.optimum.x.copy()
    squared_norms = [np.sum(grad_i(problem.data, i, x) ** 2) for i in range(problem.n)]
    assert rates.compute_gradient_variance(problem) == pytest.approx(np.mean(squared_norms))


def test_restart_resets_momentum():
    problem = datasets.lab_problem(n=50, d=4)
    restarted = run(rates.iterate_with_restarts, problem, max_iter=10, method=solvers.agd, period=5)
    second_round = run(solvers.agd, problem, restarted.iterates[5], max_iter=5)
    np.testing.assert_array_equal(restarted.iterates[5:], second_round.iterates)


@pytest.mark.parametrize("problem", [make_valley(20), make_noisy_valley(20, n=30)])
def test_valley_constants_and_minimiser(problem):
    assert (problem.L, problem.mu) == pytest.approx((1, 1 / 20))
    np.testing.assert_allclose(problem.optimum.x, 0, atol=1e-12)
