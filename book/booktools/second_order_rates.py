"""Convergence bounds of chapters 8 to 12, measured on the runs that the chapters plot."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import cg

from labsolvers import (
    LeastSquares,
    Logistic,
    Samples,
    SpherePenalty,
    Trace,
    datasets,
    run,
    solvers,
    subproblems,
)

from .rates import Rate


def make_fixed_step_search(step: float) -> Callable[..., float]:
    """Return a line search that ignores its arguments and returns `step`."""
    return lambda *_: step


def measure_armijo(problem: Logistic, c: float, shrink: float = 0.5) -> tuple[Rate, Rate, Rate]:
    """Return three rates of gradient descent with Armijo's rule, for `c` and `shrink`.

    They measure 1/αₖ, the running minimum of ‖∇f‖², and f(xₖ) − f*.
    """
    search = partial(solvers.armijo, c=c, shrink=shrink)
    trace = run(solvers.gd_line_search, problem, tol=1e-6, line_search=search)
    min_step = min(1, 2 * shrink * (1 - c) / problem.L)
    steps = np.linalg.norm(np.diff(trace.iterates, axis=0), axis=1) / trace.grad_norms[:-1]
    k = np.arange(len(trace.gaps))
    min_squared_norms = np.minimum.accumulate(trace.grad_norms[:-1] ** 2)
    return (
        Rate(k[:-1], 1 / steps, np.full(len(steps), 1 / min_step)),
        Rate(k[1:], min_squared_norms, trace.gaps[0] / (c * min_step * k[1:])),
        Rate(k, trace.gaps, trace.gaps[0] * (1 - 2 * c * problem.mu * min_step) ** k),
    )


def list_wolfe_trials(phi: Callable, slope: Callable, c: float, c2: float) -> list[float]:
    """Return the step sizes that bisection tries on `phi`, whose derivative is `slope`.

    The last one satisfies the Wolfe conditions with the constants `c` and `c2`.
    """
    lower, upper, trials = 0.0, np.inf, [1.0]
    while True:
        step = trials[-1]
        if phi(step) > phi(0) + c * step * slope(0):
            upper = step
        elif slope(step) < c2 * slope(0):
            lower = step
        else:
            return trials
        trials.append(2 * lower if upper == np.inf else (lower + upper) / 2)


def make_quadratic(eigenvalues: np.ndarray) -> LeastSquares:
    """Return a problem with Hessian diag(`eigenvalues`) and equal initial gaps along all axes."""
    d = len(eigenvalues)
    return LeastSquares(np.diag(np.sqrt(d * eigenvalues)), np.ones(d))


def measure_conjugate_gradients(H: np.ndarray, g: np.ndarray, steps: int) -> Rate:
    """Return the relative gap of the model g·p + p·Hp/2 after each CG step, and its bound."""
    iterates = [np.zeros(len(g))]
    cg(H, -g, rtol=1e-12, maxiter=steps, callback=lambda p: iterates.append(p.copy()))
    errors = iterates + np.linalg.solve(H, g)
    gaps = np.vecdot(errors @ H, errors)
    sqrt_kappa, j = np.sqrt(np.linalg.cond(H)), np.arange(len(gaps))
    return Rate(j, gaps / gaps[0], 4 * ((sqrt_kappa - 1) / (sqrt_kappa + 1)) ** (2 * j))


def make_small_logistic() -> Logistic:
    """Return a problem with 5 features and a strong ridge, so that M/μ gives useful bounds."""
    return Logistic(*datasets.lab_data(d=5, corr=0.5, std=0.3), lam=0.02)


def compute_hessian_lipschitz(problem: Logistic) -> float:
    """Return the Hessian's Lipschitz constant M, from the logistic loss's third derivative."""
    max_row_norm = np.linalg.norm(problem.A, axis=1).max()
    return max_row_norm * np.linalg.norm(problem.A, 2) ** 2 / problem.n / (6 * np.sqrt(3))


def measure_newton(problem: Logistic) -> Rate:
    """Return each ‖xₖ − x*‖ and its bound in terms of the previous distance."""
    errors = _run_with_unit_steps(solvers.newton, problem).distances
    return _make_one_step_rate(
        errors, compute_hessian_lipschitz(problem) / (2 * problem.mu) * errors[:-1] ** 2
    )


def measure_newton_cg(problem: Logistic) -> Rate:
    """Return each ‖∇f(xₖ)‖ and its bound in terms of the previous gradient norm."""
    norms = _run_with_unit_steps(solvers.newton_cg, problem).grad_norms
    previous_norms = norms[:-1]
    forcing = np.minimum(0.5, np.sqrt(previous_norms))
    quadratic_term = (
        compute_hessian_lipschitz(problem) / 2 * ((1 + forcing) * previous_norms / problem.mu) ** 2
    )
    return _make_one_step_rate(norms, forcing * previous_norms + quadratic_term)


def measure_subsampled_newton(problem: Logistic, samples: Samples) -> Rate:
    """Return each ‖xₖ − x*‖ and its bound from the previous one and the errors of `samples`."""
    trace = _run_with_unit_steps(solvers.subsampled_newton, problem, samples=samples)
    M, bound = compute_hessian_lipschitz(problem), []
    steps = zip(trace.iterates[:-1], trace.distances, subproblems(problem, samples), strict=False)
    for x, error, (batch, hessian_batch) in steps:
        gradient_error = np.linalg.norm(batch.grad(x) - problem.grad(x))
        hessian_error = np.linalg.norm(hessian_batch.hess(x) - problem.hess(x), 2)
        bound.append((gradient_error + hessian_error * error + M / 2 * error**2) / problem.mu)
    return _make_one_step_rate(trace.distances, np.array(bound))


def measure_penalty(problem: Logistic, radius2: float, weights: np.ndarray) -> Rate:
    """Return the constraint violation ‖x‖² − `radius2` and its bound at each of `weights`."""

    def compute_log_norm_ratio(log_ridge: float) -> float:
        x = Logistic(problem.A, problem.b, problem.lam + np.exp(log_ridge)).optimum.x
        return np.log(x @ x / radius2)

    ridge = np.exp(brentq(compute_log_norm_ratio, -12, 3, xtol=1e-10))
    solutions = np.array([SpherePenalty(problem, radius2, w).optimum.x for w in weights])
    return Rate(weights, (solutions**2).sum(axis=1) - radius2, ridge / (4 * weights))


def _run_with_unit_steps(solver: Callable, problem: Logistic, **settings: Samples) -> Trace:
    return run(
        solver, problem, max_iter=15, tol=1e-9, line_search=make_fixed_step_search(1.0), **settings
    )


def _make_one_step_rate(values: np.ndarray, bound: np.ndarray) -> Rate:
    return Rate(np.arange(1, len(values)), values[1:], bound)
