"""Convergence bounds of chapter 15, each measured under its theorem's assumptions."""

import numpy as np

from labsolvers import Composite, Vector, run, solvers

from .rates import Rate


def measure_subgradient(problem: Composite, x0: Vector, steps: int, step: float) -> Rate:
    """Return the minimum gap of the first k iterates and its bound, with ηₜ = `step`/√(t + 1)."""
    trace = run(solvers.subgradient, problem, x0, steps - 1, tol=0, step=step)
    G = np.maximum.accumulate([np.linalg.norm(problem.subgradient(x)) for x in trace.iterates])
    k = np.arange(1, len(G) + 1)
    bound = (trace.distances[0] ** 2 + (step * G) ** 2 * (1 + np.log(k))) / (2 * step * np.sqrt(k))
    return Rate(k, np.minimum.accumulate(trace.gaps), bound)


def measure_ista(problem: Composite, steps: int) -> Rate:
    """Return F(xₖ) − F* and its O(1/k) bound, for `steps` steps of size 1/L.

    If the term of `problem` is a constraint, ISTA is projected gradient descent.
    """
    trace = run(solvers.ista, problem, max_iter=steps, tol=0)
    k = np.arange(1, trace.iterations + 1)
    return Rate(k, trace.gaps[1:], problem.L * trace.distances[0] ** 2 / (2 * k))


def measure_fista(problem: Composite, steps: int) -> Rate:
    """Return F(xₖ) − F* and its O(1/k²) bound, for `steps` steps of size 1/L."""
    trace = run(solvers.fista, problem, max_iter=steps, tol=0)
    k = np.arange(1, trace.iterations + 1)
    return Rate(k, trace.gaps[1:], 2 * problem.L * trace.distances[0] ** 2 / (k + 1) ** 2)
