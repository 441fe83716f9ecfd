"""The proximal Newton method for a `Composite`, on working sets of coordinates.

A coordinate is active if it is at a non-differentiable point of the term, such as 0 or a bound.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy.linalg import blas

from .._types import Indices, Matrix, Problem, Vector
from ..linalg import factorize_positive, norm
from .objective import Objective
from .optimum import CertifiedIterate
from .terms import Polyhedral

# (term, R, c, initial guess) -> the minimiser of ½‖Rx − c‖² plus the term
SubproblemSolver: TypeAlias = Callable[[Polyhedral, Matrix, Vector, Vector], Vector]

MAX_ITERATIONS = 300  # about ten are typical
MIN_WORKING_SET_GROWTH = 64  # active coordinates added per step, if that many violate optimality


class PolyhedralComposite(Protocol):
    """A `Composite` whose `supports_proximal_newton` is true, or a proxy for one."""

    @property
    def term(self) -> Any: ...  # a `Polyhedral`, which `Composite` declares only as a `Term`
    @property
    def smooth_objective(self) -> Objective: ...
    @property
    def unpenalised(self) -> int: ...
    def penalty(self, x: Vector, /) -> float: ...
    def prox(self, v: Vector, step: float, /) -> Vector: ...


class BlockHessianProblem(Problem, Protocol):
    """A smooth problem that can compute a principal submatrix of its Hessian."""

    def compute_hess_block(self, x: Vector, coordinates: Indices, /) -> Matrix: ...


def solve_subproblem_exactly(term: Polyhedral, R: Matrix, c: Vector, guess: Vector) -> Vector:
    return term.solve_least_squares(R, c, guess)


def iterate_proximal_newton(
    problem: PolyhedralComposite,
    smooth: BlockHessianProblem,
    x: Vector,
    solve_subproblem: SubproblemSolver = solve_subproblem_exactly,
) -> Iterator[CertifiedIterate]:
    """Yield the iterates after `x`. `smooth` is the smooth part of `problem`.

    An iterate's gap is the decrease that the quadratic model predicted, once no coordinate outside
    the working set violates the optimality conditions.
    """
    is_user_defined = problem.smooth_objective.builtin_type is Objective
    lower_bound = -math.inf if is_user_defined else 0.0  # built-in losses are non-negative
    offset = problem.unpenalised
    if len(x) > MIN_WORKING_SET_GROWTH and not problem.term.get_active_mask(x[offset:]).any():
        # A dense start would need the full d × d Hessian.
        x = np.append(x[:offset], problem.term.get_sparse_start(smooth.grad(x)[offset:]))
    loss, g = smooth.loss(x) + problem.penalty(x), smooth.grad(x)
    violation_scores = _compute_violation_scores(problem, x, g)
    for _ in range(MAX_ITERATIONS):
        working_set = _select_working_set(violation_scores)
        target, curvature = _minimize_model(problem, smooth, x, g, working_set, solve_subproblem)
        p = target - x
        predicted_decrease = problem.penalty(x) - problem.penalty(target) - float(g @ p)
        for halving_count in range(200):
            step = 0.5**halving_count
            trial = target - (1 - step) * p
            trial_loss = smooth.loss(trial) + problem.penalty(trial)
            if trial_loss <= loss - 1e-4 * step * predicted_decrease + 1e-14 * abs(loss):
                x, loss = trial, trial_loss
                break
        g = smooth.grad(x)
        violation_scores = _compute_violation_scores(problem, x, g)
        has_outside_violation = np.delete(violation_scores, working_set).any()
        gap = math.inf if has_outside_violation else max(predicted_decrease, curvature)
        yield CertifiedIterate(x, loss, min(gap, loss - lower_bound))


def _minimize_model(
    problem: PolyhedralComposite,
    smooth: BlockHessianProblem,
    x: Vector,
    g: Vector,
    working_set: Indices,
    solve_subproblem: SubproblemSolver,
) -> tuple[Vector, float]:
    """Return the model's minimiser over `working_set`, and p·Hp for the step p from `x` to it."""
    target, offset = x.copy(), problem.unpenalised
    if len(working_set) == 0:
        return target, 0.0
    # The model is ½‖Rt − c‖² plus a constant, and only R's first row involves an intercept.
    R = factorize_positive(smooth.compute_hess_block(x, working_set))
    c = R @ x[working_set] - blas.dtrsv(R, g[working_set], trans=1)
    if len(penalised := working_set[offset:]):
        term = problem.term.restrict_to(penalised - offset)
        target[penalised] = solve_subproblem(term, R[offset:, offset:], c[offset:], x[penalised])
    if offset:
        target[0] = (c[0] - R[0, 1:] @ target[penalised]) / R[0, 0]
    return target, norm(R @ (target - x)[working_set]) ** 2


def _compute_violation_scores(problem: PolyhedralComposite, x: Vector, g: Vector) -> Vector:
    """Return how far a proximal gradient step moves each active coordinate, and ∞ for others."""
    violation_scores, offset = np.full(len(x), math.inf), problem.unpenalised
    if len(x) > MIN_WORKING_SET_GROWTH:
        step = (np.abs(x).max() or 1.0) / (np.abs(g).max() or 1.0)
        active = offset + np.flatnonzero(problem.term.get_active_mask(x[offset:]))
        violation_scores[active] = np.abs(problem.prox(x - step * g, step) - x)[active]
    return violation_scores


def _select_working_set(violation_scores: Vector) -> Indices:
    """Return all inactive coordinates, and about as many active ones with the highest scores."""
    support_size = int(np.isinf(violation_scores).sum())
    size = support_size + max(support_size, MIN_WORKING_SET_GROWTH)
    candidates = np.flatnonzero(violation_scores)
    if len(candidates) <= size:
        return candidates
    return np.sort(candidates[np.argpartition(-violation_scores[candidates], size)[:size]])
