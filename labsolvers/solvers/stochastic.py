"""Stochastic gradient descent, on single samples or on mini-batches."""

from functools import wraps
from typing import Any, Protocol

import numpy as np

from .._types import FiniteSum, IndexArrays, Indices, Iterates, Solver, Vector
from ..kernels import Data, kernel, slope_i
from ..needs import Count, Momentum, Step
from ..problems.capabilities import has_kernel_data
from ..problems.linear import LinearLoss
from ..sampling import index_arrays


@kernel
def sgd_epoch(data: Data, x: Vector, step: float, t: int, indices: Indices) -> None:
    """Update x in place. t is the number of samples visited before this epoch."""
    # BEGIN SOLUTION: take one step for each of the indices
    for i in indices:
        slope = slope_i(data, i, x)
        rate = step / np.sqrt(t + 1)
        for j in range(len(x)):
            x[j] -= rate * (slope * data.A[i, j] + data.lam * x[j])
        t += 1
    # END SOLUTION


def sgd(problem: LinearLoss, x0: Vector, step: Step = None, epochs: IndexArrays = None) -> Iterates:
    """Stochastic gradient descent with steps η/√(t + 1). The default η is 1/max Lᵢ."""
    step = 1 / problem.L_max if step is None else step
    x, t = x0.copy(), 0
    for indices in index_arrays(epochs, problem.n):
        # BEGIN SOLUTION: run the kernel, and keep t up to date
        sgd_epoch(problem.data, x, step, t, indices)
        t += len(indices)
        # END SOLUTION
        yield x


@kernel
def minibatch_sgd_epoch(
    data: Data,
    x: Vector,
    x_old: Vector,
    g: Vector,
    step: float,
    momentum: float,
    batch_size: int,
    indices: Indices,
) -> None:
    """Update x and the iterate before it, x_old, in place. g is room for a batch's gradient."""
    # BEGIN SOLUTION: cut the indices into batches, and take one step for each
    for start in range(0, len(indices), batch_size):
        batch = indices[start : start + batch_size]
        for j in range(len(x)):
            g[j] = data.lam * x[j]
        for i in batch:
            weight = slope_i(data, i, x) / len(batch)
            for j in range(len(x)):
                g[j] += weight * data.A[i, j]
        for j in range(len(x)):
            x_new = x[j] - step * g[j] + momentum * (x[j] - x_old[j])
            x_old[j] = x[j]
            x[j] = x_new
    # END SOLUTION


def minibatch_sgd(
    problem: LinearLoss,
    x0: Vector,
    step: Step = None,
    epochs: IndexArrays = None,
    batch_size: Count = 32,
    momentum: Momentum = 0.0,
) -> Iterates:
    """Mini-batch SGD with a constant step and momentum γ. The default step is (1 − γ)/max Lᵢ."""
    step = (1 - momentum) / problem.L_max if step is None else step
    x, x_old, g = x0.copy(), x0.copy(), np.zeros(problem.d)
    for indices in index_arrays(epochs, problem.n):
        minibatch_sgd_epoch(problem.data, x, x_old, g, step, momentum, batch_size, indices)
        yield x


class _LipschitzSum(FiniteSum, Protocol):
    """A finite sum with `L_max`, the largest smoothness constant of a sample."""

    @property
    def L_max(self) -> float: ...


def _run_minibatch_sgd_on_subsets(
    problem: _LipschitzSum,
    x0: Vector,
    step: Step = None,
    epochs: IndexArrays = None,
    batch_size: Count = 32,
    momentum: Momentum = 0.0,
) -> Iterates:
    step = (1 - momentum) / problem.L_max if step is None else step
    x = x_old = x0
    for indices in index_arrays(epochs, problem.n):
        for start in range(0, len(indices), batch_size):
            g = problem.subset(indices[start : start + batch_size]).grad(x)
            x, x_old = x - step * g + momentum * (x - x_old), x
        yield x


def _add_fallback(compiled: Solver, fallback: Solver) -> Solver:
    """Return a solver that calls `compiled` if the problem supports it, otherwise `fallback`."""

    @wraps(compiled)
    def dispatch_solver(problem: FiniteSum, *arguments: Any, **settings: Any) -> Iterates:
        solver = compiled if has_kernel_data(problem) else fallback
        return solver(problem, *arguments, **settings)

    return dispatch_solver


# The fallback, for any problem with `subset`, stays out of the body, which is a model answer.
minibatch_sgd = _add_fallback(minibatch_sgd, _run_minibatch_sgd_on_subsets)
