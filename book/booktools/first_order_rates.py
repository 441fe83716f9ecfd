"""Convergence bounds of chapters 3 to 7, each measured under its theorem's assumptions.

Every run starts from 0. An expectation is estimated by the mean over `SEEDS`.
"""

import math
from itertools import islice

import numpy as np

from labsolvers import Epochs, Iterates, Problem, Solver, Trace, Vector, run, solvers
from labsolvers.solvers.stochastic import minibatch_sgd_epoch

from .rates import Rate

SEEDS = range(20)


def iterate_with_restarts(problem: Problem, x0: Vector, method: Solver, period: int) -> Iterates:
    """Yield the iterates of `method`, restarting it from its last iterate every `period` steps."""
    while True:
        iterates = method(problem, x0)
        for x0 in islice(iterates, period):
            yield x0


def iterate_constant_momentum(problem: Problem, x0: Vector) -> Iterates:
    """Yield the iterates of AGD with step size 1/L and momentum (√κ − 1)/(√κ + 1)."""
    sqrt_kappa = math.sqrt(problem.L / problem.mu)
    x = y = x0
    while True:
        previous, x = x, y - problem.grad(y) / problem.L
        y = x + (sqrt_kappa - 1) / (sqrt_kappa + 1) * (x - previous)
        yield x


def compute_heavy_ball_rate(step: np.ndarray, momentum: np.ndarray, curvature: float) -> np.ndarray:
    """Return the spectral radius of one heavy ball step on a quadratic with `curvature`."""
    half_trace = (1 + momentum - step * curvature) / 2
    return np.abs(np.abs(half_trace) + np.emath.sqrt(half_trace**2 - momentum))


def compute_batch_smoothness(problem: Problem, batch_size: int) -> float:
    """Return L(B) for B = `batch_size`. It decreases from max Lᵢ towards L as B grows."""
    return problem.L + (problem.L_max - problem.L) / batch_size


def compute_gradient_variance(problem: Problem) -> float:
    """Return σ², the mean of ‖∇fᵢ(x*)‖² over the samples of `problem`."""
    x = problem.optimum.x
    gradients = problem.slopes(problem.A @ x)[:, None] * problem.A + problem.lam * x
    return float(np.mean(np.vecdot(gradients, gradients)))


def measure_gd_convex(problem: Problem, steps: int) -> Rate:
    """Return f(xₖ) − f* and its O(1/k) bound, for `steps` steps of size 1/L."""
    gaps = run(solvers.gd, problem, max_iter=steps, tol=0).gaps
    k = np.arange(1, len(gaps))
    return Rate(k, gaps[1:], problem.L * _compute_squared_radius(problem) / (2 * k))


def measure_gd_strongly_convex(problem: Problem, steps: int) -> Rate:
    """Return f(xₖ) − f* and its linear bound, for `steps` steps of size 1/L."""
    gaps = run(solvers.gd, problem, max_iter=steps, tol=0).gaps
    k = np.arange(len(gaps))
    return Rate(k, gaps, (1 - problem.mu / problem.L) ** k * gaps[0])


def measure_agd(problem: Problem, steps: int) -> Rate:
    """Return f(xₖ) − f* and its O(1/k²) bound, for `steps` steps of size 1/L."""
    gaps = run(solvers.agd, problem, max_iter=steps, tol=0).gaps
    k = np.arange(1, len(gaps))
    return Rate(k, gaps[1:], 2 * problem.L * _compute_squared_radius(problem) / (k + 1) ** 2)


def measure_agd_restarted(problem: Problem, rounds: int) -> Rate:
    """Return f − f* and its bound at each of `rounds` restarts, which are √(8κ) steps apart."""
    period = math.ceil(math.sqrt(8 * problem.L / problem.mu))
    trace = run(
        iterate_with_restarts,
        problem,
        max_iter=rounds * period,
        tol=0,
        method=solvers.agd,
        period=period,
    )
    gaps = trace.gaps[::period]
    r = np.arange(len(gaps))
    return Rate(r * period, gaps, 0.5**r * gaps[0])


def measure_agd_constant_momentum(problem: Problem, steps: int) -> Rate:
    """Return f(xₖ) − f* and its linear bound, for `steps` steps with constant momentum."""
    gaps = run(iterate_constant_momentum, problem, max_iter=steps, tol=0).gaps
    k = np.arange(len(gaps))
    lyapunov_value = gaps[0] + problem.mu / 2 * _compute_squared_radius(problem)
    return Rate(k, gaps, (1 - math.sqrt(problem.mu / problem.L)) ** k * lyapunov_value)


def measure_coordinate_descent(problem: Problem, epochs: int) -> Rate:
    """Return E f − f* and its bound after each of `epochs` epochs of d uniform draws."""
    traces = _run_with_seeds(solvers.coordinate_descent, problem, epochs, problem.d)
    gaps = np.mean([trace.gaps for trace in traces], axis=0)
    k = np.arange(epochs + 1)
    step_rate = 1 - problem.mu / (problem.d * problem.L_coordinates.max())
    return Rate(k, gaps, step_rate ** (k * problem.d) * gaps[0])


def measure_sgd(problem: Problem, steps: int) -> Rate:
    """Return E f − f* at the weighted average of the first T ≤ `steps` iterates, and its bound.

    The initial step size is η = 1/(4 max Lᵢ).
    """
    step, x0 = 1 / (4 * problem.L_max), np.zeros(problem.d)
    weights = 1 / np.sqrt(np.arange(1, steps + 1))[:, None]
    T = np.unique(np.geomspace(1, steps, 30).astype(int))
    losses = []
    for seed in SEEDS:
        batches = np.random.default_rng(seed).integers(problem.n, size=(steps - 1, 1))
        iterates = [x0] + [x.copy() for x in solvers.sgd(problem, x0, step, batches)]
        averages = np.cumsum(weights * iterates, axis=0) / np.cumsum(weights, axis=0)
        losses.append([problem.loss(x) for x in averages[T - 1]])
    bound = _compute_squared_radius(problem) + 2 * step**2 * compute_gradient_variance(problem) * (
        1 + np.log(T)
    )
    return Rate(T, np.mean(losses, axis=0) - problem.optimum.loss, bound / (step * np.sqrt(T)))


def measure_minibatch_sgd(
    problem: Problem, steps: int, batch_size: int, step: float | None = None
) -> Rate:
    """Return E‖xₜ − x*‖² and its bound, for `steps` steps without momentum.

    `step` defaults to the largest step size that the theorem allows, 1/(2L(B)).
    """
    step = step or 1 / (2 * compute_batch_smoothness(problem, batch_size))
    t = np.arange(steps + 1)
    noise_floor = 2 * step * compute_gradient_variance(problem) / (problem.mu * batch_size)
    bound = (1 - step * problem.mu) ** t * _compute_squared_radius(problem) + noise_floor
    return Rate(t, _compute_batch_errors(problem, np.full(steps, step), batch_size), bound)


def measure_sgd_strongly_convex(problem: Problem, steps: int, batch_size: int) -> Rate:
    """Return E‖xₜ − x*‖² and its O(1/t) bound, with ηₜ = 2/(μ(t + τ)) and τ = 4L(B)/μ."""
    tau = 4 * compute_batch_smoothness(problem, batch_size) / problem.mu
    t = np.arange(steps + 1)
    transient_term = (tau / (t + tau)) ** 2 * _compute_squared_radius(problem)
    bound = transient_term + 8 * compute_gradient_variance(problem) / (
        problem.mu**2 * batch_size * (t + tau)
    )
    return Rate(
        t, _compute_batch_errors(problem, 2 / (problem.mu * (t[:-1] + tau)), batch_size), bound
    )


def measure_sag(problem: Problem, epochs: int) -> Rate:
    """Return E f − f* and its bound after each of `epochs` epochs, with η = 1/(16 max Lᵢ)."""
    n, step = problem.n, 1 / (16 * problem.L_max)
    traces = _run_with_seeds(solvers.sag, problem, epochs, n, step=step)
    gaps = np.mean([trace.gaps for trace in traces], axis=0)
    k = np.arange(epochs + 1)
    initial_value = (
        gaps[0]
        + 4 * problem.L_max / n * _compute_squared_radius(problem)
        + step * compute_gradient_variance(problem)
    )
    return Rate(k, gaps, (1 - min(step * problem.mu, 1 / (8 * n))) ** (k * n) * initial_value)


def measure_saga(problem: Problem, epochs: int) -> Rate:
    """Return E‖x − x*‖² and its bound after each of `epochs` epochs, with η = 1/(6 max Lᵢ)."""
    n, step = problem.n, 1 / (6 * problem.L_max)
    traces = _run_with_seeds(solvers.saga, problem, epochs, n, step=step)
    k = np.arange(epochs + 1)
    table_error = problem.slopes(problem.A @ problem.optimum.x)[:, None] * problem.A
    initial_value = _compute_squared_radius(problem) + 4 * step**2 * np.sum(table_error**2)
    bound = (1 - min(step * problem.mu, 1 / (2 * n))) ** (k * n) * initial_value
    return Rate(k, np.mean([trace.distances**2 for trace in traces], axis=0), bound)


def measure_svrg(problem: Problem, rounds: int) -> Rate:
    """Return E f − f* and its bound at each of `rounds` snapshots.

    The step size is η = 1/(10 max Lᵢ), and the inner loop has m = 50 max Lᵢ/μ steps.
    """
    step, m = 1 / (10 * problem.L_max), math.ceil(50 * problem.L_max / problem.mu)
    gaps = []
    for seed in SEEDS:
        # Stopping after a random number of steps selects one of the m inner iterates uniformly.
        rng = np.random.default_rng(seed)
        step_counts = rng.integers(m, size=rounds)
        epochs = [
            rng.integers(problem.n, size=step_count) for step_count in step_counts if step_count
        ]
        trace = run(solvers.svrg, problem, max_iter=rounds, tol=0, step=step, epochs=epochs)
        # A round with zero steps keeps the previous snapshot.
        gaps.append(trace.gaps[np.cumsum([0, *(step_counts > 0)])])
    s = np.arange(rounds + 1)
    return Rate(s, np.mean(gaps, axis=0), 0.5**s * gaps[0][0])


def _compute_squared_radius(problem: Problem) -> float:
    """Return ‖x₀ − x*‖² for x₀ = 0."""
    return float(problem.optimum.x @ problem.optimum.x)


def _compute_batch_errors(problem: Problem, schedule: np.ndarray, batch_size: int) -> np.ndarray:
    """Return E‖xₜ − x*‖² from t = 0, for the step sizes in `schedule`.

    `solvers.minibatch_sgd` takes only a constant step size, so this calls its compiled loop.
    """
    data, errors = problem.data, []
    for seed in SEEDS:
        batches = np.random.default_rng(seed).integers(problem.n, size=(len(schedule), batch_size))
        x, previous, gradient_buffer = np.zeros((3, problem.d))
        iterates = [x.copy()]
        for step, batch in zip(schedule, batches, strict=True):
            minibatch_sgd_epoch(data, x, previous, gradient_buffer, step, 0.0, batch_size, batch)
            iterates.append(x.copy())
        errors.append(np.sum((iterates - problem.optimum.x) ** 2, axis=1))
    return np.mean(errors, axis=0)


def _run_with_seeds(
    solver: Solver, problem: Problem, epochs: int, epoch_length: int, **settings: float
) -> list[Trace]:
    """Return one trace for each of `SEEDS`, with `epochs` epochs of `epoch_length` draws."""
    index_count = problem.d if solver is solvers.coordinate_descent else problem.n
    samplers = [Epochs(index_count, epoch_length, seed) for seed in SEEDS]
    return [
        run(solver, problem, max_iter=epochs, tol=0, epochs=sampler, **settings)
        for sampler in samplers
    ]
