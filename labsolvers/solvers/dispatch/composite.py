"""The strategies for a general `Composite`."""

import math
from collections.abc import Iterator
from itertools import islice, repeat
from typing import cast

import numpy as np

from ..._types import Iterates, Matrix, Vector
from ...linalg import solve_positive
from ...monitor.counting import CountingProblem
from ...problems import L1, Composite, LeastSquares
from ...problems.composite import LassoProblem
from ...problems.optimum import CertifiedIterate
from ...problems.proximal_newton import iterate_proximal_newton
from ...problems.terms import Polyhedral
from ..line_search import LOSS_ROUNDING_ERROR
from ..proximal import fista, lasso_coordinate_descent

SWEEPS_PER_ATTEMPT = 12  # of coordinate descent, before each attempt at an exact solution
MAX_ATTEMPTS = 12
FISTA_STRIDE = 10  # steps per recorded iterate


def solve_by_proximal_newton(problem: CountingProblem, x0: Vector) -> Iterator[CertifiedIterate]:
    """Yield `x0`, then proximal Newton iterates."""
    yield CertifiedIterate(x0, problem.smooth.loss(x0) + problem.penalty(x0), math.inf)
    yield from iterate_proximal_newton(problem, problem.smooth, x0, solve_subproblem_fast)


def solve_subproblem_fast(term: Polyhedral, R: Matrix, c: Vector, x: Vector) -> Vector:
    """Return `term.solve_least_squares(R, c, x)`, by a faster method for `L1`.

    Coordinate descent identifies the signs, and a linear solve gives the values.
    """
    if not isinstance(term, L1):
        return term.solve_least_squares(R, c, x)
    lasso = cast(LassoProblem, Composite(LeastSquares(R, c), L1(term.weight / len(c))))
    sweeps = np.tile(np.arange(len(c)), SWEEPS_PER_ATTEMPT)
    for _ in range(MAX_ATTEMPTS):
        x = next(lasso_coordinate_descent(lasso, x, repeat(sweeps)))
        if _solve_on_support(R, c, term.weight, x):
            correlations = np.abs((c - R @ x) @ R)
            if (correlations[x == 0] <= term.weight).all():
                return x
    return term.solve_least_squares(R, c, x)


def _solve_on_support(R: Matrix, c: Vector, weight: float, x: Vector) -> bool:
    """Move `x` in place towards the minimiser with its signs. Return whether it is reached."""
    support = np.flatnonzero(x)
    if len(support) == 0:
        return True
    columns, x_support = R[:, support], x[support]
    p = solve_positive(columns.T @ columns, (c - R @ x) @ columns - weight * np.sign(x_support))
    overshoot = max(1.0, (-p / x_support).max())  # above 1, an entry would pass through 0
    x[support] = x_support + p / overshoot
    return overshoot == 1


def solve_by_restarted_fista(problem: CountingProblem, x0: Vector) -> Iterates:
    return islice(_iterate_restarted_fista(problem, x0), 0, None, FISTA_STRIDE)


def _iterate_restarted_fista(problem: CountingProblem, x: Vector) -> Iterates:
    """Yield FISTA iterates, restarting when the loss rises. An early restart halves the step."""
    step, loss = problem.estimate_step_size(x), problem.loss(x)
    yield x
    while True:
        for k, trial in enumerate(fista(cast(Composite, problem), x, step)):
            trial_loss = problem.loss(trial)
            if not trial_loss <= loss + LOSS_ROUNDING_ERROR * abs(loss):
                if k < 3:
                    step /= 2
                break
            x, loss = trial, trial_loss
            yield x
