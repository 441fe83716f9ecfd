"""The strategy for the Lasso, with a duality gap for each iterate."""

import math
from collections.abc import Iterator

import numpy as np

from ..._types import Indices, Iterates, Matrix, Vector
from ...kernels import Data, allocating_kernel
from ...linalg import norm, solve_positive
from ...monitor.counting import CountingProblem
from ...problems import Composite, LeastSquares
from ...problems.linear import MIN_SMOOTHNESS
from ...problems.optimum import CertifiedIterate
from ...problems.proximal_newton import MIN_WORKING_SET_GROWTH, iterate_proximal_newton
from ..proximal import lasso_coordinate_descent_epoch
from .composite import solve_subproblem_fast

TALL_ASPECT_RATIO = 10  # rows per feature from which Gram matrices beat coordinate descent
MAX_ROUNDS = 20  # of growing the working set, before proximal Newton takes over
MAX_EXTRAPOLATIONS = 25  # per round
EPOCHS_PER_EXTRAPOLATION = 4


def solve_lasso(problem: CountingProblem, x0: Vector) -> Iterator[CertifiedIterate]:
    """Yield `x0`, then iterates of working-set coordinate descent, then of proximal Newton."""
    if problem.unpenalised:
        yield from _solve_with_intercept(problem, x0)
        return
    smooth, x = problem.smooth, x0
    yield _attach_duality_gap(problem, x)
    if smooth.d > MIN_WORKING_SET_GROWTH and smooth.n < TALL_ASPECT_RATIO * smooth.d:
        for improved in _iterate_working_sets(problem, x0.copy()):
            x = improved
            yield _attach_duality_gap(problem, x)
    for iterate in iterate_proximal_newton(problem, smooth, x, solve_subproblem_fast):
        yield iterate._replace(gap=min(iterate.gap, _attach_duality_gap(problem, iterate.x).gap))


def _attach_duality_gap(problem: CountingProblem, x: Vector) -> CertifiedIterate:
    """Return `x` with its duality gap, from the cached f and ∇f. A ridge acts as extra rows."""
    f, g = problem.smooth.loss_and_grad(x)  # with r = b − Ax, these are ‖r‖²/2n and −Aᵀr/n
    max_gradient, weight = np.abs(g).max(), problem.term.weight
    scale = 1.0 if max_gradient <= weight else weight / max_gradient
    dual = scale * (2 * f - g @ x) - scale**2 * f  # b·θ/n − ‖θ‖²/2n, at θ = scale·r
    loss = f + problem.penalty(x)
    return CertifiedIterate(x, loss, float(loss - dual))


def _solve_with_intercept(problem: CountingProblem, x0: Vector) -> Iterator[CertifiedIterate]:
    """Yield the iterates for centred data, where the optimal intercept is 0, mapped back."""
    yield CertifiedIterate(x0, problem.loss(x0), math.inf)
    A, b = problem.smooth.A, problem.smooth.b
    means = A.mean(axis=0)
    centred = Composite(LeastSquares(A - means, b - b.mean(), problem.smooth.lam), problem.term)
    for x, loss, gap in solve_lasso(problem.wrap_with_shared_counter(centred), x0[1:]):
        yield CertifiedIterate(np.append(b.mean() - means @ x, x), loss, gap)


def _iterate_working_sets(problem: CountingProblem, x: Vector) -> Iterates:
    """Yield x after each round, which adds the most violating columns to the working set."""
    smooth, weight = problem.smooth, float(problem.term.weight)
    data, n = smooth.data, smooth.n
    columns = np.empty((smooth.d, n))  # rows that are never written take no physical memory
    working_set, L = np.empty(0, np.int64), np.empty(0)
    r = data.b - data.A @ x if x.any() else data.b
    for _ in range(MAX_ROUNDS):
        violation_scores = np.where(x != 0, math.inf, np.abs(smooth.grad(x)) - weight)
        violation_scores[working_set] = 0
        new_count = min(
            np.sum(violation_scores > 0), max(np.sum(x != 0), 2 * MIN_WORKING_SET_GROWTH)
        )
        new_indices = np.sort(np.argsort(-violation_scores)[:new_count])
        new_columns = _copy_columns(data.A, new_indices, columns[len(working_set) :])
        working_set = np.append(working_set, new_indices)
        new_L = np.maximum(np.vecdot(new_columns, new_columns) / n + data.lam, MIN_SMOOTHNESS)
        L = np.append(L, new_L)
        # High accuracy is wasted while the working set is still growing quickly.
        tol = 0.1 if len(new_indices) > len(working_set) / 20 else 1e-6
        x[working_set], r = _run_coordinate_descent(
            data, columns, L, weight, x[working_set], r, tol
        )
        yield x


@allocating_kernel
def _copy_columns(A: Matrix, indices: Indices, output_buffer: Matrix) -> Matrix:
    """Write A[:, indices].T into `output_buffer` in cache-sized blocks, and return that part."""
    for start in range(0, len(A), 16):
        for k, j in enumerate(indices):
            for i in range(start, min(start + 16, len(A))):
                output_buffer[k, i] = A[i, j]
    return output_buffer[: len(indices)]


def _run_coordinate_descent(
    data: Data, columns: Matrix, L: Vector, weight: float, x: Vector, r: Vector, tol: float
) -> tuple[Vector, Vector]:
    """Return x and its residual r after cyclic coordinate descent with Anderson acceleration.

    It stops when an epoch's step is at most `tol` times the first epoch's step.
    """
    k, state = len(x), np.append(x, r)  # r is affine in x, so one extrapolation serves both
    x, r = state[:k], state[k:]

    def run_epoch(coordinates: Indices) -> Vector:
        lasso_coordinate_descent_epoch(data, columns, L, weight, x, r, coordinates)
        return state.copy()

    def compute_loss(state: Vector) -> float:
        x, r = state[:k], state[k:]
        return norm(r) ** 2 / (2 * len(r)) + data.lam / 2 * norm(x) ** 2 + weight * np.abs(x).sum()

    squared_step_norms = []
    for _ in range(MAX_EXTRAPOLATIONS):
        x_old, states = x.copy(), [run_epoch(np.arange(k))]
        squared_step_norms.append(L @ (x - x_old) ** 2)
        if squared_step_norms[-1] <= tol**2 * squared_step_norms[0]:
            break
        support = np.flatnonzero(x)
        recent = np.array(states + [run_epoch(support) for _ in range(EPOCHS_PER_EXTRAPOLATION)])
        differences = recent[1:, :k] - recent[:-1, :k]
        coefficients = solve_positive(differences @ differences.T, np.ones(len(differences)))
        extrapolation = coefficients / coefficients.sum() @ recent[1:]
        if compute_loss(extrapolation) < compute_loss(state):
            state[:] = extrapolation
    return x, r
