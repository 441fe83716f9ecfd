"""Convergence bounds of chapter 16, for least squares on the simplex, starting at its centre."""

import numpy as np

from labsolvers import Composite, Vector, run, solvers

from .rates import Rate

SQUARED_DIAMETER = 2


def measure_projected_gradient(problem: Composite, steps: int) -> Rate:
    """Return ‖xₖ − x*‖² and its linear bound, for a strongly convex f and step size 1/L."""
    squared_distances = run(solvers.ista, problem, max_iter=steps, tol=0).distances ** 2
    k = np.arange(len(squared_distances))
    return Rate(
        k, squared_distances, (1 - problem.smooth.mu / problem.L) ** k * squared_distances[0]
    )


def measure_frank_wolfe(problem: Composite, steps: int) -> Rate:
    """Return f(xₖ) − f* and its O(1/k) bound, for `steps` steps."""
    gaps = run(solvers.frank_wolfe, problem, max_iter=steps, tol=0).gaps
    k = np.arange(1, len(gaps))
    return Rate(k, gaps[1:], 2 * problem.L * SQUARED_DIAMETER / (k + 2))


def measure_frank_wolfe_certificate(problem: Composite, steps: int) -> Rate:
    """Return f(xₖ) − f* with the Frank–Wolfe gap as its bound, for `steps` steps."""
    trace = run(solvers.frank_wolfe, problem, max_iter=steps, tol=0)
    gradients = np.array([problem.smooth.grad(x) for x in trace.iterates])
    certificates = np.vecdot(gradients, trace.iterates) - gradients.min(axis=1)
    return Rate(np.arange(1, len(certificates)), trace.gaps[1:], certificates[1:])


def measure_mirror_descent(problem: Composite, horizons: Vector) -> Rate:
    """Return f − f* at the mean of the first k iterates and its bound, for each k in `horizons`.

    The theorem's step size depends on k, so each k needs a separate run.
    """
    A, b = problem.smooth.A, problem.smooth.b
    # The gradient is affine, so each of its entries is largest at a vertex.
    G = np.abs(A.T @ (A - b[:, None]) / len(b) + problem.smooth.lam * np.eye(problem.d)).max()
    scales = np.sqrt(2 * np.log(problem.d) / horizons)
    losses = []
    for k, scale in zip(horizons, scales, strict=True):
        trace = run(solvers.mirror_descent, problem, max_iter=int(k) - 1, tol=0, step=scale / G)
        losses.append(problem.loss(trace.iterates.mean(axis=0)))
    return Rate(horizons, np.array(losses) - problem.optimum.loss, G * scales)
