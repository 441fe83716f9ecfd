"""Duality gap certificates and the convergence bound of chapter 17."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from labsolvers import Composite, Epochs, Hinge, Trace, Vector, solvers
from labsolvers.solvers.duality import dual_coordinate_ascent_epoch

from .rates import Rate

SEEDS = range(10)


def measure_lasso_certificate(trace: Trace) -> Rate:
    """Return F(xₖ) − F* along `trace`, with the duality gap as its bound."""
    certificates = [solvers.lasso_gap(trace.problem, x) for x in trace.iterates]
    return Rate(np.arange(len(certificates)), trace.gaps, np.array(certificates))


def screen_features(problem: Composite, x: Vector) -> np.ndarray:
    """Return a mask of the coefficients that the duality gap at `x` proves 0 at the optimum."""
    A, weight = problem.smooth.A, problem.term.weight
    gradient_magnitudes = np.abs(problem.smooth.grad(x))
    # If the gap rounded to 0, rounding error could screen out features of the support.
    gap = max(solvers.lasso_gap(problem, x), 1e-14 * problem.loss(x))
    safety_margins = np.linalg.norm(A, axis=0) * np.sqrt(2 * gap / len(A))
    return (
        weight * gradient_magnitudes / max(gradient_magnitudes.max(), weight) + safety_margins
        < weight
    )


def iterate_multipliers(problem: Hinge, seed: int = 0) -> Iterator[tuple[Vector, Vector]]:
    """Yield (α, x) at the start of dual coordinate ascent and after each epoch."""
    squared_norms = np.vecdot(problem.A, problem.A)
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in Epochs(problem.n, seed=seed):
        yield alpha.copy(), x.copy()
        dual_coordinate_ascent_epoch(problem.data, squared_norms, alpha, x, indices)


def compute_dual_values(problem: Hinge, epochs: int, seed: int = 0) -> Vector:
    """Return D(α) at the start and after each of `epochs` epochs."""
    pairs = islice(iterate_multipliers(problem, seed), epochs + 1)
    return np.array([alpha.mean() - problem.lam / 2 * x @ x for alpha, x in pairs])


def measure_dual_coordinate_ascent(problem: Hinge, epochs: int) -> Rate:
    """Return F* − E D(α) and its bound after each of `epochs` epochs of n uniform draws."""
    dual_values = np.mean([compute_dual_values(problem, epochs, seed) for seed in SEEDS], axis=0)
    n, k = problem.n, np.arange(epochs + 1)
    M = max(np.vecdot(problem.A, problem.A).max() / problem.lam, n)
    return Rate(k, problem.optimum.loss - dual_values, 2 * M / (k * n + 2 * n))
